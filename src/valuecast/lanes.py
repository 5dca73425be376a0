"""Several numbers side by side in the processor's vector registers.

An update rule is written once, on plain numbers. Given a `LaneArray`, Numba compiles the same
rule on `Lanes`: a number for each of several predictions, with arithmetic applied lane by lane.
K predictions are thus K separate fits that share their features and their instructions.
Networks put a layer's units in the lanes instead, and feature maps their states or tilings.
"""
# mypy: allow-subclassing-any, allow-untyped-decorators

import math
import operator
from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate
from typing import Any
from zlib import crc32

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    typeof_impl,
)
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from valuecast.validation import Floats

type Number = Any
"""In a kernel: a float for one prediction, or `Lanes` for several."""
type Numbers = NDArray[Any]


class Panels:
    """The layout of K predictions in `count` panels of `width` lanes, the last one padded."""

    def __init__(self, n_predictions: int, width: int | None = None) -> None:
        self.width = width or next((w for w in (1, 4, 8) if w >= n_predictions), 16)
        self.count = -(-n_predictions // self.width)
        self.n_predictions = n_predictions

    def zeros(self, *shape: int) -> Floats:
        """An array with a last axis for the lanes."""
        return np.zeros((*shape, 1)) if self.width == 1 else aligned_zeros(*shape, self.width)

    def for_kernel(self, array: Floats) -> Numbers:
        """A view of the same memory whose elements span the last axis."""
        if self.width == 1:
            return array[..., 0]
        return self.columns(array)[..., 0]

    def columns(self, matrix: Floats) -> Numbers:
        """A kernel's view of a matrix with a column for each lane of each panel."""
        return matrix if self.width == 1 else as_lanes(matrix, self.width)

    def create_records(self, layout: type) -> RecordArray:
        """A zeroed record for each panel, with the fields that the class `layout` annotates."""
        dtype = _create_record_dtype(layout, self.width)
        memory = self.zeros(self.count, dtype.itemsize // (8 * self.width))
        return np.ndarray.__new__(RecordArray, self.count, dtype, memory)

    def distribute(self, values: Floats) -> Floats:
        """From (..., K) to (panel, ..., lane). It is a view if no lane is padding."""
        padded = values
        if values.shape[-1] != self.count * self.width:
            padded = np.zeros((*values.shape[:-1], self.count * self.width))
            padded[..., : self.n_predictions] = values
        split = padded.reshape(*values.shape[:-1], self.count, self.width)
        return split.transpose(-2, *range(split.ndim - 2), -1)

    def gather(self, distributed: Floats) -> Floats:
        """From (panel, ..., lane) to (..., K)."""
        shape = (*distributed.shape[1:-1], self.count * self.width)
        return distributed.transpose(*range(1, distributed.ndim - 1), 0, -1).reshape(shape)[
            ..., : self.n_predictions
        ]


def aligned_zeros(*shape: int, dtype: Any = np.float64) -> Numbers:
    """An array that starts on a cache line's boundary."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    offset = -buffer.ctypes.data % 64
    return np.ndarray(shape, dtype, buffer, offset)


def as_lanes(array: Numbers, width: int) -> Numbers:
    """A kernel's view of the same memory, with the last axis in `Lanes` of so many floats."""
    return array.view(_create_lane_dtype(array.dtype, width)).view(LaneArray)


class LaneArray(np.ndarray[Any, Any]):
    """An array of fixed-size records, which kernels see as `Lanes`."""


class RecordArray(np.ndarray[Any, Any]):
    """A structured array whose float fields kernels see as `Number`s."""


def index_number_fields(layout: type, prefix: str = "", start: int = 0) -> dict[str, int]:
    """By path, such as "trace.scale", the index of each `Number` in a record viewed as an array."""
    fields: Any = _create_record_dtype(layout, 1).fields
    indices = {}
    for name, kind in layout.__annotations__.items():
        index = start + fields[name][1] // 8
        if kind is Number:
            indices[prefix + name] = index
        elif kind is not int:
            indices |= index_number_fields(kind, f"{prefix}{name}.", index)
    return indices


@cache
def _create_record_dtype(layout: type, width: int) -> np.dtype[Any]:
    """An integer is padded to the size of a `Number`, so that all lanes stay aligned."""
    scalar_types = {Number: np.dtype((np.float64, (width,))), int: np.dtype(np.int64)}
    fields = {
        name: scalar_types[kind] if kind in scalar_types else _create_record_dtype(kind, width)
        for name, kind in layout.__annotations__.items()
    }
    sizes = (max(dtype.itemsize, 8 * width) for dtype in fields.values())
    *offsets, size = accumulate(sizes, initial=0)
    return np.dtype(
        {"names": [*fields], "formats": [*fields.values()], "offsets": offsets, "itemsize": size}
    )


@cache
def _create_lane_dtype(number: np.dtype[Any], width: int) -> np.dtype[Any]:
    return np.dtype([("lanes", number, (width,))])


class Lanes(types.Type):
    """Numba's type for `width` floats or unsigned numbers. A plain number fills every lane."""

    def __init__(self, width: int, number: Any) -> None:
        self.width, self.number = width, number
        super().__init__(f"Lanes({width} x {number})")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number | types.Boolean) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.can_convert_from(context, other) else None


@register_model(Lanes)
class _Vector(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager[lanes.number].get_value_type(), lanes.width)
        )


@typeof_impl.register(LaneArray)
def _typeof_lanes(array: LaneArray, context: Any) -> Any:
    field = array.dtype[0]
    return types.Array(
        Lanes(field.shape[0], from_dtype(field.base)), array.ndim, "C", aligned=False
    )


class _LaneRecord(types.Record):
    """Numba's record type, with `Lanes` allowed as fields."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype((np.void, self.size))

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        """Numba's default differs between processes, so cached symbols could collide."""
        return "LaneRecord", (crc32(self.name.encode()),)


register_model(_LaneRecord)(models.RecordModel)


@typeof_impl.register(RecordArray)
def _typeof_records(array: RecordArray, context: Any) -> Any:
    return types.Array(_convert_field_type(array.dtype), array.ndim, "C")


@cache
def _convert_field_type(dtype: np.dtype[Any]) -> Any:
    if dtype.fields:
        fields = [
            (name, {"type": _convert_field_type(field[0]), "offset": field[1]})
            for name, field in dtype.fields.items()
        ]
        return _LaneRecord(fields, dtype.itemsize, aligned=False)
    width, number = math.prod(dtype.shape), from_dtype(dtype.base)
    return Lanes(width, number) if width > 1 else number


@intrinsic
def load_record(typing: Any, records: Any, k: Any) -> Any:
    """records[k], to be passed to `store_record` after any change.

    A record of plain numbers is copied to the stack. No array can alias that copy, so the compiler
    keeps its fields in registers. Fields of `Lanes` would not fit, and are changed in place.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record = context.get_function(operator.getitem, signature)(builder, values)
        if _has_lanes(records.dtype):
            return record
        duplicate = cgutils.alloca_once(builder, record.type.pointee)
        duplicate.align = 8
        _emit_record_copy(builder, records.dtype, record, duplicate)
        return duplicate

    return records.dtype(records, types.intp), generate_code


@intrinsic
def store_record(typing: Any, records: Any, k: Any, record: Any) -> Any:
    """records[k] = record, for a result of `load_record`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if not _has_lanes(record):
            get_item = context.get_function(operator.getitem, record(records, types.intp))
            _emit_record_copy(builder, record, values[2], get_item(builder, values[:2]))

    return types.void(records, types.intp, record), generate_code


def _has_lanes(kind: Any) -> bool:
    if isinstance(kind, types.Record):
        return any(_has_lanes(field_type) for _, field_type in kind.members)
    return isinstance(kind, Lanes)


def _emit_record_copy(builder: Any, kind: Any, source: Any, target: Any) -> None:
    cgutils.raw_memcpy(builder, target, source, cgutils.intp_t(kind.size), 1)


@lower_cast(types.Number, Lanes)
@lower_cast(types.Boolean, Lanes)
def _cast_to_lanes(context: Any, builder: Any, source: Any, lanes: Lanes, value: Any) -> Any:
    return emit_broadcast(builder, context.cast(builder, value, source, lanes.number), lanes.width)


def emit_broadcast(builder: Any, number: Any, width: int) -> Any:
    """Emits a vector with this number in every lane."""
    empty = ir.VectorType(number.type, width)(ir.Undefined)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), width)(None))


def emit_shuffle(builder: Any, lanes: Iterable[int], first: Any, second: Any = None) -> Any:
    """Emits the given lanes of `first`, or of `first` and `second` concatenated."""
    numbers = list(lanes)
    return builder.shuffle_vector(
        first, second or first, ir.VectorType(ir.IntType(32), len(numbers))(numbers)
    )


def emit_intrinsic_call(builder: Any, name: str, return_type: Any, *operands: Any) -> Any:
    """Emits a call to one of LLVM's intrinsics, whose full name has its operands' types."""
    kinds = [operand.type for operand in operands]
    vector = next(kind for kind in [return_type, *kinds] if isinstance(kind, ir.VectorType))
    pointer = ".p0" if any(kind.is_pointer for kind in kinds) else ""
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}{pointer}"
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(return_type, kinds), name
    )
    return builder.call(function, operands)


def emit_array_view(context: Any, builder: Any, kind: Any, address: Any, *shape: Any) -> Any:
    """Emits a C-contiguous array of this kind and shape, over memory that it does not own."""
    array = context.make_array(kind)(context, builder)
    size = shape[0].type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [*accumulate(shape[:0:-1], builder.mul, initial=size)][::-1]
    data = builder.bitcast(address, array.data.type)
    return populate_array(array, data, list(shape), strides, size, meminfo=None)._getvalue()


def _register_operation(function: Any, emit: Callable[..., Any], return_type: Any = None) -> None:
    """Register a function of `Lanes` with Numba, from the instructions that `emit` builds."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, operands: Any, keywords: Any) -> Any:
            lanes = self.context.unify_types(*operands) if operands else None
            return (
                (return_type or lanes)(*[lanes] * len(operands))
                if isinstance(lanes, Lanes)
                else None
            )

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, *[Lanes] * (emit.__code__.co_argcount - 1))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *values)


def _is_integer(a: Any) -> bool:
    return isinstance(a.type.element, ir.IntType)


def _create_arithmetic_emitter(
    float_instruction: str, integer_instruction: str
) -> Callable[..., Any]:
    """One of two instructions, for floats or for unsigned numbers."""
    return lambda builder, a, b: getattr(
        builder, integer_instruction if _is_integer(a) else float_instruction
    )(a, b)


def _emit_greater(builder: Any, a: Any, b: Any) -> Any:
    """1 in each lane where a > b, and 0 elsewhere."""
    if _is_integer(a):
        return builder.zext(builder.icmp_unsigned(">", a, b), a.type)
    return builder.select(builder.fcmp_ordered(">", a, b), a.type(1.0), a.type(0.0))


def _emit_extremum(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    """Without the fence, `x = max(x, y)` becomes a masked store, which is slow on AMD CPUs."""
    extremum = builder.select(builder.fcmp_ordered(comparison, b, a), b, a)
    return emit_intrinsic_call(builder, "arithmetic.fence", a.type, extremum)


def is_nonzero(builder: Any, a: Any) -> Any:
    """Emits a vector of flags, one for each lane."""
    return (builder.icmp_unsigned if _is_integer(a) else builder.fcmp_unordered)(
        "!=", a, a.type(None)
    )


def _emit_any(builder: Any, a: Any) -> Any:
    """As a condition, lanes are true if any of them is."""
    bits = builder.bitcast(is_nonzero(builder, a), ir.IntType(a.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


_OPERATIONS: dict[tuple[Any, ...], Callable[..., Any]] = {
    (operator.add, operator.iadd): _create_arithmetic_emitter("fadd", "add"),
    (operator.sub, operator.isub): _create_arithmetic_emitter("fsub", "sub"),
    (operator.mul, operator.imul): _create_arithmetic_emitter("fmul", "mul"),
    (operator.gt,): _emit_greater,
    (operator.lt,): lambda builder, a, b: _emit_greater(builder, b, a),
    (np.where,): lambda builder, flags, a, b: builder.select(is_nonzero(builder, flags), a, b),
    # For floats only.
    (operator.truediv, operator.itruediv): lambda builder, a, b: builder.fdiv(a, b),
    (operator.neg,): lambda builder, a: builder.fneg(a),
    (max,): lambda builder, a, b: _emit_extremum(builder, ">", a, b),
    (min,): lambda builder, a, b: _emit_extremum(builder, "<", a, b),
    (abs,): lambda builder, a: emit_intrinsic_call(builder, "fabs", a.type, a),
    (math.sqrt,): lambda builder, a: emit_intrinsic_call(builder, "sqrt", a.type, a),
    (np.floor,): lambda builder, a: emit_intrinsic_call(builder, "floor", a.type, a),
    # For unsigned numbers only.
    (operator.xor,): lambda builder, a, b: builder.xor(a, b),
    (operator.rshift,): lambda builder, a, b: builder.lshr(a, b),
}
for _names, _emit in _OPERATIONS.items():
    for _name in _names:
        _register_operation(_name, _emit)
_register_operation(bool, _emit_any, return_type=types.boolean)
