"""SIMD vectors of a layer's units, in single precision.

The arithmetic is that of `Lanes`. This module adds the cross-lane operations.
"""
# mypy: allow-subclassing-any, allow-untyped-decorators

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from valuecast.jit import HAS_AVX512
from valuecast.lanes import (
    Lanes,
    aligned_zeros,
    emit_array_view,
    emit_broadcast,
    emit_intrinsic_call,
    emit_shuffle,
    is_nonzero,
)

type Singles = NDArray[np.float32]
type Vectors = NDArray[Any]
"""In a kernel: an array whose elements are `Lanes`."""

REGISTER_LANES = 16 if HAS_AVX512 else 8
MAX_LANES = 4 * REGISTER_LANES
"""Two accumulators of this many floats must fit in the registers, and leave some free."""
GROUP_SIZE = 8
"""The lanes that a cross-lane operation takes at a time."""
_GROUP = Lanes(GROUP_SIZE, types.float32)
_SET_BITS = [sorted(range(8), key=lambda lane: not mask >> lane & 1) for mask in range(2**8)]
"""For each mask of a group: the lanes that are set, followed by the others."""


def allocate_singles(*shape: int) -> Singles:
    return aligned_zeros(*shape, dtype=np.float32)


def _sum_lanes(typing: Any, vector: Lanes) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        summed = emit_intrinsic_call(
            builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(-0.0), *values
        )
        summed.fastmath.add("reassoc")
        return summed

    return types.float32(vector), emit


def _get_nonzero_mask(typing: Any, vector: Lanes) -> Any:
    """A bit for each lane, set unless the lane is zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = is_nonzero(builder, *values)
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.width)), ir.IntType(64))

    return types.int64(vector), emit


def _get_lane_count(typing: Any, vectors: Any) -> Any:
    """How many floats each of these vectors holds, as a constant."""
    return types.int64(vectors), lambda *_: ir.IntType(64)(vectors.dtype.width)


def _create_view(dtype: Any, width: int, vectors: Any) -> Any:
    flat = types.Array(dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(vectors)(context, builder, values[0])
        size = builder.mul(source.nitems, source.nitems.type(vectors.dtype.width // width))
        return emit_array_view(context, builder, flat, source.data, size)

    return flat(vectors), emit


def _view_scalars(typing: Any, vectors: Any) -> Any:
    """The floats in an array of vectors, as one flat view."""
    return _create_view(types.float32, 1, vectors)


def _view_groups(typing: Any, vectors: Any) -> Any:
    """The same floats, in vectors of `GROUP_SIZE`."""
    return _create_view(_GROUP, GROUP_SIZE, vectors)


def _view_registers(typing: Any, vectors: Any) -> Any:
    """The same floats, in vectors of `REGISTER_LANES`."""
    return _create_view(Lanes(REGISTER_LANES, types.float32), REGISTER_LANES, vectors)


def _sum_four_vectors(typing: Any, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Any:
    """`sum_lanes` of each of four vectors, in a third of the instructions."""

    def add_shuffles(builder: Any, x: Any, y: Any, pattern: Sequence[int]) -> Any:
        """`pattern` selects lanes of `x` and `y` in each block of 128 bits."""
        lanes = np.add.outer(range(0, a.width, 4), pattern).ravel()
        return builder.fadd(*(emit_shuffle(builder, (lanes + i).tolist(), x, y) for i in (0, 2)))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        n = a.width
        pairs = [add_shuffles(builder, x, y, [0, n, 1, n + 1]) for x, y in (values[:2], values[2:])]
        sums = add_shuffles(builder, pairs[0], pairs[1], [0, 1, n, n + 1])
        blocks = [emit_shuffle(builder, range(i, i + 4), sums) for i in range(0, n, 4)]
        total = reduce(builder.fadd, blocks)
        lanes = [builder.extract_element(total, cgutils.int32_t(i)) for i in range(4)]
        return cgutils.pack_array(builder, lanes)

    return types.UniTuple(types.float32, 4)(a, b, c, d), emit


def _append_indices(typing: Any, indices: Any, count: Any, group: Any, mask: Any) -> Any:
    """Write the indices of the lanes of `group` that are in `mask`, and return the new `count`.

    This has no branch, and always writes `GROUP_SIZE` entries from `indices[count]`.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, count, group, mask = values
        vector, compact = (ir.VectorType(ir.IntType(bits), GROUP_SIZE) for bits in (32, 8))
        rows = ir.ArrayType(compact, len(_SET_BITS))([*map(compact, _SET_BITS)])
        table = context.insert_unique_const(builder.module, "set_bits", rows)
        lanes = builder.zext(builder.load(builder.gep(table, [mask.type(0), mask])), vector)
        first = builder.trunc(builder.mul(group, group.type(GROUP_SIZE)), vector.element)
        lanes = builder.add(lanes, emit_broadcast(builder, first, GROUP_SIZE))
        target = context.make_array(indices)(context, builder, array)
        if context.enable_boundscheck:
            last = builder.add(count, count.type(GROUP_SIZE - 1))
            cgutils.do_boundscheck(context, builder, last, target.nitems)
        address = builder.gep(target.data, [count])
        builder.store(lanes, builder.bitcast(address, vector.as_pointer()), align=4)
        return builder.add(count, builder.ctpop(mask))

    return types.uint64(indices, types.uint64, types.uint64, types.int64), emit


def _allocate_registers(typing: Any, like: Any) -> Any:
    """Sixteen vectors on the stack. Indexed only by constants, they are kept in registers."""
    vectors = types.Array(like.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array_type = ir.ArrayType(context.get_data_type(like.dtype), 16)
        data = cgutils.alloca_once(builder, array_type)
        return emit_array_view(context, builder, vectors, data, ir.IntType(64)(16))

    return vectors(like), emit


sum_lanes = intrinsic(_sum_lanes)
get_nonzero_mask = intrinsic(_get_nonzero_mask)
get_lane_count = intrinsic(_get_lane_count)
view_scalars = intrinsic(_view_scalars)
view_groups = intrinsic(_view_groups)
view_registers = intrinsic(_view_registers)
sum_four_vectors = intrinsic(_sum_four_vectors)
append_indices = intrinsic(_append_indices)
allocate_registers = intrinsic(_allocate_registers)
