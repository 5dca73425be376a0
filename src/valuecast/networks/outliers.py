"""Detecting transitions with an outlying feature, which the automatic step size skips.

A feature value is an outlier if it lies well outside the range of its column so far. Learning from
one would inflate the running variance of that column, and so flatten all its other values.
"""

from typing import NamedTuple

import numpy as np

from valuecast.jit import compact_helper, kernel
from valuecast.returns import Returns
from valuecast.validation import Flags, Floats, Ints

ACCEPT, SKIP, RESTART = range(3)
"""RESTART is SKIP, and also means that an outlier was accepted during the warm-up."""
MIN, SECOND_MIN, SECOND_MAX, MAX = range(4)
ROW_COUNT, RECENT_OUTLIER_COUNT, REWARDED_OUTLIER_COUNT = range(3)
UNBOUNDED = 1e300
WARM_UP_ROWS = 16
MILD_EXCESS, GROSS_EXCESS = 0.5, 8.0
"""Distances outside the range, in widths of it. A mild outlier is skipped but extends the range."""
MAX_RECENT_OUTLIERS, RECENT_ROWS = 16, 100_000
"""Outliers that are more frequent than this are ordinary values, and extend the range."""
MAX_REWARDED_OUTLIERS = 2
"""So are those that come with an unprecedented reward, once this many have been skipped."""


class OutlierFilter(NamedTuple):
    extremes: Floats
    """The two smallest and the two largest distinct values of each column: (4, columns)."""
    reward_ranges: Floats
    """The minimum and maximum of each prediction's accepted rewards: (K, 2)."""
    outlier_counts: Floats


def create_outlier_filter(is_filtered: Flags, prediction_count: int) -> OutlierFilter:
    """A column starts with an empty range if `is_filtered`, and otherwise with an unbounded one."""
    signs = np.outer([1, 1, -1, -1], np.where(is_filtered, 1, -1))
    empty_ranges = np.tile([UNBOUNDED, -UNBOUNDED], (prediction_count, 1))
    return OutlierFilter(UNBOUNDED * signs, empty_ranges, np.zeros(3))


@compact_helper
def classify_transition(outliers: OutlierFilter, dense: Floats, returns: Returns, row: int) -> int:
    """ACCEPT, SKIP or RESTART for the transition from `row`."""
    extremes, reward_ranges, counts = outliers
    bootstrap_index, recent_count = returns.bootstrap_index[row], counts[RECENT_OUTLIER_COUNT]
    counts[ROW_COUNT] += 1
    # The last factor keeps the count from becoming subnormal, which is slow.
    counts[RECENT_OUTLIER_COUNT] = recent_count * (1 - 1 / RECENT_ROWS) * (recent_count > 1e-9)
    is_inside = True
    for j in range(dense.shape[1]):
        is_inside &= extremes[SECOND_MIN, j] <= min(dense[row, j], dense[bootstrap_index, j])
        is_inside &= extremes[SECOND_MAX, j] >= max(dense[row, j], dense[bootstrap_index, j])
    if not is_inside:
        if counts[ROW_COUNT] > WARM_UP_ROWS and _reject_outlier(outliers, dense, returns, row):
            return SKIP
        for j in range(dense.shape[1]):
            for value in dense[row, j], dense[bootstrap_index, j]:
                _extend_range(extremes, j, value)
    for k in range(len(reward_ranges)):
        reward_ranges[k, 0] = min(reward_ranges[k, 0], returns.reward_sum[row, k])
        reward_ranges[k, 1] = max(reward_ranges[k, 1], returns.reward_sum[row, k])
    if counts[ROW_COUNT] == WARM_UP_ROWS and _drop_outlying_extremes(extremes):
        return RESTART
    return ACCEPT


@kernel
def classify_transitions(
    outliers: OutlierFilter, dense: Floats, returns: Returns, rows: Ints, actions: Ints
) -> None:
    for i in range(len(rows)):
        actions[i] = classify_transition(outliers, dense, returns, rows[i])


@compact_helper
def _reject_outlier(outliers: OutlierFilter, dense: Floats, returns: Returns, row: int) -> bool:
    """Count the transition as skipped, if it has an outlier that does not recur. Returns that."""
    extremes, reward_ranges, counts = outliers
    excess, is_rewarded = 0.0, False
    for j in range(dense.shape[1]):
        for value in dense[row, j], dense[returns.bootstrap_index[row], j]:
            excess = max(excess, _measure_excess(value, extremes[MIN, j], extremes[MAX, j]))
    if excess <= MILD_EXCESS or counts[RECENT_OUTLIER_COUNT] >= MAX_RECENT_OUTLIERS:
        return False
    for k in range(len(reward_ranges) if excess > GROSS_EXCESS else 0):
        is_rewarded |= not reward_ranges[k, 0] <= returns.reward_sum[row, k] <= reward_ranges[k, 1]
    if is_rewarded and counts[REWARDED_OUTLIER_COUNT] >= MAX_REWARDED_OUTLIERS:
        return False
    counts[REWARDED_OUTLIER_COUNT] += is_rewarded
    counts[RECENT_OUTLIER_COUNT] += 1
    for j in range(dense.shape[1] if excess <= GROSS_EXCESS else 0):
        _extend_range(extremes, j, dense[row, j])
    return True


@compact_helper
def _measure_excess(value: float, low: float, high: float) -> float:
    """A column that has been constant has no outliers: it may be a rare flag."""
    return max(low - value, value - high) / (high - low) if high > low else 0.0


@compact_helper
def _extend_range(extremes: Floats, j: int, value: float) -> None:
    if value != extremes[MIN, j]:
        extremes[SECOND_MIN, j] = min(extremes[SECOND_MIN, j], max(extremes[MIN, j], value))
        extremes[MIN, j] = min(extremes[MIN, j], value)
    if value != extremes[MAX, j]:
        extremes[SECOND_MAX, j] = max(extremes[SECOND_MAX, j], min(extremes[MAX, j], value))
        extremes[MAX, j] = max(extremes[MAX, j], value)


@compact_helper
def _drop_outlying_extremes(extremes: Floats) -> bool:
    """Remove each extreme that is a gross outlier among the others. Returns whether any was."""
    has_dropped = False
    for j in range(extremes.shape[1]):
        low, high = extremes[MIN, j], extremes[MAX, j]
        if _measure_excess(low, extremes[SECOND_MIN, j], high) > GROSS_EXCESS:
            extremes[MIN, j], has_dropped = extremes[SECOND_MIN, j], True
        if _measure_excess(high, low, extremes[SECOND_MAX, j]) > GROSS_EXCESS:
            extremes[MAX, j], has_dropped = extremes[SECOND_MAX, j], True
    return has_dropped
