"""The automatic step size learns without tuning, in any units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.experience import MAPS, generate_transitions
from valuecast.features import Tiles
from valuecast.learners import TD, MonteCarlo, NStepTD

pytestmark = pytest.mark.slow

LEARNERS = [MonteCarlo(), TD(), TD(lam=0.9), NStepTD()]
parametrize_learners = pytest.mark.parametrize("learner", LEARNERS, ids=repr)


@pytest.mark.parametrize("learner", LEARNERS[:2], ids=repr)
def test_fit_beats_state_aggregation_on_random_walk(learner):
    mrp = vc.tasks.random_walk()
    model = vc.NeuralValue(learner=learner, gamma=1).fit(mrp.sample(n_episodes=20_000, seed=0))
    assert mrp.value_error(model) ** 0.5 < 0.054 / 2


@parametrize_learners
@pytest.mark.parametrize("unit", [2.0**-14, 2.0**20])
def test_fit_is_invariant_to_units(learner, unit):
    walk, scale, offset = (
        generate_transitions(300),
        np.array([2.0**-20, 2.0**23]),
        np.array([1, -(2.0**40)]),
    )
    rescaled_walk = walk._replace(
        states=walk.states * scale + offset,
        next_states=walk.next_states * scale + offset,
        rewards=walk.rewards * unit,
    )
    model = vc.NeuralValue((8, 8), learner, 0.9, activation="tanh")
    expected = model.fit(walk.data()).predict(walk.states)
    assert_allclose(
        model.fit(rescaled_walk.data()).predict(rescaled_walk.states) / unit, expected, rtol=1e-3
    )


@parametrize_learners
@pytest.mark.parametrize("hidden", [(), (8, 8)], ids=str)
@pytest.mark.parametrize("name", ["identity", "tiles"])
def test_fit_stays_bounded_after_sudden_change_of_scale(learner, hidden, name):
    walk = generate_transitions(3000)
    walk.rewards[:1000] *= 1e-4
    walk.rewards[2000::100] *= 1e6
    if name == "identity":
        scale = np.where(np.arange(3001) < 1500, 1e-9, 1)[:, None]
        walk = walk._replace(
            states=walk.states * scale[:-1], next_states=walk.next_states * scale[1:]
        )
    model = vc.NeuralValue(hidden, learner, 0.9, features=MAPS[name]).fit(walk.data())
    assert abs(model.predict(walk.states)).max() < 10 * abs(walk.rewards).max()


@parametrize_learners
@pytest.mark.parametrize("reward", [0.0, -3.0])
def test_fit_learns_constant_states_and_rewards(learner, reward):
    data = vc.Trajectories.from_episodes(
        [np.full((3001, 1), 7.0)], [np.full(3000, reward)], [False]
    )
    model = vc.NeuralValue((8,), learner, 0.9).fit(data)
    assert_allclose(model.predict([7.0]), 10 * reward, rtol=0.01)


def test_small_network_beats_zero_after_twenty_episodes():
    mrp = vc.tasks.random_walk()
    models = [vc.NeuralValue((4, 4), gamma=1, seed=seed) for seed in range(30)]
    errors = [mrp.value_error(model.fit(mrp.sample(20, seed=model.seed))) for model in models]
    assert np.mean(errors) < 0.6 * mrp.distribution() @ mrp.values(1) ** 2  # The error of 0.


def test_fit_beats_constant_with_tiles_and_layer_norm():
    """Each episode is the same deterministic chain of 100 states."""
    states = np.tile(np.arange(100.0), 300)
    data = vc.Trajectories(states, -np.ones(len(states)), states == 99)
    model = vc.NeuralValue(gamma=1, features=Tiles(0, 100), layer_norm=True)
    scores = [model.replace(seed=seed).fit(data).evaluate(data) for seed in range(4)]
    assert np.mean([score.rmse for score in scores]) < scores[0].spread


def test_fit_learns_signal_under_triple_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 5))
    signal = x[:, 0] + x[:, 1] * x[:, 2]
    data = vc.Trajectories.from_examples(x, rng.normal(signal, 3 * signal.std()))
    model = vc.NeuralValue((16, 16), gamma=1).fit(data)
    assert np.std(model.predict(x) - signal) < 0.6 * signal.std()


def test_partial_fit_survives_rounding_after_many_updates():
    x = np.random.default_rng(0).uniform(-1, 1, (500_000, 1))
    tree = vc.NeuralValue((8,), gamma=1).fit(vc.Trajectories.from_examples(x, x[:, 0])).to_tree()
    estimate = tree["learned"]["estimate"]
    estimate["totals"][0] = estimate["registers"][1] = 1e9
    estimate["targets"][2:] *= 2000
    model = vc.NeuralValue.from_tree(tree)
    model.partial_fit(vc.Trajectories.from_examples(x, 1.01 * x[:, 0]))
    # These updates are 0.2% of an average of the recent ones, and it is sampled in steps of 0.1%.
    slope_change = np.diff(model.predict([-1, 1]) - vc.NeuralValue.from_tree(tree).predict([-1, 1]))
    assert 0.0009 * 0.02 < slope_change < 0.0021 * 0.02


@pytest.mark.parametrize("copy_count", [1, 7])
def test_fit_learns_outputs_of_different_scales(copy_count):
    x = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    targets = np.column_stack([1e6 + abs(x[:, 0]), 1e-4 * x[:, 0] * x[:, 1]] * copy_count)
    model = vc.NeuralValue(gamma=1).fit(vc.Trajectories.from_examples(x, targets))
    assert ((model.predict(x) - targets).std(axis=0) < 0.1 * targets.std(axis=0)).all()


@pytest.mark.parametrize("hidden", [(), (12, 12)], ids=str)
def test_fit_continues_from_initial_weights(hidden):
    x = np.random.default_rng(0).normal([5000, 0], [100, 1e-3], (5000, 2))
    targets = x[:, 0] + 1e5 * x[:, 1]
    data = vc.Trajectories.from_examples(x, targets)
    first = vc.NeuralValue(hidden, gamma=1).fit(data)
    second = first.replace(initial_weights=first.weights_)
    assert_allclose(second.predict(x), first.predict(x), atol=0.01)
    assert np.std(second.fit(data[:50]).predict(x) - targets) < 0.1 * targets.std()


def test_fit_does_not_attribute_value_offset_to_timestamp():
    states = np.arange(20_001.0)[:, None] + 1.7e9
    rewards = np.random.default_rng(0).normal(100, 1, 20_000)
    data = vc.Trajectories.from_episodes([states], [rewards], [False])
    model = vc.NeuralValue(learner=TD(), gamma=0.99).fit(data[:10_000])
    assert_allclose(model.predict(states[10_000:]), 10_000, rtol=0.01)
