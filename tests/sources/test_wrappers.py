import pickle
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv

import valuecast as vc
from tests.sources.counter import MODES, Counter, assert_same_rows
from valuecast.features import OneHot, Tiles
from valuecast.learners import LSTD, TD, MonteCarlo, TrueOnlineTD


@pytest.mark.parametrize("name", ["MountainCar-v0", "Blackjack-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("learner", [TrueOnlineTD(0.01, lam=0.9), MonteCarlo(0.01)])
def test_learning_wrapper_matches_fit(name, learner):
    unwrapped_env = gymnasium.make(name)
    features = Tiles.from_space(unwrapped_env.observation_space)
    model = vc.LinearValue(features, learner, gamma=0.9, initial_weights=0.1)
    env = vc.learning_wrapper(gymnasium.make(name), model)
    data = vc.collect(env, lambda _: env.action_space.sample(), 450, seed=0)
    env.close()
    expected_data = vc.collect(
        unwrapped_env, lambda _: unwrapped_env.action_space.sample(), 450, seed=0
    )
    np.testing.assert_array_equal(data.states, expected_data.states)
    np.testing.assert_allclose(model.weights_, model.replace().fit(data).weights_, atol=1e-12)


def test_reset_clears_trace_when_state_is_unchanged():
    inner_env = Counter(9, kind="discrete")
    inner_env.observe = lambda t: 0
    model = vc.LinearValue(OneHot(1), TD(0.1, lam=1.0), gamma=1.0)
    env = vc.learning_wrapper(inner_env, model)
    for _ in range(2):
        env.reset()
        env.step(0)
    assert model.weights_ == pytest.approx([0.2])  # An uncleared trace would give 0.3.


def test_learning_wrapper_omits_autoreset_step():
    model = vc.LinearValue(OneHot(3), TD(1.0), gamma=1.0)
    env = vc.learning_wrapper(gymnasium.wrappers.Autoreset(Counter(2)), model)
    env.reset()
    for _ in range(9):
        env.step(0)
    assert model.weights_ == pytest.approx([3, 2, 0])


@pytest.mark.parametrize("mode", MODES)
def test_vector_learning_wrapper_matches_fit(mode):
    factories = [
        partial(gymnasium.make, "MountainCar-v0", max_episode_steps=n) for n in (7, 11, 200)
    ]
    inner_env = SyncVectorEnv(factories, autoreset_mode=mode)
    features = Tiles.from_space(inner_env.single_observation_space)
    model = vc.LinearValue(features, LSTD(ridge=0.1), gamma=0.9)
    env = vc.learning_wrapper(inner_env, model, every=16)
    # A whole number of the vector's steps: 96, of which next-step resets take 12 and 8.
    n_steps = 3 * 96 - 20 * (mode.value == "NextStep")
    data = vc.collect(env, lambda _: env.action_space.sample(), n_steps, seed=0)
    assert model.weights_.any()
    env.close()
    np.testing.assert_allclose(model.weights_, model.replace().fit(data).weights_, atol=1e-9)


def test_missing_extra_error_names_install_command():
    code = """
import sys
sys.modules.update(gymnasium=None, minari=None, distributed=None)
import valuecast as vc
model = vc.LinearValue(vc.features.OneHot(2), gamma=0.5)
for call in lambda: vc.learning_wrapper(0, model), lambda: vc.from_minari("a-v0"), vc.cluster("").__enter__:
    try:
        call()
    except vc.ValuecastError as error:
        print(error)
"""  # noqa: E501
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    commands = [f'pip install ".[{extra}]"' for extra in ("gymnasium", "minari", "dask")]
    assert [line.partition("run: ")[2] for line in lines] == commands


@pytest.mark.filterwarnings("ignore::UserWarning")  # check_env warns about wrappers.
def test_learning_wrapper_supports_check_env_make_and_pickle():
    model = vc.LinearValue(OneHot(16), TD(0.1), gamma=0.9)
    env = vc.learning_wrapper(gymnasium.make("FrozenLake-v1"), model)
    check_env(env, skip_render_check=True)
    for clone in gymnasium.make(env.spec), pickle.loads(pickle.dumps(env)):
        assert clone.reset(seed=0)[0] == 0
        assert clone.model.learner.step_size == 0.1


@pytest.mark.parametrize("mode", MODES)
def test_list_info_gives_same_transitions_as_dict_info(mode):
    def collect_and_learn(wrap_env):
        inner_env = wrap_env(
            SyncVectorEnv([partial(Counter, n) for n in (2, 3)], autoreset_mode=mode)
        )
        model = vc.LinearValue(OneHot(4), TD(0.1), gamma=0.9)
        env = vc.learning_wrapper(inner_env, model, every=4)
        return vc.collect(env, lambda _: np.zeros(2, int), 30), model.weights_

    data, weights = collect_and_learn(gymnasium.wrappers.vector.DictInfoToList)
    expected_data, expected_weights = collect_and_learn(lambda env: env)
    assert_same_rows(data, expected_data)
    assert weights.any()
    np.testing.assert_array_equal(weights, expected_weights)
