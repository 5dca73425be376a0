"""The parts of a large log that share no episode, and so can be read independently."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Protocol

import numpy as np

from valuecast.tables.episodes.buckets import Buckets
from valuecast.tables.episodes.chunking import split_into_segments
from valuecast.tables.episodes.grouping import EpisodeGrouping
from valuecast.tables.episodes.merging import merge_files, order_files, sort_by_start_date
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.segments import create_empty_table_error, drop_empty_rows
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.io import OpenedSource, RawTable, get_source_name, sizes

type RowCounter = Callable[[int], int]
"""Gives the number of rows in a segment from the number of columns."""


class Partition(Protocol):
    """It holds no rows of a file, so it can be sent to a worker."""

    @property
    def is_reordered(self) -> bool:
        """Whether its segments are in another order than the input's lines."""

    def read_segments(self, get_row_count: RowCounter) -> Iterator[EpisodeTable]: ...

    def __iter__(self) -> Iterator[EpisodeTable]:
        """Segments of the size of a chunk."""
        return self.read_segments(sizes.get_chunk_row_count)


@dataclass(frozen=True, eq=False)
class FilePartition(Partition):
    source: OpenedSource
    options: EpisodeOptions
    notices: tuple[str, ...] = ()

    @property
    def is_reordered(self) -> bool:
        return self._grouping is not None

    def read_segments(self, get_row_count: RowCounter) -> Iterator[EpisodeTable]:
        raw_tables = self._read_raw_tables()
        first = next(raw_tables, None)
        if first is None:
            raise create_empty_table_error(get_source_name(self.source))
        first = replace(first, notices=first.notices + self.notices)
        raw_tables, width = chain([first], raw_tables), first.cells.width
        if self._grouping:
            raw_tables = self._grouping.group_rows(raw_tables, sizes.get_chunk_row_count(width))
        return split_into_segments(raw_tables, self.options, get_row_count(width))

    @cached_property
    def _grouping(self) -> EpisodeGrouping | None:
        names = self.options.episode
        return EpisodeGrouping.from_raw_tables(self._read_raw_tables(), names) if names else None

    def _read_raw_tables(self) -> Iterator[RawTable]:
        raw_tables = (drop_empty_rows(raw_table, self.options) for raw_table in self.source)
        return (raw_table for raw_table in raw_tables if raw_table.row_count)


@dataclass(frozen=True, eq=False)
class MergedPartition(Partition):
    """Files between which episodes continue. Their rows are sorted into episodes on disk."""

    buckets: Buckets

    @property
    def is_reordered(self) -> bool:
        return True

    def read_segments(self, get_row_count: RowCounter) -> Iterator[EpisodeTable]:
        options, rule = self.buckets.options, self.buckets.rule
        merged = (
            (group, sort_by_start_date(merge_files(order_files(raw_tables, options), rule)[0]))
            for group, raw_tables in self.buckets
        )
        shared_row = None
        for current, following in pairwise(chain(merged, [None])):
            assert current
            group, table = current
            if shared_row:
                joined = EpisodeTable.concatenate([shared_row, table])
                table = replace(joined, resumes=True, duplicates=table.duplicates)
            shared_row = None
            if following and following[0] == group and rule.is_continued(table, following[1]):
                table = _remove_last_end(table)
                shared_row = table.select_rows(np.array([len(table) - 1]))
            yield from _split_table(table, get_row_count(table.raw_tables[0].cells.width))


def _remove_last_end(table: EpisodeTable) -> EpisodeTable:
    names = "is_last", "ends", "has_implicit_end"
    is_kept = np.arange(len(table)) < len(table) - 1
    return replace(table, **{name: getattr(table, name) * is_kept for name in names})


def _split_table(table: EpisodeTable, row_count: int) -> Iterator[EpisodeTable]:
    """Segments of up to `row_count` new rows. Each has whole episodes, or part of one."""
    episode_stops = np.union1d(np.flatnonzero(table.is_last) + 1, [len(table)])
    start, resumes = int(table.resumes), table.resumes
    while start < len(table):
        first, last = episode_stops.searchsorted([start, start + row_count], "right")
        stop = episode_stops[first if resumes else last - 1] if last > first else start + row_count
        yield replace(table.select_rows(np.arange(start - resumes, stop)), resumes=resumes)
        start, resumes = int(stop), not table.is_last[stop - 1]
