"""The order of one raw table's rows: grouped by episode, and ascending in time within each."""

from typing import Any

import numpy as np

from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Flags, Floats, Ints

_HOUR_SECONDS, _DAY_SECONDS, _WEEK_SECONDS = 3600, 86_400, 604_800
_FIRST_SUNDAY_SECONDS = 3 * _DAY_SECONDS
_MAX_RESET_FRACTION = 0.2
"""Of the steps between rows. Half the steps between shuffled rows are decreases."""


def compute_row_order(
    episode_ids: Ints, times: Floats | None, is_dated: bool, is_flagged: Flags
) -> tuple[Ints, Flags]:
    """The order of the rows, and in that order, whether each is the last of its episode.

    Rows with one ID are one episode until one `is_flagged` as an end, or their time restarts.
    """
    order, is_last = _group_rows(episode_ids)
    indexer = create_row_indexer(order)
    if times is None:
        return order, is_last | is_flagged[indexer]
    ordered_times = times[indexer]
    earlier, later, is_within = ordered_times[:-1], ordered_times[1:], ~is_last[:-1]
    decrease_count = np.count_nonzero((later < earlier) & is_within)
    if not decrease_count:
        return order, is_last | is_flagged[indexer]

    if decrease_count > np.count_nonzero((later > earlier) & is_within):  # Newest row first.
        order, is_last = _group_rows(episode_ids[::-1])
        order = len(episode_ids) - 1 - order
    groups, ordered_times = compute_episode_indices(is_last), times[order]
    steps = np.append(np.diff(ordered_times), 0.0)
    decreases = np.flatnonzero((steps < 0) & ~is_last)
    first_rows = np.append(0, np.flatnonzero(is_last) + 1)
    is_restart = ordered_times[decreases + 1] == ordered_times[first_rows[groups[decreases]]]
    is_restart |= is_flagged[order[decreases]]
    resets = np.zeros(len(decreases), bool)
    is_rare = len(decreases) <= _MAX_RESET_FRACTION * np.count_nonzero(~is_last)
    if is_rare and not (is_dated or is_restart.all()):
        resets = _find_clock_resets(ordered_times, groups, decreases)
    median_step = float(np.median(steps[~is_last])) if len(decreases) else 0.0
    is_dst = is_repeated_dst_hour(ordered_times[decreases], steps[decreases], median_step)
    is_dst &= is_dated
    if (is_restart | resets | is_dst).all():
        is_last[decreases[~is_dst]] = True
    else:  # Among shuffled rows, some decreases look like a restart by chance.
        is_last[decreases[resets]] = True
        groups = compute_episode_indices(is_last)
        is_shuffled = np.isin(groups, groups[decreases[~is_dst]])
        permutation = np.lexsort((ordered_times[is_shuffled], groups[is_shuffled]))
        order[is_shuffled] = order[is_shuffled][permutation]
    return order, is_last | is_flagged[order]


def create_row_indexer(order: Ints) -> Ints | slice:
    """An index that applies the permutation `order`, with no copy if it is the identity."""
    return slice(None) if (order[1:] > order[:-1]).all() else order


def find_first_rows(ids: Ints) -> Ints:
    """For each row, the index of the first row with the same ID."""
    first_rows = np.full(ids.max() + 1, len(ids))
    np.minimum.at(first_rows, ids, np.arange(len(ids)))
    return first_rows[ids]


def is_repeated_dst_hour(times: Any, steps: Any, median_step: float) -> Flags:
    """Whether each step is the end of daylight saving time: an hour back, early on a Sunday."""
    is_early_sunday = (times - _FIRST_SUNDAY_SECONDS) % _WEEK_SECONDS <= 4 * _HOUR_SECONDS
    is_hour_back = abs(steps + _HOUR_SECONDS - median_step) <= median_step / 2
    return np.asarray(is_early_sunday & is_hour_back)


def is_reset(earlier: Any, later: Any) -> Any:
    """Whether a clock that counts from 0, such as an uptime, may have restarted between them."""
    return abs(later) < earlier / 2


def _find_clock_resets(times: Floats, groups: Ints, decreases: Ints) -> Flags:
    """Whether each of `decreases` may be a reset, and sorting would not repair it.

    Sorting moves a misplaced block of rows into a vacancy, which takes at most three transitions
    between ascending runs. It would interleave the runs of a clock, or leave a gap between them.
    """
    runs = np.bincount(decreases + 1, minlength=len(times)).cumsum()
    order = np.lexsort((times, groups))
    steps, is_within = np.diff(times[order]), groups[1:] == groups[:-1]
    is_transition = (np.diff(runs[order]) != 0) & is_within
    is_gap = is_transition & (steps > 2 * steps[is_within & ~is_transition].max(initial=0))
    transition_counts, gap_counts = (np.bincount(groups[1:], x) for x in (is_transition, is_gap))
    decrease_groups = groups[decreases]
    decrease_counts = np.bincount(decrease_groups)[decrease_groups]
    is_interleaved = transition_counts[decrease_groups] > 3 * decrease_counts
    is_low = is_reset(times[decreases], times[decreases + 1])
    return np.asarray(is_low & (is_interleaved | (gap_counts[decrease_groups] > 0)))


def _group_rows(ids: Ints) -> tuple[Ints, Flags]:
    """A stable order that groups equal IDs by first appearance, and each group's last row."""
    if (ids[1:] < ids[:-1]).any():
        ids = find_first_rows(ids)
        ids = ids.astype(np.min_scalar_type(ids.max()))  # 16 bits are sorted in linear time.
        order = np.argsort(ids, kind="stable")
        ids = ids[order]
    else:
        order = np.arange(len(ids))
    return order, np.append(ids[1:] != ids[:-1], True)
