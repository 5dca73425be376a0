"""A perceptron's forward pass, optimised for one update at a time.

A layer holds a row of weights for each input, and a pass visits only its *entries*: the inputs that
are not zero, such as active features and active ReLUs. The current state and the bootstrap state
are evaluated together: a target needs both, and one sum would leave the processor half idle.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valuecast.jit import compact_helper, helper, unsigned
from valuecast.lanes import Number
from valuecast.networks.units import (
    CENTRE,
    LINEAR,
    RELU,
    SCALE,
    apply_activation,
    apply_layer_norm,
)
from valuecast.networks.vectors import (
    Vectors,
    append_indices,
    get_nonzero_mask,
    sum_lanes,
    view_groups,
    view_scalars,
)
from valuecast.validation import Floats, Indices

CURRENT, BOOTSTRAP = range(2)
LAYER_DTYPE = np.dtype(
    [
        ("weights", np.uint32),  # The index of its first vector of weights.
        ("length", np.uint32),  # The vectors in a row of weights.
        ("width", np.uint32),  # Its units, without padding.
        ("group_start", np.uint32),  # The range of its groups of inputs.
        ("group_stop", np.uint32),
        ("start", np.uint32),  # The range of its vectors of units.
        ("stop", np.uint32),
        ("entry_start", np.uint32),
        ("current_stop", np.uint32),  # Later entries are zero for the current state.
        ("entry_stop", np.uint32),
        ("activation", np.uint32),
        ("gain", np.float32),  # A factor on the step size.
        ("std", np.float32),  # The current state's divisor in layer normalisation.
    ]
)
type LayerRecord = Any


class Network(NamedTuple):
    """Weights, and buffers for the forward and backward passes.

    A few outputs would leave most of a vector empty, so they are a *head*, with a row of weights
    for each. Otherwise they are a last layer like the others, with no activation.
    """

    weights: Vectors
    """The head, a row for each output; then each layer's biases and rows, the first layer last."""
    layers: NDArray[np.void]
    head_gain: float
    has_layer_norm: bool
    input_scaling: Floats
    """The centre of each dense feature, and the reciprocal of its scale."""
    output_scaling: Floats
    """The centre and scale of each output."""
    units: Vectors
    """The features, every layer's outputs, a 1 for the head, and a 1 for each layer's bias."""
    bootstrap_units: Vectors
    unit_rows: Indices
    """For each unit, the index of the weight row that it multiplies."""
    entries: Indices
    """Indices of units. Each layer's begin with its bias, and end with padding for blocks of four:
    units from the last group, which are 0 and have spare rows after all the weights."""
    z_scores: Vectors
    """The current state's normalised sums."""
    masks: Vectors
    """1 for units and 0 for padding."""
    deltas: Vectors
    """The derivative with respect to each unit's weighted sum, for the current state."""
    values: Floats
    """The values of both states."""


@compact_helper
def run_forward_pass(
    net: Network, dense: Floats, active: Indices, current: int, bootstrap: int
) -> None:
    """Fill `net.values` for two rows of features."""
    _scale_dense_features(net, dense[current], dense[bootstrap])
    _set_active_features(net, active[current], active[bootstrap], dense.shape[1])
    for depth in range(len(net.layers)):
        layer = net.layers[depth]
        if not depth or net.layers[0].activation == RELU:
            _list_entries(net, layer)
        _compute_sums(net, layer)
        if layer.activation != LINEAR:
            _activate_units(net, layer)
    if has_head(net):
        _apply_head(net)
    else:
        _scale_outputs(net)


@helper
def _scale_dense_features(net: Network, current: Floats, bootstrap: Floats) -> None:
    units, bootstrap_units = view_scalars(net.units), view_scalars(net.bootstrap_units)
    for j in range(len(current)):
        centre, factor = net.input_scaling[CENTRE, j], net.input_scaling[SCALE, j]
        units[j], bootstrap_units[j] = (
            (current[j] - centre) * factor,
            (bootstrap[j] - centre) * factor,
        )


@compact_helper
def _set_active_features(net: Network, current: Indices, bootstrap: Indices, first: int) -> None:
    """Each state has a unit for each active feature, from index `first`. Equal ones share one."""
    units, bootstrap_units = view_scalars(net.units), view_scalars(net.bootstrap_units)
    for m in range(len(current)):
        unit, other_unit = unsigned(first + 2 * m), unsigned(first + 2 * m + 1)
        units[unit], bootstrap_units[unit] = 1.0, current[m] == bootstrap[m]
        bootstrap_units[other_unit] = current[m] != bootstrap[m]
        net.unit_rows[unit] = get_feature_row(net, current[m])
        net.unit_rows[other_unit] = get_feature_row(net, bootstrap[m])


@compact_helper
def get_feature_row(net: Network, feature: int) -> int:
    """The index of the first vector of weights from `feature`."""
    return int(net.layers[0].weights + (1 + feature) * net.layers[0].length)


@compact_helper
def _list_entries(net: Network, layer: LayerRecord) -> None:
    current, bootstrap = view_groups(net.units), view_groups(net.bootstrap_units)
    first, stop = unsigned(layer.group_start), unsigned(layer.group_stop)
    count = unsigned(layer.entry_start + 1)
    for group in range(first, stop):
        count = append_indices(net.entries, count, group, get_nonzero_mask(current[group]))
    layer.current_stop = count
    for group in range(first, stop):
        mask = get_nonzero_mask(bootstrap[group]) & ~get_nonzero_mask(current[group])
        count = append_indices(net.entries, count, group, mask)
    layer.entry_stop = count
    append_indices(net.entries, count, len(current) - 1, 0)  # The padding.


@compact_helper
def _compute_sums(net: Network, layer: LayerRecord) -> None:
    inputs, bootstrap_inputs = view_scalars(net.units), view_scalars(net.bootstrap_units)
    for c in range(unsigned(layer.length)):
        current = bootstrap = net.weights[layer.weights + c]
        for m in range(unsigned(layer.entry_start + 1), unsigned(layer.entry_stop)):
            unit = net.entries[m]
            weights = net.weights[net.unit_rows[unit] + c]
            current += inputs[unit] * weights
            bootstrap += bootstrap_inputs[unit] * weights
        net.units[layer.start + c], net.bootstrap_units[layer.start + c] = current, bootstrap


@compact_helper
def _activate_units(net: Network, layer: LayerRecord) -> None:
    start, stop = unsigned(layer.start), unsigned(layer.stop)
    if net.has_layer_norm:
        apply_layer_norm(net.bootstrap_units, net.masks, start, stop, layer.width)
        layer.std = apply_layer_norm(net.units, net.masks, start, stop, layer.width)
        for c in range(start, stop):
            net.z_scores[c] = net.units[c]
    for c in range(start, stop):
        net.units[c] = apply_activation(layer.activation, net.units[c])
        net.bootstrap_units[c] = apply_activation(layer.activation, net.bootstrap_units[c])


@compact_helper
def _apply_head(net: Network) -> None:
    start, length = get_head_shape(net)
    for k in range(unsigned(net.values.shape[1])):
        current: Number = 0.0
        bootstrap: Number = 0.0
        for c in range(length):
            current += net.weights[k * length + c] * net.units[start + c]
            bootstrap += net.weights[k * length + c] * net.bootstrap_units[start + c]
        centre, scale = net.output_scaling[CENTRE, k], net.output_scaling[SCALE, k]
        net.values[CURRENT, k] = centre + scale * sum_lanes(current)
        net.values[BOOTSTRAP, k] = centre + scale * sum_lanes(bootstrap)


@helper
def _scale_outputs(net: Network) -> None:
    centres, scales = net.output_scaling[CENTRE], net.output_scaling[SCALE]
    for state, units in enumerate((net.units, net.bootstrap_units)):
        values, outputs = net.values[state], view_scalars(units[net.layers[-1].start :])
        for k in range(len(values)):
            values[k] = centres[k] + scales[k] * outputs[k]


@compact_helper
def has_head(net: Network) -> bool:
    return bool(net.layers[-1].activation != LINEAR)


@compact_helper
def get_head_shape(net: Network) -> tuple[int, int]:
    """The index of the head's first vector of inputs, and their count, including the bias."""
    return unsigned(net.layers[-1].start), unsigned(net.layers[-1].length + 1)
