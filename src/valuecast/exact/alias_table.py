"""Each state's outcomes in a table for Walker's alias method, which samples in one lookup."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valuecast.jit import helper, kernel
from valuecast.validation import Flags, Floats, Indices, Ints

type Integers = NDArray[np.integer[Any]]

DRAW_BITS = np.uint64(36)
"""The bits of a draw that are used. The other 28 allow multiplying it by a slot count."""
THRESHOLD_BITS = np.uint64(32)
MAX_CACHED_STATES = 2**14


class AliasTable(NamedTuple):
    """Each state has equiprobable slots, each with two sides: its own outcome, and an alias.
    Termination leads to one extra state, whose outcomes are the start states.

    Sampling is bound by memory latency, so the table is kept small. A slot stores the offset of
    the next state, not its index, so that translated states, as in a random walk, share slots.
    """

    first_slots: Indices
    slot_counts: Indices
    width: int
    """If positive, the slot count of every real state, which saves looking up its slots."""
    slots: Indices
    """Four numbers for each slot: the probability of the first side in `THRESHOLD_BITS`, each
    side's offset modulo 2³², and the index of the first side's reward. Flat, which saves a
    multiplication by the row length."""
    rewards: Floats
    """Pairs, which consecutive slots share if they can."""


@helper
def get_slot_span(table: AliasTable, state: np.uint32) -> tuple[np.uint64, np.uint64]:
    """The state's first slot and its slot count."""
    if table.width and state != len(table.first_slots) - 1:
        return state * np.uint64(table.width), np.uint64(table.width)
    return np.uint64(table.first_slots[state]), np.uint64(table.slot_counts[state])


@helper
def sample_outcome(
    table: AliasTable, span: tuple[np.uint64, np.uint64], state: np.uint32, bits: np.uint64
) -> tuple[np.uint32, float]:
    """The next state and the reward, from 64 random bits. As a fraction times the slot count, their
    integer part selects a slot, and their fractional part a side.
    """
    first_slot, slot_count = span
    scaled = (bits >> (np.uint64(64) - DRAW_BITS)) * slot_count
    slot = first_slot + (scaled >> DRAW_BITS)
    entry = np.uint64(4) * slot
    side = np.uint64(np.uint32(scaled >> (DRAW_BITS - THRESHOLD_BITS)) >= table.slots[entry])
    offset = table.slots[entry + side + np.uint64(1)]
    return np.uint32(state + offset), table.rewards[table.slots[entry + np.uint64(3)] + side]


def build_alias_table(
    indptr: Integers, targets: Integers, probabilities: Floats, rewards: Floats, start: Floats
) -> AliasTable:
    """State s of n has outcomes `indptr[s]` to `indptr[s + 1] - 1`. A target of n terminates."""
    start_states, n = np.flatnonzero(start), len(start)
    counts = np.append(np.diff(indptr), len(start_states))
    offsets = np.append(targets, start_states) - np.repeat(np.arange(n + 1), counts)
    probabilities = np.append(probabilities, start[start_states])
    rewards = np.append(rewards, 0.0 * start_states)
    is_distinct, slot_counts, width = np.ones(n + 1, bool), counts.copy(), 0
    _mark_distinct_states(counts, offsets, probabilities, rewards, is_distinct)
    if n > MAX_CACHED_STATES and n * counts[:n].max() <= 1.5 * (counts * is_distinct)[:n].sum():
        width = int(counts[:n].max())
        is_distinct[:], slot_counts[:n] = True, width

    bounds = np.append(0, np.cumsum(slot_counts[is_distinct]))
    is_stored = np.repeat(is_distinct, counts)
    padding = np.repeat(np.cumsum(counts[is_distinct]), (slot_counts - counts)[is_distinct])
    thresholds, offsets, rewards = (
        np.insert(column[is_stored], padding, 0) for column in (probabilities, offsets, rewards)
    )
    aliases = np.arange(len(thresholds))
    _assign_aliases(bounds, thresholds, aliases, np.empty(slot_counts.max(), np.int64))
    thresholds = np.minimum(thresholds * 2.0**THRESHOLD_BITS, 2.0**THRESHOLD_BITS - 1)
    reward_pairs = np.column_stack([rewards, rewards[aliases]])
    is_new_pair = np.append(True, (reward_pairs[1:] != reward_pairs[:-1]) @ [True, True])
    columns = thresholds, offsets, offsets[aliases], 2 * (is_new_pair.cumsum() - 1)
    return AliasTable(
        first_slots=bounds[np.cumsum(is_distinct) - 1].astype(np.uint32),
        slot_counts=slot_counts.astype(np.uint32),
        width=width,
        slots=np.stack(columns, axis=1, dtype=np.uint32, casting="unsafe").ravel(),
        rewards=reward_pairs[is_new_pair].ravel(),
    )


@kernel
def _mark_distinct_states(
    counts: Ints, offsets: Ints, probabilities: Floats, rewards: Floats, is_distinct: Flags
) -> None:
    """Set `is_distinct` where a state's outcomes differ from those of the previous state."""
    start = 0
    for state in range(1, len(counts)):
        count = counts[state - 1]
        start += count
        differs = counts[state] != count
        for i in range(start, start if differs else start + count):
            differs |= (offsets[i] != offsets[i - count]) | (rewards[i] != rewards[i - count])
            differs |= probabilities[i] != probabilities[i - count]
        is_distinct[state] = differs


@kernel
def _assign_aliases(bounds: Ints, thresholds: Floats, aliases: Ints, underfull: Ints) -> None:
    """Convert each state's probabilities, in `thresholds`, to equiprobable slots with aliases."""
    for state in range(len(bounds) - 1):
        start, stop = bounds[state], bounds[state + 1]
        underfull_count = 0
        for slot in range(start, stop):
            thresholds[slot] *= stop - start
            if thresholds[slot] < 1.0:
                underfull[underfull_count] = slot
                underfull_count += 1
        for donor in range(start, stop):
            while underfull_count and thresholds[donor] >= 1.0:
                underfull_count -= 1
                aliases[underfull[underfull_count]] = donor
                thresholds[donor] -= 1.0 - thresholds[underfull[underfull_count]]
                if thresholds[donor] < 1.0:
                    underfull[underfull_count] = donor
                    underfull_count += 1
