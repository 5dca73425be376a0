"""SIMD loads and stores on the matrices of a block. Only kernels can call these intrinsics.

The compiler vectorizes long loops, but a loop over a few tilings or dimensions is too short to
amortize the setup. So kernels use explicit vectors, which LLVM splits into the registers that the
CPU has. A *patch* is a square matrix of `PATCH_SIZE` rows, in one vector.
"""
# mypy: allow-untyped-decorators

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from valuecast.jit import HAS_AVX512
from valuecast.lanes import (
    Lanes,
    Numbers,
    aligned_zeros,
    emit_array_view,
    emit_broadcast,
    emit_intrinsic_call,
    emit_shuffle,
    is_nonzero,
)

LANES = 16
WIDE_LANES = 32
PATCH_SIZE = 8

_MAX_NARROW_COLUMNS = 4
"""Up to this column count, loading whole rows and shuffling is faster than a gather."""
_REGISTER_BYTES = 64 if HAS_AVX512 else 32
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_ONE = _INT64(1)


def pad_table(rows: Numbers, dtype: Any) -> Numbers:
    """A copy of `rows` with zero rows appended, so that `load_vector` may read past the end."""
    table = aligned_zeros(len(rows) + -(-LANES // rows.shape[1]), rows.shape[1], dtype=dtype)
    table[: len(rows)] = rows
    return table


class _Matrix:
    """A C-contiguous matrix, in generated code."""

    def __init__(self, context: Any, builder: Any, array_type: Any, value: Any) -> None:
        if (array_type.ndim, array_type.layout) != (2, "C"):
            raise TypeError(f"fill takes C-contiguous matrices, not {array_type}.")
        array = context.make_array(array_type)(context, builder, value)
        self.row_count, self.column_count = cgutils.unpack_tuple(builder, array.shape, 2)
        self.element_type = context.get_value_type(array_type.dtype)
        self.item_size = array_type.dtype.bitwidth // 8
        self._array, self._context, self._builder = array, context, builder

    def get_flat_index(self, row: Any, column: Any) -> Any:
        """The flat index of [row, column]."""
        return self._builder.add(self._builder.mul(row, self.column_count), column)

    def read_values(self, flat_index: Any, width: int | None = None) -> Any:
        """One number, or a vector of `width` numbers."""
        value_type = ir.VectorType(self.element_type, width) if width else self.element_type
        return self._builder.load(
            self._get_pointer(flat_index, _INT64(width or 1), value_type), align=self.item_size
        )

    def write_masked(self, flat_index: Any, vector: Any, count: Any) -> None:
        """The first `count` numbers of a vector, or all if it is shorter."""
        builder, width = self._builder, vector.type.count
        if isinstance(count, ir.Constant) or width * self.item_size <= _REGISTER_BYTES:
            operands = self._get_masked_operands(flat_index, count, vector)
            emit_intrinsic_call(builder, "masked.store", ir.VoidType(), vector, *operands)
            return
        # A masked store is slow on some CPUs, so at most one register gets a variable mask.
        step = _REGISTER_BYTES // self.item_size
        with ExitStack() as whole_branches:
            for first in range(0, width, step):
                part = emit_shuffle(builder, range(first, first + step), vector)
                index, rest = (
                    builder.add(flat_index, _INT64(first)),
                    builder.sub(count, _INT64(first)),
                )
                is_whole = builder.icmp_signed(">=", rest, _INT64(step))
                branches = whole_branches.enter_context(builder.if_else(is_whole, likely=True))
                with branches[1], builder.if_then(builder.icmp_signed(">", rest, _INT64(0))):
                    self.write_masked(index, part, rest)
                whole_branches.enter_context(branches[0])
                self.write_masked(index, part, _INT64(step))

    def read_masked(self, flat_index: Any, count: Any) -> Any:
        """At most `count` numbers, padded with zeros to `LANES`."""
        zeros = ir.VectorType(self.element_type, LANES)(None)
        operands = self._get_masked_operands(flat_index, count, zeros)
        return emit_intrinsic_call(self._builder, "masked.load", zeros.type, *operands, zeros)

    def _get_masked_operands(
        self, flat_index: Any, count: Any, vector: Any
    ) -> tuple[Any, Any, Any]:
        """The address, alignment and mask for reading or writing the start of a vector."""
        if vector.type.element != self.element_type:
            raise TypeError("fill takes float64 for states and dense, and uint32 for active.")
        builder, width = self._builder, _INT64(vector.type.count)
        used_count = builder.select(builder.icmp_signed("<", count, width), count, width)
        start = self._get_pointer(flat_index, used_count, vector.type)
        return start, _INT32(self.item_size), _create_mask(builder, used_count, vector)

    def _get_pointer(self, flat_index: Any, count: Any, value_type: Any) -> Any:
        builder = self._builder
        if self._context.enable_boundscheck:
            for end in flat_index, builder.add(flat_index, builder.sub(count, _ONE)):
                cgutils.do_boundscheck(self._context, builder, end, self._array.nitems)
        return builder.bitcast(builder.gep(self._array.data, [flat_index]), value_type.as_pointer())


def _define_intrinsic(get_return_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of a function that emits LLVM code, given its return type's function."""

    def decorate(emit_code: Callable[..., Any]) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                _Matrix(context, builder, numba_type, value)
                if isinstance(numba_type, types.Array)
                else value
                for numba_type, value in zip(signature.args, values, strict=True)
            ]
            return emit_code(builder, *operands)

        @functools.wraps(emit_code)
        def infer_signature(_: Any, *argument_types: Any) -> Any:
            parameter_types = [
                types.intp if isinstance(numba_type, types.Integer) else numba_type
                for numba_type in argument_types
            ]
            return get_return_type(*argument_types)(*parameter_types), generate_code

        return intrinsic(infer_signature)

    return decorate


def _create_mask(builder: Any, count: Any, vector: Any) -> Any:
    """A mask of the vector's lanes below `count`."""
    limit = emit_broadcast(builder, builder.trunc(count, _INT32), vector.type.count)
    return builder.icmp_signed("<", limit.type(list(range(vector.type.count))), limit)


@_define_intrinsic(lambda table, *_: Lanes(LANES, table.dtype))
def load_vector(builder: Any, table: _Matrix, row: Any, column: Any) -> Any:
    """`LANES` numbers from table[row, column] on, continuing into the following rows."""
    return table.read_values(table.get_flat_index(row, column), LANES)


@_define_intrinsic(lambda table, *_: Lanes(WIDE_LANES, table.dtype))
def load_wide(builder: Any, table: _Matrix, row: Any, column: Any) -> Any:
    """table[row, column : column + WIDE_LANES]"""
    return table.read_values(table.get_flat_index(row, column), WIDE_LANES)


@_define_intrinsic(lambda states, *_: Lanes(LANES, states.dtype))
def load_masked(builder: Any, states: _Matrix, row: Any, column: Any, count: Any) -> Any:
    """states[row, column : column + min(count, LANES)], padded with zeros."""
    return states.read_masked(states.get_flat_index(row, column), count)


@_define_intrinsic(lambda states, *_: Lanes(LANES, states.dtype))
def load_column(builder: Any, states: _Matrix, row: Any, column: Any) -> Any:
    """states[row : row + LANES, column], padded with its first number past the last row."""
    first, rows_left = states.get_flat_index(row, column), builder.sub(states.row_count, row)
    vector = cgutils.alloca_once_value(
        builder, emit_broadcast(builder, states.read_values(first), LANES)
    )

    def insert_lane(i: Any) -> None:
        number = states.read_values(states.get_flat_index(i, first))
        builder.store(builder.insert_element(builder.load(vector), number, i), vector)

    is_partial = builder.icmp_signed("<", rows_left, _INT64(LANES))
    with builder.if_else(is_partial, likely=False) as (partial_vector, full_vector):
        with partial_vector, cgutils.for_range(builder, rows_left, start=_ONE) as loop:
            insert_lane(loop.index)
        with full_vector, ExitStack() as else_branches:
            # Loading whole rows from `column` on extends into the row after the last lane.
            has_more = builder.icmp_signed(">", rows_left, _INT64(LANES))
            for width in range(1, _MAX_NARROW_COLUMNS + 1):
                has_width = builder.and_(
                    has_more, builder.icmp_signed("==", states.column_count, _INT64(width))
                )
                then_branch, else_branch = else_branches.enter_context(builder.if_else(has_width))
                with then_branch:
                    rows = states.read_values(first, LANES * width)
                    builder.store(
                        emit_shuffle(builder, range(0, LANES * width, width), rows), vector
                    )
                else_branches.enter_context(else_branch)
            for i in range(1, LANES):
                insert_lane(_INT64(i))
    return builder.load(vector)


@_define_intrinsic(lambda table, *_: Lanes(LANES, table.dtype))
def load_broadcast(builder: Any, table: _Matrix, row: Any, column: Any) -> Any:
    """table[row, column] in every lane."""
    return emit_broadcast(builder, table.read_values(table.get_flat_index(row, column)), LANES)


@_define_intrinsic(lambda table, *_: Lanes(PATCH_SIZE**2, table.dtype))
def load_patch_rows(builder: Any, table: _Matrix, row: Any, column: Any) -> Any:
    """The patch whose every row is table[row, column : column + PATCH_SIZE]."""
    numbers = table.read_values(table.get_flat_index(row, column), PATCH_SIZE)
    return emit_shuffle(builder, [*range(PATCH_SIZE)] * PATCH_SIZE, numbers)


@_define_intrinsic(lambda table, *_: Lanes(PATCH_SIZE**2, table.dtype))
def load_patch_columns(builder: Any, table: _Matrix, row: Any, column: Any) -> Any:
    """The patch whose every column is table[row, column : column + PATCH_SIZE]."""
    first = table.get_flat_index(row, column)
    parts = [
        emit_broadcast(builder, table.read_values(builder.add(first, _INT64(i))), PATCH_SIZE)
        for i in range(PATCH_SIZE)
    ]
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [emit_shuffle(builder, range(2 * a.type.count), a, b) for a, b in pairs]
    return parts[0]


@_define_intrinsic(lambda *_: types.void)
def store_vector(
    builder: Any, matrix: _Matrix, row: Any, column: Any, vector: Any, count: Any
) -> None:
    """Write vector[:count] to the matrix, from [row, column] on."""
    matrix.write_masked(matrix.get_flat_index(row, column), vector, count)


@_define_intrinsic(lambda *_: types.void)
def store_column(builder: Any, matrix: _Matrix, row: Any, column: Any, vector: Any) -> None:
    """Write a vector to a column of the matrix, from `row` up to the last row at most."""
    has_one_column = builder.icmp_signed("==", matrix.column_count, _ONE)
    with builder.if_else(has_one_column) as (single_column, many_columns):
        with single_column:
            matrix.write_masked(row, vector, builder.sub(matrix.row_count, row))
        with many_columns:
            numbers = [emit_shuffle(builder, [i], vector) for i in range(LANES)]
            _write_rows(builder, matrix, row, column, numbers, _ONE)


@_define_intrinsic(lambda *_: types.void)
def store_patch(
    builder: Any, matrix: _Matrix, row: Any, column: Any, patch: Any, count: Any
) -> None:
    """Write patch[:, :count] to the matrix, from [row, column] up to the last row at most."""
    rows = [
        emit_shuffle(builder, range(i, i + PATCH_SIZE), patch)
        for i in range(0, PATCH_SIZE**2, PATCH_SIZE)
    ]
    is_whole = builder.and_(
        builder.icmp_signed(">=", count, _INT64(PATCH_SIZE)),
        builder.icmp_signed(">=", builder.sub(matrix.row_count, row), _INT64(PATCH_SIZE)),
    )
    with builder.if_else(is_whole, likely=True) as (whole_patch, partial_patch):
        with whole_patch:
            for i, vector in enumerate(rows):
                index = matrix.get_flat_index(builder.add(row, _INT64(i)), column)
                matrix.write_masked(index, vector, _INT64(PATCH_SIZE))
        with partial_patch:
            _write_rows(builder, matrix, row, column, rows, count)


def _write_rows(
    builder: Any, matrix: _Matrix, row: Any, column: Any, vectors: list[Any], count: Any
) -> None:
    flat_index, rows_left = matrix.get_flat_index(row, column), builder.sub(matrix.row_count, row)
    for i, vector in enumerate(vectors):
        with builder.if_then(builder.icmp_signed(">", rows_left, _INT64(i)), likely=True):
            matrix.write_masked(flat_index, vector, count)
        flat_index = builder.add(flat_index, matrix.column_count)


@_define_intrinsic(lambda *_: types.intp)
def count_nonzero(builder: Any, vector: Any, count: Any) -> Any:
    """np.count_nonzero(vector[:count])"""
    mask = builder.and_(is_nonzero(builder, vector), _create_mask(builder, count, vector))
    return builder.zext(builder.ctpop(builder.bitcast(mask, ir.IntType(vector.type.count))), _INT64)


@_define_intrinsic(lambda vector: Lanes(vector.width, types.uint32))
def truncate_to_integers(builder: Any, vector: Any) -> Any:
    """Floats from 0 up to 2³¹, rounded down."""
    return builder.fptosi(vector, ir.VectorType(_INT32, vector.type.count))


@_define_intrinsic(lambda vector: vector)
def compute_integer_exp2(builder: Any, exponents: Any) -> Any:
    """2**exponents for integers from −1022 to 1023, and 0 for −1023, by setting exponent bits."""
    bits = ir.VectorType(_INT64, exponents.type.count)
    biased = builder.bitcast(builder.fadd(exponents, exponents.type(2.0**52 + 1023)), bits)
    return builder.bitcast(builder.shl(biased, bits(52)), exponents.type)


@_define_intrinsic(lambda vector, _: vector)
def multiply_high(builder: Any, bits: Any, limits: Any) -> Any:
    """bits * limits >> 32, which maps 32-bit integers uniformly to [0, limits)."""
    wide = ir.VectorType(_INT64, bits.type.count)
    product = builder.mul(builder.zext(bits, wide), builder.zext(limits, wide))
    return builder.trunc(builder.lshr(product, wide(32)), bits.type)


@intrinsic
def allocate_on_stack(typing: Any, row_count: Any, column_count: Any, dtype: Any) -> Any:
    """A matrix on the calling kernel's stack, with no heap allocation and private to the thread."""
    array_type = dtype.instance_type[:, ::1]

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.alloca(context.get_data_type(array_type.dtype), builder.mul(*values[:2]))
        data.align = 64
        return emit_array_view(context, builder, array_type, data, *values[:2])

    return array_type(types.intp, types.intp, dtype), generate_code
