"""Raw tables, viewed as one sequence of rows in episode and time order."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from string.templatelib import Template
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.ordering import create_row_indexer
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.io import RawTable, cells
from valuecast.tables.io.times import ParsedTimes, parse_times
from valuecast.trajectories import Ends
from valuecast.validation import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class EpisodeTable:
    """Every array has one entry per row, in episode and time order.

    A *segment* is a table to which no time base has been applied yet. See `assembly`.
    """

    raw_tables: list[RawTable]
    options: EpisodeOptions
    order: Ints
    """Each row's index in the concatenation of `raw_tables`."""
    is_last: Flags
    """Whether the row is its episode's last. If the final row is not, the episode is open."""
    ends: Ends
    """The `End` of each row. A gap over `max_gap` truncates an episode before its last row."""
    has_implicit_end: Flags
    """Whether the row is last only because no row follows it, and not because of a flag."""
    parsed_times: ParsedTimes | None
    resumes: bool = False
    """Whether it begins inside an episode. A chunk then repeats the previous chunk's last row."""
    time_base: TimeBase | None = None
    utc_offsets: Floats | None = None
    """In seconds, if the times name their zone."""
    diagnostics: DiagnosticCollector = field(default_factory=DiagnosticCollector)
    """The notes on reading and ordering these rows."""
    duplicates: Ints | None = None
    """(n, 2): the line numbers of each row that was dropped as a copy, and of its original."""

    @classmethod
    def concatenate(cls, segments: Sequence[Self]) -> Self:
        if len(segments) == 1:
            return segments[0]
        times = [segment.times for segment in segments if segment.times is not None]
        parsed_times = segments[0].parsed_times
        return cls(
            [raw_table for segment in segments for raw_table in segment.raw_tables],
            segments[0].options,
            _concatenate_indices([segment.order for segment in segments], segments),
            np.concatenate([segment.is_last for segment in segments]),
            np.concatenate([segment.ends for segment in segments]),
            np.concatenate([segment.has_implicit_end for segment in segments]),
            parsed_times and replace(parsed_times, values=np.concatenate(times)),
            any(segment.resumes for segment in segments),
        )

    def __len__(self) -> int:
        return len(self.order)

    @cached_property
    def row_indexer(self) -> Ints | slice:
        """`order` as an index, which copies nothing if the input was already in order."""
        return create_row_indexer(self.order)

    @property
    def times(self) -> Floats | None:
        return self.parsed_times.values if self.parsed_times else None

    @property
    def is_dated(self) -> bool:
        return bool(self.parsed_times and self.parsed_times.is_dated)

    @property
    def local_times(self) -> Floats | None:
        """Wall-clock seconds since 1970, if the times are dates."""
        if not (self.time_base and self.time_base.dated):
            return None
        return np.asarray(self.time_base.convert_to_local(self.times, self.utc_offsets))

    @property
    def gap_count(self) -> int:
        """The outages of a regular log, and the gaps that truncate an episode."""
        is_gap = self.ends[:-1] != 0
        if self.time_base and self.time_base.spacing == "regular":
            is_gap |= self.time_base.convert_to_steps(self.measure_intervals()) > 1
        return int(np.count_nonzero(is_gap & ~self.is_last[:-1]))

    @property
    def is_split_only_by_flags(self) -> bool:
        """Whether its episodes would merge without the flag columns, which `predict` may lack."""
        starts = np.flatnonzero(self.is_last[:-1]) + 1
        time_restarts = self.times is not None and (self.times[starts] == self.times[0]).all()
        has_only_flags = self.options.flags and not self.options.episode
        return bool(has_only_flags and len(starts) >= len(self.raw_tables) and not time_restarts)

    def measure_intervals(self) -> Floats:
        """The time from each row but the last to the next, which may be of another episode."""
        assert self.parsed_times
        intervals = np.diff(self.parsed_times.values)
        if self.is_dated or self.parsed_times.is_elapsed:
            intervals.round(6, out=intervals)  # Seconds since 1970 are exact only to that.
        return intervals

    def measure_stop_intervals(self) -> Floats:
        """The time from each row to its `stop`."""
        assert self.options.stop
        assert self.parsed_times
        name = self.options.stop
        stops = [parse_times(raw_table, [name]) for raw_table in self.raw_tables]
        if any(part.is_dated != self.is_dated for part in stops):
            raise DataError(
                t"{format_option('stop', name)} and {format_option('time')} must both hold dates, "
                t"or both numbers.",
                code="stop.type_mismatch",
            )
        stop_times = concatenate_arrays([part.values for part in stops])[self.row_indexer]
        if (is_early := stop_times < self.parsed_times.values).any():
            self.raise_cell_error(
                name,
                is_early,
                lambda cell: t"the stop, {cell:q}, is before the row's time.",
                code="stop.before_time",
            )
        return np.asarray(stop_times - self.parsed_times.values)

    def parse_ages(self) -> Floats:
        """The column `age`, in steps."""
        assert self.options.age
        return self.parse_numbers(self.options.age) / (
            self.time_base.age_rate if self.time_base else 1
        )

    def parse_amounts(self) -> Floats | None:
        """The rewards of an irregular log, if it has them."""
        name, time_base = self.options.reward, self.time_base
        if not (name and time_base and time_base.is_irregular):
            return None
        if all(raw_table.find_column(name) for raw_table in self.raw_tables):
            return self.parse_numbers(name)
        message = t"Took past rewards as average, since the log lacks their column"
        self.diagnostics.add_note(message, name, code="reward.absent")
        return None

    def parse_numbers(self, name: str) -> Floats:
        """The column, with NaN for a missing value. The array may be a read-only view."""
        parts = [cells.parse_numbers(raw_table, name) for raw_table in self.raw_tables]
        return concatenate_arrays(parts)[self.row_indexer]

    def parse_labels(self, name: str) -> pl.Series:
        labels, indices = self.factorize_labels(name)
        return labels.gather(indices)

    def factorize_labels(self, name: str) -> tuple[pl.Series, Ints]:
        """A short series of labels, which may have duplicates, and each row's index into it."""
        parts = (cells.factorize_labels(raw_table, name) for raw_table in self.raw_tables)
        labels, indices = zip(*parts, strict=True)
        return pl.concat(labels), _concatenate_indices(indices, labels)[self.row_indexer]

    def restore_input_order(self, values: NDArray[Any]) -> NDArray[Any]:
        restored = np.empty_like(values)
        restored[self.row_indexer] = values
        return restored

    def reorder_rows(self, indices: Ints | slice) -> Self:
        """Index every array. Unless `indices` is a permutation, use `select_rows`."""
        names = "order", "is_last", "ends", "has_implicit_end", "utc_offsets"
        arrays = {name: a[indices] for name in names if (a := getattr(self, name)) is not None}
        times = self.parsed_times
        parsed_times = times and replace(times, values=times.values[indices])
        return replace(self, parsed_times=parsed_times, **arrays)

    def select_rows(self, indices: Ints) -> Self:
        """A copy of these rows, whose cells do not keep the other rows in memory."""
        table = self.reorder_rows(indices)
        kept = np.sort(table.order)
        starts = np.cumsum([0, *(raw_table.row_count for raw_table in self.raw_tables)])
        parts = np.split(kept, kept.searchsorted(starts[1:-1]))
        used = [j for j, rows in enumerate(parts) if len(rows)]
        return replace(
            table,
            raw_tables=[self.raw_tables[j].select_rows(parts[j] - starts[j]) for j in used],
            order=kept.searchsorted(table.order),
        )

    def raise_cell_error(
        self,
        name: str,
        invalid_mask: Flags,
        format_problem: Callable[[str], Template],
        *,
        code: str,
    ) -> NoReturn:
        """Raise for the invalid cell of column `name` that comes first in the input."""
        row_index = int(self.order[invalid_mask].min())
        for raw_table in self.raw_tables:
            if row_index < raw_table.row_count:
                break
            row_index -= raw_table.row_count
        mask = np.arange(row_index + 1) == row_index
        raw_table.raise_cell_error(raw_table[name], mask, format_problem, code=code)


def concatenate_arrays(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Unlike `np.concatenate`, it does not copy a single array."""
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _concatenate_indices(indices: Sequence[Ints], parts: Sequence[Sized]) -> Ints:
    """Turn indices into each of `parts` into indices into their concatenation."""
    offsets = accumulate(map(len, parts), initial=0)
    pairs = zip(indices, offsets, strict=False)
    return concatenate_arrays([part + offset if offset else part for part, offset in pairs])
