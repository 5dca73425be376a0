"""Rows from whole episodes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from valuecast.errors import DataError
from valuecast.trajectories.columns import as_discounts, as_rewards
from valuecast.trajectories.rows import CUT_OFF, RowArrays, Transitions, build_rows
from valuecast.validation import Floats, Ints, as_finite, as_flags, as_states

type Episodes = Sequence[ArrayLike] | NDArray[Any]


def read_episodes(
    states: Episodes, rewards: Episodes, terminated: ArrayLike, discounts: Episodes | None
) -> RowArrays:
    episode_count = _count_episodes(states=states, rewards=rewards, discounts=discounts)
    flags = np.full(episode_count, terminated) if np.isscalar(terminated) else terminated
    ends = CUT_OFF - as_flags(flags, episode_count, "terminated").astype(np.uint8)
    all_states, state_counts = _concatenate_episodes(states, "states")
    all_rewards, lengths = _concatenate_episodes(rewards, "rewards")
    for index in np.flatnonzero(state_counts != lengths + 1)[:1]:
        state_count, reward_count = state_counts[index], lengths[index]
        raise DataError(
            t"Episode {index} has {state_count} states and {reward_count} rewards. An episode "
            t"needs one more state than rewards: add the state that its last step led to.",
            code="episode.wrong_state_count",
        )
    factors = np.zeros(0)
    if discounts is not None:
        factors, discount_counts = _concatenate_episodes(discounts, "discounts")
        for index in np.flatnonzero(discount_counts != lengths)[:1]:
            discount_count, reward_count = discount_counts[index], lengths[index]
            raise DataError(
                t"Episode {index} has {discount_count} discounts and {reward_count} rewards.",
                code="episode.wrong_discount_count",
            )
        factors = as_discounts(factors, len(all_rewards))
    all_states = as_states(all_states)
    transitions = Transitions(
        all_states, all_states[1:], as_rewards(all_rewards, len(all_rewards)), factors
    )
    return build_rows(transitions, lengths, ends, gap=1)


def _count_episodes(**lists: Any) -> int:
    try:
        counts = {name: len(items) for name, items in lists.items() if items is not None}
    except TypeError:
        raise DataError(
            t"Give a list of arrays, with one array for each episode.", code="episodes.not_sequence"
        ) from None
    if len(set(counts.values())) > 1 or not counts["states"]:
        description = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise DataError(
            t"Each list needs one array for each episode, but {description}. "
            t"Put a single episode in a list of its own.",
            code="episodes.count_mismatch",
        )
    return counts["states"]


def _concatenate_episodes(episodes: Any, name: str) -> tuple[Floats, Ints]:
    """The concatenated arrays and their lengths. Only a failure validates each episode."""
    with suppress(TypeError, ValueError):
        if type(episodes) is np.ndarray and episodes.ndim > 1:
            joined = episodes.reshape(-1, *episodes.shape[2:])
            return as_finite(joined, name), np.full(len(episodes), episodes.shape[1])
        if len(episodes) > 1 and set(map(type, episodes)) <= {np.ndarray, list, tuple}:
            lengths = np.fromiter(map(len, episodes), np.int64, len(episodes))
            return as_finite(np.concatenate([*episodes]), name), lengths
    return _concatenate_validated(episodes, name)


def _concatenate_validated(episodes: Episodes, name: str) -> tuple[Floats, Ints]:
    arrays: list[Floats] = []
    lengths = np.zeros(len(episodes), np.int64)
    for index, episode in enumerate(episodes):
        array = as_finite(episode, f"Episode {index}: {name}")
        if array.ndim == 0 or (len(array) and arrays and array.shape[1:] != arrays[0].shape[1:]):
            raise DataError(
                t"Episode {index}: {name} has shape {array.shape}. Each episode needs an array "
                t"with one row for each step, as wide as those of the other episodes.",
                code="episode.wrong_shape",
            )
        lengths[index] = len(array)
        arrays += [array] if len(array) else []
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.zeros(0)]), lengths
