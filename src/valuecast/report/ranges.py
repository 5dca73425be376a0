"""Extrapolation: the scored rows with an input outside its training range."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

import numpy as np

from valuecast.evaluation import compute_root_mean_square
from valuecast.report.findings import Input
from valuecast.validation import Floats

_MIN_COMPARED_ROWS = 30


@dataclass(frozen=True)
class RangeViolation:
    input: Input
    row_fraction: float
    minimum: float
    maximum: float


@dataclass(frozen=True)
class RangesSection:
    row_count: int
    """The number of rows with any input outside its range."""
    row_fraction: float
    rmses: tuple[float, float] | None
    """On those rows and on the rest, if both sets are large enough to compare."""
    violations: list[RangeViolation]
    """The most frequent first."""


def build_ranges_section(inputs: Sequence[Input], errors: Floats) -> RangesSection | None:
    """None if no input has a range."""
    bounded = [column for column in inputs if column.labels or isfinite(column.high - column.low)]
    if not bounded:
        return None
    any_outside, violations = np.zeros(len(errors), bool), []
    for column in bounded:
        readings = np.ascontiguousarray(column.readings)
        is_outside = (
            readings < 0 if column.labels else (readings < column.low) | (readings > column.high)
        )
        if is_outside.any():
            any_outside |= is_outside
            violations.append(
                RangeViolation(column, is_outside.mean(), readings.min(), readings.max())
            )
    violations.sort(key=lambda violation: -violation.row_fraction)
    row_count = int(any_outside.sum())
    rmses = None
    if min(row_count, len(errors) - row_count) >= _MIN_COMPARED_ROWS:
        rmses = (
            compute_root_mean_square(errors[any_outside]),
            compute_root_mean_square(errors[~any_outside]),
        )
    return RangesSection(row_count, row_count / len(errors), rmses, violations)
