"""Tile coding in two dimensions."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from valuecast import plots, tasks
from valuecast.book.unit_square import HIGH, LOW, POINTS, frame_unit_square, predict_after_update
from valuecast.features import Concat, Tiles
from valuecast.learners import MonteCarlo
from valuecast.models.linear import LinearValue


def draw_four_tilings(figure: Figure) -> dict[str, Any]:
    """Four offset grids of 4 by 4 tiles overhang the space, so a state activates 4 of 64 features.
    With α = 1/4, one update learns its target exactly, and moves its neighbours part of the way.
    """
    tiles, state = Tiles(LOW, HIGH, tiles=3, tilings=4, offsets="uniform"), [0.54, 0.38]
    left, right = figure.subplots(1, 2)
    plots.receptive_fields(tiles, state, ax=left)
    left.add_patch(Rectangle((0, 0), 1, 1, fill=False, linewidth=2, zorder=3))
    left.set(title="Four tilings over the space", aspect="equal")
    left.set_axis_off()
    frame_unit_square(plots.generalization(tiles, state, LOW, HIGH, ax=right), "After one update")
    return {"x": POINTS[:, 0], "y": POINTS[:, 1], "value": predict_after_update(tiles, state)}


def draw_offsets(figure: Figure) -> dict[str, Any]:
    """One update with eight tilings, at four nearby states. Offsets of (1, 1) elongate it along the
    diagonal, differently for each state. Offsets of (1, 3) keep it round and nearly the same.
    """
    states = [[0.48, 0.48], [0.52, 0.48], [0.52, 0.44], [0.56, 0.4]]
    table = {"x": POINTS[:, 0], "y": POINTS[:, 1]}
    for row, offsets in zip(figure.subplots(2, 4), [(1, 1), (1, 3)], strict=True):
        tiles = Tiles(LOW, HIGH, tiles=3, tilings=8, offsets=offsets)
        for ax, state in zip(row, states, strict=True):
            frame_unit_square(plots.generalization(tiles, state, LOW, HIGH, colorbar=False, ax=ax))
            table[f"offsets {offsets}, state {state}"] = predict_after_update(tiles, state)
        row[0].set_ylabel(f"Offsets {offsets}")
    return table


def draw_interaction(figure: Figure, example_count: int = 20_000) -> dict[str, Any]:
    """The target is high where exactly one coordinate is. A sum of a function of x and a function
    of y can do no better than its mean; tilings over both coordinates together learn it.
    """
    task = tasks.xor()
    examples = task.sample(example_count, seed=0)
    feature_maps = {
        "Separate tilings": Concat(Tiles(0, 1, 4, columns=[0]), Tiles(0, 1, 4, columns=[1])),
        "Joint tilings": Tiles(LOW, HIGH, 4),
    }
    table = {"x": task.states[:, 0], "y": task.states[:, 1], "true": task.values(gamma=1.0)}
    target_ax, *model_axes = figure.subplots(1, 3)
    colors: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -0.2, "vmax": 1.2}
    frame_unit_square(target_ax, "Target")
    target_ax.imshow(table["true"].reshape(40, 40), extent=(0, 1, 0, 1), origin="lower", **colors)
    for ax, (name, features) in zip(model_axes, feature_maps.items(), strict=True):
        model = LinearValue(features, MonteCarlo(0.05 / features.n_active), gamma=1.0)
        model.fit(examples)
        plots.surface(model, LOW, HIGH, colorbar=ax is model_axes[-1], ax=ax, **colors)
        frame_unit_square(ax, f"{name}: √VE {task.value_error(model) ** 0.5:.2f}")
        table[name.lower()] = model.predict(task.states)
    return table
