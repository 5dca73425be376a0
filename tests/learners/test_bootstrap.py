import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.experience import AUTOMATIC_LEARNERS, MAPS
from valuecast.features import Identity, OneHot
from valuecast.learners import TD, SwiftTD, TrueOnlineTD


def create_countdown(episode_count):
    """Episodes of about 1,000 steps, in which the value equals the state."""
    lengths = np.random.default_rng(0).integers(800, 1201, episode_count)
    states = [np.arange(length, -1.0, -1) for length in lengths]
    return vc.Trajectories.from_episodes(states, list(map(np.ones, lengths)), [True] * len(lengths))


@pytest.mark.parametrize("learner_class", [TrueOnlineTD, SwiftTD])
@pytest.mark.parametrize("lam", [0.999, 1])
@pytest.mark.parametrize("reward_noise", [0, 0.002])
def test_long_trace_keeps_values_near_terminal_rewards(learner_class, lam, reward_noise):
    rng = np.random.default_rng(0)
    states = np.clip(0.5 + rng.normal(0, 0.02, (15, 3001, 2)).cumsum(axis=1), 0, 1)
    rewards = rng.normal(0, reward_noise, (15, 3000))
    rewards[:, -1] = rng.integers(2, size=15)
    data = vc.Trajectories.from_episodes(list(states), list(rewards), [True] * 15)
    model = vc.LinearValue(MAPS["fourier"], learner_class(lam=lam), gamma=1).fit(data)
    assert_allclose(model.predict(data.states[::20]), 0.5, atol=1.25)


@pytest.mark.parametrize("learner", AUTOMATIC_LEARNERS, ids=repr)
def test_fit_beats_constant_on_long_countdown(learner):
    data = create_countdown(30)
    score = vc.LinearValue(Identity(intercept=True), learner, gamma=1).fit(data).evaluate(data)
    assert score.rmse < 0.5 * score.spread


def test_default_learner_fits_ten_long_countdowns():
    data = create_countdown(10)
    score = vc.LinearValue(Identity(intercept=True), gamma=1).fit(data).evaluate(data)
    assert score.rmse < 0.1 * score.spread


def test_copy_keeps_bound_on_returns():
    data, model = create_countdown(3), vc.LinearValue(Identity(intercept=True), gamma=1)
    resumed = copy.copy(model.replace().partial_fit(data[:1500])).partial_fit(data[1500:])
    assert_allclose(resumed.weights_, model.partial_fit(data).weights_)


def test_frequent_terminations_do_not_clip_shuffled_long_episodes():
    """State 0 terminates at once. States 1 to 30 count down to it, with a reward of 1."""
    states = np.random.default_rng(0).integers(-30, 31, 40_000).clip(0)
    data = vc.Trajectories.from_transitions(
        states, np.ones(len(states)), (states - 1).clip(0), states == 0
    )
    model = vc.LinearValue(OneHot(31), TD(), gamma=1).fit(data)
    assert_allclose(model.weights_, np.arange(1, 32), rtol=0.1)
