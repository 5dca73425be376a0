"""Sweeps on both cores. `python -m benchmarks.sweeps` gives the costs that limit a cluster."""

import pickle
import time
from functools import partial

import joblib
import numpy as np
from joblib.externals.loky import get_reusable_executor

import valuecast as vc
from benchmarks.speed.harness import ParallelSpeedup
from valuecast.features import Aggregation, Tiles
from valuecast.learners import LSTD, NStepTD, TrueOnlineTD
from valuecast.parallel.jobs import run_calls

WALK = vc.tasks.random_walk()
ALPHAS = {"learner__step_size": np.geomspace(1e-4, 0.1, 10)}
GROUPS = vc.LinearValue(Aggregation(1, 1000, 20), NStepTD(0.1), gamma=1.0)
TILES = vc.LinearValue(Tiles(1, 1000, 10, 8), TrueOnlineTD(0.01, lam=0.9), gamma=1.0)


def generate_parallel_cases():
    def compute_errors(*arguments):
        return vc.sweep(*arguments).errors

    def compute_in_processes(*arguments):
        with joblib.parallel_config("loky"):
            return compute_errors(*arguments)

    recorded, tiny = WALK.sample(n_steps=10**6, seed=0), (GROUPS, ALPHAS, WALK, 100_000, 10)
    many_alphas = {"learner__step_size": np.geomspace(1e-4, 0.1, 256)}
    for description, run in {
        "`sweep`, 10 α × 300 runs of 1,000 episodes": partial(
            compute_errors, TILES, ALPHAS, WALK, 300, 1000
        ),
        "`sweep`, 256 α × 1 run of 30,000 episodes": partial(
            compute_errors, TILES, many_alphas, WALK, 1, 30_000
        ),
        "`sweep`, 10 α × 30 runs of 1M recorded steps": partial(
            compute_errors, TILES, ALPHAS, recorded, 30
        ),
        "`sweep`, 10 α × 100,000 runs of 10 episodes": partial(compute_errors, *tiny),
        "The same, in processes that have started": partial(compute_in_processes, *tiny),
        "`learning_curve`, 600 runs": partial(vc.learning_curve, TILES, WALK, 1000, 600),
    }.items():
        yield ParallelSpeedup(description, run, target_ratio=1.8)
    get_reusable_executor().shutdown()  # Or this process would wait for its idle workers.


def print_costs() -> None:
    """In processor time. The scheduler runs in this process, so the client's figures include it."""
    from distributed import LocalCluster

    states = np.random.default_rng(0).random((10**6 + 1, 2))
    data = vc.Trajectories.from_episodes([states], [states[1:, 0]], False)
    lstd = vc.LinearValue(Tiles([0, 0], [1, 1], 8, 8), LSTD(), gamma=0.99)
    pickled_model = pickle.dumps(lstd.replace().partial_fit(data))

    def print_cost(name, description, count=1):
        best = min(_measure_cpu_time(description) for _ in range(4))
        print(f"| {name} | {1000 * best / count:.3g} |")

    print("| Cost | ms |\n|---|---|")
    print_cost("A fit to 10 episodes", lambda: vc.sweep(GROUPS, ALPHAS, WALK, 100, 10, 0, 1), 1000)
    print_cost("A fit to 1,000 episodes", lambda: vc.sweep(TILES, ALPHAS, WALK, 5, 1000, 0, 1), 50)
    print_cost("Summing a million rows", lambda: lstd.replace().partial_fit(data))
    print_cost(
        f"Adding a part's sums, {len(pickled_model) / 1e6:.1f} MB",
        lambda: lstd._fit_sums(pickle.loads(pickled_model) for _ in range(200)),
        200,
    )
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as local, vc.cluster(local.scheduler_address, 2):
        for megabytes, n in (0, 200), (10, 20):
            calls = [np.ones(megabytes * 125_000).__len__] * n
            print_cost(
                f"A task of {megabytes} MB", lambda c=calls: list(run_calls(c, -1, "threads")), n
            )


def _measure_cpu_time(description) -> float:
    start = time.process_time()
    description()
    return time.process_time() - start


if __name__ == "__main__":
    print_costs()
