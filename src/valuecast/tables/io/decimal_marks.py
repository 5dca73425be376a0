"""Inference of each column's decimal mark, once for all the blocks of a file."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import polars as pl

from valuecast.errors import DataError
from valuecast.tables.io.cells import MISSING_NUMBERS, find_unit
from valuecast.tables.io.numerals import (
    AMBIGUOUS_NUMBER,
    THREE_DIGIT_INTEGER,
    get_majority_mark,
    parse_numerals,
)
from valuecast.tables.io.raw_table import RawTable
from valuecast.tables.io.units import strip_unit

_NUMBER_WITH_MARK = r"^\s*[-+−]?[\d\s'’]*([.,]\d{3})*[.,]\d*([eE][-+]?\d+)?\s*$"
_WORD_OR_TIME = re.compile(r"(?![-+]?(inf|nan))(.*[a-df-z]|[^\W\d]|.*\d[-/:]\d)")
"""In lower case. The letter e may start an exponent."""
_SAMPLE_SIZE = 1000


def assign_decimal_marks(blocks: Iterable[RawTable]) -> Iterator[RawTable]:
    """Set `decimal_marks` on consecutive blocks. A column keeps the first mark that it gets.

    A later cell that contradicts the mark is thus an error, and never changes another's value.
    """
    marks: dict[str, str] = {}
    for block in blocks:
        if not block.read_options.decimal:
            marks = marks | _find_converted_marks(block, marks)
            marks = marks | _infer_text_marks(block, marks)
        yield replace(block, decimal_marks=marks)


def _find_converted_marks(block: RawTable, marks: Mapping[str, str]) -> dict[str, str]:
    """The marks of the columns with fractions that the CSV parser has already converted."""
    for column, mark in block.decimal_marks.items():
        if (earlier_mark := marks.get(column, mark)) != mark:
            location = block.format_location(0)
            raise DataError(
                t"{location}, column {column:q}: the numbers below have a decimal {mark}, but "
                t"earlier ones have a decimal {earlier_mark}. Use one decimal mark in the column.",
                code="decimal.inconsistent",
            )
    return dict(block.decimal_marks)


def _infer_text_marks(block: RawTable, marks: Mapping[str, str]) -> dict[str, str]:
    """From a column's own cells, or else from the other columns, or else from the defaults."""
    new_marks, ambiguous_columns = {}, []
    schema = zip(block.cells.columns, block.cells.dtypes, strict=True)
    for name in [name for name, dtype in schema if dtype == pl.String and name not in marks]:
        column = block.cells[name]
        if unit := find_unit(block, column):
            column = strip_unit(column, unit)
        elif _has_only_text(block, column):
            continue
        if not _has_mark(column):
            continue
        for cells in (column.head(_SAMPLE_SIZE), column):
            numerals = cells.filter(cells.str.contains(_NUMBER_WITH_MARK))
            if mark := _find_unambiguous_mark(numerals):
                break
        if mark:
            new_marks[column.name] = mark
        elif numerals.str.contains(AMBIGUOUS_NUMBER).any():
            ambiguous_columns.append(column)
    majority_mark = get_majority_mark({**marks, **new_marks})
    for column in ambiguous_columns:
        if mark := majority_mark or _get_default_mark(block, column):
            new_marks[column.name] = mark
    return new_marks


def _has_only_text(block: RawTable, column: pl.Series) -> bool:
    """Whether the first cells are all labels or dates, which parse with neither mark."""
    markers = {*MISSING_NUMBERS, *map(str.lower, block.read_options.missing)}
    head = (column.drop_nulls() if column.has_nulls() else column).head(20).to_list()
    texts = [text for cell in head if (text := cell.strip().lower()) not in markers]
    return bool(texts) and all(map(_WORD_OR_TIME.match, texts))


def _has_mark(column: pl.Series) -> bool:
    text = (
        column.str.join().item()
        if len(column) > _SAMPLE_SIZE
        else "".join(filter(None, column.to_list()))
    )
    return "." in text or "," in text


def _find_unambiguous_mark(numerals: pl.Series) -> str | None:
    """The mark with which more of the cells parse, if there is one."""
    if numerals.is_empty():
        return None
    sample = numerals.filter(~numerals.str.contains(rf"{AMBIGUOUS_NUMBER}|^\D*$"))
    sample = sample.head(_SAMPLE_SIZE).str.strip_chars()
    point_count, comma_count = (parse_numerals(sample, mark).count() for mark in ("point", "comma"))
    return None if point_count == comma_count else "point" if point_count > comma_count else "comma"


def _get_default_mark(block: RawTable, column: pl.Series) -> str | None:
    """For a file with no unambiguous number. None if the option `decimal` is required."""
    usual_mark = block.read_options.usual_decimal
    # Spreadsheets, which write thousands separators, delimit with semicolons or tabs.
    implies_point = block.separator == "," or not (block.separator in (";", "\t") or usual_mark)
    if implies_point and not column.str.contains(f",|{THREE_DIGIT_INTEGER}").any():
        return "point"
    return usual_mark
