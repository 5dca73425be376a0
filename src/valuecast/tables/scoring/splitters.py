"""Splitting a sample into training and test rows."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from valuecast.automatic import Log
from valuecast.automatic.selection.folds import compute_holdout_mask, requires_temporal_split
from valuecast.tables.encoding.encode import EncodedChunk
from valuecast.tables.encoding.fingerprint import hash_windows
from valuecast.tables.formatting import format_count
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Flags

_WINDOW_DOUBLINGS, _MIN_CHANGES = 6, 16
"""Windows of 2⁶ rows are duplicates if they are equal, and vary too much for that to be chance."""


class Split(NamedTuple):
    training_mask: Flags
    test_mask: Flags
    description: str


class Splitter(Protocol):
    def generate_splits(self, sample: EncodedChunk, log: Log) -> Iterator[Split]:
        """Splits whose test rows do not overlap. `log` has the ends that all targets share."""


class HoldoutSplitter:
    """One split: it tests the latest rows or some whole episodes, and any duplicates of them."""

    def generate_splits(self, sample: EncodedChunk, log: Log) -> Iterator[Split]:
        split_mask, is_temporal = compute_holdout_mask(log), requires_temporal_split(log)
        timeline = sample.timeline
        holdout = timeline.drop_silent_rows(split_mask)
        if not holdout.any():
            yield Split(~split_mask, split_mask, "No rows")
            return
        rows = format_count(np.count_nonzero(holdout), "row")
        episodes = format_count(np.count_nonzero(sample.table.is_last & holdout), "whole episode")
        text = f"The last {rows}" if is_temporal else f"{episodes} ({rows})"
        test_mask = holdout
        if not is_temporal or log.clock is None:  # A split by time keeps duplicates together.
            test_mask = _include_duplicates(holdout, sample, whole_episodes=not is_temporal)
        if duplicate_count := np.count_nonzero(test_mask & ~holdout):
            text += f", with {duplicate_count:,} more where the log repeats them"
        text += f", held out of a fit on the other {(~test_mask).sum():,}"
        test_mask = timeline.expand_rows(test_mask) | split_mask
        yield Split(~test_mask, test_mask, text)


def _include_duplicates(test_mask: Flags, sample: EncodedChunk, whole_episodes: bool) -> Flags:
    """Add the rows that duplicate test rows, as where files overlap, until there are no more."""
    table, window_size = sample.table, 2**_WINDOW_DOUBLINGS
    hashes = table.restore_input_order(sample.row_hashes)
    windows = hash_windows(hashes, _WINDOW_DOUBLINGS)
    ordered = np.sort(windows)
    if len(windows) <= window_size or (ordered[1:] != ordered[:-1]).all():
        return test_mask
    row_counts = [raw_table.row_count for raw_table in table.raw_tables]
    files = np.repeat(np.arange(len(row_counts)), row_counts)
    # A window that recurs often in one file is the process itself, and will recur in later logs.
    frame = pl.DataFrame({"window": windows, "file": files})
    is_rare = frame.select(pl.len().over("window", "file") <= 2).to_series().to_numpy()
    changes = np.cumsum(hashes != np.roll(hashes, 1))
    is_varied = changes - np.roll(changes, window_size - 1) >= _MIN_CHANGES
    last_rows = np.flatnonzero(is_rare & is_varied)
    _, groups, counts = np.unique(windows[last_rows], return_inverse=True, return_counts=True)
    last_rows, groups = last_rows[counts[groups] > 1], groups[counts[groups] > 1]
    episodes = compute_episode_indices(table.is_last)
    while True:
        is_tested, is_duplicate = table.restore_input_order(test_mask), np.zeros(len(windows), bool)
        for lag in range(window_size):  # A row duplicates those at its offset in equal windows.
            rows = last_rows - lag
            is_duplicate[rows] |= np.bincount(groups, is_tested[rows])[groups] > 0
        extended = test_mask | is_duplicate[table.order]
        if whole_episodes:
            extended = np.bincount(episodes, extended)[episodes] > 0
        if (extended == test_mask).all():
            return test_mask
        test_mask = extended
