"""A perceptron's initial weights, and conversion between scaled and original units."""

import math

import numpy as np

from valuecast.errors import SettingError
from valuecast.networks.layout import Layer, WeightLayout
from valuecast.networks.units import CENTRE, SCALE
from valuecast.validation import Floats

SPARSE_SCALE = 0.15
"""A factor on the seeded rows of sparse features. It is small, so that an unseen feature has little
effect. At 0 all states would have the same units, and noise could deactivate every ReLU."""


def draw_layers(layout: WeightLayout, seed: int) -> list[Layer]:
    """Uniform weights with a variance of 1 / inputs, counting only the features that are active."""
    rng, features = np.random.default_rng(seed), layout.features
    fan_ins = [features.n_dense + features.n_active, *layout.architecture.hidden]
    layers = []
    for fan_in, (inputs, units) in zip(fan_ins, layout.shapes, strict=True):
        limit = math.sqrt(3 / max(fan_in, 1))
        rows = rng.uniform(-limit, limit, (inputs + 1, units))
        layers.append(Layer(rows[:-1], rows[-1]))
    return layers


def adjust_for_adaptive_step(layers: list[Layer], layout: WeightLayout) -> None:
    """Change seeded layers in place, so that the output is zero and learning starts quickly."""
    sparse_rows, architecture = layers[0].weights[layout.features.n_dense :], layout.architecture
    small_rows = SPARSE_SCALE * sparse_rows
    sparse_rows[...] = 0
    if architecture.activation == "relu" and not architecture.layer_norm:
        pair_units(layers[:-1])
    sparse_rows[...] = small_rows
    layers[-1].weights[...] = layers[-1].biases[...] = 0


def pair_units(layers: list[Layer]) -> None:
    """Arrange hidden layers of ReLUs so that even the narrowest can represent a linear function.

    Units form negated pairs, whose difference is linear, with kinks near the mean state.
    """
    for depth, (weights, biases) in enumerate(layers):
        gain, max_bias = (1, 0.4) if depth else (2, 0.7)
        if depth:
            _mirror_rows(weights)
        _mirror_rows(weights.T)
        norms = _compute_column_norms(weights)
        weights *= gain / np.where(norms, norms, 1)
        biases[...] = abs(biases) * max_bias / abs(biases).max()
        # Sparse features start near zero, so a negative bias would keep a unit off.
        if norms.any():
            _mirror_rows(biases)


def _compute_column_norms(matrix: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    return norms


def _mirror_rows(rows: Floats) -> None:
    half = len(rows) // 2
    rows[half : 2 * half] = -rows[:half]


def unflatten_initial_weights(layout: WeightLayout, weights: Floats) -> list[Layer]:
    if weights.shape not in ((), (layout.weight_count,)):
        raise SettingError(
            t"initial_weights has shape {weights.shape}, but this network has "
            t"{layout.weight_count} weights. Give a flat vector, in the order of weights_.",
            code="initial_weights.wrong_shape",
        )
    return layout.unflatten_layers(np.broadcast_to(weights, layout.weight_count))


def estimate_gain(layers: list[Layer]) -> float:
    """An approximate Lipschitz constant of these layers."""
    squares = [_compute_column_norms(w).max() ** 2 + (b * b).max() for w, b in layers]
    return math.prod(math.sqrt(max(square, 1)) for square in squares)


def extract_scaling(layers: list[Layer], input_scaling: Floats, output_scaling: Floats) -> None:
    """Infer both scalings from `layers`, and rescale `layers` in place to keep their values."""
    dense, biases = layers[0].weights[: input_scaling.shape[1]], layers[0].biases
    if len(layers) > 1:
        norms = np.sqrt(np.mean(dense**2, axis=1) * len(dense))
        input_scaling[SCALE] = np.where(norms, norms, 1)
        dense /= input_scaling[SCALE][:, None]
        # With fewer units, the biases determine the centres poorly.
        if 2 * len(dense) <= len(biases):
            centres = -np.linalg.lstsq(dense.T, biases)[0]
            input_scaling[CENTRE] = centres / input_scaling[SCALE]
            biases += centres @ dense
    weights, biases = layers[-1]
    norms = _compute_column_norms(weights)
    output_scaling[CENTRE], output_scaling[SCALE] = biases, np.where(norms, norms, 1)
    weights /= output_scaling[SCALE]
    biases[...] = 0


def fold_scaling(layers: list[Layer], input_scaling: Floats, output_scaling: Floats) -> None:
    """Change `layers` in place so that they give the same values with no scaling."""
    dense, biases = layers[0].weights[: input_scaling.shape[1]], layers[0].biases
    dense *= input_scaling[SCALE][:, None]
    biases -= input_scaling[CENTRE] @ dense
    weights, biases = layers[-1]
    weights *= output_scaling[SCALE]
    biases[...] = output_scaling[CENTRE] + output_scaling[SCALE] * biases
