"""A table's rows in steps of time, with silent rows at times when nothing happened.

A silent row repeats the readings of the row before it. From such rows a model learns what a silence
means, and with one it values an episode at any time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from valuecast.tables.episodes.table import EpisodeTable
from valuecast.trajectories import End, Ends
from valuecast.validation import Flags, Floats, Ints

FIRST_SILENCE = 5**-0.5
"""The steps from a row to its first silent row. The silence doubles for each further one, so their
number is logarithmic in the interval. It is irrational, so that none coincides with a row."""

type TimelineFactory = Callable[[EpisodeTable], Timeline]


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each array has an entry for each row of a table, and for each silent row."""

    ends: Ends
    is_last: Flags
    durations: Floats
    """The steps to the next row. After a termination in an irregular log, those to its stop."""
    clock: Floats | None
    ages: Floats | None
    amounts: Floats | None
    """As in `Timing`, and so is `ages`."""
    is_silent: Flags
    source_rows: Ints | slice
    """The table's row that each one is, or repeats."""

    def expand_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Repeat the entries of the table's rows for the silent rows."""
        return values[self.source_rows]

    def drop_silent_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if isinstance(self.source_rows, slice) else values[~self.is_silent]

    def insert_silent_rows(self, rows: Ints, silences: Floats, step: float) -> Self:
        """Insert one `silences` steps after each of `rows`, which are sorted and may repeat."""
        source_rows = np.insert(np.arange(len(self.ends)), rows + 1, rows)
        silences = np.insert(np.zeros(len(self.ends)), rows + 1, silences)
        is_silent = silences > 0
        precedes_silent = np.append(is_silent[1:], False)
        stops = np.where(precedes_silent, np.roll(silences, -1), self.durations[source_rows])

        def expand_known(values: Floats | None) -> Floats | None:
            return None if values is None else np.where(is_silent, np.nan, values[source_rows])

        return replace(
            self,
            ends=self.ends[source_rows] * ~precedes_silent,
            is_last=self.is_last[source_rows] & ~precedes_silent,
            durations=stops - silences,
            clock=None if self.clock is None else self.clock[source_rows] + silences * step,
            ages=expand_known(self.ages),
            amounts=expand_known(self.amounts),
            is_silent=is_silent,
            source_rows=source_rows,
        )


def create_timeline(table: EpisodeTable) -> Timeline:
    """Without silent rows."""
    time_base, durations = table.time_base, np.ones(len(table))
    if time_base and table.times is not None:
        intervals = np.diff(table.times, append=table.times[-1]) * (table.ends == End.NONE)
        if table.options.stop and table.options.needs_flags:
            intervals = np.where(table.is_last, table.measure_stop_intervals(), intervals)
        durations = time_base.convert_to_steps(intervals)
    is_silent, ages = np.zeros(len(table), bool), _compute_known_ages(table)
    return Timeline(
        table.ends,
        table.is_last,
        durations,
        table.local_times,
        ages,
        table.parse_amounts(),
        is_silent,
        slice(None),
    )


def create_training_timeline(last_time: float | None, table: EpisodeTable) -> Timeline:
    """For an irregular log. Episodes that merely run out were observed until any `last_time`."""
    time_base, timeline = table.time_base, create_timeline(table)
    assert time_base
    assert table.times is not None
    is_truncated, durations = table.ends == End.CUT_OFF, timeline.durations
    if last_time is not None:
        intervals = np.minimum(last_time - table.times, time_base.max_gap or np.inf)
        is_observed = is_truncated & (table.has_implicit_end | ~table.is_last)
        durations = np.where(is_observed, time_base.convert_to_steps(intervals), durations)
    counts = np.ceil(np.log2(np.maximum(durations / FIRST_SILENCE, 1))).astype(int)
    counts += is_truncated & (durations > 0)  # The last is at the end of the observation.
    rows = np.repeat(np.arange(len(table)), counts)
    doublings = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    silences = np.minimum(FIRST_SILENCE * 2.0**doublings, durations[rows])
    return replace(timeline, durations=durations).insert_silent_rows(rows, silences, time_base.step)


def _compute_known_ages(table: EpisodeTable) -> Floats | None:
    time_base = table.time_base
    if table.options.age:
        return table.parse_ages()
    if not time_base or time_base.age_origin is None or table.times is None:
        return None
    first_rows = np.flatnonzero(np.append(not table.resumes, table.ends[:-1]))
    ages = np.full(len(table), np.nan)
    ages[first_rows] = time_base.compute_first_ages(table.times[first_rows])
    return ages
