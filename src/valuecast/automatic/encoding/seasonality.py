"""Calendar features, and the periods of a log: from its clock, or from its signal."""

import numpy as np

from valuecast.automatic.encoding.history import Seasons, compute_phase
from valuecast.automatic.log import Log
from valuecast.features import Aggregation, FeatureMap, Grid
from valuecast.jit import kernel, ordered_helper
from valuecast.trajectories.numbering import compute_ages
from valuecast.validation import Floats

HOUR = 3600.0
DAY = 24 * HOUR
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
CALENDAR_COLUMN_COUNT, YEAR_COLUMN_COUNT = 5, 4
_MAX_SLOT_COUNT = 336
_SPANS_IN_CYCLES = (1, 3, 10)
_MAX_SKIP_FRACTION = 0.02
_MAX_DETECTED_PERIOD = 2000
"""In rows."""


def has_calendar(log: Log) -> bool:
    """Over less than two days, the time of day would only identify individual rows.

    So would the weekday, of rows a week or more apart. Where rows have dates but no times, the
    time would only identify the silent rows between them.
    """
    if log.clock is None or np.ptp(log.clock) < 2 * DAY:
        return False
    if log.silent_mask is not None:
        return bool(np.ptp(log.clock[~log.silent_mask] % DAY) > HOUR)
    steps = np.diff(log.clock)[log.data.ends[:-1] == 0]
    return not len(steps) or bool(steps.min() < WEEK - DAY)


def has_years(log: Log) -> bool:
    """Whether the log covers the year twice. Once, a drift would be taken for a season."""
    if log.clock is None or np.ptp(log.clock) < 2 * YEAR:
        return False
    return bool(np.ptp(compute_year_harmonics(log.clock)[:, :2], axis=0).min() > 1)


def compute_year_harmonics(clock: Floats) -> Floats:
    """(rows, 4): the cosine and sine of the time of year, and of twice that."""
    return np.exp(np.outer(clock, [2j * np.pi / YEAR, 4j * np.pi / YEAR])).view(float)


@kernel
def fill_calendar(table: Floats, output_start: int, clock: Floats) -> None:
    """Write the hour, the days since Monday 00:00, a weekend flag, and the hour's sin and cos."""
    for t in range(len(table)):
        _fill_calendar_row(table[t, output_start:], clock[t])


@ordered_helper
def _fill_calendar_row(row: Floats, time: float) -> None:
    hour = compute_phase(time, DAY) / HOUR
    day = compute_phase(time + 3 * DAY, WEEK) / DAY  # 1970-01-01 was a Thursday.
    row[0], row[1], row[2] = hour, day, day >= 5
    row[3], row[4] = np.sin(hour * (np.pi / 12)), np.cos(hour * (np.pi / 12))


def create_calendar_tilings(hour_column: int) -> list[FeatureMap]:
    """Tilings by hour, by day, by sixth of a day, and by hour crossed with the weekend flag."""
    day_column = hour_column + 1
    return [
        Aggregation(0, 24, 24, columns=[hour_column]),
        Aggregation(0, 7, 7, columns=[day_column]),
        Aggregation(0, 7, 42, columns=[day_column]),
        Grid([np.arange(1, 24), [5]], columns=[hour_column, day_column]),
    ]


def detect_calendar_seasons(log: Log, gamma: float) -> list[Seasons]:
    """Use each of the day, week and year that spans several rows and repeats within an episode.

    A log that skips closed time has more of the clock between its rows than steps, and gets none.
    """
    if log.clock is None:
        return []
    steps = np.diff(log.clock)[log.data.ends[:-1] == 0]
    if not (steps > 0).any():
        return []
    step = float(np.median(steps[steps > 0]))
    elapsed = log.timing.elapsed[1:][log.data.ends[:-1] == 0] if log.timing else 1
    if np.count_nonzero(steps > 1.5 * step * elapsed) > _MAX_SKIP_FRACTION * len(steps):
        return []
    max_duration = (
        log.clock - log.clock[np.arange(len(log.clock)) - compute_ages(log.data.ends)]
    ).max()
    periods = [period for period in (DAY, WEEK, YEAR) if 2 * step <= period <= max_duration / 2]
    return [seasons for period in periods for seasons in _create_seasons(period, step, gamma)]


def detect_signal_seasons(log: Log, gamma: float) -> list[Seasons]:
    """Use the lag, in rows, of a clear peak in the autocorrelation of the differenced signal."""
    changes = np.diff(log.data.states[:, log.signal]) * (log.data.ends[:-1] == 0)
    changes = changes[-50 * _MAX_DETECTED_PERIOD :]
    max_lag = min(int(compute_ages(log.data.ends).max()) // 4, _MAX_DETECTED_PERIOD)
    if max_lag < 3 or not np.ptp(changes):
        return []
    spectrum = np.fft.rfft((changes - changes.mean()) / np.ptp(changes), 2 * len(changes))
    correlations = np.fft.irfft(abs(spectrum) ** 2)[:max_lag]
    # Any smooth signal correlates at short lags. A cycle does so again after a negative value.
    correlations *= np.logical_or.accumulate(correlations < 0) / correlations[0]
    return _create_seasons(int(correlations.argmax()), 1, gamma) if correlations.max() > 0.3 else []


def _create_seasons(period: float, step: float, gamma: float) -> list[Seasons]:
    slot_count = min(round(period / step), _MAX_SLOT_COUNT)
    rows_per_slot = max(period / step / slot_count, 1)
    return [
        Seasons(period, slot_count, cycle_count * rows_per_slot, gamma**rows_per_slot)
        for cycle_count in _SPANS_IN_CYCLES
    ]
