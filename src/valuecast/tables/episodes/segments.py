"""Ordering the rows of one raw table: by episode, and then by time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.tables.episodes.direction import DirectionDetector
from valuecast.tables.episodes.multi_file import MultiFileTable, get_file_indices
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.ordering import (
    compute_row_order,
    create_row_indexer,
    find_first_rows,
)
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.io import RawTable, cells
from valuecast.tables.io.times import parse_times
from valuecast.trajectories import End, Ends
from valuecast.validation import Flags, Ints


def create_segment(raw_table: RawTable, options: EpisodeOptions) -> EpisodeTable:
    """The ordered rows of one file, or of a part of it."""
    segment = order_rows(raw_table, options)
    if options.terminated:
        episode_ids = compute_episode_ids(segment.raw_tables[0], options.episode)
        check_terminations(segment, episode_ids[segment.row_indexer])
    return segment


def order_rows(raw_table: RawTable, options: EpisodeOptions) -> EpisodeTable:
    """If `raw_table` has rows of several files, no episode continues from one to another."""
    raw_table, present = drop_empty_rows(raw_table, options), options.drop_absent_flags(raw_table)
    if not raw_table.row_count:
        raise create_empty_table_error(raw_table.name)
    terminated, truncated = (
        cells.parse_flags(raw_table, name) if name else np.zeros(raw_table.row_count, bool)
        for name in (present.terminated, present.truncated)
    )
    episode_ids = compute_episode_ids(raw_table, options.episode)
    if isinstance(raw_table, MultiFileTable):
        file_keys = get_file_indices(raw_table) * raw_table.row_count + episode_ids
        _, first_rows, indices = np.unique(file_keys, return_index=True, return_inverse=True)
        episode_ids = first_rows[indices]
    times = parse_times(raw_table, options.time) if options.time else None
    values, is_dated = (times.values, times.is_dated) if times else (None, False)
    if times and options.stop and (options.needs_flags or raw_table.find_column(options.stop)):
        # A flag takes effect at the stop, so of the rows with one stop only the latest is an end.
        rows = pl.DataFrame({"id": episode_ids, "stop": raw_table[options.stop], "time": values})
        latest = pl.int_range(pl.len()).sort_by("time", maintain_order=True).last()
        is_latest = rows.select((latest == pl.int_range(pl.len())).over("id", "stop"))
        terminated, truncated = (
            flags & is_latest.to_series().to_numpy() for flags in (terminated, truncated)
        )
    order, is_last = compute_row_order(episode_ids, values, is_dated, terminated | truncated)
    if options.counters:
        DirectionDetector(raw_table, order, is_last).check_counters(options.counters)

    indexer = create_row_indexer(order)
    terminated = terminated[indexer]
    has_implicit_end = is_last & ~terminated & ~truncated[indexer]
    ends = compute_ends(is_last, terminated, has_implicit_end, options)
    times = times and replace(times, values=times.values[indexer])
    return EpisodeTable([raw_table], options, order, is_last, ends, has_implicit_end, times)


def compute_ends(
    is_last: Flags, is_terminated: Flags, has_implicit_end: Flags, options: EpisodeOptions
) -> Ends:
    ends = is_last * np.uint8(End.CUT_OFF)
    ends[is_terminated | (has_implicit_end & (options.ends == "terminal"))] = End.TERMINATED
    return ends


def check_terminations(table: EpisodeTable, keys: Ints) -> None:
    """Reject a flag that is true on more than an episode's last row. `keys` identify its name."""
    is_terminated = (table.ends == End.TERMINATED) & ~table.has_implicit_end
    if table.options.episode and is_terminated.any():
        _reject_episode_level_flag(table, keys, is_terminated)
    if table.options.needs_flags and is_terminated.any():
        _reject_latched_flag(table, keys, is_terminated)


def add_notice(table: EpisodeTable, notice: str) -> EpisodeTable:
    head, *others = table.raw_tables
    return replace(table, raw_tables=[replace(head, notices=(*head.notices, notice)), *others])


def create_empty_table_error(name: str) -> DataError:
    return DataError(t"{name} has only empty rows.", code="table.only_empty_rows")


def drop_empty_rows[Table: RawTable](raw_table: Table, options: EpisodeOptions) -> Table:
    """Without key or flag columns, an empty row is kept: it is a step with no readings."""
    has_structure = options.keys or options.drop_absent_flags(raw_table).flags
    return raw_table.filter_rows(raw_table.find_nonempty_rows()) if has_structure else raw_table


def compute_episode_ids(raw_table: RawTable, names: Sequence[str]) -> Ints:
    """For each row, the index of the first row with the same labels in the columns `names`."""
    if not names:
        return np.zeros(raw_table.row_count, np.int64)
    starts, first_cells = _find_run_starts(raw_table, names)
    ids = np.zeros(len(starts), np.int64)
    for j, name in enumerate(names):
        labels, indices = _factorize_episode_labels(first_cells, name)
        if labels.n_unique() < len(labels):  # One label has two spellings.
            indices = labels.rank("dense").to_numpy().astype(np.int64)[indices]
        ids = np.unique(ids * (len(labels) + 1) + indices, return_inverse=True)[1] if j else indices
    return np.repeat(starts[find_first_rows(ids)], np.diff(starts, append=raw_table.row_count))


def parse_episode_labels(raw_table: RawTable, names: Sequence[str]) -> pl.DataFrame:
    factorized = (_factorize_episode_labels(raw_table, name) for name in names)
    return pl.DataFrame({str(j): labels[indices] for j, (labels, indices) in enumerate(factorized)})


def hash_episode_runs(raw_table: RawTable, names: Sequence[str]) -> pl.DataFrame:
    """For each run of rows with equal cells in `names`: its labels' hash `key`, and `row_count`."""
    starts, first_cells = _find_run_starts(raw_table, names)
    keys = parse_episode_labels(first_cells, names).hash_rows()
    return pl.DataFrame({"key": keys, "row_count": np.diff(starts, append=raw_table.row_count)})


def _find_run_starts(raw_table: RawTable, names: Sequence[str]) -> tuple[Ints, RawTable]:
    """The rows at which the columns `names` change, and their cells in those rows."""
    keys = replace(raw_table, cells=raw_table.cells[[*{raw_table[name].name for name in names}]])
    is_start = np.any([column.ne_missing(column.shift()).to_numpy() for column in keys.cells], 0)
    is_start[0] = True
    return np.flatnonzero(is_start), keys.filter_rows(is_start)


def _factorize_episode_labels(raw_table: RawTable, name: str) -> tuple[pl.Series, Ints]:
    labels, indices = cells.factorize_labels(raw_table, name, use_missing=False)
    if labels.has_nulls():
        raw_table.raise_cell_error(
            raw_table[name],
            labels.is_null().gather(indices),
            lambda _: t"the episode is missing. Give every row one.",
            code="episode.missing",
        )
    return labels, indices


def _format_first_location(table: EpisodeTable, rows: Ints | Flags) -> str:
    """The file and line of whichever of `rows` comes first in the input."""
    first_row = np.flatnonzero(table.order == table.order[rows].min())
    return table.select_rows(first_row).raw_tables[0].format_location(0)


def _reject_episode_level_flag(table: EpisodeTable, episode_ids: Ints, terminated: Flags) -> None:
    """A flag that describes a whole episode would make each of its rows terminal."""
    row_counts, flag_counts = np.bincount(episode_ids), np.bincount(episode_ids, terminated)
    is_all_flagged = (flag_counts == row_counts) & (row_counts > 2)
    if is_all_flagged.any() and not ((flag_counts > 0) & (flag_counts < row_counts)).any():
        location = _format_first_location(table, is_all_flagged[episode_ids])
        raise DataError(
            t"{location}: {format_option('terminated')} is true on every row of this episode. "
            t"It must be true only on the row where the episode ends.",
            code="terminated.on_every_row",
        )


def _reject_latched_flag(table: EpisodeTable, episode_ids: Ints, terminated: Flags) -> None:
    """A status that stays true after a failure would make each of those rows another failure.

    One-row episodes do occur by chance, but not this often beside long ones.
    """
    is_same_episode = episode_ids[1:] == episode_ids[:-1]
    repeats = np.flatnonzero(terminated[1:] & terminated[:-1] & is_same_episode) + 1
    onset_count = np.count_nonzero(terminated) - len(repeats)
    has_long_episodes = np.count_nonzero(~terminated) >= 10 * onset_count
    if len(repeats) >= max(3, onset_count / 2) and has_long_episodes:
        location = _format_first_location(table, repeats)
        raise DataError(
            t"{location}: {format_option('terminated')} stays true after the episode has ended, "
            t"here and in {len(repeats) - 1:,} more rows, which would each count as an episode. "
            t"Remove the rows after each end.",
            code="terminated.stays_true",
        )
