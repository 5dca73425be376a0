"""Tilings with uneven cells."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import SettingError
from valuecast.features.arguments import MAX_CELLS, as_columns, check_count
from valuecast.features.compiled import BoundKernel, require_room
from valuecast.features.internal.tilings import TilingMap, check_tiling_shape, get_batch_size
from valuecast.features.kernels import vectors
from valuecast.features.kernels.vectors import LANES, allocate_on_stack, load_vector, store_vector
from valuecast.features.ranges import extract_states, select_columns
from valuecast.features.tiles import compute_displacements
from valuecast.jit import helper, kernel
from valuecast.trajectories import Trajectories
from valuecast.validation import Floats, Indices, Ints, as_finite, check_integer

MAX_QUANTILES = 2**18
MAX_TABLE_ENTRIES = 2**22
"""The limit for the lookup table, which has a row for each edge and a column for each tiling."""

COLUMN, FIRST_ROW, ROW_COUNT = range(3)


@dataclass(eq=False, repr=False)
class Grid(TilingMap):
    """Tilings whose cells meet at given edges, such as quantiles or the splits of trees.

    k edges cut a dimension into k + 1 cells, and the outer two are unbounded. A state on an edge
    belongs to the cell above it.

    Args:
        edges: for each dimension, its edges in ascending order, or a list of them for each tiling.
            The lists may differ in length, and an empty one leaves its dimension uncut. A plain
            list of numbers is one tiling of one dimension.
        columns: the columns of the state to read, if not all.
    """

    edges: Any
    _: KW_ONLY
    columns: ArrayLike | None = None

    def __post_init__(self) -> None:
        self._edges = edges = _as_edges(self.edges)
        columns = as_columns(self.columns)
        if columns is not None and len(columns) != len(edges):
            raise SettingError(
                t"edges has {len(edges)} dimensions, but columns names {len(columns)}. "
                t"Give a list of edges for each column.",
                code="edges.wrong_dimension_count",
            )
        cell_counts = np.array(
            [[len(cut_points) + 1 for cut_points in dimension] for dimension in edges]
        )
        cells = [math.prod(tiling) for tiling in cell_counts.T.tolist()]
        self.n_features = check_count(sum(cells), MAX_CELLS, "cells", "Use fewer edges or columns.")
        self.n_active = len(cells)

        # Between adjacent edges of any tilings, a dimension's term in each index is constant.
        # The table has a row for each such interval, and `_lower_edges` holds its lower edge.
        merged_edges = [np.unique(np.concatenate([[-np.inf], *dimension])) for dimension in edges]
        first_rows = np.cumsum([0, *map(len, merged_edges)])
        remedy = "Split the tilings among several maps, and join those with Concat."
        check_count(
            int(first_rows[-1]) * len(cells), MAX_TABLE_ENTRIES, "pairs of edge and tiling", remedy
        )
        table = np.empty((first_rows[-1], len(cells)), np.int64)
        strides = cells // np.cumprod(cell_counts, axis=0)
        for j, t in np.ndindex(cell_counts.shape):
            cell = np.searchsorted(edges[j][t], merged_edges[j], side="right")
            table[first_rows[j] : first_rows[j + 1], t] = cell * strides[j, t]
        table[: first_rows[1]] += np.cumsum(cells) - cells  # Each tiling's first feature index.
        self._table = vectors.pad_table(table, np.uint32)
        self._lower_edges = vectors.pad_table(np.concatenate(merged_edges)[:, None], np.float64)
        selected = self._select_columns(columns, len(edges))
        self._axes = np.column_stack([selected, first_rows[:-1], np.diff(first_rows)])[None]
        self._fusion_key = "grid", cell_counts.shape

    @classmethod
    def from_data(
        cls,
        data: ArrayLike | Trajectories,
        tiles: int = 4,
        tilings: int = 4,
        *,
        columns: ArrayLike | None = None,
    ) -> Self:
        """`Tiles` on each column's ranks.

        Tied values share a cell, so a column with few distinct values gets fewer cells.

        Args:
            data: states, or `Trajectories`.
            tiles: a tile spans 1/`tiles` of the states, in each dimension.
            tilings: the number of displaced grids.
            columns: the columns of the state to read, if not all.
        """
        states = select_columns(extract_states(data), columns)
        tiles, tilings = check_integer(tiles, "tiles"), check_integer(tilings, "tilings")
        check_count(tiles * tilings, MAX_QUANTILES, "quantiles", "Use fewer tiles or tilings.")
        check_tiling_shape(tilings, states.shape[1])
        offsets = compute_displacements("asymmetric", tilings, states.shape[1])
        edges = []
        for sorted_values, shifts in zip(np.sort(states, axis=0).T, offsets.T, strict=True):
            edges.append([_compute_quantile_edges(sorted_values, tiles, shift) for shift in shifts])
        return cls(edges, columns=columns)

    def cell_edges(self) -> list[list[Floats]]:
        """For each tiling and each dimension, where its cells begin and end, from −∞ to ∞."""
        return [
            [np.concatenate([[-np.inf], cut_points, [np.inf]]) for cut_points in tiling]
            for tiling in zip(*self._edges, strict=True)
        ]

    def _bind(self) -> BoundKernel:
        tables = self._axes, self._lower_edges, self._table
        return partial(_fill_grid_cells, *tables, self._read_width, self._active_at)

    def _fuse_maps(self, maps: Sequence[Self]) -> Self:
        axes = np.vstack([grid._axes for grid in maps])
        first_rows = np.cumsum([0, *(len(grid._table) for grid in maps)])
        table = np.vstack([grid._table for grid in maps])
        lower_edges = np.zeros((first_rows[-1] + LANES, 1))
        for grid, layer, first_row in zip(maps, axes, first_rows[:-1], strict=True):
            table[first_row : first_row + layer[0, ROW_COUNT]] += grid._shift
            lower_edges[first_row : first_row + len(grid._lower_edges)] = grid._lower_edges
            layer[:, FIRST_ROW] += first_row
        return (
            super()._fuse_maps(maps)._copy_with(_axes=axes, _table=table, _lower_edges=lower_edges)
        )


def _compute_quantile_edges(sorted_values: Floats, tiles: int, shift: float) -> list[float]:
    """Quantile edges, displaced downward by `shift` tiles. Each has a state below it."""
    ranks = np.round((np.arange(1, tiles + 1) - shift) * len(sorted_values) / tiles).astype(int)
    values = sorted_values[ranks[ranks < len(sorted_values)]]
    # An edge at the minimum would leave an empty cell, so it moves up to the next value.
    above = sorted_values[np.searchsorted(sorted_values, sorted_values[0], side="right") :]
    return np.unique(np.maximum(values, above[0])).tolist() if len(above) else []


def _as_edges(edges: Any) -> list[list[Floats]]:
    """The edges, indexed by dimension and then by tiling."""
    dimensions = [
        [
            as_finite(cut_points, f"edges[{j}]", SettingError).copy()
            for cut_points in _as_list_of_lists(dimension)
        ]
        for j, dimension in enumerate(_as_list_of_lists(edges))
    ]
    tilings = max(map(len, dimensions))
    check_tiling_shape(tilings, len(dimensions))
    for j, dimension in enumerate(dimensions):
        if len(dimension) not in (1, tilings):
            raise SettingError(
                t"edges[{j}] has {len(dimension)} tilings, but another dimension has {tilings}. "
                t"Give each dimension one list of edges, or one for every tiling.",
                code="edges.wrong_tiling_count",
            )
        if any(
            cut_points.ndim != 1 or (cut_points[1:] < cut_points[:-1]).any()
            for cut_points in dimension
        ):
            raise SettingError(
                t"edges[{j}] must be a list of numbers in rising order.", code="edges.not_sorted"
            )
    return [dimension * (tilings // len(dimension)) for dimension in dimensions]


def _as_list_of_lists(items: Any) -> Any:
    is_nested = _is_list(items) and len(items) > 0 and _is_list(next(iter(items)))
    return items if is_nested else [items]


def _is_list(items: Any) -> bool:
    return isinstance(items, list | tuple | range) or np.ndim(items) > 0


@kernel
def _fill_grid_cells(
    axes: Ints,
    lower_edges: Floats,
    table: Indices,
    read_width: int,
    offset: int,
    states: Floats,
    _: Floats,
    active: Indices,
) -> int:
    (layer_count, width, _), tilings = axes.shape, table.shape[1]
    require_room(states, read_width, active, offset + layer_count * tilings)
    batch_size = get_batch_size(width)
    rows = allocate_on_stack(width, batch_size, np.uint32)
    for first in range(0, len(states), batch_size):
        batch_states = states[first : first + batch_size]
        for layer in range(layer_count):
            for j in range(width):
                _find_intervals(lower_edges, axes[layer, j], batch_states, rows[j])
            for t in range(0, tilings, LANES):
                for i in range(len(batch_states)):
                    cells = load_vector(table, rows[0, i], t)
                    for j in range(width - 1):
                        cells += load_vector(table, rows[j + 1, i], t)
                    store_vector(
                        active, first + i, offset + layer * tilings + t, cells, tilings - t
                    )
    return 0


@helper
def _find_intervals(lower_edges: Floats, axis: Ints, states: Floats, rows: Indices) -> None:
    """The last lower edge at or below each state: by bisection, then by one vector comparison.

    The searches of all states run in lockstep, so they need no branches.
    """
    column, count = np.uint64(axis[COLUMN]), axis[ROW_COUNT]
    for i in range(len(states)):
        rows[i] = axis[FIRST_ROW]
    while count > LANES + 1:
        half = np.uint32(count // 2)
        for i in range(len(states)):
            rows[i] += half * (lower_edges[rows[i] + half, 0] <= states[i, column])
        count -= count // 2
    for i in range(len(states)):
        is_higher = load_vector(lower_edges, rows[i] + 1, 0) > states[i, column]
        rows[i] += count - 1 - vectors.count_nonzero(is_higher, count - 1)
