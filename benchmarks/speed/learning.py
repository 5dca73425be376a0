"""Linear learning through `fit`, features and checks included."""

from functools import partial

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.sparse

import valuecast as vc
from benchmarks.peers import linear as jax_peers
from benchmarks.speed.harness import Comparison, ParallelSpeedup, Scaling, assert_close
from benchmarks.speed.workloads import (
    CAR_TILES,
    collect_mountain_car,
    compute_peer_features,
    compute_peer_values,
    create_unit_tiles,
    simulate_drift,
)
from valuecast.features import Fourier
from valuecast.learners import LSTD, TD, MonteCarlo, NStepTD, TrueOnlineTD

GAMMA, HASHED = 0.99, 2**22


def compare_fit(description, model, data, peers, target_ratio=2) -> Comparison:
    """The peer's weights must give the same values: roughly, if its hash collides elsewhere."""
    sample = data.states[:: -(-len(data) // 500)]
    tolerance = 0.1 if getattr(model.features, "size", None) else 0.002

    def check_result(fitted, weights):
        theirs = compute_peer_values(
            np.asarray(weights), compute_peer_features(model.features, sample)
        )
        assert_close(fitted.predict(sample), theirs, tolerance)

    return Comparison(description, lambda: model.fit(data), peers, check_result, target_ratio)


def compare_online(description, features, learner, data, target_ratio=2) -> Comparison:
    model = vc.LinearValue(features, learner, GAMMA)
    return compare_fit(description, model, data, jax_peers.compile_fits(model, data), target_ratio)


def compare_lstd(description, features, learner, data) -> Comparison:
    """With λ above 0, the data must be one episode."""

    def run_peer():
        X = compute_peer_features(features, data.states)
        if X.dtype.kind == "i":
            starts = np.arange(len(X) + 1) * X.shape[1]
            visited = np.flatnonzero(np.bincount(X.ravel()))
            slots = np.zeros(features.n_features, np.int32)
            slots[visited] = np.arange(len(visited))
            X = scipy.sparse.csr_array((np.ones(X.size), slots[X.ravel()], starts))
        else:
            visited = slice(None)
        following = np.minimum(np.arange(len(data)) + 1, len(data) - 1)
        Z, differences = X, X - X[following] * (GAMMA * (data.ends == 0))[:, None]
        if learner.lam:
            Z = scipy.signal.lfilter([1], [1, -GAMMA * learner.lam], X.toarray(), axis=0)
        A, b = Z.T @ differences, Z.T @ data.rewards
        A = A.toarray() if scipy.sparse.issparse(A) else A
        weights = np.zeros(features.n_features)
        if learner.ridge:
            weights[visited] = np.linalg.solve(A + learner.ridge * np.eye(len(A)), b)
        else:
            weights[visited] = scipy.linalg.lstsq(A, b, 1e-12, lapack_driver="gelsy")[0]
        return weights

    return compare_fit(
        description, vc.LinearValue(features, learner, GAMMA), data, {"NumPy and SciPy": run_peer}
    )


def generate_cases():
    car = collect_mountain_car(100_000)
    for data in collect_mountain_car(1000), car, vc.Trajectories.concatenate([car] * 10):
        yield compare_online(
            f"TD(0), Mountain Car, {len(data):,} steps", CAR_TILES, TD(0.01), data, 2.5
        )
    for name, features, length in [
        ("1-D, 3 tilings", create_unit_tiles(1, 20, 3), 200),
        ("3-D, 5 tilings, episodes of 3", create_unit_tiles(3, 6, 5), 3),
        ("4-D, 13 tilings", create_unit_tiles(4, 6, 13), 200),
        ("6-D, 50 tilings, hashed into 2²²", create_unit_tiles(6, 4, 50, HASHED), 200),
        ("12-D, 7 tilings, hashed into 2²²", create_unit_tiles(12, 3, 7, HASHED), 200),
    ]:
        data = simulate_drift(100_000, len(features.low), length)
        yield compare_online(f"TD(0), {name}", features, TD(0.1 / features.tilings), data)
    fourier, plane, short = (
        Fourier([0] * 3, 1, 3),
        create_unit_tiles(2, 10, 6),
        simulate_drift(100_000, 2, 3),
    )
    yield compare_online(
        "TD(0), 64 Fourier features", fourier, TD(0.002), simulate_drift(100_000, 3)
    )

    long_episode = simulate_drift(1_000_000, 2, 1_000_000)
    yield compare_online("TD(0.9), Mountain Car", CAR_TILES, TD(0.01, 0.9), car, 4)
    yield compare_online("True online, Mountain Car", CAR_TILES, TrueOnlineTD(0.01), car, 4)
    large, short_data = create_unit_tiles(4, 7, 13), simulate_drift(10_000, 4)
    yield compare_online("TD(0.9), 53,248 weights", large, TD(0.002, 0.9), short_data)
    yield compare_online(
        "True online, λ = 1, 53,248 weights", large, TrueOnlineTD(0.002, 1), short_data
    )
    hashed, data = create_unit_tiles(12, 3, 7, HASHED), simulate_drift(300, 12)
    yield compare_online("True online, 2²² weights, 300 steps", hashed, TrueOnlineTD(0.01), data)
    yield compare_online("True online, episodes of 3", plane, TrueOnlineTD(0.01), short)
    yield compare_online("TD(1), one episode of a million", plane, TD(1e-4, 1), long_episode)
    yield compare_online(
        "True online, 64 Fourier features", fourier, TrueOnlineTD(0.002), simulate_drift(100_000, 3)
    )

    yield compare_online("4-step TD, Mountain Car", CAR_TILES, NStepTD(0.01, 4), car, 2.5)
    yield compare_online(
        "512-step TD, one episode of a million", plane, NStepTD(0.01, 512), long_episode
    )
    yield compare_online("Monte Carlo, Mountain Car", CAR_TILES, MonteCarlo(0.01), car, 2.5)
    yield compare_online("Monte Carlo, episodes of 3", plane, MonteCarlo(0.01), short)
    yield compare_online(
        "Monte Carlo, one episode of a million", plane, MonteCarlo(0.01), long_episode
    )

    for k in 5, 1000:
        data = simulate_drift(min(100_000, 10_000_000 // k), 2, predictions=k)
        yield compare_online(
            f"{k:,} predictions, TD(0)", create_unit_tiles(2, 8, 8), TD(0.01), data
        )
        yield compare_online(
            f"{k:,} predictions, TD(0.9)", create_unit_tiles(2, 8, 8), TD(0.01, 0.9), data
        )

    yield compare_lstd("LSTD, Mountain Car", CAR_TILES, LSTD(), car)
    yield compare_lstd("LSTD(0.9), ridge", plane, LSTD(0.9, 0.1), simulate_drift(20_000, 2, 20_000))
    yield compare_lstd(
        "LSTD, ridge, 64 Fourier features", fourier, LSTD(0, 0.1), simulate_drift(100_000, 3)
    )
    yield compare_lstd(
        "LSTD, 2,400 features", create_unit_tiles(3, 7, 5), LSTD(), simulate_drift(100_000, 3)
    )

    def prepare_fit(learner, steps=100_000, length=200, size=None, predictions=1):
        features = create_unit_tiles(4, 8, 6, size) if size else plane
        data = simulate_drift(steps, len(features.low), length, predictions)
        return partial(vc.LinearValue(features, learner, GAMMA).fit, data)

    default, monte_carlo = TrueOnlineTD(), MonteCarlo()
    yield Scaling("A million steps", lambda n: prepare_fit(default, n), 100_000, memory=1)
    yield Scaling(
        "An episode of a million", lambda n: prepare_fit(default, n, n), 100_000, memory=1
    )
    yield Scaling("The same, by Monte Carlo", lambda n: prepare_fit(monte_carlo, n, n), 100_000)
    yield Scaling("n = 510", lambda n: prepare_fit(NStepTD(n=n), length=5000), 51, time=1)
    yield Scaling("4 million weights", lambda n: prepare_fit(default, 500_000, size=n), 400_000, 1)
    yield Scaling("1,000 predictions", lambda n: prepare_fit(default, 5000, predictions=n), 100)


def generate_parallel_cases():
    for learner, k, n in (TD(0.01), 1000, 20_000), (TrueOnlineTD(), 100, 50_000):
        model, data = (
            vc.LinearValue(create_unit_tiles(2, 8, 8), learner, GAMMA),
            simulate_drift(n, 2, 200, k),
        )
        yield ParallelSpeedup(
            f"`fit`, {k:,} predictions, `{learner}`", lambda: model.fit(data).weights_
        )
