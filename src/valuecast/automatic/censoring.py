"""Estimate the value of each row at which an episode is truncated, to complete censored returns.

Last rows are distributed differently from first rows, which makes the linear TD fixed point
unstable, as off-policy data does. History features, for example, are zero at the start and
saturated at truncation. Longer horizons are worse: with γ = 1 and a row counter among the columns,
"all episodes end at the same age" has almost no TD error. So the horizon of a linear model is
limited to a fraction of the episode length. For longer horizons, that model only ranks the rows,
and the values come from state aggregation over the ranking. Each value is then an average of
returns and of other values, which is stable for any γ.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from valuecast.automatic.encoding.encoder import ColumnGroup, Encoder
from valuecast.automatic.intensity import IntensityModel
from valuecast.automatic.log import Log, compute_mean_factor, sample_rows
from valuecast.automatic.ridge import (
    EXCLUSION_PENALTY,
    Penalties,
    RidgeSolver,
    accumulate_statistics,
)
from valuecast.features import RBF
from valuecast.learners import LSTD
from valuecast.models.linear import LinearValue
from valuecast.returns import compute_realised_returns
from valuecast.trajectories import End, Trajectories
from valuecast.trajectories.numbering import compute_ages, compute_episode_indices
from valuecast.validation import Flags, Floats, Ints

_MEMORYLESS_PENALTIES = (0.3, EXCLUSION_PENALTY, 1e-2, 0.1, EXCLUSION_PENALTY)
_UNIFORM_PENALTIES = (1e-2,) * len(ColumnGroup)
_MAX_HORIZON_FRACTION = 1 / 4
"""The maximum horizon of the linear model, as a fraction of the mean recorded episode length."""
_BIN_COUNT, _AGE_BIN_COUNT = 24, 8
_PSEUDO_TERMINATION_COUNT = 2.0
"""Terminations added to each bin as a prior, in case its few real episodes all survive it."""
_MIN_TIE_COUNT = 10
_MAX_RBF_COLUMNS, _RBF_CENTER_COUNT = 4, 100
"""With more columns, radial bases would overfit the individual episodes."""
_MAX_RBF_ERROR_RATIO = 0.5
"""Radial bases use no history, so their error must be below this fraction of the linear error."""

type Ranking = Callable[[Floats], Floats]
"""Maps encoded states to their short-horizon values."""


@dataclass(frozen=True)
class CensoredValueEstimator:
    """The values of `ranking`, mapped through `calibration` if any, and clipped to bounds."""

    encoder: Encoder
    ranking: Ranking
    value_bounds: Floats
    calibration: tuple[Floats, Floats] | None = None
    """Interpolation knots: sorted outputs of `ranking`, and the full-horizon value at each."""
    intensity: IntensityModel | None = None
    """For a log of events, the model that `ranking` belongs to."""
    max_total: float = np.inf
    """A limit on the sum of an episode's rewards, including its completion."""

    @classmethod
    def fit(cls, data: Trajectories, solver: RidgeSolver) -> Self:
        """Fit on the encoded `data`, for the discount `solver.gamma`."""
        raw, gamma, encoder = solver.training_log.data, solver.gamma, solver.encoder
        bounds = solver.log.compute_value_bounds(gamma)
        has_events = encoder.is_irregular and encoder.signal is None and not raw.n_terminated
        if has_events and (intensity := IntensityModel.fit(data, encoder)):
            return cls(encoder, intensity.predict, bounds, intensity=intensity)
        # With no termination in the data, aggregation would only coarsen the linear values.
        max_gamma = (
            1 - raw.n_episodes / (_MAX_HORIZON_FRACTION * len(raw)) if raw.n_terminated else 1
        )
        short_gamma = np.clip(max_gamma / compute_mean_factor(raw), 0, gamma)
        short_solver = replace(solver, gamma=short_gamma)
        # A row counter alone could explain any constant reward.
        is_counter = _detect_counter_columns(data)
        weights = _fit_linear_weights(
            data, short_solver, _MEMORYLESS_PENALTIES, np.where(is_counter, 10, 1)
        )
        ranking: Ranking = partial(encoder.compute_linear_values, weights)
        max_total = _detect_max_total(data) if gamma == 1 else np.inf
        memoryless = cls(encoder, ranking, bounds, max_total=max_total)
        if short_solver.gamma == gamma:
            return memoryless

        # On completed returns, history features are stable to fit, and they filter noise. But a
        # trend that has not converged when episodes are truncated acts as a row counter.
        is_transient = (encoder.groups == ColumnGroup.HISTORY) & (_compute_age_r2(data) > 3 / 4)
        factors = np.where(is_counter | is_transient, 100.0, 1.0)
        factors[encoder.cumulative_columns] = EXCLUSION_PENALTY
        history_weights = _fit_linear_weights(
            memoryless.complete_returns(data),
            replace(short_solver, lam=1.0),
            _UNIFORM_PENALTIES,
            factors,
        )
        ranking = partial(encoder.compute_linear_values, (weights + history_weights) / 2)
        # The time to termination can be nonlinear in the state, as it is for an oscillator.
        level_columns = np.flatnonzero((encoder.groups == ColumnGroup.LEVEL) & ~is_counter)
        if 0 < len(level_columns) <= _MAX_RBF_COLUMNS:
            rbf_ranking = _fit_rbf_ranking(data, short_solver, level_columns)
            compute_error = partial(_compute_error_norm, data, short_solver.gamma)
            if compute_error(rbf_ranking) < _MAX_RBF_ERROR_RATIO * compute_error(ranking):
                ranking = rbf_ranking
        calibration = _solve_aggregated_values(data, ranking(data.states), gamma)
        return replace(memoryless, ranking=ranking, calibration=calibration)

    def complete_returns(self, data: Trajectories) -> Trajectories:
        """Terminate each truncated episode, with its last row's value as the final reward."""
        is_truncated = data.ends == End.CUT_OFF
        values = self.ranking(data.states[is_truncated])
        if self.calibration:
            values = np.interp(values, *self.calibration)
        if self.max_total < np.inf:
            totals = _sum_episode_rewards(data)[compute_episode_indices(data.ends)[is_truncated]]
            values = np.minimum(values, self.max_total - totals)
        rewards, ends = data.rewards.copy(), data.ends.copy()
        rewards[is_truncated], ends[is_truncated] = values.clip(*self.value_bounds), End.TERMINATED
        return Trajectories.from_validated(data.states, rewards, ends, data.discounts.copy())

    def complete_chunks(self, chunks: Iterable[Log]) -> Iterator[Log]:
        """Apply `complete_returns` to consecutive chunks of a log. Their states stay unencoded."""
        memory = self.encoder.create_memory()
        for chunk in chunks:
            completed = self.complete_returns(self.encoder.encode_log(chunk, memory))
            log = Log(completed, timing=chunk.timing)
            yield log.with_states(chunk.data.states)


def _sum_episode_rewards(data: Trajectories) -> Floats:
    rewards = data.rewards * (data.ends != End.CUT_OFF)
    return np.asarray(np.bincount(compute_episode_indices(data.ends), rewards))


def _detect_max_total(data: Trajectories) -> float:
    """The largest total reward, if episodes pile up at it as at a time limit, or else infinity."""
    totals, mean_reward = _sum_episode_rewards(data), data.rewards[data.transition_rows].mean()
    shortfalls = totals.max() - totals
    is_terminated = np.append(data.ends[data.end_rows] == End.TERMINATED, [False] * data.is_open)
    tie_count = np.count_nonzero((shortfalls < 1e-6 * totals.max()) & (is_terminated == 1))
    # These include episodes that were truncated a step short of it, and might have gone on.
    nearby_count = np.count_nonzero(shortfalls <= max(0.1 * totals.max(), 1.01 * mean_reward))
    is_limit = tie_count >= max(_MIN_TIE_COUNT, 0.6 * nearby_count) and data.rewards.min() >= 0
    return float(totals.max()) if is_limit else np.inf


def _fit_linear_weights(
    data: Trajectories, solver: RidgeSolver, penalties: Penalties, factors: Floats
) -> Floats:
    (statistics,) = accumulate_statistics(solver.encoder, solver.gamma, [solver.lam], [data])
    assert statistics
    return solver.solve_weights(statistics, penalties, factors)


def _fit_rbf_ranking(data: Trajectories, solver: RidgeSolver, columns: Ints) -> Ranking:
    centers = data.states[np.ix_(sample_rows(len(data.ends), _RBF_CENTER_COUNT), columns)]
    widths = np.full(len(centers), 0.4 * np.sqrt(len(columns)))
    widths[0] = 1e6  # Wide enough to act as an intercept.
    features = RBF(centers, np.outer(widths, solver.column_scales[columns]), columns=columns)
    return LinearValue(features, LSTD(0.9, ridge=0.1), solver.gamma).fit(data).predict


def _compute_error_norm(data: Trajectories, gamma: float, ranking: Ranking) -> float:
    """The Euclidean norm of the errors, against returns that bootstrap from `ranking` itself."""
    observed_returns, bootstrap_discounts, bootstrap_rows = compute_realised_returns(data, gamma)
    values = ranking(data.states)
    returns = observed_returns + bootstrap_discounts * values[bootstrap_rows]
    return float(np.hypot.reduce(returns - values))


def _solve_aggregated_values(
    data: Trajectories, scores: Floats, gamma: float
) -> tuple[Floats, Floats]:
    """The centers of quantile bins of `scores`, and the value of each bin.

    The values solve v = mean(observed return + bootstrap discount · v(bootstrap row)).
    """
    rows = data.transition_rows
    observed_returns, bootstrap_discounts, bootstrap_rows = compute_realised_returns(data, gamma)
    observed_returns, bootstrap_discounts = observed_returns[rows], bootstrap_discounts[rows]
    bootstrap_scores = scores[bootstrap_rows[rows]]
    edges = np.quantile(scores[rows], np.arange(1, _BIN_COUNT) / _BIN_COUNT)
    _, bins = np.unique(edges.searchsorted(scores[rows]), return_inverse=True)
    bin_sizes = np.bincount(bins)

    def average_bins(values: Floats) -> Floats:
        return np.asarray(np.bincount(bins, values) / bin_sizes)

    centers, identity = average_bins(scores[rows]), np.eye(len(bin_sizes))
    transition_matrix = np.column_stack(
        [
            average_bins(bootstrap_discounts * np.interp(bootstrap_scores, centers, one_hot))
            for one_hot in identity
        ]
    )
    episode_bins = np.unique(compute_episode_indices(data.ends)[rows] * _BIN_COUNT + bins)
    episode_counts = np.bincount(episode_bins % _BIN_COUNT)
    hazard = gamma * data.n_terminated / len(data.ends)
    # Only the part of the decay that is due to terminations is estimated: γ itself is known.
    termination_fraction = hazard / (1 - gamma * data.discounts.mean())
    prior_weights = _PSEUDO_TERMINATION_COUNT * termination_fraction * transition_matrix.diagonal()
    prior_weights /= episode_counts
    # A pseudo-episode's return after truncation equals the return observed before it.
    prior_values = average_bins(observed_returns * (1 + bootstrap_discounts))
    A = identity - transition_matrix + np.diag(prior_weights)
    b = average_bins(observed_returns) + prior_weights * prior_values
    return centers, np.linalg.lstsq(A, b)[0]


def _detect_counter_columns(data: Trajectories) -> Flags:
    """A mask of the columns whose increment is nearly constant."""
    rows = np.flatnonzero(data.ends[:-1] == End.NONE)
    rows = rows[sample_rows(len(rows), 2000)]
    increments = data.states[rows + 1] - data.states[rows]
    squared_sums, sums_of_squares = increments.sum(axis=0) ** 2, (increments**2).sum(axis=0)
    return np.asarray(squared_sums > 0.95 * len(rows) * sums_of_squares)


def _compute_age_r2(data: Trajectories) -> Floats:
    """The fraction of each column's variance that the rows' ages explain."""
    rows = sample_rows(len(data.ends), 10_000)
    row_ages, centered = (
        compute_ages(data.ends)[rows],
        data.states[rows] - data.states[rows].mean(axis=0),
    )
    age_bins = row_ages * _AGE_BIN_COUNT // (row_ages.max() + 1)
    membership = np.equal.outer(np.arange(_AGE_BIN_COUNT), age_bins)
    explained = 1 / np.maximum(membership.sum(axis=1), 1) @ (membership @ centered) ** 2
    return np.asarray(explained / np.maximum((centered**2).sum(axis=0), 1e-18))
