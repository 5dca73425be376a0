"""A network with one hidden layer, trained by Adam. It fits smooth functions of many columns."""

import numpy as np
from numpy.typing import NDArray

from valuecast.features import Ramps
from valuecast.models.frozen import FrozenLinearFunction
from valuecast.validation import Floats, Ints

type Singles = NDArray[np.float32]

_UNIT_COUNT, _BATCH_SIZE = 48, 128
_MAX_STEP_COUNT, _MAX_EPOCH_COUNT = 500, 25
_STEP_SIZE = 0.01
_MAX_Z_SCORE = 6
"""A column with rare large values is scaled down until they are within this bound."""


def fit_network(
    states: Floats, columns: Ints, targets: Floats, weight_decay: float
) -> FrozenLinearFunction:
    """Regress `targets` on `columns`. Each unit saturates at its largest value in training."""
    rng = np.random.default_rng(0)
    step_count = min(_MAX_STEP_COUNT, _MAX_EPOCH_COUNT * len(states) // _BATCH_SIZE + 1)
    batches = rng.integers(len(states), size=(step_count, _BATCH_SIZE))
    width, means = states.shape[1], states.mean(axis=0)
    magnitudes = np.maximum(states.max(axis=0) - means, means - states.min(axis=0))
    columns = columns[magnitudes[columns] > 1e-9]
    inputs = np.ones((len(states), len(columns) + 1), np.float32)
    np.subtract(states.take(columns, axis=1), means[columns], out=inputs[:, :-1])
    deviations = np.sqrt(np.einsum("ij,ij->j", inputs, inputs) / len(inputs))
    scales = np.maximum(deviations, np.append(magnitudes[columns] / _MAX_Z_SCORE, 1))
    inputs /= scales.astype(np.float32)
    target_scale = abs(targets).max() or 1.0  # Squares must not overflow or underflow.
    target_scale *= np.sqrt(np.mean((targets / target_scale) ** 2)) or 1.0
    scaled_targets = (targets / target_scale).astype(np.float32)

    # A column for each unit: its input weights, its bias and its output weight.
    initial_scales = np.append(np.full(width, 0.5 / np.sqrt(width)), [0.5, 0.02])
    initial_values = rng.normal(size=(width + 2, _UNIT_COUNT)) * initial_scales[:, None]
    parameters = initial_values[[*columns, -2, -1]].astype(np.float32)
    _descend_gradient(parameters, inputs, scaled_targets, batches, weight_decay)

    maxima = np.maximum((inputs @ parameters[:-1]).max(axis=0), 1e-6).astype(float)
    weights = np.zeros((width + 1, _UNIT_COUNT))
    weights[[*columns, -1]] = parameters[:-1] / maxima / scales[:, None]
    features = Ramps(weights[:-1], weights[-1] - means @ weights[:-1])
    return FrozenLinearFunction(features, target_scale * maxima * parameters[-1])


def _descend_gradient(
    parameters: Singles,
    inputs: Singles,
    targets: Singles,
    batches: Ints,
    weight_decay: float,
) -> None:
    """Update `parameters` by AdamW, with a step size that falls linearly to 0."""
    gradient, momentum, mean_square = np.zeros((3, *parameters.shape), np.float32)
    for step, rows in enumerate(batches):
        batch = inputs.take(rows, axis=0)
        activations = np.maximum(batch @ parameters[:-1], 0)
        errors = activations @ parameters[-1] - targets[rows]
        gradient[-1] = errors @ activations
        gradient[:-1] = batch.T @ ((activations > 0) * errors[:, None]) * parameters[-1]
        momentum += 0.1 * (gradient - momentum)
        mean_square += max(0.01, 1 / (step + 1)) * (gradient**2 - mean_square)
        step_size = _STEP_SIZE * (1 - step / len(batches))
        parameters *= 1 - step_size * weight_decay
        parameters -= step_size * momentum / (np.sqrt(mean_square) + 1e-6)
