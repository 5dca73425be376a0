"""Values for rows as they arrive."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, Protocol, Self

import numpy as np

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.modelfile import Tree, read_array, read_as, read_number
from valuecast.modelfile.registry import MODEL_KINDS, resolve_tag
from valuecast.modelfile.streams import StorableStream
from valuecast.models.restoring import get_custom_settings
from valuecast.tables.columns.lookahead import split_columns
from valuecast.tables.encoding.fingerprint import Fingerprint, hash_rows
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.ordering import is_repeated_dst_hour, is_reset
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.formatting import format_names
from valuecast.tables.io import ReadOptions
from valuecast.tables.predictors.forecast import Forecast
from valuecast.tables.predictors.protocols import PredictorStream
from valuecast.tables.predictors.standardized import StandardizedPredictor
from valuecast.tables.schema.input_selection import Inputs
from valuecast.tables.streaming.plan import PlanEncoder, iterate_plan
from valuecast.tables.streaming.record_parser import CellParser, Record, RecordCells, is_blank_cell
from valuecast.tables.streaming.row_stream import OpenEpisode, Row, RowStream
from valuecast.validation import Floats

_CHECKED_STEP_COUNT, _HASH_BATCH_SIZE = 20, 512
_SECONDS_PER_DAY = 86_400.0


class StreamedModel(Protocol):
    """What a stream needs of a `TableModel`."""

    @property
    def structure(self) -> EpisodeOptions: ...
    @property
    def conventions(self) -> ReadOptions: ...
    @property
    def clock(self) -> TimeBase | None: ...
    @property
    def inputs(self) -> Inputs: ...
    @property
    def forecasts(self) -> Sequence[Forecast]: ...
    @property
    def fingerprint(self) -> Fingerprint: ...

    def to_tree(self) -> Tree: ...

    def _replace_predictors(
        self, streams: Sequence[PredictorStream], fingerprint: Fingerprint
    ) -> Self: ...


class TableStream[Model: StreamedModel](StorableStream):
    """Gives the values that `predict` does, a row at a time. Get one from `model.stream()`.

    Episodes may be interleaved, but each one's rows must come in order of time. A stream can
    be saved or pickled, and then continues in the middle of its episodes.
    """

    def __init__(self, model: Model, keep_learning: bool) -> None:
        self._model, self._fingerprint, self._keep_learning = (
            model,
            model.fingerprint,
            keep_learning,
        )
        self._options, self._time_base = model.structure, model.clock
        self._rows = RowStream(
            model.forecasts, model.clock, keep_learning, model.structure.is_observed_to_end
        )
        targets = [forecast.target for forecast in model.forecasts]
        inputs = split_columns(model.inputs.columns)[0]
        self._targets, self._fills = targets, np.array([column.fill for column in inputs])
        signals = [target.signal for target in targets if target.signal and keep_learning]
        self._columns = [*inputs, *(signal for signal in signals if signal not in inputs)]
        self._signal_indices = [self._columns.index(signal) for signal in signals]
        self._parser = CellParser(self._columns, model.conventions)
        self._plan_encoder = PlanEncoder(model.inputs.columns, self._parser)
        self._time_steps: list[float] = []
        self._unhashed_rows: list[tuple[Floats, float | None]] = []
        """The state and local time of each learned row that is not in the fingerprint yet."""

    def push(
        self, row: Record, *, plan: Any = None, terminated: bool = False, truncated: bool = False
    ) -> Any:
        """Take an episode's next row. One that is refused changes nothing.

        Args:
            row: a mapping, such as a dict or a row of pandas, from column names to values.
            plan: for a model with `known_ahead` columns: a table or a list of rows, in order of
                time, with their later values. Earlier rows and other episodes' are skipped.
            terminated, truncated: whether its episode ends with this row, if no column says so.

        Returns:
            The row's value, or an array with one for each question.
        """
        cells, parser, options = RecordCells(row), self._parser, self._options
        episode = tuple(parser.parse_label(name, cells[name]) for name in options.episode)
        readings = [
            parser.encode_cell(j, cells[column.name]) for j, column in enumerate(self._columns)
        ]
        terminates = terminated or self._parse_flag(cells, options.terminated)
        truncates = truncated or self._parse_flag(cells, options.truncated)
        amounts = self._parse_amounts(cells, readings) if self._keep_learning else []
        last = self._rows.episodes.get(episode)
        time, local_time = self._parse_time(cells, last.time if last else None)
        age, stop = self._parse_age(cells), self._parse_stop(cells)
        reward, width = self._parse_reward(cells), len(self._fills)
        later_rows = self._plan_encoder.parse_rows(self._select_later_rows(plan, episode, time))
        if last and self._starts_new_episode(last, time):
            self._rows.end_episode(episode, last.terminates)
            last = None

        given = np.array(readings[:width])
        is_missing = np.isnan(given)
        state = np.where(is_missing, last.state[:width] if last else self._fills, given)
        if means := self._plan_encoder.compute_means(given, state, later_rows):
            state = np.append(state, means)
            is_missing = np.append(is_missing, np.zeros(len(means), bool))
        parsed = Row(state, is_missing, amounts, time, local_time, age, stop, terminates, reward)
        values = self._rows.push_row(episode, parsed)
        # A flag column takes effect at the row's stop, and other rows may come before that.
        if terminated or truncated or ((terminates or truncates) and stop is None):
            self._rows.end_episode(episode, terminates)
        if self._keep_learning:
            self._unhashed_rows.append((state[:width], local_time))
            if len(self._unhashed_rows) >= _HASH_BATCH_SIZE:
                self._fingerprint, self._unhashed_rows = self._compute_fingerprint(), []
        return values[0] if len(values) == 1 else np.array(values)

    def model(self) -> Model:
        """The model with all that the stream has learned so far, to `save` or to predict with."""
        return self._model._replace_predictors(self._rows.streams, self._compute_fingerprint())

    def to_tree(self) -> Tree:
        return {
            "kind": "table-stream",
            "model": self._model.to_tree(),
            "keep_learning": bool(self._keep_learning),
            "fingerprint": asdict(self._fingerprint),
            "unhashed_rows": [{"state": s, "clock": clock} for s, clock in self._unhashed_rows],
            "time_steps": self._time_steps,
            **self._rows.get_state(),
        }

    @classmethod
    def from_tree(cls, tree: Tree, **custom: Any) -> Self:
        model = resolve_tag("table", MODEL_KINDS).from_tree(tree["model"], **custom)
        width = len(model.inputs.columns)
        stream = cls(model, read_as(bool, tree["keep_learning"]))
        stream._fingerprint = read_as(Fingerprint, tree["fingerprint"])
        stream._unhashed_rows = [
            (
                read_array(row, "state", stream._fills.shape),
                None if row["clock"] is None else read_number(row, "clock"),
            )
            for row in tree["unhashed_rows"]
        ]
        stream._time_steps = read_as(list[float], tree["time_steps"])
        stream._rows.restore_state(tree, width)
        return stream

    def _get_custom_settings(self) -> dict[str, Any]:
        predictor = self._model.forecasts[0].predictor
        if isinstance(predictor, StandardizedPredictor):
            return get_custom_settings(predictor.value)
        return {}

    def _compute_fingerprint(self) -> Fingerprint:
        if not self._unhashed_rows:
            return self._fingerprint
        states, times = zip(*self._unhashed_rows, strict=True)
        clock = None if None in times else np.array(times)
        return self._fingerprint.include_rows(hash_rows(np.array(states), clock))

    def _parse_flag(self, cells: RecordCells, name: str | None) -> bool:
        return bool(name and name in cells and self._parser.parse_flag(name, cells[name]))

    def _parse_amounts(self, cells: RecordCells, readings: Sequence[float]) -> list[float]:
        if self._signal_indices:
            return [readings[j] for j in self._signal_indices]
        name = self._targets[0].column
        return [self._parser.parse_number(name, cells[name]) if name else 0.0] * len(self._targets)

    def _parse_age(self, cells: RecordCells) -> float:
        if not (name := self._options.age):
            return math.nan
        age = self._parser.parse_number(name, cells[name])
        return age / self._time_base.age_rate if self._time_base else age

    def _parse_stop(self, cells: RecordCells) -> float | None:
        if not (self._time_base and (name := self._options.stop) and name in cells):
            return None
        if is_blank_cell(cells[name]):  # The follow-up has not ended.
            return None
        return self._parser.parse_time({name: cells[name]}, self._time_base.dated)[0]

    def _parse_reward(self, cells: RecordCells) -> float:
        name, time_base = self._options.reward, self._time_base
        is_input = name and time_base and time_base.is_irregular and name in cells
        return self._parser.parse_number(name, cells[name]) if name and is_input else math.nan

    def _parse_time(
        self, cells: RecordCells, last_time: float | None
    ) -> tuple[float, float | None]:
        """The time that orders rows, and, if it is a date, the local time."""
        if not (time_base := self._time_base):
            return 0.0, None
        parts = {name: cells[name] for name in self._options.time}
        time, offset = self._parser.parse_time(parts, time_base.dated)
        is_time_of_day = ":" in str(parts[self._options.time[0]])[:3]
        if last_time is not None and is_time_of_day:
            time += _SECONDS_PER_DAY * round((last_time - time) / _SECONDS_PER_DAY)
        return time, time_base.convert_to_local(time, offset) if time_base.dated else None

    def _select_later_rows(
        self, plan: Any, episode: tuple[str, ...], start_time: float
    ) -> Iterator[tuple[RecordCells, float]]:
        """The rows of `plan` that continue `episode`, each with the steps from the one before."""
        if plan is None:
            names = format_names(self._plan_encoder.source_indices)
            raise DataError(
                t"The model was fitted with {format_option('known_ahead')}, so each row needs the "
                t"later values of {names}. Use push(row, plan=later_rows), with [] if there are "
                t"none, or predict from a file that has them.",
                code="stream.plan_missing",
            )
        time_base, last_time, has_started = self._time_base, start_time, False
        for cells in iterate_plan(plan, self._model.conventions):
            keys = zip(self._options.episode, episode, strict=True)
            if any(n in cells and self._parser.parse_label(n, cells[n]) != key for n, key in keys):
                continue
            if not time_base:
                yield cells, 1.0
                continue
            time = self._parse_time(cells, last_time)[0]
            if time <= start_time and not has_started:
                continue
            if time < last_time and not is_repeated_dst_hour(
                last_time, time - last_time, time_base.step
            ):
                raise DataError(
                    t"The plan's {','.join(self._options.time):q} decreases. Sort it by time.",
                    code="stream.plan_unordered",
                )
            if time_base.is_gap(time - last_time):
                return
            yield cells, float(time_base.convert_to_steps(time - last_time))
            last_time, has_started = time, True

    def _starts_new_episode(self, last: OpenEpisode, time: float) -> bool:
        """True after a gap, or when the time restarts. Raise for another step, or one backward."""
        time_base, step = self._time_base, time - last.time
        if time_base is None:
            return False
        if step < 0:
            if time_base.dated and is_repeated_dst_hour(last.time, step, time_base.step):
                return False
            # A named unit's date never restarts, and a clock that was set back starts no episode.
            if not time_base.dated and (time <= last.start_time or is_reset(last.time, time)):
                return True
            if time == last.start_time and not self._options.episode:
                return True
            column = ",".join(self._options.time)
            raise DataError(
                t"The row's {column:q} is before that of the last row of its episode. Push rows in "
                t"order, or end the episode with truncated=True.",
                code="stream.time_decreased",
            )
        if step > 0 and len(self._time_steps) < _CHECKED_STEP_COUNT:
            if len(self._time_steps) == _CHECKED_STEP_COUNT - 1:
                steps = np.append(self._time_steps, step)
                time_base.check_steps("The stream", steps, time_base.in_seconds)
            self._time_steps.append(step)
        return bool(time_base.is_gap(step))
