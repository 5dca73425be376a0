"""Splitting a file into segments whose rows are in the order that the whole file would give them.

A boundary lies only where all the rows before it precede all those after it in time. It lies at
the end of an episode if one is near enough. Otherwise the segments on both sides share a row.
"""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.segments import compute_episode_ids, create_segment
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.io import RawTable, sizes
from valuecast.validation import Flags, Ints

MAX_BUFFERED_CHUNKS = 64
"""Rows with no valid boundary between them are sorted in memory, up to this many chunks of them."""
_MAX_LATENESS = 1 / 8
"""How far after its sorted position a row may always appear, as a fraction of a chunk."""


def split_into_segments(
    raw_tables: Iterable[RawTable], options: EpisodeOptions, row_count: int
) -> Iterator[EpisodeTable]:
    """Segments of up to about `row_count` rows. The rows of each episode must be contiguous."""
    buffer: list[RawTable] = []
    # The buffer starts with anchors: rows already yielded, against which the rest are ordered.
    anchor_count, pending_count, anchor_time = 0, 0, None
    for raw_table, following in pairwise(chain(raw_tables, [None])):
        assert raw_table
        buffer.append(raw_table)
        chunk_size = sizes.get_chunk_row_count(raw_table.cells.width)
        buffered_count = sum(part.row_count for part in buffer)
        if following and buffered_count < max(chunk_size, 2 * pending_count):
            continue
        window = create_segment(RawTable.concatenate(buffer), options)
        window = _align_to_anchors(window, anchor_count, anchor_time)
        limit = len(window) - (math.ceil(_MAX_LATENESS * chunk_size) if following else 0)
        limit = min(limit, _find_undecided_restart(window)) if following else limit
        start = yield from _split_window(window, anchor_count, limit, row_count)
        if following:
            pending_count = len(window) - start
            if pending_count > MAX_BUFFERED_CHUNKS * chunk_size:
                raise _create_order_error(window, start)
            anchors = _select_anchors(window, start)
            kept_rows = np.append(anchors, np.arange(start, len(window)))
            buffer, anchor_count = [window.raw_tables[0].select_rows(kept_rows)], len(anchors)
            anchor_time = None if window.times is None else window.times[start - 1]


def _align_to_anchors(
    window: EpisodeTable, anchor_count: int, anchor_time: float | None
) -> EpisodeTable:
    """Raise if a row belongs before the anchors. Give the last anchor the time that it had."""
    if (window.order[:anchor_count] != np.arange(anchor_count)).any():
        raise _create_order_error(window, int(window.order[:anchor_count].max()))
    times = window.parsed_times
    if not (anchor_count and times and anchor_time is not None):
        return window
    # Times of day without a date are counted from the day of the window's first row.
    values = times.values + (anchor_time - times.values[anchor_count - 1])
    return replace(window, parsed_times=replace(times, values=values))


def _find_undecided_restart(window: EpisodeTable) -> int:
    """The row before the last restart, if later rows may show a misplaced block instead."""
    starts = np.flatnonzero(np.append(True, window.is_last[:-1]))[-2:]
    if window.times is None or window.is_dated or window.times[-1] >= window.times[starts[0]]:
        return len(window)
    ids = compute_episode_ids(window.raw_tables[0], window.options.episode)[window.order[starts]]
    return int(starts[-1]) - 1 if ids[0] == ids[-1] else len(window)


def _split_window(
    window: EpisodeTable, start: int, limit: int, row_count: int
) -> Generator[EpisodeTable, None, int]:
    """Yield segments between the rows `start` and `limit`. Return the first row left over."""
    can_split: Flags = np.maximum.accumulate(window.order) == np.arange(len(window))
    episode_stops = np.flatnonzero((can_split & window.is_last)[:limit]) + 1
    can_share = can_split[:-1] & can_split[1:] & ~window.is_last[1:]
    inner_stops = np.flatnonzero(can_share[: max(limit - 1, 0)]) + 2
    while start < limit:
        resumes = bool(start and not window.is_last[start - 1])
        ends, inner = (s[s.searchsorted(start, "right") :] for s in (episode_stops, inner_stops))
        # The rest of an episode gets its own segment, because a table sorts episodes by start.
        stop = _select_stop(ends[:1] if resumes else ends, inner, start + row_count)
        if stop is None or (limit < len(window) and start + 0.75 * row_count > limit):
            break
        rows = slice(start - resumes, stop)
        yield replace(
            window.reorder_rows(rows),
            raw_tables=[window.raw_tables[0].select_rows(rows)],
            order=window.order[rows] - rows.start,
            resumes=resumes,
        )
        start = stop
    return start


def _select_stop(episode_stops: Ints, inner_stops: Ints, target: int) -> int | None:
    """The last episode stop up to `target`, or else the last inner one, or else the first."""
    for stops in (episode_stops, inner_stops):
        if count := stops.searchsorted(target, "right"):
            return int(stops[count - 1])
    return min([*episode_stops[:1].tolist(), *inner_stops[:1].tolist()], default=None)


def _select_anchors(window: EpisodeTable, start: int) -> Ints:
    """The last row yielded, and its episode's first, to whose time a restart would return."""
    rows = [start - 1] if start else []
    if start and window.times is not None and not window.is_dated:
        if window.has_implicit_end[start - 1]:  # The next row restarts, or has another name.
            return np.zeros(0, np.int64)
        first_row = compute_episode_ids(window.raw_tables[0], window.options.episode)[start - 1]
        if window.times[first_row] < window.times[start - 1]:
            rows.insert(0, first_row)
    return window.order[np.array(rows, np.int64)]


def _create_order_error(window: EpisodeTable, row_index: int) -> DataError:
    location = window.raw_tables[0].format_location(row_index)
    return DataError(
        t"{location} is far out of order in time, and the log is too large to sort in memory. "
        t"Sort the file by time, oldest row first. If it holds several runs whose times overlap, "
        t"name their column with {format_option('episode')}.",
        code="time.out_of_order",
    )
