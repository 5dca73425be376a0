"""The linear value function, v(s) = w · x(s)."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import SettingError
from valuecast.features import FeatureMap, as_feature_map
from valuecast.learners import Learner, NormalEquations, TrueOnlineTD
from valuecast.learners.base import Estimate, Problem
from valuecast.learners.lstd import LeastSquaresEstimate
from valuecast.learners.online import OnlineEstimate, OnlineLearner
from valuecast.models.base import ValueModel
from valuecast.models.state import TrainingState
from valuecast.models.steps import check_reward_shape
from valuecast.trajectories import Trajectories
from valuecast.validation import Floats, as_finite, as_states, check_integer

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(eq=False, repr=False)
class LinearValue(ValueModel):
    """A value function that is a weighted sum of features (section 9.4).

    Args:
        features: a map from `valuecast.features`, or your own function of an (n, d) array.
        learner: a rule from `valuecast.learners`. The default needs no tuning.
        gamma: the discount γ, from 0 to 1: one, or one for each prediction.
        initial_weights: where learning starts instead of zero: one number, (n_features,), or
            (n_features, K).
    """

    features: Any
    learner: Learner = field(default_factory=TrueOnlineTD)
    gamma: Any = None
    initial_weights: Any = None

    kind = "linear"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._get_feature_map()
        if self.initial_weights is not None:
            as_finite(self.initial_weights, "initial_weights", SettingError)

    @property
    def weights_(self) -> Floats:
        """A copy of w: (n_features,), or (n_features, K)."""
        width = self._get_feature_map().n_inputs
        if not (self._training or width):
            raise AttributeError("With these features, weights_ exists once the model has learned.")
        driver = self._get_driver(np.zeros((0, width or 0)))
        weights = _reorder_features(driver.estimate.copy_weights(), driver.features)
        return driver.select_outputs(weights)

    def gradient(self, states: ArrayLike) -> "Floats | csr_array":
        """The gradient of each state's value with respect to w, which is x(s): (n, n_features)."""
        driver = self._get_driver(states)
        return driver.features.transform(as_states(states, driver.width))

    def weights_by_episode(self, data: Trajectories, every: int = 1) -> Floats:
        """Learn as `partial_fit` does, and return w after every `every` episodes that end.

        An episode that earlier experience left open is cut off first.

        Returns:
            (n_episodes // every, n_features), with a last axis of K for K predictions.
        """
        record_count = len(data.end_rows) // check_integer(every, "every")
        with self._continue_learning(data) as driver:
            driver.cut_off()
            if isinstance(driver.estimate, OnlineEstimate):
                rebind = driver.buffer.bind_estimate
                with driver.estimate.record_history(record_count, every, rebind) as read_history:
                    driver.learn_trajectories(data)
                    history = read_history()
            else:
                shape = record_count, driver.features.n_features, driver.prediction_count
                history = np.empty(shape)
                bounds = [0, *data.stops[every - 1 :: every]]
                for i in range(record_count):
                    driver.learn_trajectories(data[bounds[i] : bounds[i + 1]])
                    history[i] = driver.estimate.copy_weights()
                driver.learn_trajectories(data[bounds[-1] :])
        if self._training:
            self._training.checkpoint = None  # A rollback would not repeat the cut-off.
        return driver.select_outputs(_reorder_features(history, driver.features))

    @property
    def equations_(self) -> NormalEquations:
        """LSTD's A and b, for a model with one γ."""
        driver = self._training.get_valid_driver() if self._training else None
        if not (driver and isinstance(driver.estimate, LeastSquaresEstimate)):
            raise AttributeError("Only a model that has learned by LSTD has equations_.")
        only, *others = driver.estimate.create_equations()
        if others:
            raise AttributeError("A model with several different γ has no one set of equations_.")
        return NormalEquations(only.n_features, only.visited, only.A, driver.select_outputs(only.b))

    def _fit_sums(self, part_models: Iterable[Self]) -> Self:
        """Fit from scratch to the total of the LSTD sums of one or more copies of this model."""
        drivers = (part_model._get_driver([]) for part_model in part_models)
        first = next(drivers)
        total = self._create_driver(np.array(first.samples.states), first.reward_shape)
        total.samples, estimate = first.samples, cast(LeastSquaresEstimate, total.estimate)
        for driver in chain([first], drivers):
            total.features.prepare(np.array(driver.samples.states))
            check_reward_shape(driver.reward_shape, total.reward_shape)
            estimate.merge_sums(cast(LeastSquaresEstimate, driver.estimate))
            total.buffer.outside_count += driver.buffer.outside_count
        estimate.flush_updates()
        self._training = TrainingState(total, self)
        return self

    def _count_stored_numbers(self, features: FeatureMap, prediction_count: int) -> int:
        is_online = isinstance(self.learner, OnlineLearner)  # LSTD stores only what was visited.
        return features.n_features * prediction_count * is_online

    def _get_feature_map(self) -> FeatureMap:
        return as_feature_map(self.features)

    def _get_default_reward_shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.initial_weights)[1:])

    def _create_estimate(self, problem: Problem) -> Estimate:
        if self.initial_weights is None:
            return self.learner.create_estimate(problem)
        features, shape = problem.features, (problem.features.n_features, len(problem.gammas))
        given = as_finite(self.initial_weights, "initial_weights", SettingError)
        if given.shape not in ((), shape[:1], shape):
            feature_count, prediction_count = shape
            raise SettingError(
                t"initial_weights has shape {given.shape}, but there are {feature_count} features "
                t"and {prediction_count} predictions. Give one number, a vector, or a column for "
                t"each.",
                code="initial_weights.wrong_shape",
            )
        initial = np.full(shape[::-1], given.T).T
        if features.positions is not None:
            initial = initial[features.positions]
        return self.learner.create_estimate(Problem(features, problem.gammas, initial))


def _reorder_features(weights: Floats, features: FeatureMap) -> Floats:
    """Reorder axis −2 from a block's order of the features to that of `transform`."""
    if features.positions is None:
        return weights
    reordered = np.empty_like(weights)
    reordered[..., features.positions, :] = weights
    return reordered
