"""Gymnasium wrappers that train a model while the caller's loop runs the environment."""

from typing import TYPE_CHECKING, Any

import numpy as np

from valuecast.extras import import_extra
from valuecast.models.base import ValueModel
from valuecast.sources.spaces import Flattener, find_discrete_columns
from valuecast.sources.vector import VectorRecorder
from valuecast.trajectories import Trajectories
from valuecast.validation import Floats

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = import_extra("gymnasium", "gymnasium")


class LearningWrapper(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Passes each transition to the model's `step`."""

    def __init__(self, env: Any, model: ValueModel) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, model=model, _disable_deepcopy=True)
        super().__init__(env)
        self.model, self._flatten = model, Flattener(env.observation_space, 1)
        self._state: Floats | None = None
        """The current state. None between episodes, when a step is no transition."""
        self._undeclared_columns = find_discrete_columns(env.observation_space)
        """`step` takes no discrete columns, so the first transition goes to `partial_fit`."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._truncate_episode()
        observation, info = self.env.reset(seed=seed, options=options)
        self._state = self._flatten(observation)[0]
        return observation, info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, _ = outcome = self.env.step(action)
        state, next_state = self._state, self._flatten(observation)[0]
        self._state = None if terminated or truncated else next_state
        if state is not None and self._undeclared_columns:
            data = Trajectories.from_transitions(
                [state], np.array([reward]), [next_state], [terminated], [truncated]
            )
            data.discrete_columns = self._undeclared_columns
            self.model.partial_fit(data)
            self._undeclared_columns = ()
        elif state is not None:
            self.model.step(state, reward, next_state, terminated, truncated)  # type: ignore[arg-type]
        return outcome

    def close(self) -> None:
        super().close()
        self._truncate_episode()

    def _truncate_episode(self) -> None:
        """The model cannot detect a reset whose observation equals the current state."""
        if self._state is not None:
            self.model.cut_off()


class VectorLearningWrapper(gymnasium.vector.VectorWrapper):
    """A model learns one episode at a time, so transitions are batched by sub-environment."""

    def __init__(self, env: Any, model: ValueModel, every: int) -> None:
        super().__init__(env)
        self.model, self._recorder = model, VectorRecorder(env)
        self._batch_size = every * env.num_envs

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        mask = (options or {}).get("reset_mask", True)  # The environment pops it from options.
        observations, info = self.env.reset(seed=seed, options=options)
        self._recorder.reset(observations, mask)
        return observations, info

    def step(self, actions: Any) -> Any:
        outcome = self.env.step(actions)
        self._recorder.step(*outcome)
        if self._recorder.transition_count >= self._batch_size:
            self.model.partial_fit(self._recorder.pop_transitions())
        return outcome

    def close(self, **options: Any) -> None:
        super().close(**options)
        if self._recorder.transition_count:
            self.model.partial_fit(self._recorder.pop_transitions())
