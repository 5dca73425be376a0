"""Hints that let the compiler shorten a rule's loop. Only kernels can call these intrinsics."""
# mypy: allow-untyped-decorators

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from valuecast.lanes import emit_array_view


@intrinsic(prefer_literal=True)
def fix_column_count(typing: Any, fields: Any, name: Any, column_count: Any) -> Any:
    """A copy of the named tuple `fields` whose matrix `name` has a constant `column_count`."""
    index = fields.fields.index(name.literal_value)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = fields[index]
        matrix = context.make_array(kind)(context, builder, builder.extract_value(values[0], index))
        shape = builder.extract_value(matrix.shape, 0), values[2]
        view = emit_array_view(context, builder, kind, matrix.data, *shape)
        return builder.insert_value(values[0], view, index)

    return fields(fields, name, types.intp), generate_code


@intrinsic
def is_rarely_true(typing: Any, condition: Any) -> Any:
    """`condition`, for an `if` whose body should not compete for registers with the loop."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = cgutils.bool_t
        function_type = ir.FunctionType(kind, [kind, kind])
        expect = builder.module.declare_intrinsic("llvm.expect", [kind], function_type)
        return builder.call(expect, [values[0], cgutils.false_bit])

    return types.boolean(types.boolean), generate_code
