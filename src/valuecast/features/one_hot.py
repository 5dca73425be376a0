"""The tabular case."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import DataError, SettingError
from valuecast.features.arguments import MAX_FEATURES, as_columns, as_range
from valuecast.features.compiled import require_room
from valuecast.features.kernels.vectors import (
    LANES,
    count_nonzero,
    load_column,
    store_column,
    truncate_to_integers,
)
from valuecast.features.ranges import RangedMap, select_columns
from valuecast.jit import kernel
from valuecast.validation import Floats, Indices, check_integer


@dataclass(eq=False, repr=False)
class OneHot(RangedMap):
    """A feature for each of `n` numbered states. Any other state is a `DataError`.

    Args:
        n: the number of states.
        start: the number of the first.
        columns: the one column of the state to read, if there are others.
    """

    n: int
    _: KW_ONLY
    start: int = 0
    columns: ArrayLike | None = None

    def __post_init__(self) -> None:
        self.n_features = check_integer(self.n, "n", maximum=MAX_FEATURES)
        self.n_active, self.binary = 1, True
        self._start = check_integer(self.start, "start", minimum=-(2**52), maximum=2**52)
        selected = self._select_columns(as_columns(self.columns), 1)
        _require_single_column(len(selected))
        self._column = int(selected[0])

    def fill(self, states: Floats, dense: Floats, active: Indices) -> int:
        first, last = self._start, self._start + self.n_features - 1
        if not _fill_indices(
            states, self._column, first, last, self._active_at, self._shift, active
        ):
            xs = states[:, self._column]
            state = xs[xs != np.floor(xs).clip(first, last)][0]
            raise DataError(
                t"A state is {state:.15g}, but {self!r} takes the whole "
                t"numbers from {first} to {last}. "
                t"Change n or start, or group states with Aggregation.",
                code="one_hot.unknown_state",
            )
        return 0

    @classmethod
    def _from_states(cls, states: Floats, *arguments: Any, **options: Any) -> Self:
        selected = select_columns(states, options.get("columns"))
        _require_single_column(selected.shape[1])
        if not np.isfinite(selected).all():  # Raises the error that names an unbounded dimension.
            as_range(selected.min(), selected.max(), as_columns(options.get("columns")))
        if (selected % 1).any():
            raise DataError(
                t"OneHot takes states that are whole numbers. Use Aggregation.",
                code="one_hot.not_integer",
            )
        first, last = int(selected.min()), int(selected.max())
        return cls(last - first + 1, *arguments, start=first, **options)


def _require_single_column(column_count: int) -> None:
    if column_count != 1:
        raise SettingError(
            t"OneHot reads one column, not {column_count}. Choose it with columns=, or give each "
            t"combination a feature with Tiles(low, high, tilings=1, integer=True).",
            code="one_hot.too_many_columns",
        )


@kernel
def _fill_indices(
    states: Floats, column: int, first: int, last: int, offset: int, shift: int, active: Indices
) -> bool:
    """Returns whether every state is valid. An invalid one gets the nearest feature."""
    require_room(states, column + 1, active, offset + 1)
    invalid_count = 0
    for i in range(0, len(states), LANES):
        xs = load_column(states, i, column)
        numbers = np.floor(min(max(first, xs), last))
        invalid_count += count_nonzero(numbers - xs, LANES)
        store_column(active, i, offset, truncate_to_integers(numbers - first) + shift)
    return invalid_count == 0
