"""Feature maps: from states to the feature vectors of a linear model."""

from valuecast.features.aggregation import Aggregation
from valuecast.features.base import FeatureMap
from valuecast.features.coarse import Coarse
from valuecast.features.concat import Concat
from valuecast.features.conformance import check_feature_map
from valuecast.features.custom import Custom, as_feature_map
from valuecast.features.fourier import Fourier
from valuecast.features.grid import Grid
from valuecast.features.identity import Identity
from valuecast.features.leaves import Leaves
from valuecast.features.one_hot import OneHot
from valuecast.features.polynomial import Polynomial
from valuecast.features.ramps import Ramps
from valuecast.features.rbf import RBF
from valuecast.features.tiles import Tiles

__all__ = [
    "RBF",
    "Aggregation",
    "Coarse",
    "Concat",
    "Custom",
    "FeatureMap",
    "Fourier",
    "Grid",
    "Identity",
    "Leaves",
    "OneHot",
    "Polynomial",
    "Ramps",
    "Tiles",
    "as_feature_map",
    "check_feature_map",
]
