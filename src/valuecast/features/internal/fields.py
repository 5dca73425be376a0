"""The base class of coarse coding and radial basis functions: receptive fields around centres."""

import math
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import SettingError
from valuecast.features.arguments import (
    MAX_DENSE_FEATURES,
    as_columns,
    as_counts,
    as_range,
    broadcast_per_dimension,
    check_count,
)
from valuecast.features.compiled import BoundKernel, Compiled, require_room
from valuecast.features.kernels.vectors import (
    WIDE_LANES,
    compute_integer_exp2,
    load_wide,
    store_vector,
)
from valuecast.features.ranges import RangedMap
from valuecast.jit import helper, kernel
from valuecast.lanes import Number, Panels, aligned_zeros
from valuecast.validation import Floats, Indices, as_finite, check_integer

MAX_SQUARED_DISTANCE = 1 + 1e-12
"""The limit of the squared distance, with a tolerance so that the boundary is in the field."""
EXP2_SERIES = np.array([math.log(2) ** k / math.factorial(k) for k in range(13)])
BATCH_SIZE = 16
"""The number of states compared with one panel of centres while it is in the L1 cache."""


class ReceptiveFieldMap(Compiled, RangedMap):
    """A feature for each centre, which depends on the state's distance from it.

    `from_space` and `from_data` call `grid`, or `random` if given `layout="random"`.
    """

    _RADIUS_ARGUMENT: ClassVar[str]
    """The name of the argument for the size of a field: "radii" or "widths"."""

    @classmethod
    def grid(
        cls, low: ArrayLike, high: ArrayLike, counts: ArrayLike = 8, *reach: Any, **options: Any
    ) -> Self:
        """Fields on a grid, numbered with the last dimension fastest.

        Args:
            low, high: where the first and last centres lie, as a number or one for each dimension.
            counts: the number of centres per side, in every dimension or in each.
            *reach: the radii or widths. By default, neighbouring fields overlap.
            **options: the constructor's other arguments.
        """
        lows, highs = as_range(low, high, as_columns(options.get("columns")))
        side_counts = broadcast_per_dimension(as_counts(counts, "counts"), len(lows), "counts")
        remedy = "Lower counts, or place a fixed number with random(low, high, n)."
        field_count = check_count(
            math.prod(side_counts.tolist()), MAX_DENSE_FEATURES, "fields", remedy
        )
        interval_counts = np.maximum(side_counts - 1, 1)
        strides = field_count // np.cumprod(side_counts)
        grid_indices = np.arange(field_count)[:, None] // strides % side_counts
        fractions = np.where(side_counts > 1, grid_indices / interval_counts, 0.5)
        centers = lows * (1 - fractions) + highs * fractions
        default_radii = (highs - lows) * cls._compute_grid_radii(1 / interval_counts)
        return cls._from_centers(centers, default_radii, *reach, **options)

    @classmethod
    def random(
        cls,
        low: ArrayLike,
        high: ArrayLike,
        n: int = 64,
        *reach: Any,
        seed: int = 0,
        **options: Any,
    ) -> Self:
        """Fields around centres that are drawn uniformly from a range.

        Args:
            low, high: the range, as a number or one for each dimension.
            n: the number of fields.
            *reach: the radii or widths. By default, neighbouring fields overlap.
            seed: fixes the centres.
            **options: the constructor's other arguments.
        """
        lows, highs = as_range(low, high, as_columns(options.get("columns")))
        field_count = check_integer(n, "n", maximum=MAX_DENSE_FEATURES)
        generator = np.random.default_rng(check_integer(seed, "seed", minimum=0))
        fractions = generator.random((field_count, len(lows)))
        has_radii = reach or cls._RADIUS_ARGUMENT in options
        default_radius = 0 if has_radii else cls._compute_random_radius(fractions, generator)
        centers = lows + (highs - lows) * fractions
        return cls._from_centers(centers, (highs - lows) * default_radius, *reach, **options)

    def fields(self) -> tuple[Floats, Floats]:
        """The positions and sizes of the fields.

        Returns:
            Each field's centre, and its radius or width along each dimension: both (m, d).
        """
        return self._centers.copy(), np.broadcast_to(self._radii, self._centers.shape).copy()

    def _bind(self) -> BoundKernel:
        fields = self._columns, self._panels, self.n_dense, self.binary
        return partial(_fill_fields, *fields, self._read_width, self._at)

    @classmethod
    def _from_range(cls, *arguments: Any, layout: str = "grid", **options: Any) -> Self:
        if layout not in ("grid", "random"):
            raise SettingError(
                t'layout must be "grid" or "random", not {layout!r}.', code="layout.unknown"
            )
        return (cls.grid if layout == "grid" else cls.random)(*arguments, **options)

    @classmethod
    def _from_centers(
        cls, centers: Floats, default_radii: Floats, *radii: Any, **options: Any
    ) -> Self:
        if not radii:
            options.setdefault(cls._RADIUS_ARGUMENT, [default_radii.tolist()])
        return super()._from_range(centers, *radii, **options)

    @classmethod
    def _compute_grid_radii(cls, spacings: Floats) -> Floats:
        """The default radius in each dimension. It and `spacings` are fractions of the range."""
        return spacings

    @classmethod
    def _compute_random_radius(cls, centers: Floats, generator: np.random.Generator) -> float:
        """For m random centres in the unit cube. They leave gaps, so radius**d is 3 / m."""
        return float((3 / len(centers)) ** (1 / centers.shape[1]))

    def _place_fields(
        self, centers: ArrayLike, radii: ArrayLike, columns: ArrayLike | None
    ) -> None:
        center_array, selected = as_finite(centers, "centers", SettingError), as_columns(columns)
        points = center_array if center_array.ndim > 1 else center_array.reshape(-1, 1)
        if (
            points.ndim > 2
            or not points.size
            or (selected is not None and len(selected) != points.shape[1])
        ):
            raise SettingError(
                t"centers has shape {center_array.shape}. Give a row for each field, with a "
                t"number for each column that the map reads.",
                code="centers.wrong_shape",
            )
        self.n_features = self.n_dense = check_count(
            len(points), MAX_DENSE_FEATURES, "fields", "Use fewer."
        )
        self._columns = self._select_columns(selected, points.shape[1]).astype(np.uint32)
        self._centers = points.copy()
        self._radii = _as_radii(radii, len(points), points.shape[1], self._RADIUS_ARGUMENT).copy()
        self._panels = _as_panels(points, self._radii)


def _as_panels(centers: Floats, radii: Floats) -> Floats:
    """A matrix for each `WIDE_LANES` fields, with a column for each.

    Its rows are the centres' coordinates, then a factor on the difference in each dimension unless
    the fields are isotropic, and then a factor on the sum of squares.
    """
    is_isotropic = (radii == radii[:, :1]).all() and 1e-100 < radii.min() <= radii.max() < 1e100
    factors = [radii[:, :1] ** -2] if is_isotropic else [1 / radii, np.ones((len(radii), 1))]
    unaligned = Panels(len(centers), WIDE_LANES).distribute(np.hstack([centers, *factors]).T)
    panels = aligned_zeros(*unaligned.shape)
    panels[...] = unaligned
    return panels


def _as_radii(values: ArrayLike, m: int, d: int, name: str) -> Floats:
    """A positive (m, d) matrix, for m fields and d dimensions."""
    radii = as_finite(values, name, SettingError)
    if not (radii > 1e-300).all():
        raise SettingError(
            t"{name} must be above 0, but includes {radii.min():g}.", code="radii.not_positive"
        )
    is_ambiguous = radii.shape == (m,) == (d,) and np.ptp(radii) > 0
    if is_ambiguous or radii.shape not in ((), (1,), (m,), (d,), (1, 1), (m, 1), (1, d), (m, d)):
        raise SettingError(
            t"{name} has shape {radii.shape}, for {m} fields in {d} dimensions. Give one "
            t"number, or shape ({m}, 1) for each field, (1, {d}) for each dimension or "
            t"({m}, {d}) for both.",
            code="radii.wrong_shape",
        )
    return np.broadcast_to(radii[:, None] if radii.shape == (m,) else radii, (m, d))


@kernel
def _fill_fields(
    columns: Indices,
    panels: Floats,
    count: int,
    binary: bool,
    read_width: int,
    offset: int,
    states: Floats,
    dense: Floats,
    _: Indices,
) -> int:
    """Binary fields are 1 up to a distance of 1, and the others are exp(−distance² / 2)."""
    require_room(states, read_width, dense, offset + count)
    for first in range(0, len(states), BATCH_SIZE):
        for k in range(0, count, WIDE_LANES):
            for i in range(first, min(first + BATCH_SIZE, len(states))):
                squares = _compute_squared_distances(states[i], columns, panels[k // WIDE_LANES])
                features = (
                    squares < MAX_SQUARED_DISTANCE
                    if binary
                    else _compute_exp2(squares * (-0.5 / math.log(2)))
                )
                store_vector(dense, i, offset + k, features, count - k)
    return 0


@helper
def _compute_squared_distances(state: Floats, columns: Indices, panel: Floats) -> Number:
    """From a state to the centres of a panel, in units of each field's radius."""
    width, total = len(columns), 0.0
    for j in range(width):
        difference = state[columns[j]] - load_wide(panel, j, 0)
        if len(panel) > width + 1:
            difference *= load_wide(panel, width + j, 0)
        total += difference * difference
    return total * load_wide(panel, len(panel) - 1, 0)


@helper
def _compute_exp2(exponents: Number) -> Number:
    """2**exponents for exponents of at most 0, to rounding. `math.exp` is not vectorized."""
    exponents = max(-1023.0, exponents)
    rounded, power = np.floor(exponents + 0.5), 0.0
    for k in range(len(EXP2_SERIES) - 1, -1, -1):
        power = power * (exponents - rounded) + EXP2_SERIES[k]
    return power * compute_integer_exp2(rounded)
