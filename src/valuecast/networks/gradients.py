"""A perceptron's backward pass, over the rows that its forward pass visited."""

import numpy as np

from valuecast.jit import compact_helper, compact_kernel, helper, unsigned
from valuecast.lanes import Number
from valuecast.networks.perceptron import (
    LayerRecord,
    Network,
    get_head_shape,
    has_head,
    run_forward_pass,
)
from valuecast.networks.units import RELU, TANH, compute_dot_product
from valuecast.networks.vectors import (
    REGISTER_LANES,
    Singles,
    Vectors,
    get_lane_count,
    sum_four_vectors,
    view_registers,
    view_scalars,
)
from valuecast.validation import Floats, Indices


@compact_helper
def run_backward_pass(
    net: Network, cotangent: Floats, target: Vectors | None, amount: float
) -> None:
    """Fill `net.deltas` for the dot product of `cotangent` and the current unscaled outputs.

    Given a `target`, this also does the work of `add_gradient`, and reads each weight only once.
    """
    start, length = get_head_shape(net)
    for c in range(length - unsigned(1) if has_head(net) else unsigned(0)):
        delta: Number = 0.0
        for k in range(unsigned(len(cotangent))):
            delta += cotangent[k] * net.weights[k * length + c]
        net.deltas[start + c] = delta
    if not has_head(net):
        _copy_numbers(cotangent, view_scalars(net.deltas[start:]))
    for depth in range(len(net.layers) - 1, -1, -1):
        layer = net.layers[unsigned(depth)]
        _backpropagate_activation(net, layer)
        if depth:
            _sweep_rows(net, layer, view_scalars(net.deltas), target, amount)
    if target is not None:
        _add_feature_gradient(net, target, amount)
        _add_head_gradient(net, cotangent, target, amount)


@helper
def _copy_numbers(source: Floats, target: Singles) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@compact_helper
def _backpropagate_activation(net: Network, layer: LayerRecord) -> None:
    deltas, start, stop = net.deltas, unsigned(layer.start), unsigned(layer.stop)
    for c in range(start, stop):
        if layer.activation == RELU:
            deltas[c] *= net.units[c] > 0
        elif layer.activation == TANH:
            deltas[c] *= 1 - net.units[c] * net.units[c]
    if net.has_layer_norm and layer.activation:
        mean = compute_dot_product(deltas, net.masks, start, stop) / layer.width
        projection = compute_dot_product(deltas, net.z_scores, start, stop) / layer.width
        for c in range(start, stop):
            residual = deltas[c] - mean * net.masks[c] - projection * net.z_scores[c]
            deltas[c] = residual * (1 / layer.std)


@compact_helper
def _sweep_rows(
    net: Network,
    layer: LayerRecord,
    input_deltas: Singles | None,
    target: Vectors | None,
    amount: float,
) -> None:
    """Fill `input_deltas`, add the layer's gradient to `target`, or both.

    Four rows at a time give the processor four independent sums. An input that is no entry keeps
    a stale delta, which the derivative of its ReLU removes.
    """
    weights, deltas = view_registers(net.weights), view_registers(net.deltas)
    ratio = unsigned(get_lane_count(net.weights) // REGISTER_LANES)
    length = unsigned((layer.width + REGISTER_LANES - 1) // REGISTER_LANES)
    start, factor = ratio * layer.start, np.float32(amount) * layer.gain
    for block in range(unsigned((layer.current_stop - layer.entry_start + 3) >> 2)):
        u0, r0, x0 = _get_entry(net, layer.entry_start + 4 * block, ratio, factor)
        u1, r1, x1 = _get_entry(net, layer.entry_start + 4 * block + 1, ratio, factor)
        u2, r2, x2 = _get_entry(net, layer.entry_start + 4 * block + 2, ratio, factor)
        u3, r3, x3 = _get_entry(net, layer.entry_start + 4 * block + 3, ratio, factor)
        s0: Number = 0.0
        s1 = s2 = s3 = s0
        for c in range(length):
            delta, i0, i1, i2, i3 = deltas[start + c], r0 + c, r1 + c, r2 + c, r3 + c
            s0, s1 = s0 + weights[i0] * delta, s1 + weights[i1] * delta
            s2, s3 = s2 + weights[i2] * delta, s3 + weights[i3] * delta
            if target is not None:
                out = view_registers(target)
                # All loads come first: a load stalls behind a store at the same page offset.
                w0, w1, w2, w3 = out[i0], out[i1], out[i2], out[i3]
                out[i0], out[i1] = w0 + x0 * delta, w1 + x1 * delta
                out[i2], out[i3] = w2 + x2 * delta, w3 + x3 * delta
        if input_deltas is not None:
            sums = sum_four_vectors(s0, s1, s2, s3)
            input_deltas[u0], input_deltas[u1], input_deltas[u2], input_deltas[u3] = sums


@compact_helper
def _get_entry(net: Network, index: int, ratio: int, factor: float) -> tuple[int, int, float]:
    """An entry's unit, `ratio` times the index of its row, and `factor` times its value."""
    unit = net.entries[unsigned(index)]
    return unit, ratio * net.unit_rows[unit], factor * view_scalars(net.units)[unit]


@compact_helper
def add_gradient(net: Network, cotangent: Floats, target: Vectors, amount: float) -> None:
    """target += amount · the gradient of the last backward pass, with each layer's gain."""
    _add_feature_gradient(net, target, amount)
    for depth in range(1, len(net.layers)):
        _sweep_rows(net, net.layers[depth], None, target, amount)
    _add_head_gradient(net, cotangent, target, amount)


@compact_helper
def _add_feature_gradient(net: Network, target: Vectors, amount: float) -> None:
    """One row at a time, since a feature may be active twice."""
    layer = net.layers[0]
    start, length = unsigned(layer.start), unsigned(layer.length)
    factor = np.float32(amount) * layer.gain
    for m in range(layer.current_stop):
        _, row, step = _get_entry(net, m, unsigned(1), factor)
        for c in range(length):
            target[row + c] += step * net.deltas[start + c]


@compact_helper
def _add_head_gradient(net: Network, cotangent: Floats, target: Vectors, amount: float) -> None:
    start, length = get_head_shape(net)
    for k in range(unsigned(len(cotangent) if has_head(net) else 0)):
        step = amount * net.head_gain * cotangent[k]
        for c in range(length if step else unsigned(0)):
            target[k * length + c] += step * net.units[start + c]


@compact_helper
def compute_squared_norm(net: Network) -> float:
    """The gain-weighted squared norm of that gradient, for a cotangent of norm 1."""
    input_squares = 1 + compute_dot_product(net.units, net.units, 0, net.layers[0].start)
    squared_norm = 0.0
    for depth in range(len(net.layers)):
        layer = net.layers[depth]
        start, stop = unsigned(layer.start), unsigned(layer.stop)
        delta_squares = compute_dot_product(net.deltas, net.deltas, start, stop)
        squared_norm += layer.gain * input_squares * delta_squares
        input_squares = 1 + compute_dot_product(net.units, net.units, start, stop)
    return float(squared_norm + net.head_gain * has_head(net) * input_squares)


@compact_kernel
def add_gradients(
    net: Network, dense: Floats, active: Indices, cotangents: Floats, out: Vectors
) -> None:
    """Add the gradients of the unscaled outputs to `out`, of shape (rows, cotangents, weights)."""
    for t in range(len(out)):
        run_forward_pass(net, dense, active, t, t)
        for k in range(len(cotangents)):
            run_backward_pass(net, cotangents[k], out[t, k], 1.0)
