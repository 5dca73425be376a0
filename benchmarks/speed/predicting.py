"""A fitted linear model's `predict`, for one state and for many."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import valuecast as vc
from benchmarks.peers import steps as step_peers
from benchmarks.speed.harness import Comparison, ParallelSpeedup, assert_close
from benchmarks.speed.workloads import (
    compute_peer_features,
    compute_peer_values,
    create_unit_tiles,
    simulate_drift,
)
from valuecast.features import Fourier

PLANE, HASHED, FOURIER = (
    create_unit_tiles(2, 8, 8),
    create_unit_tiles(12, 3, 7, 2**22),
    Fourier([0] * 3, 1, 3),
)


def fit_model(features, predictions=1):
    """By the default learner, whose values take the most work to read."""
    data = simulate_drift(5000, len(features.low), predictions=predictions)
    return vc.LinearValue(features, gamma=0.9).fit(data)


def sample_uniform(n, features):
    return np.random.default_rng(0).random((n, len(features.low)))


def compare_batch(description, model, states) -> Comparison:
    """JAX works in float32, on states that are already on the device."""
    features, weights = model.features, model.weights_
    if getattr(features, "size", None):  # The peers have another hash. Move the weights checked.
        weights[compute_peer_features(features, states[:50])] = weights[
            features.indices(states[:50])
        ]
    on_device = jnp.asarray(weights), jnp.asarray(states)
    compiled = jax.jit(lambda w, s: compute_peer_values(w, compute_peer_features(features, s, jnp)))
    peers = {
        "JAX": lambda: np.asarray(compiled(*on_device)),
        "NumPy": lambda: compute_peer_values(weights, compute_peer_features(features, states)),
    }

    def check_result(ours, theirs):
        assert_close(ours[:50], theirs[:50], 0.002)

    return Comparison(description, partial(model.predict, states), peers, check_result)


def compare_single_state(description, model, coders) -> Comparison:
    """Each peer is given the weights that make its own features fit the model's values."""
    states = sample_uniform(2000, model.features)
    values, rows = model.predict(states), list(states)

    def prepare_peer(coder):
        w = np.linalg.lstsq([coder.encode_dense(state) for state in rows], values)[0]
        compute_value, features = coder.dot, coder.encode
        return lambda: [compute_value(w, features(state)) for state in rows]

    def check_result(ours, theirs):
        assert_close(np.squeeze(ours), theirs, 0.05)

    peers = {name: prepare_peer(coder) for name, coder in coders.items()}
    return Comparison(
        description,
        lambda: [model.predict(s) for s in rows],
        peers,
        check_result,
        call_count=len(rows),
    )


def generate_cases():
    plane, fourier = fit_model(PLANE), fit_model(FOURIER)
    yield compare_single_state("One state, 8 tilings", plane, step_peers.create_tile_coders(PLANE))
    yield compare_single_state(
        "One state, 64 Fourier features", fourier, step_peers.create_fourier_coders(FOURIER)
    )
    for n in 100, 10_000, 1_000_000:
        yield compare_batch(f"{n:,} states, 8 tilings", plane, sample_uniform(n, PLANE))
    states = sample_uniform(200_000, PLANE)
    yield compare_batch(
        "100,000 float32 states, every other row", plane, states.astype(np.float32)[::2]
    )
    for name, features, predictions, n in [
        ("1-D, 3 tilings", create_unit_tiles(1, 20, 3), 1, 100_000),
        ("4-D, 13 tilings", create_unit_tiles(4, 6, 13), 1, 100_000),
        ("12-D, hashed into 2²²", HASHED, 1, 100_000),
        ("64 Fourier features", FOURIER, 1, 100_000),
        ("5 predictions", PLANE, 5, 100_000),
        ("1,000 predictions", PLANE, 1000, 2000),
        ("1,000 predictions, 64 Fourier features", FOURIER, 1000, 2000),
    ]:
        yield compare_batch(
            f"{n:,} states, {name}", fit_model(features, predictions), sample_uniform(n, features)
        )


def generate_parallel_cases():
    for name, features, predictions, n in [
        ("8 tilings", PLANE, 1, 4_000_000),
        ("12-D, hashed into 2²²", HASHED, 1, 1_000_000),
        ("64 Fourier features", FOURIER, 1, 1_000_000),
        ("1,000 predictions", PLANE, 1000, 20_000),
    ]:
        run = partial(fit_model(features, predictions).predict, sample_uniform(n, features))
        yield ParallelSpeedup(f"`predict`, {n:,} states, {name}", run)
