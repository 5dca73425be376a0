"""The grid of a sweep: validating its settings, and finding those that can share lanes."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from valuecast.errors import SettingError
from valuecast.experiments.packing import Variant, create_variant, has_lane_kernel

type SettingGrid = dict[str, list[Any]]

_LANE_AXES = {
    "learner__step_size": ("step_sizes", math.inf),
    "learner__step_size__initial": ("step_sizes", math.inf),
    "learner__lam": ("lams", 1.0),
}
"""For each name, its field of a `Variant` and its upper limit."""


class _Cell(NamedTuple):
    """Values of one axis that differ only within a lane, so the first represents them all."""

    name: str
    values: list[Any]
    offsets: list[int]
    """For each value, its contribution to the index of a setting."""


def as_grid(grid: Any) -> SettingGrid:
    if not isinstance(grid, Mapping) or not all(isinstance(name, str) for name in grid):
        raise SettingError(
            t'The grid must be a dict, such as {{"learner__step_size": [0.01, 0.1]}}, '
            t"not {grid!r}.",
            code="grid.not_mapping",
        )
    return {name: _as_values(name, values) for name, values in grid.items()}


def _as_values(name: str, values: Any) -> list[Any]:
    if isinstance(values, np.ndarray) and values.ndim == 1 and len(values):
        return list(values.tolist())
    value_list = list(values) if np.iterable(values) and not isinstance(values, str) else []
    if not value_list:
        raise SettingError(
            t"{name} needs a list of one or more values to try, not {values!r}.",
            code="grid.no_values",
        )
    return [value.item() if isinstance(value, np.generic) else value for value in value_list]


def is_learner_axis(name: str) -> bool:
    return name.partition("__")[0] == "learner"


def list_variants(model: Any, grid: SettingGrid) -> list[Variant]:
    """Validate every setting, and return the variants of those that have a lane kernel.

    No object is built for each value of α or λ, and no feature map for each learner.
    """
    axes, stride = {}, 1
    for name in reversed(grid):
        axes[name], stride = _split_axis(name, grid[name], stride), stride * len(grid[name])
    model_axes = [axes[name] for name in grid if not is_learner_axis(name)]
    learner_axes = [axes[name] for name in grid if is_learner_axis(name)]
    variants = []
    for model_cells in itertools.product(*model_axes):
        model_changes = {cell.name: cell.values[0] for cell in model_cells}
        base = _change_settings(model, model_changes) if model_changes else model
        offset = sum(cell.offsets[0] for cell in model_cells)
        for cells in itertools.product(*learner_axes):
            changes = {cell.name.partition("__")[2]: cell.values[0] for cell in cells}
            learner = changes.pop("", base.learner)
            if has_lane_kernel(base, learner):
                learner = learner.replace(**changes) if changes else learner
                variants.append(_expand_cells(create_variant(base, learner, offset), cells))
                continue
            for values in itertools.product(*(cell.values for cell in cells)):
                base.replace(**dict(zip((cell.name for cell in cells), values, strict=True)))
    return variants


def _change_settings(model: Any, changes: dict[str, Any]) -> Any:
    """`model.replace(**changes)`, which shares the feature map unless that itself changes."""
    params = model.get_params(deep=False)
    return (
        model.from_params(params | changes)
        if changes.keys() <= params.keys()
        else model.replace(**changes)
    )


def _split_axis(name: str, values: list[Any], stride: int) -> list[_Cell]:
    """Valid positive values of α or λ form one cell, and every other value a cell of its own."""
    _, limit = _LANE_AXES.get(name, ("", 0.0))
    shared, cells = _Cell(name, [], []), []
    for i, value in enumerate(values):
        if type(value) in (float, int) and 0 < value <= limit and value < 1e300:
            shared.values.append(value)
            shared.offsets.append(i * stride)
        else:
            cells.append(_Cell(name, [value], [i * stride]))
    return [shared, *cells] if shared.values else cells


def _expand_cells(variant: Variant, cells: tuple[_Cell, ...]) -> Variant:
    """The product of one setting's variant with all the values of these cells."""
    for name, values, offsets in cells:
        indices = [index + offset for offset in offsets for index in variant.indices]
        columns = {field: getattr(variant, field) * len(values) for field in ("step_sizes", "lams")}
        if len(values) > 1:
            columns[_LANE_AXES[name][0]] = [value for value in values for _ in variant.indices]
        variant = variant._replace(indices=indices, **columns)
    return variant
