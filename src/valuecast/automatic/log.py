"""Trajectories that come from a table, with metadata about their columns."""

from collections.abc import Iterable
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.automatic.timing import RewardWeights, Timing
from valuecast.errors import DataError
from valuecast.returns import compute_realised_returns
from valuecast.trajectories import End, Ends, Trajectories
from valuecast.validation import Flags, Floats, Ints, as_flags, as_vector, check_integer

MAX_FLOAT = np.finfo(float).max
"""Replaces infinity as a bound, because a model file holds only finite numbers."""
_MAX_IMPUTED_STEPS = 10


class Log:
    """The rows of a table, sorted by episode and then by time.

    Args:
        data: one row, with one reward, for each row of the table. Its states are the imputed
            input columns in their original units, or a column of zeros if there are no inputs.
        categorical: the indices of the columns that hold category codes. A code that is absent
            from the training data belongs to no category.
        signal: the index of the column to forecast, if any: `rewards[t]` is then its entry t + 1.
        clock: each row's local time, in seconds since 1970.
        filled: a mask of the rows whose signal or reward is imputed.
        resumes: whether this is a chunk of a larger log that starts inside an episode.
        forgetful: whether the model must be memoryless, using no earlier rows.
        age: the index of a column that only gives `timing` its ages, and so is no feature.
        timing, reward_weights: only if some rows are not one step apart. `fit_table` sets them.

    Prediction reads only the states, the clock, the timing and the episode boundaries.
    """

    def __init__(
        self,
        data: Trajectories,
        *,
        categorical: Iterable[int] = (),
        signal: int | None = None,
        clock: ArrayLike | None = None,
        filled: ArrayLike | None = None,
        resumes: bool = False,
        forgetful: bool = False,
        age: int | None = None,
        timing: Timing | None = None,
        reward_weights: RewardWeights | None = None,
    ) -> None:
        row_count, width = data.states.shape
        if data.rewards.ndim != 1:
            reward_count = data.rewards.shape[1]
            raise DataError(
                t"A log has one reward a row, not a vector of {reward_count}. "
                t"Fit a model for each prediction.",
                code="log.vector_rewards",
            )
        self.data, self.resumes, self.forgetful = data, resumes, forgetful
        self.age, self.timing, self.reward_weights = age, timing, reward_weights
        self.categorical = [check_integer(j, "categorical", 0, width - 1) for j in categorical]
        self.signal = None if signal is None else check_integer(signal, "signal", 0, width - 1)
        self.clock = None if clock is None else as_vector(clock, row_count, "clock")
        self.filled = (
            np.zeros(row_count, bool) if filled is None else as_flags(filled, row_count, "filled")
        )

    def select(self, rows: Flags) -> Self:
        """Keep the rows where the mask `rows` is true. Episodes are truncated at each gap."""
        return type(self)(
            select_rows(self.data, rows),
            categorical=self.categorical,
            signal=self.signal,
            clock=None if self.clock is None else self.clock[rows],
            filled=self.filled[rows],
            resumes=self.resumes,
            forgetful=self.forgetful,
            age=self.age,
            timing=self.timing and self.timing.select_rows(rows),
            reward_weights=self.reward_weights and self.reward_weights.select_rows(rows),
        )

    def with_states(self, states: Floats) -> Self:
        """A shallow copy whose states are `states`."""
        log, data = copy(self), self.data
        log.data = Trajectories.from_validated(states, data.rewards, data.ends, data.discounts)
        return log

    @property
    def silent_mask(self) -> Flags | None:
        """None unless the log is irregular."""
        return self.timing.is_silent if self.timing else None

    @property
    def total_weights(self) -> Floats:
        return (
            self.reward_weights.total.copy() if self.reward_weights else np.ones(len(self.filled))
        )

    @property
    def imputed_weights(self) -> Floats:
        """The part of `total_weights` whose rewards are imputed."""
        is_imputed = self.filled
        if self.signal is not None:
            is_imputed = np.append(self.filled[1:], False) & (self.data.ends == End.NONE)
        if not self.reward_weights:
            return is_imputed.astype(float)
        return np.where(is_imputed, self.reward_weights.total, self.reward_weights.missing)

    @property
    def imputed_reward_mask(self) -> Flags:
        """Whether the reward of the transition from each row is imputed, at least in part."""
        return self.imputed_weights > 0

    def compute_training_ends(self) -> Ends:
        """The ends, and a truncation at each gap that is too long to impute its rewards."""
        if not (self.timing and self.reward_weights):
            return self.data.ends
        is_long = np.roll(self.timing.elapsed, -1) > _MAX_IMPUTED_STEPS
        is_truncated = is_long & (self.reward_weights.missing > 0)
        return np.where(is_truncated, np.uint8(End.CUT_OFF), self.data.ends)

    def compute_mean_discount(self, gamma: float) -> float:
        """The mean discount of the transitions that do not terminate."""
        return gamma * compute_mean_factor(self.data)

    def compute_horizon(self, gamma: float) -> float:
        """The effective number of rewards in a return, given `gamma` and the termination rate."""
        return float(1 / (1 - gamma * self.data.discounts.mean()))

    def compute_value_bounds(self, gamma: float) -> Floats:
        """The minimum and maximum return that the rewards allow. A signal is unbounded."""
        if self.signal is not None:
            return np.array([-MAX_FLOAT, MAX_FLOAT])
        rewards = self.data.rewards / np.maximum(self.total_weights, 1)
        extremes = rewards.min(initial=0), rewards.max(initial=0)
        return np.array(
            [r / (1 - gamma) if gamma < 1 else np.sign(r) * MAX_FLOAT for r in extremes]
        )


def compute_mean_factor(data: Trajectories) -> float:
    """The mean of `data.discounts` over the rows that do not terminate."""
    return float(data.discounts.sum() / (len(data.ends) - data.n_terminated or 1)) or 1.0


def compute_training_mask(log: Log, gamma: float) -> Flags:
    """Exclude rows whose returns are over 25% imputed, but at most 25% of the transitions."""
    data = log.data
    if not (imputed_weights := log.imputed_weights).any():
        return np.ones(len(data.ends), bool)
    indicators = np.column_stack([imputed_weights, log.total_weights])
    counts = Trajectories.from_validated(data.states, indicators, data.ends, data.discounts.copy())
    imputed_weight, total_weight = (
        compute_realised_returns(counts, gamma, k).reward_sum for k in (0, 1)
    )
    imputed_fraction = imputed_weight / np.maximum(total_weight, 1)
    mask = imputed_fraction <= max(0.25, np.quantile(imputed_fraction[data.transition_rows], 0.75))
    mask |= data.ends == End.TERMINATED
    # A transition also needs the row of its next state.
    mask[1:] |= mask[:-1] & (data.ends[:-1] == End.NONE)
    return np.asarray(mask)


def isolate_rows(data: Trajectories, mask: Flags) -> Trajectories:
    """Keep all rows, but remove each transition from or to a row outside `mask`."""
    is_truncated = ~mask | (np.append(~mask[1:], True) & (data.ends == End.NONE))
    ends = np.where(is_truncated, np.uint8(End.CUT_OFF), data.ends)
    return Trajectories.from_validated(
        data.states, data.rewards.copy(), ends, data.discounts.copy()
    )


def select_rows(data: Trajectories, mask: Flags) -> Trajectories:
    isolated = isolate_rows(data, mask)
    return Trajectories.from_validated(
        isolated.states[mask], isolated.rewards[mask], isolated.ends[mask], isolated.discounts[mask]
    )


def merge_transitions(data: Trajectories, gamma: float, is_kept: Flags) -> Trajectories:
    """Only the rows that are kept, with unchanged returns. An episode's first row must be kept.

    Each transition leads to the next kept row, with all the rewards and discounts in between. The
    last row of a truncated or open episode must be kept too.
    """
    rows = np.flatnonzero(is_kept)
    # With a termination before each kept row, a return is the reward of a merged transition.
    precedes_kept = np.append(is_kept[1:], False) & (data.ends == End.NONE)
    ends = np.where(precedes_kept, np.uint8(End.TERMINATED), data.ends)
    jumps = Trajectories.from_validated(data.states, data.rewards, ends, data.discounts.copy())
    skipped_counts = np.diff(rows, append=len(is_kept)) - 1
    return Trajectories.from_validated(
        data.states[rows],
        compute_realised_returns(jumps, gamma).reward_sum[rows],
        np.maximum.reduceat(data.ends, rows),
        np.multiply.reduceat(data.discounts, rows) * gamma**skipped_counts,
    )


def sample_rows(row_count: int, max_count: int) -> Ints:
    """Up to `max_count` sorted row indices. They are random: a stride could alias with a period."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, max_count, replace=False))
