"""Assembling segments into a table: with a time base, gaps, and episodes in order of start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.episodes.measurement import measure_time_base
from valuecast.tables.episodes.merging import create_segments, sort_by_start_date
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.episodes.time_zones import parse_utc_offsets
from valuecast.tables.formatting import format_duration
from valuecast.tables.io import RawTable
from valuecast.trajectories import End
from valuecast.validation import Floats


def build_table(
    raw_tables: Sequence[RawTable], options: EpisodeOptions, time_base: TimeBase | None = None
) -> EpisodeTable:
    """The table of whole files. If `time_base` is None, it is measured."""
    return assemble_segments(create_segments(raw_tables, options, time_base), time_base)


def assemble_segments(segments: Sequence[EpisodeTable], time_base: TimeBase | None) -> EpisodeTable:
    """A chunk or a sample of a large log. No episode continues from one segment to another."""
    return sort_by_start_date(_apply_time_base(segments, time_base))


def _apply_time_base(segments: Sequence[EpisodeTable], time_base: TimeBase | None) -> EpisodeTable:
    """Concatenate `segments`, check their time steps, and truncate episodes at gaps."""
    table = EpisodeTable.concatenate(segments)
    diagnostics = DiagnosticCollector(note for raw in table.raw_tables for note in raw.notices)
    if not table.parsed_times:
        return replace(table, diagnostics=diagnostics)

    table = replace(table, utc_offsets=parse_table_offsets(table), diagnostics=diagnostics)
    time_base = time_base or measure_time_base(table)
    for segment in segments:
        _check_intervals(segment, time_base, diagnostics)
    if not time_base:
        return table
    intervals = table.measure_intervals() * ~table.is_last[:-1]
    is_gap = np.append(time_base.is_gap(intervals), False)
    if time_base.max_gap:
        suffix = (
            t" in time of more than {format_duration(time_base.max_gap, time_base.in_seconds)}."
        )
        diagnostics.add_count(
            "Cut the episode off at", is_gap.sum(), "gap", suffix, code="time.gap"
        )
    if time_base.spacing == "regular":
        outage_count = np.count_nonzero((intervals >= 1.5 * time_base.step) & ~is_gap[:-1])
        suffix = t" (see {format_option('spacing')} and {format_option('max_gap')})."
        diagnostics.add_count(
            "Took the readings as unknown in", outage_count, "gap", suffix, code="time.outage"
        )
    return replace(
        table, ends=np.where(is_gap, np.uint8(End.CUT_OFF), table.ends), time_base=time_base
    )


def parse_table_offsets(table: EpisodeTable) -> Floats | None:
    """If only some raw tables name a zone, the others are in UTC."""
    name = table.options.time[-1]
    found = [(raw.row_count, parse_utc_offsets(raw, name)) for raw in table.raw_tables]
    if all(offsets is None for _, offsets in found):
        return None
    parts = [np.zeros(row_count) if offsets is None else offsets for row_count, offsets in found]
    return np.concatenate(parts)[table.row_indexer]


def _check_intervals(
    segment: EpisodeTable, time_base: TimeBase | None, diagnostics: DiagnosticCollector
) -> None:
    """In an irregular log, any interval is valid, and several events may share a time."""
    if time_base and time_base.is_irregular:
        return
    assert segment.parsed_times
    steps, name = segment.measure_intervals()[~segment.is_last[:-1]], segment.raw_tables[0].name
    repeat_count = np.count_nonzero(steps == 0)
    if repeat_count > max(2, len(steps) / 3):
        raise DataError(
            t"{name}: {repeat_count:,} rows repeat the time of another. If several units or runs "
            t"share the file, name their column with {format_option('episode')}. If the time is "
            t"split over columns, name them all: {format_option('time', 'Date,Time')}. To keep the "
            t"file's order, leave out {format_option('time')}. If the rows are events, add "
            t"{format_option('spacing', 'irregular')}; if each is one tag's reading, "
            t"{format_option('pivot')}.",
            code="time.mostly_repeated",
        )
    suffix = " with a repeated time."
    diagnostics.add_count(t"{name}: kept", repeat_count, "row", suffix, code="time.repeated")
    if time_base:
        in_seconds = segment.is_dated or segment.parsed_times.is_elapsed
        time_base.check_steps(name, steps[steps > 0], in_seconds)
