"""A few states with their features, to verify the feature map of a loaded model."""

import numpy as np

from valuecast.errors import DataError
from valuecast.features import FeatureMap
from valuecast.modelfile import Tree, read_array
from valuecast.validation import Floats

SAMPLE_COUNT = 16


class FeatureSamples:
    def __init__(self, features: FeatureMap) -> None:
        self.features = features
        self.states: list[list[float]] = []

    def add_states(self, states: Floats) -> None:
        if len(self.states) < SAMPLE_COUNT:
            self.states += states[:: -(-len(states) // SAMPLE_COUNT)].tolist()

    def to_tree(self) -> Tree:
        states = np.array(self.states)
        dense, active = self.features.create_block(states)
        return {"states": states, "dense": dense, "active": active}

    def restore_state(self, tree: Tree) -> None:
        shape = min(len(tree["states"]), 2 * SAMPLE_COUNT), self.features.n_inputs or 0
        states = read_array(tree, "states", shape)
        (dense, active), stored_dense = self.features.create_block(states), tree["dense"]
        # Another machine may round real features differently, in single precision too.
        is_close = (
            dense.shape == stored_dense.shape
            and abs(dense - stored_dense) <= 1e-5 * abs(stored_dense).max(0) + 1e-12
        )
        if not (np.all(is_close) and np.array_equal(active, tree["active"])):
            raise DataError(
                t"{self.features!r} gives other features than the map that the model learned "
                t"with. Pass the same one.",
                code="features.mismatch",
            )
        self.states = states.tolist()
