from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.errors import raises_code
from tests.tables.logs import hours
from valuecast import DataError
from valuecast.tables.episodes.assembly import build_table
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.io import ReadOptions, read_raw_tables

TIME = {"time": ("t",)}


def build_from(source, time_base=None, **options):
    return build_table(read_raw_tables(source, ReadOptions()), EpisodeOptions(**options), time_base)


def test_build_table_orders_interleaved_episodes():
    table = build_from({"e": [*"ababab"], "t": [1, 5, 3, 6, 2, 7]}, episode=("e",), **TIME)
    assert table.order.tolist() == [0, 4, 2, 1, 3, 5]
    assert table.ends.tolist() == [0, 0, 2, 0, 0, 2]


def test_build_table_keeps_untimed_files_apart():
    part = {"e": ["a", "a"], "x": [1, 2]}
    assert build_from([part, part], episode=("e",), ends="terminal").ends.tolist() == [0, 1, 0, 1]


def test_build_table_sorts_dated_files():
    times = hours(6)
    assert build_from([{"t": times[3:]}, {"t": times[:3]}], **TIME).order.tolist() == [
        3,
        4,
        5,
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(("ends", "last"), [(None, 2), ("cut", 2), ("terminal", 1)])
def test_build_table_prefers_termination_flag_to_ends_option(ends, last):
    flags = {"over": [0, 1, 0, 1, 0, 0], "limit": [0, 0, 1, 1, 0, 0]}
    table = build_from(flags, terminated="over", truncated="limit", ends=ends)
    assert table.ends.tolist() == [0, 1, 2, 1, 0, last]


def test_build_table_rejects_flag_on_every_row():
    with raises_code(DataError, "terminated.on_every_row", location="The table, row 4"):
        build_from({"e": [*"aaabbb"], "f": [0, 0, 0, 1, 1, 1]}, episode=("e",), terminated="f")


@pytest.mark.parametrize(
    ("max_gap", "end", "counts"),
    [(None, 0, {"time.outage": 2}), ("10", 2, {"time.gap": 1, "time.outage": 1})],
)
def test_build_table_truncates_only_at_gap_over_max_gap(max_gap, end, counts):
    table = build_from({"t": [1, 2, 3, 6, 7, 50, 51]}, ends="terminal", max_gap=max_gap, **TIME)
    assert table.ends.tolist() == [0, 0, 0, 0, end, 0, 1]
    assert {note.code: note.parameters["count"] for note in table.diagnostics} == counts


def test_build_table_starts_episode_at_time_restart():
    table = build_from({"t": [0, 1, 2, 0, 1, 0, 1, 2]}, **TIME)
    assert table.order.tolist() == [*range(8)]
    assert np.flatnonzero(table.is_last).tolist() == [2, 4, 7]


@pytest.mark.parametrize(
    "runs",
    [
        [(0, 300), (3, 200), (12, 400)],
        [(40, 300), (0, 500)],
        [(5000, 5300), (7, 200)],
        [(1, 300), (4, 20), (1, 90)],
    ],
)
def test_build_table_starts_episode_where_uptime_resets(runs):
    parts = [np.arange(start, stop, 10) for start, stop in runs]
    table = build_from({"t": np.concatenate(parts)}, **TIME)
    assert table.order.tolist() == [*range(len(table))]
    assert (np.flatnonzero(table.is_last) + 1).tolist() == np.cumsum([*map(len, parts)]).tolist()


@pytest.mark.parametrize(
    "times",
    [
        np.r_[50:100, 0:50],
        np.r_[0:5, 20:80, 5:20, 80:100],
        np.r_[0:3, 4:60, 3, 60:100],
        np.r_[0:3, 70, 3:70, 71:100],
        np.random.default_rng(0).permutation(100),
    ],
)
def test_build_table_sorts_misplaced_rows(times):
    table = build_from({"t": times}, **TIME)
    assert table.times.tolist() == [*range(100)]
    assert table.is_last.sum() == 1


def test_build_table_sorts_shuffled_short_episodes():
    rows = pl.DataFrame({"e": np.repeat(range(50), 3), "t": [0, 1, 2] * 50, "f": [0, 0, 1] * 50})
    rows = rows.sample(fraction=1, shuffle=True, seed=0)
    table = build_from(rows, episode=("e",), terminated="f", **TIME)
    assert table.ends.tolist() == [0, 0, 1] * 50


@pytest.mark.parametrize("minutes", [10, 60])
@pytest.mark.parametrize("start", [datetime(2024, 10, 26, 22), datetime(2024, 3, 30, 22)])
@pytest.mark.parametrize("spelling", ["%F %R", "%F %R%z"])
@pytest.mark.parametrize("direction", [1, -1])
def test_build_table_keeps_order_across_dst_change(minutes, start, spelling, direction):
    times = pl.Series(hours(40, start, timedelta(minutes=minutes))).dt.replace_time_zone("UTC")
    local = times.dt.convert_time_zone("Europe/Berlin").dt.strftime(spelling)
    table = build_from({"t": local[::direction]}, **TIME)
    assert table.order.tolist() == [*range(40)][::direction]
    assert not table.ends[:-1].any()


def test_build_table_rejects_mostly_repeated_times():
    with raises_code(DataError, "time.mostly_repeated", repeat_count=10):
        build_from({"t": np.repeat(range(10), 2)}, **TIME)


@pytest.mark.parametrize(
    ("n", "minutes", "expected_step"), [(3, 15, "15m"), (100, 15, "15m"), (100, 120, "2h")]
)
def test_build_table_rejects_other_time_step(n, minutes, expected_step):
    time_base = build_from({"t": hours(50)}, **TIME).time_base
    with raises_code(DataError, "time.step_mismatch", step=expected_step, expected_step="1h"):
        build_from({"t": hours(n, step=timedelta(minutes=minutes))}, time_base, **TIME)


def test_build_table_finds_gaps_independently_of_later_rows():
    times = np.cumsum(np.random.default_rng(0).exponential(1, 2000) + 200 * (np.arange(2000) == 9))
    full_table = build_from({"t": times}, max_gap="10", **TIME)
    for n in (1, 2, 5, 11, 100):
        part = build_from({"t": times[:n]}, full_table.time_base, **TIME)
        assert part.ends[:-1].tolist() == full_table.ends[: n - 1].tolist()
