"""How rows are divided among files, and the order of the files, changes no value."""

from contextlib import nullcontext
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.fleet_logs import create_fleet, write_files
from tests.tables.logs import engines, hours, write
from valuecast.tables.episodes.dataset import load_sources, order_episodes
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.fit import prepare_training
from valuecast.tables.inspection import inspect_table
from valuecast.tables.io import ReadOptions, open_sources

FLEET = engines()[0].with_columns(
    day=datetime(2024, 1, 1) + pl.duration(days=pl.col("cycle") + 5 * pl.col("unit"))
)
MONTHS = FLEET.with_columns(month=pl.col("day").dt.month()).partition_by("month", include_key=False)
LIFE = {"time_to_end": True, "episode": "unit", "time": "day", "ends": "terminal", "state": "wear"}


def count_episodes(files, **changes):
    return prepare_training(files, **LIFE | changes).statistics.counts.episode_count


@pytest.mark.parametrize("files", [MONTHS, MONTHS[::-1]])
def test_fit_table_joins_monthly_files(files):
    single, monthly = vc.fit_table(FLEET, **LIFE), vc.fit_table(files, **LIFE)
    assert monthly.verdict == single.verdict
    np.testing.assert_array_equal(monthly.predict(files), single.predict(pl.concat(files)))


def test_order_episodes_joins_by_counter():
    assert count_episodes(MONTHS, time="cycle") == 6


def list_episodes(files, time_base=None, **options):
    """For each episode, the column `x` and the end."""
    raw = load_sources(open_sources(files, ReadOptions()))
    episodes, values = [], []
    for chunk in order_episodes(raw, EpisodeOptions(**options), time_base).get_chunks(time_base):
        rows = zip(chunk.parse_numbers("x"), chunk.is_last, chunk.ends, strict=True)
        for x, is_last, end in [*rows][int(chunk.resumes) :]:
            values.append(x)
            if is_last:
                episodes.append((values, end))
                values = []
    return episodes


def split_randomly(frame, rng):
    """Files of consecutive or scattered rows, which may overlap, in random order."""
    frame = frame.sort(rng.choice(["unit", "time", "x"]), maintain_order=True)
    stops = np.sort(rng.choice(np.arange(1, len(frame)), rng.choice([1, 4, 30]), replace=False))
    overlap = rng.choice([0, 1, 20])
    bounds = zip([0, *stops], [*stops + overlap, len(frame)], strict=True)
    files = [frame[int(start) : int(stop)] for start, stop in bounds]
    return [files[index] for index in rng.permutation(len(files))]


@pytest.mark.parametrize("seed", range(12))
def test_order_episodes_ignores_division_among_files(seed, small_chunks):
    rng = np.random.default_rng(seed)
    frame = create_fleet(rng.permutation([30, 330, 1, 12, 99, 2, 60]))
    options = {"episode": ("unit",), "time": (["time", "step"][seed % 2],), "terminated": "done"}
    files, expected = split_randomly(frame, rng), list_episodes(frame, **options)
    assert list_episodes(files, **options) == expected
    with small_chunks(100):
        assert sorted(list_episodes(files, **options)) == sorted(expected)


@pytest.mark.parametrize("seed", range(3))
def test_fit_table_and_predict_ignore_division_among_files(seed, small_chunks, tmp_path):
    frame = create_fleet([30, 130, 12, 60, 45, 20]).with_row_index()
    options = {"episode": "unit", "time": "time", "terminated": "done", "state": "x,aux,mode"}
    options |= {"reward": "reward", "gamma": 0.9, "features": "linear", "learner": "lstd"}
    files = split_randomly(frame, np.random.default_rng(seed))
    paths, model = write_files(tmp_path, files, ".csv"), vc.fit_table(frame, **options)
    expected = model.predict(frame)[pl.concat(files)["index"]]
    np.testing.assert_allclose(vc.fit_table(paths, **options).predict(paths), expected)
    assert model.evaluate(paths).rmse == pytest.approx(model.evaluate(frame).rmse)
    with small_chunks(100):
        np.testing.assert_allclose(model.predict(paths), expected)


def test_order_episodes_joins_files_of_one_row():
    frame, options = create_fleet([9, 7]), {"episode": ("unit",), "time": ("time",)}
    files = [*frame.reverse().iter_slices(1)]
    assert list_episodes(files, **options) == list_episodes(frame, **options)


@pytest.mark.parametrize("time", ["time", "step"])
@pytest.mark.parametrize("is_large", [False, True])
def test_order_episodes_keeps_reused_names_apart(time, is_large, small_chunks):
    first, second = create_fleet([30, 1, 50, 150]), create_fleet([20, 9, 2, 110, 5], seed=1)
    options = {"episode": ("unit",), "time": (time,), "ends": "terminal"}
    expected = sorted(list_episodes(first, **options) + list_episodes(second, **options))
    with small_chunks(100) if is_large else nullcontext():
        assert sorted(list_episodes([first, second], **options)) == expected
    assert sorted(list_episodes([first, second[:40], second[40:]], **options)) == expected


def test_order_episodes_applies_flag_at_stop_shared_by_files():
    frame = create_fleet([9, 7]).with_columns(stop=20, done=pl.col("unit") == 0)
    options = {"episode": ("unit",), "time": ("step",), "terminated": "done", "stop": "stop"}
    assert list_episodes(frame.partition_by("step"), **options) == list_episodes(frame, **options)


def test_order_episodes_joins_events_that_share_times():
    times = np.repeat(range(20), [2, 2, 2, 1, 1, 1, 1, 2, 1, 1] * 2)
    frame = pl.DataFrame({"e": 0, "t": times, "x": times}).with_row_index()
    options = {"episode": ("e",), "time": ("t",), "spacing": "irregular"}
    assert list_episodes([frame[1::2], frame[::2]], **options) == list_episodes(frame, **options)


def test_order_episodes_keeps_repeats_within_a_file():
    first, second = {"e": [0] * 7, "t": [1, 2, 3, 4, 5, 6, 6]}, {"e": [0] * 3, "t": [6, 6, 7]}
    files = [file | {"x": file["t"]} for file in (first, second)]
    ((values, _),) = list_episodes(files, episode=("e",), time=("t",))
    assert values == [1, 2, 3, 4, 5, 6, 6, 7]


def test_order_episodes_keeps_repeated_dst_hour():
    times = pl.Series(hours(60, datetime(2024, 10, 26, 18), timedelta(minutes=10)))
    local = times.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    frame = pl.DataFrame({"e": 0, "t": local.dt.strftime("%F %R"), "x": range(60)})
    ((values, _),) = list_episodes([frame[20:], frame[:20]], episode=("e",), time=("t",))
    assert values == [*range(60)]


def test_order_episodes_keeps_flagged_episodes_apart():
    is_last = pl.col("day") == pl.col("day").max().over("unit")
    flagged = [month.with_columns(cut=is_last) for month in MONTHS]
    parts = sum(month["unit"].n_unique() for month in MONTHS)
    assert count_episodes(flagged, truncated="cut", gamma=0.9) == parts


@pytest.mark.parametrize("is_large", [False, True])
def test_order_episodes_joins_unnamed_files_only_if_dates_follow(is_large, small_chunks):
    frame = create_fleet([290])
    parts = [frame[200:], frame[:100], frame[100:201]]
    with small_chunks(100) if is_large else nullcontext():
        assert list_episodes(parts, time=("time",)) == [(frame["x"].to_list(), 2)]
        assert len(list_episodes(parts, time=("step",))) == 3
        assert len(list_episodes(parts, time=("time",), ends="terminal")) == 3
        assert len(list_episodes([frame[:100], frame[105:]], time=("time",))) == 2
        assert len(list_episodes([frame, create_fleet([99], seed=1)], time=("time",))) == 2


def test_order_episodes_without_merging_joins_only_consecutive_files():
    frame, time_base = create_fleet([80]), TimeBase(1, 1, 1, False, None, max_gap=10)
    options = {"episode": ("unit",), "time": ("step",), "merges_files": False}
    assert len(list_episodes([frame[40:], frame[:40]], time_base, **options)) == 1
    assert len(list_episodes([frame[60:], frame[:40]], time_base, **options)) == 2
    assert len(list_episodes([frame[30:], frame[:40]], time_base, **options)) == 2


def test_order_episodes_parses_each_file_in_its_own_format(tmp_path):
    texts = ["e,t,x\na,2024-01-13,1.5\n", "e;t;x\na;14.01.2024;2,5\n", "x,T,e\nNA,2024-01-15,a\n"]
    paths = [write(tmp_path, text, f"{index}.csv") for index, text in enumerate(texts)]
    ((values, _),) = list_episodes(paths, episode=("e",), time=("t",))
    np.testing.assert_array_equal(values, [1.5, 2.5, np.nan])


def test_order_episodes_locates_invalid_cell_in_its_file(tmp_path):
    texts = ["e,t,x\na,1,1\na,2,2\n", "e,t,x\na,3,3\na,4,oops\n"]
    paths = [write(tmp_path, text, f"{index}.csv") for index, text in enumerate(texts)]
    with raises_code(vc.DataError, "cell.not_number", location=f"{paths[1]}, line 3"):
        list_episodes(paths, episode=("e",), time=("t",))


def test_order_episodes_rejects_flag_on_every_row_of_daily_files():
    files = [{"e": ["a"], "t": [day], "f": [1], "x": [day]} for day in range(5)]
    with raises_code(vc.DataError, "terminated.on_every_row", location="Table 1, row 1"):
        list_episodes(files, episode=("e",), time=("t",), terminated="f")


def test_inspect_table_shows_time_span_of_all_files():
    inspection = inspect_table(MONTHS[::-1])
    (day,) = (column for column in inspection.columns if column.name == "day")
    assert (inspection.n_episodes, day.values) == (
        6,
        f"{FLEET['day'].min()} to {FLEET['day'].max()}",
    )
