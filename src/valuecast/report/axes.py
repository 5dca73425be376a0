"""Axis limits and ticks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log10
from typing import Any, NamedTuple
from unicodedata import east_asian_width

import numpy as np
from numpy.typing import ArrayLike

from valuecast.report.formatting import format_number, format_range, to_datetime

_MARGIN = 0.04
_MAX_DATE_TICKS = 9
_DATE_STEPS = [
    ("s", [1, 2, 5, 15, 30], "%H:%M:%S"),
    ("m", [1, 2, 5, 15, 30], "%H:%M"),
    ("h", [1, 3, 6, 12], "%H:%M"),
    ("D", [1, 2, 4, 7, 14], "%d %b"),
    ("M", [1, 2, 3, 6], "%b %Y"),
    ("Y", [1, 2, 5, 10, 20, 50, 100, 500, 2000], "%Y"),
]
"""NumPy's time units, each with its tick spacings and its label format."""


class Tick(NamedTuple):
    position: float
    label: str

    @property
    def width(self) -> int:
        """In digits. A Chinese or Japanese character takes two."""
        return sum(1 + (east_asian_width(c) in "WF") for c in self.label)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[Tick]
    title: str = ""

    def normalize_value(self, x: Any) -> Any:
        """The position of `x` along the axis, from 0 to 1."""
        return (x - self.low) / (self.high - self.low)

    def select_ticks(self, axis_width: int) -> list[Tick]:
        """The ticks whose labels do not overlap on an axis `axis_width` digits long."""
        selected, next_free = [], -3.0
        max_width = max((tick.width for tick in self.ticks), default=0)
        for tick in self.ticks:
            center = self.normalize_value(tick.position) * axis_width
            if next_free <= center - max_width / 2 and center + tick.width / 2 <= axis_width + 1.5:
                selected.append(tick)
                next_free = center + max_width / 2 + 1.5
        return selected


def create_number_axis(*arrays: ArrayLike, title: str = "") -> Axis:
    """An axis that covers all `arrays`. If their minimum is 0, it starts at 0."""
    numbers = np.concatenate([np.ravel(part) for part in arrays])
    minimum, maximum = float(numbers.min()), float(numbers.max())
    margin = _MARGIN * (maximum - minimum)
    if margin <= 1e-13 * abs(maximum):  # The range is within rounding error.
        margin = 0.1 * abs(maximum) or 1.0
    low, high = minimum and minimum - margin, maximum + margin
    power = 10.0 ** floor(log10((high - low) / 7))
    step = next(k * power for k in (1, 2, 5, 10) if (high - low) / (k * power) <= 7)
    positions = [i * step for i in range(ceil(low / step), floor(high / step) + 1)]
    return Axis(
        low, high, [Tick(position, format_number(position, 14)) for position in positions], title
    )


def create_time_axis(start: float, stop: float, is_dated: bool, name: str) -> Axis:
    if not is_dated:
        return create_number_axis(start, stop, title=name)
    title = format_range(start, stop, is_dated)
    if stop - start < 3:
        axis = create_number_axis(
            0, stop - start, title=f"seconds from {format_range(start, start, is_dated)}"
        )
        ticks = [Tick(start + position, label) for position, label in axis.ticks]
        return replace(axis, low=start, high=start + axis.high, ticks=ticks)
    return Axis(start, stop, _create_date_ticks(start, stop), title)


def _create_date_ticks(start: float, stop: float) -> list[Tick]:
    ends = np.array([start, stop]).astype("datetime64[s]")
    for unit, steps, pattern in _DATE_STEPS:
        first, last = ends.astype(f"datetime64[{unit}]").astype(int)
        for step in steps:
            if last - first <= step * _MAX_DATE_TICKS:
                counts = np.arange(first // step * step, last + 1, step)
                times = counts.astype(f"datetime64[{unit}]").astype("datetime64[s]").astype(int)
                return [_create_date_tick(t, pattern) for t in times.tolist() if start <= t]
    return []


def _create_date_tick(seconds: float, pattern: str) -> Tick:
    if pattern == "%d %b" or ("%H" in pattern and seconds % 86400 == 0):
        return Tick(seconds, f"{to_datetime(seconds):%d %b}".lstrip("0"))
    return Tick(seconds, f"{to_datetime(seconds):{pattern}}")
