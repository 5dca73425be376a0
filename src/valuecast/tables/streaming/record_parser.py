"""Parsing of one row at a time, from a mapping of column names to cells.

Polars takes a millisecond to parse a cell. So value numbers and times are converted directly, and
only other cells go through the parsers of a table, whose results are cached.
"""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from valuecast.errors import DataError
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns import sentinels
from valuecast.tables.columns.types import Column, NumericColumn
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.segments import create_segment
from valuecast.tables.episodes.time_zones import parse_utc_offsets
from valuecast.tables.formatting import format_names
from valuecast.tables.io import RawTable, ReadOptions, cells
from valuecast.tables.io.numerals import AMBIGUOUS_NUMBER
from valuecast.tables.io.raw_table import normalize_name
from valuecast.tables.io.readers.frames import read_frame
from valuecast.tables.io.times import ParsedTimes, parse_times

type Record = Mapping[Any, Any]

_ISO_8601 = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


class RecordCells:
    """A row's cells by name, ignoring letter case and spaces, and inside lists and records."""

    def __init__(self, row: Record) -> None:
        if not hasattr(row, "items"):
            row_type = type(row).__name__
            raise DataError(
                t"A row maps column names to values, unlike a {row_type}.", code="row.not_mapping"
            )
        self._cells, self._cells_by_key = dict(row.items()), dict[str, Any]()

    def __contains__(self, column: str) -> bool:
        if column not in self._cells and not self._cells_by_key:
            for name, cell in self._cells.items():
                self._flatten_cell(str(name), cell)
        return column in self._cells or normalize_name(column) in self._cells_by_key

    def __getitem__(self, column: str) -> Any:
        if column in self._cells:
            cell = self._cells[column]
        elif column in self:
            cell = self._cells_by_key[normalize_name(column)]
        else:
            columns = format_names(self._cells, 30)
            raise DataError(
                t"The row has no {column:q}. It has {columns}.", code="column.not_found"
            )
        if not isinstance(cell, Hashable):
            raise DataError(
                t"The row's {column:q} must be one value, not {cell:q}.", code="cell.not_scalar"
            )
        return cell

    def _flatten_cell(self, name: str, cell: Any) -> None:
        if isinstance(cell, Mapping):
            for key, item in cell.items():
                self._flatten_cell(f"{name}.{key}", item)
        elif isinstance(cell, list | tuple | np.ndarray) and np.ndim(cell):
            for index, item in enumerate(cell):
                self._flatten_cell(f"{name}[{index}]", item)
        else:
            self._cells_by_key.setdefault(normalize_name(name), cell)


class CellParser:
    """Parses single cells by the same rules as the columns of a table."""

    def __init__(self, columns: Sequence[Column], read_options: ReadOptions) -> None:
        self._columns, self._read_options = columns, read_options
        possible_sentinels = [*sentinels.CONVENTIONAL_SENTINELS]
        possible_sentinels += [
            code for c in columns if isinstance(c, NumericColumn) for code in c.codes
        ]
        for text in read_options.missing:
            with suppress(ValueError):
                possible_sentinels.append(float(text.replace(",", ".")))
        self._possible_sentinels = {
            *possible_sentinels,
            *np.array(possible_sentinels, np.float32).tolist(),
        }
        self._diagnostics = DiagnosticCollector()
        self._flag_words: dict[str, list[str]] = {}
        memoize = lru_cache(10_000, typed=True)
        self._encode_cached = memoize(self._encode_with_table)
        self.parse_label, self.parse_flag = memoize(self._parse_label), memoize(self._parse_flag)

    def encode_cell(self, index: int, cell: Any) -> float:
        """The state value for a cell of the column at `index`, or NaN if it is missing."""
        column = self._columns[index]
        is_numeric = isinstance(column, NumericColumn)
        if is_numeric and (value := self._parse_quantity(column.name, cell)) is not None:
            return value
        # NaN is unequal to itself, so it would always miss the cache.
        return self._encode_cached(index, None if _is_nan(cell) else cell)

    def parse_number(self, name: str, cell: Any) -> float:
        """Only the option `missing` applies, and no sentinel that training found."""
        if (value := self._parse_quantity(name, cell)) is not None:
            return value
        return float(cells.parse_numbers(self._build_raw_table({name: cell}), name)[0])

    def parse_time(self, time_cells: dict[str, Any], is_dated: bool) -> tuple[float, float | None]:
        """The time as in `ParsedTimes`, and its UTC offset if it names a zone."""
        cell, *other_cells = time_cells.values()
        if not (is_dated or other_cells) and (value := self._parse_plain_number(cell)) is not None:
            return value, None
        if is_dated and type(cell).__name__ == "Period":
            cell = cell.start_time
        if isinstance(cell, str) and _ISO_8601.fullmatch(cell):
            with suppress(ValueError):
                cell = datetime.fromisoformat(cell)
        if isinstance(cell, datetime) and not other_cells and not _is_nan(cell):
            offset = cell.utcoffset()
            if offset is None:
                return cell.replace(tzinfo=UTC).timestamp(), None
            return cell.timestamp(), offset.total_seconds()
        times, utc_offset = self.parse_time_cells(time_cells)
        return float(times.values[0]), utc_offset

    def parse_time_cells(self, time_cells: dict[str, Any]) -> tuple[ParsedTimes, float | None]:
        """As `parse_time`, but always through the parser of a table."""
        raw_table = self._build_raw_table(time_cells)
        times = parse_times(raw_table, [*time_cells])
        offsets = parse_utc_offsets(raw_table, [*time_cells][-1])
        return times, None if offsets is None else float(offsets[0])

    def _parse_quantity(self, name: str, cell: Any) -> float | None:
        """As `_parse_plain_number`, for a cell that may end with its column's unit."""
        if isinstance(cell, str) and (units := self._read_options.usual_units):
            cell = cell.removesuffix(units.get(normalize_name(name), ""))
        return self._parse_plain_number(cell)

    def _parse_plain_number(self, cell: Any) -> float | None:
        """None if the cell may be missing, ambiguous or invalid."""
        has_decimal_comma = self._read_options.usual_decimal == "comma"
        if has_decimal_comma and isinstance(cell, str) and re.match(AMBIGUOUS_NUMBER, cell):
            return None  # "1.004" may be 1004.
        try:
            value = math.nan if isinstance(cell, np.timedelta64) else float(cell)
        except TypeError, ValueError, OverflowError:
            return None
        is_plain = abs(value) < sentinels.OVERFLOW and value not in self._possible_sentinels
        return value if is_plain else None

    def _encode_with_table(self, index: int, cell: Any) -> float:
        column = self._columns[index]
        if isinstance(column, NumericColumn):
            self._check_flag_word(column.name, cell, {column.low, column.high} <= {0, 1})
        raw_table = self._build_raw_table({column.name: cell})
        notes = DiagnosticCollector(raw_table.notices)
        value = float(column.read_values(create_segment(raw_table, EpisodeOptions()), notes)[0])
        self._diagnostics.merge_notes(DiagnosticCollector(notes))  # As text: counts do not add up.
        self._diagnostics.log_notes()
        return value

    def _parse_label(self, column: str, cell: Any) -> str:
        label = cells.parse_labels(self._build_raw_table({column: cell}), column, use_missing=False)
        if label.has_nulls():
            raise DataError(
                t"The row's episode, {column:q}, is missing. Give every row one.",
                code="episode.missing",
            )
        return str(label[0])

    def _parse_flag(self, name: str, cell: Any) -> bool:
        if isinstance(cell, int | float | np.number | np.bool_) and cell in (0, 1):
            return bool(cell)
        flag = bool(cells.parse_flags(self._build_raw_table({name: cell}), name)[0])
        self._check_flag_word(name, cell, is_boolean=True)
        return flag

    def _check_flag_word(self, name: str, cell: Any, is_boolean: bool) -> None:
        """Reject a true/false word that a log would: "F" among numbers, or after "Y" or "N"."""
        if not (isinstance(cell, str) and cell.strip().isalpha()):
            return
        if np.isnan(cells.parse_numbers(self._build_raw_table({name: cell}), name)[0]):
            return
        words = [cell, *self._flag_words.get(name, [])]
        table = pl.DataFrame({name: words if is_boolean else [cell, "2"]})
        cells.parse_numbers(read_frame("The stream", table, self._read_options), name)
        self._flag_words[name] = [*dict.fromkeys(words)]

    def _build_raw_table(self, row: dict[str, Any]) -> RawTable:
        table = pl.DataFrame({name: [_to_python_scalar(cell)] for name, cell in row.items()})
        raw_table = read_frame("The stream", table, self._read_options)
        # A unit that training did not have must stay the same too.
        units = self._read_options.usual_units | cells.find_units(raw_table)
        self._read_options = replace(self._read_options, usual_units=units)
        return raw_table


def is_blank_cell(cell: Any) -> bool:
    return cell is None or _is_nan(cell) or (isinstance(cell, str) and not cell.strip())


def _is_nan(cell: Any) -> bool:
    """Also true for pandas' NA and NaT."""
    return (isinstance(cell, float) and math.isnan(cell)) or type(cell).__name__[:2] in ("NA", "Na")


def _to_python_scalar(cell: Any) -> Any:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return None if _is_nan(cell) else cell
