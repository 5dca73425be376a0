"""A perceptron's values for many states: matrix products, a tile of registers at a time.

Learning minimises the latency of one update, and skips zeros. Here each weight that is loaded
serves several states. The summation order is the same in every tile, so a value does not depend on
the other states of the batch.
"""

import math
from typing import NamedTuple

import numpy as np

from valuecast.jit import HAS_AVX512, helper, kernel, ordered_helper
from valuecast.lanes import Number
from valuecast.networks.units import CENTRE, LINEAR, SCALE, apply_activation, apply_layer_norm
from valuecast.networks.vectors import (
    Vectors,
    allocate_registers,
    sum_lanes,
    view_scalars,
)
from valuecast.validation import Floats, Indices, Ints

LANES = 16
TILE_STATES, TILE_LENGTH = (8, 2) if HAS_AVX512 else (6, 1)
"""The shape of the accumulators that fit in the registers: states, and vectors per state."""
type StaticCount = tuple[int, ...]
"""A count as the length of a tuple. That is part of its type, so loops over it are unrolled."""
_STATES, _VECTORS, _ONE, _FOUR = ((0,) * count for count in (TILE_STATES, TILE_LENGTH, 1, 4))
type LayerArrays = tuple[Indices, Vectors, Vectors]
"""For some states: a layer's active inputs, its dense inputs, and a buffer for its units."""
LARGE_LAYER_SIZE = 2**13
"""A layer of more vectors exceeds the cache, so each stripe is first packed into `panel`."""
BATCH_SIZE, LARGE_BATCH_SIZE = 24, 240
"""States per batch: few, to stay in the cache, or enough to amortise the packing."""


class BatchNetwork(NamedTuple):
    """Weights as `perceptron.Network` has them, in vectors of `LANES`, and buffers for a batch."""

    weights: Vectors
    layers: Ints
    """For each layer: its first vector, the vectors in a row, its dense inputs and its width."""
    head_row_length: int
    """The vectors in a row of the head, or 0 if there is no head."""
    head_bias_index: int
    """Which of those starts with the bias."""
    hidden_count: int
    activation: int
    has_layer_norm: bool
    input_scaling: Floats
    output_scaling: Floats
    units: Vectors
    """Two matrices with a row for each state. A layer reads one and writes the other."""
    panel: Vectors
    """A buffer for the weights of one stripe."""
    masks: Vectors
    """For each layer, 1 for units and 0 for padding."""


@kernel
def fill_values(net: BatchNetwork, dense: Floats, active: Indices, values: Floats) -> bool:
    """Returns whether all values are finite."""
    is_finite, batch_size = True, net.units.shape[1]
    for first in range(0, len(values), batch_size):
        stop = min(first + batch_size, len(values))
        sources, targets = net.units[0, : stop - first], net.units[1, : stop - first]
        _scale_inputs(net, dense[first:stop], sources)
        for layer in range(len(net.layers)):
            _forward_layer(net, layer, active[first:stop], sources, targets)
            sources, targets = targets, sources
        is_finite &= _scale_outputs(net, sources, values[first:stop])
    return is_finite


@ordered_helper
def _scale_inputs(net: BatchNetwork, dense: Floats, units: Vectors) -> None:
    for t in range(len(dense)):
        row = view_scalars(units[t])
        for j in range(dense.shape[1]):
            row[j] = (dense[t, j] - net.input_scaling[CENTRE, j]) * net.input_scaling[SCALE, j]


@helper
def _forward_layer(
    net: BatchNetwork, layer: int, active: Indices, sources: Vectors, targets: Vectors
) -> None:
    width, is_hidden = net.layers[layer, 3], layer < net.hidden_count
    activation = net.activation if is_hidden and not net.has_layer_norm else LINEAR
    length, tiled_count = _count_vectors(net, layer), len(targets) - len(targets) % TILE_STATES
    active = active[:, : 0 if layer else active.shape[1]]
    _fill_tiles(net, layer, activation, (active, sources, targets[:tiled_count]), _STATES, _VECTORS)
    remainder = active[tiled_count:], sources[tiled_count:], targets[tiled_count:]
    _fill_tiles(net, layer, activation, remainder, _ONE, _FOUR)
    for t in range(len(targets) if is_hidden and net.has_layer_norm else 0):
        sums = targets[t, :length]
        apply_layer_norm(sums, net.masks[layer], 0, length, width)
        for c in range(length):
            sums[c] = apply_activation(net.activation, sums[c])


@helper
def _count_vectors(net: BatchNetwork, layer: int) -> int:
    return int((net.layers[layer, 3] + LANES - 1) // LANES)


@helper
def _fill_tiles(
    net: BatchNetwork,
    layer: int,
    activation: int,
    arrays: LayerArrays,
    states: StaticCount,
    vectors: StaticCount,
) -> None:
    """Fill a layer with `states` × `vectors` tiles, and the remainder with one-vector tiles."""
    length = _count_vectors(net, layer) if len(arrays[2]) else 0
    tiled_length = length - length % len(vectors)
    for c in range(0, tiled_length, len(vectors)):
        _fill_stripe(net, layer, activation, arrays, c, states, vectors)
    for c in range(tiled_length, length):
        _fill_stripe(net, layer, activation, arrays, c, states, _ONE)


@ordered_helper
def _fill_stripe(
    net: BatchNetwork,
    layer: int,
    activation: int,
    arrays: LayerArrays,
    first: int,
    states: StaticCount,
    vectors: StaticCount,
) -> None:
    """Fill `vectors` vectors of units from index `first`, for `states` states at a time."""
    (active, sources, targets), (start, row, input_count, _) = arrays, net.layers[layer]
    weights, state_count, length = net.weights[start + first :], len(states), len(vectors)
    is_large = input_count * row > LARGE_LAYER_SIZE
    if state_count > 1 and is_large and len(targets) > 4 * BATCH_SIZE and not active.shape[1]:
        for j in range(1 + input_count):
            for c in range(length):
                net.panel[j * length + c] = weights[j * row + c]
        weights, row = net.panel, length
    sums = allocate_registers(weights)
    for tile_start in range(0, len(targets), state_count):
        inputs, units = view_scalars(sources[tile_start:]), targets[tile_start:]
        active_indices = active[tile_start:]
        for c in range(length):
            bias = weights[c]
            for t in range(state_count):
                sums[t * length + c] = bias
        for j in range(input_count):
            for t in range(state_count):
                input_value = inputs[np.uint64(t * sources.shape[1] * LANES + j)]
                for c in range(length):
                    sums[t * length + c] += input_value * weights[np.uint64((1 + j) * row + c)]
        for m in range(active.shape[1]):
            for t in range(state_count):
                offset = (1 + active_indices[t, m]) * row
                for c in range(length):
                    sums[t * length + c] += weights[np.uint64(offset + c)]
        for t in range(state_count):
            for c in range(length):
                units[t, np.uint64(first + c)] = apply_activation(activation, sums[t * length + c])


@ordered_helper
def _scale_outputs(net: BatchNetwork, units: Vectors, values: Floats) -> bool:
    is_finite, length = True, _count_vectors(net, len(net.layers) - 1)
    for k in range(values.shape[1] if net.head_row_length else 0):
        weights = net.weights[k * net.head_row_length :]
        bias = view_scalars(weights)[LANES * net.head_bias_index]
        centre, scale = net.output_scaling[CENTRE, k], net.output_scaling[SCALE, k]
        for t in range(len(values)):
            weighted_sum: Number = 0.0
            for c in range(length):
                weighted_sum += weights[c] * units[t, c]
            values[t, k] = value = centre + scale * (sum_lanes(weighted_sum) + bias)
            is_finite &= math.isfinite(value)
    for t in range(0 if net.head_row_length else len(values)):
        row = view_scalars(units[t])
        for k in range(values.shape[1]):
            value = net.output_scaling[CENTRE, k] + net.output_scaling[SCALE, k] * row[k]
            values[t, k] = value
            is_finite &= math.isfinite(value)
    return is_finite
