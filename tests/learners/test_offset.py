import numpy as np
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.experience import AUTOMATIC_LEARNERS, MAPS, compute_feature_matrix, generate_transitions
from valuecast.features import Concat, Fourier, Identity, OneHot, Polynomial, Tiles

pytestmark = pytest.mark.slow

each_learner = pytest.mark.parametrize("learner", AUTOMATIC_LEARNERS, ids=repr)


@each_learner
def test_fit_predicts_mean_value_on_unvisited_tiles(learner):
    states = np.random.default_rng(0).random((3000, 4))
    data = vc.Trajectories(states[:2000], np.ones(2000), np.zeros(2000))
    model = vc.LinearValue(Tiles([0] * 4, 1, 8, 8), learner, gamma=0.99).fit(data)
    assert_allclose(model.predict(states[2000:]), 100)


@each_learner
@pytest.mark.parametrize(
    "features",
    [
        Fourier([0, 0], 1),
        Polynomial([0, 0], 1),
        Identity(intercept=True),
        Concat(MAPS["rbf"], Identity(intercept=True), Identity()),
    ],
    ids=lambda features: type(features).__name__,
)
def test_constant_feature_reports_mean_value(learner, features):
    states = generate_transitions(1000).states
    data = vc.Trajectories(states, np.ones(1000), np.zeros(1000))
    model = vc.LinearValue(features, learner, gamma=0.99).fit(data)
    assert_allclose(model.predict(states), 100)
    assert_allclose(model.gradient(states) @ model.weights_, 100)


@each_learner
@pytest.mark.parametrize("gamma", [0.99, 1])
def test_fit_matches_best_constant_on_uninformative_tiles(learner, gamma):
    states = np.random.default_rng(0).random((6000, 4))
    data = vc.Trajectories(states, -np.ones(6000), np.arange(6000) % 100 == 99)
    model = vc.LinearValue(Tiles([0] * 4, 1, 12, 2), learner, gamma).fit(data[:5000])
    score = model.evaluate(data[5000:])
    assert score.rmse < 1.05 * score.spread


@each_learner
@pytest.mark.parametrize("name", ["tiles", "mixed", "fourier"])
def test_weights_include_offset(learner, name):
    walk = generate_transitions(1000)
    model = vc.LinearValue(MAPS[name], learner, gamma=0.9).fit(walk.data())
    expected = compute_feature_matrix(MAPS[name], walk.states) @ model.weights_
    assert_allclose(model.predict(walk.states), expected)
    assert_allclose(model.predict(np.tile(walk.states, (200, 1)))[:1000], expected)


def test_initial_weights_keep_values_of_unvisited_states():
    data = vc.Trajectories.from_examples(np.zeros(100), np.full(100, 7.0))
    model = vc.LinearValue(OneHot(2), gamma=0, initial_weights=3).fit(data)
    assert_allclose(model.weights_, [7, 3], rtol=1e-3)
