"""The fast path for delimited text: one pass splits each line and converts its numbers.

It is faster than Polars' reader, and has little cost per call. Every number is correctly
rounded: one that cannot be converted with certainty is left to Polars.
"""

from collections.abc import Callable
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.typing import NDArray

from valuecast.jit import helper, kernel, signed
from valuecast.tables.io.cells import MISSING_NUMBERS
from valuecast.tables.io.readers.text import count_character, split_lines
from valuecast.threads import get_thread_count, map_threads
from valuecast.validation import Flags, Floats, Ints

type _Bytes = NDArray[np.uint8]

_unsigned: Callable[[int], int] = cast(Any, np.uint64)
"""Numba adds a test for a negative index, unless the index is unsigned."""
_NEWLINE, _RETURN, _SPACE, _QUOTE, _PLUS, _MINUS, _ZERO, _LOWER_E = b'\n\r "+-0e'
_MIN_THREAD_BYTES = 2**19
_ONE, _TEN, _U32, _LOW_BITS = _unsigned(1), _unsigned(10), _unsigned(32), _unsigned(2**32 - 1)
_MAX_EXACT_DIGITS, _MAX_DIGITS, _MAX_EXPONENT = 15, 19, 80
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])
_SIGNED_POWERS = np.array([_EXACT_POWERS, -_EXACT_POWERS])
_POWERS = [Fraction(10) ** exponent for exponent in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
_SCALES = np.ldexp(1.0, np.frexp(np.array(_POWERS, float))[1])
_MANTISSAS = np.array(
    [int(power / Fraction(scale) * 2**64) for power, scale in zip(_POWERS, _SCALES, strict=True)],
    np.uint64,
)
"""Each power of ten is its mantissa × its scale / 2⁶⁴, with the mantissa rounded down."""


class Dialect(NamedTuple):
    separator: int
    decimal_mark: int
    min_cell_count: int


class TokenizedRows(NamedTuple):
    columns: list[pl.Series]
    is_row: Flags
    """For each line, whether it is not blank."""
    has_fraction: Flags
    """For each column of numbers, whether one is not an integer."""


def tokenize_rows(
    text: bytes, start: int, stop: int, dialect: Dialect, is_numeric: Flags
) -> TokenizedRows | None:
    """The lines in `text[start:stop]`, which must end with a line feed. None if one is not a row.

    A column in `is_numeric` becomes floats if all its cells are numbers or missing, or else text.
    """
    array, view = np.frombuffer(text, np.uint8), memoryview(text)
    part_count = min(get_thread_count(), 1 + (stop - start) // _MIN_THREAD_BYTES)
    middles = (start + (stop - start) * k // part_count for k in range(1, part_count))
    parts = [*pairwise([start, *(text.index(b"\n", middle) + 1 for middle in middles), stop])]
    first_lines = [0, *accumulate(count_character(view[a:b], "\n") for a, b in parts)]
    numbers = np.empty((len(is_numeric), first_lines[-1]))
    spans, is_row = numbers.view(np.int64), np.empty(first_lines[-1], bool)
    has_fraction = np.zeros(len(is_numeric), bool)

    def tokenize_part(k: int) -> Ints | None:
        deferred = np.empty((first_lines[k + 1] - first_lines[k]) * len(is_numeric), np.int64)
        count = _tokenize_lines(
            array,
            *parts[k],
            first_lines[k],
            *dialect,
            is_numeric,
            numbers,
            spans,
            is_row,
            has_fraction,
            deferred,
        )
        return deferred[:count] if count >= 0 else None

    results = map_threads(tokenize_part, range(part_count))
    if len(found := [indices for indices in results if indices is not None]) < part_count:
        return None
    if len(deferred := np.concatenate(found)):
        values = _convert_cells(_extract_cells(array, spans.ravel()[deferred]), dialect)
        column_indices, floats = deferred // len(is_row), values.to_numpy()
        if values.has_nulls():
            is_numeric = is_numeric.copy()
            is_numeric[column_indices[values.is_null().to_numpy()]] = False
            return tokenize_rows(text, start, stop, dialect, is_numeric)
        numbers.ravel()[deferred] = floats
        has_fraction[column_indices[floats > np.floor(floats)]] = True
    rows = slice(None) if is_row.all() else is_row
    columns = [
        pl.Series(str(j), numbers[j, rows])
        if is_numeric[j]
        else _extract_cells(array, spans[j, rows]).alias(str(j))
        for j in range(len(is_numeric))
    ]
    return TokenizedRows(columns, is_row, has_fraction & is_numeric)


def _extract_cells(text: _Bytes, spans: Ints) -> pl.Series:
    """Null for an empty cell."""
    lengths = spans & 0xFFFFFFFF
    lines = np.empty(int(lengths.sum()) + len(spans), np.uint8)
    cells = split_lines(lines[: _copy_cells(text, spans, lines)].data)
    return cells if lengths.all() else cells.set(pl.Series(lengths == 0), None)


def _convert_cells(cells: pl.Series, dialect: Dialect) -> pl.Series:
    """NaN for a missing value, and null for any other cell that is not a number."""
    cells = cells.str.strip_chars()
    is_missing = cells.str.to_lowercase().is_in(MISSING_NUMBERS)
    if dialect.decimal_mark != ord("."):
        cells = cells.str.replace_many([".", ","], [",", "."])
    return cells.cast(pl.Float64, strict=False).set(is_missing, np.nan)


@kernel
def _tokenize_lines(
    text: _Bytes,
    start: int,
    stop: int,
    line: int,
    separator: int,
    decimal_mark: int,
    min_cell_count: int,
    is_numeric: Flags,
    numbers: Floats,
    spans: Ints,
    is_row: Flags,
    has_fraction: Flags,
    deferred: Ints,
) -> int:
    """Fill `numbers[column, line]`, or else `spans`, which shares its memory: start × 2³² + length.

    `deferred` gets the flat index of each span in a numeric column. The result is their count, or
    -1 if a line has too few cells, too many, or irregular quotes.
    """
    column_count, line_count = numbers.shape
    i, deferred_count = _unsigned(start), 0
    while i < _unsigned(stop):
        i = _skip_spaces(text, i)
        is_row[line] = column_count == 1 or not _is_line_end(text[i])
        column = 0
        while is_row[line] and column < column_count:
            while column < column_count - 1 and is_numeric[_unsigned(column)]:  # A shortcut.
                value, end = _parse_number(text, i, decimal_mark)
                if end == i or text[end] != separator:
                    break
                next_start = end + _ONE
                if text[next_start] <= _SPACE:
                    next_start = _skip_spaces(text, next_start)
                    if _is_line_end(text[next_start]):
                        break
                _store_number(numbers, has_fraction, column, line, value)
                i, column = next_start, column + 1
            first = _skip_spaces(text, i)
            is_quoted = text[first] == _QUOTE
            first += _unsigned(is_quoted)
            value, number_end = np.nan, first
            if is_numeric[column]:
                value, number_end = _parse_number(text, first, decimal_mark)
            end = _find_cell_end(text, number_end, separator, is_quoted)
            if is_quoted and text[end] != _QUOTE:
                return -1
            if is_numeric[column] and end == number_end:
                _store_number(numbers, has_fraction, column, line, value)
            else:
                spans[column, line] = signed(first << _U32 | end - first)
                if is_numeric[column]:
                    deferred[deferred_count] = column * line_count + line
                    deferred_count += 1
            i, column = end + _unsigned(is_quoted), column + 1
            if text[i] == separator:
                i += _ONE
                if separator != _SPACE or not _is_line_end(text[_skip_spaces(text, i)]):
                    continue
            elif not _is_line_end(text[i]):
                return -1
            if column < min_cell_count:
                return -1
        while text[i] != _NEWLINE:
            if text[i] != separator and text[i] != _SPACE and text[i] != _RETURN:
                return -1
            i += _ONE
        i, line = i + _ONE, line + 1
    return deferred_count


@helper
def _store_number(
    numbers: Floats, has_fraction: Flags, column: int, line: int, value: float
) -> None:
    numbers[_unsigned(column), _unsigned(line)] = value
    if not has_fraction[_unsigned(column)] and value > np.floor(value):
        has_fraction[_unsigned(column)] = True


@helper
def _is_line_end(character: int) -> bool:
    return (character == _NEWLINE) | (character == _RETURN)


@helper
def _skip_spaces(text: _Bytes, i: int) -> int:
    while text[i] == _SPACE:
        i += _ONE
    return i


@helper
def _find_cell_end(text: _Bytes, i: int, separator: int, is_quoted: bool) -> int:
    """The index of the separator or the closing quote, or else of the line's end."""
    terminator = _QUOTE if is_quoted else separator
    while True:
        while text[i] != terminator and not _is_line_end(text[i]):
            i += _ONE
        if not (is_quoted and text[i] == _QUOTE and text[i + _ONE] == _QUOTE):
            return i
        i += _ONE + _ONE


@helper
def _parse_digits(text: _Bytes, i: int, number: int) -> tuple[int, int]:
    """`number` with the digits at `i` appended, and the index after them."""
    while True:
        for k in range(4):  # Unrolled.
            digit = _unsigned(text[i + _unsigned(k)]) - _unsigned(_ZERO)
            if digit >= _TEN:
                return number, i + _unsigned(k)
            number = _TEN * number + digit
        i += _unsigned(4)


@helper
def _parse_number(text: _Bytes, first: int, decimal_mark: int) -> tuple[float, int]:
    """The number at `first` and the index after it, or else NaN and `first`."""
    is_negative = text[first] == _MINUS
    start = first + _unsigned(is_negative | (text[first] == _PLUS))
    mantissa, i = _parse_digits(text, start, _unsigned(0))
    digit_count, exponent = signed(i - start), 0
    if text[i] == decimal_mark:
        mantissa, end = _parse_digits(text, i + _ONE, mantissa)
        exponent = signed(i + _ONE) - signed(end)
        digit_count, i = digit_count - exponent, end
    if 0 < digit_count <= _MAX_EXACT_DIGITS and text[i] | 0x20 != _LOWER_E:
        return signed(mantissa) / _SIGNED_POWERS[_unsigned(is_negative), _unsigned(-exponent)], i
    while digit_count > _MAX_DIGITS and (text[start] == _ZERO or text[start] == decimal_mark):
        digit_count, start = digit_count - (text[start] == _ZERO), start + _ONE
    if text[i] | 0x20 == _LOWER_E:
        sign = text[i + _ONE]
        start = i + _ONE + _unsigned((sign == _MINUS) | (sign == _PLUS))
        power, i = _parse_digits(text, start, _unsigned(0))
        exponent += -signed(power) if sign == _MINUS else signed(power)
        digit_count *= 0 < signed(i - start) < 4
    if not (0 < digit_count <= _MAX_DIGITS and abs(exponent) <= _MAX_EXPONENT):
        return np.nan, first
    value = _scale_mantissa(mantissa, exponent)
    return (np.nan, first) if value < 0 else (-value if is_negative else value, i)


@helper
def _scale_mantissa(mantissa: int, exponent: int) -> float:
    """mantissa × 10^exponent, or -1 if its rounding is uncertain."""
    if mantissa == 0 or (mantissa < _unsigned(2**53) and abs(exponent) < len(_EXACT_POWERS)):
        power = float(_EXACT_POWERS[min(abs(exponent), len(_EXACT_POWERS) - 1)])
        return signed(mantissa) / power if exponent <= 0 else signed(mantissa) * power
    shift = leading_zeros(mantissa)
    a, b = mantissa << shift, _MANTISSAS[exponent + _MAX_EXPONENT]
    cross_terms = ((a >> _U32) * (b & _LOW_BITS) >> _U32) + ((a & _LOW_BITS) * (b >> _U32) >> _U32)
    product = (a >> _U32) * (b >> _U32) + cross_terms  # Less than 4 below a × b / 2⁶⁴.
    if float(product) != float(product + _unsigned(4)):
        return -1.0
    return float(product) * float(_SCALES[exponent + _MAX_EXPONENT] / float(_ONE << shift))


@kernel
def _copy_cells(text: _Bytes, spans: Ints, lines: _Bytes) -> int:
    """Write each cell on its own line, without the escapes of quotes. Returns the length."""
    length = _unsigned(0)
    for span in spans:
        i = _unsigned(span) >> _U32
        end = i + (_unsigned(span) & _LOW_BITS)
        if i > 0 and text[i - _ONE] == _QUOTE:
            while i < end:
                lines[length] = text[i]
                i, length = i + _ONE + _unsigned(text[i] == _QUOTE), length + _ONE
        for k in range(end - i):
            lines[length + k] = text[i + k]
        length += end - i + _ONE
        lines[length - _ONE] = _NEWLINE
    return signed(length)
