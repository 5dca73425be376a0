"""NeuralValue beside JAX and NumPy, and TorchValue beside a plain PyTorch loop.

A network is named by its widths. For learning, the peers get float32 arrays with the returns
already summed. An "auto" row is beside the same plain updates as any other, which do less.
"""

from functools import partial
from itertools import pairwise

import jax
import numpy as np
import torch

import valuecast as vc
from benchmarks.peers import networks as peers
from benchmarks.speed.harness import Comparison, ParallelSpeedup, Scaling, assert_close
from benchmarks.speed.workloads import create_unit_tiles, simulate_drift
from valuecast.features import Identity
from valuecast.learners import TD, MonteCarlo, NStepTD

GAMMA, ALPHA = 0.9, 1e-4
LEARNERS = {
    "TD(0)": TD(ALPHA),
    "TD(λ)": TD(ALPHA, lam=0.9),
    "16-step": NStepTD(ALPHA, n=16),
    "Monte Carlo": MonteCarlo(ALPHA),
}


def create_network(name, learner=LEARNERS["TD(0)"]):
    """From a name such as "2-64-64-1 tanh": the model, its layers for a peer, and its widths."""
    widths, _, activation = name.partition(" ")
    sizes = width, *hidden, k = [int(part) for part in widths.split("-")]
    options = {"features": Identity(width), "activation": activation or "relu"}
    model = vc.NeuralValue(hidden, learner, GAMMA if k == 1 else [GAMMA] * k, **options)
    return model, peers.split_layers(model.weights_, sizes), sizes


def simulate_experience(n, sizes):
    """Centred, so that about half of the ReLUs fire."""
    data = simulate_drift(n, sizes[0], predictions=sizes[-1])
    return vc.Trajectories(2 * data.states - 1, data.rewards, data.ends > 0)


def create_update_check(model, data, start):
    def check_updates(_, layers):
        assert_close(model.fit(data).weights_ - start, peers.flatten_layers(layers) - start, 0.02)

    return check_updates


def assert_same_values(ours, theirs):
    assert_close(np.ravel(ours), np.ravel(theirs), 1e-5)


def _run_scan(*arguments):
    return jax.block_until_ready(peers.fit_jax(*arguments))


def compare_fit(name, rule, n, auto=False):
    model, layers, sizes = create_network(name, learner := LEARNERS[rule])
    data = simulate_experience(n, sizes)
    steps = peers.compute_transitions(data, GAMMA, min(learner.lookahead, n))
    arguments = (
        model.activation,
        ALPHA,
        getattr(learner, "lam", 0),
        *jax.device_put((layers, steps)),
    )
    strategies = (
        [peers.evaluate_single]
        if rule == "Monte Carlo"
        else [peers.evaluate_separately, peers.evaluate_jointly]
    )
    scans = {
        f"JAX, {strategy.__name__.removeprefix('evaluate_')}, unroll {unroll}": partial(
            _run_scan, strategy, unroll, *arguments
        )
        for strategy in strategies
        for unroll in (1, 2, 4)
    }
    ours = model.replace(learner__step_size="auto") if auto else model
    description = f"`fit` {name}, {rule}{', auto' * auto}, {n:,} steps"
    return Comparison(
        description, lambda: ours.fit(data), scans, create_update_check(model, data, model.weights_)
    )


def compare_step(name, n=500):
    model, layers, sizes = create_network(name)
    data = simulate_experience(n, sizes)
    steps = list(zip(*peers.compute_transitions(data, GAMMA, 1), strict=True))
    transitions = list(
        zip(data.states, data.rewards, np.roll(data.states, -1, 0), data.ends > 0, strict=True)
    )

    def run_valuecast(live=model.replace()):  # noqa: B008
        for transition in transitions:
            live.step(*transition)

    def run_peer(step, copied):
        weights = jax.tree.map(copied, layers)
        for transition in steps:
            weights = step(model.activation, ALPHA, weights, *transition)
        return jax.block_until_ready(weights)

    peer_runners = {
        "NumPy": partial(run_peer, peers.step_numpy, np.array),
        "JAX": partial(run_peer, peers.step_jax, jax.numpy.array),
    }
    return Comparison(
        f"`step` {name}",
        run_valuecast,
        peer_runners,
        create_update_check(model, data, model.weights_),
        call_count=n,
    )


def compare_predict(name, n, form="", convert=np.asarray):
    model, layers, sizes = create_network(name)
    states = convert(np.random.default_rng(0).uniform(-1, 1, (n, sizes[0])))
    in_numpy = partial(peers.predict_numpy, model.activation, layers)
    in_jax = partial(peers.predict_jax, model.activation, jax.device_put(layers))
    peer_runners = {f"NumPy, by {rows:,}": partial(in_numpy, rows, states) for rows in (200, 2000)}
    for rows in 200, n:
        peer_runners[f"JAX, by {rows:,}"] = lambda rows=rows: np.asarray(in_jax(rows, states))
    description = f"`predict` {name}, {n:,} states{form}"
    return Comparison(description, lambda: model.predict(states), peer_runners, assert_same_values)


def compare_single_state(name, n=300):
    model, layers, sizes = create_network(name)
    states = list(np.random.default_rng(0).uniform(-1, 1, (n, sizes[0])))
    in_numpy = partial(peers.compute_values, peers.NUMPY_ACTIVATIONS[model.activation], layers)
    in_jax = jax.jit(partial(peers.compute_values, peers.JAX_ACTIVATIONS[model.activation], layers))
    peer_runners = {
        "NumPy": lambda: [in_numpy(state.astype(np.float32)) for state in states],
        "JAX": lambda: [np.asarray(in_jax(state)) for state in states],
    }
    description = f"`predict` {name}, one state"
    return Comparison(
        description,
        lambda: list(map(model.predict, states)),
        peer_runners,
        assert_same_values,
        call_count=n,
    )


def create_module(name):
    torch.manual_seed(0)
    sizes = [int(part) for part in name.split("-")]
    parts = [part for pair in pairwise(sizes) for part in (torch.nn.Linear(*pair), torch.nn.ReLU())]
    return torch.nn.Sequential(*parts[:-1]), sizes


def compare_torch_fit(name, batch_size, n_batches, auto=False):
    start, sizes = create_module(name)
    data = simulate_experience(batch_size * n_batches, sizes)
    steps = peers.compute_transitions(data, GAMMA, 1)
    ours = vc.TorchValue(start, TD("auto" if auto else 0.01), GAMMA, batch_size)
    # The loss has no factor of a half, so half the step size makes the same updates.
    optimiser = partial(torch.optim.Adam if auto else torch.optim.SGD, lr=0.005, fused=True)

    def check_result(model, trained):
        theirs = peers.predict_torch(trained, 1000, data.states)[:, 0]
        if auto:  # The updates differ, so ours must have learned about as much.
            returns = peers.compute_transitions(data, GAMMA, len(data))[1][:, 0]
            errors = [np.linalg.norm(v - returns) for v in (model.predict(data.states), theirs)]
            assert errors[0] <= 1.1 * errors[1], errors
        else:
            assert_close(model.predict(data.states), theirs, 1e-4)

    loop = partial(peers.fit_torch, start, optimiser, batch_size, steps)
    description = f"TorchValue `fit` {name}{', auto' * auto}, a batch of {batch_size}"
    peer_runners = {f"PyTorch, {'Adam' if auto else 'SGD'}": loop}
    return Comparison(
        description,
        lambda: ours.fit(data),
        peer_runners,
        check_result,
        target_ratio=0.9,
        call_count=n_batches,
    )


def compare_torch_predict(name, n):
    start, sizes = create_module(name)
    states = np.random.default_rng(0).uniform(-1, 1, (n, sizes[0]))
    ours = vc.TorchValue(start, TD(0.0), GAMMA).fit(simulate_experience(32, sizes))
    peer_runners = {
        f"PyTorch, by {rows:,}": partial(peers.predict_torch, start, rows, states)
        for rows in (1000, n)
    }
    description = f"TorchValue `predict` {name}, {n:,} states"
    return Comparison(
        description,
        lambda: ours.predict(states),
        peer_runners,
        assert_same_values,
        target_ratio=0.9,
    )


def prepare_fit(n=10_000, k=1, length=200, weights=None, learner=None):
    data = simulate_drift(n, 4, length, k)
    features = weights and create_unit_tiles(4, 8, 8, size=weights)
    return partial(vc.NeuralValue((32,), learner or TD(), GAMMA, features=features).fit, data)


def generate_cases():
    yield compare_fit("2-64-64-1", "TD(0)", 20_000)
    yield compare_fit("2-64-64-1", "TD(λ)", 20_000, auto=True)
    yield compare_fit("2-64-64-1 tanh", "TD(0)", 20_000, auto=True)
    yield compare_fit("4-32-32-1", "TD(0)", 50_000)
    yield compare_fit("6-96-96-96-1", "Monte Carlo", 5000, auto=True)
    yield compare_fit("8-128-128-1", "TD(0)", 5000)
    yield compare_fit("8-128-128-1", "TD(λ)", 5000, auto=True)
    yield compare_fit("1-7-1", "Monte Carlo", 50_000, auto=True)
    yield compare_fit("3-24-1", "TD(0)", 200)
    yield compare_fit("12-33-33-33-33-33-33-1 tanh", "16-step", 5000)
    yield compare_fit("20-100-50-25-1", "TD(λ)", 5000)
    yield compare_fit("7-70-70-1", "Monte Carlo", 10_000)
    yield compare_fit("17-256-256-1", "TD(0)", 2000)
    yield compare_fit("300-1024-1024-1", "TD(0)", 200)
    yield compare_fit("5-64-200", "TD(0)", 5000)
    yield compare_step("2-64-64-1")
    yield compare_step("17-256-256-1 tanh")
    yield compare_single_state("1-7-1")
    yield compare_single_state("2-64-64-1")
    yield compare_single_state("17-256-256-1")
    yield compare_predict("2-64-64-1", 100_000)
    yield compare_predict("2-64-64-1 tanh", 100_000, ", float32", np.float32)
    yield compare_predict("1-7-1", 200_000)
    yield compare_predict("12-33-33-33-33-33-33-1 tanh", 20_000, ", by columns", np.asfortranarray)
    yield compare_predict("20-100-50-25-1", 400)
    yield compare_predict("17-256-256-1", 10_000)
    yield compare_predict("300-1024-1024-1", 1000)
    yield compare_predict("5-64-200", 20_000)
    yield compare_torch_fit("2-64-64-1", 32, 200)
    yield compare_torch_fit("2-64-64-1", 32, 200, auto=True)
    yield compare_torch_fit("17-256-256-1", 256, 50, auto=True)
    yield compare_torch_predict("2-64-64-1", 100_000)
    yield Scaling("`fit`, steps", prepare_fit, 10_000, memory=1)
    yield Scaling("`fit`, predictions", lambda k: prepare_fit(2000, k), 20)
    yield Scaling(
        "`fit`, Monte Carlo, episode length",
        lambda length: prepare_fit(100_000, length=length, learner=MonteCarlo()),
        10_000,
        time=1,
    )
    yield Scaling(
        "`fit`, TD(λ), hashed tiles", lambda n: prepare_fit(weights=n, learner=TD(lam=0.9)), 2**14
    )


def generate_parallel_cases():
    model, states = create_network("2-64-64-1")[0], np.random.default_rng(0).random((10**6, 2))
    yield ParallelSpeedup("Network `predict`, 1,000,000 states", lambda: model.predict(states))
