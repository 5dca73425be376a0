"""An immutable linear function, for weights that were computed elsewhere."""

from copy import copy
from typing import Self

import numpy as np

from valuecast.features import FeatureMap
from valuecast.learners.base import Problem
from valuecast.learners.linear_weights import LinearWeights
from valuecast.models.values import ValueReader
from valuecast.validation import Floats, as_vector


class FrozenLinearFunction:
    """v(s) = weights · features(s). It copies both arguments, so it never needs invalidating."""

    def __init__(self, features: FeatureMap, weights: Floats) -> None:
        self.features = copy(features)
        self.weights = as_vector(weights, features.n_features, "weights").copy()
        self.weights.flags.writeable = False
        self._reader: ValueReader | None = None

    def predict(self, states: Floats) -> Floats:
        """The values, (n,), of `states`, (n, d). The first call fixes d."""
        if self._reader is None:
            self._reader = self._create_reader(states)
        return self._reader.compute_values(states)

    def __reduce__(self) -> tuple[type[Self], tuple[FeatureMap, Floats]]:
        return type(self), (self.features, self.weights)

    def _create_reader(self, states: Floats) -> ValueReader:
        features = copy(self.features).prepare(states)
        weights = self.weights if features.positions is None else self.weights[features.positions]
        estimate = LinearWeights(Problem(features, np.zeros(1)))
        estimate.set_weights(weights[:, None])
        return ValueReader(features, estimate, ())
