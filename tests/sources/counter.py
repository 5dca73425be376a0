"""An environment with deterministic transitions."""

import gymnasium
import numpy as np
from gymnasium import spaces

import valuecast as vc

MODES = list(gymnasium.vector.AutoresetMode)
NESTED_SPACE = spaces.Dict(
    [
        ("z", spaces.Discrete(10)),
        ("a", spaces.Tuple([spaces.Box(0, 50, (2, 2)), spaces.MultiDiscrete([20, 30])])),
        ("m", spaces.MultiBinary(1)),
    ]
)


def create_nested_observation(t):
    box = np.float32([[t, 2 * t], [3 * t, 4 * t]])
    return {"a": (box, np.array([t + 1, t + 2])), "m": np.int8([t % 2]), "z": t}


# For each kind: the space, the observation at time t, and the state that it should become.
SPACE_CASES = {
    "box": (spaces.Box(0, 9, (1,)), lambda t: np.float32([t]), lambda t: [t]),
    "discrete": (spaces.Discrete(10, start=-1), lambda t: t - 1, lambda t: [t - 1]),
    "multi": (spaces.MultiDiscrete([10, 3]), lambda t: np.array([t, t % 3]), lambda t: [t, t % 3]),
    "tuple": (spaces.Tuple([spaces.Discrete(10)] * 2), lambda t: (t, 9 - t), lambda t: [t, 9 - t]),
    "nested": (
        NESTED_SPACE,
        create_nested_observation,
        lambda t: [t, t, 2 * t, 3 * t, 4 * t, t + 1, t + 2, t % 2],
    ),
}


class Counter(gymnasium.Env):
    """Counts from 0 to `length`, with the new count as reward, then returns `ending`'s flags."""

    action_space = spaces.Discrete(2)

    def __init__(self, length=2, ending=(True, False), kind="box"):
        self.length, self.ending = length, ending
        self.observation_space, self.observe, _ = SPACE_CASES[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(0), {}

    def step(self, action):
        self.t += 1
        flags = self.ending if self.t == self.length else (False, False)
        return self.observe(self.t), float(self.t), *flags, {}


def create_expected_data(length, ending, n_steps, kind="box"):
    """The first `n_steps` of a `Counter`."""
    lengths = [length] * (n_steps // length) + [n_steps % length] * bool(n_steps % length)
    return vc.Trajectories.from_episodes(
        [[SPACE_CASES[kind][2](t) for t in range(step_count + 1)] for step_count in lengths],
        [np.arange(1, step_count + 1) for step_count in lengths],
        [ending[0] and step_count == length for step_count in lengths],
    )


def assert_same_rows(data, expected):
    for name in ("states", "rewards", "ends"):
        np.testing.assert_array_equal(getattr(data, name), getattr(expected, name))
