"""A summary of how a log is parsed, with no target specified."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from valuecast.diagnostics import Diagnostic, format_printable
from valuecast.errors import DataError
from valuecast.tables.arguments import Names, convert_to_strings, parse_names
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.sentinels import is_among
from valuecast.tables.columns.types import NumericColumn
from valuecast.tables.episodes.assembly import build_table
from valuecast.tables.episodes.dataset import RawDataset, load_sources
from valuecast.tables.episodes.measurement import measure_time_base
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.formatting import format_count, format_names
from valuecast.tables.inspection.command import find_reward, format_command
from valuecast.tables.inspection.roles import (
    infer_ends,
    infer_keys,
    infer_pivot,
    list_redundant_columns,
)
from valuecast.tables.io import RawTable, ReadOptions, Source, get_source_name, open_sources
from valuecast.tables.io.raw_table import is_blank
from valuecast.tables.reshaping.options import ColumnRoles, Reshaping
from valuecast.tables.reshaping.reshape import list_text_columns, reshape_log
from valuecast.tables.schema.input_selection import InputOptions, profile_columns
from valuecast.tables.schema.leakage import find_leaks


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: str
    values: str = ""
    n_missing: int = 0
    remark: str = ""


@dataclass(frozen=True)
class Inspection:
    files: list[dict[str, str | int]]
    columns: list[ColumnSummary]
    n_rows: int
    n_episodes: int
    time_step: str | None
    spacing: str | None
    n_gaps: int
    notices: list[str]
    command: str
    """A `valuecast fit` to start from."""


def inspect_table(
    source: Source,
    episode: Names = None,
    time: Names = None,
    missing: Any = None,
    pivot: Names = None,
    every: str | float | None = None,
    **reading: Any,
) -> Inspection:
    """Infer the roles of the columns that are not given. Errors in the data become notes."""
    given = EpisodeOptions(parse_names(episode), parse_names(time))
    reshaping = Reshaping.parse(pivot, every, None) or Reshaping()
    read_options = ReadOptions(convert_to_strings(missing), **reading)
    sources = open_sources(source, read_options, list_text_columns(given, reshaping, ()))
    raw = load_sources(sources)
    raw_tables = raw.raw_tables or [_add_head_notice(raw.head)]
    try:
        table, options, reshaping = _build_with_inference(raw_tables, given, reshaping)
    except DataError as error:
        options = infer_keys(_concatenate_alike(raw_tables), given, reshaping.pivot)
        table = build_table(raw_tables, given)
        table.diagnostics.add_note(error.diagnostic)

    head = table.raw_tables[0]
    if table.time_base and (reward := find_reward(head, options, has_events=True)):
        # `fit` also goes by the reward to tell transactions from a logger's rows.
        as_events = replace(table, options=replace(table.options, reward=reward, ends="cut"))
        table = replace(table, time_base=measure_time_base(as_events))
    time_base = table.time_base
    names_by_role = {"episode": options.episode, "time": options.time, "ending": options.outcomes}
    roles = {head[name].name: role for role, names in names_by_role.items() for name in names}
    summaries = _summarize_inputs(table, [name for name in head.cells.columns if name not in roles])
    signals = [
        s.name for s in summaries.values() if s.type == "number" and "left out" not in s.remark
    ]
    ignored = [n for n in list_redundant_columns(head, options) if summaries[n].type != "left out"]
    summaries |= {name: _summarize_key(table, name, role) for name, role in roles.items()}
    paths = [*map(get_source_name, sources)]
    return Inspection(
        [{"name": t.name, "format": t.format, "rows": t.row_count} for t in raw_tables],
        [summaries[name] for name in head.cells.columns],
        len(table),
        int(table.is_last.sum()),
        time_base.format_steps(1) if time_base else None,
        time_base.spacing if time_base else None,
        table.gap_count,
        [*table.diagnostics],
        format_command(paths, table, options, reshaping, signals, ignored),
    )


def _build_with_inference(
    raw_tables: list[RawTable], given: EpisodeOptions, reshaping: Reshaping
) -> tuple[EpisodeTable, EpisodeOptions, Reshaping]:
    head = _concatenate_alike(raw_tables)
    pivot = reshaping.pivot or infer_pivot(head, given)
    options = infer_keys(head, given, pivot)
    if reshaping.pivot or (pivot and options.time):
        reshaping, options = replace(reshaping, pivot=pivot), infer_ends(head, options)
        raw_tables, options = _reshape_tables(raw_tables, options, Reshaping(pivot))
        head = raw_tables[0]
    elif pivot:
        options = infer_keys(head, given, ())
    options = infer_ends(head, options)
    if reshaping.every:
        reward = find_reward(head, options, has_events=True)
        reshaping = replace(reshaping, reward=reward, time=options.time)
        options = replace(options, stop=None, ends="cut" if reward else None)
        raw_tables, options = _reshape_tables(raw_tables, options, replace(reshaping, pivot=()))
    return build_table(raw_tables, options), options, reshaping


def _reshape_tables(
    raw_tables: list[RawTable], options: EpisodeOptions, reshaping: Reshaping
) -> tuple[list[RawTable], EpisodeOptions]:
    source = RawDataset([[raw_table] for raw_table in raw_tables], raw_tables)
    raw, options, _ = reshape_log(source, options, reshaping, ColumnRoles((), InputOptions()))
    return raw.raw_tables or [_add_head_notice(raw.head)], options


def _concatenate_alike(raw_tables: Sequence[RawTable]) -> RawTable:
    """The files with the columns of the first. One day's file may be too short to show roles."""
    columns = raw_tables[0].cells.columns
    return RawTable.concatenate([table for table in raw_tables if table.cells.columns == columns])


def _add_head_notice(head: RawTable) -> RawTable:
    message = t"The log is large, so all this is about the first {head.row_count:,} rows alone."
    return replace(head, notices=(Diagnostic(message, "inspection.head_only"), *head.notices))


def _summarize_inputs(table: EpisodeTable, names: Sequence[str]) -> dict[str, ColumnSummary]:
    summaries = {}
    try:
        columns, values, exclusions = profile_columns(table, names, table.diagnostics)
    except DataError:
        for name in names:
            try:
                profile_columns(table, [name], DiagnosticCollector())
            except DataError as error:
                summaries[name] = ColumnSummary(name, "faulty", remark="see below")
                table.diagnostics.add_note(error.diagnostic)
        return summaries | _summarize_inputs(table, [n for n in names if n not in summaries])
    leaks = find_leaks(table, values, columns, (), None) if values else {}
    for name, reason in exclusions.items():
        summaries[name] = ColumnSummary(name, "left out", remark=reason)
    for name, column in columns.items():
        remarks = [t"left out: {leaks[name]}"] if name in leaks else []
        if isinstance(column, NumericColumn):
            type_name, value_range = "number", f"{column.low:.6g} to {column.high:.6g}"
            numbers = table.parse_numbers(name)
            remarks += [
                t"code {sentinel:.12g} in {format_count(row_count, 'row')}"
                for sentinel in column.codes
                if (row_count := is_among(numbers, [sentinel]).sum())
            ]
        else:
            type_name, value_range = "labels", format_names(column.labels, 3)
        remark = Diagnostic(reduce(lambda a, b: a + t"; " + b, remarks)) if remarks else ""
        missing_count = int(np.isnan(values[name]).sum())
        summaries[name] = ColumnSummary(name, type_name, value_range, missing_count, remark)
    return summaries


def _summarize_key(table: EpisodeTable, name: str, role: str) -> ColumnSummary:
    """The earliest and the latest time, or the first few episodes, of all the files."""
    frames = [raw[name].to_frame(name) for raw in table.raw_tables if raw.find_column(name)]
    column = pl.concat(frames, how="vertical_relaxed")[name]
    values = ""
    if role == "episode":
        distinct = column.drop_nulls().unique(maintain_order=True)
        values = ", ".join(_format_cells(distinct[:3]) + ["..."] * (len(distinct) > 3))
    elif role == "time" and table.times is not None:
        extreme_rows = table.order[[table.times.argmin(), table.times.argmax()]]
        values = " to ".join(_format_cells(column[extreme_rows]))
    return ColumnSummary(name, role, values, int(is_blank(column).sum()))


def _format_cells(column: pl.Series) -> list[str]:
    return [format_printable(cell).removesuffix(".0") for cell in column]
