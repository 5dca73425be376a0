"""Detection of a log with the newest row first. Without `time`, rows are read in file order."""

import re
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from valuecast.diagnostics import format_option, format_printable
from valuecast.errors import DataError
from valuecast.tables.io import RawTable
from valuecast.tables.io.times import is_temporal_column, parse_times
from valuecast.tables.name_patterns import CLOCK, COUNTDOWN, ROW_NUMBER, TIME
from valuecast.validation import Flags, Ints

_REMAINING_NAME = re.compile(r"left|remain|until|count.?down|to.?go", re.I)
_MIN_STEPS, _MAX_STEPS = 5, 2000
_MIN_AGREEMENT = 0.8
"""The fraction of a column's steps that must have one sign, or one size."""


class _Evidence(IntEnum):
    """How reliably a monotonic column shows the direction of time, in ascending order."""

    ROW_NUMBER = 0
    """It may have been assigned after sorting."""
    TIME_OR_DURATION = 1
    """It has unequal steps and a name such as `elapsed_time` or `Run Time`."""
    COUNTER = 2
    """It has equal steps."""
    CLOCK = 3
    """It has unequal steps and a name such as `time` or `cycle`."""
    REGULAR_CLOCK = 4
    DATE = 5


class _Trend(NamedTuple):
    name: str
    evidence: _Evidence
    is_rising: bool
    is_time: bool
    """Whether the name or the values suggest a time."""


class DirectionDetector:
    """The trends of a table's columns, between consecutive rows of an episode."""

    def __init__(self, raw_table: RawTable, order: Ints, is_last: Flags) -> None:
        steps = np.flatnonzero(~is_last[:-1])[:_MAX_STEPS]
        rows, indices = np.unique(order[[steps, steps + 1]], return_inverse=True)
        self._raw_table = raw_table.select_rows(rows)
        self._earlier_rows, self._later_rows = indices.reshape(2, -1)

    def find_counters(
        self, ignored: Collection[str], readings: Collection[str], has_end_flags: bool
    ) -> tuple[str, ...]:
        """The columns that best show the direction of time, whether they rise or fall.

        A falling column does not count if it is `ignored`. Unless it is evidently a clock, it may
        be a duration or a countdown, so it does not count if it is among the `readings`, or if
        `has_end_flags`, which show the direction themselves.
        """
        names = [name for name in self._raw_table.cells.columns if not _REMAINING_NAME.search(name)]
        trends = self._measure_trends(name for name in names if not COUNTDOWN.fullmatch(name))
        has_rising = any(trend.is_rising for trend in trends)

        def is_explained(trend: _Trend) -> bool:
            return (
                trend.name in ignored
                or (trend.name in readings and trend.evidence < _Evidence.REGULAR_CLOCK)
                or (has_end_flags and trend.evidence < _Evidence.CLOCK)
                or (has_rising and not trend.is_time)
            )

        counters = [trend for trend in trends if trend.is_rising or not is_explained(trend)]
        return tuple(trend.name for trend in _select_strongest(counters))

    def check_counters(self, counters: Iterable[str]) -> None:
        """Raise a `DataError` if the most reliable of `counters` fall."""
        trends = self._measure_trends(filter(self._raw_table.find_column, counters))
        for trend in _select_strongest(trends):
            if not trend.is_rising:
                source, column = self._raw_table.name, trend.name
                options = t"{format_option('ignore')}"
                if trend.evidence < _Evidence.REGULAR_CLOCK:
                    options += t" or {format_option('state')}"
                raise DataError(
                    t"By its column {column:q}, {source} has the newest row first. Fit with "
                    t"{format_option('time', format_printable(column))}, or put the oldest row "
                    t"first. If that column is not the time, name it in {options}.",
                    code="rows.newest_first",
                )

    def _measure_trends(self, names: Iterable[str]) -> list[_Trend]:
        if len(self._later_rows) < _MIN_STEPS:
            return []
        return [trend for name in names if (trend := self._measure_trend(name))]

    def _measure_trend(self, name: str) -> _Trend | None:
        """None unless the column is a monotonic time, or has equal steps."""
        try:
            times = parse_times(self._raw_table, [name])
        except DataError:
            return None
        steps = times.values[self._later_rows] - times.values[self._earlier_rows]
        has_time_name = bool(TIME.fullmatch(name)) and name != "T"  # T is usually a temperature.
        has_time_format = is_temporal_column(self._raw_table, name)
        if has_time_name or has_time_format:
            steps = steps[steps != 0]  # Many rows may share a time.
        threshold = max(2, _MIN_AGREEMENT * len(steps))
        rise_count, fall_count = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        if max(rise_count, fall_count) <= threshold:
            return None
        is_regular = np.isclose(steps, np.median(steps), rtol=1e-3, atol=0).sum() > threshold
        is_time = has_time_name or has_time_format or times.is_dated
        is_time_of_day = ":" in str(self._raw_table[name][0])[:3]  # So is a duration, as 0:12:30.
        if has_time_format and times.is_dated and not is_time_of_day:
            evidence = _Evidence.DATE
        elif has_time_name and CLOCK.fullmatch(name):
            evidence = _Evidence.REGULAR_CLOCK if is_regular else _Evidence.CLOCK
        elif is_regular:
            evidence = _Evidence.ROW_NUMBER if self._is_row_number(name) else _Evidence.COUNTER
        elif is_time and not 0 < rise_count < fall_count:  # A reversed clock never rises.
            evidence = _Evidence.TIME_OR_DURATION
        else:
            return None
        return _Trend(name, evidence, bool(rise_count > fall_count), is_time)

    def _is_row_number(self, name: str) -> bool:
        unnamed = self._raw_table.unnamed_columns
        has_header = len(unnamed) < self._raw_table.cells.width
        return bool(ROW_NUMBER.fullmatch(name)) or (has_header and name in unnamed)


def _select_strongest(trends: Collection[_Trend]) -> list[_Trend]:
    """The trends with the best evidence. If they disagree, the rising ones."""
    best = max(((trend.evidence, trend.is_rising) for trend in trends), default=None)
    return [trend for trend in trends if (trend.evidence, trend.is_rising) == best]
