"""Rows from single transitions, whose episode boundaries must be detected."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from valuecast.errors import DataError
from valuecast.jit import kernel
from valuecast.trajectories.columns import as_discounts, as_rewards
from valuecast.trajectories.rows import (
    CUT_OFF,
    TERMINATED,
    Ends,
    RowArrays,
    Transitions,
    build_rows,
)
from valuecast.validation import Flags, Floats, Ints, as_flags, as_numbers, as_states

type OuterIds = tuple[str | None, str | None]


class ParsedTransitions(NamedTuple):
    rows: RowArrays
    seam_count: int
    outer_ids: OuterIds


def read_transitions(
    states: ArrayLike,
    rewards: ArrayLike,
    next_states: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike | None,
    episode: ArrayLike | None,
    discounts: ArrayLike | None,
) -> ParsedTransitions:
    state_rows = as_states(states)
    transition_count = len(state_rows)
    is_terminated = as_flags(terminated, transition_count, "terminated")
    next_rows = _as_next_states(next_states, states, is_terminated)
    if next_rows.shape != state_rows.shape:
        shape, expected_shape = next_rows.shape, state_rows.shape
        raise DataError(
            t"next_states has shape {shape}, but states has {expected_shape}.",
            code="next_states.wrong_shape",
        )
    factors = np.zeros(0) if discounts is None else as_discounts(discounts, transition_count)
    transitions = Transitions(state_rows, next_rows, as_rewards(rewards, transition_count), factors)
    is_truncated = (
        np.zeros(transition_count, bool)
        if truncated is None
        else as_flags(truncated, transition_count, "truncated")
    )

    outer_ids: OuterIds = None, None
    if episode is not None and len(ids := _as_ids(episode, transition_count)):
        order, stops = _group_by_id(ids)
        transitions = Transitions(
            *(column.take(order, axis=0) if len(column) else column for column in transitions)
        )
        is_terminated, is_truncated = is_terminated.take(order), is_truncated.take(order)
        is_truncated[stops[:-1] - 1] = True
        outer_ids = str(ids.item(order[0])), str(ids.item(order[-1]))

    lengths, ends = np.empty(transition_count, np.int64), np.empty(transition_count, np.uint8)
    episode_count, seam_count = _find_episodes(
        transitions.states, transitions.next_states, is_terminated, is_truncated, lengths, ends
    )
    return ParsedTransitions(
        build_rows(transitions, lengths[:episode_count], ends[:episode_count]),
        seam_count,
        outer_ids,
    )


def _as_next_states(next_states: ArrayLike, states: ArrayLike, is_terminated: Flags) -> Floats:
    """The next state of a terminated transition is unused, so it may be None or NaN."""
    try:
        return as_states(next_states, name="next_states")
    except DataError:
        if not isinstance(next_states, list | tuple):
            next_states = np.atleast_1d(as_numbers(next_states, "next_states"))
        if len(next_states) != len(is_terminated):
            raise
    rows = zip(np.asarray(states), next_states, is_terminated, strict=True)
    return as_states(
        [state if end else next_state for state, next_state, end in rows], name="next_states"
    )


@kernel
def _find_episodes(
    states: Floats,
    next_states: Floats,
    terminated: Flags,
    is_truncated: Flags,
    lengths: Ints,
    ends: Ends,
) -> tuple[int, int]:
    """Fill in each episode's length and `End`. Returns the numbers of episodes and of seams."""
    episode_count = seam_count = first = 0
    for t in range(len(states)):
        end = TERMINATED if terminated[t] else CUT_OFF if is_truncated[t] else 0
        if not end and t + 1 < len(states):
            for j in range(states.shape[1]):
                if states[t + 1, j] != next_states[t, j]:
                    end, seam_count = CUT_OFF, seam_count + 1
                    break
            else:
                continue
        lengths[episode_count], ends[episode_count] = t + 1 - first, end
        episode_count, first = episode_count + 1, t + 1
    return episode_count, seam_count


def _as_ids(episode: ArrayLike, transition_count: int) -> NDArray[Any]:
    array = np.asarray(episode)
    if array.shape not in ((transition_count,), (transition_count, 1)):
        raise DataError(
            t"episode has shape {array.shape}, but {transition_count} ids were expected.",
            code="episode_ids.wrong_shape",
        )
    ids = array.astype(str).ravel() if array.dtype == object else array.ravel()
    missing = np.isin(ids, ["None", "nan", "<NA>"]) if array.dtype == object else ids != ids
    for index in np.flatnonzero(missing)[:1]:
        raise DataError(
            t"episode[{index}] is missing. Give every transition an id.", code="episode_ids.missing"
        )
    return ids


def _group_by_id(ids: NDArray[Any]) -> tuple[Ints, Ints]:
    """The permutation that groups episodes by first appearance, and each group's stop index."""
    if ids.dtype.kind in "iu" and int(ids.max()) - int(ids.min()) < 2**16:
        ids = ids.astype(np.uint16)  # Still distinct, and NumPy uses radix sort for this type.
    id_order = np.argsort(ids, kind="stable")
    sorted_ids = ids.take(id_order)
    starts = np.flatnonzero(np.append(True, sorted_ids[1:] != sorted_ids[:-1]))
    appearance_order = np.argsort(id_order[starts], kind="stable")
    lengths = np.diff(starts, append=len(ids))[appearance_order]
    stops = np.cumsum(lengths)
    if (shifts := starts[appearance_order] + lengths - stops).any():
        return id_order.take(np.arange(len(ids)) + np.repeat(shifts, lengths)), stops
    return id_order, stops
