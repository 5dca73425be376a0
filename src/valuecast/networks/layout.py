"""The layout of a perceptron's weights in the kernels' padded memory and in `weights_`."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valuecast.errors import SettingError
from valuecast.features import FeatureMap
from valuecast.lanes import as_lanes
from valuecast.networks.perceptron import LAYER_DTYPE, Network
from valuecast.networks.prediction import (
    BATCH_SIZE,
    LANES,
    LARGE_BATCH_SIZE,
    LARGE_LAYER_SIZE,
    TILE_LENGTH,
    BatchNetwork,
)
from valuecast.networks.units import LINEAR, RELU, TANH
from valuecast.networks.vectors import GROUP_SIZE, MAX_LANES, Singles, allocate_singles
from valuecast.validation import Floats

ACTIVATIONS = {"relu": RELU, "tanh": TANH}
MAX_HEAD_OUTPUTS = 12
SPARE_ROW_COUNT = 3
"""For the padding of `Network.entries`."""
MAX_WEIGHT_COUNT = 2**29
"""In a network's weights, and in its traces."""


@dataclass(frozen=True)
class Architecture:
    hidden: tuple[int, ...]
    activation: str
    layer_norm: bool


class Layer(NamedTuple):
    """Weights of shape (..., inputs, units), and biases of shape (..., units)."""

    weights: NDArray[Any]
    biases: NDArray[Any]


class WeightLayout:
    def __init__(self, architecture: Architecture, features: FeatureMap, output_count: int) -> None:
        self.architecture, self.features, self.output_count = architecture, features, output_count
        self.shapes = list(pairwise([features.n_features, *architecture.hidden, output_count]))
        self.weight_count = sum((inputs + 1) * units for inputs, units in self.shapes)
        self._activation = ACTIVATIONS[architecture.activation]
        self.has_head = bool(architecture.hidden) and output_count <= MAX_HEAD_OUTPUTS
        widths = architecture.hidden if self.has_head else (*architecture.hidden, output_count)
        self.lanes = lanes = next((n for n in (16, 32) if max(widths) <= n), MAX_LANES)
        lengths = [-(-width // lanes) for width in widths]
        row_counts = [1 + features.n_features, *(1 + lanes * length for length in lengths[:-1])]
        sizes = [rows * length for rows, length in zip(row_counts, lengths, strict=True)]
        self._head_row_size = lanes * (lengths[-1] + 1)
        head_size = output_count * (lengths[-1] + 1) * self.has_head
        *later_starts, first_start, stop = accumulate([head_size, *sizes[1:], sizes[0]])
        self._spare_rows = range(stop, stop + SPARE_ROW_COUNT * max(lengths), max(lengths))
        self.size = lanes * self._spare_rows.stop
        self.check_size(1)
        self._weight_starts, self._lengths = [first_start, *later_starts], lengths
        self._widths = widths
        self.shared_vector_count = first_start + (1 + features.n_dense) * lengths[0]
        """How many vectors of weights come before the rows of the active features."""

    def check_size(self, copy_count: int) -> None:
        if (size := copy_count * self.size) > MAX_WEIGHT_COUNT:
            raise SettingError(
                t"This network needs {size:,} numbers for its weights or traces, and the limit "
                t"is {MAX_WEIGHT_COUNT:,}. Use fewer features, units or predictions.",
                code="network.too_large",
            )

    def create_network(
        self, memory: Singles, input_scaling: Floats, output_scaling: Floats
    ) -> Network:
        """A kernel's view of these weights and scales, with new buffers for the passes."""
        lanes, depth, features = self.lanes, len(self._widths), self.features
        inputs = range(features.n_dense + 2 * features.n_active)
        starts = [*accumulate(self._lengths, initial=-(-len(inputs) // lanes))]
        first_bias = lanes * (starts[-1] + 1)
        unit_count = first_bias + lanes * -(-(depth + GROUP_SIZE) // lanes)
        buffers = allocate_singles(5, unit_count)
        buffers[:2, first_bias - lanes] = buffers[:2, first_bias : first_bias + depth] = 1
        unit_rows = np.zeros(unit_count, np.uint32)
        unit_rows[first_bias : first_bias + depth] = self._weight_starts
        unit_rows[-GROUP_SIZE:][:SPARE_ROW_COUNT] = self._spare_rows
        # Twice, because a pass also lists the rest of a group of inputs if it has become NaN.
        padding = 2 * [*range(unit_count - GROUP_SIZE, unit_count)]
        entries: list[int] = []
        layers = []
        for i, width in enumerate(self._widths):
            row, length = self._weight_starts[i], self._lengths[i]
            unit_rows[inputs.start : inputs.stop] = row + length * np.arange(1, 1 + len(inputs))
            groups = inputs.start // GROUP_SIZE, -(-inputs.stop // GROUP_SIZE)
            # These entries are final for inputs from tanh units, which a pass does not list again.
            first, stop = len(entries), len(entries) + 1 + len(inputs)
            entries += [first_bias + i, *inputs, *padding]
            activation = self._activation if i < len(self.architecture.hidden) else LINEAR
            ranges = *groups, *starts[i : i + 2], first, stop, stop
            layers.append((row, length, width, *ranges, activation, 1, 1))
            inputs = range(lanes * starts[i], lanes * starts[i] + width)
            buffers[2, inputs.start : inputs.stop] = 1
        units, bootstrap_units, masks, z_scores, deltas = as_lanes(buffers, lanes)
        return Network(
            as_lanes(memory, lanes),
            np.array(layers, LAYER_DTYPE),
            1.0,
            self.architecture.layer_norm,
            input_scaling,
            output_scaling,
            units,
            bootstrap_units,
            unit_rows,
            np.array(entries, np.uint32),
            z_scores,
            masks,
            deltas,
            values=np.zeros((2, self.output_count)),
        )

    def create_batch_network(
        self, memory: Singles, input_scaling: Floats, output_scaling: Floats
    ) -> BatchNetwork:
        """The same for `prediction.fill_values`."""
        factor, widths = self.lanes // LANES, np.array(self._widths)
        input_counts = [self.features.n_dense, *widths[:-1]]
        starts, rows = factor * np.array([self._weight_starts, self._lengths])
        layers = np.column_stack([starts, rows, input_counts, widths])
        length = -(-max(*input_counts, *widths) // LANES) | 1  # Odd, to avoid cache conflicts.
        masks = allocate_singles(len(widths), LANES * length)
        masks[...] = np.arange(LANES * length) < widths[:, None]
        is_large = (rows * input_counts).max() > LARGE_LAYER_SIZE
        batch_size = LARGE_BATCH_SIZE if is_large else BATCH_SIZE
        return BatchNetwork(
            as_lanes(memory, LANES),
            layers,
            self._head_row_size // LANES * self.has_head,
            self._head_row_size // LANES - factor,
            len(self.architecture.hidden),
            self._activation,
            self.architecture.layer_norm,
            input_scaling,
            output_scaling,
            units=as_lanes(allocate_singles(2, batch_size, LANES * length), LANES),
            panel=as_lanes(allocate_singles(LANES * TILE_LENGTH * (1 + max(input_counts))), LANES),
            masks=as_lanes(masks, LANES),
        )

    def view_layers(self, memory: Singles) -> list[Layer]:
        """Views of the layers in `memory`, which may have leading axes, from input to output."""
        layers = []
        for i, (inputs, units) in enumerate(self.shapes[: len(self._widths)]):
            start, length = self.lanes * self._weight_starts[i], self.lanes * self._lengths[i]
            rows = _view_matrix(memory, start, 1 + inputs, length)
            layers.append(Layer(rows[..., 1:, :units], rows[..., 0, :units]))
        if self.has_head:
            head = _view_matrix(memory, 0, self.output_count, self._head_row_size).swapaxes(-1, -2)
            layers.append(Layer(head[..., : self.shapes[-1][0], :], head[..., -self.lanes, :]))
        return layers

    def get_output_ranges(self) -> NDArray[np.int64]:
        """For each output, the start, stop and stride of the floats that it is proportional to."""
        outputs = range(self.output_count)
        if self.has_head:
            return np.array(
                [(k * self._head_row_size, (k + 1) * self._head_row_size, 1) for k in outputs]
            )
        start, length = self.lanes * self._weight_starts[-1], self.lanes * self._lengths[-1]
        stop = start + (1 + self.shapes[-1][0]) * length
        return np.array([(start + k, stop, length) for k in outputs])

    def read_layers(self, memory: Singles) -> list[Layer]:
        """A copy of the layers, in double precision."""
        return [
            Layer(*(part.astype(float) for part in layer)) for layer in self.view_layers(memory)
        ]

    def write_layers(self, layers: list[Layer], memory: Singles) -> None:
        for target, source in zip(self.view_layers(memory), layers, strict=True):
            target.weights[...], target.biases[...] = source

    def flatten_layers(self, layers: list[Layer]) -> Floats:
        """Each layer's weights, input by input, and then its biases. Features as in `transform`."""
        (weights, biases), *other_layers = layers
        if self.features.positions is not None:
            weights = weights[..., self.features.positions.argsort(), :]
        rows = [
            np.concatenate([w, b[..., None, :]], -2) for w, b in [(weights, biases), *other_layers]
        ]
        flat = [part.reshape(*part.shape[:-2], part.shape[-2] * part.shape[-1]) for part in rows]
        return np.concatenate(flat, -1)

    def unflatten_layers(self, flat: Floats) -> list[Layer]:
        layers, start = [], 0
        for inputs, units in self.shapes:
            rows = _view_matrix(flat, start, inputs + 1, units).copy()
            layers.append(Layer(rows[..., :-1, :], rows[..., -1, :]))
            start += (inputs + 1) * units
        if self.features.positions is not None:
            layers[0].weights[...] = layers[0].weights[..., self.features.positions, :]
        return layers


def _view_matrix(array: NDArray[Any], start: int, row_count: int, length: int) -> NDArray[Any]:
    flat = array[..., start : start + row_count * length]
    return flat.reshape(*array.shape[:-1], row_count, length)
