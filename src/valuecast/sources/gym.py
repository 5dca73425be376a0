"""Experience from a Gymnasium environment, or from a vector of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from valuecast.errors import SettingError
from valuecast.features.ranges import get_space_keys
from valuecast.progress import show_progress
from valuecast.sources.spaces import Flattener, find_discrete_columns
from valuecast.sources.vector import VectorRecorder
from valuecast.trajectories import End, Trajectories
from valuecast.validation import check_integer

type Policy = Callable[[Any], Any]

CHUNK_STEPS = 64
"""Observations are validated, and progress is reported, after this many steps."""


def collect(env: Any, policy: Policy, n_steps: int, seed: int | None = None) -> Trajectories:
    """Run a policy in an environment, resetting it as needed.

    A state is the observation, as `flatten` gives it. An episode that has not ended is cut off.

    Args:
        env: a Gymnasium `Env`, or a `VectorEnv` in any autoreset mode.
        policy: from an observation to an action, or from a batch to a batch for a `VectorEnv`.
        n_steps: how many transitions to collect, of all sub-environments together.
        seed: seeds the environment and its action space.

    Returns:
        The transitions. A `VectorEnv`'s come one sub-environment after another.
    """
    check_integer(n_steps, "n_steps")
    collect_steps = _collect_vector if _is_vector(env) else _collect_single
    if not callable(policy):
        raise SettingError(
            t"policy must be a function of the observation, not {policy!r}. For random actions, "
            t"pass lambda observation: env.action_space.sample().",
            code="policy.not_callable",
        )
    if seed is not None:
        seed = check_integer(seed, "seed", 0)
        env.action_space.seed(seed)
    observation, _ = env.reset(seed=seed)
    with show_progress(n_steps, "Collecting") as advance:
        return collect_steps(env, policy, observation, n_steps, advance)


def learning_wrapper(env: Any, model: Any, every: int = 128) -> Any:
    """A Gymnasium wrapper that changes nothing, and has `model` learn from all that happens.

    A single environment's transitions are learned from as they come. A vector environment's are
    learned from in batches, and on `close`. Traces stop after a batch, as at a cut-off.

    Args:
        env: a Gymnasium `Env` or `VectorEnv`.
        model: any model, such as a `LinearValue`. It continues from what it has learned.
        every: how many steps of a `VectorEnv` make a batch.

    Returns:
        The wrapped environment.
    """
    from valuecast.sources.wrappers import LearningWrapper, VectorLearningWrapper

    if not hasattr(model, "partial_fit"):
        raise SettingError(
            t"Expected a model, such as LinearValue, not {model!r}.", code="model.invalid"
        )
    check_integer(every, "every")
    if _is_vector(env):
        return VectorLearningWrapper(env, model, every)
    return LearningWrapper(env, model)


def _is_vector(env: Any) -> bool:
    if not all(hasattr(env, name) for name in ("observation_space", "reset", "step")):
        raise SettingError(
            t"Expected an environment, as from gymnasium.make, not {env!r}.", code="env.invalid"
        )
    return hasattr(env, "single_observation_space")


def _collect_single(
    env: Any, policy: Policy, observation: Any, n_steps: int, advance: Callable[[int], None]
) -> Trajectories:
    space, blocks, ends = env.observation_space, [], bytearray()
    rewards: list[Any] = []
    # Both copy, as some environments reuse their arrays. Arrays are flattened per chunk.
    copy_observation: Callable[[Any], Any] = (
        Flattener(space, 1) if get_space_keys(space) else np.array
    )
    for step_count in range(0, n_steps, CHUNK_STEPS):
        observations, stop = [], min(step_count + CHUNK_STEPS, n_steps)
        for remaining in range(n_steps - step_count - 1, n_steps - stop - 1, -1):
            observations.append(copy_observation(observation))
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            rewards.append(reward if isinstance(reward, (float, int)) else np.array(reward))
            ends.append(End.TERMINATED if terminated else End.NONE)
            if not terminated and (truncated or not remaining):
                observations.append(copy_observation(observation))
                rewards.append(rewards[-1])
                ends.append(End.CUT_OFF)
            if (terminated or truncated) and remaining:
                observation, _ = env.reset()
        stack = np.vstack if get_space_keys(space) else Flattener(space, len(observations))
        blocks.append(stack(observations))
        advance(stop - step_count)
    data = Trajectories(np.concatenate(blocks), rewards, ends)
    data.discrete_columns = find_discrete_columns(space)
    return data


def _collect_vector(
    env: Any, policy: Policy, observations: Any, n_steps: int, advance: Callable[[int], None]
) -> Trajectories:
    recorder = VectorRecorder(env)
    recorder.reset(observations)
    while (step_count := recorder.transition_count) < n_steps:
        if recorder.autoreset_mode == "Disabled" and recorder.ended_mask.any():
            observations, _ = env.reset(options={"reset_mask": recorder.ended_mask.copy()})
            recorder.reset(observations, recorder.ended_mask)
        observations, *outcome = env.step(policy(observations))
        recorder.step(observations, *outcome)
        advance(recorder.transition_count - step_count)
    return recorder.pop_transitions(n_steps)
