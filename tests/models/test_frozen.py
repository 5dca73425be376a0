import pickle

import numpy as np

from valuecast.features import Aggregation, Concat, Identity
from valuecast.models.frozen import FrozenLinearFunction

STATES = np.random.default_rng(0).random((20, 1))


def test_frozen_function_matches_dot_product_after_pickling():
    features, weights = Concat(Aggregation(0, 1, 3), Identity(1)), np.arange(4.0)
    function, expected = (
        FrozenLinearFunction(features, weights),
        features.transform(STATES) @ weights,
    )
    np.testing.assert_allclose(function.predict(STATES), expected)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(function)).predict(STATES[:1]), expected[:1]
    )


def test_frozen_function_ignores_later_changes_to_arguments():
    features, weights = Identity(1, intercept=True), np.array([2.0, 1.0])
    function = FrozenLinearFunction(features, weights)
    features.intercept, weights[0] = False, 0
    np.testing.assert_allclose(function.predict(STATES), 2 * STATES[:, 0] + 1)
