"""Drawing a sample of a dataset, in one pass, and a second if rare values have to be fetched."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from valuecast.automatic.dataset import run_on_partitions
from valuecast.tables.episodes.assembly import assemble_segments
from valuecast.tables.episodes.dataset import EpisodeDataset
from valuecast.tables.episodes.partitions import Partition
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.io import RawTable, sizes
from valuecast.tables.sampling.profile import MAX_LABELS, profile_segment
from valuecast.tables.sampling.selection import (
    SegmentIndex,
    SegmentSummary,
    select_rare,
    select_uniform,
)
from valuecast.trajectories import End

SEGMENT_COUNT = 12
"""The number of evenly spaced segments in a sample."""
_MAX_RARE_CHUNKS = 3
"""Segments with rare values add up to this many chunks' worth of rows, or one sample's."""

type ColumnSelector = Callable[[RawTable], Mapping[str, bool]]
"""Maps the names of some of a raw table's columns to whether they are declared categorical."""
type _Segments = dict[SegmentIndex, EpisodeTable]


@dataclass(frozen=True)
class Sample:
    table: EpisodeTable
    is_complete: bool
    """Whether `table` has every row of the dataset."""
    column_values: Mapping[str, Collection[Hashable]] = field(default_factory=dict)
    """If it has not: each column's labels, sentinels and extremes in all rows."""


def draw_sample(
    dataset: EpisodeDataset,
    time_base: TimeBase | None,
    select_columns: ColumnSelector,
) -> Sample:
    """A table in memory is its own sample.

    Args:
        dataset: the rows.
        time_base: None to measure it on the sample.
        select_columns: selects the columns whose rare values the sample must have.
    """
    if dataset.table:
        return Sample(dataset.table, is_complete=True)
    partitions = [*enumerate(dataset.partitions)]
    summaries: list[SegmentSummary] = []
    segments: _Segments = {}
    scan = partial(_scan_partition, select_columns)
    for new_summaries, new_segments in run_on_partitions(scan, partitions, "Sampling"):
        summaries += new_summaries
        segments = _keep_uniform(segments | new_segments)

    width = _get_width(segments)
    budget = max(_MAX_RARE_CHUNKS * sizes.get_chunk_row_count(width), _get_sample_size(segments))
    if rare := select_rare(summaries, segments.keys(), budget):
        needed = [partitions[index] for index in sorted({index for index, _ in rare})]
        for fetched in run_on_partitions(partial(_fetch_segments, rare), needed, "Sampling"):
            segments |= fetched
    table = assemble_segments([segments[index] for index in sorted(segments)], time_base)
    return Sample(table, is_complete=False, column_values=_collect_values(summaries))


def _scan_partition(
    select_columns: ColumnSelector, indexed: tuple[int, Partition]
) -> tuple[list[SegmentSummary], _Segments]:
    """A summary of every segment, and the segments that could be in the uniform sample."""
    partition_index, partition = indexed
    summaries, segments = [], dict[SegmentIndex, EpisodeTable]()
    for segment_index, segment in enumerate(partition.read_segments(_get_segment_row_count)):
        index = partition_index, segment_index
        profiles = profile_segment(segment, select_columns(segment.raw_tables[0]))
        has_termination = bool((segment.ends == End.TERMINATED).any())
        summaries.append(SegmentSummary(index, len(segment), has_termination, profiles))
        if index in (segments := _keep_uniform(segments | {index: segment})):
            segments[index] = _detach_segment(segment)
    return summaries, segments


def _fetch_segments(indices: Sequence[SegmentIndex], indexed: tuple[int, Partition]) -> _Segments:
    partition_index, partition = indexed
    requested = {second for first, second in indices if first == partition_index}
    segments = islice(partition.read_segments(_get_segment_row_count), max(requested) + 1)
    return {
        (partition_index, segment_index): _detach_segment(segment)
        for segment_index, segment in enumerate(segments)
        if segment_index in requested
    }


def _keep_uniform(segments: _Segments) -> _Segments:
    row_counts = {index: len(segment) for index, segment in segments.items()}
    selected = select_uniform(row_counts, _get_sample_size(segments))
    return {index: segments[index] for index in selected}


def _detach_segment(segment: EpisodeTable) -> EpisodeTable:
    """Truncate an open episode, and copy the cells, so that the rest of the chunk can be freed."""
    segment = segment.select_rows(np.arange(len(segment)))
    if segment.is_last[-1]:
        return segment
    ends = np.append(segment.ends[:-1], np.uint8(End.CUT_OFF))
    return replace(segment, is_last=np.append(segment.is_last[:-1], True), ends=ends)


def _collect_values(summaries: Iterable[SegmentSummary]) -> dict[str, set[Hashable]]:
    values: dict[str, set[Hashable]] = {}
    for name, profile in (item for summary in summaries for item in summary.profiles.items()):
        found = values.setdefault(name, set())
        if profile.low <= profile.high:
            found |= {profile.low, profile.high, *profile.counts}
        elif len(found) <= MAX_LABELS:
            found.update(profile.counts)
    return values


def _get_width(segments: _Segments) -> int:
    return max(segment.raw_tables[0].cells.width for segment in segments.values())


def _get_sample_size(segments: _Segments) -> int:
    return sizes.get_sample_row_count(_get_width(segments))


def _get_segment_row_count(width: int) -> int:
    return sizes.get_sample_row_count(width) // SEGMENT_COUNT
