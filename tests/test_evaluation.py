"""Evaluation under a time limit."""

import numpy as np
import pytest

import valuecast as vc
from valuecast.features import OneHot

STEP_COUNTER = vc.MRP([[0.9]], rewards=1, start=0, exits=[0.1])


@pytest.mark.parametrize("max_length", [3, 10])
@pytest.mark.parametrize("gamma", [1, [0.95, 1]])
def test_evaluate_finds_no_bias_in_true_values_under_time_limit(max_length, gamma):
    data = STEP_COUNTER.sample(10_000, seed=0, max_length=max_length)
    if np.ndim(gamma):
        data = vc.Trajectories(data.states, np.c_[data.rewards, data.rewards], data.ends)
    true_values = 1 / (1 - 0.9 * np.array(gamma))
    model = vc.LinearValue(OneHot(1), gamma=gamma, initial_weights=[true_values])
    result = model.evaluate(data)
    np.testing.assert_allclose(result.bias, 0, atol=0.25)
    assert not np.any(result.is_fair)
    assert np.all(result.n_unscored > 0)
    assert np.all(result.n_scored + result.n_unscored == len(data))


@pytest.mark.parametrize("value", [5, 15])
def test_evaluate_finds_sign_of_bias_under_time_limit(value):
    data = STEP_COUNTER.sample(2000, seed=0, max_length=10)
    bias = vc.LinearValue(OneHot(1), gamma=1, initial_weights=value).evaluate(data).bias
    assert 0.25 < bias / (value - 10) < 1
