"""Sets of active features, so that a loop over the weights can skip the rows of all others."""

from typing import NamedTuple

import numpy as np

from valuecast.jit import compact_helper
from valuecast.networks.perceptron import Network, get_feature_row
from valuecast.networks.vectors import Vectors
from valuecast.validation import Floats, Indices, Ints


class ActiveFeatureSet(NamedTuple):
    magnitudes: Floats
    """For each feature, 0 unless it is in `indices[: size[0]]`."""
    indices: Indices
    size: Ints
    shared_vector_count: int
    """How many vectors of weights come before the rows of the active features."""

    def rebuild_indices(self) -> None:
        indices = np.flatnonzero(self.magnitudes)
        self.indices[: len(indices)], self.size[0] = indices, len(indices)


def create_active_set(feature_count: int, shared_vector_count: int) -> ActiveFeatureSet:
    indices = np.zeros(feature_count, np.uint32)
    size = np.zeros(1, np.int64)
    return ActiveFeatureSet(np.zeros(feature_count), indices, size, shared_vector_count)


@compact_helper
def mark_features(active_set: ActiveFeatureSet, features: Indices, magnitude: float) -> None:
    for i in features:
        if not active_set.magnitudes[i]:
            active_set.indices[active_set.size[0]] = i
            active_set.size[0] += 1
        active_set.magnitudes[i] = magnitude


@compact_helper
def get_row_range(net: Network, active_set: ActiveFeatureSet, m: int) -> range:
    """The weight row of feature `indices[m]`; for m = −1, the weights that all states share."""
    start = 0 if m < 0 else get_feature_row(net, active_set.indices[m])
    stop = active_set.shared_vector_count if m < 0 else start + net.layers[0].length
    return range(np.uint64(start), np.uint64(stop))


@compact_helper
def interpolate_weights(
    net: Network, active_set: ActiveFeatureSet, target: Vectors, source: Vectors, rate: float
) -> None:
    """target += rate · (source − target)."""
    for m in range(-1, active_set.size[0]):
        for i in get_row_range(net, active_set, m):
            target[i] += rate * (source[i] - target[i])
