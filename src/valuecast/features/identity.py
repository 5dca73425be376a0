"""The state's columns as features."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import SettingError
from valuecast.features.arguments import MAX_DENSE_FEATURES, as_columns
from valuecast.features.base import FeatureMap
from valuecast.features.compiled import BoundKernel, Compiled, require_room
from valuecast.features.kernels.vectors import LANES
from valuecast.jit import kernel
from valuecast.validation import Flags, Floats, Indices, Ints, check_boolean, check_integer


@dataclass(eq=False, repr=False)
class Identity(Compiled):
    """The columns of the state, unscaled, as features.

    Args:
        width: the number of columns in a state. If None, it is inferred from the states.
        columns: the columns to keep, if not all.
        intercept: whether a last feature is always 1.
    """

    width: int | None = None
    _: KW_ONLY
    columns: ArrayLike | None = None
    intercept: bool = False

    def __post_init__(self) -> None:
        self._has_intercept = check_boolean(self.intercept, "intercept")
        if self.width is not None:
            self.n_inputs = check_integer(self.width, "width", maximum=MAX_DENSE_FEATURES)
        columns = as_columns(self.columns)
        if columns is not None:
            self._set_columns(self._select_columns(columns, len(columns)))
        elif self.n_inputs:
            self._set_columns(np.arange(self.n_inputs))
        if self.n_inputs and self.n_inputs < self._min_input_width:
            raise SettingError(
                t"columns is {self.columns!r}, but width is only {self.width}.",
                code="columns.out_of_range",
            )

    def prepare(self, states: Floats) -> FeatureMap:
        if self.n_dense:
            return super().prepare(states)
        prepared = self._copy_with(n_inputs=states.shape[1])
        prepared._set_columns(np.arange(states.shape[1]))
        return prepared

    def get_unscaled_mask(self) -> Flags:
        return np.ones(self.n_dense, bool)

    def _bind(self) -> BoundKernel:
        return partial(_copy_runs, self._runs, self._has_intercept, self._read_width, self._at)

    def _set_columns(self, columns: Ints) -> None:
        self._read_width = int(columns.max()) + 1
        starts = np.flatnonzero(np.diff(columns, prepend=-2) != 1)
        self._runs = np.column_stack(
            [columns[starts], starts, np.diff(starts, append=len(columns))]
        )
        self.n_features = self.n_dense = len(columns) + self._has_intercept
        self.constant_index = len(columns) if self._has_intercept else -1


@kernel
def _copy_runs(
    runs: Ints,
    intercept: bool,
    read_width: int,
    offset: int,
    states: Floats,
    dense: Floats,
    _: Indices,
) -> int:
    """A run of consecutive columns is a row of (first column, first feature, length)."""
    end = offset + runs[-1, 1] + runs[-1, 2]
    require_room(states, read_width, dense, end + intercept)
    for first in range(0, len(states), LANES):
        stop = min(first + LANES, len(states))
        for run in range(len(runs)):
            column, feature, length = runs[run, 0], offset + runs[run, 1], runs[run, 2]
            for i in range(first, stop):
                source, target = states[i, column:], dense[i, feature:]
                for k in range(length):
                    target[k] = source[k]
        for i in range(first, stop if intercept else first):
            dense[i, end] = 1.0
    return 0
