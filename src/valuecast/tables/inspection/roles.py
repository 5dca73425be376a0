"""Guessing the roles of a log's columns. Only `inspect` guesses."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile, zip_longest

import numpy as np
import polars as pl

from valuecast.errors import DataError
from valuecast.tables import name_patterns as patterns
from valuecast.tables.episodes.direction import DirectionDetector
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.segments import order_rows
from valuecast.tables.io import RawTable, cells
from valuecast.tables.io.raw_table import MAX_COLUMNS
from valuecast.tables.io.times import is_temporal_column, parse_times
from valuecast.validation import Floats

_TIME_OF_DAY = re.compile(r"\d\d?\.\d\d\.\d\d$|(1899.* )?\d\d?:\d\d")
_COMPACT_DATE = re.compile(r"(19|20)\d{6,12}(\.0)?")
_DATE_PARTS = "year", "month", "day", "hour", "minute", "second"
_MIN_NUMBERED_EPISODES = 20
_MIN_STOP_CORRELATION = 0.5


def infer_keys(raw_table: RawTable, given: EpisodeOptions, pivot: Sequence[str]) -> EpisodeOptions:
    """Complete `episode` and `time`. In a long table, `pivot` has the tag and value columns."""
    names = _list_free_columns(raw_table, pivot)
    if pivot:  # A column that the tag determines, such as its unit, describes the tag.
        tag = raw_table[pivot[0]]
        names = [n for n in names if raw_table.cells.n_unique([tag.name, n]) > tag.n_unique()]
    episode = given.episode or _infer_episode_column(raw_table, names)
    time = given.time or _infer_time_columns(raw_table, names, (*episode, *pivot[:1]))
    episode = episode or _find_time_discriminator(raw_table, names, time, pivot[:1])
    return replace(given, episode=episode, time=time)


def infer_pivot(raw_table: RawTable, given: EpisodeOptions) -> tuple[str, ...]:
    """A column of tags and one of values, of which one at least is named as such."""
    names = _list_free_columns(raw_table, given.keys)
    names = [name for name in names if not is_temporal_column(raw_table, name)]
    numeric = [name for name in names if cells.is_numeric_column(raw_table, name)]
    labels = [n for n in names if n not in numeric and not patterns.ENTITY.fullmatch(n)]
    tags = [*filter(patterns.TAG.fullmatch, names)]
    for tag in sorted(tags, key=lambda name: raw_table[name].n_unique() == 1) or labels:
        value, tag_count = raw_table.find_value_column(tag), raw_table[tag].n_unique()
        if not value or tag_count > min(MAX_COLUMNS, raw_table.row_count / 2):
            continue
        readings = [n for n in numeric if n != tag and not _is_key_name(n)]
        is_named = bool(patterns.VALUE.fullmatch(value))
        if (tags and is_named) or ((tags or is_named) and tag_count > 1 and readings == [value]):
            return tag, value
    return ()


def infer_ends(raw_table: RawTable, options: EpisodeOptions) -> EpisodeOptions:
    """Complete the flags, and the `stop` of survival data."""
    names = _list_free_columns(raw_table, options.keys)
    terminated = _match_flag(raw_table, names, patterns.TERMINATED)
    if options.episode and not terminated:
        terminated = _match_flag(raw_table, names, patterns.FAILED)
    event = terminated or _match_flag(raw_table, names, patterns.EVENT)
    stop = _infer_stop(raw_table, names, options) if event and options.episode else None
    truncated = _match_flag(raw_table, names, patterns.TRUNCATED)
    return replace(
        options, terminated=event if stop else terminated, truncated=truncated, stop=stop
    )


def list_redundant_columns(raw_table: RawTable, options: EpisodeOptions) -> list[str]:
    """Those that number the episodes again, or restate a survival outcome."""
    frame, episode = raw_table.cells, [raw_table[name].name for name in options.episode]
    episode_count = frame.n_unique(episode) if episode else 0

    def is_redundant(name: str) -> bool:
        if options.stop and patterns.EVENT.fullmatch(name):
            return True
        numbers = frame[name].cast(pl.String).cast(pl.Float64, strict=False)
        is_counter = not numbers.has_nulls() and numbers.is_sorted()
        if not (is_counter and numbers.n_unique() == episode_count > _MIN_NUMBERED_EPISODES):
            return False
        return frame.n_unique([*episode, name]) == episode_count

    names = _list_free_columns(raw_table, (*options.keys, *options.outcomes))
    return [*filter(is_redundant, names)]


def _list_free_columns(raw_table: RawTable, used: Iterable[str]) -> list[str]:
    used_names = {raw_table[name].name for name in used}
    return [name for name in raw_table.cells.columns if name not in used_names]


def _is_key_name(name: str) -> bool:
    return any(p.fullmatch(name) for p in (patterns.TIME, patterns.PERIOD, patterns.ENTITY))


def _match_flag(raw_table: RawTable, names: Iterable[str], pattern: re.Pattern[str]) -> str | None:
    for name in filter(pattern.fullmatch, names):
        with suppress(DataError):
            cells.parse_flags(raw_table, name)
            return name
    return None


def _parse_each(raw_table: RawTable, names: Iterable[str]) -> Iterator[tuple[str, Floats, bool]]:
    """The columns that parse as times, with their values and whether those are dates."""
    for name in names:
        with suppress(DataError):
            times = parse_times(raw_table, [name])
            yield name, times.values, times.is_dated


def _infer_time_columns(
    raw_table: RawTable, names: Sequence[str], series: tuple[str, ...]
) -> tuple[str, ...]:
    """The first column of dates and any times of day after it, or else one named like a time."""
    for name, next_name in zip_longest(names, names[1:]):
        if is_temporal_column(raw_table, name):
            has_time_of_day = next_name and _TIME_OF_DAY.match(str(raw_table[next_name][0]))
            return (name, next_name) if has_time_of_day else (name,)
    by_key = {name.strip().lower(): name for name in names}
    parts = tuple(map(by_key.__getitem__, takewhile(by_key.__contains__, _DATE_PARTS)))
    if len(parts) > 1:
        return parts
    named = [n for n in names if patterns.TIME.fullmatch(n) or patterns.PERIOD.fullmatch(n)]
    compact = [name for name in names if _COMPACT_DATE.fullmatch(str(raw_table[name][0]))]
    for name, values, is_dated in _parse_each(raw_table, named + compact):
        # Years alone may be one part of the time, and a count may look like seconds since 1970.
        is_date = np.ptp(values) if name in named else (values % 60 == 0).all()
        if is_dated and is_date and len(str(raw_table[name][0]).removesuffix(".0")) > 4:
            return (name,)
    if not named:
        return ()
    with suppress(DataError):
        table = order_rows(raw_table, EpisodeOptions(series))
        detector = DirectionDetector(table.raw_tables[0], table.order, table.is_last)
        for name in filter(patterns.TIME.fullmatch, detector.find_counters((), (), False)):
            return (name,)
        for name, values, _ in _parse_each(table.raw_tables[0], named):
            steps = np.diff(values[table.order])[~table.is_last[:-1]]
            if name != "T" and len(steps) and (steps >= 0).all() and (steps > 0).mean() > 2 / 3:
                return (name,)
    return ()


def _infer_episode_column(raw_table: RawTable, names: Sequence[str]) -> tuple[str, ...]:
    """A column named like an episode, or the first if the second restarts where it changes."""
    for pattern in (patterns.EPISODE, patterns.ENTITY):
        for name in filter(pattern.fullmatch, names):
            if raw_table[name].n_unique() <= 0.8 * raw_table.row_count:
                return (name,)
    with suppress(DataError, ValueError):
        ids, counter = (cells.parse_numbers(raw_table, name) for name in names[:2])
        is_change = np.diff(ids) != 0
        if 0 < is_change.mean() < 0.5 and (is_change == (np.diff(counter) < 0)).all():
            return (names[0],)
    return ()


def _find_time_discriminator(
    raw_table: RawTable, names: Sequence[str], time: Sequence[str], tag: Sequence[str]
) -> tuple[str, ...]:
    """If times repeat, the column with the fewest values that distinguishes those rows.

    If its values are contiguous, as in a list of purchases by customer, it need not do so always.
    """
    frame, row_count = raw_table.cells, raw_table.row_count
    keys = [raw_table[name].name for name in (*time, *tag)]
    if not time or frame.n_unique(keys) > 0.9 * row_count:
        return ()
    counts = {name: frame[name].n_unique() for name in names if name not in keys}
    for name in sorted(counts, key=counts.__getitem__):
        is_contiguous = len(frame[name].rle()) == counts[name]
        max_fraction, min_fraction = (0.8, 0.9) if is_contiguous else (1 / 3, 0.99)
        has_few_values = counts[name] < max_fraction * row_count
        if has_few_values and frame.n_unique([*keys, name]) > min_fraction * row_count:
            return (name,)
    return ()


def _infer_stop(raw_table: RawTable, names: Sequence[str], options: EpisodeOptions) -> str | None:
    """A column with the time of the episode's next row, or with the end of its follow-up."""
    if not options.time:
        return None
    try:
        table = order_rows(raw_table, EpisodeOptions(options.episode, options.time))
    except DataError:
        return None
    times, is_last, is_inner = table.times, table.is_last, ~table.is_last[:-1]
    assert times is not None
    for name, values, is_dated in _parse_each(table.raw_tables[0], names):
        stops = values[table.order]
        if is_dated != table.is_dated or (stops < times).any() or (stops == times).mean() > 0.5:
            continue
        if np.mean(stops[:-1][is_inner] == times[1:][is_inner]) > 0.9:
            return name
        is_constant = not np.diff(stops)[is_inner].any() and (stops > times)[is_last].mean() > 0.5
        ends = pl.DataFrame({"stop": stops, "time": times}).filter(is_last)
        if (
            is_constant
            and ends.select(pl.corr("stop", "time").fill_nan(0)).item() > _MIN_STOP_CORRELATION
        ):
            return name
    return None
