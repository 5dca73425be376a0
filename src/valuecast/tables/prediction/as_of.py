"""The value of each episode at one time, from its rows up to then."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl

from valuecast.diagnostics import format_option
from valuecast.errors import DataError, SettingError
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.types import Column
from valuecast.tables.encoding.encode import TableEncoder
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.episodes.timeline import Timeline, create_timeline
from valuecast.tables.formatting import parse_duration
from valuecast.tables.io import ReadOptions
from valuecast.tables.prediction.output import compute_results, get_raw_column, join_columns
from valuecast.tables.predictors.forecast import Forecast
from valuecast.tables.streaming.record_parser import CellParser
from valuecast.trajectories import End
from valuecast.validation import Floats, Ints

_AS_OF = format_option("as_of")


@dataclass(frozen=True)
class AsOfPredictor:
    cell: Any
    """The time as the user gave it."""
    time: float
    is_local: bool
    """Whether it is a date without a zone, and so is compared with the log's local times."""
    time_base: TimeBase
    forecasts: Sequence[Forecast]

    @classmethod
    def parse(
        cls,
        cell: Any,
        time_base: TimeBase | None,
        forecasts: Sequence[Forecast],
        options: ReadOptions,
    ) -> Self:
        if time_base is None:
            raise SettingError(
                t"{_AS_OF} needs a model that was fitted with {format_option('time')}.",
                code="as_of.needs_time",
            )
        if time_base.is_irregular and not all(f.has_silent_rows for f in forecasts):
            raise SettingError(
                t"{_AS_OF} needs a model that knows what a silence means. Fit the automatic model, "
                t"with a {format_option('horizon')} in time or with no discount.",
                code="as_of.unsupported_model",
            )
        if not time_base.dated:
            text = str(cell).removeprefix("-") if isinstance(cell, str | Real) else cell
            length, in_seconds = parse_duration(text) or (None, True)
            if length is not None and (time_base.elapsed or not in_seconds):
                time = -length if str(cell).startswith("-") else length
                return cls(cell, time, False, time_base, forecasts)
        else:
            with suppress(DataError):
                times, offset = CellParser([], options).parse_time_cells({"as_of": cell})
                if times.is_dated:
                    return cls(cell, float(times.values[0]), offset is None, time_base, forecasts)
        expected = "a duration such as 50h" if time_base.elapsed else "a number"
        expected = "a date such as 2025-06-30" if time_base.dated else expected
        raise SettingError(
            t"{_AS_OF} must be {expected}, as the log's times are, not {str(cell):q}.",
            code="as_of.invalid",
        )

    def predict_chunks(
        self,
        tables: Iterable[EpisodeTable],
        columns: Sequence[Column],
        diagnostics: DiagnosticCollector,
    ) -> Iterator[pl.DataFrame]:
        """A row for each episode that has begun. One that a flag has terminated has value 0."""
        predictors = [forecast.predictor.create_chunk_predictor() for forecast in self.forecasts]
        targets = [forecast.target for forecast in self.forecasts]
        for chunk in TableEncoder(columns, (), self._create_timeline).encode_chunks(tables):
            diagnostics.merge_notes(chunk.diagnostics)
            table, rows = chunk.table, self._find_latest_rows(chunk.table)
            rows = rows[np.argsort(table.order[rows])]
            silences, end_delays = (
                self._measure_silences(table)[rows],
                self._measure_end_delays(table, rows),
            )
            has_ended = end_delays <= silences
            source_rows = chunk.timeline.expand_rows(np.arange(len(table)))
            indices = source_rows.searchsorted(rows, "right") - 1
            values = [
                np.where(
                    has_ended & (not target.has_signal), 0.0, predict(chunk.inputs)[0][indices]
                )
                for predict, target in zip(predictors, targets, strict=True)
            ]
            keys = {
                name: get_raw_column(table, name)[table.order[rows]]
                for name in table.options.episode
            }
            keys[",".join(table.options.time)] = pl.Series([self.cell]).new_from_index(0, len(rows))
            local_times = table.local_times if table.is_dated else table.times
            assert local_times is not None
            times = local_times[rows] + np.minimum(silences, end_delays)
            yield join_columns(keys, compute_results(targets, values, times, self.time_base))

    def _measure_silences(self, table: EpisodeTable) -> Floats:
        """The time from each row to `time`."""
        times = table.local_times if self.is_local else table.times
        assert times is not None
        return self.time - times

    def _find_latest_rows(self, table: EpisodeTable) -> Ints:
        is_past = self._measure_silences(table) >= 0
        return np.flatnonzero(is_past & (table.is_last | np.append(~is_past[1:], False)))

    def _measure_end_delays(self, table: EpisodeTable, rows: Ints) -> Floats:
        """The time from each of `rows` to the termination that it flags, or infinity."""
        is_flagged = (table.ends[rows] == End.TERMINATED) & ~table.has_implicit_end[rows]
        delays, stop = np.where(is_flagged, 0, np.inf), table.options.stop
        if stop and is_flagged.any() and all(raw.find_column(stop) for raw in table.raw_tables):
            delays[is_flagged] = table.select_rows(rows[is_flagged]).measure_stop_intervals()
        return delays

    def _create_timeline(self, table: EpisodeTable) -> Timeline:
        """Closed time is skipped, so the value of a scheduled log's latest row stands."""
        rows, time_base = self._find_latest_rows(table), self.time_base
        intervals = self._measure_silences(table)[rows]
        thresholds = {"irregular": 0, "regular": time_base.step / 2}
        is_silent = intervals > thresholds.get(time_base.spacing, time_base.max_closure or np.inf)
        silences = time_base.convert_to_steps(intervals[is_silent])
        return create_timeline(table).insert_silent_rows(rows[is_silent], silences, time_base.step)
