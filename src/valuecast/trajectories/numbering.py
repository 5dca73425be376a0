"""The episode index of each row, and its index within that episode."""

import numpy as np

from valuecast.trajectories.rows import Ends
from valuecast.validation import Flags, Ints


def compute_episode_indices(ends: Ends | Flags) -> Ints:
    """For each row, how many episodes ended before it."""
    is_last: Flags = ends != 0
    return np.subtract(np.cumsum(is_last), is_last, dtype=np.int64)


def compute_ages(ends: Ends | Flags) -> Ints:
    """For each row, how many rows of its episode came before it."""
    rows = np.arange(len(ends))
    return rows - np.maximum.accumulate(rows * (np.roll(ends, 1) != 0))
