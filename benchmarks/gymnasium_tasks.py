"""Gymnasium tasks for the benchmarks of default settings, with test states and their values."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import gymnasium
import numpy as np

import valuecast as vc
from valuecast.returns import compute_realised_returns

GAMMA = 0.99
EPSILON = 0.1
TEST_SEED = 1000
TEST_STEPS = 10_000


class GymnasiumTask(NamedTuple):
    """Training data, and held-out on-policy states with their true values or realised returns."""

    data: vc.Trajectories
    states: np.ndarray
    values: np.ndarray
    space: Any
    gamma: float = GAMMA

    @property
    def baseline_rmse(self) -> float:
        """The RMSE of the best constant prediction."""
        return float(self.values.std())

    def compute_rmse(self, model: Any) -> float:
        return float(np.sqrt(np.mean((model.predict(self.states) - self.values) ** 2)))


@cache
def build_cartpole(n_steps: int = 30_000, seed: int = 0) -> GymnasiumTask:
    """A linear controller that never fails: every episode is truncated, and every value is 100."""
    env = gymnasium.make("CartPole-v1")

    def choose_action(state):
        return int(state @ [0.1, 0.5, 10, 2] > 0)

    data = vc.collect(env, choose_action, n_steps, seed)
    states = vc.collect(env, choose_action, 2000, TEST_SEED).states
    return GymnasiumTask(data, states, np.full(len(states), 1 / (1 - GAMMA)), env.observation_space)


@cache
def build_acrobot(n_steps: int = 10_000, seed: int = 0) -> GymnasiumTask:
    """Torque along the second joint's velocity, with 10% random actions; Monte Carlo values."""
    test_data = _collect_acrobot(TEST_STEPS, TEST_SEED)
    returns, remaining_discounts, _ = compute_realised_returns(test_data, GAMMA)
    is_complete = remaining_discounts == 0
    space = gymnasium.make("Acrobot-v1").observation_space
    data = _collect_acrobot(n_steps, seed)
    return GymnasiumTask(data, test_data.states[is_complete], returns[is_complete], space)


@cache
def _collect_acrobot(n_steps: int, seed: int) -> vc.Trajectories:
    rng = np.random.default_rng(seed)

    def choose_action(state):
        return rng.integers(3) if rng.random() < EPSILON else 2 * int(state[5] > 0)

    return vc.collect(gymnasium.make("Acrobot-v1"), choose_action, n_steps, seed)


def build_frozen_lake(n_steps: int = 30_000, seed: int = 0) -> GymnasiumTask:
    """The slippery 4 by 4 map under an ε-greedy optimal policy; exact values."""
    return _build_tabular("FrozenLake-v1", n_steps, seed)


def build_taxi(n_steps: int = 30_000, seed: int = 0) -> GymnasiumTask:
    """500 discrete states under an ε-greedy optimal policy; exact values."""
    return _build_tabular("Taxi-v4", n_steps, seed)


@cache
def _build_tabular(name: str, n_steps: int, seed: int) -> GymnasiumTask:
    env, rng = gymnasium.make(name), np.random.default_rng(seed)
    greedy_actions, values = _solve_tabular(name)

    def choose_action(state):
        return rng.integers(env.action_space.n) if rng.random() < EPSILON else greedy_actions[state]

    data = vc.collect(env, choose_action, n_steps, seed)
    rng = np.random.default_rng(TEST_SEED)
    states = vc.collect(env, choose_action, TEST_STEPS, TEST_SEED).states
    return GymnasiumTask(data, states, values[states[:, 0].astype(int)], env.observation_space)


@cache
def _solve_tabular(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The optimal action in each state, and the state values of the ε-greedy policy."""
    env = gymnasium.make(name).unwrapped
    n_states, n_actions = env.observation_space.n, env.action_space.n
    transitions = np.zeros((n_states, n_actions, n_states))
    rewards = np.zeros((n_states, n_actions))
    for state, action in np.ndindex(rewards.shape):
        for probability, next_state, reward, terminated in env.P[state][action]:
            transitions[state, action, next_state] += probability * (not terminated)
            rewards[state, action] += probability * reward
    values = np.zeros(n_states)
    for _ in range(300):
        action_values = rewards + GAMMA * transitions @ values
        values = action_values.max(axis=1)
    greedy_actions = action_values.argmax(axis=1)
    policy = (1 - EPSILON) * np.eye(n_actions)[greedy_actions] + EPSILON / n_actions
    system = np.eye(n_states) - GAMMA * np.einsum("sa,san->sn", policy, transitions)
    return greedy_actions, np.linalg.solve(system, (policy * rewards).sum(axis=1))


TASK_BUILDERS: dict[str, Callable[..., GymnasiumTask]] = {
    "CartPole": build_cartpole,
    "Acrobot": build_acrobot,
    "FrozenLake": build_frozen_lake,
    "Taxi": build_taxi,
}
