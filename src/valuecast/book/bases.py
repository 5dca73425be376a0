"""Learning curves of gradient Monte Carlo on the 1000-state random walk, for several maps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from valuecast import plots, tasks
from valuecast.exact import learning_curves
from valuecast.features import Aggregation, Fourier, Polynomial, Tiles
from valuecast.learners import MonteCarlo
from valuecast.models.linear import LinearValue


def draw_basis_comparison(figure: Figure, run_count: int = 30) -> dict[str, Any]:
    """Fourier features, which are nearly orthogonal, are learned much faster than powers of the
    state, which are highly correlated. The order matters little.
    """
    models = {
        f"{basis.__name__}, order {order}": LinearValue(
            basis(0, 1000, order), MonteCarlo(step_size), gamma=1.0
        )
        for basis, step_size in [(Polynomial, 1e-4), (Fourier, 5e-5)]
        for order in (5, 10, 20)
    }
    ax = figure.subplots()
    ax.set_prop_cycle(color=["#ffb070", "#e8590c", "#8c2d04", "#8cc0e8", "#2171b5", "#08306b"])
    return draw_learning_curves(ax, models, run_count)


def draw_tiling_comparison(figure: Figure, run_count: int = 30) -> dict[str, Any]:
    """Tiles 200 states wide generalise alike at first. One tiling then plateaus at the error of
    five groups, while 50 tilings, four states apart, resolve finer detail.
    """
    one_tiling, many_tilings = Aggregation(1, 1000, bins=5), Tiles(1, 1000, tiles=5, tilings=50)
    models = {
        "One tiling": LinearValue(one_tiling, MonteCarlo(1e-4), gamma=1.0),
        "50 tilings": LinearValue(many_tilings, MonteCarlo(1e-4 / 50), gamma=1.0),
    }
    return draw_learning_curves(figure.subplots(), models, run_count)


def draw_learning_curves(
    ax: Axes, models: dict[str, LinearValue], run_count: int
) -> dict[str, Any]:
    """The exact error of each model after each of 5,000 episodes."""
    errors = learning_curves(list(models.values()), tasks.random_walk(), 5000, run_count)
    curves = dict(zip(models, errors, strict=True))

    plots.learning_curves(curves, ax=ax).set(xlim=(0, 5000), ylim=(0, 0.42))
    return {"episode": np.arange(1, 5001)} | {
        label: curve.mean(axis=0) for label, curve in curves.items()
    }
