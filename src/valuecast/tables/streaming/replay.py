"""Pushing a whole table through a stream, in the order that its rows happened."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from valuecast.progress import show_progress
from valuecast.tables.encoding.encode import EncodedChunk
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.streaming.row_stream import Row, RowStream
from valuecast.tables.targets.protocols import Target
from valuecast.trajectories import End
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Flags, Floats, Ints


def replay_chunk(stream: RowStream, chunk: EncodedChunk, targets: Sequence[Target]) -> Floats:
    """The values, (targets, rows). The stream receives a reward only after the step to it."""
    table, log, options = chunk.table, chunk.inputs, chunk.table.options
    states, episodes = log.data.states, compute_episode_indices(table.ends)
    is_future = _find_future_rows(chunk, episodes)
    amounts = np.column_stack(
        [_read_amounts(chunk, target, is_future) for target in targets]
    ).tolist()
    times = np.zeros(len(table)) if table.times is None else table.times
    stops = (
        (times + table.measure_stop_intervals()).tolist() if options.stop else [None] * len(table)
    )
    clocks = [None] * len(table) if log.clock is None else log.clock.tolist()
    ages = table.parse_ages() if options.age else np.full(len(table), np.nan)
    is_missing = np.zeros(states.shape, bool)
    if log.timing and log.timing.is_missing is not None:
        is_missing = log.timing.is_missing
    is_terminated = (table.ends == End.TERMINATED) & ~is_future
    # An episode stays open while its silence or its stop is still to come.
    stays_open = (
        table.is_last if options.stop else table.has_implicit_end & options.is_observed_to_end
    )
    values = np.empty((len(targets), len(table)))
    with show_progress(len(table), "Learning") as advance:
        for t in _compute_arrival_order(table, episodes).tolist():
            name, terminates = int(episodes[t]), bool(is_terminated[t])
            row = Row(
                states[t],
                is_missing[t],
                amounts[t],
                times[t],
                clocks[t],
                ages[t],
                stops[t],
                terminates,
                amounts[t][0] if options.reward else math.nan,
            )
            values[:, t] = stream.push_row(name, row)
            if table.ends[t] and not stays_open[t]:
                stream.end_episode(name, terminates)
            advance(1)
    if options.stop:
        stream.advance_time(math.inf)
    return values


def _find_future_rows(chunk: EncodedChunk, episodes: Ints) -> Flags:
    """The rows that have only a plan, and that no observation follows in their episode."""
    table, rows = chunk.table, np.arange(len(episodes))
    is_observed = ~chunk.is_planned | (table.is_last & ~table.has_implicit_end)
    last_observed = np.full(episodes[-1] + 1, -1)
    np.maximum.at(last_observed, episodes[is_observed], rows[is_observed])
    return np.asarray(rows > last_observed[episodes])


def _read_amounts(chunk: EncodedChunk, target: Target, is_future: Flags) -> Floats:
    """NaN where nothing is to be learned."""
    table, signal = chunk.table, chunk.get_signal(target)
    ends = np.where(is_future, np.uint8(End.CUT_OFF), table.ends)
    amounts = target.read_amounts(replace(table, ends=ends), signal, chunk.diagnostics)
    enters_future = np.roll(is_future, -1) & ~table.is_last
    return np.where(signal.is_imputed if signal else is_future | enters_future, np.nan, amounts)


def _compute_arrival_order(table: EpisodeTable, episodes: Ints) -> Ints:
    """By date, or else by position in the file, with each episode's rows kept in order."""
    is_newest_first = np.sign(np.diff(table.order))[~table.is_last[:-1]].sum() < 0
    positions = -table.order if is_newest_first else table.order
    times = table.times if table.times is not None and table.local_times is not None else positions
    by_episode = np.lexsort((positions, times, episodes))
    return np.lexsort((positions[by_episode], times[by_episode]))
