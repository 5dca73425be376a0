"""Parameter studies: early error against the step size, for each amount of bootstrapping."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from valuecast import plots, tasks
from valuecast.exact import MRP, learning_curves
from valuecast.features import Aggregation, FeatureMap, OneHot
from valuecast.learners import TD, Learner, NStepTD, TrueOnlineTD
from valuecast.models.linear import LinearValue

STEP_SIZES = np.array([0, 1, 2, 3, 5, 7, *range(10, 101, 5)]) / 100
LAMBDAS = [0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1]


def draw_n_step_study(figure: Figure, run_count: int = 100) -> dict[str, Any]:
    """With 20 groups of states, looking a few steps ahead learns faster than looking one step
    ahead, or to the end of the episode.
    """
    learner_factories = {f"n = {2**k}": partial(NStepTD, n=2**k) for k in range(10)}
    return draw_parameter_study(
        figure, tasks.random_walk(), Aggregation(1, 1000, bins=20), learner_factories, run_count
    )


def draw_td_lambda_study(figure: Figure, run_count: int = 100) -> dict[str, Any]:
    """On the 19-state walk, TD(λ) does best near λ = 0.8. With long traces it is unstable at all
    but small step sizes.
    """
    learner_factories = {f"λ = {lam}": partial(TD, lam=lam) for lam in LAMBDAS}
    return draw_parameter_study(
        figure, tasks.random_walk(19, max_jump=1), OneHot(20), learner_factories, run_count
    )


def draw_true_online_study(figure: Figure, run_count: int = 100) -> dict[str, Any]:
    """True online TD(λ) does a little better than TD(λ) at its best, and is stable at every step
    size.
    """
    learner_factories = {f"λ = {lam}": partial(TrueOnlineTD, lam=lam) for lam in LAMBDAS}
    return draw_parameter_study(
        figure, tasks.random_walk(19, max_jump=1), OneHot(20), learner_factories, run_count
    )


def draw_parameter_study(
    figure: Figure,
    walk: MRP,
    features: FeatureMap,
    learner_factories: Mapping[str, Callable[[float], Learner]],
    run_count: int,
) -> dict[str, Any]:
    """Each learner at each step size, on the same episodes, with uniform state weights."""
    errors = {}
    for label, create_learner in learner_factories.items():
        models = [LinearValue(features, create_learner(alpha), gamma=1.0) for alpha in STEP_SIZES]
        curves = learning_curves(models, walk, 10, run_count, weighting="uniform")
        errors[label] = curves.mean(axis=2).T

    # Far above the axis limit, a few unstable runs would widen a band over the whole plot.
    clipped = {label: np.where(e.mean(axis=0) < 1, e, np.inf) for label, e in errors.items()}
    ax = plots.parameter_study(STEP_SIZES, clipped, ax=figure.subplots())
    ax.set(ylim=(0.24, 0.56), ylabel="RMS error over the first 10 episodes")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return {"step size": STEP_SIZES} | {label: e.mean(axis=0) for label, e in errors.items()}
