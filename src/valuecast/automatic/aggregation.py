"""Reducing a dataset to what fits in memory: LSTD statistics, or a subsample of transitions."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from valuecast.automatic.censoring import CensoredValueEstimator
from valuecast.automatic.dataset import LogDataset, run_on_partitions
from valuecast.automatic.encoding.encoder import Encoder
from valuecast.automatic.log import Log, compute_training_mask, merge_transitions, select_rows
from valuecast.automatic.ridge import LSTDStatistics, accumulate_statistics, sum_statistics
from valuecast.trajectories import End, Trajectories


def aggregate_statistics(
    dataset: LogDataset,
    encoder: Encoder,
    gamma: float,
    lams: Sequence[float],
    censoring_estimator: CensoredValueEstimator | None,
) -> list[LSTDStatistics | None]:
    """The LSTD statistics of every row of `dataset`, for each λ."""
    aggregate = partial(_aggregate_partition, encoder, gamma, lams, censoring_estimator)
    totals: list[LSTDStatistics | None] = [None] * len(lams)
    for statistics in run_on_partitions(aggregate, dataset.partitions, "Learning"):
        totals = [*map(sum_statistics, zip(totals, statistics, strict=True))]
    return totals


def subsample_transitions(
    dataset: LogDataset, encoder: Encoder, gamma: float, row_count: int
) -> Log:
    """About `row_count` rows, encoded with their full history, and with unchanged returns."""
    subsample = partial(_subsample_partition, encoder, gamma, row_count / dataset.row_count)
    partitions = run_on_partitions(subsample, dataset.partitions, "Learning")
    chunks = [chunk for partition in partitions for chunk in partition]
    # Of the row that two chunks share, only the second copy has a transition.
    mask = np.ones(sum(len(chunk.filled) for chunk in chunks), bool)
    last_rows = np.cumsum([len(chunk.filled) for chunk in chunks]) - 1
    mask[last_rows] = [not chunk.data.is_open for chunk in chunks]
    states, rewards, ends, discounts = (
        np.concatenate([getattr(chunk.data, name) for chunk in chunks])[mask]
        for name in ("states", "rewards", "ends", "discounts")
    )
    clocks = [chunk.clock for chunk in chunks if chunk.clock is not None]
    return Log(
        Trajectories.from_validated(states, rewards, ends, discounts),
        clock=np.concatenate(clocks)[mask] if clocks else None,
        filled=np.concatenate([chunk.filled for chunk in chunks])[mask],
    )


def _aggregate_partition(
    encoder: Encoder,
    gamma: float,
    lams: Sequence[float],
    censoring_estimator: CensoredValueEstimator | None,
    chunks: Iterable[Log],
) -> list[LSTDStatistics | None]:
    memory = encoder.create_memory()

    def encode_chunk(log: Log) -> Trajectories:
        data = encoder.encode_log(log, memory)
        data = censoring_estimator.complete_returns(data) if censoring_estimator else data
        has_imputed_rewards = len(log.data) and log.imputed_reward_mask.any()
        return select_rows(data, compute_training_mask(log, gamma)) if has_imputed_rewards else data

    return accumulate_statistics(encoder, gamma, lams, map(encode_chunk, chunks))


def _subsample_partition(
    encoder: Encoder, gamma: float, fraction: float, chunks: Iterable[Log]
) -> list[Log]:
    memory, rng, subsamples = encoder.create_memory(), np.random.default_rng(0), []
    for log in chunks:
        data = encoder.encode_log(log, memory)
        is_sampled = (rng.random(len(data.ends)) < fraction) | (data.ends != End.NONE)
        is_sampled[[0, -1]] = True
        subsample = merge_transitions(data, gamma, is_sampled)
        clock = None if log.clock is None else log.clock[is_sampled]
        subsamples.append(Log(subsample, clock=clock, filled=log.imputed_reward_mask[is_sampled]))
    return subsamples
