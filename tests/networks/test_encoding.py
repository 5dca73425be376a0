"""Discrete observations reach a default network one-hot, from every source of experience."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from valuecast.features import Identity
from valuecast.learners import TD
from valuecast.sources.spaces import flatten

pytestmark = pytest.mark.slow

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces
MIXED_SPACE = spaces.Dict(
    a=spaces.Discrete(5, start=-2),
    b=spaces.Box(0, 1, (1,)),
    c=spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.MultiBinary(1)]),
)


class RandomObservations(gymnasium.Env):
    """One-step episodes, whose reward is the parity of the observation's first column."""

    action_space = spaces.Discrete(1)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        reward = flatten(self.observation_space, self.observation)[0, 0] % 2
        return self.observation, reward, True, False, {}


def collect_data(space, n_steps=100):
    return vc.collect(RandomObservations(space), lambda _: 0, n_steps, seed=0)


def count_inputs(model):
    """Of a network with one hidden layer of 64 units."""
    return (len(model.weights_) - 65) // 64 - 1


def create_model(**options):
    return vc.NeuralValue((64,), gamma=0.9, **options)


def test_fit_learns_values_that_are_not_smooth_in_state_index():
    data = collect_data(spaces.Discrete(100, start=1), 5000)
    states = np.arange(1, 101)
    assert data.states.shape == (5000, 1)
    assert_allclose(create_model().fit(data).predict(states), states % 2, atol=0.05)


def test_discrete_columns_survive_slicing_and_concatenation():
    data = collect_data(MIXED_SPACE)
    joined = vc.Trajectories.concatenate([data[:30], data[50:]])
    assert joined.discrete_columns == ((0, -2, 5), (2, 0, 3))
    assert count_inputs(create_model().partial_fit(joined)) == 5 + 3 + 3


def test_concatenate_keeps_only_columns_that_all_parts_declare():
    parts = [collect_data(spaces.MultiDiscrete(sizes)) for sizes in ([3, 4], [3, 5])]
    assert vc.Trajectories.concatenate(parts).discrete_columns == ((0, 0, 3),)


@pytest.mark.parametrize("space", [MIXED_SPACE, spaces.MultiDiscrete([4, 3])], ids=["mixed", "all"])
def test_load_restores_encoding(space, tmp_path):
    data = collect_data(space)
    create_model().fit(data[:50]).save(tmp_path / "model.vcast")
    model = pickle.loads(pickle.dumps(vc.load(tmp_path / "model.vcast")))
    expected = create_model().fit(data).predict(data.states)
    assert_array_equal(model.partial_fit(data[50:]).predict(data.states), expected)


def test_learning_wrapper_matches_fit():
    model = create_model()
    env = vc.learning_wrapper(RandomObservations(MIXED_SPACE), model)
    data = vc.collect(env, lambda _: 0, 100, seed=0)
    assert_array_equal(model.weights_, create_model().fit(data).weights_)


def test_vector_environment_declares_discrete_columns():
    model = create_model()
    env = vc.learning_wrapper(gymnasium.make_vec("FrozenLake-v1", 2, "sync"), model, every=8)
    data = vc.collect(env, lambda _: env.action_space.sample(), 40, seed=0)
    assert (data.discrete_columns, count_inputs(model)) == (((0, 0, 16),), 16)


@pytest.mark.parametrize(
    ("size", "options"), [(9, {"learner": TD(0.001)}), (9, {"features": Identity()}), (10**9, {})]
)
def test_fit_keeps_raw_index_where_encoding_does_not_apply(size, options):
    assert count_inputs(create_model(**options).fit(collect_data(spaces.Discrete(size)))) == 1


@pytest.mark.parametrize("features", [None, Identity()], ids=["encoded", "raw"])
def test_initial_weights_select_encoding_by_their_size(features):
    data = collect_data(spaces.Discrete(9))
    first = create_model(features=features).fit(data)
    second = create_model(learner=TD(1e-9), initial_weights=first.weights_).fit(data)
    assert_allclose(second.predict(data.states), first.predict(data.states), atol=1e-4)
