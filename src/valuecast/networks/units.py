"""Activations and layer normalisation, shared by learning and prediction."""

from typing import Any

import numpy as np

from valuecast.jit import compact_helper, helper, ordered_helper
from valuecast.lanes import Number
from valuecast.networks.vectors import Vectors, sum_lanes

LINEAR, RELU, TANH = range(3)
CENTRE, SCALE = range(2)
EPSILON = 1e-5


@helper
def apply_activation(activation: int, x: Number) -> Number:
    if activation == RELU:
        return max(x, 0.0)
    return _compute_tanh(x) if activation == TANH else x


@ordered_helper
def _compute_tanh(x: Number) -> Number:
    """Lambert's continued fraction gives tanh(x/2) as p/q, and doubling shrinks its error."""
    half = 0.5 * min(max(x, -9.0), 9.0)
    square = half * half
    p = half * (135135 + square * (17325 + square * (378 + square)))
    q = 135135 + square * (62370 + square * (3150 + square * 28))
    return 2 * p * q / (p * p + q * q)


@compact_helper
def compute_dot_product(a: Vectors, b: Vectors, start: int, stop: int) -> Any:
    products: Number = 0.0
    for c in range(start, stop):
        products += a[c] * b[c]
    return sum_lanes(products)


@compact_helper
def apply_layer_norm(sums: Vectors, masks: Vectors, start: int, stop: int, width: int) -> float:
    """Standardise the `width` sums whose mask is 1, in place. Returns the divisor."""
    mean = compute_dot_product(sums, masks, start, stop) / width
    for c in range(start, stop):
        sums[c] -= mean * masks[c]
    std = np.sqrt(compute_dot_product(sums, sums, start, stop) / width + EPSILON)
    for c in range(start, stop):
        sums[c] *= 1 / std
    return float(std)
