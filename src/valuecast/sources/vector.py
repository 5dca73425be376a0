"""Recording the transitions of a vector environment, in any autoreset mode."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from valuecast.errors import DataError
from valuecast.sources.spaces import Flattener, find_discrete_columns
from valuecast.trajectories import Trajectories
from valuecast.validation import Flags


class VectorRecorder:
    """The transitions of a vector environment, from what its `reset` and `step` return.

    When an episode ends, its last observation comes in one of three ways:

        next step   as usual; the following step only resets, and is no transition
        same step   in info["final_obs"], and `step` returns the next episode's first
        disabled    as usual; the caller resets
    """

    def __init__(self, env: Any) -> None:
        # Prefer the attribute: all the vector environments of a task may share one metadata dict.
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self.autoreset_mode: str = getattr(mode, "value", mode) or "NextStep"
        self._flatten = Flattener(env.single_observation_space, env.num_envs)
        self._flatten_one = Flattener(env.single_observation_space, 1)
        self._discrete_columns = find_discrete_columns(env.single_observation_space)
        self._steps: list[tuple[Any, ...]] = []
        self.ended_mask: Flags = np.zeros(env.num_envs, bool)
        """Which sub-environments have ended an episode and are not yet reset."""
        self.transition_count = 0

    def reset(self, observations: Any, mask: Any = True) -> None:
        """Record a reset of the sub-environments in `mask`, which truncates their episodes."""
        self._states = self._flatten(observations)
        self.ended_mask = self.ended_mask & ~np.asarray(mask)
        if self._steps:
            self._steps[-1][-1][...] |= mask

    def step(
        self, observations: Any, rewards: Any, terminated: Any, truncated: Any, info: Any
    ) -> None:
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        states, is_transition, ended = self._states, ~self.ended_mask, terminated | truncated
        next_states = self._states = self._flatten(observations)
        if self.autoreset_mode != "SameStep":
            self.ended_mask = ended
        elif ended.any():
            next_states = next_states.copy()
            for i in np.flatnonzero(ended).tolist():
                next_states[i] = self._flatten_one(_get_final_observation(info, i))
        self._steps.append(
            (is_transition, states, np.array(rewards), next_states, terminated, truncated)
        )
        self.transition_count += int(np.count_nonzero(is_transition))

    def pop_transitions(self, limit: int | None = None) -> Trajectories:
        """Clear the buffer and return its first `limit` transitions, by sub-environment.

        The last episode of each sub-environment is truncated.
        """
        is_transition, *columns = map(np.array, zip(*self._steps, strict=True))
        self._steps, self.transition_count = [], 0
        is_transition.flat[np.flatnonzero(is_transition)[limit:] if limit else []] = False
        env_indices, step_indices = np.nonzero(is_transition.T)
        states, rewards, next_states, terminated, truncated = (
            column[step_indices, env_indices] for column in columns
        )
        truncated |= np.diff(env_indices, append=-1) != 0
        data = Trajectories.from_transitions(states, rewards, next_states, terminated, truncated)
        data.discrete_columns = self._discrete_columns
        return data


def _get_final_observation(info: Any, env_index: int) -> Any:
    """From a dict of batches, or from the list of dicts that `DictInfoToList` returns."""
    try:
        if isinstance(info, Mapping):
            return info["final_obs"][env_index]
        return info[env_index]["final_obs"]
    except KeyError:
        raise DataError(
            t'Same-step sub-environment {env_index} ended without info["final_obs"]. Remove the '
            t"wrapper that drops it, or use another autoreset_mode.",
            code="final_obs.missing",
        ) from None
