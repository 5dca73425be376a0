"""Sorting the files of a large log into buckets, each of which can be merged in memory.

A bucket has all the rows of some keys, or else a range of times of one key that has too many.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from valuecast.automatic.dataset import run_on_partitions
from valuecast.tables.episodes.external_sort import group_on_disk, split_by_bucket
from valuecast.tables.episodes.grouping import create_changed_file_error
from valuecast.tables.episodes.merging import (
    MergeRule,
    measure_longest_interval,
    merge_files,
    order_files,
    rank_labels,
)
from valuecast.tables.episodes.multi_file import (
    MultiFileTable,
    concatenate_files,
    convert_blocks,
    get_file_indices,
)
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.segments import drop_empty_rows, order_rows, parse_episode_labels
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.io import OpenedSource, RawTable, get_source_name
from valuecast.tables.io.small_files import read_sources
from valuecast.tables.io.times import parse_times
from valuecast.validation import Floats, Ints

_SAMPLES_PER_BUCKET = 64
_MAX_SCAN_JOBS = 32
_BUCKETS_PER_GROUP = 2**32


class _Scan(NamedTuple):
    keys: list[pl.DataFrame]
    """Each key's `labels`, `row_count`, `start_date` (or 0), `first_file` and `last_file`."""
    sample: list[MultiFileTable]
    """The ends of each file, and the rows at the same pseudorandom times in all of them."""
    longest_interval: float


@dataclass(frozen=True, eq=False)
class Buckets:
    """Iteration yields the group and the rows of each bucket, in order of key and time."""

    sources: Sequence[OpenedSource]
    options: EpisodeOptions
    rule: MergeRule
    keys: NDArray[np.uint64]
    """The hash of each key, sorted."""
    groups: Ints
    """For each key. A group is one bucket, unless it has `split_times`."""
    split_times: dict[int, Floats]
    spans_files: bool
    """Whether any episode may continue from one file to another."""
    splits_restarts: bool
    """Whether a key with `split_times` restarts, so that its episodes would be interleaved."""

    @classmethod
    def plan(
        cls,
        sources: Sequence[OpenedSource],
        options: EpisodeOptions,
        time_base: TimeBase | None,
        row_count: int,
        series: tuple[str, ...] = (),
    ) -> Self:
        """Buckets of about `row_count` rows. `series` tells apart a key's rows at one time."""
        series_options = replace(options, episode=options.episode + series)
        jobs = [*batched(range(len(sources)), -(-len(sources) // _MAX_SCAN_JOBS), strict=False)]
        scan = partial(_scan_files, sources, options, max(row_count // _SAMPLES_PER_BUCKET, 1))
        scans = [*run_on_partitions(scan, jobs, "Checking")]
        keys = _sum_keys([part for scan in scans for part in scan.keys])
        keys = keys.sort("start_date", pl.lit(rank_labels(keys["labels"].struct.unnest())))
        is_large = pl.col("row_count") > row_count
        chunk_index = (pl.col("row_count").cum_sum() - 1) // row_count
        is_new = is_large | is_large.shift() | (chunk_index.diff() != 0)
        keys = keys.with_columns(group=is_new.fill_null(True).cum_sum(), is_large=is_large)
        keys = keys.sort("key")

        longest_interval = max(scan.longest_interval for scan in scans)
        rule = MergeRule.select(series_options, time_base, longest_interval)
        raw_sample = [*concatenate_files(chain.from_iterable(scan.sample for scan in scans))]
        unflagged = replace(series_options, terminated=None, truncated=None)
        sample, restarts = merge_files(order_files(raw_sample, unflagged), rule)
        hashes = np.concatenate([_hash_keys(raw_table, options) for raw_table in sample.raw_tables])
        sampled = pl.DataFrame(
            {"key": hashes[sample.order], "time": sample.times, "restarts": restarts}
        )
        sampled = sampled.join(keys.filter("is_large"), "key").sort("time")
        split_times = {
            group: rows["time"].to_numpy()[_SAMPLES_PER_BUCKET::_SAMPLES_PER_BUCKET]
            for (group,), rows in sampled.group_by("group")
        }
        spans_files = bool((keys["first_file"] != keys["last_file"]).any())
        spans_files &= bool(options.episode or sample.is_last.sum() < len(sources))
        key_hashes, groups = keys["key"].to_numpy(), keys["group"].to_numpy().astype(np.int64)
        splits_restarts = sampled["restarts"].any()
        return cls(
            sources, options, rule, key_hashes, groups, split_times, spans_files, splits_restarts
        )

    def __iter__(self) -> Iterator[tuple[int, list[MultiFileTable]]]:
        items = (
            (bucket, (bucket // _BUCKETS_PER_GROUP, raw_table.select_rows(rows)))
            for raw_table in _read_files(self.sources, self.options, range(len(self.sources)))
            for bucket, rows in split_by_bucket(self._assign_buckets(raw_table))
        )
        for parts in group_on_disk(items):
            yield parts[0][0], [*concatenate_files(raw_table for _, raw_table in parts)]

    def _assign_buckets(self, raw_table: RawTable) -> Ints:
        keys = _hash_keys(raw_table, self.options)
        indices = self.keys.searchsorted(keys) % len(self.keys)
        if (self.keys[indices] != keys).any():
            raise create_changed_file_error(raw_table.name)
        groups = self.groups[indices]
        buckets = groups * _BUCKETS_PER_GROUP
        if self.split_times:
            times = parse_times(raw_table, self.options.time).values
            for group, rows in split_by_bucket(groups):
                buckets[rows] += np.searchsorted(self.split_times.get(group, []), times[rows])
        return buckets


def _read_files(
    sources: Sequence[OpenedSource], options: EpisodeOptions, indices: Sequence[int]
) -> Iterator[MultiFileTable]:
    names = [*map(get_source_name, sources)]
    files = zip(indices, read_sources([sources[index] for index in indices]), strict=True)
    blocks = (convert_blocks(file, index, names, options.time) for index, file in files)
    chunks = concatenate_files(chain.from_iterable(blocks), in_chunks=True)
    nonempty_chunks = (drop_empty_rows(chunk, options) for chunk in chunks)
    return (chunk for chunk in nonempty_chunks if chunk.row_count)


def _scan_files(
    sources: Sequence[OpenedSource], options: EpisodeOptions, stride: int, indices: Sequence[int]
) -> _Scan:
    keys, sample, longest_interval = list[pl.DataFrame](), [], 0.0
    for raw_table in _read_files(sources, options, indices):
        labels, files = _parse_keys(raw_table, options), get_file_indices(raw_table)
        table = order_rows(raw_table, options)
        assert table.times is not None
        rows = pl.DataFrame({"key": labels.hash_rows(), "labels": labels.to_struct()}).with_columns(
            time=(times := table.restore_input_order(table.times)),
            start_date=times * table.is_dated,
            row_count=pl.lit(1, pl.Int64),
            first_file=files,
            last_file=files,
        )
        keys.append(_sum_keys([rows]))
        if sum(map(len, keys)) > 2 * len(keys[0]):
            keys = [_sum_keys(keys)]
        longest_interval = max(longest_interval, measure_longest_interval(table))
        is_end = (np.diff(files, prepend=-1) != 0) | (np.diff(files, append=-1) != 0)
        is_sampled = (rows["key", "time"].hash_rows() % stride == 0).to_numpy()
        sample.append(raw_table.filter_rows(is_end | is_sampled))
    return _Scan(keys, sample, longest_interval)


def _sum_keys(parts: list[pl.DataFrame]) -> pl.DataFrame:
    limits = pl.min("start_date", "first_file"), pl.max("last_file")
    return pl.concat(parts).group_by("key").agg(pl.first("labels"), pl.sum("row_count"), *limits)


def _parse_keys(raw_table: RawTable, options: EpisodeOptions) -> pl.DataFrame:
    if options.episode:
        return parse_episode_labels(raw_table, options.episode)
    return pl.select(pl.repeat("", raw_table.row_count))


def _hash_keys(raw_table: RawTable, options: EpisodeOptions) -> NDArray[np.uint64]:
    return _parse_keys(raw_table, options).hash_rows().to_numpy()
