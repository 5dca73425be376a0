"""A network's default features for observations that have discrete columns."""

from collections.abc import Sequence

import numpy as np

from valuecast.features import Concat, FeatureMap, Identity, OneHot
from valuecast.trajectories import DiscreteColumn

MAX_CATEGORIES = 2**16
"""A column with more values stays one number: few would recur, and each needs a row of weights."""


def build_encoding(discrete_columns: Sequence[DiscreteColumn], width: int) -> FeatureMap:
    """The other columns unchanged, followed by each discrete column one-hot."""
    encoded = [column for column in discrete_columns if column.size <= MAX_CATEGORIES]
    if not encoded:
        return Identity()
    maps: list[FeatureMap] = [
        OneHot(size, start=start, columns=[index]) for index, start, size in encoded
    ]
    other_columns = np.setdiff1d(np.arange(width), [column.column for column in encoded]).tolist()
    return Concat(Identity(width, columns=other_columns), *maps) if other_columns else Concat(*maps)


def list_encoded_columns(features: FeatureMap) -> list[DiscreteColumn]:
    """The inverse of `build_encoding`."""
    maps = features.maps if isinstance(features, Concat) else ()
    return [
        DiscreteColumn(int(np.ravel(feature_map.columns or 0)[0]), feature_map.start, feature_map.n)
        for feature_map in maps
        if isinstance(feature_map, OneHot)
    ]
