"""The maps in maps-0.1.0.pickle, which is `pickle.dumps(create_maps())` under release 0.1.0."""

from dataclasses import dataclass

import numpy as np

from valuecast import features

STATES = np.column_stack([np.linspace(0, 1, 9), np.arange(9) % 2])


class Sign(features.FeatureMap):
    n_features, n_active = 2, 1

    def fill(self, states, dense, active):
        active[:, 0] = states[:, 0] > 0.5
        return 0


@dataclass(eq=False, repr=False)
class ScaledTiles(features.Tiles):
    scale: float = 0.5

    def __post_init__(self):
        super().__post_init__()
        self._factor = np.full(2, self.scale)
        self.n_features += 1

    def fill(self, states, dense, active):
        return super().fill(states * self._factor, dense, active)


class Stripes(features.Concat):
    def __init__(self, *maps):
        super().__init__(*maps)
        self.label = "stripes"


def create_maps():
    maps = [
        features.Aggregation(0, 1, 3, columns=0),
        features.Coarse([0.2, 0.7], 0.3, columns=0),
        features.Custom(np.tanh),
        features.Fourier([0, 0], 1, 2, scale_steps=True),
        features.Grid([[0.3], [0.5]]),
        features.Identity(intercept=True),
        features.Leaves([[0, 1, 1]], [[0.5, 0.5, 0.5]]),
        features.OneHot(2, columns=1),
        features.Polynomial([0, 0], 1, 2),
        features.RBF([[0, 0], [1, 1]], 0.5),
        features.Tiles([0, 0], 1, 2, 2),
        features.Concat(features.OneHot(2, columns=1), Sign(), features.Identity()),
        ScaledTiles([0, 0], 1, 2, 2),
        Stripes(*(features.Tiles(0, 1, 2, 2, columns=column) for column in range(2))),
    ]
    return maps + [features.as_feature_map(unprepared).prepare(STATES) for unprepared in maps]
