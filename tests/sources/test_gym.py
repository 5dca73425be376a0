from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import valuecast as vc
from tests.errors import raises_code
from tests.sources.counter import (
    MODES,
    SPACE_CASES,
    Counter,
    assert_same_rows,
    create_expected_data,
)
from valuecast.features import Tiles
from valuecast.features.ranges import read_space

pytestmark = pytest.mark.slow

TERMINATED, TRUNCATED, BOTH = (True, False), (False, True), (True, True)
TASKS = [(2, TERMINATED), (3, TRUNCATED), (1, BOTH)]


def create_random_policy(env):
    return lambda observation: env.action_space.sample()


@pytest.mark.parametrize("kind", SPACE_CASES)
@pytest.mark.parametrize("ending", [TERMINATED, TRUNCATED, BOTH])
@pytest.mark.parametrize("n_steps", [1, 6, 7])
def test_collect_matches_single_environment(kind, ending, n_steps):
    data = vc.collect(Counter(3, ending, kind), lambda observation: 0, n_steps)
    assert_same_rows(data, create_expected_data(3, ending, n_steps, kind))


@pytest.mark.parametrize("kind", SPACE_CASES)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("copy", [True, False])
def test_collect_omits_autoreset_steps(kind, mode, copy):
    factories = [partial(Counter, *task, kind) for task in TASKS]
    env = SyncVectorEnv(factories, copy=copy, autoreset_mode=mode)
    # In 12 steps of the vector, a next-step reset takes one after every episode.
    counts = (8, 9, 6) if mode == AutoresetMode.NEXT_STEP else (12, 12, 12)
    parts = [create_expected_data(*task, n, kind) for task, n in zip(TASKS, counts, strict=True)]
    assert_same_rows(
        vc.collect(env, create_random_policy(env), sum(counts)), vc.Trajectories.concatenate(parts)
    )


@pytest.mark.parametrize("mode", MODES)
def test_collect_returns_exact_step_count_from_vector(mode):
    env = SyncVectorEnv([partial(Counter, *task) for task in TASKS], autoreset_mode=mode)
    for n_steps in range(1, 20):
        data = vc.collect(env, create_random_policy(env), n_steps)
        assert (len(data), data.n_seams, data.is_open) == (n_steps, 0, False)


@pytest.mark.parametrize("mode", MODES)
def test_collect_matches_between_sync_and_async_vectors(mode):
    factories = [partial(gymnasium.make, "CartPole-v1", max_episode_steps=15)] * 2
    sync_env, async_env = (
        kind(factories, autoreset_mode=mode) for kind in (SyncVectorEnv, AsyncVectorEnv)
    )
    try:
        data = vc.collect(async_env, create_random_policy(async_env), 300, seed=3)
    finally:
        async_env.close()
    assert_same_rows(data, vc.collect(sync_env, create_random_policy(sync_env), 300, seed=3))
    assert 0 < data.n_terminated < data.n_episodes - 2


def test_collect_supports_native_vector_environment():
    env = gymnasium.make_vec("CartPole-v1", 8, vectorization_mode="vector_entry_point")
    data = vc.collect(env, create_random_policy(env), 2000, seed=0)
    assert (data.rewards[data.transition_rows] == 1).all()  # A reset step has reward 0.
    assert data.n_terminated > 50
    assert abs(data.states[data.end_rows[:-1] + 1]).max() <= 0.05


def test_collect_is_reproducible_with_seed():
    env = gymnasium.make("Blackjack-v1")
    first, repeated, other = (
        vc.collect(env, create_random_policy(env), 200, seed) for seed in (1, 1, 2)
    )
    assert_same_rows(first, repeated)
    assert first.states.tolist() != other.states.tolist()


def test_collect_copies_reused_observation_array():
    env, shared = Counter(3), np.zeros(1)
    env.observe = lambda t: shared.fill(t) or shared
    assert_same_rows(
        vc.collect(env, create_random_policy(env), 7), create_expected_data(3, TERMINATED, 7)
    )


@pytest.mark.parametrize("kind", SPACE_CASES)
def test_flatten_matches_columns_of_from_space(kind):
    space = SPACE_CASES[kind][0]
    space.seed(0)
    states = np.vstack([vc.flatten(space, space.sample()) for _ in range(400)])
    low, high, _ = read_space(space)
    assert (abs(states.min(axis=0) - low) <= 0.05 * (high - low)).all()
    assert (abs(states.max(axis=0) - high) <= 0.05 * (high - low)).all()
    model = vc.LinearValue(Tiles.from_space(space, size=4096), gamma=0.9)
    assert model.fit(vc.collect(Counter(5, kind=kind), lambda _: 0, 50)).n_outside_ == 0


def test_collect_and_flatten_reject_invalid_input():
    env = Counter()
    with raises_code(vc.SettingError, "env.invalid", env="CartPole-v1"):
        vc.collect("CartPole-v1", create_random_policy(env), 5)
    with raises_code(vc.SettingError, "policy.not_callable", policy=0):
        vc.collect(env, 0, 5)
    with raises_code(vc.SettingError, "space.unsupported"):
        vc.flatten(spaces.Dict(words=spaces.Text(5)), {"words": "hi"})
    with raises_code(vc.DataError, "observation.wrong_shape"):
        vc.flatten(spaces.Dict(a=spaces.Discrete(2)), {"b": 1})
    env.observe = lambda t: np.array([t, t])
    with raises_code(vc.DataError, "observation.wrong_shape"):
        vc.collect(env, create_random_policy(env), 5)
    env.observe = lambda t: np.array([np.nan if t else 0])
    with raises_code(vc.DataError, "array.not_finite", element="states[1, 0]"):
        vc.collect(env, create_random_policy(env), 5)
