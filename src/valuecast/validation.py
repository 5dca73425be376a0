"""Argument checks, made once in public calls, so that kernels can trust their arrays."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from valuecast.errors import DataError, SettingError, ValuecastError
from valuecast.jit import kernel
from valuecast.threads import map_threads

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Indices = NDArray[np.uint32]
type Flags = NDArray[np.bool_]

_FLOAT = np.dtype(np.float64)


def as_numbers(values: ArrayLike, name: str, error: type[ValuecastError] = DataError) -> Floats:
    """The one kind of array that kernels are compiled for: float64, in C order, writable."""
    if type(values) is np.ndarray and values.dtype == _FLOAT and values.flags.carray:
        return values
    if hasattr(values, "recordmask") and np.ma.is_masked(values):
        raise error(
            t"{name} has masked entries. Fill them in or leave them out.", code="array.masked"
        )
    try:
        if values is None:
            raise TypeError("it is None")
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype.name}")
        array = np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as cause:
        raise error(
            t"{name} must be real numbers, in rows of one length: {cause}", code="array.not_numeric"
        ) from None
    return array if array.flags.carray else array.copy()


def as_finite(values: ArrayLike, name: str, error: type[ValuecastError] = DataError) -> Floats:
    """Like `as_numbers`, and refuses NaN and infinity, naming the first."""
    array = as_numbers(values, name, error)
    # A finite sum proves all elements finite. Any other may be a mere overflow.
    if not math.isfinite(_compute_sum(array.ravel())) and not (finite := np.isfinite(array)).all():
        index = np.unravel_index(finite.argmin(), array.shape)
        element = f"{name}[{', '.join(map(str, index))}]" if index else name
        value = array[index]
        raise error(
            t"{element} is {value}, not a finite number. Fill it in or leave it out.",
            code="array.not_finite",
        )
    return array


@kernel
def _compute_sum(numbers: Floats) -> float:
    """NumPy's sum is slower, and a BLAS product would start threads that compete with ours."""
    total = 0.0
    for i in range(len(numbers)):
        total += numbers[i]
    return total


def as_states(states: ArrayLike, width: int | None = None, name: str = "states") -> Floats:
    """A finite (n, d) matrix. A vector is one state if `width` is above 1, and else n states."""
    array = as_finite(states, name)
    if array.ndim < 2:
        if array.size == width:
            return array[None] if array.ndim else array[None, None]
        array = array.reshape(-1, width if width and not array.size else 1)
    if array.ndim > 2 or array.shape[1] == 0 or width not in (None, array.shape[1]):
        shape = np.shape(states)
        raise DataError(
            t"{name} has shape {shape}, but must have one row of "
            t"{width or 'its'} number{'' if width == 1 else 's'} for each state.",
            code="states.wrong_shape",
        )
    return array


def map_state_chunks(
    states: NDArray[Any],
    n_rows: int,
    check: Callable[[NDArray[Any]], Floats],
    work: Callable[[Floats, slice], object],
    in_threads: bool,
) -> None:
    """Call `work` on `n_rows` checked states at a time, and their slice, while they are cached."""
    pieces = [slice(first, first + n_rows) for first in range(0, len(states), n_rows)]
    try:
        map_threads(lambda piece: work(check(states[piece]), piece), pieces, in_threads)
    except DataError:
        check(states)  # This reports the index among all the states.
        raise


def as_vector(values: ArrayLike, length: int, name: str) -> Floats:
    """`length` finite numbers, from a vector or a column."""
    array = as_finite(values, name)
    if array.shape not in ((length,), (length, 1)):
        raise DataError(
            t"{name} has shape {array.shape}, but {length} entries were expected.",
            code="vector.wrong_length",
        )
    return array.reshape(length)


def as_flags(values: ArrayLike, length: int, name: str) -> Flags:
    """`length` booleans, from booleans or 0 and 1."""
    if type(values) is np.ndarray and values.dtype == bool and values.shape == (length,):
        return values.copy()
    numbers = as_vector(values, length, name)
    flags = numbers.astype(bool)
    for index in np.flatnonzero(numbers != flags):
        value = numbers[index]
        raise DataError(
            t"{name}[{index}] is {value:g}. Use True and False, or 1 and 0.",
            code="flags.not_boolean",
        )
    return flags


def check_integer(value: Any, name: str, minimum: int = 1, maximum: float = math.inf) -> int:
    """An integer setting from `minimum` to `maximum`, both included."""
    is_integer = isinstance(value, (int, Integral)) and not isinstance(value, bool)
    if not (is_integer and minimum <= int(value) <= maximum):
        bounds = (
            f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum:,}"
        )
        raise SettingError(
            t"{name} must be a whole number {bounds}, not {value!r}.", code="integer.invalid"
        )
    return int(value)


def check_number(value: Any, name: str, minimum: float = 0.0, maximum: float = math.inf) -> float:
    """A finite setting from `minimum` to `maximum`, both included."""
    try:
        is_finite = isinstance(value, (float, int, Real)) and math.isfinite(value)
    except OverflowError:  # An integer beyond the range of floats.
        is_finite = False
    if isinstance(value, bool) or not (is_finite and minimum <= value <= maximum):
        bounds = (
            f"of at least {minimum:g}"
            if maximum == math.inf
            else f"from {minimum:g} to {maximum:g}"
        )
        raise SettingError(
            t"{name} must be a number {bounds}, not {value!r}.", code="number.invalid"
        )
    return float(value)


def check_boolean(value: Any, name: str) -> bool:
    """A boolean setting."""
    if not isinstance(value, bool | np.bool_):
        raise SettingError(t"{name} must be True or False, not {value!r}.", code="boolean.invalid")
    return bool(value)
