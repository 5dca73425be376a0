"""The range of each state column, excluding outliers."""

import math

import numpy as np
from numpy.typing import ArrayLike

from valuecast.validation import Floats

OUTLIER_MARGIN = 0.2
"""Of the inliers' span: over a tile's width by default, so outliers get cells of their own."""
MIN_GAP_RATIO = 2.0
"""An outlier lies more than this many times the inliers' span beyond them."""
SMALL_SAMPLE_SIZE = 500
"""In smaller samples wide gaps occur by chance, so the ratio grows in inverse proportion."""


def find_robust_range(states: Floats, margins: ArrayLike = OUTLIER_MARGIN) -> Floats:
    """Two rows: each column's minimum and maximum, or the inliers' on a side that has outliers.

    Args:
        states: an (n, d) matrix with at least one row.
        margins: how far the range extends from the inliers toward outliers, as a fraction of the
            inliers' span, for all columns or for each. Infinity includes the outliers.
    """
    bounds = np.empty((2, states.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for column, margin in enumerate(np.broadcast_to(margins, states.shape[1])):
            values = np.sort(states[:, column])
            low, high = _find_inlier_range(values)
            padding = margin * (high - low)  # NaN for ∞ × 0, which fmax and fmin ignore.
            bounds[0, column] = np.fmax(values[0], low - padding)
            bounds[1, column] = np.fmin(values[-1], high + padding)
    return bounds


def _find_inlier_range(values: Floats) -> tuple[float, float]:
    """Of sorted `values`. A sample of size m has at most √m / 5 outliers on each side.

    Values tied at the median do not count, so a column that is mostly 0 keeps its rare readings.
    """
    sample_size = np.count_nonzero(values != values[len(values) // 2])
    if sample_size < 2:
        return values[0], values[-1]
    max_count = math.ceil(math.sqrt(sample_size) / 5)
    min_ratio = MIN_GAP_RATIO * max(1, SMALL_SAMPLE_SIZE / sample_size)
    lower_tail, upper_tail = values[max_count::-1], values[-max_count - 1 :]
    # Pass 1 measures spans from the tails' inner ends, so opposite outliers do not mask each other.
    # Pass 2 measures them from the bounds that pass 1 found.
    low, high = lower_tail[0], upper_tail[0]
    for _ in range(2):
        low, high = (
            _find_last_inlier(lower_tail, high, min_ratio),
            _find_last_inlier(upper_tail, low, min_ratio),
        )
    return low, high


def _find_last_inlier(tail: Floats, opposite_bound: float, min_ratio: float) -> float:
    """The value before the first gap of over `min_ratio` spans. `tail` is ordered outward."""
    spans, gaps = abs(tail[:-1] - opposite_bound), abs(np.diff(tail))
    precedes_outlier = np.append((spans > 0) & (gaps > min_ratio * spans), True)
    return float(tail[precedes_outlier.argmax()])
