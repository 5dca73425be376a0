"""Colours and axes shared by all plots."""

from matplotlib.axes import Axes

LINE_COLOR = "#1f2933"
FILL_COLOR = "#cfd6dd"


def get_or_create_axes(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure. Only the latter imports pyplot and its GUI backend."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
