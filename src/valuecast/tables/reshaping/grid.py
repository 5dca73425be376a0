"""A regular grid of times. Grid time k ends the interval of positions from k - 1 up to k."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from valuecast.tables.formatting import SECONDS_PER_UNIT
from valuecast.validation import Floats, Ints

_DAY, _WEEK, _MONTH = (SECONDS_PER_UNIT[unit] for unit in ("d", "w", "mo"))
_FIRST_MONDAY = 4 * _DAY


@dataclass(frozen=True)
class Grid:
    """Dates are aligned to midnight, to Mondays, or to the first of January."""

    step: float
    in_seconds: bool
    is_dated: bool

    @property
    def is_local(self) -> bool:
        """Whether it follows local time. A finer grid follows UTC, which repeats no hour."""
        return self.is_dated and self.step >= _DAY

    def compute_positions(self, times: Floats) -> Floats:
        if not self.in_seconds:
            return (times / self.step).round(9)
        if self._month_count:
            months = np.floor(times).astype("M8[s]").astype("M8[M]").astype(np.int64)
            start, stop = _convert_months(months), _convert_months(months + 1)
            return (months + (times - start) / (stop - start)) / self._month_count
        return ((times - self._origin) * 1e6).round() / round(self.step * 1e6)

    def compute_times(self, indices: Ints) -> Floats:
        if self._month_count:
            return _convert_months(indices * self._month_count)
        return (self._origin + indices * self.step).round(12)

    def format_times(self, indices: Ints, offsets: pl.Series, as_text: bool) -> pl.Series:
        """Cells for these grid times. `offsets` from UTC are null if the log names no zone."""
        times = pl.Series(self.compute_times(indices))
        if not self.is_dated:
            return times if self.step % 1 else times.cast(pl.Int64)
        has_zone = offsets.count() > 0
        offsets = offsets.fill_null(0)
        times = times if self.is_local else times + offsets
        dates = (times * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        if not (as_text or has_zone):
            return dates
        is_whole_days = self._month_count or self.step % _DAY == 0
        text = dates.dt.strftime("%F" if is_whole_days and not has_zone else "%F %T%.f")
        if not has_zone:
            return text
        zones = {
            o: f"{'+-'[o < 0]}{abs(o) // 3600:02.0f}:{abs(o) % 3600 // 60:02.0f}"
            for o in offsets.unique()
        }
        return text + offsets.replace_strict(zones)

    @property
    def _month_count(self) -> int:
        return int(self.step / _MONTH) if self.is_dated and self.step % _MONTH == 0 else 0

    @property
    def _origin(self) -> float:
        return _FIRST_MONDAY if self.is_dated and self.step % _WEEK == 0 else 0.0


def _convert_months(months: Ints) -> Floats:
    """From months since 1970 to seconds."""
    return months.astype("M8[M]").astype("M8[s]").astype(np.int64).astype(float)
