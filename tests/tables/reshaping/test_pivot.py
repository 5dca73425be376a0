from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import valuecast as vc
from tests.errors import raises_code
from tests.tables.fleet_logs import create_fleet, write_files
from tests.tables.logs import hours, write
from tests.tables.reshaping.reshaped import LINEAR, reshape

PIVOT = {"pivot": "tag,value"}
WIDE = create_fleet([30, 130, 12, 60]).drop("step")
LONG = WIDE.cast({"done": pl.Int8}).unpivot(index=["unit", "time"], variable_name="tag")
OPTIONS = {"episode": "unit", "time": "time", "terminated": "done", "reward": "reward"}
OPTIONS |= {"gamma": 0.9, **LINEAR}


def create_long(*rows, names=("t", "tag", "value")):
    return pl.DataFrame(rows, schema=names, orient="row", strict=False)


@pytest.fixture(scope="module")
def model():
    return vc.fit_table(LONG, **OPTIONS, **PIVOT)


def test_fit_table_gives_model_of_wide_log(model, tmp_path):
    expected = vc.fit_table(WIDE, **OPTIONS)
    model.save(tmp_path / "model.vcast")
    loaded = vc.load(tmp_path / "model.vcast")
    assert_frame_equal(loaded.predict_table(LONG), expected.predict_table(WIDE))
    assert_allclose(loaded.predict(WIDE), expected.predict(WIDE))
    assert loaded.evaluate(LONG).rmse == pytest.approx(expected.evaluate(WIDE).rmse)
    assert_allclose(loaded.learn_on(LONG)[0]["value"], expected.learn_on(WIDE)[0]["value"])
    stream = loaded.stream()
    assert_allclose([*map(stream.push, WIDE[:20].to_dicts())], expected.predict(WIDE)[:20])


@pytest.mark.parametrize("key", ["tag", "unit", "day"])
def test_predict_ignores_division_of_long_log(model, key, small_chunks, tmp_path):
    shuffled = LONG.with_columns(day=pl.col("time").dt.day()).sample(
        fraction=1, shuffle=True, seed=0
    )
    paths = write_files(tmp_path, [*shuffled.partition_by(key), shuffled[:50]], ".csv")
    assert_allclose(model.predict(paths), model.predict(LONG))
    with small_chunks(100):
        values = model.predict_table(paths).sort("unit", "time")["value"]
    assert_allclose(values, model.predict(LONG))


def test_pivot_holds_readings_but_not_rewards_or_flags():
    rows = [(1, "x", 5), (1, "r", 2), (2, "y", 7), (3, "end", 1), (4, "x", None), (5, "y", 8)]
    wide = reshape(create_long(*rows), reward="r", terminated="end", **PIVOT)
    assert wide.to_dict(as_series=False) == {
        "t": [1, 2, 3, 4, 5],
        "x": [5, 5, 5, None, None],
        "r": [2, 0, 0, 0, 0],
        "y": [None, 7, 7, 7, 8],
        "end": [None, None, 1, None, None],
    }


@pytest.mark.parametrize("seed", range(3))
def test_pivot_in_chunks_equals_reference(seed, small_chunks):
    rng = np.random.default_rng(seed)
    long = pl.DataFrame(
        {
            "unit": rng.choice(4, 1500, p=[0.8, 0.1, 0.05, 0.05]),
            "t": rng.integers(0, 900, 1500),
            "tag": rng.choice([*"xyz"], 1500, p=[0.6, 0.39, 0.01]),
            "value": rng.normal(size=1500),
        }
    ).unique(["unit", "t", "tag"], maintain_order=True)
    expected = long.pivot("tag", index=["unit", "t"]).sort("unit", "t")
    expected = expected.with_columns(pl.col(*"xyz").forward_fill().over("unit"))
    with small_chunks(100):
        assert_frame_equal(
            reshape(long, episode="unit", **PIVOT), expected, check_column_order=False
        )


def test_pivot_keeps_only_columns_that_tags_share():
    long = LONG.with_columns(
        quality=np.random.default_rng(0).choice(["good", "bad"], len(LONG)),
        symbol=pl.col("tag").str.head(1),
        site=pl.col("unit") % 2,
    )
    wide = reshape(long, episode="unit", time="time", **PIVOT)
    assert {*wide.columns} == {*WIDE.columns, "site"}


def test_pivot_reads_flag_and_reward_columns_once_for_each_time(model):
    long = WIDE.unpivot(index=["unit", "time", "done", "reward"], variable_name="tag")
    assert_allclose(vc.fit_table(long, **OPTIONS, **PIVOT).predict(long), model.predict(LONG))


def test_predict_imputes_absent_tag_and_drops_unknown_tag(model, caplog):
    later = LONG.filter(tag="x").with_columns(
        pl.col("time") + timedelta(minutes=5), tag=pl.lit("n")
    )
    values = model.predict(pl.concat([LONG.filter(pl.col("tag") != "aux"), later]))
    assert_allclose(values, model.predict(WIDE.with_columns(aux=np.nan)))
    assert {"pivot.unknown_tags", "pivot.absent_tags"} <= {r.msg.code for r in caplog.records}
    with raises_code(vc.DataError, "pivot.no_tags"):
        model.predict(later)


def test_pivot_keeps_runs_and_repeated_dst_hour_apart():
    times = pl.Series(hours(40, datetime(2024, 10, 26, 22), timedelta(minutes=10)))
    local = times.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    for t in (local.dt.replace_time_zone(None), [*range(20), *np.arange(20) + 0.5]):
        wide = pl.DataFrame({"t": t, "x": range(40), "y": range(40, 80)}, strict=False)
        assert_frame_equal(reshape(wide.unpivot(index="t", variable_name="tag"), **PIVOT), wide)


def test_fit_table_keeps_file_for_each_run_apart():
    runs = [part.drop("unit") for part in LONG.filter(tag="x").partition_by("unit")]
    model = vc.fit_table(runs, time="time", time_to_end=True, ends="terminal", **PIVOT, **LINEAR)
    assert model.verdict.n_terminated == 4


def test_fit_table_reads_decimal_commas_beside_text_tags(tmp_path):
    lines = (f"{t};x;{t % 7},125\n{t};mode;{'ab'[t % 2]}\n" for t in range(40))
    path = write(tmp_path, "t;tag;value\n0;y;0,5\n" + "".join(lines))
    model = vc.fit_table(path, time="t", signal="x", gamma=0.5, **PIVOT, **LINEAR)
    x, mode = model.inputs.columns
    assert (x.high, mode.labels) == (6.125, ["a", "b"])


def test_fit_table_suggests_pivot_for_name_that_is_a_tag():
    with pytest.raises(vc.DataError) as raised:
        vc.fit_table(LONG, episode="unit", time="time", signal="x", gamma=0.5)
    assert raised.value.code == "column.not_found"
    assert "--pivot tag,value" in raised.value.diagnostic.command_text


@pytest.mark.parametrize(
    ("rows", "options", "code"),
    [
        ([(1, "x", 1)], {"pivot": "tag"}, "pivot.invalid"),
        ([(1, "x", 1)], {"time": None}, "time.required"),
        ([(1, "x", 1)], {"pivot": "tag,other"}, "column.not_found"),
        ([(1, "x", 1), (2, " ", 1)], {}, "pivot.tag_missing"),
        ([(1, "x", 1), (2, "T", 1)], {}, "pivot.name_conflict"),
        ([(t % 3, "x", t) for t in range(6)] + [(1, "y", 1)], {}, "pivot.ambiguous_restart"),
    ],
)
def test_pivot_rejects_invalid_input(rows, options, code):
    with raises_code(vc.ValuecastError, code):
        reshape(create_long(*rows), **PIVOT | options)
