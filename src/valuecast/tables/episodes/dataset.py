"""A log's ordered rows, in memory or in chunks. Only this module tests the size of a log."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
import polars as pl

from valuecast.automatic.dataset import Dataset
from valuecast.diagnostics import Diagnostic
from valuecast.errors import DataError
from valuecast.tables.episodes.assembly import assemble_segments, build_table, parse_table_offsets
from valuecast.tables.episodes.buckets import Buckets
from valuecast.tables.episodes.external_sort import sort_on_disk
from valuecast.tables.episodes.merging import REUSED_NAME_NOTICE, can_merge_files, create_segments
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.partitions import FilePartition, MergedPartition, Partition
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.formatting import format_names
from valuecast.tables.io import OpenedSource, RawTable, get_source_name, sizes
from valuecast.tables.io.small_files import read_sources
from valuecast.validation import Ints

MAX_CHUNKS_IN_MEMORY = 8
"""A log with up to this many chunks' worth of rows is processed as one chunk."""

type RowResults = Iterable[tuple[EpisodeTable, pl.DataFrame]]
"""Consecutive chunks, each with one result per row, in the order of its raw tables."""


@dataclass(frozen=True)
class RawDataset:
    sources: Sequence[OpenedSource]
    raw_tables: list[RawTable] | None
    """The whole of each source, or None if they do not fit in memory."""

    @cached_property
    def head(self) -> RawTable:
        """The first rows of the log."""
        return next(iter(self.raw_tables or chain.from_iterable(read_sources(self.sources))))


@dataclass(frozen=True)
class EpisodeDataset:
    """Either `table`, which has all rows of all files, or else `partitions`."""

    table: EpisodeTable | None
    partitions: Sequence[Partition] = ()

    def get_chunks(self, time_base: TimeBase | None) -> Dataset[EpisodeTable]:
        if self.table:
            return Dataset([[self.table]])
        return Dataset(self.partitions).map_partitions(partial(_assemble_chunks, time_base))

    def map_rows(
        self,
        transform: Callable[[Iterable[EpisodeTable]], RowResults],
        time_base: TimeBase | None,
    ) -> Iterator[pl.DataFrame]:
        """Apply `transform` to each partition, and yield one result per row, in input order."""
        for index, chunks in enumerate(self.get_chunks(time_base).partitions):
            results = transform(chunks)
            if self.partitions and self.partitions[index].is_reordered:
                parts = (_locate_results(c, frame, int(c.resumes)) for c, frame in results)
                yield from (p.cells for p in sort_on_disk(parts, sizes.get_chunk_row_count(1)))
            else:
                for chunk, frame in results:
                    yield restore_duplicates(chunk, frame)[int(chunk.resumes) :]


def load_sources(sources: Sequence[OpenedSource]) -> RawDataset:
    """Read `sources` into memory, unless they turn out to exceed `MAX_CHUNKS_IN_MEMORY`."""
    raw_tables, empty_names, chunk_count = [], [], 0.0
    for source, blocks in zip(sources, read_sources(sources), strict=True):
        parts = []
        for part in blocks:
            parts.append(part)
            chunk_count += part.row_count / sizes.get_chunk_row_count(part.cells.width)
            if chunk_count > MAX_CHUNKS_IN_MEMORY:
                return RawDataset(sources, None)
        if parts:
            raw_tables.append(RawTable.concatenate(parts))
        else:
            empty_names.append(get_source_name(source))
    if not raw_tables:
        raise DataError(t"{empty_names[0]} has no rows.", code="table.no_rows")
    if empty_names:
        notice = Diagnostic(
            t"Skipped logs with no rows: {format_names(empty_names, 5)}.", "table.empty"
        )
        raw_tables[0] = replace(raw_tables[0], notices=(*raw_tables[0].notices, notice))
    return RawDataset(sources, raw_tables)


def order_episodes(
    raw: RawDataset, options: EpisodeOptions, time_base: TimeBase | None
) -> EpisodeDataset:
    """Order the rows, and join episodes that span files. If None, `time_base` is measured."""
    if raw.raw_tables:
        return EpisodeDataset(build_table(raw.raw_tables, options, time_base))
    return EpisodeDataset(None, _create_partitions(raw, options, time_base))


def read_segments(raw: RawDataset, options: EpisodeOptions) -> Dataset[EpisodeTable]:
    """The ordered rows, with their UTC offsets but with no time base."""
    if raw.raw_tables:
        segments = Dataset([create_segments(raw.raw_tables, options, None)])
    else:
        segments = Dataset(_create_partitions(raw, options, None))
    return segments.map_partitions(
        lambda tables: (replace(t, utc_offsets=parse_table_offsets(t)) for t in tables)
    )


def _create_partitions(
    raw: RawDataset, options: EpisodeOptions, time_base: TimeBase | None
) -> list[Partition]:
    notices: tuple[str, ...] = ()
    if len(raw.sources) > 1 and can_merge_files(raw.head, options):
        row_count = sizes.get_chunk_row_count(raw.head.cells.width)
        buckets = Buckets.plan(raw.sources, options, time_base, row_count)
        if buckets.spans_files and not buckets.splits_restarts:
            return [MergedPartition(buckets)]
        notices = (REUSED_NAME_NOTICE,) * bool(buckets.spans_files and options.episode)
    return [FilePartition(source, options, notices) for source in raw.sources]


def restore_duplicates(table: EpisodeTable, results: pl.DataFrame) -> pl.DataFrame:
    """Give a result to each row that was dropped as a copy, too. They are in input order."""
    if table.duplicates is None:
        return results
    located, line_numbers = _locate_results(table, results, skipped_count=0)
    return located.cells[np.argsort(line_numbers)]


def _assemble_chunks(
    time_base: TimeBase | None, segments: Iterable[EpisodeTable]
) -> Iterator[EpisodeTable]:
    return (assemble_segments([segment], time_base) for segment in segments)


def _locate_results(
    table: EpisodeTable, results: pl.DataFrame, skipped_count: int
) -> tuple[RawTable, Ints]:
    """The results after the first `skipped_count` rows, with those of copies, and their lines."""
    line_numbers = np.concatenate([raw.line_numbers for raw in table.raw_tables], dtype=np.int64)
    rows = table.order[skipped_count:]
    lines = line_numbers[rows]
    if table.duplicates is not None:
        copies, originals = table.duplicates[np.isin(table.duplicates[:, 1], lines)].T
        by_line = np.argsort(lines)
        rows = np.append(rows, rows[by_line[lines.searchsorted(originals, sorter=by_line)]])
        lines = np.append(lines, copies)
    head = table.raw_tables[0]
    return RawTable(head.name, head.format, results[rows], lines, head.read_options), lines
