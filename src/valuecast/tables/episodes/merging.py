"""Merging the rows of several files, whichever way they are divided and in whichever order named.

Rows with one *key*, the labels in the episode columns, are sorted by time, and a row that several
files repeat is used once. But a key *restarts* if its time does within a file, or if files have
different rows for the same consecutive times. It then names several episodes: its files are
concatenated in order of name, and an episode ends wherever the time does not advance.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import lt
from typing import Any, Self

import numpy as np
import polars as pl

from valuecast.diagnostics import Diagnostic
from valuecast.errors import DataError
from valuecast.tables.episodes.multi_file import (
    MultiFileTable,
    compute_name_ranks,
    concatenate_sources,
    get_file_indices,
)
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.segments import (
    add_notice,
    check_terminations,
    compute_ends,
    create_segment,
    order_rows,
    parse_episode_labels,
)
from valuecast.tables.episodes.table import EpisodeTable, concatenate_arrays
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.io import RawTable
from valuecast.tables.io.raw_table import normalize_name
from valuecast.trajectories import End
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Flags, Floats, Ints

_MAX_PAUSE_RATIO = 1.5
_MIN_SHARED_FRACTION, _MAX_REPEAT_RATIO = 0.75, 0.02
REUSED_NAME_NOTICE = Diagnostic(
    t"Some files repeat an episode's name and times with other rows. Those are separate episodes.",
    "episode.name_reused",
)
_DUPLICATE_NOTICE = Diagnostic(t"Rows that several files repeat are used once.", "rows.duplicated")


@dataclass(frozen=True)
class MergeRule:
    is_gap: Callable[[Any], Any] | None = None
    """If given, files must not overlap in time, and a gap between two ends the episode."""

    @classmethod
    def select(
        cls, options: EpisodeOptions, time_base: TimeBase | None, longest_interval: float
    ) -> Self:
        """`longest_interval` is between two rows of one file, or 0 if no file has two times."""
        if not options.merges_files:
            return cls(time_base.is_gap if time_base else partial(lt, -math.inf))
        if options.episode:
            return cls()
        return cls(partial(lt, _MAX_PAUSE_RATIO * longest_interval or math.inf))

    def is_continued(self, earlier: EpisodeTable, later: EpisodeTable) -> bool:
        """Whether the last episode of `earlier` continues in `later`, which has the same key."""
        assert earlier.times is not None
        assert later.times is not None
        has_gap = self.is_gap and self.is_gap(later.times[0] - earlier.times[-1])
        return bool(earlier.has_implicit_end[-1] and not has_gap)


def create_segments(
    raw_tables: Sequence[RawTable], options: EpisodeOptions, time_base: TimeBase | None
) -> list[EpisodeTable]:
    """The ordered rows of whole files: one segment if they are merged, and else one for each."""
    if len(raw_tables) > 1 and can_merge_files(raw_tables[0], options):
        table = order_files(
            concatenate_sources([[raw] for raw in raw_tables], options.time), options
        )
        rule = MergeRule.select(options, time_base, measure_longest_interval(table))
        merged, _ = merge_files(table, rule)
        if not options.merges_files:
            return [_sort_episodes(merged, merged.order[_find_first_rows(merged)])]
        if options.episode or merged.is_last.sum() < table.is_last.sum():
            return [merged]
    segments = [create_segment(raw_table, options) for raw_table in raw_tables]
    if options.episode and options.time and options.merges_files:  # As if it were several files.
        return [
            _sort_episodes(s, rank_keys(s, _find_first_rows(s), options.episode)) for s in segments
        ]
    return segments


def can_merge_files(head: RawTable, options: EpisodeOptions) -> bool:
    """Without a name for episodes, only dates show that one file continues another."""
    if options.episode or not options.time:
        return bool(options.time)
    if options.ends == "terminal" or not options.merges_files:
        return False
    try:
        return order_rows(head.select_rows(slice(100)), options).is_dated
    except DataError:  # The other files may resolve it, as they do an ambiguous date.
        return True


def order_files(raw_tables: Sequence[MultiFileTable], options: EpisodeOptions) -> EpisodeTable:
    """The rows of each file, ordered on their own."""
    return EpisodeTable.concatenate([order_rows(raw_table, options) for raw_table in raw_tables])


def measure_longest_interval(table: EpisodeTable) -> float:
    assert table.times is not None
    return float(np.diff(table.times)[~table.is_last[:-1]].max(initial=0))


def merge_files(table: EpisodeTable, rule: MergeRule) -> tuple[EpisodeTable, Flags]:
    """The segment for the result of `order_files`, and whether each row's key restarts."""
    rows = _describe_rows(table)
    if rule.is_gap:
        rows = rows.with_columns(restarts=pl.col("restarts") | _find_overlaps(rows))
    ties = _find_ties(table, rows)
    if not rule.is_gap:
        rows = rows.with_columns(
            pl.col("restarts") | pl.col("key").is_in(_find_reused_keys(ties, rows))
        )
    # Spans break ties, so that the order of the files does not.
    by_time = [pl.when(~pl.col("restarts")).then(name) for name in ("latest", "start", "end")]
    rows = rows.sort("key", *by_time, "file", "row")

    copies = _find_copies(ties.filter(pl.col("row").is_in(_list_merged_rows(rows, table))))
    rows = rows.filter(~pl.col("row").is_in(copies["row"].implode()))
    key, file, restarts = (rows[name].to_numpy() for name in ("key", "file", "restarts"))
    merged = _mark_ends(table.reorder_rows(rows["row"].to_numpy()), key, restarts, rule)
    check_terminations(merged, key)
    if len(copies):
        row_ids = _get_row_ids(table)
        merged = merged.select_rows(np.arange(len(merged)))
        merged = replace(merged, duplicates=row_ids[copies["row", "original"].to_numpy()])
        merged = add_notice(merged, _DUPLICATE_NOTICE)
    is_reused = restarts[1:] & merged.is_last[:-1] & (key[1:] == key[:-1]) & (file[1:] != file[:-1])
    if table.options.episode and is_reused.any():
        merged = add_notice(merged, REUSED_NAME_NOTICE)
    return merged, restarts


def _sort_episodes(table: EpisodeTable, sort_keys: Ints | Floats) -> EpisodeTable:
    """A stable sort by one number for each episode."""
    if (sort_keys[1:] >= sort_keys[:-1]).all():
        return table
    row_keys = sort_keys[compute_episode_indices(table.is_last)]
    return table.reorder_rows(np.argsort(row_keys, kind="stable"))


def sort_by_start_date(table: EpisodeTable) -> EpisodeTable:
    """Order dated episodes by their first times, whichever files hold them."""
    if table.times is None or not table.is_dated:
        return table
    return _sort_episodes(table, table.times[_find_first_rows(table)])


def rank_labels(labels: pl.DataFrame) -> Ints:
    """The dense rank of each row, from 0. Numbers sort by value, and other labels by length."""
    fields = [
        expression.alias(f"{index} {part}")
        for index, label in enumerate(map(pl.col, labels.columns))
        for part, expression in enumerate(
            [label.cast(pl.Float64, strict=False), label.str.len_bytes(), label]
        )
    ]
    ranks = labels.select(pl.struct(fields).rank("dense") - 1).to_series()
    return ranks.cast(pl.Int64).to_numpy()


def _find_first_rows(table: EpisodeTable) -> Ints:
    return np.flatnonzero(np.append(True, table.is_last[:-1]))


def rank_keys(table: EpisodeTable, rows: Ints, names: Sequence[str]) -> Ints:
    """`rank_labels` for these rows and columns."""
    if not names:
        return np.zeros(len(rows), np.int64)
    selected = table.select_rows(rows)
    labels = (parse_episode_labels(raw, names) for raw in selected.raw_tables)
    return rank_labels(pl.concat(labels))[selected.order]


def _get_row_ids(table: EpisodeTable) -> Ints:
    return concatenate_arrays([raw.line_numbers for raw in table.raw_tables])[table.order]


def _describe_rows(table: EpisodeTable) -> pl.DataFrame:
    """Each row's key, file and time, and the first and last time of its *span*: its episode there.

    `latest` is the time, except that it does not go back when daylight saving time ends.
    """
    head, times = table.raw_tables[0], table.times
    assert isinstance(head, MultiFileTable)
    assert times is not None
    files = concatenate_arrays([*map(get_file_indices, table.raw_tables)])[table.order]
    last_rows, spans = np.flatnonzero(table.is_last), compute_episode_indices(table.is_last)
    first_rows = _find_first_rows(table)
    keys = rank_keys(table, first_rows, table.options.episode)[spans]
    goes_back = (keys[1:] == keys[:-1]) & (files[1:] == files[:-1]) & (times[1:] < times[:-1])
    rows = pl.DataFrame(
        {
            "row": np.arange(len(table)),
            "key": keys,
            "file": compute_name_ranks(head.file_names)[files],
            "span": spans,
            "time": times,
            "start": times[first_rows][spans],
            "end": times[last_rows][spans],
            "restarts": np.isin(keys, keys[1:][goes_back & table.is_last[:-1]]),
        }
    )
    latest = pl.col("time").cum_max().over("span") if goes_back.any() else pl.col("time")
    return rows.with_columns(latest=latest)


def _find_overlaps(rows: pl.DataFrame) -> pl.Expr:
    """Whether the row's key has two spans that overlap in more than an end point."""
    spans = rows.unique("span").sort("key", "start", "end")
    start, key = pl.col("start"), pl.col("key")
    overlaps = (start < pl.col("end").shift()) | (start == start.shift())
    return key.is_in(spans.filter(overlaps, key == key.shift())["key"].implode())


def _find_ties(table: EpisodeTable, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows whose key and time are in several files, with a hash of their other cells."""
    rows = rows.sort("key", "time", "file", "row")
    key, time, file = (rows[name].to_numpy() for name in ("key", "time", "file"))
    is_tied = (key[1:] == key[:-1]) & (time[1:] == time[:-1])
    instants = np.append(0, np.cumsum(~is_tied))
    is_shared = np.isin(instants, instants[1:][is_tied & (file[1:] != file[:-1])])
    ties = rows.with_columns(instant=instants).filter(is_shared)
    hashes = _hash_cells(table.select_rows(ties["row"].to_numpy())) if len(ties) else ties["row"]
    return ties.with_columns(cells=hashes)


def _hash_cells(table: EpisodeTable) -> pl.Series:
    """Of the named columns that all files have, with a number equal to its text."""
    named = ({*raw.cells.columns} - raw.unnamed_columns for raw in table.raw_tables)
    names = [{*map(normalize_name, columns)} for columns in named]
    shared_names = sorted(set.intersection(*names) - {*map(normalize_name, table.options.keys)})
    hashes = []
    for raw_table in table.raw_tables:
        texts = [raw_table[name].cast(pl.String).str.strip_chars() for name in shared_names]
        columns = [t.cast(pl.Float64, strict=False).cast(pl.String).fill_null(t) for t in texts]
        frame = pl.DataFrame([np.zeros(raw_table.row_count), *columns])
        hashes.append(frame.hash_rows())
    return pl.concat(hashes).gather(table.order)


def _find_reused_keys(ties: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """The keys for which files differ at three consecutive times, and share most times between.

    There are none in a log of events, which share times within a file too. If such keys account
    for most differences, the files number their episodes independently, so that any key with a
    time in several of them is reused.
    """
    instants = ties.group_by("key", "instant", maintain_order=True).agg(
        differs=pl.col("cells").n_unique() > 1
    )
    differing = instants.filter("differs")
    is_repeat = (pl.col("time").diff() == 0) & (pl.col("span").diff() == 0)
    if rows.select(is_repeat.sum()).item() > _MAX_REPEAT_RATIO * len(differing):
        return instants["key"].clear().implode()
    is_third = (pl.col("instant").diff(2) == 2) & (pl.col("key").diff(2) == 0)
    density = pl.len() / (pl.max("instant") - pl.min("instant") + 1)
    dense = instants.filter(density.over("key") >= _MIN_SHARED_FRACTION)
    keys = differing.filter(is_third).join(dense, "key", how="semi")["key"]
    is_typical = 2 * differing["key"].is_in(keys.implode()).sum() > len(differing)
    return (instants["key"] if is_typical else keys).implode()


def _list_merged_rows(rows: pl.DataFrame, table: EpisodeTable) -> pl.Series:
    return rows.filter(~pl.col("restarts") & table.options.merges_files)["row"].implode()


def _find_copies(ties: pl.DataFrame) -> pl.DataFrame:
    """Each `row` that repeats an `original` in another file. Repeats within a file are kept."""
    occurrence = pl.int_range(pl.len()).over("instant", "cells", "file").alias("occurrence")
    original = pl.col("row").first().over("instant", "cells", "occurrence")
    ties = ties.with_columns(occurrence).with_columns(original=original)
    return ties.filter(pl.col("row") != pl.col("original"))


def _mark_ends(table: EpisodeTable, keys: Ints, restarts: Flags, rule: MergeRule) -> EpisodeTable:
    """Remove the end of each span whose episode continues in another."""
    assert table.times is not None
    pauses = np.diff(table.times, append=table.times[-1])
    is_break = restarts | rule.is_gap(pauses) if rule.is_gap else restarts & (pauses <= 0)
    is_flagged = table.is_last & ~table.has_implicit_end
    if table.options.stop and all(raw.find_column(table.options.stop) for raw in table.raw_tables):
        # A flag takes effect at the stop, which later rows in another file may share.
        stops = (table.times + table.measure_stop_intervals()).round(6)
        is_flagged[:-1] &= (stops[1:] != stops[:-1]) | (keys[1:] != keys[:-1]) | is_break[:-1]
    is_last = is_flagged | (table.is_last & is_break) | np.append(keys[1:] != keys[:-1], True)
    has_implicit_end = is_last & ~is_flagged
    is_terminated = is_flagged & (table.ends == End.TERMINATED)
    ends = compute_ends(is_last, is_terminated, has_implicit_end, table.options)
    return replace(table, is_last=is_last, ends=ends, has_implicit_end=has_implicit_end)
