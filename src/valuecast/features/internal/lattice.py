"""The base class of tile coding and aggregation: uniform cells, in displaced tilings."""

import hashlib
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.features.base import FeatureIndices
from valuecast.features.compiled import BoundKernel, require_room
from valuecast.features.internal.tilings import TilingMap, get_batch_size
from valuecast.features.kernels import vectors
from valuecast.features.kernels.vectors import (
    LANES,
    PATCH_SIZE,
    allocate_on_stack,
    load_broadcast,
    load_patch_columns,
    load_patch_rows,
    load_vector,
    store_vector,
    truncate_to_integers,
)
from valuecast.features.ranges import RangedMap
from valuecast.jit import compile_entry_point, helper, kernel, signed
from valuecast.lanes import Number
from valuecast.validation import Flags, Floats, Indices, Ints, as_numbers

# One array holds the parameters for each layer and dimension, and another those for each layer and
# tiling, because each further kernel argument slows a call for one state.
COLUMN, LOW, MINIMUM, MAXIMUM = range(4)
SCALE, TOLERANCE, MAX_POSITION, CELL_COUNT, WRAPS, STRIDE, TICKS = range(4, 11)
START, HASH_SIZE, SALT, CROSSINGS = range(4)

type Positions = tuple[Indices, Indices, Indices]
"""`ticks`, `steps` and `totals`, with a column for each state of a batch. The first two have a row
for each dimension. A total is the index before any crossing, and a step is its increment."""

FLOAT_DTYPES = np.dtype(np.float64), np.dtype(np.float32)


class Lattice(TilingMap, RangedMap):
    """Finds a state's undisplaced cell once per dimension, and its fixed-point position (*ticks*).

    A displaced tiling has the same cell below its *crossing* tick, and the next cell from there on.
    Each dimension adds its cell times its stride to the index. For hashing, the strides are random
    and the products are mixed; the sum is then mixed again, and reduced to the tiling's range.
    """

    def indices(self, states: ArrayLike) -> FeatureIndices:
        # A control loop passes one state at every step, so that case has a single-call fast path.
        state: Any = states
        if type(state) is not np.ndarray:
            state = as_numbers(state, "states")
        if state.shape == self._single_state_shape and state.dtype in FLOAT_DTYPES:
            cells = self._zero_indices.copy()
            vector = state if state.ndim else state[None]
            if _get_single_state_kernel(state.dtype)(vector, self._axes, self._table, cells):
                return cells
        return super().indices(state)

    def cell_edges(self) -> list[list[Floats]]:
        """For each tiling and each dimension, where its cells begin and end, overhang included.

        Where a dimension wraps, the first cell continues after the last edge.
        """
        return [
            [
                axis[LOW] + (np.arange(axis[CELL_COUNT] + 1) - offset) / axis[SCALE]
                for axis, offset in zip(self._axes[0], offsets, strict=True)
            ]
            for offsets in self._offsets
        ]

    def _build_tables(
        self,
        columns: Ints | None,
        low: Floats,
        high: Floats,
        tile_counts: Ints,
        cell_counts: Ints,
        wraps: Flags,
        offsets: Floats,
        size: int | None = None,
    ) -> None:
        """`tile_counts` cell widths span each range, where a tiling has `cell_counts` cells.

        `offsets` has a row for each tiling, as fractions of the cell width in [0, 1).
        """
        tilings, width = offsets.shape
        selected = self._select_columns(columns, width)
        self.n_active, self.n_features = tilings, size or tilings * int(cell_counts.prod())
        self.bounds = np.column_stack([selected, low, high])[~wraps]
        self._offsets, self._fusion_key = offsets, ("lattice", tilings, width)
        has_fast_path = columns is None and not self._has_user_fill()
        self._single_state_shape = None if not has_fast_path else (width,) if width > 1 else ()
        self._zero_indices = np.zeros(tilings, np.int64)

        scale = tile_counts / np.maximum(high - low, 1e-290)
        # The maximum error by which rounding can put a state on an edge below that edge.
        rounding = 4 * np.finfo(float).eps * np.maximum(abs(low), abs(high)) * scale
        tolerance, max_position = np.minimum(rounding, 1e-6), np.nextafter(tile_counts, 0)
        strides = _generate_odd_keys(width) if size else cell_counts.prod() // cell_counts.cumprod()
        # With this many ticks per cell, any offset is close to a tick, and t/tilings is on one.
        ticks = np.full(width, (2**31 - 1) // tilings * tilings)
        minimum, maximum = np.where(wraps, -np.inf, low), np.where(wraps, np.inf, high)
        limits = selected, low, minimum, maximum
        layout = scale, tolerance, max_position, cell_counts, wraps, strides, ticks
        self._axes = np.column_stack([*limits, *layout]).astype(float)[None]

        starts = np.arange(tilings + 1) * self.n_features // tilings
        hash_sizes = np.diff(starts) * bool(size)
        crossings = np.floor((1 - offsets) * ticks + 1e-3)  # Rounding must not lose a whole tick.
        rows = np.vstack([starts[:-1], hash_sizes, _generate_odd_keys(tilings), crossings.T])
        self._table = vectors.pad_table(rows, np.uint32)

    def _bind(self) -> BoundKernel:
        return partial(_find_cells, self._axes, self._table, self._read_width, self._active_at)

    def _fuse_maps(self, maps: Sequence[Self]) -> Self:
        tables = np.array([lattice._table[: CROSSINGS + len(self._axes[0])] for lattice in maps])
        tables[:, START] += np.array([[lattice._shift] for lattice in maps], np.uint32)
        table = vectors.pad_table(np.vstack(list(tables)), np.uint32)
        axes = np.vstack([lattice._axes for lattice in maps])
        return super()._fuse_maps(maps)._copy_with(_axes=axes, _table=table)


def _generate_odd_keys(count: int) -> Ints:
    """Pseudorandom odd numbers, which are the same on every machine and in every release."""
    digest = hashlib.shake_128(b"tiles").digest(4 * count)
    return np.frombuffer(digest, "<u4").astype(np.int64) | 1


@kernel
def _find_cells(
    axes: Floats,
    table: Indices,
    read_width: int,
    offset: int,
    states: Floats,
    _: Floats,
    active: Indices,
) -> int:
    """For each batch of states, compute the positions in each dimension, then the indices."""
    (layer_count, width, _columns), tilings = axes.shape, table.shape[1]
    require_room(states, read_width, active, offset + layer_count * tilings)
    batch_size = get_batch_size(width)
    ticks = allocate_on_stack(width, batch_size, np.uint32)
    steps = allocate_on_stack(width, batch_size, np.uint32)
    totals = allocate_on_stack(1, batch_size, np.uint32)
    excess = allocate_on_stack(1, batch_size, np.float64)
    outside_count = 0
    for first in range(0, len(states), batch_size):
        state_count = min(batch_size, len(states) - first)
        for layer in range(layer_count):
            rows = table[layer * (CROSSINGS + width) :]
            is_hashed = rows[HASH_SIZE, 0] > 0
            for j in range(width):
                axis = axes[layer, j]
                for i in range(0, state_count, LANES):
                    xs = vectors.load_column(states, first + i, int(axis[COLUMN]))
                    tick, term, next_term = _locate_in_cell(axis, xs, is_hashed)
                    store_vector(ticks, j, i, tick, LANES)
                    store_vector(steps, j, i, next_term - term, LANES)
                    total = term + (load_vector(totals, 0, i) if j else 0)
                    store_vector(totals, 0, i, total, LANES)
                    overshoot = max(axis[MINIMUM] - xs, xs - axis[MAXIMUM])
                    previous = load_vector(excess, 0, i) if j or layer else 0.0
                    store_vector(excess, 0, i, max(previous, overshoot), LANES)
            positions, column = (ticks, steps, totals), offset + layer * tilings
            is_last = layer == layer_count - 1
            batch = active[first : first + state_count]
            _write_cells(positions, rows, is_hashed, batch, column, is_last)
        for i in range(0, state_count, LANES):
            outside_count += vectors.count_nonzero(load_vector(excess, 0, i), state_count - i)
    return outside_count


@helper
def _write_cells(
    positions: Positions,
    table: Indices,
    is_hashed: bool,
    active: Indices,
    offset: int,
    is_last_layer: bool,
) -> None:
    """Vectorize over states if there is one tiling, and else over patches of states and tilings.

    Masked stores are slow on some CPUs. So a patch of the last tilings is stored whole where its
    surplus lands on entries that are written later: those of the next layer, or of the next row.
    """
    tilings, state_count = table.shape[1], len(active)
    if tilings == 1:
        for i in range(0, state_count, LANES):
            cells = _compute_cells(positions, load_vector, i, table, load_broadcast, 0, is_hashed)
            vectors.store_column(active, i, offset, cells)
        return
    has_whole_rows = tilings == active.shape[1]
    for t in range((tilings - 1) // PATCH_SIZE * PATCH_SIZE, -1, -PATCH_SIZE):
        for i in range(0, state_count, PATCH_SIZE):
            patch = _compute_cells(
                positions, load_patch_columns, i, table, load_patch_rows, t, is_hashed
            )
            count = tilings - t
            if has_whole_rows:
                count += tilings * max(state_count - i - PATCH_SIZE, 0)
            elif not is_last_layer:
                count += tilings
            vectors.store_patch(active, i, offset + t, patch, count)


@helper
def _locate_in_cell(axis: Floats, xs: Number, is_hashed: bool) -> tuple[Number, Number, Number]:
    """Each x's tick in its undisplaced cell, and the index terms of that cell and the next."""
    position = (xs - axis[LOW]) * axis[SCALE] + axis[TOLERANCE]
    if axis[WRAPS]:
        position -= axis[CELL_COUNT] * np.floor(position / axis[CELL_COUNT])
    position = min(max(0.0, position), axis[MAX_POSITION])  # max turns NaN into 0.
    tick = truncate_to_integers((position - np.floor(position)) * axis[TICKS])
    cell = truncate_to_integers(position)
    term = cell * axis[STRIDE]
    next_term = np.where(cell + 1 < axis[CELL_COUNT], term + axis[STRIDE], 0)
    return (tick, _mix_bits(term), _mix_bits(next_term)) if is_hashed else (tick, term, next_term)


@helper
def _compute_cells(
    positions: Positions,
    load_states: Any,
    i: int,
    table: Indices,
    load_tilings: Any,
    t: int,
    is_hashed: bool,
) -> Number:
    """The indices from state i and tiling t on. The two loads determine the lane layout."""
    ticks, steps, totals = positions
    cells = load_states(totals, 0, i)
    for j in range(len(ticks)):
        # Both are below 2³¹, and a sign bit is cheaper than an unsigned comparison.
        is_before = (load_states(ticks, j, i) - load_tilings(table, CROSSINGS + j, t)) >> 31
        cells = np.where(is_before, cells, cells + load_states(steps, j, i))
    if is_hashed:
        keys = _mix_bits(cells + load_tilings(table, SALT, t))
        cells = vectors.multiply_high(keys, load_tilings(table, HASH_SIZE, t))
    return cells + load_tilings(table, START, t)


@helper
def _mix_bits(bits: Number) -> Number:
    """MurmurHash3's finaliser: a permutation of 32-bit integers with full avalanche."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@kernel
def _find_single_state_cells(state: Floats, axes: Floats, table: Indices, cells: Ints) -> bool:
    """Returns False, and writes nothing, if `state` is not finite."""
    row = allocate_on_stack(1, len(state), np.float64)
    active = allocate_on_stack(1, len(cells), np.uint32)
    for j in range(len(state)):
        row[0, j] = state[j]
        if not np.isfinite(state[j]):
            return False
    _find_cells(axes, table, len(state), signed(0), row, row, active)
    for t in range(len(cells)):
        cells[t] = active[0, t]
    return True


@cache
def _get_single_state_kernel(dtype: np.dtype[Any]) -> Any:
    """`_find_single_state_cells` for a vector with any stride, to be called with no type checks."""
    arrays = np.zeros((1, 1, 1)), np.zeros((1, 1), np.uint32), np.zeros(1, np.int64)
    return compile_entry_point(_find_single_state_cells, dtype, np.zeros(4, dtype)[::2], *arrays)
