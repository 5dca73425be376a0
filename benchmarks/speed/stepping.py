"""Linear learning inside a Python loop: by `step`, or by small calls of `partial_fit`."""

from functools import partial

import numpy as np
import swifttd

import valuecast as vc
from benchmarks.peers.steps import Coder, create_fourier_coders, create_tile_coders
from benchmarks.speed.harness import Comparison, Scaling, assert_close
from benchmarks.speed.workloads import (
    CAR_TILES,
    collect_mountain_car,
    create_unit_tiles,
    simulate_drift,
)
from valuecast.features import Fourier, Tiles
from valuecast.learners import TD, SwiftTD, TrueOnlineTD

GAMMA, LOOSE_TOLERANCE = 0.99, 0.1


def list_transitions(data) -> list[tuple]:
    rewards = data.rewards.tolist() if data.rewards.ndim == 1 else data.rewards
    next_states, ended = np.roll(data.states, -1, 0), (data.ends > 0).tolist()
    return list(zip(data.states, rewards, next_states, ended, strict=True))


def run_td0(coder, steps, alpha):
    w, current = np.zeros((coder.size, *np.shape(steps[0][1]))), None
    dot, encode = coder.dot, coder.encode
    for state, reward, next_state, terminated in steps:
        if current is None:
            current = encode(state)
        following = None if terminated else encode(next_state)
        delta = (reward if terminated else reward + GAMMA * dot(w, following)) - dot(w, current)
        if coder.is_sparse:
            w[current] += alpha * delta
        else:
            w += alpha * delta * current
        current = following
    return w


def run_true_online(coder, steps, alpha, lam=0.9):
    """For sparse features."""
    (w, z), current, old, encode = np.zeros((2, coder.size)), None, 0.0, coder.encode
    for state, reward, next_state, terminated in steps:
        if current is None:
            current = encode(state)
        following = None if terminated else encode(next_state)
        value, next_value = w[current].sum(), 0.0 if terminated else w[following].sum()
        z[current] += alpha * (1 - z[current].sum())
        w += (reward + GAMMA * next_value - old) * z
        w[current] -= alpha * (value - old)
        z *= 0.0 if terminated else GAMMA * lam
        current, old = following, next_value
    return w


def compare_steps(description, features, learner, data, rule, batch=None) -> Comparison:
    """Each library lays tiles its own way, so the peers' rule is checked on our features."""
    steps = list_transitions(data)
    batches = [data[first : first + batch] for first in range(0, len(data), batch)] if batch else []
    coders = (
        create_fourier_coders(features)
        if isinstance(features, Fourier)
        else create_tile_coders(features)
    )

    def run_valuecast():
        model = vc.LinearValue(features, learner, GAMMA)
        for batch_data in batches:
            model.partial_fit(batch_data)
        for state, reward, next_state, terminated in [] if batch else steps:
            model.step(state, reward, next_state, terminated)
        return model

    def check_result(model, learned):
        if isinstance(features, Tiles):
            coder = Coder(features.n_features, features.indices, is_sparse=True)
            learned = rule(coder, steps, learner.step_size)
        assert_close(model.weights_, learned)

    peers = {name: partial(rule, coder, steps, learner.step_size) for name, coder in coders.items()}
    return Comparison(description, run_valuecast, peers, check_result, call_count=len(steps))


def compare_swift_td(description, data, by_step) -> Comparison:
    """The package knows no episodes, so both learn from one unbroken stream, resets included."""
    states, rewards = data.states, data.states[:-1, 0]
    stream = vc.Trajectories.from_episodes([states], [rewards], [False])
    steps = list(zip(states, rewards.tolist(), states[1:], strict=False))
    coder = create_tile_coders(CAR_TILES)["Numba and NumPy"]

    def run_valuecast():
        model = vc.LinearValue(CAR_TILES, SwiftTD(0.01, 0.9, 1e-5, bound=0.1), GAMMA)
        for state, reward, next_state in steps if by_step else []:
            model.step(state, reward, next_state)
        return model if by_step else model.fit(stream)

    def run_peer():
        settings, encode = (0.9, 0.01, GAMMA, 1e-5, 0.1, 0.99, 1e-5, 1e-10), coder.encode
        learner = swifttd.SwiftTDBinaryFeatures(coder.size, *settings)
        learner.step(encode(states[0]).tolist(), 0.0)
        for _, reward, next_state in steps:
            learner.step(encode(next_state).tolist(), reward)
        return learner

    def check_result(model, learner):
        values = [learner.predict(coder.encode(state).tolist()) for state in states[::50]]
        assert_close(model.predict(states[::50]), values, LOOSE_TOLERANCE)

    return Comparison(
        description,
        run_valuecast,
        {"swifttd and Numba": run_peer},
        check_result,
        call_count=len(steps),
    )


def prepare_annealing(size: int):
    """Lower the step size at every episode, and mix `step` with `partial_fit`."""
    data = simulate_drift(40, 6, 20)
    model = vc.LinearValue(create_unit_tiles(6, 4, 8, size), TD(0.01), GAMMA).fit(data)
    steps, remainder = list_transitions(data[:20]), data[20:]

    def run():
        for episode in range(50):
            model.learner.step_size = 0.01 / (1 + episode)
            for step in steps:
                model.step(*step)
            model.partial_fit(remainder)

    return run


def generate_cases():
    car, plane, fourier = (
        collect_mountain_car(10_000),
        create_unit_tiles(2, 8, 8),
        Fourier([0] * 3, 1, 3),
    )
    yield compare_steps("`step`, TD(0), Mountain Car", CAR_TILES, TD(0.01), car, run_td0)
    yield compare_steps("`step`, true online", CAR_TILES, TrueOnlineTD(0.01), car, run_true_online)
    large, data = create_unit_tiles(4, 7, 13), simulate_drift(2000, 4)
    yield compare_steps(
        "`step`, true online, 53,248 weights", large, TrueOnlineTD(0.002), data, run_true_online
    )
    yield compare_steps(
        "`step`, TD(0), episodes of 3", plane, TD(0.01), simulate_drift(5000, 2, 3), run_td0
    )
    yield compare_steps(
        "`step`, TD(0), 64 Fourier features", fourier, TD(0.002), simulate_drift(2000, 3), run_td0
    )
    data = simulate_drift(2000, 2, predictions=1000)
    yield compare_steps("`step`, TD(0), 1,000 predictions", plane, TD(0.01), data, run_td0)
    yield compare_steps(
        "`partial_fit`, TD(0), 32 steps a call", CAR_TILES, TD(0.01), car, run_td0, batch=32
    )
    yield compare_swift_td("`step`, SwiftTD", car, by_step=True)
    yield compare_swift_td("`fit`, SwiftTD", collect_mountain_car(100_000), by_step=False)
    yield Scaling(
        "A new step size every 40 steps, 4 million weights", prepare_annealing, 400_000, time=1
    )
