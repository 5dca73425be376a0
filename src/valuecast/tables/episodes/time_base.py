"""How a log's times convert to steps, the unit in which a value is summed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.tables.formatting import SECONDS_PER_UNIT, format_duration
from valuecast.validation import Floats

type Spacing = Literal["regular", "scheduled", "irregular"]

_MAX_STEP_RATIO = 1.25
_MAX_RELATIVE_DRIFT = 0.05
_SEGMENT_COUNT, _MIN_SEGMENT_STEPS = 10, 30
_SPACING_MEANINGS = {
    "regular": "The readings in a gap are unknown.",
    "scheduled": "Closed time is skipped.",
    "irregular": "Between rows nothing happens, and each reading holds.",
}
_UNIT_NAMES = {"y": "years", "mo": "months", "d": "days", "h": "hours", "m": "minutes"}


@dataclass(frozen=True)
class TimeBase:
    step: float
    """The typical time between rows: in seconds, or else in the column's own unit."""
    short: float
    long: float
    """The first and last deciles of the time between rows."""
    dated: bool
    offsets: Sequence[float] | None
    """The minimum and maximum UTC offset in seconds, if the times name a zone."""
    elapsed: bool = False
    """Whether the times are seconds since an arbitrary start."""
    spacing: Spacing = "regular"
    max_gap: float | None = None
    """A longer time between rows truncates the episode."""
    mean_step: float | None = None
    """The time that a step takes with its part of any closed time, if that is known."""
    max_closure: float | None = None
    """In a scheduled log, a longer time between rows is an outage and not closed time."""
    age_origin: float | None = None
    """The time at which every episode began in training, if there is one."""
    age_origin_expiry: float | None = None
    """An episode that is first seen later than this did not begin at `age_origin`."""
    age_rate: float = 1.0
    """The increase of the age column per step."""

    def __post_init__(self) -> None:
        for name in ("step", "max_gap", "mean_step", "age_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise ValueError(f"its {name} is {value}")

    @property
    def in_seconds(self) -> bool:
        return self.dated or self.elapsed

    @property
    def is_irregular(self) -> bool:
        return self.spacing == "irregular"

    def is_gap(self, intervals: Any) -> Any:
        """Whether one time between rows, or each in an array, truncates the episode."""
        return intervals > (self.max_gap or np.inf) * (1 + 1e-6)

    def convert_to_steps(self, intervals: Any) -> Any:
        """For one time between rows, or an array of them."""
        if self.is_irregular:
            return np.maximum(intervals / self.step, 0).round(9)
        if self.spacing == "scheduled":
            is_outage = intervals > (self.max_closure or np.inf)
            return np.maximum(np.rint(is_outage * intervals / (self.mean_step or self.step)), 1)
        return np.maximum(np.rint(intervals / self.step), 1)

    def compute_first_ages(self, times: Any) -> Any:
        """The age in steps of episodes that are first seen at `times`."""
        if self.age_origin is None:
            return 0 * times
        ages = np.maximum(times - self.age_origin, 0) / (self.mean_step or self.step)
        ages *= self.age_origin_expiry is None or times <= self.age_origin_expiry
        return np.round(ages, 9 if self.is_irregular else 0)

    def format_steps(self, step_count: float) -> str:
        return format_duration(step_count * self.step, self.in_seconds)

    def describe_spacing(self) -> dict[str, Any]:
        return {"spacing": self.spacing, "step": self.format_steps(1)}

    def get_unit(self) -> tuple[str | None, float]:
        """The name of a unit that suits durations in this log, and how many of it a step has."""
        if not self.in_seconds:
            return (None if self.step == 1 else "time units"), self.step
        for unit, name in _UNIT_NAMES.items():
            count = self.step / SECONDS_PER_UNIT[unit]
            if count >= 1 and (count % 1 == 0 or unit not in ("y", "mo")):
                return name, count
        return "seconds", self.step

    def convert_to_local(self, times: Any, offsets: Any) -> Any:
        """Wall-clock times. One from another zone, such as UTC, is moved to the training zone."""
        if offsets is None:
            return times
        min_offset, max_offset = self.offsets or (-np.inf, np.inf)
        return times + np.clip(offsets, min_offset, max_offset)

    def check_steps(self, source: str, steps: Floats, in_seconds: bool) -> None:
        """Reject a log with another step. The fewer its rows, the more of them must disagree."""
        if self.is_irregular:
            return
        low, high = (1 - _MAX_RELATIVE_DRIFT) * self.step, (1 + _MAX_RELATIVE_DRIFT) * self.step
        is_expected = (steps >= low) & (steps <= high)
        if len(steps) >= _SEGMENT_COUNT * _MIN_SEGMENT_STEPS and is_expected.mean() < 0.95:
            _check_constant_step(source, steps, in_seconds)
        if len(steps) < 2 or 2 * np.count_nonzero(is_expected) > len(steps):
            return
        short_fraction = np.mean(steps < self.short / _MAX_STEP_RATIO)
        # In a regular log, long intervals are only outages.
        long_fraction = np.mean(steps > self.long * _MAX_STEP_RATIO) * (self.spacing != "regular")
        is_out_of_range = max(short_fraction, long_fraction) >= min(1, 0.5 + len(steps) ** -0.5)
        median_step = float(np.median(steps))
        has_drift = abs(median_step / self.step - 1) > _MAX_RELATIVE_DRIFT
        if is_out_of_range or (has_drift and len(steps) >= 12 and _is_regular(steps)):
            step = format_duration(median_step, in_seconds)
            expected_step = format_duration(self.step, self.in_seconds)
            raise DataError(
                t"{source} has a time step of {step}, but the model's is {expected_step}. "
                t"Resample the log to that step, or fit a model on logs that all have this one.",
                code="time.step_mismatch",
            )


def format_spacing(spacing: str, step: str) -> str:
    return f"{spacing}, with a step of {step}. {_SPACING_MEANINGS[spacing]}"


def _check_constant_step(source: str, steps: Floats, in_seconds: bool) -> None:
    """Reject a log that has one regular step for a tenth of its rows, and another for as long."""
    segments = np.array_split(steps, _SEGMENT_COUNT)
    medians = [float(np.median(segment)) for segment in segments if _is_regular(segment)]
    if medians and max(medians) > _MAX_STEP_RATIO * min(medians):
        min_step, max_step = (format_duration(s, in_seconds) for s in (min(medians), max(medians)))
        raise DataError(
            t"{source} has a time step of {min_step} for a long stretch, and of {max_step} for "
            t"another. Resample the log to one step, or fit with "
            t"{format_option('spacing', 'irregular')}.",
            code="time.step_changes",
        )


def _is_regular(steps: Floats) -> bool:
    return bool(np.mean(abs(steps / np.median(steps) - 1) < 0.01) >= 0.95)
