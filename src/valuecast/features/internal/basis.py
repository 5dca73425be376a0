"""The base class of the polynomial and Fourier bases."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuecast.features.arguments import (
    MAX_DENSE_FEATURES,
    as_columns,
    as_counts,
    as_range,
    broadcast_per_dimension,
    check_count,
)
from valuecast.features.compiled import Compiled
from valuecast.features.internal.tilings import check_tiling_shape
from valuecast.features.kernels.vectors import load_column
from valuecast.features.ranges import RangedMap
from valuecast.jit import helper
from valuecast.lanes import Number
from valuecast.validation import Floats, Ints


@dataclass(eq=False, repr=False)
class Basis(Compiled, RangedMap):
    """A feature for each vector c with entries from 0 to `order`, the last varying fastest."""

    low: ArrayLike
    high: ArrayLike
    order: ArrayLike = 3
    _: KW_ONLY
    columns: ArrayLike | None = None

    def __post_init__(self) -> None:
        columns = as_columns(self.columns)
        low, high = as_range(self.low, self.high, columns)
        check_tiling_shape(1, len(low))
        self._counts = (
            broadcast_per_dimension(as_counts(self.order, "order", 0), len(low), "order") + 1
        )
        remedy = "Lower the order, or join bases on a few columns each with Concat."
        feature_count = check_count(
            math.prod(self._counts.tolist()), MAX_DENSE_FEATURES, "features", remedy
        )
        self.n_features = self.n_dense = feature_count
        self.constant_index = 0
        self._ranges = np.column_stack([self._select_columns(columns, len(low)), low, high])
        self.bounds = self._ranges.copy()

    @property
    def coefficients(self) -> Ints:
        """The vector c of each feature, as a row."""
        strides = self.n_features // np.cumprod(self._counts)
        coefficient_rows: Ints = np.arange(self.n_features)[:, None] // strides % self._counts
        return coefficient_rows


@helper
def load_scaled(states: Floats, first: int, ranges: Floats, j: int) -> Number:
    """Dimension j of `LANES` states, clipped to the range and scaled to [0, 1]."""
    xs, low, high = load_column(states, first, int(ranges[j, 0])), ranges[j, 1], ranges[j, 2]
    return (min(max(xs, low), high) - low) / (high - low)
