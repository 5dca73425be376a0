"""The unit square, in which the figures about generalisation are drawn."""

from typing import Any

from matplotlib.axes import Axes

from valuecast import tasks
from valuecast.features import FeatureMap
from valuecast.learners import MonteCarlo
from valuecast.models.linear import LinearValue
from valuecast.trajectories import Trajectories

LOW, HIGH = [0.0, 0.0], [1.0, 1.0]
POINTS = tasks.xor(side=48).states
"""A uniform grid over the square, on which the images are tabulated."""


def predict_after_update(features: FeatureMap, state: list[float]) -> Any:
    """The values at `POINTS` after one update towards 1 at `state`, with α = 1/active features."""
    active_count = features.transform([state]).sum()
    model = LinearValue(features, MonteCarlo(step_size=1 / active_count), gamma=1.0)
    return model.fit(Trajectories.from_examples([state], [1.0])).predict(POINTS)


def frame_unit_square(ax: Axes, title: str = "") -> None:
    """Limit the axes to the unit square, and draw all four spines."""
    ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], aspect="equal", title=title)
    ax.spines[:].set_visible(True)
