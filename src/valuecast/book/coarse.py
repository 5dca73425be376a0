"""Coarse coding: how the size and shape of receptive fields govern generalisation."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from valuecast import plots, tasks
from valuecast.book.unit_square import HIGH, LOW, POINTS, frame_unit_square, predict_after_update
from valuecast.features import Coarse
from valuecast.learners import MonteCarlo
from valuecast.models.linear import LinearValue


def draw_field_shapes(figure: Figure) -> dict[str, Any]:
    """Above, the fields that contain one state. Below, the change in every state's value after
    an update there, which has the extent and shape of those fields.
    """
    state, table = [0.5, 0.5], {"x": POINTS[:, 0], "y": POINTS[:, 1]}
    shapes = {"Small": (400, [0.1, 0.1]), "Large": (100, [0.22, 0.22]), "Long": (220, [0.07, 0.24])}
    columns = figure.subplots(2, 3).T
    for (top_ax, bottom_ax), (name, (field_count, radii)) in zip(
        columns, shapes.items(), strict=True
    ):
        fields = Coarse.random(LOW, HIGH, field_count, radii, seed=1)
        frame_unit_square(plots.receptive_fields(fields, state, ax=top_ax), f"{name} fields")
        frame_unit_square(
            plots.generalization(fields, state, LOW, HIGH, colorbar=False, ax=bottom_ax)
        )
        table[name.lower()] = predict_after_update(fields, state)
    return table


def draw_field_widths(figure: Figure) -> dict[str, Any]:
    """About 50 intervals learn a square wave. Their width determines how the first examples
    generalise, and has little effect on what is learned in the end.
    """
    wave, example_counts = tasks.square_wave(), [10, 40, 160, 640, 2560, 10240]
    examples = wave.sample(max(example_counts), seed=0)
    table = {"x": wave.states[:, 0], "true": wave.values(gamma=1.0)}
    grid = figure.subplots(len(example_counts), 3, sharex=True, sharey=True)
    for column, width in zip(grid.T, [0.2, 0.4, 1.0], strict=True):
        intervals = Coarse(np.arange(0.01 - width / 2, 2 + width / 2, 0.05), width / 2)
        active_count = intervals.transform(wave.states).sum(axis=1).mean()
        model = LinearValue(intervals, MonteCarlo(0.2 / active_count), gamma=1.0)
        for ax, count in zip(column, example_counts, strict=True):
            learned = model.fit(examples[:count]).predict(wave.states)
            table[f"width {width}, {count} examples"] = learned
            ax.fill_between(table["x"], table["true"], color="0.9", linewidth=0)
            ax.plot(table["x"], learned, linewidth=1.4)
            ax.set(xticks=[], yticks=[], xlim=(0, 2), frame_on=False)
        column[0].set_title(f"Width {width}")
    for ax, count in zip(grid[:, 0], example_counts, strict=True):
        ax.set_ylabel(f"{count:,}", rotation=0, ha="right", va="center")
    figure.supylabel("Examples")
    return table
