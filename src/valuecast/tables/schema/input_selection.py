"""Selecting the columns that make up the state, and learning the type of each."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from valuecast.diagnostics import Diagnostic, format_option
from valuecast.errors import DataError, SettingError
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.lookahead import split_columns
from valuecast.tables.columns.sentinels import find_distant_extremes, find_sentinels, is_among
from valuecast.tables.columns.types import (
    CategoricalColumn,
    Column,
    LookaheadColumn,
    NumericColumn,
    fold_case,
)
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.io import RawTable, cells
from valuecast.tables.io.raw_table import find_nested_columns
from valuecast.tables.io.times import is_temporal_column
from valuecast.tables.sampling.profile import MAX_LABELS
from valuecast.tables.schema.boundary_columns import detect_boundary_columns
from valuecast.tables.schema.leakage import find_leaks
from valuecast.tables.targets.spec import TargetSpec
from valuecast.threads import MIN_THREADED_ROWS, map_threads
from valuecast.validation import Floats, Ints


@dataclass(frozen=True)
class InputOptions:
    state: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    real: tuple[float, ...] = ()
    known_ahead: tuple[str, ...] = ()


@dataclass(frozen=True)
class Inputs:
    columns: list[Column]
    """Those of the log, and then any `LookaheadColumn`."""
    left_out: dict[str, str]
    """The reason for each column that was dropped automatically."""

    def __post_init__(self) -> None:
        logged, derived = split_columns(self.columns)
        names = {column.name for column in logged if not isinstance(column, LookaheadColumn)}
        if derived and (len(names) < len(logged) or not names >= {c.source for c in derived}):
            raise ValueError("its lookahead columns do not follow their sources")


class ProfiledColumns(NamedTuple):
    columns: dict[str, Column]
    values: dict[str, Floats]
    """Each column's numbers or label indices, with NaN for a missing value."""
    left_out: dict[str, str]
    """The reason for each column that cannot be an input."""


def select_inputs(
    table: EpisodeTable, spec: TargetSpec, options: InputOptions, diagnostics: DiagnosticCollector
) -> tuple[Inputs, dict[str, NumericColumn]]:
    """The inputs, and how to read each signal, by its name in `spec`."""
    head = table.raw_tables[0]
    state, ignored = resolve_names(head, options.state), resolve_names(head, options.ignore)
    categorical = resolve_names(head, options.categorical)
    target_names = [head[name].name for name in spec.column_names]
    signals, rewards = (target_names, []) if spec.target_type.has_signal else ([], target_names)
    outcomes = resolve_names(head, table.options.outcomes) + rewards
    for name in set(state) & {*outcomes, *ignored}:
        raise SettingError(
            t"{format_option('state')} names {name:q}, which cannot be an input: it is ignored, "
            t"or it is the reward or an ending, which are not known in advance.",
            code="state.not_an_input",
        )
    excluded = {*outcomes, *ignored, *resolve_names(head, table.options.keys)}
    known_ahead = resolve_names(head, options.known_ahead)
    for name in (name for name in known_ahead if name in {*excluded, *signals}):
        raise SettingError(
            t"{format_option('known_ahead')} names {name:q}, which is a target, an ending, the "
            t"episode or the time, or is ignored. Name only inputs, such as a plan or holidays.",
            code="known_ahead.not_an_input",
        )
    required = [*state, *signals, *known_ahead]
    all_names = (head.find_column(n) or n for raw in table.raw_tables for n in raw.cells.columns)
    names = [*dict.fromkeys((state or [n for n in all_names if n not in excluded]) + required)]

    for problem in detect_boundary_columns(table, {*excluded, *required}):
        if not signals:
            raise SettingError(problem)
        diagnostics.add_note(problem)  # A signal may well continue from one episode to the next.

    columns, values, left_out = profile_columns(
        table, names, diagnostics, required, categorical, options.real
    )
    signal_columns = {
        given_name: _require_numeric(table, columns[name])
        for given_name, name in zip(spec.column_names, signals, strict=False)
    }
    if not state and values:
        reward = table.parse_numbers(rewards[0]) if rewards else None
        leaks = find_leaks(table, values, columns, signals, reward)
        left_out |= {name: reason for name, reason in leaks.items() if name not in known_ahead}
    kept = [column for name, column in columns.items() if name not in {*left_out, *ignored}]
    for name, reason in left_out.items():
        diagnostics.add_note(t"Left out, because {reason}", name, code="column.left_out")
    for column in kept:
        if isinstance(column, NumericColumn):
            _report_distant_extremes(column, values[column.name], diagnostics)
    if not (kept or (table.time_base and table.time_base.is_irregular)):  # There, times are inputs.
        message = t"No column is left to predict from. Name some with {format_option('state')}."
        raise DataError(sum((t" {note}" for note in diagnostics), message), code="state.empty")
    return Inputs(kept, left_out), signal_columns


def list_candidate_columns(
    spec: TargetSpec, options: InputOptions, episodes: EpisodeOptions, raw_table: RawTable
) -> dict[str, bool]:
    """The columns that `select_inputs` may read, and whether each is declared categorical."""

    def resolve_present(names: Iterable[str]) -> list[str]:
        return [found for name in names for found in _find_columns(raw_table, name)]

    excluded = resolve_present([*options.ignore, *episodes.keys, *episodes.outcomes])
    default = [name for name in raw_table.cells.columns if name not in excluded]
    names = (resolve_present(options.state) or default) + resolve_present(spec.column_names)
    names += resolve_present(options.known_ahead)
    categorical = resolve_present(options.categorical)
    return {name: name in categorical for name in names}


def profile_columns(
    table: EpisodeTable,
    names: Sequence[str],
    diagnostics: DiagnosticCollector,
    required: Collection[str] = (),
    categorical: Collection[str] = (),
    real: Collection[float] = (),
) -> ProfiledColumns:
    """Learn the columns `names`. Raise if one that is `required` cannot be used."""

    def read_column(name: str) -> _ParsedColumn:
        return _parse_column(table, name, name in required, name in categorical)

    results = map_threads(read_column, names, len(table) >= MIN_THREADED_ROWS)
    parsed = dict(zip(names, results, strict=True))
    left_out = {name: result.reason for name, result in parsed.items() if result.reason}
    numbers = {n: r.cells for n, r in parsed.items() if isinstance(r.cells, np.ndarray)}
    sentinels = find_sentinels(numbers, real)
    columns: dict[str, Column] = {}
    values = {}
    for name, (data, _, has_merged_labels) in parsed.items():
        if has_merged_labels:
            option = format_option("categorical")
            message = t"Merged labels that differ only in letter case ({option} keeps them apart)"
            diagnostics.add_note(message, name, code="label.case_merged")
        if data is None:
            continue
        if isinstance(data, np.ndarray):
            data = np.where(is_among(data, sentinels[name]), np.nan, data)
        distinct_count = _count_distinct(data)
        if distinct_count == 0 or (distinct_count == 1 and name not in required):
            left_out[name] = "it is constant" if distinct_count else "it has no values"
        elif isinstance(data, np.ndarray):
            columns[name] = NumericColumn.from_values(name, data, sentinels[name], real)
            values[name] = data
        else:
            columns[name] = column = CategoricalColumn.from_labels(name, data)
            values[name] = column.encode_labels(data)
    for name, reason in left_out.items():
        if name in required:
            message = t"Cannot use the column {name:q}, because {reason}."
            raise DataError(message, code="column.unusable")
    return ProfiledColumns(columns, values, left_out)


def resolve_names(raw_table: RawTable, names: Iterable[str]) -> list[str]:
    """The names as `raw_table` spells them. That of a list or a record stands for its parts."""
    return [found for n in names for found in _find_columns(raw_table, n) or [raw_table[n].name]]


def create_label_count_error(name: str, label_count: int, example: object) -> DataError:
    return DataError(
        t"The column {name:q} has {label_count:,} different labels, such as {example:q}, and the "
        t"limit is {MAX_LABELS:,}. Leave it out with {format_option('ignore')}, or name it with "
        t"{format_option('episode')} if it tells episodes apart.",
        code="column.too_many_labels",
    )


class _ParsedColumn(NamedTuple):
    cells: Floats | pl.Series | None
    """Numbers or labels, or None if there is a `reason` to drop the column."""
    reason: str = ""
    has_merged_labels: bool = False


def _parse_column(
    table: EpisodeTable, name: str, is_required: bool, is_categorical: bool
) -> _ParsedColumn:
    head = table.raw_tables[0]
    if not is_required and any(raw.find_column(name) is None for raw in table.raw_tables):
        return _ParsedColumn(None, "not every log has it")
    has_header = len(head.unnamed_columns) < head.cells.width
    if not is_required and has_header and name in head.unnamed_columns:
        return _ParsedColumn(None, "it has no name")
    if not is_categorical and is_temporal_column(head, name):
        return _ParsedColumn(
            None, Diagnostic(t"it holds dates, and is not {format_option('time')}")
        )
    if not is_categorical and cells.is_jointly_numeric(table.raw_tables, name):
        values = table.parse_numbers(name)
        may_number_rows = not is_required and (table.options.time or not has_header)
        if may_number_rows and _is_row_number(values, table):
            return _ParsedColumn(None, "it only numbers the rows")
        return _ParsedColumn(values)

    spellings, indices = table.factorize_labels(name)
    has_variants = not is_categorical and _has_case_variants(spellings.drop_nulls().unique())
    labels = (_merge_spellings(spellings, indices) if has_variants else spellings).gather(indices)
    label_count = labels.drop_nulls().n_unique()
    if not (is_required or is_categorical) and label_count > max(10, labels.count() / 2):
        return _ParsedColumn(None, "it is free text", has_variants)
    if label_count > MAX_LABELS:
        raise create_label_count_error(name, label_count, labels.drop_nulls()[0])
    return _ParsedColumn(labels, has_merged_labels=has_variants)


def _is_row_number(values: Floats, table: EpisodeTable) -> bool:
    """Whether `values` are consecutive numbers that never repeat, and rise in every episode."""
    if abs(values[-1] - values[0]) >= len(values) or np.ptp(values) != len(values) - 1:
        return False
    rises = (np.diff(values) > 0) | table.is_last[:-1]
    return bool(rises.all() and (np.diff(np.sort(values)) == 1).all())


def _has_case_variants(labels: pl.Series) -> bool:
    """Whether some distinct `labels` differ only in letter case, and that case has no meaning.

    It has a meaning in a spelling such as mW, and where nothing else distinguishes any labels.
    """
    keys = fold_case(labels)
    variants = labels.filter(keys.is_duplicated())
    is_meaningful = keys.n_unique() == 1 or variants.str.contains(r"\p{Ll}\p{Lu}").any()
    return len(variants) > 0 and not is_meaningful


def _merge_spellings(spellings: pl.Series, indices: Ints) -> pl.Series:
    """Give labels that differ only in letter case their most frequent spelling."""
    counts = np.bincount(indices, minlength=len(spellings))
    frame = pl.DataFrame({"label": spellings, "key": fold_case(spellings), "count": counts})
    frame = frame.with_columns(pl.col("count").sum().over("label"))
    return frame.select(pl.col("label").sort_by("count", "label").last().over("key")).to_series()


def _require_numeric(table: EpisodeTable, signal: Column) -> NumericColumn:
    if isinstance(signal, NumericColumn):
        return signal
    table.parse_numbers(signal.name)  # Names the first cell that is not a number, if there is one.
    raise SettingError(
        t"A signal is a number, so {format_option('categorical')} cannot name {signal.name:q}.",
        code="signal.categorical",
    )


def _report_distant_extremes(
    column: NumericColumn, values: Floats, diagnostics: DiagnosticCollector
) -> None:
    for value in find_distant_extremes(values):
        if value not in column.real:
            diagnostics.add_note(
                t"Kept {value:.12g} as a reading, though it is far from the rest "
                t"(see {format_option('missing')})",
                column.name,
                code="column.distant_extreme",
            )


def _count_distinct(data: Floats | pl.Series) -> int:
    """The number of distinct values, but at most 2."""
    present = data[~np.isnan(data)] if isinstance(data, np.ndarray) else data.drop_nulls()
    return len(present) and 1 + bool((present != present[0]).any())


def _find_columns(raw_table: RawTable, name: str) -> list[str]:
    found = raw_table.find_column(name)
    return [found] if found is not None else find_nested_columns(name, raw_table.cells.columns)
