"""Inferring a log's step, and what a longer interval between its rows means."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import Spacing
from valuecast.tables.formatting import SECONDS_PER_UNIT
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Floats

_HOUR, _DAY, _WEEK, _MONTH = (SECONDS_PER_UNIT[unit] for unit in ("h", "d", "w", "mo"))
_JITTER = 0.25
"""An interval within this fraction of the step is one step."""
_MIN_REGULAR_FRACTION = 0.55
_MAX_SHORT_FRACTION = 0.02
"""Of the intervals, those under half a step, which a regular log would count as whole steps."""
_MAX_OFF_STEP_EPISODE_FRACTION = 0.2
_MIN_ACCOUNT_COUNT, _MAX_ACCOUNT_GAP_FRACTION = 10, 0.1
_MIN_GAP_COUNT = 20
"""Fewer gaps than this are outages, whatever the readings around them."""


def measure_step(intervals: Floats, is_dated: bool) -> float:
    """The median of sorted `intervals`, or the mean length of a calendar month, quarter, etc."""
    median = float(intervals[(len(intervals) - 1) // 2])
    if is_dated and (period := round(median / _MONTH) * _MONTH) in _MONTH * np.array(
        [1, 2, 3, 6, 12]
    ):
        near = intervals[abs(intervals - period) < 5 * _DAY]
        is_calendar = 2 * len(near) > len(intervals) and abs(near.mean() - period) < _DAY
        if is_calendar and np.ptp(near) > 0.9 * _DAY:
            return period
    return median


def detect_spacing(table: EpisodeTable, intervals: Floats, step: float) -> Spacing:
    """`intervals` follow each row but the last. Only the positive ones in an episode count."""
    is_counted = (intervals > 0) & ~table.is_last[:-1]
    is_long, is_short = intervals > (1 + _JITTER) * step, intervals < (1 - _JITTER) * step
    if _has_only_rewards(table) or (has_early_stops(table, step) and _has_no_readings(table)):
        return "irregular"
    if not (is_counted & (is_long | is_short)).any():
        return "regular"
    rows = np.flatnonzero(is_counted)
    lengths, is_gap, is_one_step = (
        intervals[rows] / step,
        is_long[rows],
        ~(is_long | is_short)[rows],
    )
    episodes = compute_episode_indices(table.is_last)[rows]
    counts, matches = np.bincount(episodes), np.bincount(episodes, is_one_step)
    is_off_step, has_many_gaps = (4 * matches < counts)[counts >= 3], is_gap.sum() >= _MIN_GAP_COUNT
    if (
        is_one_step.mean() < _MIN_REGULAR_FRACTION
        or np.count_nonzero(lengths < 0.5) > max(2, _MAX_SHORT_FRACTION * len(lengths))
        or is_off_step.sum() > _MAX_OFF_STEP_EPISODE_FRACTION * len(is_off_step)
    ):
        return "irregular"
    has_uneven_rows = is_off_step.any() or is_gap.mean() > _MAX_ACCOUNT_GAP_FRACTION
    if has_many_gaps and has_uneven_rows and _has_many_accounts(table):
        return "irregular"
    if table.times is not None and table.is_dated:
        times = table.times + (0 if table.utc_offsets is None else table.utc_offsets)
        if any(_has_schedule(times[rows], times[rows + 1], step, cycle) for cycle in (_DAY, _WEEK)):
            return "scheduled"
    # A logger with frequent outages still runs for most of the time, and repeats its readings.
    if has_many_gaps and (
        np.median(lengths[is_gap]) * is_gap.sum() > len(rows) or _reports_on_change(table)
    ):
        return "irregular"
    return "regular"


def has_early_stops(table: EpisodeTable, step: float) -> bool:
    """Whether many accounts fall silent long before the log's last date, as on a cancellation."""
    if table.times is None or not (table.is_dated and _has_many_accounts(table)):
        return False
    return bool(np.mean(table.times[table.has_implicit_end] < table.times.max() - 3 * step) > 0.2)


def _has_many_accounts(table: EpisodeTable) -> bool:
    """Whether many named episodes have rewards, and no end but that of the recording."""
    options = table.options
    has_accounts = options.reward and options.episode and options.is_observed_to_end
    return bool(has_accounts and table.has_implicit_end.sum() >= _MIN_ACCOUNT_COUNT)


def _has_only_rewards(table: EpisodeTable) -> bool:
    """Without other columns, only the times of its rows can tell the states of a log apart."""
    options, head = table.options, table.raw_tables[0]
    names = {*options.keys, *options.outcomes, options.reward}
    return bool(options.reward) and head.cells.width == len(names)


def _has_no_readings(table: EpisodeTable) -> bool:
    """Whether nothing but the time and the reward changes within an episode."""
    hashes = _hash_rows(table, [*table.options.keys, table.options.reward])
    return bool(((hashes[1:] == hashes[:-1]) | table.is_last[:-1]).all())


def _hash_rows(table: EpisodeTable, excluded: Iterable[str | None]) -> NDArray[np.uint64]:
    names = {table.raw_tables[0].find_column(name) or name for name in excluded if name}
    frames = (
        raw.cells.with_columns(pl.lit(0).alias(name) for name in names) for raw in table.raw_tables
    )
    return np.concatenate([frame.hash_rows().to_numpy() for frame in frames])[table.row_indexer]


def _has_schedule(starts: Floats, stops: Floats, step: float, cycle: float) -> bool:
    """Whether most long gaps end at a time of the `cycle` at which gaps end in many cycles."""
    is_long = stops - starts > max((1 + _JITTER) * step, step + cycle / 24)
    if cycle < 2 * step or not is_long.any():
        return False
    hours, hour_count = np.round(stops[is_long] / _HOUR).astype(np.int64), int(cycle / _HOUR)
    counts = np.bincount(hours % hour_count)
    is_recurring = counts >= np.count_nonzero(stops // cycle != starts // cycle) / 3
    # One outage of a whole fleet also makes many gaps, but they are all in one cycle.
    min_cycle_count = np.clip(stops.max() // cycle - starts.min() // cycle, 2, 3)
    is_recurring &= np.bincount(np.unique(hours) % hour_count) >= min_cycle_count
    return bool(counts[is_recurring].sum() >= 0.7 * len(hours))


def _reports_on_change(table: EpisodeTable) -> bool:
    """Whether consecutive rows never have equal readings, although readings often recur."""
    hashes = _hash_rows(table, table.options.keys)
    _, counts = np.unique(hashes, return_counts=True)
    expected_repeat_count = counts @ (counts - 1) / len(hashes)
    repeat_count = np.count_nonzero((hashes[1:] == hashes[:-1]) & ~table.is_last[:-1])
    return bool(expected_repeat_count >= 10 and repeat_count <= expected_repeat_count / 50)
