"""The form in which experience is stored: a row for each state that is not terminal."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valuecast.jit import helper, kernel
from valuecast.validation import Floats, Ints

type Ends = NDArray[np.uint8]
type FlatArrays = tuple[NDArray[Any], ...]
"""The arrays of `Transitions` or `RowArrays`, flattened so that one loop copies an episode."""


class End(IntEnum):
    """What follows a row of `Trajectories`.

    Attributes:
        NONE: the row's reward, and then the next row. On the very last row: not known yet, so the
            episode is open.
        TERMINATED: the row's reward, and then nothing. The terminal state, worth 0, has no row.
        CUT_OFF: nothing that was recorded. The row holds the last state, and its reward is ignored.
    """

    NONE = 0
    TERMINATED = 1
    CUT_OFF = 2


TERMINATED, CUT_OFF = End.TERMINATED.value, End.CUT_OFF.value


class RowArrays(NamedTuple):
    """An idle row has reward 0 and discount 1. A row that terminates has discount 0."""

    states: Floats
    rewards: Floats
    ends: Ends
    discounts: Floats


class Transitions(NamedTuple):
    """Validated transitions, grouped by episode. `discounts` may be empty."""

    states: Floats
    next_states: Floats
    rewards: Floats
    discounts: Floats


def create_rows(states: Floats, rewards: Floats, ends: Ends, discounts: Floats | None) -> RowArrays:
    """Overwrite, in place, the rewards and discounts that `ends` determines."""
    idle_rows = np.flatnonzero(compute_idle_mask(ends))
    rewards[idle_rows] = 0.0
    if discounts is None:
        return RowArrays(states, rewards, ends, (ends != TERMINATED).astype(float))
    discounts[idle_rows] = 1.0
    discounts[np.flatnonzero(ends == TERMINATED)] = 0.0
    return RowArrays(states, rewards, ends, discounts)


def compute_idle_mask(ends: Ends) -> NDArray[np.bool_]:
    """Mark the rows that no transition leaves: the last of a truncated or open episode."""
    mask: NDArray[np.bool_] = ends == CUT_OFF
    if len(ends):
        mask[-1] = ends[-1] != TERMINATED
    return mask


def build_rows(transitions: Transitions, lengths: Ints, ends: Ends, gap: int = 0) -> RowArrays:
    """Given each episode's length and `End`. `gap` states are skipped between two episodes."""
    row_count = len(transitions.rewards) + int(
        np.count_nonzero((ends != TERMINATED) & (lengths > 0))
    )
    width, reward_shape = transitions.states.shape[1], transitions.rewards.shape[1:]
    rows = RowArrays(
        np.empty((row_count, width)),
        np.empty((row_count, *reward_shape)),
        np.zeros(row_count, np.uint8),
        np.ones(row_count),
    )
    if row_count:
        sources, targets = (
            tuple(array.ravel() for array in arrays) for arrays in (transitions, rows)
        )
        _fill_rows(sources, lengths, ends, gap, width, rows.rewards.size // row_count, targets)
    return rows


@kernel
def _fill_rows(
    transitions: FlatArrays,
    lengths: Ints,
    ends: Ends,
    gap: int,
    width: int,
    reward_width: int,
    rows: FlatArrays,
) -> None:
    states, next_states, rewards, discounts = transitions
    row_states, row_rewards, row_ends, row_discounts = rows
    t = row = 0
    for episode, length in enumerate(lengths):
        if not length:
            continue
        first_state = t + gap * episode
        _copy_rows(states, first_state, row_states, row, length, width)
        _copy_rows(rewards, t, row_rewards, row, length, reward_width)
        if len(discounts):
            _copy_rows(discounts, t, row_discounts, row, length, 1)
        t, row = t + length, row + length
        if ends[episode] == TERMINATED:
            row_discounts[row - 1] = 0.0
        else:
            _copy_rows(next_states, first_state + length - 1, row_states, row, 1, width)
            for k in range(reward_width):
                row_rewards[row * reward_width + k] = 0.0
            row += 1
        row_ends[row - 1] = ends[episode]


@helper
def _copy_rows(
    source: Floats, source_row: int, target: Floats, target_row: int, row_count: int, width: int
) -> None:
    # Loops with unsigned indices are vectorised.
    source_offset, target_offset = np.uint64(source_row * width), np.uint64(target_row * width)
    for i in range(np.uint64(row_count * width)):
        target[target_offset + i] = source[source_offset + i]
