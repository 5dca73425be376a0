"""Sweeps of many shapes on the 1000-state walk, sampling and scoring included."""

from functools import partial

import numpy as np

import valuecast as vc
from benchmarks.peers import sweeps as peers
from benchmarks.speed.harness import Comparison, assert_close
from valuecast.features import Aggregation, Fourier, Tiles
from valuecast.learners import TD, NStepTD

WALK = vc.tasks.random_walk()
MAPS = {
    "20 groups": [Aggregation(1, 1000, 20)],
    "8 tilings": [Tiles(1, 1000, 10, 8)],
    "Fourier": [Fourier(1, 1000, 10)],
    "4 maps": [
        Aggregation(1, 1000, 10),
        Aggregation(1, 1000, 50),
        Tiles(1, 1000, 5, 2),
        Tiles(1, 1000, 10, 4),
    ],
}
LAMBDAS = {"learner__lam": [0.2, 0.4, 0.6, 0.8, 0.9, 0.95]}
STEP_COUNTS = {"learner__n": [1, 2, 4, 8]}
SHAPES = [
    ("20 groups", {}, 48, 100, 10_000),
    ("8 tilings", {}, 48, 100, 10_000),
    ("Fourier", {}, 48, 20, 10_000),
    ("20 groups", {}, 16, 100, 1000),
    ("8 tilings", {}, 16, 1, 100_000),
    ("8 tilings", {}, 500, 1, 1000),
    ("8 tilings", {}, 500, 10, 10_000),
    ("20 groups", LAMBDAS, 8, 30, 1000),
    ("8 tilings", LAMBDAS, 8, 10, 10_000),
    ("20 groups", STEP_COUNTS, 12, 30, 1000),
    ("8 tilings", STEP_COUNTS, 12, 10, 10_000),
    ("4 maps", {}, 16, 20, 10_000),
]
"""The feature maps, another axis, and the counts of step sizes, runs and steps."""
UNROLLS = 1, 4


def generate_cases():
    for shape in SHAPES:
        yield compare_sampled(*shape)
    yield compare_recorded("8 tilings", {}, 48, 3000)
    yield compare_recorded("20 groups", LAMBDAS, 8, 3000)


def create_study(name, axis, alpha_count):
    """The model, the grid, the peer's learning function, and a description."""
    maps = MAPS[name]
    alphas = np.geomspace(0.001, 0.02, alpha_count) / (maps[-1].n_active or maps[-1].n_dense)
    grid = ({"features": maps} if len(maps) > 1 else {}) | axis | {"learner__step_size": alphas}
    model = vc.LinearValue(maps[0], NStepTD() if axis is STEP_COUNTS else TD(), gamma=1)
    values = next(iter(axis.values()), [1])
    learn = peers.learn_td_lambda if axis is LAMBDAS else peers.learn_n_step
    label = f" × {len(values)} {'λ' if axis is LAMBDAS else 'n'}" if axis else ""
    description = f"`sweep`, {name}, {alpha_count} α{label}"
    return model, grid, partial(learn, alphas, np.array(values)), description


def compare_sampled(name, axis, alpha_count, runs, n_steps):
    model, grid, learn, description = create_study(name, axis, alpha_count)

    def check_result(ours, theirs):
        """The two sides draw different episodes, so their mean errors are compared."""
        assert_close(ours.mean(axis=0), theirs.mean(axis=0), 0.1 + 0.5 / runs**0.5)

    peer_runners = {
        f"JAX {over_runs}, unroll {unroll}": peers.compile_sampled_sweep(
            WALK, MAPS[name], learn, runs, n_steps, over_runs, unroll
        )
        for over_runs in (["vmap", "map"] if runs > 1 else ["map"])
        for unroll in UNROLLS
    }
    return Comparison(
        f"{description}, {runs} × {n_steps:,} steps",
        lambda: vc.sweep(model, grid, WALK, runs, n_steps=n_steps).errors,
        peer_runners,
        check_result,
    )


def compare_recorded(name, axis, alpha_count, n_episodes):
    model, grid, learn, description = create_study(name, axis, alpha_count)
    data = WALK.sample(n_episodes, seed=0)
    training_count = data.stops[abs(data.stops - 0.8 * len(data)).argmin()]
    peer_runners = {
        f"JAX, unroll {unroll}": peers.compile_recorded_sweep(
            WALK, model.features, learn, data, training_count, unroll
        )
        for unroll in UNROLLS
    }
    return Comparison(
        f"{description}, {n_episodes:,} recorded episodes",
        lambda: vc.sweep(model, grid, data).errors,
        peer_runners,
        partial(assert_close, tolerance=1e-4),
    )
