import numpy as np

from tests.errors import raises_code
from valuecast import SettingError
from valuecast.features import Ramps


def test_ramps_match_clipped_affine_function():
    rng = np.random.default_rng(0)
    states, weights, biases = rng.normal(size=(9, 3)), rng.normal(size=(3, 21)), rng.random(21)
    expected = np.clip(states @ weights + biases, 0, 1)
    np.testing.assert_allclose(Ramps(weights, biases).transform(states), expected, atol=1e-14)


def test_ramps_reject_mismatched_biases():
    with raises_code(SettingError, "ramps.wrong_shape"):
        Ramps(np.ones((3, 2)), np.ones(3))
