"""LSTD statistics of encoded rows, additive over blocks and chunks, and their ridge solution."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from valuecast.automatic.encoding.encoder import ColumnGroup, Encoder
from valuecast.automatic.log import Log
from valuecast.learners import LSTD, NormalEquations
from valuecast.models.linear import LinearValue
from valuecast.trajectories import Trajectories
from valuecast.validation import Floats

type Penalties = Sequence[float]
"""For each `ColumnGroup`, a penalty relative to its features' sums of squares."""
EXCLUSION_PENALTY = 1e6
"""Large enough to exclude a group."""


class LSTDStatistics(NamedTuple):
    equations: NormalEquations
    transition_count: int


def sum_statistics(parts: Iterable[LSTDStatistics | None]) -> LSTDStatistics | None:
    """The sum of the `parts` that are not None, or None if there are none."""
    total = None
    for part in filter(None, parts):
        if total:
            count = total.transition_count + part.transition_count
            part = LSTDStatistics(total.equations + part.equations, count)
        total = part
    return total


def accumulate_statistics(
    encoder: Encoder, gamma: float, lams: Sequence[float], chunks: Iterable[Trajectories]
) -> list[LSTDStatistics | None]:
    """The statistics for each λ in `lams`. Each is None if `chunks` hold no transition."""
    models, count = [LinearValue(encoder.linear_features, LSTD(lam), gamma) for lam in lams], 0
    for chunk in chunks:
        count += len(chunk)
        for model in models:
            model.partial_fit(chunk)
    return [LSTDStatistics(model.equations_, count) if count else None for model in models]


@dataclass(frozen=True)
class RidgeSolver:
    """Solves LSTD(`lam`) for a log, shrinking the weights toward the persistence forecast."""

    log: Log
    training_log: Log
    """Either `log`, or multi-step transitions subsampled from a large log."""
    encoder: Encoder
    column_scales: Floats
    """The standard deviation of each encoded column."""
    gamma: float
    lam: float

    @cached_property
    def horizon(self) -> float:
        return self.training_log.compute_horizon(self.gamma)

    @cached_property
    def mean_discount(self) -> float:
        return self.log.compute_mean_discount(self.gamma)

    @cached_property
    def persistence_weights(self) -> Floats:
        """Weights that predict a constant signal, or the mean reward if there is no signal."""
        weights = np.zeros(self.encoder.linear_features.n_features)
        intercept_index = len(self.column_scales)
        data = self.log.data
        if self.log.signal is None:
            weights[intercept_index] = data.rewards.sum() / len(data)
        else:
            scaler = self.encoder.scaler
            weights[[0, intercept_index]] = scaler.scales[0], scaler.centers[0]
            weights *= self.log.total_weights[data.transition_rows].mean()
            if self.encoder.is_irregular:
                # A reading may hold only briefly. Less its trends, it is the slowest average.
                trend_columns = np.flatnonzero(self.encoder.groups == ColumnGroup.SIGNAL)[1:]
                weights[trend_columns] = -weights[0]
        return weights * self.log.compute_horizon(self.gamma)

    def compute_ridge(self, penalties: Penalties, transition_count: float) -> Floats:
        """The vector to add to the diagonal of an A that sums `transition_count` transitions."""
        tile_count = self.encoder.linear_features.n_features - len(self.column_scales) - 1
        tile_penalties = [penalties[ColumnGroup.CALENDAR]] * tile_count
        relative = np.concatenate([np.take(penalties, self.encoder.groups), [0], tile_penalties])
        variances = np.concatenate([self.column_scales**2, np.ones(1 + tile_count)])
        # One horizon of pseudo-observations keeps a short log from extrapolating a spurious slope.
        # The count shrinks as far as terminations set the horizon, which few of them overestimate.
        pseudo_count = (1 - self.mean_discount) * self.horizon**2
        pseudo_count *= max(1, pseudo_count / transition_count)
        ridge = variances * (relative * transition_count + 1 + pseudo_count)
        # One transition adds 1 / divisor to A's diagonal, for a slowly varying unit-scale feature.
        divisor = self.horizon * (1 - self.lam) + self.lam
        return np.asarray(ridge / divisor)

    def solve_weights(
        self, statistics: LSTDStatistics, penalties: Penalties, factors: Floats | float = 1.0
    ) -> Floats:
        """`factors` multiply the penalties of the encoded columns."""
        ridge = self.compute_ridge(penalties, statistics.transition_count)
        ridge[: len(self.column_scales)] *= factors
        return statistics.equations.solve(ridge, self.persistence_weights)
