"""Tile coding (Sutton and Barto, section 9.5.4)."""

import inspect
import itertools
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import SettingError
from valuecast.features.arguments import (
    MAX_CELLS,
    MAX_FEATURES,
    as_booleans,
    as_columns,
    as_counts,
    as_range,
    broadcast_per_dimension,
    check_count,
)
from valuecast.features.internal.lattice import Lattice
from valuecast.features.internal.tilings import check_tiling_shape
from valuecast.features.kernels.outliers import OUTLIER_MARGIN
from valuecast.features.ranges import read_space, select_columns
from valuecast.validation import Floats, as_finite, check_integer

MAX_TILINGS = 2**16


@dataclass(eq=False, repr=False)
class Tiles(Lattice):
    """Several grids of tiles, each displaced a little, with one active tile in each.

    A tiling has `tiles` + 1 cells per side, because it overhangs the range, or `tiles` where it
    wraps. `high` belongs to the last cell, and a state outside the range is clipped.

    Args:
        low, high: the range, as a number or one for each dimension.
        tiles: how many tile widths span the range, in every dimension or in each.
        tilings: the number of grids, and so the number of active features.
        wrap: whether the dimensions, or each, repeat with period `high` − `low`, as angles do.
        size: hash the tiles into this many features. Each tiling has its own range of them.
        offsets: tiling t is displaced by t·c/`tilings` of a width. With "asymmetric", c runs over
            the dimensions through the odd numbers coprime to `tilings`; with "uniform" it is 1;
            a vector of whole numbers gives c itself. A (`tilings`, dimensions) matrix gives each
            displacement, in widths.
        integer: whether the dimensions, or each, hold categories. Every whole number from `low`
            to `high` then has a cell of its own, and nothing generalises between them.
        columns: the columns of the state to read, if not all.
    """

    low: ArrayLike
    high: ArrayLike
    tiles: ArrayLike = 8
    tilings: int = 8
    wrap: ArrayLike = False
    size: int | None = None
    _: KW_ONLY
    offsets: ArrayLike = "asymmetric"
    integer: ArrayLike = False
    columns: ArrayLike | None = None

    def __post_init__(self) -> None:
        columns = as_columns(self.columns)
        low, high = as_range(self.low, self.high, columns)
        width = len(low)
        tiles = broadcast_per_dimension(as_counts(self.tiles, "tiles"), width, "tiles")
        wraps = broadcast_per_dimension(as_booleans(self.wrap, "wrap"), width, "wrap")
        integer = broadcast_per_dimension(as_booleans(self.integer, "integer"), width, "integer")
        tilings = check_integer(self.tilings, "tilings", maximum=MAX_TILINGS)
        check_tiling_shape(tilings, width)
        offsets = compute_displacements(self.offsets, tilings, width)

        tiles[integer] = _count_categories(low[integer], high[integer])
        low, high, offsets = low - integer / 2, high + integer / 2, offsets * ~integer
        cell_counts = tiles + ~(wraps | integer)
        if self.size is None:
            remedy = "Hash them with size=2**20, or tile a few columns at a time with Concat."
            check_count(tilings * math.prod(cell_counts.tolist()), MAX_CELLS, "tiles", remedy)
            size = None
        else:
            size = check_integer(self.size, "size", minimum=tilings, maximum=MAX_FEATURES)
        self._build_tables(columns, low, high, tiles, cell_counts, wraps, offsets, size)

    @classmethod
    def from_space(cls, space: Any, *arguments: Any, **options: Any) -> Self:
        """Over a Gymnasium space. Discrete columns are categories, unless `tiles` needs them."""
        (is_discrete,) = select_columns(read_space(space)[2:], options.get("columns")) > 0
        has_tiles_argument = bool(arguments) or "tiles" in options
        if is_discrete.any() and not (is_discrete.all() and has_tiles_argument):
            options.setdefault("integer", is_discrete.tolist())
        return super().from_space(space, *arguments, **options)

    @classmethod
    def _get_outlier_margins(cls, width: int, /, *arguments: Any, **options: Any) -> ArrayLike:
        """Every category keeps its own cell, and a margin would lengthen a period."""
        bound_arguments = inspect.signature(cls).bind(0, 1, *arguments, **options).arguments
        is_integer, is_periodic = (
            broadcast_per_dimension(
                as_booleans(bound_arguments.get(name, False), name), width, name
            )
            for name in ("integer", "wrap")
        )
        return np.select([is_integer, is_periodic], [np.inf, 0], OUTLIER_MARGIN)


def compute_displacements(offsets: ArrayLike, tilings: int, width: int) -> Floats:
    """For each tiling and dimension, a fraction of the tile width in [0, 1)."""
    if isinstance(offsets, str):
        odd_numbers = (c for c in itertools.count(1, 2) if math.gcd(c, tilings) == 1)
        named_offsets = {"asymmetric": list(itertools.islice(odd_numbers, width)), "uniform": [1]}
        if offsets not in named_offsets:
            raise SettingError(
                t'offsets must be "asymmetric", "uniform" or numbers, not {offsets!r}.',
                code="offsets.unknown",
            )
        offsets = named_offsets[offsets]
    values = as_finite(offsets, "offsets", SettingError)
    if values.shape == (tilings, width):
        return values % 1 % 1  # A tiny negative number gives exactly 1 after one modulo.
    if values.ndim > 1 or (values % 1).any():
        raise SettingError(
            t"offsets has shape {values.shape}. Give a whole number for each dimension, such as "
            t"(1, 3), or a ({tilings}, {width}) matrix of displacements, in tile widths.",
            code="offsets.wrong_shape",
        )
    steps = broadcast_per_dimension(values % tilings, width, "offsets")
    return np.outer(np.arange(tilings), steps) % tilings / tilings


def _count_categories(low: Floats, high: Floats) -> Floats:
    for j in np.flatnonzero((low % 1 != 0) | (high % 1 != 0) | (high - low >= MAX_FEATURES))[:1]:
        raise SettingError(
            t"An integer dimension runs from {low[j]:g} to {high[j]:g}. Its bounds must be whole "
            t"numbers, less than {MAX_FEATURES:,} apart.",
            code="categories.invalid_bounds",
        )
    return high - low + 1
