"""What every model does: learn from experience, predict, and be saved."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from operator import methodcaller
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast import modelfile
from valuecast.errors import DataError, SettingError
from valuecast.evaluation import Evaluation, evaluate
from valuecast.features import FeatureMap
from valuecast.files import FilePath
from valuecast.learners import Learner
from valuecast.learners.base import Estimate, Problem
from valuecast.modelfile import Tree, read_as, require_stored_size
from valuecast.models.buffer import LearnerDiverged
from valuecast.models.driver import Driver
from valuecast.models.state import (
    TrainingState,
    convert_divergence,
    describe_settings,
    select_custom_settings,
)
from valuecast.models.steps import check_reward_shape
from valuecast.progress import show_progress
from valuecast.returns import check_finite_sum
from valuecast.settings import Settings, deserialize_settings, is_storable
from valuecast.trajectories import DiscreteColumn, Trajectories
from valuecast.validation import Floats, as_finite, as_states, check_integer

MAX_PREDICTIONS = 100_000


class ValueModel(Settings):
    """A value function that learns. A subclass supplies the feature map and the estimate."""

    kind: ClassVar[str]
    """The tag of this class in a model file."""
    learner: Learner
    gamma: Any
    _training: TrainingState | None = None
    _initial_state: TrainingState | None = None
    """The cached initial state, from which an unfitted model predicts."""

    def __post_init__(self) -> None:
        if not isinstance(self.learner, Learner):
            raise SettingError(
                t"learner must be one such as TD() or LSTD(), not {self.learner!r}.",
                code="learner.invalid",
            )
        if self.gamma is None:
            raise SettingError(
                t"gamma is required: 1 − 1/H looks about H steps ahead.", code="gamma.missing"
            )
        gammas = as_finite(self.gamma, "gamma", SettingError)
        if gammas.ndim > 1 or not gammas.size or not 0 <= min(gammas.flat) <= max(gammas.flat) <= 1:
            raise SettingError(
                t"gamma must be a number from 0 to 1, or one for each prediction, "
                t"not {self.gamma}.",
                code="gamma.out_of_range",
            )

    def _get_feature_map(self) -> FeatureMap:
        raise NotImplementedError

    def _select_features(
        self, discrete_columns: Sequence[DiscreteColumn], width: int, prediction_count: int
    ) -> FeatureMap:
        """The feature map to start learning with, on states that have these discrete columns."""
        return self._get_feature_map()

    def _create_estimate(self, problem: Problem) -> Estimate:
        raise NotImplementedError

    def _count_stored_numbers(self, features: FeatureMap, prediction_count: int) -> int:
        """The minimum count of numbers that a file must hold before its model is allocated."""
        return 0

    def _get_default_reward_shape(self) -> tuple[int, ...]:
        """The shape of a step's rewards, before any have been seen."""
        return ()

    def fit(self, data: Trajectories, passes: int = 1) -> Self:
        """Learn from scratch, with `passes` passes over `data`. An open episode is cut off.

        After an error or Ctrl-C, the model is unchanged.
        """
        if not len(_require_trajectories(data)):
            raise DataError(
                t"There is nothing to learn from: the data holds no transitions.", code="data.empty"
            )
        check_integer(passes, "passes")
        driver = self._create_driver(data.states, data.rewards.shape[1:], data.discrete_columns)
        check_finite_sum(data, driver.max_gamma)
        with (
            convert_divergence(driver),
            show_progress(passes * len(data.ends), "Learning") as advance,
        ):
            for _ in range(passes):
                driver.learn_trajectories(data, advance)
                driver.cut_off()
        driver.estimate.flush_updates()
        self._training = TrainingState(driver, self)
        return self

    def partial_fit(self, data: Trajectories) -> Self:
        """Continue learning. An open episode continues if `data` starts at its last state.

        After an error or Ctrl-C, the model is unchanged.
        """
        if len(_require_trajectories(data)):
            with (
                self._continue_learning(data) as driver,
                show_progress(len(data.ends), "Learning") as advance,
            ):
                driver.learn_trajectories(data, advance)
        return self

    def step(
        self,
        state: ArrayLike,
        reward: ArrayLike,
        next_state: ArrayLike,
        terminated: bool = False,
        truncated: bool = False,
        discount: float = 1.0,
    ) -> None:
        """Learn from one transition. `discount` multiplies γ for this step.

        A terminal `next_state` is never used, and may be None.

        Bad input leaves the model unchanged. Divergence cannot be undone, and needs a new `fit`.
        """
        training = self._training
        if training is None:
            first = as_finite(state, "state").reshape(1, -1)
            driver = self._create_driver(first, as_finite(reward, "reward").shape)
            with convert_divergence(driver):
                driver.step(state, reward, next_state, terminated, truncated, discount)
            self._training = TrainingState(driver, self)
            return
        if any(training.versions):
            training.apply_settings(self, self.learner)
        try:
            training.driver.step(state, reward, next_state, terminated, truncated, discount)
        except LearnerDiverged:
            raise training.mark_diverged() from None
        if training.checkpoint:
            arguments = state, reward, next_state, terminated, truncated, discount
            # The constant accounts for the time that a replay takes.
            size = 2 * training.driver.width + training.driver.prediction_count + 2000
            training.log_action(methodcaller("step", *map(copy.deepcopy, arguments)), size)

    def cut_off(self) -> None:
        """End the open episode, so that no later transition continues it, even from its state."""
        if training := self._training:
            try:
                training.get_valid_driver().cut_off()
            except LearnerDiverged:
                raise training.mark_diverged() from None
            training.log_action(Driver.cut_off)

    def predict(self, states: ArrayLike) -> Floats:
        """The value of each state: (n,), or (n, K) for K predictions.

        A model that has learned nothing yet predicts from its initial weights.
        """
        training = self._training or self._get_initial_state(states)
        return training.value_reader.compute_values(states)

    def evaluate(self, data: Trajectories) -> Evaluation:
        """Compare the values with the returns in `data`. `Evaluation` describes the result."""
        driver = self._get_driver(_require_trajectories(data).states)
        check_reward_shape(data.rewards.shape[1:], driver.reward_shape)
        return evaluate(self.predict(data.states), data, driver.gammas)

    @property
    def gamma_(self) -> Any:
        """The γ that the predictions are for. It is `gamma`, unless that changed since learning."""
        return self._training.settings["gamma"] if self._training else self.gamma

    @property
    def n_outside_(self) -> int:
        """How many of the states learned from lay outside the features' range."""
        return self._training.driver.buffer.outside_count if self._training else 0

    def save(self, path: FilePath) -> None:
        """Write the model, with the state to continue learning. `valuecast.load` reads it."""
        modelfile.write(path, self.to_tree())

    def to_tree(self) -> Tree:
        """The model as JSON values and arrays, with the settings that it learned under."""
        if not self._training:
            return {"kind": self.kind, "settings": describe_settings(self), "learned": None}
        if any(self._training.versions):
            with suppress(SettingError):  # Incompatible settings apply only from the next fit.
                self._training.apply_settings(self, self.learner)
        learned = self._training.get_valid_driver().to_tree()
        return {"kind": self.kind, "settings": self._training.settings, "learned": learned}

    @classmethod
    def from_tree(cls, tree: Tree, **custom_settings: Any) -> Self:
        """The inverse of `to_tree`. `custom_settings` are those that hold a user's code."""
        for name in custom_settings.keys() - tree["settings"].keys():
            raise SettingError(
                t"It holds a {cls.__name__}, which has no setting {name}=.", code="setting.unknown"
            )
        stored = {
            name: value for name, value in tree["settings"].items() if name not in custom_settings
        }
        for name in (name for name, value in stored.items() if not is_storable(value)):
            raise SettingError(
                t"This model's {name} setting holds your own code, which a model file never "
                t"stores. Pass it again: valuecast.load(path, {name}=...).",
                code="setting.not_stored",
            )
        model = cls.from_params(deserialize_settings(stored) | custom_settings)
        if tree["learned"]:
            model._training = TrainingState(model._restore_driver(tree["learned"]), model)
        return model

    def set_params(self, **changes: Any) -> Self:
        """Change settings. What was learned is kept until the next `fit`.

        Learning can continue after a change of LSTD's ridge, of SwiftTD's `meta_step_size`, or of
        another learner's step size, unless that is to or from "auto".
        """
        training = self._training
        super().set_params(**changes)._training = training
        return self

    __copy__: Any = None
    """`copy.copy` uses `__getstate__`, so that a copy learns independently."""

    def __getstate__(self) -> Tree:
        params = self.get_params(deep=False)
        return {"format": modelfile.VERSION, "params": params, "tree": self.to_tree()}

    def __setstate__(self, state: Tree) -> None:
        params, tree = state["params"], state["tree"]
        if "format" not in state:
            tree = modelfile.migrate_format_1(tree)
        custom_settings = select_custom_settings(params, tree["settings"])
        vars(self).update(vars(self.from_params(params)))
        self._training = self.from_tree(tree, **custom_settings)._training
        if self._training:
            self._training.expire_versions()

    def __sklearn_tags__(self) -> Any:
        """No estimator type: `fit` takes `Trajectories`, not a regressor's X and y."""
        utils = import_module("sklearn.utils")
        return utils.Tags(None, utils.TargetTags(required=False))

    def __sklearn_is_fitted__(self) -> bool:
        return self._training is not None

    def _create_driver(
        self,
        states: Floats,
        reward_shape: tuple[int, ...],
        discrete_columns: Sequence[DiscreteColumn] = (),
    ) -> Driver:
        gammas = np.array(self.gamma, float)
        if len(reward_shape) > 1 or (reward_shape and gammas.shape not in ((), reward_shape)):
            raise DataError(
                t"A step's rewards have shape {reward_shape}, and gamma has shape {gammas.shape}. "
                t"Give one of each, or one for each prediction.",
                code="gamma.shape_mismatch",
            )
        shape = reward_shape or gammas.shape
        if shape and not 0 < shape[0] <= MAX_PREDICTIONS:
            raise DataError(
                t"A model makes 1 to {MAX_PREDICTIONS:,} predictions, not {shape[0]}.",
                code="prediction_count.out_of_range",
            )
        gammas = np.full(shape or 1, gammas)
        features = self._select_features(discrete_columns, states.shape[1], len(gammas))
        problem = Problem(copy.copy(features.prepare(states)), gammas)
        learner, estimate = copy.copy(self.learner), self._create_estimate(problem)
        return Driver(problem, learner, estimate, reward_shape, shape)

    def _restore_driver(self, tree: Tree) -> Driver:
        states, shape = as_states(tree["samples"]["states"]), tuple(tree["reward_shape"])
        stored_columns = tree["estimate"].get("discrete_columns", [])
        columns = [DiscreteColumn(*each) for each in read_as(list[list[int]], stored_columns)]
        prediction_count = max([np.size(self.gamma), *shape])
        features = self._select_features(columns, states.shape[1], prediction_count).prepare(states)
        require_stored_size(tree, self._count_stored_numbers(features, prediction_count))
        driver = self._create_driver(states, shape, columns)
        driver.restore_state(tree)
        return driver

    def _get_driver(self, states: ArrayLike) -> Driver:
        """The fitted driver, or else an initial one for states of this shape."""
        return (self._training or self._get_initial_state(states)).get_valid_driver()

    def _get_initial_state(self, states: ArrayLike) -> TrainingState:
        if self._initial_state and not any(self._initial_state.versions):
            return self._initial_state
        width = self._get_feature_map().n_inputs
        driver = self._create_driver(as_states(states, width), self._get_default_reward_shape())
        initial_state = TrainingState(driver, self)
        self._initial_state = initial_state if width else None
        return initial_state

    @contextmanager
    def _continue_learning(self, data: Trajectories) -> Iterator[Driver]:
        """Yield the driver for `data`. The learned state changes only if no exception occurs."""
        if not self._training:
            driver = self._create_driver(data.states, data.rewards.shape[1:], data.discrete_columns)
            with convert_divergence(driver):
                yield driver
            self._training = TrainingState(driver, self)
            return
        if any(self._training.versions):
            self._training.apply_settings(self, self.learner)
        with self._training.begin_transaction(data, self._restore_driver) as driver:
            yield driver


def _require_trajectories(data: Any) -> Trajectories:
    if not isinstance(data, Trajectories):
        raise DataError(
            t"Expected Trajectories, not {type(data).__name__}. Make them with valuecast.collect, "
            t"or with Trajectories.from_episodes, from_transitions or from_examples.",
            code="data.wrong_type",
        )
    return data
