"""Split a log into blocks and folds, by time or by episode. Rows are never shuffled."""

import math
from typing import NamedTuple

import numpy as np

from valuecast.automatic.log import Log
from valuecast.trajectories import End
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Flags, Ints

_MIN_EPISODE_COUNT, _MIN_IRREGULAR_EPISODE_COUNT = 8, 30
_SUFFICIENT_HORIZON_COUNT = 1500
"""Once the validation rows span this many horizons, more folds hardly change the selection."""


class Fold(NamedTuple):
    training_blocks: list[int]
    validation_block: int
    weight: float
    """The factor on its squared errors."""


def requires_temporal_split(log: Log) -> bool:
    """Whether to split `log` by time rather than by episode.

    The early rows of episodes contain no terminations to learn from. Episodes with a clock may be
    concurrent, and correlated through common causes. Many episodes of an irregular log
    each have few rows and their own times, so there the episode is the independent unit.
    """
    if log.silent_mask is not None and log.data.n_episodes >= _MIN_IRREGULAR_EPISODE_COUNT:
        return False
    if log.data.n_terminated > 1:
        return False
    return log.clock is not None or log.data.n_episodes < _MIN_EPISODE_COUNT


def assign_blocks(log: Log, block_count: int) -> Ints:
    """Each row's block index, from 0 to `block_count` − 1. A block may be empty."""
    ends = log.data.ends
    if requires_temporal_split(log):
        times = np.arange(len(ends)) if log.clock is None else log.clock
        # Each boundary is the time of a block's last row, so equal times share a block.
        boundaries = np.sort(times)[-(-np.arange(1, block_count) * len(ends) // block_count) - 1]
        return boundaries.searchsorted(times)
    terminated = np.append(ends[log.data.end_rows] == End.TERMINATED, [False] * log.data.is_open)
    blocks = np.empty(len(terminated), np.int64)
    # Terminations may be rare, so stratify by them. Reverse ranks fill the last block first.
    for stratum in (terminated == 1, terminated == 0):
        reverse_ranks = np.arange(stratum.sum())[::-1]
        if log.silent_mask is not None:  # Episodes with rare rows start late, so order is a bias.
            reverse_ranks = np.random.default_rng(0).permutation(reverse_ranks)
        blocks[stratum] = block_count - 1 - reverse_ranks * block_count // max(stratum.sum(), 1)
    return blocks[compute_episode_indices(ends)]


def compute_holdout_mask(log: Log) -> Flags:
    """Select about a quarter of the rows for testing: the latest rows, or whole episodes."""
    return np.equal(assign_blocks(log, 4), 3)


def plan_folds(log: Log, horizon_count: float) -> tuple[Ints, list[Fold]]:
    """Each row's block index, and the folds, for a sample that spans `horizon_count` horizons."""
    fold_count = math.ceil(_SUFFICIENT_HORIZON_COUNT / (horizon_count / 4))
    if requires_temporal_split(log):
        # Only the last fold extrapolates, as the final model will, so it has most of the weight.
        # Two are the minimum: a single fold, however long, might cover an atypical season.
        folds = [Fold([j for j in range(5) if j != k], k, w) for k, w in ((2, 2), (3, 3), (4, 9))]
        return assign_blocks(log, 5), folds[-max(fold_count, 2) :]
    folds = [Fold([j for j in range(4) if j != k], k, 1) for k in range(4)]
    return assign_blocks(log, 4), folds[-fold_count:]
