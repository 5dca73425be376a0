"""The polynomial basis (Sutton and Barto, section 9.5.1)."""

from functools import partial

import numpy as np

from valuecast.features.compiled import BoundKernel, require_room
from valuecast.features.internal.basis import Basis, load_scaled
from valuecast.features.kernels.vectors import (
    LANES,
    allocate_on_stack,
    load_masked,
    store_column,
    store_vector,
)
from valuecast.features.ranges import count_outside
from valuecast.jit import helper, kernel
from valuecast.validation import Floats, Indices, Ints


class Polynomial(Basis):
    """x(s) = ∏ⱼ sⱼ^cⱼ for every c in {0, ..., `order`}ᵈ, with s scaled to [0, 1] (equation 9.17).

    A state outside the range is clipped to it.

    Args:
        low, high: the range, as a number or one for each dimension.
        order: the highest power, in every dimension or in each.
        columns: the columns of the state to read, if not all.
    """

    def _bind(self) -> BoundKernel:
        return partial(_fill_monomials, self._ranges, self._counts, self._read_width, self._at)


@kernel
def _fill_monomials(
    ranges: Floats,
    counts: Ints,
    read_width: int,
    offset: int,
    states: Floats,
    dense: Floats,
    _: Indices,
) -> int:
    """Start with the last dimension's powers. Each earlier one multiplies the partial products."""
    require_room(states, read_width, dense, offset + int(counts.prod()))
    last = len(counts) - 1
    factors = allocate_on_stack(last, LANES, np.float64)
    for first in range(0, len(states), LANES):
        rows = dense[first : first + LANES]
        s, power = load_scaled(states, first, ranges, last), 1.0
        for c in range(counts[last]):
            store_column(rows, 0, offset + c, power)
            power *= s
        for j in range(last):
            store_vector(factors, j, 0, load_scaled(states, first, ranges, j), LANES)
        for i in range(len(rows)):
            filled = counts[last]
            for j in range(last - 1, -1, -1):
                _repeat_scaled(rows, i, offset, filled, counts[j], factors[j, i])
                filled *= counts[j]
    return count_outside(states, ranges)


@helper
def _repeat_scaled(rows: Floats, i: int, offset: int, length: int, count: int, s: float) -> None:
    """Extend the run at [i, offset] to `count` runs, each s times the previous one."""
    if length <= LANES < length * count:  # A short run can stay in registers.
        run = load_masked(rows, i, offset, length)
        for c in range(1, count):
            run *= s
            store_vector(rows, i, offset + c * length, run, length)
    else:
        for c in range(1, count):
            source, target = rows[i, offset + (c - 1) * length :], rows[i, offset + c * length :]
            for k in range(length):
                target[k] = source[k] * s
