"""Values and features over a region of one or two dimensions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Ellipse, Rectangle
from numpy.typing import ArrayLike

from valuecast.errors import DataError, SettingError
from valuecast.features import as_feature_map
from valuecast.plots.common import FILL_COLOR, LINE_COLOR, get_or_create_axes
from valuecast.validation import Floats, as_finite, as_vector, check_integer


def surface(
    model: Any,
    low: ArrayLike,
    high: ArrayLike,
    *,
    resolution: int = 200,
    colorbar: bool = True,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Values over a region: a line in 1-D, and in 2-D an image, or heights if the axes are 3-D.

    Args:
        model: a model, or a function of an (n, d) array.
        low, high: the corners of the region, with one or two numbers each.
        resolution: the number of points along each dimension.
        colorbar: whether to add a colour bar to an image.
        ax: the axes to draw on. By default, those of a new figure.
        **style: passed to Matplotlib.

    Returns:
        The axes.
    """
    if not callable(predict := getattr(model, "predict", model)):
        raise SettingError(
            t"Expected a model or a function of states, not {model!r:.200}.",
            code="model.wrong_type",
        )
    coordinates, heights = _evaluate_on_grid(predict, low, high, resolution)
    ax = get_or_create_axes(ax)
    if len(coordinates) == 1:
        ax.plot(coordinates[0], heights, **style)
    elif hasattr(ax, "plot_surface"):
        ax.plot_surface(*np.meshgrid(*coordinates), heights, **{"cmap": "viridis"} | style)
    else:
        image = ax.pcolormesh(*coordinates, heights, rasterized=True, **style)
        ax.grid(visible=False)
        if colorbar:
            ax.figure.colorbar(image, ax=ax, label="Value")
    return ax


def generalization(
    features: Any,
    state: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The change in each value, x(s)·x(state), from an update that changes that of `state` by 1.

    Args:
        features: a feature map, or your own function.
        state: the state that is updated.
        low, high: the corners of the region, with one or two numbers each.
        ax: the axes to draw on. By default, those of a new figure.
        **options: passed to `surface`.

    Returns:
        The axes.
    """
    point, transform = as_finite(state, "state").ravel(), as_feature_map(features).transform
    state_features = transform(point[None]).sum(axis=0)
    if not state_features.any():
        raise DataError(
            t"No feature is active at {point}, so an update there changes nothing.",
            code="plot.no_active_features",
        )
    weights = state_features / (state_features @ state_features)
    style: dict[str, Any] = {"cmap": "Blues"} if len(point) == 2 else {}
    ax = surface(lambda states: transform(states) @ weights, low, high, ax=ax, **style | options)
    _mark_point(ax, np.append(point, 1.0)[:2])
    return ax


def receptive_fields(
    features: Any, state: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """The cells of each tiling, or the outlines of a coarse code or radial basis, in 1-D or 2-D.

    In 1-D, each tiling or field has a row of its own.

    Args:
        features: a map that has cells or fields.
        state: the cells or fields that contain it are filled in.
        ax: the axes to draw on. By default, those of a new figure.

    Returns:
        The axes.
    """
    point = None if state is None else as_finite(state, "state").ravel()
    if hasattr(features, "cell_edges"):
        draw, shapes = _draw_tilings, features.cell_edges()
        width = len(shapes[0])
    elif hasattr(features, "fields"):
        draw, shapes = _draw_fields, features.fields()
        width = shapes[0].shape[1]
    else:
        raise SettingError(
            t"{features!r} has no cells or fields to draw. Try generalization.",
            code="plot.no_fields",
        )
    if width > 2:
        raise SettingError(
            t"The map has {width} dimensions, and only 1 or 2 can be drawn.",
            code="plot.too_many_dimensions",
        )
    ax = get_or_create_axes(ax)
    # No field contains a NaN.
    draw(ax, shapes, np.full(width, np.nan) if point is None else as_vector(point, width, "state"))
    ax.grid(visible=False)
    if point is not None and width == 2:
        _mark_point(ax, point)
    elif point is not None:
        ax.axvline(point[0], color=LINE_COLOR)
    return ax


def _draw_tilings(ax: Axes, shapes: Any, point: Floats) -> None:
    for tiling, edges in enumerate(shapes):
        color = f"C{tiling}"
        xs, ys = edges if len(edges) == 2 else (edges[0], np.array([tiling - 0.4, tiling + 0.4]))
        ax.vlines(xs, ys[0], ys[-1], color=color, linewidth=1)
        ax.hlines(ys, xs[0], xs[-1], color=color, linewidth=1)
        x, y = np.append(point, tiling)[:2]
        if xs[0] <= x < xs[-1] and ys[0] <= y < ys[-1]:
            i, j = xs.searchsorted(x, "right") - 1, ys.searchsorted(y, "right") - 1
            sides = xs[i + 1] - xs[i], ys[j + 1] - ys[j]
            ax.add_patch(Rectangle((xs[i], ys[j]), *sides, color=color, alpha=0.3))


def _draw_fields(ax: Axes, shapes: Any, point: Floats) -> None:
    centers, radii = shapes
    is_active = (((point - centers) / radii) ** 2).sum(axis=1) <= 1
    if len(point) == 1:
        colors = ["C0" if active else FILL_COLOR for active in is_active]
        ax.hlines(range(len(is_active)), (centers - radii)[:, 0], (centers + radii)[:, 0], colors)
        return
    for mask, edge, face in (~is_active, FILL_COLOR, "none"), (is_active, "C0", ("C0", 0.12)):
        ellipses = map(Ellipse, centers[mask], *(2 * radii[mask]).T, strict=True)
        ax.add_collection(PatchCollection(list(ellipses), edgecolor=edge, facecolor=face, lw=0.7))
    ax.update_datalim(np.vstack([centers - radii, centers + radii]))
    ax.autoscale_view()


def _mark_point(ax: Axes, point: Floats) -> None:
    ax.plot(*point, "o", color="white", markeredgecolor=LINE_COLOR, markersize=6)


def _evaluate_on_grid(
    function: Callable[[Floats], ArrayLike], low: ArrayLike, high: ArrayLike, resolution: int
) -> tuple[list[Floats], Floats]:
    """The midpoints of `resolution` cells along each dimension, and `function` on their grid."""
    lows = as_finite(low, "low", SettingError).ravel()
    highs = as_vector(np.ravel(high), len(lows), "high")
    if len(lows) not in (1, 2) or (lows >= highs).any():
        raise SettingError(
            t"low is {lows} and high is {highs}. Give one or two numbers for each, low below high. "
            t"For more dimensions, plot a function that fixes the others.",
            code="plot.invalid_region",
        )
    fractions = (np.arange(check_integer(resolution, "resolution", 2, 2000)) + 0.5) / resolution
    coordinates = list(lows[:, None] + (highs - lows)[:, None] * fractions)
    states = np.stack(np.meshgrid(*coordinates), axis=-1)
    # One row at a time, because a user's function may allocate the features of a whole batch.
    rows = states.reshape(-1, resolution, len(coordinates))
    heights = [as_vector(function(row), resolution, "values") for row in rows]
    return coordinates, np.reshape(heights, states.shape[:-1])
