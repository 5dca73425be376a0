"""Sentinels: conventional numbers, such as -200 or 9999, that mark a missing value."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from valuecast.threads import MIN_THREADED_ROWS, map_threads
from valuecast.validation import Flags, Floats

_NINES = [999.9, 999.99, 9999.9, 9999.99, 99999.9, *(10**digits - 1 for digits in range(3, 16))]
_INTEGER_LIMITS = [-32768, -32767, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1]
_OTHER_SENTINELS = [-1, -99, -99.9, -99.99, -200, -273.15, -999.25, -8888, 6553.5, 1e20]
CONVENTIONAL_SENTINELS = (
    *_NINES,
    *(-nines for nines in _NINES),
    *_INTEGER_LIMITS,
    *_OTHER_SENTINELS,
)
OVERFLOW = 1e30
"""Every number of at least this magnitude is a conventional sentinel too."""
_MIN_DISTINCT_READINGS = 20
"""Fewer distinct readings may be set points, whose range says nothing about outliers."""
_SPIKE_DISTANCE, _NOTICE_DISTANCE = 100, 3
"""In multiples of the range of the other readings."""
_MAX_SPIKE_COUNT = 5
"""On each side of the readings."""


def find_sentinels(
    columns: Mapping[str, Floats], real: Collection[float]
) -> dict[str, list[float]]:
    """For each column, the numbers that count as missing in it. Those in `real` never do.

    These are the conventional sentinels that occur in any column and lie far outside this one's
    readings, and spikes that never recur.
    """
    row_count = max(map(len, columns.values()), default=0)
    profiles = map_threads(
        lambda values: _ValueProfile.from_values(values, real),
        columns.values(),
        row_count >= MIN_THREADED_ROWS,
    )
    observed = {sentinel for p in profiles for sentinel in p.select_far(p.candidates)}
    return {
        name: sorted([*profile.select_far(observed), *profile.spikes])
        for name, profile in zip(columns, profiles, strict=True)
    }


def is_among(values: Floats, sentinels: Collection[float] | Floats) -> Flags:
    """Whether each value equals one of `sentinels`, exactly or as rounded to float32."""
    if not len(sentinels):
        return np.zeros(len(values), bool)
    exact = np.array(list(sentinels), float)
    with np.errstate(over="ignore"):
        return np.isin(values, np.append(exact, exact.astype(np.float32)))


def is_sentinel_candidate(values: Floats, real: Collection[float]) -> Flags:
    """Whether each value is a conventional sentinel, and not in `real`."""
    is_conventional = is_among(values, CONVENTIONAL_SENTINELS) | (abs(values) >= OVERFLOW)
    return is_conventional & ~is_among(values, real)


def find_distant_extremes(values: Floats) -> list[float]:
    """The minimum or maximum, if far from all other values: a set point, or a custom sentinel."""
    extremes = []
    for extreme in np.nanmin(values), np.nanmax(values):
        others = values[(values != extreme) & ~np.isnan(values)]
        is_distant = len(others) and _is_beyond(extreme, others, _NOTICE_DISTANCE)
        if is_distant and len(np.unique(others)) > _MIN_DISTINCT_READINGS:
            extremes.append(float(extreme))
    return extremes


@dataclass(frozen=True)
class _ValueProfile:
    """A partition of a column's distinct values. Each subset is sorted."""

    candidates: list[float]
    spikes: list[float]
    readings: Floats

    @classmethod
    def from_values(cls, values: Floats, real: Collection[float]) -> Self:
        distinct = np.unique(values[~np.isnan(values)])
        is_candidate = is_sentinel_candidate(distinct, real)
        if np.count_nonzero(abs(distinct) >= OVERFLOW) > 2:  # The readings have that magnitude.
            is_candidate &= abs(distinct) < OVERFLOW
        readings = distinct[~is_candidate]
        is_spike = _find_spikes(values, readings, real)
        candidates = distinct[is_candidate].tolist()
        return cls(candidates, readings[is_spike].tolist(), readings[~is_spike])

    def select_far(self, sentinels: Collection[float]) -> list[float]:
        return [sentinel for sentinel in sentinels if _is_far(sentinel, self.readings)]


def _find_spikes(values: Floats, readings: Floats, real: Collection[float]) -> Flags:
    """Which of the sorted distinct `readings` are spikes, which would dominate the squared error.

    A spike lasts one row, and is far from every other value. If any outlier recurs, even roughly,
    or lasts longer, then outliers are part of the process and none is a spike.
    """
    no_spikes = np.zeros(len(readings), bool)
    if len(readings) <= _MIN_DISTINCT_READINGS or {*CONVENTIONAL_SENTINELS} <= {*real}:
        return no_spikes
    low, high = readings[_MAX_SPIKE_COUNT], readings[-1 - _MAX_SPIKE_COUNT]
    is_outlier = abs(readings - readings.clip(low, high)) / _SPIKE_DISTANCE > high - low
    is_outlier &= ~is_among(readings, [0, *real])  # 0 is the reading of a machine that is off.
    if not is_outlier.any():
        return no_spikes
    gaps = np.diff(readings)[is_outlier[1:] | is_outlier[:-1]]
    rows = np.flatnonzero(np.isin(values, readings[is_outlier]))
    is_unique = len(rows) == is_outlier.sum() and (np.diff(rows) > 1).all()
    is_distant = gaps.min() / _SPIKE_DISTANCE > np.ptp(readings[~is_outlier])
    return is_outlier if is_unique and is_distant else no_spikes


def _measure_gap(value: float, readings: Floats) -> float:
    """The distance from `value` to the range of `readings`, or a negative number if inside it."""
    return float(max(readings.min() - value, value - readings.max()))


def _is_beyond(value: float, readings: Floats, range_count: float) -> bool:
    return bool(_measure_gap(value, readings) / range_count > np.ptp(readings))


def _is_far(sentinel: float, readings: Floats) -> bool:
    """Whether `sentinel` lies far outside `readings`, which are distinct and sorted."""
    if sentinel == -1:  # It is often a reading, so it needs the strongest evidence.
        return len(readings) > _MIN_DISTINCT_READINGS and _is_beyond(sentinel, readings, 1)
    if len(readings) < 2:  # There is no range, and -200 or 999 may be the second of two states.
        return sentinel <= -999
    if len(readings) < 10:  # A few set points or prices may well include -200 or 999.
        return _is_beyond(sentinel, readings, 20)
    is_outlier = readings < sentinel if sentinel < np.median(readings) else readings > sentinel
    if is_outlier.sum() <= min(len(readings) / 50, 3):  # A few must not hide the sentinel.
        readings = readings[~is_outlier]
    nearest = readings[:10] if sentinel < readings[0] else readings[-10:]
    # Only readings of its own sign count, so -200 is far from any range of positive readings.
    same_sign_range = np.ptp((np.sign(sentinel) * readings[[0, -1]]).clip(0))
    threshold = max(same_sign_range / 2, 10 * np.median(np.diff(nearest)))
    return bool(_measure_gap(sentinel, readings) > threshold)
