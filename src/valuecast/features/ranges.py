"""Inferring a map's range from a Gymnasium space or from experience."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import DataError, SettingError
from valuecast.features.arguments import as_columns
from valuecast.features.base import BuiltInMap
from valuecast.features.kernels.outliers import OUTLIER_MARGIN, find_robust_range
from valuecast.features.kernels.vectors import LANES, count_nonzero, load_column
from valuecast.jit import kernel
from valuecast.trajectories import Trajectories
from valuecast.validation import Floats, as_states


class RangedMap(BuiltInMap):
    """A map that is defined over a range of states."""

    @classmethod
    def from_space(cls, space: Any, *arguments: Any, **options: Any) -> Self:
        """The map over the bounds of a Gymnasium space, whose numbers in order are the columns.

        Args:
            space: a Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of them.
            *arguments, **options: passed on, as if they followed `low` and `high`.

        Raises:
            SettingError: if a dimension is unbounded.
        """
        return cls._from_states(read_space(space)[:2], *arguments, **options)

    @classmethod
    def from_data(cls, data: ArrayLike | Trajectories, *arguments: Any, **options: Any) -> Self:
        """The map from the minimum to the maximum of each column, excluding outliers.

        Outliers are a few values that lie more than twice the others' span beyond them. The range
        then ends a fifth of that span past the others, so that outliers stay distinguishable.

        Args:
            data: states, or `Trajectories`.
            *arguments, **options: passed on, as if they followed `low` and `high`.
        """
        return cls._from_states(extract_states(data), *arguments, **options)

    @classmethod
    def _from_states(cls, states: Floats, *arguments: Any, **options: Any) -> Self:
        selected = select_columns(states, options.get("columns"))
        margins = cls._get_outlier_margins(selected.shape[1], *arguments, **options)
        low, high = find_robust_range(selected, margins)
        # A constant column gets a range that starts at its value and is wider than rounding error.
        is_constant = low == high
        high[is_constant] += np.maximum(1, np.ceil(abs(low[is_constant]) * 2**-20))
        return cls._from_range(low.tolist(), high.tolist(), *arguments, **options)

    @classmethod
    def _get_outlier_margins(cls, width: int, /, *arguments: Any, **options: Any) -> ArrayLike:
        """The `margins` of `find_robust_range`, given the arguments that follow `high`."""
        return OUTLIER_MARGIN

    @classmethod
    def _from_range(cls, *arguments: Any, **options: Any) -> Self:
        return cls(*arguments, **options)


@kernel
def count_outside(states: Floats, bounds: Floats) -> int:
    """The number of states outside any of `bounds`, which are rows of (column, low, high)."""
    outside_count = 0
    for first in range(0, len(states), LANES):
        excess = 0.0
        for j in range(len(bounds)):
            xs = load_column(states, first, int(bounds[j, 0]))
            excess = max(excess, max(bounds[j, 1] - xs, xs - bounds[j, 2]))
        outside_count += count_nonzero(excess, min(len(states) - first, LANES))
    return outside_count


def get_space_keys(space: Any) -> list[Any]:
    """The keys of a Dict or Tuple space, in column order. Other spaces have none."""
    if hasattr(space, "spaces") and isinstance(space, Mapping | Sequence):
        return list(space if isinstance(space, Mapping) else range(len(space)))
    return []


def read_space(space: Any) -> Floats:
    """Three rows: each column's minimum, its maximum, and 1 if it is discrete."""
    if keys := get_space_keys(space):
        return np.hstack([read_space(space[key]) for key in keys])
    rows: tuple[ArrayLike, ArrayLike, int]
    if hasattr(space, "low"):
        rows = *_read_box_bounds(space), 0
    elif hasattr(space, "start"):
        counts = space.nvec if hasattr(space, "nvec") else space.n
        rows = space.start, space.start + (counts - 1), 1
    elif hasattr(space, "n"):
        rows = np.zeros(space.shape), 1, 1
    else:
        raise SettingError(
            t"{space!r} is not a Gymnasium space with bounds. Pass env.observation_space, or take "
            t"the range from experience with from_data(states).",
            code="space.unsupported",
        )
    return np.array(np.broadcast_arrays(*rows), np.float64).reshape(3, -1)


def _read_box_bounds(box: Any) -> tuple[Floats, Floats]:
    """`low` and `high`, with infinity where an integer Box stores its dtype's limit instead.

    A serialised Box loses `bounded_below` and `bounded_above`, so a limit of 32 bits or more counts
    as unbounded too. A narrower one, such as 255 for pixels, is a real bound.
    """
    low, high = np.asarray(box.low), np.asarray(box.high)
    has_low, has_high = getattr(box, "bounded_below", True), getattr(box, "bounded_above", True)
    if high.dtype.kind in "iu" and high.itemsize >= 4:
        limits = np.iinfo(high.dtype)
        has_low = has_low & ((low > limits.min) | (low == 0))
        has_high = has_high & (high < limits.max)
    return np.where(has_low, low, -np.inf), np.where(has_high, high, np.inf)


def extract_states(data: ArrayLike | Trajectories) -> Floats:
    states = data.states if isinstance(data, Trajectories) else as_states(data)
    if not len(states):
        raise DataError(
            t"There are no states to lay the map out over. Give one or more.", code="states.empty"
        )
    return states


def select_columns(states: Floats, columns: ArrayLike | None) -> Floats:
    selected = as_columns(columns)
    if selected is not None and (column := selected.max()) >= states.shape[1]:
        raise SettingError(
            t"columns has {column}, but the states have {states.shape[1]} columns, counted from 0.",
            code="columns.out_of_range",
        )
    return states if selected is None else states[:, selected]
