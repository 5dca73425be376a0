"""Concatenating files into few raw tables, so that each column is parsed once and not per file."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain

import numpy as np
import polars as pl

from valuecast.tables.io import OpenedSource, RawTable, get_source_name, sizes
from valuecast.validation import Ints

LINES_PER_FILE = 2**40
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True, eq=False)
class MultiFileTable(RawTable):
    """Rows of several files. A line number is the file's index times `LINES_PER_FILE`, plus one
    in that file, so it identifies a row in the whole log and sorts in input order."""

    file_names: Sequence[str] = ()
    """Of the whole log."""
    layout: Hashable = None
    """Tables with equal layouts parse in the same way, so they can be concatenated."""

    def format_location(self, row_index: int) -> str:
        file_index, line_number = divmod(self.line_numbers[row_index], LINES_PER_FILE)
        row = replace(self, name=self.file_names[file_index], line_numbers=np.array([line_number]))
        return RawTable.format_location(row, 0)


def get_file_indices(raw_table: RawTable) -> Ints:
    return raw_table.line_numbers.astype(np.int64, copy=False) // LINES_PER_FILE


def convert_blocks(
    blocks: Iterable[RawTable], file_index: int, file_names: Sequence[str], time: Sequence[str]
) -> Iterator[MultiFileTable]:
    """The blocks of one file, as part of a log of `file_names`, with the time columns `time`."""
    layout = None
    for block in blocks:
        layout = layout or _describe_layout(block, file_index, time)
        attributes = {field.name: getattr(block, field.name) for field in fields(RawTable)}
        line_numbers = block.line_numbers.astype(np.int64) + file_index * LINES_PER_FILE
        attributes |= {"line_numbers": line_numbers, "file_names": file_names, "layout": layout}
        yield MultiFileTable(**attributes)


def concatenate_files(
    tables: Iterable[MultiFileTable], *, in_chunks: bool = False
) -> Iterator[MultiFileTable]:
    """Concatenate consecutive tables of equal layout: all, or if `in_chunks` a chunk's worth."""
    batch, row_count = list[MultiFileTable](), 0
    for table in tables:
        is_full = in_chunks and row_count + table.row_count > sizes.get_chunk_row_count(
            table.cells.width
        )
        if batch and (is_full or table.layout != batch[0].layout):
            yield _concatenate_batch(batch)
            batch, row_count = [], 0
        batch.append(table)
        row_count += table.row_count
    if batch:
        yield _concatenate_batch(batch)


def concatenate_sources(
    sources: Sequence[OpenedSource], time: Sequence[str]
) -> list[MultiFileTable]:
    names = [*map(get_source_name, sources)]
    files = (convert_blocks(source, index, names, time) for index, source in enumerate(sources))
    return [*concatenate_files(chain.from_iterable(files))]


def compute_name_ranks(names: Sequence[str]) -> Ints:
    """The rank of each name in natural order, in which day9 precedes day10."""
    keys = [_DIGITS.sub(lambda digits: digits[0].zfill(20), name) for name in names]
    return np.argsort(np.argsort(keys, kind="stable"))


def _concatenate_batch(batch: Sequence[MultiFileTable]) -> MultiFileTable:
    table, names = MultiFileTable.concatenate(batch), dict.fromkeys(part.name for part in batch)
    if len(names) == 1:
        return table
    name = f"{table.name} and {len(names) - 1:,} more"
    return replace(table, name=name, cells=table.cells.rechunk())


def _describe_layout(table: RawTable, file_index: int, time: Sequence[str]) -> Hashable:
    """The columns, and the formats of numbers and times."""
    time_formats = tuple(_DIGITS.sub("0", str(table[name][0])) for name in time)
    if time_formats[0].lstrip().startswith("0:0"):  # Times of day count from the file's first.
        return (file_index,)
    # In delimited text, one cell such as NA makes a column text. `concatenate` converts for that.
    is_convertible = (pl.String, pl.Float64) if table.separator else ()
    data_types = tuple(None if dtype in is_convertible else dtype for dtype in table.cells.dtypes)
    marks = table.decimal_marks
    point_columns = [name for name in marks if marks[name] == "point"]
    return (
        (table.format, table.separator, tuple(table.cells.columns), data_types, time_formats),
        (table.unnamed_columns, table.duration_columns),
        frozenset(point_columns) if "comma" in marks.values() else None,
    )
