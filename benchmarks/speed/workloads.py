"""The experience and features that the sections on linear models share."""

from functools import cache
from itertools import count, islice, product
from math import gcd

import gymnasium
import numpy as np

import valuecast as vc
from valuecast.features import Fourier, Tiles

CAR_TILES = Tiles([-1.2, -0.07], [0.6, 0.07], 8, 8)


@cache
def collect_mountain_car(n_steps: int) -> vc.Trajectories:
    """Mountain Car, pushed the way that it is moving, with one action in ten at random."""
    env, rng = gymnasium.make("MountainCar-v0").unwrapped, np.random.default_rng(0)

    def policy(state):
        return rng.integers(3) if rng.random() < 0.1 else 2 * int(state[1] >= 0)

    data = vc.collect(env, policy, n_steps, seed=0)
    return _create_terminated_data(
        data.states[:n_steps], data.rewards[:n_steps], data.ends[:n_steps] > 0
    )


def simulate_drift(
    n_steps: int, width: int, length: int = 200, predictions: int = 1
) -> vc.Trajectories:
    """A point that drifts in the unit cube, in episodes of this length, paid by where it is."""
    rng = np.random.default_rng(width)
    states = abs(rng.normal(0, 0.03, (n_steps, width)).cumsum(axis=0) % 2 - 1)
    rewards = states @ rng.random((width, predictions)) / width
    rewards = rewards[:, 0] if predictions == 1 else rewards
    return _create_terminated_data(states, rewards, np.arange(1, n_steps + 1) % length == 0)


def _create_terminated_data(states, rewards, ends) -> vc.Trajectories:
    """Every episode terminates, the last too, so that no peer needs to know of cut-offs."""
    return vc.Trajectories(states, rewards, np.append(ends[:-1], True))


def create_unit_tiles(width: int, tiles: int, tilings: int, size: int | None = None) -> Tiles:
    return Tiles([0] * width, 1, tiles, tilings, size=size)


def compute_peer_features(features: Tiles | Fourier, states, xp=np):
    """A peer's features, in NumPy or JAX: the active tiles, or the cosines. It has its own hash."""
    low, high, width = np.array(features.low), np.array(features.high), states.shape[1]
    unit = (states - low) / (high - low)
    if isinstance(features, Fourier):
        frequencies = np.array(list(product(range(features.order + 1), repeat=width)))
        return xp.cos(unit @ (np.pi * frequencies.T))
    n, tiles, size = features.tilings, features.tiles, features.size
    steps = list(islice((c for c in count(1, 2) if gcd(c, n) == 1), width))
    shifts = (np.outer(steps, np.arange(n)) % n).astype(np.uint32)
    fine = xp.clip(unit * (tiles * n), 0, tiles * n - 1).astype(np.uint32)
    keys = np.random.default_rng(0).integers(2**31, size=width) * 2 + 1
    strides = keys if size else (tiles + 1) ** np.arange(width)[::-1]
    cells = sum((fine[:, j, None] + shifts[j]) // n * np.uint32(strides[j]) for j in range(width))
    cells_per_tiling = features.n_features // n
    cells = (cells >> 8) % cells_per_tiling if size else cells
    return (cells + np.arange(n, dtype=np.uint32) * cells_per_tiling).astype(np.int32)


def compute_peer_values(weights, rows):
    """The values of rows from `compute_peer_features`."""
    return rows @ weights if rows.dtype.kind == "f" else weights[rows].sum(axis=1)
