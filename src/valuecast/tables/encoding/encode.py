"""Encoding the chunks of a partition as states and rewards."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from valuecast.automatic import Log
from valuecast.automatic.timing import Timing
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.imputation import ImputedColumn, impute_values
from valuecast.tables.columns.lookahead import split_columns
from valuecast.tables.columns.types import EMPTY, CategoricalColumn, Column
from valuecast.tables.encoding.fingerprint import Hashes, hash_rows
from valuecast.tables.encoding.lookahead import ParsedChunk, attach_lookahead
from valuecast.tables.encoding.transitions import create_transitions
from valuecast.tables.episodes.dataset import EpisodeDataset
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.episodes.timeline import (
    Timeline,
    TimelineFactory,
    create_timeline,
    create_training_timeline,
)
from valuecast.tables.targets.protocols import Target
from valuecast.threads import MIN_THREADED_ROWS, map_threads
from valuecast.trajectories import End, Trajectories
from valuecast.validation import Flags, Floats

_CACHE_CELLS = 2**16
"""States are stacked this many numbers at a time, which the processor's cache can hold."""


@dataclass(frozen=True, eq=False)
class EncodedChunk:
    """Its logs have a row for each row of `timeline`."""

    table: EpisodeTable
    timeline: Timeline
    inputs: Log
    """The states, without rewards. Only `lookahead` depends on later rows."""
    logs: Mapping[str, Log]
    """The states with rewards, for each target's suffix."""
    signals: Mapping[str, ImputedColumn]
    diagnostics: DiagnosticCollector
    """The notes on reading, ordering and encoding these rows."""
    is_planned: Flags
    """Whether a row of the table has no input but those that are known ahead."""
    lookahead: Floats | None
    """The last columns of the states, if some inputs are known ahead."""

    def get_log(self, target: Target) -> Log:
        return self.logs[target.suffix]

    def get_signal(self, target: Target) -> ImputedColumn | None:
        return self.signals[target.signal.name] if target.signal else None

    def compute_baselines(self, target: Target) -> dict[str, Floats]:
        baselines = target.compute_baselines(self.get_signal(target))
        return {name: self.timeline.expand_rows(values) for name, values in baselines.items()}

    def replace_states(self, states: Floats) -> Self:
        """`states` are for the rows and columns of the table."""
        states = _append_lookahead(self.timeline.expand_rows(states), self.lookahead)
        logs = {name: log.with_states(states) for name, log in self.logs.items()}
        return replace(self, inputs=self.inputs.with_states(states), logs=logs)

    @cached_property
    def row_hashes(self) -> Hashes:
        """For the rows and columns of the table."""
        stop = None if self.lookahead is None else -self.lookahead.shape[1]
        hashes = hash_rows(self.inputs.data.states[:, :stop], self.inputs.clock)
        return self.timeline.drop_silent_rows(hashes)


@dataclass(frozen=True)
class TableEncoder:
    columns: Sequence[Column]
    targets: Sequence[Target] = ()
    timeline_factory: TimelineFactory = create_timeline
    samples_plans: bool = False
    """For a fit in which episodes terminate. See `attach_lookahead`."""

    def encode_table(self, table: EpisodeTable) -> EncodedChunk:
        return next(self.encode_chunks([table]))

    def encode_logs(self, target: Target, tables: Iterable[EpisodeTable]) -> Iterator[Log]:
        chunks = replace(self, targets=[target]).encode_chunks(tables)
        return (chunk.get_log(target) for chunk in chunks)

    def encode_chunks(self, tables: Iterable[EpisodeTable]) -> Iterator[EncodedChunk]:
        """Encode consecutive chunks. Imputation and elapsed time carry over to the next."""
        last_elapsed, derived = 1.0, split_columns(self.columns)[1]
        chunks = attach_lookahead(self._parse_chunks(tables), derived, self.samples_plans)
        for parsed, lookahead in chunks:
            table, timeline, values, diagnostics, is_planned = parsed
            elapsed = np.append(last_elapsed if table.resumes else 1, timeline.durations[:-1])
            last_elapsed = elapsed[-1]
            inputs = self._create_inputs(parsed, lookahead, elapsed)
            signals = {t.signal.name: values[t.signal.name] for t in self.targets if t.signal}
            chunk = EncodedChunk(
                table, timeline, inputs, {}, signals, diagnostics, is_planned, lookahead
            )
            yield replace(
                chunk, logs={t.suffix: self._attach_rewards(chunk, t) for t in self.targets}
            )

    def _parse_chunks(self, tables: Iterable[EpisodeTable]) -> Iterator[ParsedChunk]:
        logged, derived = split_columns(self.columns)
        signals = [target.signal for target in self.targets if target.signal]
        all_columns = [*{column.name: column for column in (*logged, *signals)}.values()]
        known_ahead = {column.source for column in derived}
        labels = {c.source for c in derived if c.label == EMPTY}  # Their empty cells are labels.
        last_values: dict[str, float] = {}
        for table in tables:
            diagnostics = DiagnosticCollector()
            diagnostics.merge_notes(table.diagnostics)
            carried_values = last_values if table.resumes else {}
            values = _read_columns(table, all_columns, carried_values, diagnostics)
            last_values = {name: column.values[-1] for name, column in values.items()}
            masks = {c.name: values[c.name].is_imputed for c in logged if c.name not in labels}
            is_planned = np.zeros(len(table), bool)
            if others := known_ahead and [masks[name] for name in masks.keys() - known_ahead]:
                is_planned = np.logical_and.reduce(others)
            if imputed := [name for name, mask in masks.items() if (mask > is_planned).any()]:
                message = t"Filled missing values from the past"
                diagnostics.add_note(message, *imputed, code="column.imputed")
            yield ParsedChunk(table, self.timeline_factory(table), values, diagnostics, is_planned)

    def _create_inputs(self, parsed: ParsedChunk, lookahead: Floats | None, elapsed: Floats) -> Log:
        table, timeline, values, *_ = parsed
        columns = [values[column.name] for column in split_columns(self.columns)[0]]
        states = timeline.expand_rows(stack_states([c.values for c in columns], len(table)))
        states = _append_lookahead(states, lookahead)
        spacing = table.time_base.spacing if table.time_base else "scheduled"
        has_holds = timeline.is_silent.any() or any(c.is_imputed.any() for c in columns)
        is_missing = None
        if spacing != "scheduled" and columns and has_holds:
            masks = [column.is_imputed for column in columns]
            masks += [np.zeros(len(table), bool)] * (len(self.columns) - len(columns))
            is_missing = timeline.expand_rows(np.column_stack(masks))
            is_missing |= timeline.is_silent[:, None]
        is_silent = timeline.is_silent if spacing == "irregular" else None
        timing = Timing(elapsed, timeline.ages, is_missing, is_silent, timeline.amounts)
        is_trivial = all(array is None for array in timing[1:]) and (elapsed == 1).all()
        names = [column.name for column in self.columns]
        age_name = table.options.age and table.raw_tables[0][table.options.age].name
        return Log(
            Trajectories.from_validated(states, np.zeros(len(states)), timeline.ends),
            categorical=[j for j, c in enumerate(self.columns) if isinstance(c, CategoricalColumn)],
            clock=timeline.clock,
            resumes=table.resumes,
            forgetful=table.is_split_only_by_flags,
            age=names.index(age_name) if age_name in names else None,
            timing=None if is_trivial else timing,
        )

    def _attach_rewards(self, chunk: EncodedChunk, target: Target) -> Log:
        inputs, signal = chunk.inputs, chunk.get_signal(target)
        amounts = target.read_amounts(chunk.table, signal, chunk.diagnostics)
        data, weights = create_transitions(target, inputs.data.states, amounts, chunk.timeline)
        signal_index = self.columns.index(target.signal) if target.signal in self.columns else None
        is_imputed = None
        if signal and target.discount_unit != "time":  # There, a reading holds until the next.
            is_imputed = chunk.timeline.expand_rows(signal.is_imputed)
            if signal_index is None:  # It is only a reward, which belongs to the previous row.
                is_imputed = np.append(is_imputed[1:], False) & (data.ends == End.NONE)
        return Log(
            data,
            categorical=inputs.categorical,
            signal=signal_index,
            clock=inputs.clock,
            filled=is_imputed,
            resumes=inputs.resumes,
            forgetful=inputs.forgetful,
            age=inputs.age,
            timing=inputs.timing,
            reward_weights=weights,
        )


def create_training_encoder(
    dataset: EpisodeDataset,
    time_base: TimeBase | None,
    columns: Sequence[Column],
    targets: Sequence[Target],
    options: EpisodeOptions,
) -> TableEncoder:
    """It inserts silent rows, unless some target counts rows, whose number they would change."""
    if any(target.discount_unit != "time" for target in targets):
        return TableEncoder(columns, targets)
    last_time = None
    if options.is_observed_to_end:
        chunks = dataset.get_chunks(time_base)
        last_time = max(float(table.times.max()) for table in chunks if table.times is not None)
    return TableEncoder(columns, targets, partial(create_training_timeline, last_time))


def stack_states(columns: Sequence[Floats], row_count: int) -> Floats:
    states = np.empty((row_count, len(columns)))
    if not columns:
        return states
    block_size = max(_CACHE_CELLS // len(columns), 1024)

    def stack_block(start: int) -> None:
        rows = slice(start, start + block_size)
        np.stack([values[rows] for values in columns], axis=1, out=states[rows])

    map_threads(stack_block, range(0, row_count, block_size), row_count >= MIN_THREADED_ROWS)
    return states


def truncate_imputed_rewards(log: Log) -> Trajectories:
    """Truncate episodes before each imputed reward, so that only observed ones are learned."""
    ends = np.where(log.imputed_reward_mask, End.CUT_OFF, log.data.ends).astype(np.uint8)
    data = log.data
    return Trajectories.from_validated(
        data.states, data.rewards.copy(), ends, data.discounts.copy()
    )


def _append_lookahead(states: Floats, lookahead: Floats | None) -> Floats:
    return states if lookahead is None else np.hstack([states, lookahead])


def _read_columns(
    table: EpisodeTable,
    columns: Sequence[Column],
    carried_values: Mapping[str, float],
    diagnostics: DiagnosticCollector,
) -> dict[str, ImputedColumn]:
    # A collector for each column keeps the order of the notes independent of the threads.
    collectors = {column.name: DiagnosticCollector() for column in columns}

    def read_column(column: Column) -> ImputedColumn:
        values = column.read_values(table, collectors[column.name])
        return impute_values(values, table.ends, column.fill, carried_values.get(column.name))

    results = map_threads(read_column, columns, len(table) >= MIN_THREADED_ROWS)
    for collector in collectors.values():
        diagnostics.merge_notes(collector)
    return dict(zip(collectors, results, strict=True))
