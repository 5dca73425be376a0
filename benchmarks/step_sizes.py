"""The automatic step size against the best constant one: python -m benchmarks.step_sizes

In the first table, each figure is the error with step_size="auto" over the least error among
constants a factor of 2 apart. Below 1, "auto" is the better. The second table gives the RMSE on
Gymnasium tasks, beside that of the best constant prediction. Nothing is timed.
"""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete
from scipy.signal import lfilter

import valuecast as vc
from benchmarks.gymnasium_tasks import TASK_BUILDERS
from benchmarks.speed.workloads import CAR_TILES, collect_mountain_car
from valuecast import tasks
from valuecast.features import Aggregation, Fourier, Identity, OneHot, Polynomial, Tiles
from valuecast.learners import TD, MonteCarlo, NStepTD, SwiftTD, TrueOnlineTD
from valuecast.returns import compute_realised_returns

LEARNERS = [MonteCarlo(), TD(), TD(lam=0.9), NStepTD(), TrueOnlineTD()]
RUNS = 4
LARGEST_RATIO = 1.5


class Task(NamedTuple):
    gamma: float
    runs: list[vc.Trajectories]
    states: np.ndarray
    values: np.ndarray
    shares: np.ndarray | None = None

    def error(self, features: Any, learner: Any, scale: float) -> float:
        model, squares = vc.LinearValue(features, learner, gamma=self.gamma), []
        for data in self.runs:
            try:
                model.fit(vc.Trajectories(data.states, data.rewards * scale, data.ends))
            except vc.DivergenceError:
                return np.inf
            squares.append((model.predict(self.states) / scale - self.values) ** 2)
        return np.sqrt(np.average(np.mean(squares, axis=0), weights=self.shares))

    def ratio(self, features: Any, learner: Any, scale: float) -> float:
        constants = [learner.replace(step_size=2.0**-k) for k in range(32)]
        best = min(self.error(features, constant, scale) for constant in constants)
        return self.error(features, learner, scale) / best


def chain(mrp: vc.MRP, gamma: float, n: int, n_runs: int = RUNS) -> Task:
    runs = [mrp.sample(n_steps=n, seed=seed) for seed in range(n_runs)]
    return Task(gamma, runs, mrp.states, mrp.values(gamma), mrp.distribution())


def gridworld() -> vc.MRP:
    """The book's example 4.1 under the random policy: 4 by 4, and terminal in two corners."""
    line = np.eye(4, k=1) + np.eye(4, k=-1) + np.diag([1, 0, 0, 1])
    moves = (np.kron(line, np.eye(4)) + np.kron(np.eye(4), line))[1:-1, 1:-1] / 4
    cells = np.argwhere(np.ones((4, 4)))[1:-1]
    return vc.MRP(moves, -np.ones(14), np.ones(14) / 14, cells, exits=1 - moves.sum(axis=1))


def car(n: int) -> Task:
    """Scored against the returns of further episodes."""
    data = collect_mountain_car(RUNS * n + 10_000)
    held_out = data[RUNS * n :]
    returns, rest, _ = compute_realised_returns(held_out, 0.99)
    runs = [data[run * n : (run + 1) * n] for run in range(RUNS)]
    return Task(0.99, runs, held_out.states[rest == 0], returns[rest == 0])


def drift(n: int) -> Task:
    """Four coordinates, each x′ = 0.9 x + noise, with the reward x₀ x₁ + x₂."""
    noise = np.random.default_rng(0).normal(size=(RUNS + 1, n, 4))
    x, *paths = lfilter([0.4], [1, -0.9], noise, axis=1)
    runs = [vc.Trajectories(p, p[:, 0] * p[:, 1] + p[:, 2], np.zeros(n)) for p in paths]
    return Task(0.9, runs, x, x[:, 0] * x[:, 1] / (1 - 0.9**3) + x[:, 2] / (1 - 0.9**2))


def cases(n: int) -> Iterator[tuple[str, Task, Any, float]]:
    walk, hill = chain(tasks.random_walk(), 1, n), car(n)
    yield "Random walk, 20 groups", walk, Aggregation(1, 1000, 20), 1
    yield "Random walk, tiles", walk, Tiles(0, 1000, 5, 16), 1e-4
    yield "Random walk, Fourier", walk, Fourier(0, 1000, 5), 1e6
    yield "Random walk, raw column", walk, Identity(intercept=True), 1e3
    yield "Boyan's chain", chain(tasks.boyan_chain(), 1, n), tasks.boyan_features, 1
    yield "Continuing chain, a table", chain(tasks.random_chain(), 0.9, n), OneHot(50), 1e-2
    # In these two the error is mostly one number, the level of the values, so it takes more runs.
    yield "7 states, γ = 0.99", chain(tasks.random_chain(7), 0.99, n, 32), OneHot(7), 1
    yield "Gridworld, polynomial", chain(gridworld(), 1, n, 32), Polynomial([0, 0], 3, 2), 1
    yield "Mountain Car, tiles", hill, CAR_TILES, 1
    yield "Mountain Car, Fourier", hill, Fourier(CAR_TILES.low, CAR_TILES.high, 4), 1e-4
    yield "Mountain Car, raw columns", hill, Identity(intercept=True), 1e6
    yield "4-D drift, hashed tiles", drift(n), Tiles([-3] * 4, [3] * 4, 6, 16, size=2**16), 1


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def compare_step_sizes() -> bool:
    """Print the first table, and return whether every ratio is within LARGEST_RATIO."""
    print_header("Task", "Rewards times", "Steps", *(f"`{learner}`" for learner in LEARNERS))
    largest_ratio = 0.0
    for n_steps in (5_000, 100_000):
        for name, task, features, scale in cases(n_steps):
            ratios = [task.ratio(features, learner, scale) for learner in LEARNERS]
            print_row(name, f"{scale:g}", f"{n_steps:,}", *(f"{ratio:.2f}" for ratio in ratios))
            largest_ratio = max(largest_ratio, *ratios)
    return largest_ratio <= LARGEST_RATIO


def compare_baselines() -> bool:
    """Print the second table, and return whether no learner loses to a constant prediction."""
    learners, is_passing = [*LEARNERS, SwiftTD()], True
    print_header("Task", "Steps", "Best constant", *(f"`{learner}`" for learner in learners))
    for name, build_task in TASK_BUILDERS.items():
        task = build_task()
        is_discrete = isinstance(task.space, Discrete)
        features = OneHot(task.space.n) if is_discrete else Tiles.from_data(task.data)
        models = (vc.LinearValue(features, learner, task.gamma) for learner in learners)
        errors = [task.compute_rmse(model.fit(task.data)) for model in models]
        cells = (f"{round(error, 3):.3g}" for error in [task.baseline_rmse, *errors])
        print_row(name, f"{len(task.data):,}", *cells)
        is_passing &= max(errors) <= task.baseline_rmse + 1e-6  # CartPole's baseline is exact.
    return is_passing


if __name__ == "__main__":
    is_near_best = compare_step_sizes()
    print()
    if not (compare_baselines() and is_near_best):
        sys.exit(f"A default loses to a constant prediction, or a ratio exceeds {LARGEST_RATIO}.")
