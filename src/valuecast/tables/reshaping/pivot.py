"""Pivoting a long log, with a row for each time and tag, to a row for each time.

The rows of one episode and tag are a *series*. Series are ordered as episodes are, so that
overlapping files, clock resets and daylight saving time mean what they do in a wide log.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from valuecast.diagnostics import Diagnostic, format_option
from valuecast.errors import DataError
from valuecast.tables.episodes.buckets import Buckets
from valuecast.tables.episodes.dataset import RawDataset
from valuecast.tables.episodes.merging import (
    MergeRule,
    can_merge_files,
    merge_files,
    order_files,
    rank_keys,
)
from valuecast.tables.episodes.multi_file import compute_name_ranks, concatenate_sources
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.formatting import format_names
from valuecast.tables.io import OpenedSource, RawTable, cells, get_source_name, sizes
from valuecast.tables.io.decimal_marks import assign_decimal_marks
from valuecast.tables.io.raw_table import check_column_count, is_blank, normalize_name
from valuecast.tables.io.small_files import read_sources
from valuecast.tables.reshaping.options import ColumnRoles, Reshaping
from valuecast.tables.reshaping.output import ReshapedTable, gather_columns, store_blocks
from valuecast.validation import Ints


def pivot_dataset(
    raw: RawDataset, options: EpisodeOptions, reshaping: Reshaping, roles: ColumnRoles | None
) -> tuple[OpenedSource, Reshaping]:
    """The wide log. With `roles`, this is training, which decides the tags and kept columns."""
    sources = [[table] for table in raw.raw_tables] if raw.raw_tables else raw.sources
    tags_by_file = [_list_tags(source, reshaping.pivot[0]) for source in read_sources(sources)]
    ranks = compute_name_ranks([*map(get_source_name, sources)])
    tags = [*dict.fromkeys(tag for index in np.argsort(ranks) for tag in tags_by_file[index])]
    # Files of the same tags are separate episodes where wide files would be.
    is_separate = len(tags) < sum(map(len, tags_by_file)) and not can_merge_files(raw.head, options)
    logs = [[source] for source in sources] if is_separate else [sources]
    tables = _order_series(logs, options, reshaping, is_large=not raw.raw_tables)
    first = next(tables)
    if roles:
        check_column_count(f"{raw.head.name}, once pivoted,", len(tags))
        kept_columns = _select_kept_columns(first[1], options, reshaping, roles)
        reshaping = replace(reshaping, tags=tuple(tags), kept_columns=kept_columns)
    pivoter = _Pivoter(options, reshaping, raw.head, tags, is_training=bool(roles))
    blocks = (block for item in chain([first], tables) for block in pivoter.pivot_table(*item))
    return store_blocks(assign_decimal_marks(blocks), not raw.raw_tables), reshaping


def _list_tags(source: OpenedSource, name: str) -> list[str]:
    """In order of first appearance."""
    tags: dict[str, None] = {}
    for block in source:
        distinct = block.select_rows(block[name].arg_unique().to_numpy())
        labels = cells.parse_labels(distinct, name, use_missing=False)
        if labels.has_nulls():
            _require_tags(block, name)
        tags |= dict.fromkeys(labels.drop_nulls())
    return [*tags]


def _require_tags(block: RawTable, name: str) -> None:
    if (is_missing := is_blank(block[name]).to_numpy() & block.find_nonempty_rows()).any():
        block.raise_cell_error(
            block[name],
            is_missing,
            lambda _: t"the tag is missing. Give every row one.",
            code="pivot.tag_missing",
        )


def _order_series(
    logs: Sequence[Sequence[OpenedSource]],
    options: EpisodeOptions,
    reshaping: Reshaping,
    is_large: bool,
) -> Iterator[tuple[tuple[int, int], EpisodeTable]]:
    """Tables of series. Those with the same group are consecutive parts of one episode."""
    keys, tag = EpisodeOptions(options.episode, options.time), reshaping.pivot[:1]
    for index, sources in enumerate(logs):
        buckets: Iterable[tuple[int, Sequence[RawTable]]]
        if is_large:
            buckets = Buckets.plan(sources, keys, None, sizes.get_chunk_row_count(1), tag)
            if buckets.splits_restarts:
                raise _create_restart_error(get_source_name(sources[0]))
        else:
            buckets = [(0, concatenate_sources(sources, keys.time))]
        for group, raw_tables in buckets:
            table = order_files(raw_tables, replace(keys, episode=keys.episode + tag))
            yield (index, group), merge_files(table, MergeRule())[0]


def _index_rows(table: EpisodeTable) -> pl.DataFrame:
    """For each row `long` of `table`, the indices of its `wide` row and `episode`, ascending."""
    starts = np.flatnonzero(np.append(True, table.is_last[:-1]))
    *episode_names, tag_name = table.options.episode
    series = pl.DataFrame(
        {
            "key": rank_keys(table, starts, episode_names),
            "tag": rank_keys(table, starts, [tag_name]),
            "row_count": np.diff(starts, append=len(table)),
        }
    )
    series = series.with_row_index("series").with_columns(
        run=pl.int_range(pl.len()).over("key", "tag"), run_count=pl.len().over("key", "tag")
    )
    if series.n_unique(["key", "run_count"]) > series.n_unique("key"):
        raise _create_restart_error(table.raw_tables[0].name)
    rows = series["series", "key", "run"][np.repeat(np.arange(len(series)), series["row_count"])]
    # A series with a repeated time, as when daylight saving time ends, makes further wide rows.
    rows = rows.with_row_index("long").with_columns(time=table.times)
    rows = rows.with_columns(pl.col("time").cum_max().over("series"))
    rows = rows.with_columns(repeat=pl.col("long") - pl.col("long").first().over("series", "time"))
    rows = rows.sort("key", "run", "time", "repeat", "long")
    episode, wide = pl.struct("key", "run"), pl.struct("key", "run", "time", "repeat")
    return rows.select("long", episode=episode.rle_id(), wide=wide.rle_id()).cast(pl.Int64)


def _select_kept_columns(
    table: EpisodeTable, options: EpisodeOptions, reshaping: Reshaping, roles: ColumnRoles
) -> tuple[str, ...]:
    """The columns that an option names, and those that the tags of each time or episode share."""
    head, rows = table.raw_tables[0], _index_rows(table)
    inputs = (*roles.inputs.state, *roles.inputs.ignore, *roles.inputs.categorical)
    named = (*roles.targets, *inputs, *options.outcomes, options.age)
    required = {head.find_column(name) for name in named if name}
    used = {head[name].name for name in (*options.keys, *reshaping.pivot)}
    names = [name for name in head.cells.columns if name not in used]
    group = rows["wide" if 3 * rows["wide"].n_unique() <= 2 * len(rows) else "episode"]
    columns = gather_columns(table, names).cells[rows["long"]] if names else pl.DataFrame()
    is_new = group.diff().fill_null(1) != 0

    def is_shared(name: str) -> bool:
        changes = columns[name].ne_missing(columns[name].shift())
        return bool(columns[name].n_unique() > 1 and not (changes & ~is_new).any())

    return tuple(name for name in names if name in required or is_shared(name))


class _Pivoter:
    """Pivots consecutive tables, and carries each tag's last reading from one to the next."""

    def __init__(
        self,
        options: EpisodeOptions,
        reshaping: Reshaping,
        head: RawTable,
        found_tags: Sequence[str],
        is_training: bool,
    ) -> None:
        self._options, self._reshaping, self._tags = options, reshaping, reshaping.tags
        self._kept = [name for name in reshaping.kept_columns if head.find_column(name)]
        indices = {normalize_name(tag): index for index, tag in enumerate(self._tags)}
        exact = {tag: index for index, tag in enumerate(self._tags)}
        found = {tag: exact.get(tag, indices.get(normalize_name(tag))) for tag in found_tags}
        self._tag_indices = {tag: index for tag, index in found.items() if index is not None}
        _check_tags(head, self._tags, self._tag_indices, [*options.keys, *self._kept])
        self._reward = indices.get(normalize_name(reshaping.reward or ""))
        events = {self._reward, *(indices.get(normalize_name(name)) for name in options.flags)}
        # Resampling averages a tag's own readings, and holds them itself.
        self._held = [] if reshaping.every else [j for j in exact.values() if j not in events]

        used = {head[name].name for name in (*options.keys, *reshaping.pivot, *self._kept)}
        unused = [name for name in head.cells.columns if name not in used and is_training]
        unknown = [tag for tag in found if tag not in self._tag_indices]
        absent = sorted({*self._tags} - {self._tags[j] for j in self._tag_indices.values()})
        notes = [
            (t"Left out further columns of the long log", unused, "pivot.columns_dropped"),
            (t"Left out tags that training did not have", unknown, "pivot.unknown_tags"),
            (t"The log has no reading of these tags", absent, "pivot.absent_tags"),
        ]
        self._notices = tuple(
            Diagnostic(text + t": {format_names(names, 20)}.", code)
            for text, names, code in notes
            if names
        )
        self._group: object = None
        self._last_values: RawTable | None = None
        """For each tag, the cell that it holds at the end of `_group` so far."""
        self._episode_offset = self._row_offset = 0

    def pivot_table(self, group: object, table: EpisodeTable) -> Iterator[RawTable]:
        tag_name, value_name = self._reshaping.pivot
        tags = _parse_tags(table, tag_name)
        tags = tags.replace_strict(self._tag_indices, default=None, return_dtype=pl.Int64)
        rows = _index_rows(table).with_columns(tag=pl.lit(tags).gather("long")).drop_nulls("tag")
        if rows.is_empty():
            return
        rows = rows.with_columns(pl.col("wide").rle_id().cast(pl.Int64))
        long = gather_columns(table, [*self._options.keys, *self._kept])
        values = gather_columns(table, [value_name])
        held: Sequence[int | None] = [None] * len(self._tags)
        if self._last_values and group == self._group:
            held = range(values.row_count, values.row_count + len(self._tags))
            values = RawTable.concatenate([values, self._last_values])
            self._episode_offset -= 1
        column = values[value_name]
        column = column.clone().append(pl.Series([0]).cast(column.dtype))  # The absent reward.

        step = sizes.get_chunk_row_count(len(self._tags) + long.cells.width)
        bounds = rows["wide"].search_sorted(pl.Series(range(step, rows["wide"][-1] + 1, step)))
        episode = 0
        for start, stop in zip([0, *bounds], [*bounds, len(rows)], strict=True):
            part = rows[start:stop]
            indices = self._pivot_indices(part, held, episode, len(column) - 1)
            held, episode = indices.row(-1)[1:], indices["episode"][-1]
            wide = self._select_shared_cells(long, part).hstack(
                [column.gather(indices[str(j)]).alias(tag) for j, tag in enumerate(self._tags)]
            )
            episodes = indices["episode"].to_numpy() + self._episode_offset
            yield self._create_block(wide, episodes, long, values.decimal_marks.get(value_name))
        last_cells = column.gather(pl.Series(held, dtype=pl.Int64)).to_frame()
        self._last_values = replace(
            values, cells=last_cells, line_numbers=np.arange(len(last_cells))
        )
        self._group, self._episode_offset = group, self._episode_offset + episode + 1

    def _pivot_indices(
        self, rows: pl.DataFrame, held: Sequence[int | None], episode: int, zero_index: int
    ) -> pl.DataFrame:
        """Each wide row's `episode`, and the index of each tag's cell. `episode` has `held`."""
        names = [str(j) for j in range(len(self._tags))]
        wide = rows.pivot(
            "tag",
            range(len(names)),
            index=["episode", "wide"],
            values="long",
            aggregate_function="last",
        ).drop("wide")
        previous = [episode, *held]
        wide = pl.concat([pl.DataFrame([previous], wide.schema, orient="row"), wide])
        if self._held:
            wide = wide.with_columns(
                pl.col(names[j] for j in self._held).forward_fill().over("episode")
            )
        if self._reward is not None:
            wide = wide.with_columns(pl.col(names[self._reward]).fill_null(zero_index))
        return wide[1:]

    def _select_shared_cells(self, long: RawTable, rows: pl.DataFrame) -> pl.DataFrame:
        """The keys and kept columns of each wide row. A flag is true if it is for any tag."""
        long = long.select_rows(rows["long"].to_numpy())
        flags = {name for flag in self._options.flags if (name := long.find_column(flag))}
        frame = long.cells.with_columns(pl.Series(n, cells.parse_flags(long, n)) for n in flags)
        columns = [pl.nth(j) for j in range(frame.width)]
        aggregates = [
            column.any() if name in flags else column.drop_nulls().last()
            for name, column in zip(frame.columns, columns, strict=True)
        ]
        groups = frame.group_by(rows["wide"].alias(" "), maintain_order=True)
        return groups.agg(aggregates).drop(" ")

    def _create_block(
        self, wide: pl.DataFrame, episodes: Ints, long: RawTable, mark: str | None
    ) -> RawTable:
        self._row_offset += len(wide)
        return ReshapedTable.create(
            long,
            wide,
            episodes,
            self._row_offset - len(wide),
            key_names=self._options.keys,
            separator=long.separator,
            duration_columns=long.duration_columns,
            notices=(*long.notices, *self._notices),
            decimal_marks={
                **long.decimal_marks,
                **(dict.fromkeys(self._tags, mark) if mark else {}),
            },
        )


def _parse_tags(table: EpisodeTable, name: str) -> pl.Series:
    parts = (cells.parse_labels(raw, name, use_missing=False) for raw in table.raw_tables)
    return pl.concat(parts)[table.order]


def _check_tags(
    head: RawTable, tags: Sequence[str], found: Iterable[str], column_names: Sequence[str]
) -> None:
    source, expected = head.name, format_names(tags, 10)
    if not any(True for _ in found):
        raise DataError(t"{source} has none of the tags {expected}.", code="pivot.no_tags")
    for tag in tags:
        if normalize_name(tag) in map(normalize_name, column_names):
            raise DataError(
                t"{source} has both a tag and a column called {tag:q}. Rename one of them.",
                code="pivot.name_conflict",
            )


def _create_restart_error(source: str) -> DataError:
    return DataError(
        t"In {source} the time restarts, and it is unclear which readings of the tags belong "
        t"together. Name a column that tells the runs apart in {format_option('episode')}.",
        code="pivot.ambiguous_restart",
    )
