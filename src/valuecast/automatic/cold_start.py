"""Values for episodes whose first rows are missing.

If episodes start in similar states, a model learns that a short history implies a long remaining
time: given only the last week of a worn machine, it would predict the life of a new one. So a
memoryless model takes over wherever its value lies outside the training range for the row's age.
If the true age is known, a model of the row and its age takes over as far as history is missing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.automatic.encoding.encoder import Encoder
from valuecast.automatic.selection.candidates import LAMBDA, PENALTIES, REFERENCE
from valuecast.automatic.selection.cross_validation import CrossValidationCache
from valuecast.automatic.trees.boosting import Booster
from valuecast.errors import SettingError
from valuecast.evaluation import compute_root_mean_square
from valuecast.features import Concat, FeatureMap, Identity
from valuecast.models.frozen import FrozenLinearFunction
from valuecast.settings import Settings
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Floats, Ints, as_finite, check_number

_TREE_COUNT, _TREE_DEPTH, _AGE_BIN_COUNT = 60, 6, 32
_OUTLIER_FRACTION = 0.05
"""The fraction of the training episodes that may lack their own first rows, as after a gap."""
_MAX_ERROR_RATIO = 0.9
"""Of the memoryless model to the mean, on validation rows."""
_RAMP_WIDTH = 0.25
"""In standard deviations of the values."""
_MAX_TRAINING_DEFICIT = 0.1
"""If training episodes lack more of their history, the main model has learned what that means."""


@dataclass(eq=False, repr=False)
class ColdStartModel(Settings):
    """A memoryless value function, and the range of its training values at each age.

    Args:
        features, weights: the value function, of encoded states.
        value_ranges: a row (maximum encoded age, minimum value, maximum value) for each age bin.
        ramp_width: the distance outside that range at which this model's weight reaches 1.
        aged_features, aged_weights: a value function that also reads the age, if any.
    """

    features: FeatureMap
    weights: ArrayLike
    value_ranges: ArrayLike
    ramp_width: float
    aged_features: FeatureMap | None = None
    aged_weights: ArrayLike = ()

    def __post_init__(self) -> None:
        ranges = as_finite(self.value_ranges, "value_ranges", SettingError)
        if (
            ranges.shape[1:] != (3,)
            or not len(ranges)
            or not check_number(self.ramp_width, "ramp_width")
        ):
            raise SettingError(
                t"value_ranges (shape {ranges.shape}) needs rows of (age, minimum, maximum), "
                t"and ramp_width={self.ramp_width} must be above 0.",
                code="cold_start.invalid",
            )
        self._max_ages, self._min_values, self._max_values = ranges.T.copy()
        self._function = FrozenLinearFunction(self.features, np.asarray(self.weights))
        self._aged_function = self.aged_features and FrozenLinearFunction(
            self.aged_features, np.asarray(self.aged_weights)
        )

    @classmethod
    def fit(cls, cache: CrossValidationCache, booster: Booster) -> Self | None:
        """None if no value depends on the age, or if a signal's level already shows the state."""
        encoder, columns = cache.encoder, cache.encoder.memoryless_columns
        if encoder.signal is not None or encoder.memoryless or not encoder.age_scale * len(columns):
            return None
        reference = cache.solve_weights(cache.all_blocks, LAMBDA, [PENALTIES[REFERENCE]])[:, 0]
        indices, returns = cache.compute_returns(cache.all_blocks, reference)
        mean_return, states = returns.mean(), cache.states[indices]

        def fit_function(columns: Ints) -> tuple[FeatureMap, Floats]:
            residuals = returns - mean_return
            forest = booster.fit_forest(indices, residuals, _TREE_COUNT, _TREE_DEPTH, columns)
            intercept = Identity(len(encoder.groups), columns=0, intercept=True)
            return Concat(intercept, forest.features), np.append([0, mean_return], forest.weights)

        if not (
            encoder.has_known_ages or _are_readings_predictive(cache, booster, indices, returns)
        ):
            return None
        features, weights = fit_function(columns)
        values = FrozenLinearFunction(features, weights).predict(states)
        if not np.ptp(values):
            return None
        deviation = compute_root_mean_square(values - values.mean())
        episodes = compute_episode_indices(cache.data.ends)[cache.sampled_rows[indices]]
        ranges = _compute_value_ranges(values, states[:, encoder.age_column], episodes, deviation)
        model = cls(features, weights, ranges, _RAMP_WIDTH * deviation)
        if (
            not encoder.has_known_ages
            or states[:, encoder.deficit_column].mean() > _MAX_TRAINING_DEFICIT
        ):
            return model
        features, weights = fit_function(np.append(columns, encoder.age_column))
        return model.replace(aged_features=features, aged_weights=weights)

    def correct_cold_start(self, values: Floats, states: Floats, encoder: Encoder) -> Floats:
        """Interpolate from `values` toward the memoryless values, where those are out of range."""
        ages = states[:, encoder.age_column]
        bins = np.minimum(self._max_ages.searchsorted(ages), len(self._max_ages) - 1)
        estimates = self._function.predict(states)
        excess = np.maximum(self._min_values[bins] - estimates, estimates - self._max_values[bins])
        weights = np.minimum(np.maximum(excess / self.ramp_width, 0), ages <= self._max_ages[-1])
        values = values + weights * (estimates - values)
        if self._aged_function and encoder.has_known_ages:
            weights = np.clip(3 * (states[:, encoder.deficit_column] - _MAX_TRAINING_DEFICIT), 0, 1)
            if weights.any():
                values += weights * (self._aged_function.predict(states) - values)
        return np.asarray(values)


def _are_readings_predictive(
    cache: CrossValidationCache, booster: Booster, indices: Ints, returns: Floats
) -> bool:
    """Whether one row predicts the return in other episodes. Per-episode offsets can prevent it."""
    is_validation = cache.row_blocks[cache.sampled_rows[indices]] == cache.all_blocks[-1]
    if is_validation.all() or not is_validation.any():
        return True
    residuals, columns = returns - returns.mean(), cache.encoder.memoryless_columns
    forest = booster.fit_forest(
        indices[~is_validation], residuals[~is_validation], _TREE_COUNT, _TREE_DEPTH, columns
    )
    function = FrozenLinearFunction(forest.features, forest.weights)
    residuals = residuals[is_validation]
    errors = residuals - function.predict(cache.states[indices[is_validation]])
    return compute_root_mean_square(errors) < _MAX_ERROR_RATIO * compute_root_mean_square(residuals)


def _compute_value_ranges(values: Floats, ages: Floats, episodes: Ints, deviation: float) -> Floats:
    """The range that contains nearly all episodes up to each age. Fewer episodes widen it."""
    levels = np.arange(1, _AGE_BIN_COUNT + 1) / _AGE_BIN_COUNT
    max_ages = np.unique(np.quantile(ages, levels, method="lower"))
    unique_episodes, episode_indices = np.unique(episodes, return_inverse=True)
    minima = np.full((2, len(unique_episodes), len(max_ages)), np.nan)
    for signed_minima, signed_values in zip(minima, (values, -values), strict=True):
        np.fmin.at(signed_minima, (episode_indices, max_ages.searchsorted(ages)), signed_values)
    running_minima = np.fmin.accumulate(minima, axis=2)
    bounds = np.nanquantile(running_minima, _OUTLIER_FRACTION, axis=1, method="lower")
    lower, negated_upper = bounds - 2 * deviation / len(unique_episodes)
    return np.column_stack([max_ages, lower, -negated_upper])
