"""Values are compared with iteration over each environment's table, or counted by hand."""

import gymnasium as gym
import numpy as np
import pytest

import valuecast as vc
from tests.errors import raises_code

UP, RIGHT, DOWN = 0, 1, 2
RNG = np.random.default_rng(0)


def make_environment(prefix):
    return gym.make(max(name for name in gym.registry if name.startswith(f"{prefix}-v")))


@pytest.mark.parametrize("name", ["FrozenLake", "CliffWalking", "Taxi"])
def test_from_gymnasium_matches_iterative_policy_evaluation(name):
    env = make_environment(name)
    table, n = env.unwrapped.P, env.observation_space.n
    policy = np.random.default_rng(0).dirichlet(np.ones(env.action_space.n), n)
    values = np.zeros(n)
    for _ in range(40):
        values = [
            sum(
                policy[s, a] * probability * (reward + 0.5 * values[target] * (not terminated))
                for a in table[s]
                for probability, target, reward, terminated in table[s][a]
            )
            for s in range(n)
        ]
    mrp = vc.MRP.from_gymnasium(env, policy)
    visited = mrp.distribution() > 0
    np.testing.assert_allclose(mrp.values(0.5)[visited], np.array(values)[visited], atol=1e-8)


def test_from_gymnasium_evaluates_shortest_cliff_path():
    def select_action(state):
        return DOWN if state % 12 == 11 else UP if state >= 36 else RIGHT

    mrp = vc.MRP.from_gymnasium(make_environment("CliffWalking"), select_action)
    assert mrp.values(1)[[36, 47]] == pytest.approx([-13, 0])
    assert mrp.mean_length == pytest.approx(13)


def test_from_gymnasium_samples_only_tabulated_rewards():
    data = vc.MRP.from_gymnasium(make_environment("CliffWalking")).sample(n_steps=5000, seed=0)
    assert set(data.rewards[data.transition_rows]) == {-1, -100}


@pytest.mark.parametrize(
    ("name", "policy", "code", "parameters"),
    [
        ("MountainCar", None, "environment.no_table", {}),
        ("FrozenLake", [0] * 15, "policy.wrong_shape", {}),
        ("FrozenLake", [0] * 15 + [4], "policy.invalid", {"state": 15}),
        ("FrozenLake", np.full((16, 4), 0.3), "policy.invalid", {"state": 0}),
        ("FrozenLake", lambda state: RNG.integers(4), "policy.nondeterministic", {}),
    ],
)
def test_from_gymnasium_rejects_invalid_environment_or_policy(name, policy, code, parameters):
    with raises_code(vc.DataError, code, **parameters):
        vc.MRP.from_gymnasium(make_environment(name), policy)
