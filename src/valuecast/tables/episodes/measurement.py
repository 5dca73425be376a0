"""Measuring the time base of a training log."""

from dataclasses import replace

import numpy as np

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.tables.episodes.spacing import detect_spacing, has_early_stops, measure_step
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.formatting import SECONDS_PER_UNIT, parse_duration
from valuecast.validation import Floats

_MAX_CLOSURE = 20 * SECONDS_PER_UNIT["d"]
"""Longer than a holiday."""


def measure_time_base(table: EpisodeTable) -> TimeBase | None:
    """None unless some time passes within an episode."""
    times, options, offsets = table.parsed_times, table.options, table.utc_offsets
    assert times
    intervals = table.measure_intervals()
    positive = intervals[~table.is_last[:-1]]
    if options.stop:
        positive = np.append(positive, table.measure_stop_intervals()[table.is_last])
    if not len(positive := positive[positive > 0]):
        return None
    positive = np.sort(positive) if np.ptp(positive) else positive
    step = measure_step(positive, times.is_dated)
    spacing = options.spacing or (
        "irregular" if options.stop else detect_spacing(table, intervals, step)
    )
    short, long = positive[(np.array([0.1, 0.9]) * (len(positive) - 1)).astype(int)].tolist()
    time_base = TimeBase(
        step,
        short,
        min(long, 10 * step),
        times.is_dated,
        None if offsets is None else [float(offsets.min()), float(offsets.max())],
        times.is_elapsed,
        spacing,
        mean_step=step,
    )
    if spacing == "scheduled":
        max_closure = None if options.spacing else _MAX_CLOSURE
        mean_step = float(positive[positive <= (max_closure or np.inf)].mean())
        time_base = replace(time_base, mean_step=mean_step, max_closure=max_closure)
    elif not options.spacing and spacing == "regular" and has_early_stops(table, step):
        table.diagnostics.add_note(
            t"Many episodes stop long before the log does, and are taken to go on unobserved. If "
            t"their silence means no reward, add {format_option('spacing', 'irregular')}.",
            code="time.early_stops",
        )
    if options.max_gap:
        time_base = replace(time_base, max_gap=_resolve_max_gap(options.max_gap, time_base))
    if options.age:
        return replace(time_base, age_rate=_measure_age_rate(table, intervals, time_base))
    start_times = times.values[np.append(True, table.is_last[:-1])]
    # With a cycle count, a few units may lack their first rows. A later date is a later unit.
    if len(start_times) < 2 or np.mean(start_times == start_times.min()) < (
        1 if times.is_dated else 0.9
    ):
        return time_base
    # A date is shared by the units of one cohort, whereas a cycle count starts anew for any unit.
    expiry = float(times.values.max()) if times.is_dated else None
    return replace(time_base, age_origin=float(start_times.min()), age_origin_expiry=expiry)


def _resolve_max_gap(text: str, time_base: TimeBase) -> float:
    length, in_seconds = parse_duration(text) or (0.0, False)
    max_gap = length if in_seconds else length * time_base.step
    if in_seconds and not time_base.in_seconds:
        raise SettingError(
            t"{format_option('max_gap', text)} is a time, but {format_option('time')} has plain "
            t"numbers. Give a number of steps of {time_base.format_steps(1)}.",
            code="max_gap.needs_time",
        )
    if max_gap < time_base.step and not time_base.is_irregular:
        raise SettingError(
            t"{format_option('max_gap', text)} is less than the log's step of "
            t"{time_base.format_steps(1)}, so it would end an episode at every row.",
            code="max_gap.below_step",
        )
    return max_gap


def _measure_age_rate(table: EpisodeTable, intervals: Floats, time_base: TimeBase) -> float:
    assert table.options.age
    increases = np.diff(table.parse_numbers(table.options.age))
    is_known = ~table.is_last[:-1] & (increases >= 0)
    increase, duration = (
        increases[is_known].sum(),
        time_base.convert_to_steps(intervals[is_known]).sum(),
    )
    return float(increase / duration) if increase and duration else 1.0
