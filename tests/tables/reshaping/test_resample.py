from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import valuecast as vc
from tests.errors import raises_code
from tests.tables.fleet_logs import create_fleet
from tests.tables.logs import hours
from tests.tables.reshaping.reshaped import LINEAR, reshape

STEP = 2
"""The median interval between events."""


def create_events(seed, row_count=600):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "unit": np.sort(rng.choice(3, row_count, p=[0.8, 0.1, 0.1])),
            "t": np.cumsum(rng.geometric(0.35, row_count) + 60 * (rng.random(row_count) < 0.03)),
            "x": pl.Series(rng.normal(size=row_count)).set(
                pl.Series(rng.random(row_count) < 0.2), None
            ),
            "mode": rng.choice(["idle", "run"], row_count),
            "r": rng.normal(size=row_count),
        }
    )


def resample_slowly(frame, step):
    rows = []
    for part in frame.partition_by("unit"):
        first, last = (-(-t // step) * step for t in (part["t"][0], part["t"][-1]))
        for t in range(first, last + 1, step):
            past = part.filter(pl.col("t") <= t)
            inside = past.filter(pl.col("t") > t - step)
            x = inside["x"].mean() if inside["x"].count() else past["x"].drop_nulls().last()
            rows.append((t, part["unit"][0], x, past["mode"][-1], float(inside["r"].sum())))
    return pl.DataFrame(rows, schema=["t", "unit", "x", "mode", "r"], orient="row")


@pytest.mark.parametrize("step", [15, 40, 2000])
def test_resample_equals_reference_in_memory_and_in_chunks(step, small_chunks):
    frame, options = create_events(step), {"episode": "unit", "reward": "r", "every": step / STEP}
    expected = resample_slowly(frame, step)
    assert_frame_equal(reshape(frame, **options), expected)
    assert_frame_equal(reshape([frame[250:], frame[:300]], **options), expected)
    with small_chunks(50):
        assert_frame_equal(reshape(frame, **options), expected)


def test_resample_of_pivot_averages_own_readings_of_each_tag():
    frame, options = create_events(0).drop("mode"), {"episode": "unit", "reward": "r", "every": 10}
    long = frame.unpivot(index=["unit", "t"], variable_name="tag").drop_nulls()
    assert_frame_equal(reshape(long, pivot="tag,value", **options), reshape(frame, **options))


def test_model_remembers_grid_and_uses_no_later_row(tmp_path):
    frame = create_fleet([290, 60, 45])
    options = {"episode": "unit", "time": "time", "terminated": "done", "reward": "reward"}
    vc.fit_table(frame, **options, gamma=0.9, every="6h", **LINEAR).save(tmp_path / "model.vcast")
    model = vc.load(tmp_path / "model.vcast")
    table = model.predict_table(frame)
    assert (model.verdict.n_terminated, model.clock.step) == (2, 6 * 3600)
    assert len(table) == model.evaluate(frame).n_rows == len(model.learn_on(frame)[0])
    is_early = pl.col("time") <= datetime(2024, 3, 15, 12)
    assert_frame_equal(model.predict_table(frame.filter(is_early)), table.filter(is_early))
    with raises_code(vc.SettingError, "stream.resampled"):
        model.stream()


def test_resample_keeps_episodes_apart_within_an_interval():
    frame = {"t": [1, 2, 3, 4, 12], "x": [1, 3, 5, 7, 9], "end": [0, 1, 0, 0, 0]}
    assert reshape(frame, terminated="end", every=10).rows() == [
        (10, 2, True),
        (10, 6, False),
        (20, 9, False),
    ]


def test_fit_table_does_not_fill_or_join_across_max_gap():
    frame = {"t": np.r_[0:40, 10**9 : 10**9 + 40] / 2 - 5, "x": np.arange(80) % 7}
    options = {"time": "t", "time_to_end": True, "ends": "terminal", "gamma": 0.9, **LINEAR}
    model = vc.fit_table(frame, every=2, max_gap=5, **options)
    assert (model.verdict.n_rows, model.verdict.n_terminated) == (42, 1)
    with raises_code(vc.DataError, "every.grid_too_large"):
        vc.fit_table(frame, every=2, **options)


def test_resample_leaves_sentinels_out_of_means():
    x = np.linspace(20, 21, 60)
    resampled = reshape({"t": np.arange(60) + 1, "x": np.where(x == x[7], -999, x)}, every=3)
    assert resampled["x"][2] == pytest.approx((x[6] + x[8]) / 2)


def test_resample_weights_readings_logged_on_change_by_time():
    minutes = np.flatnonzero(np.arange(3000) % 60 <= 10)
    watts = np.where(minutes % 60 < 10, 1800 + minutes % 2, 0)
    assert_allclose(reshape({"t": minutes + 30, "x": watts}, every=60)["x"][1:], 300, atol=1)


def test_resample_extends_silent_episodes_to_end_of_log():
    frame, options = create_events(1), {"episode": "unit", "reward": "r", "every": 50}
    resampled = reshape(frame, ends="cut", **options)
    assert resampled.group_by("unit").agg(pl.max("t"))["t"].n_unique() == 1
    assert resampled["r"].sum() == pytest.approx(frame["r"].sum())


@pytest.mark.parametrize(
    ("times", "every", "expected"),
    [
        (["2024-01-15", "2024-03-01"], "1mo", ["2024-02-01", "2024-03-01"]),
        (["Jan 2024", "May 2024"], "3mo", ["2024-01-01", "2024-04-01", "2024-07-01"]),
        (["2024-01-03", "2024-01-09"], "1w", ["2024-01-08", "2024-01-15"]),
        (
            ["2024-01-01 00:00:00.3", "2024-01-01 00:00:00.31"],
            "100ms",
            ["00:00:00.300", "00:00:00.400"],
        ),
        (
            ["2024-03-30 23:30+01:00", "2024-03-31 23:30+02:00"],
            "1d",
            ["31 00:00:00+01:00", "01 00:00:00+02:00"],
        ),
        (
            ["2024-10-27 02:30+02:00", "2024-10-27 02:30+01:00"],
            "1h",
            ["03:00:00+02:00", "03:00:00+01:00"],
        ),
        ([timedelta(seconds=5), timedelta(seconds=61)], timedelta(minutes=1), ["60", "120"]),
        ([0.3, 0.5], 0.5, ["0.3", "0.4", "0.5"]),
    ],
)
def test_resample_aligns_grid(times, every, expected):
    grid = reshape({"t": times, "x": [1, 2]}, every=every)["t"]
    assert [str(t)[-len(e) :] for t, e in zip(grid, expected, strict=True)] == expected


def test_model_reads_time_columns_in_order_of_training():
    times = pl.Series(hours(200, datetime(2024, 3, 10)))
    frame = pl.DataFrame({"d": times.dt.strftime("%d/%m/%Y"), "h": times.dt.strftime("%R")})
    frame = frame.with_columns(x=np.sin(np.arange(200)))
    model = vc.fit_table(frame, time="d,h", signal="x", horizon="6h", every="2h", **LINEAR)
    assert model.predict_table(frame[:3])["d,h"].to_list()[-1] == "2024-03-10 02:00:00"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"every": "0h"}, "every.invalid"),
        ({"every": "soon"}, "every.invalid"),
        ({"every": "1h"}, "every.unit_mismatch"),
        ({"every": 1, "time": None}, "time.required"),
        ({"every": 1, "stop": "x", "episode": "x"}, "every.with_stop"),
    ],
)
def test_resample_rejects_invalid_options(options, code):
    with raises_code(vc.SettingError, code):
        reshape({"t": [1, 2], "x": [1, 2]}, **options)


def test_predict_as_of_uses_only_rows_up_to_then():
    frame = create_fleet([90, 60, 45]).select("unit", "time", "x", "aux")
    long, time = frame.unpivot(index=["unit", "time"]).drop_nulls(), datetime(2024, 3, 15, 6)
    options = {"episode": "unit", "time": "time", "signal": "x", "horizon": "12h", **LINEAR}
    model = vc.fit_table(long, pivot="variable,value", every="3h", **options)
    expected = model.predict_table(long.filter(pl.col("time") <= time)).filter(time=time)
    assert_allclose(model.predict_table(long, as_of=time).sort("unit")["value"], expected["value"])
