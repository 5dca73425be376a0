"""Coarse coding (Sutton and Barto, section 9.5.3)."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuecast.features.internal.fields import ReceptiveFieldMap
from valuecast.validation import Floats


@dataclass(eq=False, repr=False)
class Coarse(ReceptiveFieldMap):
    """Overlapping intervals, circles or ellipses. A feature is 1 in its field and on its edge.

    Args:
        centers: (m, d), or (m,) for intervals.
        radii: one number; one for each field, as (m,) or (m, 1); one for each dimension, as (d,)
            or (1, d), which makes ellipses; or (m, d).
        columns: the columns of the state to read, if not all.
    """

    centers: ArrayLike
    radii: ArrayLike
    _: KW_ONLY
    columns: ArrayLike | None = None

    binary = True
    _RADIUS_ARGUMENT = "radii"

    def __post_init__(self) -> None:
        self._place_fields(self.centers, self.radii, self.columns)

    # A field that covers the whole range distinguishes no states, so both defaults are capped.

    @classmethod
    def _compute_grid_radii(cls, spacings: Floats) -> Floats:
        """Slightly beyond the diagonal neighbours, and at most slightly beyond the midpoint."""
        width = len(spacings)
        return np.minimum(spacings * math.sqrt(width + 0.5), 0.55 * math.sqrt(width))

    @classmethod
    def _compute_random_radius(cls, centers: Floats, generator: np.random.Generator) -> float:
        """As on a grid, capped at the RMS distance between states, but covering sampled gaps."""
        from scipy.spatial import KDTree

        width = centers.shape[1]
        gaps, _ = KDTree(centers).query(generator.random((1000, width)))
        grid_radius = super()._compute_random_radius(centers, generator) * math.sqrt(width + 0.5)
        return max(min(grid_radius, math.sqrt(width / 6)), 1.05 * float(np.max(gaps)))
