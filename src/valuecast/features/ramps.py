"""The hidden layer of a neural network, with fixed weights."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import SettingError
from valuecast.features.compiled import BoundKernel, Compiled, require_room
from valuecast.jit import kernel
from valuecast.validation import Floats, Indices, as_finite


@dataclass(eq=False, repr=False)
class Ramps(Compiled):
    """x(s) = s · weights + biases, clipped to [0, 1]: rectified linear units that saturate.

    Args:
        weights: (d, m), a column for each feature.
        biases: (m,).
    """

    weights: ArrayLike
    biases: ArrayLike

    def __post_init__(self) -> None:
        weights = as_finite(self.weights, "weights", SettingError)
        biases = as_finite(self.biases, "biases", SettingError)
        if weights.ndim != 2 or not weights.size or biases.shape != weights.shape[1:]:
            raise SettingError(
                t"weights has shape {weights.shape} and biases has {biases.shape}. They need the "
                t"shapes (d, m) and (m,), for d columns and m features.",
                code="ramps.wrong_shape",
            )
        self._select_columns(None, len(weights))
        self.n_features = self.n_dense = len(biases)
        self._parameters = np.ascontiguousarray(np.vstack([weights, biases]))

    def _bind(self) -> BoundKernel:
        return partial(_fill_ramps, self._parameters, self._at)


@kernel
def _fill_ramps(parameters: Floats, offset: int, states: Floats, dense: Floats, _: Indices) -> int:
    """The last row of `parameters` holds the biases."""
    width, unit_count = len(parameters) - 1, parameters.shape[1]
    require_room(states, width, dense, offset + unit_count)
    for i in range(len(states)):
        units = dense[i, offset:]
        for k in range(unit_count):
            units[k] = parameters[width, k]
        for j in range(width):
            value, weights = states[i, j], parameters[j]
            for k in range(unit_count):
                units[k] += value * weights[k]
        for k in range(unit_count):
            units[k] = min(max(units[k], 0.0), 1.0)
    return 0
