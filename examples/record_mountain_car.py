"""Record mountain_car.csv, the log that `make demo` learns from.

The policy accelerates in the direction of motion, but one action in five is random. Each row
has a state, the reward for leaving it, and whether that step ended the episode.
"""

import csv
from itertools import count
from pathlib import Path

import gymnasium
import numpy as np

env, rng = gymnasium.make("MountainCar-v0"), np.random.default_rng(0)
with Path(__file__).with_name("mountain_car.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(
        ["episode", "step", "position", "velocity", "reward", "terminated", "truncated"]
    )
    for episode in range(40):
        state, _ = env.reset(seed=episode)
        for step in count():
            position, velocity = state
            action = rng.integers(3) if rng.random() < 0.2 else 2 * int(velocity >= 0)
            state, reward, terminated, truncated, _ = env.step(action)
            flags = int(terminated), int(truncated)
            writer.writerow(
                [episode, step, f"{position:.4f}", f"{velocity:.5f}", int(reward), *flags]
            )
            if terminated or truncated:
                break
