"""Reading and writing the entries that a row of active indices selects, as kernel intrinsics.

A row has a few indices, whose count is known only at run time. The compiler's own unrolling costs
more than such a loop does. So these emit a loop over groups of eight, and then a test for each
smaller power of two, which the CPU predicts.
"""
# mypy: allow-untyped-decorators

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from valuecast.lanes import Lanes, emit_broadcast, emit_intrinsic_call

_GROUP_SIZE = 8
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_ORDERED = ("contract",)
"""Numba lets the compiler reorder any floating-point instruction that has no flag."""


class _Row:
    """Row t of the matrix of active indices, in generated code."""

    def __init__(self, context: Any, builder: Any, matrix_type: Any, matrix: Any, t: Any) -> None:
        assert matrix_type.layout == "C"
        self._context, self._builder = context, builder
        array = context.make_array(matrix_type)(context, builder, matrix)
        row_count, self.length = cgutils.unpack_tuple(builder, array.shape, 2)
        self._check_bounds(t, row_count)
        self._start = builder.gep(array.data, [builder.mul(t, self.length)])

    def emit_groups(self, max_size: int, emit_group: Callable[[Any, int], None]) -> None:
        """Cover the row with groups. `emit_group` takes a group's first column and its size."""
        with self.emit_general_case(max_size, lambda: emit_group(_INT64(0), max_size)):
            with self.emit_loop(max_size) as column:
                emit_group(column, max_size)
            for size in (size for size in (4, 2, 1) if size < max_size):
                with self.emit_if_bits(size):
                    emit_group(self._builder.and_(self.length, _INT64(-2 * size)), size)

    @contextmanager
    def emit_general_case(self, size: int, emit_single_group: Callable[[], None]) -> Iterator[None]:
        """A block for any row but a single group of eight, which is the default of `Tiles`."""
        if size != _GROUP_SIZE:
            yield
            return
        is_single_group = self._builder.icmp_unsigned("==", self.length, _INT64(size))
        with self._builder.if_else(is_single_group) as (single_group, general_case):
            with single_group:
                emit_single_group()
            with general_case:
                yield

    @contextmanager
    def emit_loop(self, size: int) -> Iterator[Any]:
        """A loop over the first columns of the whole groups of `size`. It is never unrolled."""
        builder = self._builder
        stop, entry = builder.and_(self.length, _INT64(-size)), builder.block
        body, end = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(builder.icmp_unsigned("!=", stop, _INT64(0)), body, end)
        builder.position_at_end(body)
        column = builder.phi(_INT64)
        yield column
        next_column = builder.add(column, _INT64(size))
        column.add_incoming(_INT64(0), entry)
        column.add_incoming(next_column, builder.block)
        branch = builder.cbranch(builder.icmp_unsigned("!=", next_column, stop), body, end)
        branch.set_metadata("llvm.loop", _create_loop_metadata(builder.module))
        builder.position_at_end(end)

    def emit_if_bits(self, bits: int) -> Any:
        """A block that runs if the row's length has any of these `bits`."""
        builder = self._builder
        masked_length = builder.and_(self.length, _INT64(bits))
        return builder.if_then(builder.icmp_unsigned("!=", masked_length, _INT64(0)))

    def get_pointer(self, column: Any, count: int) -> Any:
        """The address of `count` indices, as a vector."""
        pointer = self._builder.gep(self._start, [column])
        return self._builder.bitcast(pointer, ir.VectorType(_INT32, count).as_pointer())

    def locate_entries(self, arrays: list[Any], column: Any, size: int) -> Iterator[list[Any]]:
        """For each index of a group, the address of its entry in each of `arrays`."""
        builder = self._builder
        for m in range(size):
            pointer = builder.gep(self._start, [builder.add(column, _INT64(m))])
            # LLVM would replace a plain load by a slower extraction from an earlier vector load.
            index = builder.zext(builder.load_atomic(pointer, "unordered", align=4), _INT64)
            for array in arrays:
                self._check_bounds(index, array.nitems)
            yield [builder.gep(array.data, [index]) for array in arrays]

    def _check_bounds(self, index: Any, length: Any) -> None:
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(self._context, self._builder, index, length)


def _create_loop_metadata(module: Any) -> Any:
    options = ["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", _INT32(1)]
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = node, *map(module.add_metadata, options)  # LLVM requires the self-reference.
    return node


def _emit_prefetch(builder: Any, address: Any) -> None:
    """Request this address, which need not exist, for reading, into every level of the cache."""
    operands = [builder.bitcast(address, cgutils.voidptr_t), *map(_INT32, (0, 3, 1))]
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands)


def _unpack_arrays(context: Any, builder: Any, tuple_type: Any, value: Any) -> list[Any]:
    assert tuple_type.dtype.layout == "C"
    array_type = context.make_array(tuple_type.dtype)
    return [array_type(context, builder, item) for item in cgutils.unpack_tuple(builder, value)]


@intrinsic
def sum_entries(typing: Any, vectors: Any, active: Any, t: Any) -> Any:
    """vector[active[t]].sum() for each of a tuple of `vectors`. A group is summed as a tree."""
    number = vectors.dtype.dtype
    result_type = types.UniTuple(number, len(vectors))

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = _unpack_arrays(context, builder, vectors, values[0])
        row = _Row(context, builder, active, *values[1:])
        zero = context.get_value_type(number)(-0.0)  # Unlike 0, adding it compiles away.
        totals = [cgutils.alloca_once_value(builder, zero) for _ in arrays]

        def add_group(column: Any, size: int) -> None:
            entries = zip(*row.locate_entries(arrays, column, size), strict=True)
            for total, pointers in zip(totals, entries, strict=True):
                terms = [builder.load(pointer, align=8) for pointer in pointers]
                while len(terms) > 1:
                    terms = [*terms[2:], builder.fadd(*terms[:2], flags=_ORDERED)]
                builder.store(builder.fadd(builder.load(total), *terms, flags=_ORDERED), total)

        row.emit_groups(2 if isinstance(number, Lanes) else _GROUP_SIZE, add_group)
        return context.make_tuple(builder, result_type, [*map(builder.load, totals)])

    return result_type(vectors, active, types.intp), generate_code


@intrinsic
def add_to_entries(typing: Any, vectors: Any, active: Any, t: Any, amounts: Any) -> Any:
    """vector[active[t]] += amount for each of the tuples `vectors` and `amounts`."""
    number = vectors.dtype.dtype

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = _unpack_arrays(context, builder, vectors, values[0])
        row = _Row(context, builder, active, *values[1:3])
        terms = [
            context.cast(builder, term, term_type, number)
            for term, term_type in zip(
                cgutils.unpack_tuple(builder, values[3]), amounts, strict=True
            )
        ]

        def update_group(column: Any, size: int) -> None:
            for pointers in row.locate_entries(arrays, column, size):
                for pointer, term in zip(pointers, terms, strict=True):
                    total = builder.fadd(builder.load(pointer, align=8), term, flags=("nsz",))
                    builder.store(total, pointer, align=8)

        row.emit_groups(1 if isinstance(number, Lanes) else _GROUP_SIZE, update_group)

    return types.void(vectors, active, types.intp, amounts), generate_code


@intrinsic
def prefetch_entries(typing: Any, vectors: Any, active: Any, t: Any) -> Any:
    """Prefetch vector[active[t]] for each of a tuple of `vectors`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = _unpack_arrays(context, builder, vectors, values[0])
        row = _Row(context, builder, active, *values[1:])
        with row.emit_loop(1) as column:
            for pointer in next(row.locate_entries(arrays, column, 1)):
                _emit_prefetch(builder, pointer)

    return types.void(vectors, active, types.intp), generate_code


@intrinsic
def prefetch_lanes(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Prefetch matrix[row, column], which may be out of bounds, if the entries are `Lanes`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array = context.make_array(matrix)(context, builder, values[0])
        entry = cgutils.get_item_pointer(context, builder, matrix, array, values[1:])
        for offset in range(0, 8 * getattr(matrix.dtype, "width", 0), 64):
            _emit_prefetch(builder, cgutils.pointer_add(builder, entry, offset))

    return types.void(matrix, types.intp, types.intp), generate_code


@intrinsic
def count_equal_indices(typing: Any, active: Any, t: Any, other_t: Any) -> Any:
    """np.count_nonzero(active[t] == active[other_t])"""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [_Row(context, builder, active, values[0], row_index) for row_index in values[1:]]
        length, total = rows[0].length, cgutils.alloca_once_value(builder, _INT32(0))
        zeros = ir.VectorType(_INT32, _GROUP_SIZE)(None)

        def add_matches(is_equal: Any) -> None:
            bits = builder.zext(builder.bitcast(is_equal, ir.IntType(_GROUP_SIZE)), _INT32)
            builder.store(builder.add(builder.load(total), builder.ctpop(bits)), total)

        def compare_group(column: Any) -> None:
            pointers = (row.get_pointer(column, _GROUP_SIZE) for row in rows)
            add_matches(builder.icmp_unsigned("==", *(builder.load(p, align=4) for p in pointers)))

        with rows[0].emit_general_case(_GROUP_SIZE, lambda: compare_group(_INT64(0))):
            with rows[0].emit_loop(_GROUP_SIZE) as column:
                compare_group(column)
            column = builder.and_(length, _INT64(-_GROUP_SIZE))
            remainder = builder.trunc(builder.sub(length, column), _INT32)
            limits = emit_broadcast(builder, remainder, _GROUP_SIZE)
            mask = builder.icmp_signed("<", zeros.type([*range(_GROUP_SIZE)]), limits)
            groups = (
                emit_intrinsic_call(builder, "masked.load", zeros.type, p, _INT32(4), mask, zeros)
                for p in (row.get_pointer(column, _GROUP_SIZE) for row in rows)
            )
            add_matches(builder.and_(mask, builder.icmp_unsigned("==", *groups)))
        return builder.load(total)

    return types.int32(active, types.intp, types.intp), generate_code
