"""Keeping a model's learned state consistent through errors and changes of its settings."""

import copy
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from operator import methodcaller
from typing import Any

from valuecast.errors import DivergenceError, SettingError
from valuecast.learners import Learner
from valuecast.modelfile import Tree, count_numbers
from valuecast.models.buffer import LearnerDiverged
from valuecast.models.driver import Driver
from valuecast.models.values import ValueReader
from valuecast.settings import Settings, Version, collect_versions, is_storable, serialize_settings
from valuecast.trajectories import Trajectories

type Action = Callable[[Driver], object]
type RestoreDriver = Callable[[Tree], Driver]
_EXPIRED: tuple[Version, ...] = ([True],)


class TrainingState:
    """A driver, with the serialized settings that it was created under."""

    def __init__(self, driver: Driver, model: Settings) -> None:
        self.driver, self.settings = driver, describe_settings(model)
        self.versions = collect_versions(model)
        """Those of the model's settings when learning was last known to be able to continue."""
        self.checkpoint: Checkpoint | None = None
        self.failure: str | None = None

    def get_valid_driver(self) -> Driver:
        if self.failure:
            raise DivergenceError(
                t"This model must be fitted anew. {self.failure}", code="model.diverged"
            )
        return self.driver

    @cached_property
    def value_reader(self) -> ValueReader:
        driver = self.get_valid_driver()
        return ValueReader(driver.features, driver.estimate, driver.value_shape)

    def expire_versions(self) -> None:
        """Make the next update compare the model's settings with `settings`."""
        self.versions = _EXPIRED

    def _replace_driver(self, driver: Driver, failure: str | None = None) -> None:
        self.driver, self.failure, self.checkpoint = driver, failure, None
        self.expire_versions()
        vars(self).pop("value_reader", None)

    def mark_diverged(self) -> DivergenceError:
        error = create_divergence_error(self.driver)
        self._replace_driver(self.driver, str(error))
        return error

    def log_action(self, action: Action, number_count: int = 0) -> None:
        """Log an action on the driver in the checkpoint, if there is one."""
        if self.checkpoint and not self.checkpoint.append_action(action, number_count):
            self.checkpoint = None

    def apply_settings(self, model: Settings, learner: Learner) -> None:
        """Continue under the model's current settings, if only adjustable ones have changed."""
        driver, settings = self.get_valid_driver(), describe_settings(model)
        if _serialize_settings(settings) != _serialize_settings(self.settings):
            adjustable = driver.learner.adjustable
            current = _serialize_settings(settings, adjustable)
            previous = _serialize_settings(self.settings, adjustable)
            for name in (name for name in current if current[name] != previous[name]):
                raise SettingError(
                    t"The model's {name} setting has changed since it learned, so it cannot go on. "
                    t"Start again with fit, or pass weights_ to a new model as its "
                    t"initial_weights.",
                    code="setting.changed",
                )
            driver.set_learner(learner := copy.copy(learner))
            self.settings = self.settings | {"learner": settings["learner"]}
            self.log_action(methodcaller("set_learner", learner))
        self.versions = collect_versions(model)

    @contextmanager
    def begin_transaction(
        self, data: Trajectories, restore_driver: RestoreDriver
    ) -> Iterator[Driver]:
        """Yield the driver for `data`, and roll back the learned state on an exception."""
        checkpoint, self.checkpoint = self.checkpoint or Checkpoint(self.driver), None
        try:
            with convert_divergence(self.driver):
                yield self.driver
        except BaseException:
            self._replace_driver(self.driver, "Learning was interrupted twice.")
            self._replace_driver(checkpoint.restore_state(restore_driver))
            raise
        self.checkpoint = checkpoint
        self.log_action(
            methodcaller("learn_trajectories", data), data.states.size + data.rewards.size
        )


class Checkpoint:
    """A snapshot of the learned state, and a log of the actions since.

    It expires once the log is larger than the snapshot. So a large model is not copied for every
    small `partial_fit`, and a rollback never takes much longer than a copy.
    """

    def __init__(self, driver: Driver) -> None:
        self._tree = driver.to_tree()
        self._actions: list[Action] = [methodcaller("set_learner", driver.learner)]
        self._remaining_size = count_numbers(self._tree) + 2**13

    def append_action(self, action: Action, number_count: int) -> bool:
        """Log an action of `number_count` numbers. Returns False if the checkpoint has expired."""
        self._actions.append(action)
        self._remaining_size -= number_count + 250  # Plus the overhead of Python objects.
        return self._remaining_size > 0

    def restore_state(self, restore_driver: RestoreDriver) -> Driver:
        driver = restore_driver(self._tree)
        for action in self._actions:
            action(driver)
        return driver


def describe_settings(model: Settings) -> Tree:
    return dict(serialize_settings(model.get_params(deep=False)))


def select_custom_settings(params: dict[str, Any], serialized: Tree) -> dict[str, Any]:
    """The `params` that hold the user's code, for which `serialized` has only a placeholder."""
    return {name: params[name] for name in params if not is_storable(serialized[name])}


@contextmanager
def convert_divergence(driver: Driver) -> Iterator[None]:
    try:
        yield
    except LearnerDiverged:
        raise create_divergence_error(driver) from None


def create_divergence_error(driver: Driver) -> DivergenceError:
    remedy = driver.learner.format_remedy(driver.buffer.compute_max_squared_norm())
    return DivergenceError(
        t"{driver.learner!r} diverged: its errors grew far beyond anything that the rewards could "
        t"add up to. {remedy}",
        code="learner.diverged",
    )


def _serialize_settings(settings: Tree, adjustable: tuple[str, ...] = ()) -> dict[str, str]:
    """Each setting as text to compare. An adjustable one may change, but not to or from "auto"."""
    params = settings["learner"].get("params", {})
    params = params | {name: str(params[name]) == "auto" for name in adjustable if name in params}
    learner = settings["learner"] | {"params": params}
    comparable = settings | {"learner": learner, "initial_weights": None}
    return {
        name: json.dumps(comparable[name], default=lambda array: array.tolist())
        for name in comparable
    }
