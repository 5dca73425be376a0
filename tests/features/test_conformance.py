import numpy as np
import pytest

from valuecast.features import FeatureMap, check_feature_map

STATES = np.linspace(-1, 1, 10)


class Sign(FeatureMap):
    """The state, and whether it is positive."""

    def __init__(self):
        self.n_inputs, self.n_features, self.n_dense, self.n_active = 1, 3, 1, 1

    def fill(self, states, as_dense, active):
        as_dense[:], active[:] = states, 1 + (states > 0)
        self.corrupt_block(states, as_dense, active)
        return 0

    def corrupt_block(self, states, as_dense, active):
        pass


def test_check_feature_map_accepts_valid_user_maps():
    check_feature_map(Sign(), STATES)
    check_feature_map(lambda states: np.float32(np.hstack([states, states**2])), STATES)


@pytest.mark.parametrize(
    ("corrupt_block", "rule"),
    [
        (lambda states, as_dense, active: as_dense.fill(np.nan), "finite number"),
        (lambda states, as_dense, active: active.fill(0), "must lie in"),
        (lambda states, as_dense, active: np.putmask(active, states > 9, 3), "for any state"),
        (lambda states, as_dense, active: states.fill(0), "must not change the states"),
        (lambda states, as_dense, active: as_dense.fill(len(states)), "alone as among others"),
    ],
)
def test_check_feature_map_rejects_faulty_fill(corrupt_block, rule):
    faulty = type("Faulty", (Sign,), {"corrupt_block": staticmethod(corrupt_block)})
    with pytest.raises(AssertionError, match=rule):
        check_feature_map(faulty(), STATES)


@pytest.mark.parametrize(
    ("attributes", "rule"),
    [
        ({"binary": True}, "0 or 1"),
        ({"positions": np.array([0, 1, 1])}, "every feature once"),
        ({"step_scales": np.ones(3)}, "each dense feature"),
        ({"transform": lambda self, states: np.ones((len(states), 3))}, "agree with fill"),
        ({"prepare": lambda self, states: vars(self).update(seen=states) or self}, "in place"),
    ],
)
def test_check_feature_map_rejects_wrong_attributes(attributes, rule):
    with pytest.raises(AssertionError, match=rule):
        check_feature_map(type("Faulty", (Sign,), attributes)(), STATES)
