"""The base class of maps whose `fill` is a single kernel call."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from valuecast.diagnostics import Diagnostic
from valuecast.errors import DataError
from valuecast.features.base import BuiltInMap, Fill
from valuecast.jit import compile_entry_point, helper
from valuecast.lanes import Numbers
from valuecast.validation import Floats, Indices

type BoundKernel = partial[int]

_EXAMPLE_ARRAYS = np.zeros((1, 1)), np.zeros((1, 1)), np.zeros((1, 1), np.uint32)
# A kernel can raise only constants.
_WRONG_SHAPES = Diagnostic(
    t"fill needs arrays that are equally long, and as wide as prepare determined.",
    "fill.wrong_shapes",
)


class Compiled(BuiltInMap):
    """A subclass writes `_bind` in place of `fill`."""

    def fill(self, states: Floats, dense: Floats, active: Indices) -> int:
        return self._kernel(states, dense, active)

    def unchecked_fill(self) -> Fill:
        bound = self._bind()
        return partial(
            compile_entry_point(bound.func, None, *bound.args, *_EXAMPLE_ARRAYS), *bound.args
        )

    def __copy__(self) -> Self:
        duplicate = super().__copy__()
        vars(duplicate).pop("_kernel", None)  # A copy may get other offsets in a block.
        return duplicate

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_kernel", None)
        return state

    @cached_property
    def _kernel(self) -> BoundKernel:
        return self._bind()

    def _bind(self) -> BoundKernel:
        """The kernel with its leading arguments bound. Their types must never vary."""
        raise NotImplementedError


@helper
def require_room(states: Floats, read_width: int, block: Numbers, write_width: int) -> None:
    """Check the array shapes. Every kernel calls this, since a subclass may call `fill`."""
    if states.shape[1] < read_width or block.shape[1] < write_width or len(block) != len(states):
        raise DataError(_WRONG_SHAPES)
