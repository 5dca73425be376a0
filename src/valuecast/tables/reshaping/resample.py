"""Resampling a log to a regular grid. A grid row depends only on rows up to its time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import polars.selectors as cs

from valuecast.diagnostics import Diagnostic, format_option
from valuecast.errors import DataError, SettingError
from valuecast.tables.columns.sentinels import find_sentinels, is_among
from valuecast.tables.episodes.dataset import RawDataset, read_segments
from valuecast.tables.episodes.measurement import measure_time_base
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.formatting import format_names, parse_duration
from valuecast.tables.io import OpenedSource, RawTable, ReadOptions, cells, sizes
from valuecast.tables.reshaping.grid import Grid
from valuecast.tables.reshaping.options import ColumnRoles, Reshaping
from valuecast.tables.reshaping.output import ReshapedTable, gather_columns, store_blocks
from valuecast.tables.schema.input_selection import resolve_names
from valuecast.trajectories import End
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Floats

_MAX_GRID_ROWS_PER_ROW, _FREE_GRID_ROWS = 100, 100_000
_MIN_BIAS, _MIN_BIAS_IN_STANDARD_ERRORS = 0.2, 4
"""Of the mean over rows, in standard deviations, for a column to be weighted by time."""


def resample_dataset(
    raw: RawDataset, options: EpisodeOptions, reshaping: Reshaping, roles: ColumnRoles | None
) -> tuple[OpenedSource, Reshaping]:
    """The log on the grid. With `roles`, this is training, which decides how columns aggregate."""
    if options.stop:
        raise SettingError(
            t"A grid has no intervals of its own length. Leave out {format_option('every')} or "
            t"{format_option('stop')}.",
            code="every.with_stop",
        )
    segments = read_segments(raw, options)
    if roles:
        reshaping = _infer_aggregation(segments, reshaping, roles)
    last_time = None
    if reshaping.extends_episodes and options.is_observed_to_end:
        last_time = max(_get_grid_clock(segment, reshaping)[1].max() for segment in segments)
    blocks = _Resampler(options, reshaping, last_time).resample_segments(segments)
    return store_blocks(blocks, not raw.raw_tables), reshaping


def _infer_aggregation(
    segments: Iterable[EpisodeTable], reshaping: Reshaping, roles: ColumnRoles
) -> Reshaping:
    averaged, time_weighted = dict[str, list[float]](), dict[str, None]()
    for index, table in enumerate(segments):
        if not index:
            averaged = {name: [] for name in _list_readings(table, reshaping.reward, roles)}
            reshaping = _resolve_grid(table, reshaping)
        numbers = {name: table.parse_numbers(name) for name in _filter_columns(table, averaged)}
        for name, sentinels in find_sentinels(numbers, roles.inputs.real).items():
            averaged[name] = sorted({*averaged[name], *sentinels})
            values = np.where(is_among(numbers[name], sentinels), np.nan, numbers[name])
            if _is_logged_on_change(table, values, reshaping):
                time_weighted[name] = None
    return replace(reshaping, averaged=averaged, time_weighted=tuple(time_weighted))


def _resolve_grid(table: EpisodeTable, reshaping: Reshaping) -> Reshaping:
    """A number with no unit counts steps of the source."""
    length, in_seconds = parse_duration(reshaping.every or "") or (0.0, False)
    options = replace(table.options, spacing=None, max_gap=None, age=None)
    time_base = measure_time_base(replace(table, options=options))
    if time_base and not in_seconds:
        length, in_seconds = float(f"{length * time_base.step:.9g}"), time_base.in_seconds
    has_events = bool(options.episode and time_base and time_base.is_irregular)
    return replace(reshaping, step=length, in_seconds=in_seconds, extends_episodes=has_events)


def _list_readings(table: EpisodeTable, reward: str | None, roles: ColumnRoles) -> list[str]:
    """The numeric columns that may be inputs or signals."""
    head, options, inputs = table.raw_tables[0], table.options, roles.inputs
    others = (
        *options.keys,
        *options.flags,
        options.age,
        reward,
        *inputs.ignore,
        *inputs.categorical,
    )
    signals = [] if reward else resolve_names(head, roles.targets)
    excluded = resolve_names(head, filter(None, others))
    names = [
        n for n in resolve_names(head, inputs.state) or head.cells.columns if n not in excluded
    ]
    names = _filter_columns(table, dict.fromkeys(names + signals))
    return [name for name in names if cells.is_jointly_numeric(table.raw_tables, name)]


def _filter_columns(table: EpisodeTable, names: Iterable[str]) -> list[str]:
    return [name for name in names if all(raw.find_column(name) for raw in table.raw_tables)]


def _is_logged_on_change(table: EpisodeTable, values: Floats, reshaping: Reshaping) -> bool:
    """Whether the mean over time differs from the mean over rows, by more than chance."""
    grid, times = _get_grid_clock(table, reshaping)
    rows = np.flatnonzero(~np.isnan(values))
    is_within = np.diff(compute_episode_indices(table.is_last)[rows]) == 0
    weights = np.diff(times[rows]).clip(0, grid.step)[is_within]
    readings = values[rows[:-1]][is_within]
    if not (weights.any() and np.ptp(readings)):
        return False
    bias = abs(np.average(readings, weights=weights) - readings.mean()) / readings.std()
    standard_error = weights.std() / weights.mean() / np.sqrt(len(readings))
    return bool(bias > max(_MIN_BIAS, _MIN_BIAS_IN_STANDARD_ERRORS * standard_error))


def _get_grid_clock(table: EpisodeTable, reshaping: Reshaping) -> tuple[Grid, Floats]:
    """The grid, and each row's time on the clock that it follows."""
    parsed = table.parsed_times
    assert parsed
    if reshaping.in_seconds != (parsed.is_dated or parsed.is_elapsed):
        expected = "dates or timedeltas" if reshaping.in_seconds else "plain numbers"
        raise SettingError(
            t"{format_option('every', reshaping.every)} needs {expected} as the times of "
            t"{table.raw_tables[0].name}. With a numeric time, give a number of steps.",
            code="every.unit_mismatch",
        )
    grid, times = Grid(reshaping.step, reshaping.in_seconds, parsed.is_dated), parsed.values
    offsets = table.utc_offsets if grid.is_local else None
    return grid, times if offsets is None else times + offsets


@dataclass
class _Resampler:
    """Aggregates consecutive segments to *intervals*: those of the grid that have rows.

    An interval has an `episode`, a grid `index`, a UTC `offset` and the two flags. For each column
    it has `last NAME`, its last reading, and for numbers also `sum NAME` and `weight NAME`.
    """

    options: EpisodeOptions
    reshaping: Reshaping
    last_time: float | None
    """The time to which the grid of a truncated episode extends, if any."""
    input_row_count: int = 0
    output_row_count: int = 0

    def resample_segments(self, segments: Iterable[EpisodeTable]) -> Iterator[RawTable]:
        pending, episode_count = list[pl.DataFrame](), 0
        for table in segments:
            grid, times = _get_grid_clock(table, self.reshaping)
            rows, notices = self._convert_rows(table, grid.compute_positions(times))
            rows = rows.with_columns(pl.col("episode") + episode_count)
            episode_count += int(table.is_last.sum())
            self.input_row_count += len(rows)
            # The next segment repeats the last row of an open episode, and may add to its interval.
            is_open, start = not table.is_last[-1], len(pending[0]) - 1 if pending else 0
            rows = pl.concat([*pending, rows[: len(rows) - is_open]], how="diagonal_relaxed")
            intervals = self._aggregate_rows(rows, grid)
            pending = [intervals[rows.columns][-2:]] if is_open else []
            intervals = self._compute_means(intervals)[start : len(intervals) - is_open]
            yield from self._expand_intervals(intervals, table, grid, notices)

    def _convert_rows(
        self, table: EpisodeTable, positions: Floats
    ) -> tuple[pl.DataFrame, list[str]]:
        """Each row as an interval of its own, and the notes on its cells."""
        is_flagged = table.is_last & ~table.has_implicit_end
        offsets = None if table.utc_offsets is None else pl.Series(table.utc_offsets)
        rows = pl.DataFrame(
            {"episode": compute_episode_indices(table.is_last), "position": positions}
        ).with_columns(
            position=pl.col("position").cum_max().over("episode"),
            offset=pl.lit(offsets, pl.Float64),
            terminated=is_flagged & (table.ends == End.TERMINATED),
            truncated=is_flagged & (table.ends != End.TERMINATED),
        )
        position = pl.col("position")
        rows = rows.with_columns(index=position.ceil().cast(pl.Int64))
        stop = pl.min_horizontal(position.shift(-1).over("episode"), "index")
        columns = [
            gather_columns(table, [n]).cells[n].alias(f"last {n}") for n in self.options.episode
        ]
        aggregates, with_sentinels = list[pl.Expr](), []
        for name in self._list_value_columns(table):
            last, total, weight = (f"{prefix} {name}" for prefix in ("last", "sum", "weight"))
            if name == self.reshaping.reward:
                rewards = table.parse_numbers(name)
                columns.append(
                    pl.Series(total, np.where(table.is_last, np.nan_to_num(rewards), rewards))
                )
            elif name in self.reshaping.averaged:
                values = table.parse_numbers(name)
                is_sentinel = is_among(values, self.reshaping.averaged[name])
                with_sentinels += [name] * bool(is_sentinel.any())
                columns.append(
                    pl.Series(last, np.where(is_sentinel, np.nan, values), nan_to_null=True)
                )
                reading, duration = pl.col(last), pl.lit(1.0)
                if name in self.reshaping.time_weighted:
                    reading, duration = (
                        reading.forward_fill().over("episode", "index"),
                        stop - position,
                    )
                aggregates += [
                    (reading * duration).alias(total),
                    (reading.is_not_null() * duration).alias(weight),
                ]
            else:
                columns.append(table.parse_labels(name).alias(last))
        notices = [note for raw_table in table.raw_tables for note in raw_table.notices]
        if with_sentinels:
            notices.append(_create_sentinel_notice(with_sentinels))
        return rows.with_columns(columns).with_columns(aggregates).drop("position"), notices

    def _list_value_columns(self, table: EpisodeTable) -> list[str]:
        """The columns other than keys and flags, as training spelled them."""
        head, reshaping = table.raw_tables[0], self.reshaping
        known = (*reshaping.averaged, *filter(None, [reshaping.reward]))
        spellings = {head.find_column(name): name for name in known}
        excluded = {*map(head.find_column, (*self.options.keys, *self.options.flags))}
        names = _filter_columns(table, head.cells.columns)
        return [spellings.get(name, name) for name in names if name not in excluded]

    def _aggregate_rows(self, rows: pl.DataFrame, grid: Grid) -> pl.DataFrame:
        """The intervals, with the `row_count` that each has in the grid, up to the next."""
        intervals = rows.group_by("episode", "index", maintain_order=True).agg(
            cs.starts_with("last ", "offset").drop_nulls().last(),
            cs.starts_with("sum ", "weight ").sum(),
            pl.any("terminated", "truncated"),
        )
        indices = intervals["index"].to_numpy()
        is_last = np.diff(intervals["episode"].to_numpy(), append=-1) != 0
        stops = np.where(is_last, indices + 1, np.roll(indices, -1))
        if self.last_time is not None:
            is_extended = is_last & ~(intervals["terminated"] | intervals["truncated"]).to_numpy()
            stops[is_extended] = np.ceil(grid.compute_positions(np.array([self.last_time]))) + 1
        length, in_seconds = parse_duration(self.options.max_gap or "") or (np.inf, True)
        gaps = (grid.compute_times(stops) - grid.compute_times(indices)).round(6)
        is_gap = gaps > (length if in_seconds else length * grid.step) * (1 + 1e-6)
        is_first = np.roll(is_last | is_gap, 1)
        intervals = intervals.with_columns(
            row_count=np.where(is_gap, 1, stops - indices), stretch=np.cumsum(is_first)
        )
        return intervals.with_columns(cs.starts_with("last ").forward_fill().over("stretch"))

    def _compute_means(self, intervals: pl.DataFrame) -> pl.DataFrame:
        """Replace each `sum` of readings by their mean."""
        means = []
        for name in self.reshaping.averaged:
            if f"weight {name}" in intervals.columns:
                last, total, weight = (pl.col(f"{p} {name}") for p in ("last", "sum", "weight"))
                mean = pl.when(weight > 0).then(total / weight).otherwise(last)
                if name in self.reshaping.time_weighted:  # Until the first, the last one held.
                    mean = (total + (1 - weight) * last.shift().over("stretch")).fill_null(mean)
                means.append(mean.alias(f"sum {name}"))
        return intervals.with_columns(means)

    def _expand_intervals(
        self, intervals: pl.DataFrame, table: EpisodeTable, grid: Grid, notices: Sequence[str]
    ) -> Iterator[RawTable]:
        """A row for each of `intervals`, and for the empty ones that follow it."""
        head, starts = table.raw_tables[0], np.append(0, intervals["row_count"].cum_sum())
        self._check_row_count(head.name, self.output_row_count + starts[-1])
        options, is_own = self.options.drop_absent_flags(head), pl.col("lag") == 0
        columns = {name: pl.col(f"last {name}") for name in options.episode}
        for name in self._list_value_columns(table):
            held = pl.lit(0.0) if name == self.reshaping.reward else pl.col(f"last {name}")
            own = pl.col(f"sum {name}") if f"sum {name}" in intervals.columns else held
            columns[name] = (
                pl.when(is_own).then(own).otherwise(None if name == options.age else held)
            )
        flags = {options.terminated: "terminated", options.truncated: "truncated"}
        columns |= {name: pl.col(flag) for name, flag in flags.items() if name}

        time_name, step = ",".join(options.time), sizes.get_chunk_row_count(len(columns) + 1)
        for start in range(0, starts[-1], step):
            positions = np.arange(start, min(start + step, starts[-1]))
            owners = starts.searchsorted(positions, "right") - 1
            rows = intervals[owners].with_columns(lag=positions - starts[owners])
            indices, as_text = (
                (rows["index"] + rows["lag"]).to_numpy(),
                not head[options.time[0]].dtype.is_temporal(),
            )
            times = grid.format_times(indices, rows["offset"], as_text).alias(time_name)
            yield ReshapedTable.create(
                replace(head, read_options=_remember_date_order(table)),
                rows.select(times, *(column.alias(name) for name, column in columns.items())),
                rows["episode"].to_numpy(),
                self.output_row_count,
                key_names=(*options.episode, time_name),
                converted_columns=head.converted_columns - {*self.reshaping.averaged},
                unnamed_columns=head.unnamed_columns - {time_name},
                duration_columns=frozenset([time_name] * (grid.in_seconds and not grid.is_dated)),
                notices=tuple(dict.fromkeys(notices)),
                decimal_marks=head.decimal_marks,
            )
            self.output_row_count += len(rows)

    def _check_row_count(self, source: str, row_count: int) -> None:
        if row_count > _FREE_GRID_ROWS + _MAX_GRID_ROWS_PER_ROW * self.input_row_count:
            raise DataError(
                t"{format_option('every', self.reshaping.every)} would make {row_count:,} rows of "
                t"{self.input_row_count:,} in {source}. Give a longer duration, or skip long gaps "
                t"with {format_option('max_gap')}.",
                code="every.grid_too_large",
            )


def _remember_date_order(table: EpisodeTable) -> ReadOptions:
    """The grid's times do not show how the source wrote its own."""
    assert table.parsed_times
    return replace(table.raw_tables[0].read_options, usual_dates=table.parsed_times.date_order)


def _create_sentinel_notice(names: Sequence[str]) -> Diagnostic:
    return Diagnostic(
        t"Left sentinels out of the means (see {format_option('real')}): "
        t"{format_names(names, 20)}.",
        "sentinel.imputed",
    )
