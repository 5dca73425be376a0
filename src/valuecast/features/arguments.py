"""Validation of the arguments that several maps share. Each function returns a new array."""

from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from valuecast.errors import SettingError
from valuecast.validation import Flags, Floats, Ints, as_finite, as_numbers

MAX_FEATURES = 2**31
"""A block stores feature indices in 32 bits."""
MAX_CELLS = 2**28
"""For counts that grow exponentially with the number of dimensions: 2 GB of weights."""
MAX_DENSE_FEATURES = 2**18
"""Every dense feature costs time at every step."""
UNBOUNDED = 1e38
"""Gymnasium marks a missing bound with infinity, or with float32's largest number."""


def as_columns(columns: ArrayLike | None) -> Ints | None:
    """The indices of the state columns that a map reads, or None for all."""
    if columns is None:
        return None
    selected = as_counts(columns, "columns", least=0).reshape(-1)
    if len(np.unique(selected)) != len(selected) or np.ndim(columns) > 1 or not len(selected):
        raise SettingError(
            t"columns must list one or more columns, each once, not {columns!r}.",
            code="columns.invalid",
        )
    return selected


def as_counts(values: ArrayLike, name: str, least: int = 1) -> Ints:
    numbers = as_finite(values, name, SettingError)
    is_valid = (numbers % 1 == 0) & (numbers >= least) & (numbers <= MAX_FEATURES)
    if not is_valid.all() or np.asarray(values).dtype == bool:
        raise SettingError(
            t"{name} takes whole numbers from {least} to {MAX_FEATURES:,}, not {values!r}.",
            code="counts.invalid",
        )
    return numbers.astype(np.int64)


def as_booleans(values: ArrayLike, name: str) -> Flags:
    numbers = as_numbers(values, name, SettingError)
    if not np.isin(numbers, (0, 1)).all():
        raise SettingError(t"{name} takes True or False, not {values!r}.", code="booleans.invalid")
    return numbers.astype(bool)


def broadcast_per_dimension(values: NDArray[Any], width: int, name: str) -> NDArray[Any]:
    """An array of `width` values, from that many or from a single value."""
    if values.shape not in ((), (1,), (width,)):
        raise SettingError(
            t"{name} has shape {values.shape}, but the map has {width} "
            t"dimension{'s' if width > 1 else ''}. Give one value for all, or one for each.",
            code="dimensions.wrong_shape",
        )
    return np.broadcast_to(values, width).copy()


def as_range(low: ArrayLike, high: ArrayLike, columns: Ints | None) -> tuple[Floats, Floats]:
    """Finite bounds for each dimension, with `low` < `high`."""
    lows, highs = as_numbers(low, "low", SettingError), as_numbers(high, "high", SettingError)
    width = max(lows.size, highs.size, 1) if columns is None else len(columns)
    lows = broadcast_per_dimension(lows, width, "low")
    highs = broadcast_per_dimension(highs, width, "high")
    is_bounded = np.maximum(abs(lows), abs(highs)) < UNBOUNDED
    for j in np.flatnonzero(~(is_bounded & (lows < highs)))[:1]:
        problem = "low must be below high" if is_bounded[j] else "a range must be bounded"
        dimension = j if columns is None else columns[j]
        raise SettingError(
            t"The range of dimension {dimension} is {lows[j]:g} to {highs[j]:g}, but {problem}. "
            t"Give low and high, or take them from experience with from_data(states).",
            code="range.empty" if is_bounded[j] else "range.unbounded",
        )
    return lows, highs


def check_count(count: int, max_count: int, unit: str, remedy: str) -> int:
    """Return `count`, or raise if it exceeds `max_count`. Call it before allocating memory."""
    if count > max_count:
        count_text = f"{count:,}" if count < 10**21 else f"{Decimal(count):.2e}"
        raise SettingError(
            t"That makes {count_text} {unit}, and the limit is {max_count:,}. {remedy}",
            code="features.too_many",
        )
    return count
