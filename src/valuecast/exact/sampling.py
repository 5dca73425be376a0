"""Sampling episodes from a chain, in constant time per step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from valuecast.errors import SettingError
from valuecast.exact.alias_table import AliasTable, get_slot_span, sample_outcome
from valuecast.exact.pcg64 import (
    Stream,
    Words,
    draw_bits,
    load_stream,
    read_generator,
    write_generator,
)
from valuecast.experiments.source import Batch
from valuecast.jit import helper, kernel
from valuecast.trajectories import CUT_OFF, TERMINATED, Ends, Trajectories
from valuecast.validation import Floats, Ints

type Seed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None

INITIAL_CAPACITY = 2**13
"""The number of rows that are sampled before the sample's length is estimated."""
UNLIMITED = 2**62


class Limits(NamedTuple):
    """A segment ends at `episode_count` or `step_count`, and an episode at `max_length`."""

    episode_count: int
    step_count: int
    max_length: int


def create_generator(seed: Seed) -> np.random.Generator:
    """NumPy's generator for a user's seed."""
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise SettingError(
            t"seed must be a whole number of at least 0, not {seed!r}.", code="seed.invalid"
        ) from None


def sample_trajectories(
    table: AliasTable, states: Floats, seed: Seed, limits: Limits
) -> Trajectories:
    """One segment. A `Generator` given as `seed` advances, so another call continues its stream."""
    rng = create_generator(seed)
    bit_generator = rng.bit_generator
    if not isinstance(bit_generator, np.random.PCG64):
        bit_generator = np.random.PCG64(rng.integers(2**63, size=2))
    generator = read_generator(bit_generator)
    batch = sample_segments(table, generator, 1, limits, INITIAL_CAPACITY)
    write_generator(bit_generator, generator)
    columns: list[Any] = [batch.rewards, batch.ends, batch.discounts]
    if 2 * len(batch.ends) < len(columns[0].base):  # A view would keep the capacity allocated.
        columns = [column.copy() for column in columns]
    return Trajectories.from_validated(states.take(batch.indices, axis=0), *columns)


def sample_segments(
    table: AliasTable, generators: Words, segments_each: int, limits: Limits, capacity: int
) -> Batch:
    """Consecutive segments from each generator, which is advanced in place.

    `capacity` is the number of rows to allocate at first.
    """
    bounds = np.zeros(len(generators) * segments_each + 1, np.int64)
    cursor = np.array([0, 0, len(table.first_slots) - 1, 0, 0, 0])
    columns = _allocate_columns(capacity + 2)
    while progress := _sample_rows(table, generators, limits, cursor, bounds, *columns):
        row_count, old_columns = cursor[1], columns
        columns = _allocate_columns(int((row_count + 2) * min(max(1.1 / progress, 1.5), 1000)))
        for column, old_column in zip(columns, old_columns, strict=True):
            column[:row_count] = old_column[:row_count]
    indices, rewards, discounts, ends = (column[: bounds[-1]] for column in columns)
    return Batch(indices, rewards, discounts, ends, bounds)


def _allocate_columns(capacity: int) -> list[Any]:
    """Indices, rewards, discounts and ends. The last two are written only where episodes end."""
    return [
        np.empty(capacity, int),
        np.empty(capacity),
        np.ones(capacity),
        np.zeros(capacity, np.uint8),
    ]


@kernel
def _sample_rows(
    table: AliasTable,
    generators: Words,
    limits: Limits,
    cursor: Ints,
    bounds: Ints,
    indices: Ints,
    rewards: Floats,
    discounts: Floats,
    ends: Ends,
) -> float:
    """Fill the rows and `bounds`. Returns 0, or the fraction done if the capacity is exhausted.

    `cursor` holds the segment, the row, the state, the open episode's length, and the segment's
    counts of episodes and steps.
    """
    terminal, segment_count = np.uint32(len(table.first_slots) - 1), len(bounds) - 1
    segments_each, row, state = segment_count // len(generators), cursor[1], np.uint32(cursor[2])
    length, episode_count, step_count = cursor[3], cursor[4], cursor[5]
    for segment in range(cursor[0], segment_count):
        generator = generators[segment // segments_each]
        stream = load_stream(generator)
        while episode_count < limits.episode_count and step_count < limits.step_count:
            if row + 1 >= len(ends):
                cursor[0], cursor[1], cursor[2] = segment, row, state
                cursor[3], cursor[4], cursor[5] = length, episode_count, step_count
                generator[0], generator[1], _, _ = stream
                done = max(
                    (episode_count + 1) / limits.episode_count, step_count / limits.step_count
                )
                return float((segment + done) / segment_count)
            if state == terminal:
                stream, bits = draw_bits(stream)
                state, _ = sample_outcome(table, get_slot_span(table, state), state, bits)
            steps_left = min(limits.max_length - length, limits.step_count - step_count)
            first_row, stop_row = row, min(row + steps_left, len(ends) - 1)
            stream, state, row = _sample_steps(
                table, stream, state, row, stop_row, indices, rewards
            )
            length, step_count = length + row - first_row, step_count + row - first_row
            if state == terminal:
                discounts[row - 1], ends[row - 1] = 0.0, TERMINATED
            elif row - first_row == steps_left:
                indices[row], rewards[row], ends[row] = state, 0.0, CUT_OFF
                row += 1
            else:
                continue
            state, length, episode_count = terminal, 0, episode_count + 1
        generator[0], generator[1], _, _ = stream
        bounds[segment + 1], episode_count, step_count = row, 0, 0
    return 0.0


@helper
def _sample_steps(
    table: AliasTable,
    stream: Stream,
    state: np.uint32,
    start: int,
    stop: int,
    indices: Ints,
    rewards: Floats,
) -> tuple[Stream, np.uint32, int]:
    """Fill rows until `stop` or a termination. Returns the stream, the state and the next row."""
    terminal, row = len(table.first_slots) - 1, np.uint64(start)
    while state != terminal and row < np.uint64(stop):
        span = get_slot_span(table, state)
        # While states share their slots, the processor need not wait for one step to do the next.
        while True:
            stream, bits = draw_bits(stream)
            indices[row] = state
            state, rewards[row] = sample_outcome(table, span, state, bits)
            row += np.uint64(1)
            if table.width or table.first_slots[state] != span[0] or row == np.uint64(stop):
                break
    return stream, state, int(np.int64(row))
