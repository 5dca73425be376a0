"""Parquet files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from valuecast.progress import show_progress
from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.raw_table import RawTable
from valuecast.tables.io.readers.flattening import (
    allow_offset_zones,
    create_column_error,
    flatten_frame,
)
from valuecast.tables.io.sizes import get_chunk_row_count

_CHUNKS_PER_SLICE = 4
"""A slice decodes the whole of each row group that it overlaps, so it must not be small."""


def read_parquet(source: str, data: Path | bytes, read_options: ReadOptions) -> Iterator[RawTable]:
    """Read by slices, since Polars' own batches are read far ahead of their consumer."""
    scan = pl.scan_parquet(data, glob=False, hive_partitioning=False)
    with allow_offset_zones():
        column_count = len(dtypes := scan.collect_schema().dtypes())
    if any(dtype.is_nested() or isinstance(dtype, pl.BaseExtension) for dtype in dtypes):
        head = _collect_frame(source, scan.head(100))
        column_count = flatten_frame(source, "Parquet", head, read_options).cells.width
    chunk_size = get_chunk_row_count(column_count)
    row_count = _collect_frame(source, scan.select(pl.len())).item()
    with show_progress(row_count, "Reading") as advance:
        for start in range(0, row_count, _CHUNKS_PER_SLICE * chunk_size):
            frame = _collect_frame(source, scan.slice(start, _CHUNKS_PER_SLICE * chunk_size))
            for offset in range(0, frame.height, chunk_size):
                chunk = frame.slice(offset, chunk_size)
                table = flatten_frame(source, "Parquet", chunk, read_options)
                yield replace(table, line_numbers=table.line_numbers + (start + offset))
                advance(table.row_count)


def _collect_frame(source: str, query: pl.LazyFrame) -> pl.DataFrame:
    """Polars' errors name no column, so after one, each column is read separately to find it."""
    with allow_offset_zones():
        try:
            return query.collect()
        except pl.exceptions.PolarsError:
            for index, column in enumerate(query.collect_schema()):
                try:
                    query.select(pl.nth(index)).collect()
                except pl.exceptions.PolarsError as cause:
                    reason = str(cause).partition("\n")[0]
                    raise create_column_error(source, column, reason) from None
            raise
