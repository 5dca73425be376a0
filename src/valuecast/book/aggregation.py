"""Ten groups of states on the 1000-state random walk."""

from typing import Any

from matplotlib.figure import Figure

from valuecast import plots, tasks
from valuecast.features import Aggregation
from valuecast.learners import TD, MonteCarlo
from valuecast.models.linear import LinearValue


def draw_monte_carlo_aggregation(figure: Figure, episode_count: int = 100_000) -> dict[str, Any]:
    """Gradient Monte Carlo approaches the weights of minimum error. Each group's value is biased
    towards its most visited states, which is visible in the outer groups.
    """
    walk, groups = tasks.random_walk(), Aggregation(1, 1000, bins=10)
    model = LinearValue(groups, MonteCarlo(step_size=2e-5), gamma=1.0)
    model.fit(walk.sample(episode_count, seed=0))
    best = model.replace(initial_weights=walk.analyze(groups, gamma=1.0).best_weights)

    models = {"Best possible": best, "Gradient Monte Carlo": model}
    plots.values(models, walk, ax=figure.subplots())
    return {
        "state": walk.states[:, 0],
        "true": walk.values(gamma=1.0),
        "learned": model.predict(walk.states),
        "best": best.predict(walk.states),
        "distribution": walk.distribution(),
    }


def draw_td_aggregation(figure: Figure, episode_count: int = 100_000) -> dict[str, Any]:
    """Semi-gradient TD(0) converges to the TD fixed point, which is flatter than the true values
    and has twice the error of the best weights.
    """
    walk, groups = tasks.random_walk(), Aggregation(1, 1000, bins=10)
    model = LinearValue(groups, TD(step_size=2e-4), gamma=1.0)
    model.fit(walk.sample(episode_count, seed=0))
    fixed_point = model.replace(initial_weights=walk.analyze(groups, gamma=1.0).td_weights)

    models = {"TD fixed point": fixed_point, "Semi-gradient TD(0)": model}
    plots.values(models, walk, distribution=False, ax=figure.subplots())
    return {
        "state": walk.states[:, 0],
        "true": walk.values(gamma=1.0),
        "learned": model.predict(walk.states),
        "fixed point": fixed_point.predict(walk.states),
    }
