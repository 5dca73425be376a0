"""State aggregation (Sutton and Barto, section 9.3)."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuecast.features.arguments import (
    MAX_CELLS,
    as_columns,
    as_counts,
    as_range,
    broadcast_per_dimension,
    check_count,
)
from valuecast.features.internal.lattice import Lattice
from valuecast.features.internal.tilings import check_tiling_shape


@dataclass(eq=False, repr=False)
class Aggregation(Lattice):
    """Groups of equal width, one of which is active: every state in a group shares one weight.

    A group includes its lower edge, and the last includes `high` too. A state outside the range
    is clipped to the nearest group.

    Args:
        low, high: the range, as a number or one for each dimension.
        bins: how many groups span the range, in every dimension or in each.
        columns: the columns of the state to read, if not all.
    """

    low: ArrayLike
    high: ArrayLike
    bins: ArrayLike = 10
    _: KW_ONLY
    columns: ArrayLike | None = None

    def __post_init__(self) -> None:
        columns = as_columns(self.columns)
        low, high = as_range(self.low, self.high, columns)
        width = len(low)
        check_tiling_shape(1, width)
        bins = broadcast_per_dimension(as_counts(self.bins, "bins"), width, "bins")
        remedy = "Use fewer bins or columns, or hash them with Tiles(..., tilings=1, size=2**20)."
        check_count(math.prod(bins.tolist()), MAX_CELLS, "groups", remedy)
        wraps, offsets = np.zeros(width, bool), np.zeros((1, width))
        self._build_tables(columns, low, high, bins, bins, wraps, offsets)
