"""The Fourier cosine basis (Sutton and Barto, section 9.5.2)."""

import math
from dataclasses import dataclass, field
from functools import partial, reduce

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
from valuecast.lanes import Number
from valuecast.validation import Floats, Indices, Ints, check_boolean

INVERSE_FACTORIALS = np.array([1 / math.factorial(k) for k in range(22)])


@dataclass(eq=False, repr=False)
class Fourier(Basis):
    """x(s) = cos(π c·s) for every c in {0, ..., `order`}ᵈ, with s scaled to [0, 1] (equation 9.18).

    A state outside the range is clipped to it.

    Args:
        low, high: the range, as a number or one for each dimension.
        order: the highest frequency, in every dimension or in each.
        columns: the columns of the state to read, if not all.
        scale_steps: give each feature the step size α/‖c‖, and the constant one α, as the book
            does after Konidaris, Osentoski and Thomas (2011).
    """

    scale_steps: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if check_boolean(self.scale_steps, "scale_steps"):
            squares = [np.arange(count) ** 2 for count in self._counts if count > 1]
            norms = np.sqrt(reduce(np.add.outer, squares, np.zeros(1))).ravel()
            self.step_scales = 1 / np.maximum(norms, 1)

    def _bind(self) -> BoundKernel:
        return partial(_fill_cosines, self._ranges, self._counts, self._read_width, self._at)


@kernel
def _fill_cosines(
    ranges: Floats,
    counts: Ints,
    read_width: int,
    offset: int,
    states: Floats,
    dense: Floats,
    _: Indices,
) -> int:
    """Start with the multiples of the last dimension's angle, and add each earlier one's.

    Partial sines are stored at the end of the row, until dimension `outermost` overwrites them.
    """
    count, last, outermost = int(counts.prod()), len(counts) - 1, 0
    require_room(states, read_width, dense, offset + count)
    while outermost < last and counts[outermost] == 1:
        outermost += 1
    sine_offset = offset + count - count // counts[outermost]
    rotations = allocate_on_stack(2, LANES, np.float64)
    for first in range(0, len(states), LANES):
        rows, filled = dense[first : first + LANES], counts[last]
        rotation, cos, sin = _compute_cos_sin_pi(load_scaled(states, first, ranges, last)), 1.0, 0.0
        for c in range(filled):
            store_column(rows, 0, offset + c, cos)
            if last > outermost:
                store_column(rows, 0, sine_offset + c, sin)
            cos, sin = _rotate_point(cos, sin, rotation[0], rotation[1])
        for j in range(last - 1, outermost - 1, -1):
            rotation = _compute_cos_sin_pi(load_scaled(states, first, ranges, j))
            store_vector(rotations, 0, 0, rotation[0], LANES)
            store_vector(rotations, 1, 0, rotation[1], LANES)
            for i in range(len(rows)):
                for k in range(0, filled, LANES):
                    cos = load_masked(rows, i, offset + k, filled - k)
                    sin = load_masked(rows, i, sine_offset + k, filled - k)
                    for c in range(1, counts[j]):
                        cos, sin = _rotate_point(cos, sin, rotations[0, i], rotations[1, i])
                        store_vector(rows, i, offset + c * filled + k, cos, filled - k)
                        if j > outermost:
                            store_vector(rows, i, sine_offset + c * filled + k, sin, filled - k)
            filled *= counts[j]
    return count_outside(states, ranges)


@helper
def _rotate_point(
    cos: Number, sin: Number, by_cos: Number, by_sin: Number
) -> tuple[Number, Number]:
    return cos * by_cos - sin * by_sin, sin * by_cos + cos * by_sin


@helper
def _compute_cos_sin_pi(s: Number) -> tuple[Number, Number]:
    """cos πs and sin πs, by Taylor series around s = ½. On [0, 1] it is exact to rounding."""
    angle = math.pi * (0.5 - s)
    square, even, odd = angle * angle, 0.0, 0.0
    for k in range(len(INVERSE_FACTORIALS) - 2, -1, -2):
        even, odd = INVERSE_FACTORIALS[k] - square * even, INVERSE_FACTORIALS[k + 1] - square * odd
    return angle * odd, even
