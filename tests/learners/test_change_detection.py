import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.experience import AUTOMATIC_LEARNERS
from valuecast.features import Identity, OneHot, Tiles
from valuecast.learners import TD

pytestmark = pytest.mark.slow

each_learner = pytest.mark.parametrize("learner", AUTOMATIC_LEARNERS, ids=repr)
STATES = np.random.default_rng(0).random(50_000)
NOISE = np.random.default_rng(1).normal(size=50_000)
IS_LATE = np.arange(50_000) >= 40_000
GRID = np.linspace(0.1, 0.9, 9)
CHANGES = {
    "increase": (1 + IS_LATE, 2),
    "decrease": (2 - IS_LATE + 0.5 * NOISE, 1),
    "slope": ((2 * STATES - 1) * (1 - 2 * IS_LATE) + 0.3 * NOISE, 1 - 2 * GRID),
    "drift": (np.linspace(1, 2, 50_000), 2),
}


@each_learner
@pytest.mark.parametrize("features", [Tiles(0, 1, 4, 4), Identity(intercept=True)], ids=repr)
@pytest.mark.parametrize(("targets", "expected"), CHANGES.values(), ids=CHANGES)
def test_partial_fit_tracks_changed_targets(learner, features, targets, expected):
    data = vc.Trajectories.from_examples(STATES, targets)
    model = vc.LinearValue(features, learner, gamma=0).fit(data[:40_000])
    values = model.partial_fit(data[40_000:]).predict(GRID)
    assert_allclose(values, expected, atol=0.1)  # A tile boundary costs up to 0.06.


@each_learner
def test_fit_tracks_changed_rewards_with_discount(learner):
    data = vc.Trajectories(STATES, 1 + IS_LATE, 2 * (np.arange(50_000) % 500 == 499))
    model = vc.LinearValue(Tiles(0, 1, 4, 4), learner, gamma=0.9).fit(data)
    assert_allclose(model.predict(GRID), 20, rtol=0.02)


@pytest.mark.parametrize("event_rate", [0.5, 0.002])
def test_fit_keeps_averaging_stationary_targets(event_rate):
    model, errors = vc.LinearValue(OneHot(1), TD(), gamma=0), []
    for seed in range(20):
        targets = np.random.default_rng(seed).random(50_000) < event_rate
        data = vc.Trajectories.from_examples(np.zeros(50_000), 1.0 * targets)
        errors.append(model.fit(data).weights_[0] - event_rate)
    standard_error = np.sqrt(event_rate * (1 - event_rate) / 50_000)
    assert np.sqrt(np.mean(np.square(errors))) < 2.2 * standard_error


@each_learner
def test_restart_affects_only_changed_prediction_across_copy(learner):
    targets = np.column_stack([1 + IS_LATE + 0.1 * NOISE, NOISE])
    data = vc.Trajectories.from_examples(STATES, targets)
    model = vc.LinearValue(Tiles(0, 1, 4, 4), learner, gamma=0)
    combined = copy.copy(model.fit(data[:41_000])).partial_fit(data[41_000:]).weights_
    for column, weights in zip(targets.T, combined.T, strict=True):
        expected = model.fit(vc.Trajectories.from_examples(STATES, column)).weights_
        assert_allclose(weights, expected, atol=1e-7)
