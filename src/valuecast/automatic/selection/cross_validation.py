"""Encode a log once, and cache the LSTD statistics of each block, for reuse by every fold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from valuecast.automatic.aggregation import aggregate_statistics, subsample_transitions
from valuecast.automatic.censoring import CensoredValueEstimator
from valuecast.automatic.dataset import LogDataset
from valuecast.automatic.encoding.encoder import Encoder
from valuecast.automatic.log import (
    Log,
    compute_training_mask,
    isolate_rows,
    sample_rows,
    select_rows,
)
from valuecast.automatic.ridge import (
    EXCLUSION_PENALTY,
    LSTDStatistics,
    Penalties,
    RidgeSolver,
    accumulate_statistics,
    sum_statistics,
)
from valuecast.automatic.selection.folds import plan_folds
from valuecast.errors import DataError
from valuecast.returns import check_finite_sum, compute_realised_returns, has_finite_sum
from valuecast.trajectories import End, Trajectories
from valuecast.validation import Floats, Ints, check_number

MAX_SAMPLE_SIZE = 100_000
"""LSTD uses every row. The trees and the ensemble weights use at most this many."""
_MIN_SEGMENT_HORIZONS = 4
"""In shorter segments of a sampled log, too much of each return is truncated."""


class CrossValidationCache:
    """The training data that all candidates share.

    Args:
        log, gamma: the training rows and the discount.
        lams: every λ for which LSTD statistics are needed.
        dataset: all the training rows, or None if `log` has them all.

    Attributes:
        data: the encoded log. If it has several episodes, their truncated returns are completed.
        censoring_estimator: the estimator that completed them, if any.
        row_blocks, all_blocks: the block index of each row, and the indices of non-empty blocks.
        folds: the folds whose training blocks have finite returns.
        sampled_rows: indices of rows whose returns consist mostly of observed rewards.
        states: the encoded states of `sampled_rows`.
        column_means, column_scales: the mean and standard deviation of each column of `states`.
        solvers: the ridge solver for each λ.
    """

    def __init__(
        self, log: Log, gamma: float, lams: Sequence[float], dataset: LogDataset | None = None
    ) -> None:
        self.gamma = gamma = check_number(gamma, "gamma", maximum=1)
        if not len(log.data):
            raise DataError(
                t"There is nothing to learn from: no row is followed by a reward.",
                code="data.no_transitions",
            )
        check_finite_sum(log.data, gamma)
        self.value_bounds = log.compute_value_bounds(gamma)
        segment_length = len(log.data) / log.data.n_episodes
        if (
            dataset
            and log.resumes
            and segment_length < _MIN_SEGMENT_HORIZONS * log.compute_horizon(gamma)
        ):
            self.encoder = Encoder.from_log(log, gamma, (dataset.row_count, dataset.episode_count))
            training_log = subsample_transitions(dataset, self.encoder, gamma, MAX_SAMPLE_SIZE)
            dataset = None  # The subsample stands for it.
            self.data = training_log.data
        else:
            self.encoder = Encoder.from_log(log, gamma)
            training_log, self.data = log, self.encoder.encode_log(log)

        training_mask = compute_training_mask(training_log, gamma)
        training_rows = np.flatnonzero(training_mask)
        self.sampled_rows = training_rows[sample_rows(len(training_rows), MAX_SAMPLE_SIZE)]
        self.states = self.data.states[self.sampled_rows]
        self.column_means, deviations = _compute_moments(self.states)
        self.column_scales: Floats = np.where(deviations > 1e-9, deviations, 1)
        solver = RidgeSolver(log, training_log, self.encoder, self.column_scales, gamma, min(lams))
        self.solvers = {lam: replace(solver, lam=lam) for lam in lams}

        self.censoring_estimator = None
        if self.data.n_episodes > max(self.data.n_terminated, 1):
            training_data = select_rows(self.data, training_mask)
            self.censoring_estimator = CensoredValueEstimator.fit(training_data, solver)
            self.data = self.censoring_estimator.complete_returns(self.data)

        self.row_blocks, folds = plan_folds(training_log, len(self.sampled_rows) / solver.horizon)
        self.all_blocks: list[int] = np.flatnonzero(np.bincount(self.row_blocks)).tolist()
        self._block_statistics, finite_blocks = {}, set()
        for block in self.all_blocks:
            mask = self.row_blocks == block
            # A transition between blocks belongs to the later one, which holds its outcome.
            mask[:-1] |= mask[1:] & (self.data.ends[:-1] == End.NONE)
            data = select_rows(self.data, mask & training_mask)
            self._block_statistics[block] = accumulate_statistics(self.encoder, gamma, lams, [data])
            if len(data) and has_finite_sum(data, gamma):
                finite_blocks.add(block)
        self.folds = [fold for fold in folds if finite_blocks.intersection(fold.training_blocks)]
        self._dataset_statistics = dataset and aggregate_statistics(
            dataset, self.encoder, gamma, lams, self.censoring_estimator
        )

    def get_statistics(self, blocks: list[int], lam: float) -> LSTDStatistics:
        """The sum over `blocks`. For `all_blocks` of a sample, the sum over the large log."""
        parts = [self._block_statistics[block] for block in blocks if block in self.all_blocks]
        parts = (
            [self._dataset_statistics]
            if self._dataset_statistics and blocks == self.all_blocks
            else parts
        )
        statistics = sum_statistics(part[[*self.solvers].index(lam)] for part in parts)
        assert statistics
        return statistics

    def solve_weights(
        self,
        blocks: list[int],
        lam: float,
        penalty_grid: Sequence[Penalties],
        with_totals: bool = False,
    ) -> Floats:
        """A column of weights, fitted on `blocks`, for each entry of `penalty_grid`.

        The encoder's cumulative columns are excluded, unless `with_totals` is true.
        """
        statistics, solver = self.get_statistics(blocks, lam), self.solvers[lam]
        factors = np.ones(len(self.column_scales))
        factors[self.encoder.cumulative_columns] = 1 if with_totals else EXCLUSION_PENALTY
        return np.column_stack(
            [solver.solve_weights(statistics, entry, factors) for entry in penalty_grid]
        )

    def compute_returns(self, blocks: list[int], weights: Floats) -> tuple[Ints, Floats]:
        """The indices into `states` of the rows in `blocks`, and the returns of those rows.

        No reward from another block is used: truncated returns bootstrap from the linear model
        with these `weights`. Dropping them would bias the sample toward short episodes.
        """
        data = isolate_rows(self.data, np.isin(self.row_blocks, blocks))
        indices = np.flatnonzero(data.ends[self.sampled_rows] != End.CUT_OFF)
        observed_returns, bootstrap_discounts, bootstrap_rows = (
            array[self.sampled_rows[indices]]
            for array in compute_realised_returns(data, self.gamma)
        )
        # `bootstrap_rows` is sorted, so each distinct value belongs to the next episode.
        is_first = np.diff(bootstrap_rows, prepend=-1) > 0
        last_states = self.data.states[bootstrap_rows[is_first]]
        last_values = self.encoder.compute_linear_values(weights, last_states)
        bootstrap_values = last_values[np.cumsum(is_first) - 1]
        return indices, observed_returns + bootstrap_discounts * bootstrap_values

    def compute_lambda_residuals(self, blocks: list[int], weights: Floats, lam: float) -> Floats:
        """For the rows of `compute_returns`, the λ-return of a linear model minus its value."""
        data = isolate_rows(self.data, np.isin(self.row_blocks, blocks))
        values = self.encoder.compute_linear_values(weights, data.states)
        next_values = self.gamma * data.discounts * np.roll(values, -1) * (data.ends == End.NONE)
        td_errors = data.rewards + next_values - values
        errors = Trajectories.from_validated(data.states, td_errors, data.ends, data.discounts)
        rows = self.sampled_rows[data.ends[self.sampled_rows] != End.CUT_OFF]
        return np.asarray(compute_realised_returns(errors, self.gamma * lam).reward_sum[rows])


def _compute_moments(states: Floats) -> tuple[Floats, Floats]:
    """Column means and standard deviations. Chunking avoids a slow full-size allocation."""
    means = states.mean(axis=0)
    chunks = (chunk - means for chunk in np.array_split(states, 1 + states.size // 2**16))
    squared_deviations = sum(np.einsum("ij,ij->j", chunk, chunk) for chunk in chunks)
    return means, np.sqrt(squared_deviations / len(states))
