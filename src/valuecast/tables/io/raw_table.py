"""The unparsed cells of one source, with their locations for error messages."""

import difflib
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from string.templatelib import Template
from typing import NoReturn, Self

import numpy as np
import polars as pl

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.tables.formatting import format_names
from valuecast.tables.io.numerals import format_numbers
from valuecast.tables.io.options import ReadOptions
from valuecast.tables.name_patterns import VALUE
from valuecast.validation import Flags, Ints

MAX_COLUMNS = 2_000


@dataclass(frozen=True, eq=False)
class RawTable:
    """Named columns, each as text or in the data type of its source."""

    name: str
    format: str
    cells: pl.DataFrame
    line_numbers: Ints
    """The line or row of each row in its source, from 1."""
    read_options: ReadOptions
    separator: str | None = None
    """The separator of cells, if the source is delimited text."""
    converted_columns: frozenset[str] = frozenset()
    """The columns that the CSV parser converted to numbers, in any block. 007 is 7 there."""
    unnamed_columns: frozenset[str] = frozenset()
    """The columns that the header does not name. Their names are their numbers."""
    index_column: str | None = None
    """The column that was a pandas index of dates or of elapsed times."""
    duration_columns: frozenset[str] = frozenset()
    """The columns that were durations, and are now seconds."""
    notices: tuple[str, ...] = ()
    decimal_marks: Mapping[str, str] = field(default_factory=dict)
    """For each column whose decimal mark is known, "point" or "comma"."""

    @classmethod
    def concatenate(cls, blocks: Sequence[Self]) -> Self:
        """Join blocks of one source. A column that is text in any of them becomes text."""
        if len(blocks) == 1:
            return blocks[0]
        marks = {name: mark for block in blocks for name, mark in block.decimal_marks.items()}
        layouts = {(*block.cells.columns, *block.cells.dtypes) for block in blocks}
        frames = (
            [block.cells for block in blocks] if len(layouts) == 1 else _unify_text(blocks, marks)
        )
        return replace(
            blocks[0],
            cells=pl.concat(frames, how="vertical" if len(layouts) == 1 else "diagonal_relaxed"),
            converted_columns=frozenset().union(*(block.converted_columns for block in blocks)),
            decimal_marks=marks,
            line_numbers=np.concatenate([block.line_numbers for block in blocks]),
            notices=tuple(dict.fromkeys(notice for block in blocks for notice in block.notices)),
        )

    @property
    def row_count(self) -> int:
        return len(self.line_numbers)

    def find_column(self, name: str) -> str | None:
        """The table's spelling of `name`, ignoring letter case and spaces."""
        return name if name in self._names else self._names_by_key.get(normalize_name(name))

    def __getitem__(self, column: str) -> pl.Series:
        if (name := self.find_column(column)) is not None:
            return self.cells[name]
        matches = difflib.get_close_matches(normalize_name(column), self._names_by_key, n=1)
        hint = t" Did you mean {self._names_by_key[matches[0]]:q}?" if matches else t""
        if pivot := self._find_pivot_columns(column):
            option = format_option("pivot", ",".join(pivot))
            hint = t" It is a value of {pivot[0]:q}. If the table is long, add {option}."
        source, columns = self.name, format_names(self.cells.columns, 30)
        raise DataError(
            t"{source} has no column {column:q}.{hint} Its columns are {columns}.",
            code="column.not_found",
        )

    def find_value_column(self, tag_column: str) -> str | None:
        """In a long table: the column that is named like a value, or else the one after the tag."""
        names = self.cells.columns
        index = names.index(tag_column)
        others = names[index + 1 :] + names[:index][::-1]
        return next(filter(VALUE.fullmatch, others), others[0] if others else None)

    def format_location(self, row_index: int) -> str:
        unit = "line" if self.separator or self.format == "JSON Lines" else "row"
        return f"{self.name}, {unit} {self.line_numbers[row_index]}"

    def raise_cell_error(
        self,
        cells: pl.Series,
        invalid_mask: pl.Series | Flags,
        format_problem: Callable[[str], Template],
        *,
        code: str,
    ) -> NoReturn:
        """Raise a `DataError` for the first invalid cell. `format_problem` receives its text."""
        row_index = int(np.argmax(np.asarray(invalid_mask)))
        cell = "" if cells[row_index] is None else str(cells[row_index]).strip()
        location, column = self.format_location(row_index), cells.name
        raise DataError(t"{location}, column {column:q}: " + format_problem(cell), code=code)

    def find_nonempty_rows(self) -> Flags:
        """A mask of the rows that have a value in any named column."""
        named = [column for column in self.cells if column.name not in self.unnamed_columns]
        is_empty = np.ones(self.cells.height, bool)
        # Text is slow to check, so it comes last.
        for column in sorted(named or self.cells, key=lambda column: column.dtype == pl.String):
            if is_empty.all():
                is_empty = is_blank(column).to_numpy(writable=True)
            elif is_empty.any():
                is_empty[is_empty] = is_blank(column.filter(is_empty)).to_numpy()
            else:
                break
        return ~is_empty

    def filter_rows(self, mask: Flags) -> Self:
        if mask.all():
            return self
        cells = self.cells.filter(pl.Series(mask))
        return replace(self, cells=cells, line_numbers=self.line_numbers[mask])

    def select_rows(self, indices: slice | Ints) -> Self:
        return replace(self, cells=self.cells[indices], line_numbers=self.line_numbers[indices])

    def _find_pivot_columns(self, tag: str) -> tuple[str, str] | None:
        for column in self.cells.select(pl.col(pl.String)):
            labels = column.drop_nulls().unique(maintain_order=True).head(MAX_COLUMNS)
            if normalize_name(tag) in map(normalize_name, labels):
                value_name = self.find_value_column(column.name)
                return (column.name, value_name) if value_name else None
        return None

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.cells.columns)

    @cached_property
    def _names_by_key(self) -> dict[str, str]:
        return {normalize_name(name): name for name in reversed(self.cells.columns)}


def _unify_text(blocks: Sequence[RawTable], marks: Mapping[str, str]) -> list[pl.DataFrame]:
    """The cells, with numbers as text in each column that is text in any block."""
    text_names = {c.name for block in blocks for c in block.cells if c.dtype == pl.String}
    return [
        block.cells.with_columns(
            format_numbers(column, block.read_options.decimal or marks.get(column.name))
            for column in block.cells
            if column.name in text_names and column.dtype.is_float()
        )
        for block in blocks
    ]


def normalize_name(name: str) -> str:
    """A key that ignores letter case, spaces and Unicode form."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_nested_columns(name: str, column_names: Iterable[str]) -> list[str]:
    """The columns that a list or a record called `name` was flattened into."""
    prefixes = f"{normalize_name(name)}[", f"{normalize_name(name)}."
    return [other for other in column_names if normalize_name(other).startswith(prefixes)]


def is_blank(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return (column.str.strip_chars_start().str.len_bytes() == 0).fill_null(True)
    return pl.Series(np.isnan(column.to_numpy())) if column.dtype.is_float() else column.is_null()


def check_column_count(source: str, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise DataError(
            t"{source} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            t"Save only the relevant columns, with one row for each time step.",
            code="table.too_many_columns",
        )
