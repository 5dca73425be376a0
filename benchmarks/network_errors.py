"""How well NeuralValue learns under its defaults: python -m benchmarks.network_errors"""

import numpy as np

import valuecast as vc
from benchmarks.gymnasium_tasks import TASK_BUILDERS
from benchmarks.speed.workloads import CAR_TILES, collect_mountain_car
from valuecast.features import Polynomial
from valuecast.learners import LSTD, TD, MonteCarlo

LEARNERS = MonteCarlo(), TD(), TD(lam=0.9)
WALK = vc.tasks.random_walk()
ROUNDING_TOLERANCE = 1e-6
"""Relative to the values. On CartPole the best constant is exact."""


def on_the_walk(model, n_episodes, n_seeds):
    """The median √VE, and the share of seeds that do worse than predicting zero."""
    errors = []
    for seed in range(n_seeds):
        seeded = model.replace(seed=seed) if isinstance(model, vc.NeuralValue) else model
        errors.append(WALK.value_error(seeded.fit(WALK.sample(n_episodes, seed=seed))))
    losing = np.mean(errors > WALK.distribution() @ WALK.values(1) ** 2)
    return f"{np.median(errors) ** 0.5:.3f} ({losing:.0%})"


def show(name, cells):
    print(f"| {' | '.join([name, *cells])} |", flush=True)


def compare_with_constant(name, task, seed_count=4):
    """Print each learner's worst RMSE over the seeds. Returns those that lose to a constant."""
    worst_errors = [
        max(
            task.compute_rmse(
                vc.NeuralValue(learner=learner, gamma=task.gamma, seed=seed).fit(task.data)
            )
            for seed in range(seed_count)
        )
        for learner in LEARNERS
    ]
    label = f"{name} (best constant: {task.baseline_rmse:.3f})"
    show(label, [f"{error:.3f}" for error in worst_errors])
    limit = task.baseline_rmse + ROUNDING_TOLERANCE * abs(task.values).max()
    return [
        f"{learner!r} on {name}"
        for learner, error in zip(LEARNERS, worst_errors, strict=True)
        if not error <= limit
    ]


def main():
    show("", map(repr, LEARNERS))
    for hidden, n_episodes, n_seeds in ((64, 64), 20_000, 6), ((64, 64), 20, 100), ((4,), 20, 100):
        models = [vc.NeuralValue(hidden, learner, gamma=1) for learner in LEARNERS]
        name = f"Walk, {n_episodes:,} episodes, `hidden={hidden}`"
        show(name, [on_the_walk(model, n_episodes, n_seeds) for model in models])
    lines = [vc.LinearValue(Polynomial(1, 1000, 1), LSTD(lam), gamma=1) for lam in (1, 0, 0.9)]
    show("Walk, 20 episodes, a line by `LSTD`", [on_the_walk(line, 20, 100) for line in lines])
    car, network = collect_mountain_car(120_000), vc.NeuralValue(gamma=0.99)
    for name, model in {
        "Mountain Car": network,
        "with `layer_norm=True`": network.replace(layer_norm=True),
        "with tiles as `features`": network.replace(features=CAR_TILES),
        "with both": network.replace(features=CAR_TILES, layer_norm=True),
        "`LinearValue` on those tiles": vc.LinearValue(CAR_TILES, gamma=0.99),
    }.items():
        fits = [model.replace(learner=learner).fit(car[:100_000]) for learner in LEARNERS]
        show(name, [f"{fit.evaluate(car[100_000:]).rmse:.1f}" for fit in fits])
    failures = []
    for name, build_task in TASK_BUILDERS.items():
        failures += compare_with_constant(name, build_task())
    if failures:
        raise SystemExit(f"Worse than the best constant: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
