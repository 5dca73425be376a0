import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.tables.logs import PUMP, engines, pumps
from valuecast.tables.columns.sentinels import find_sentinels
from valuecast.tables.fit import prepare_training

RNG = np.random.default_rng(0)
ENGINES, REMAINING_ROWS = engines()
TIME_TO_END = {"time_to_end": True, "episode": "unit", "ends": "terminal"}
LINEAR = {"features": "linear"}
SIGNAL = {"signal": "y", "time": "date", "horizon": "5h", **LINEAR}


def create_heater_log(on_power):
    rng, is_on = np.random.default_rng(0), np.arange(400) // 50 % 2 == 1
    return pl.DataFrame({"power": np.where(is_on, on_power, rng.normal(5, 0.1, 400))})


def replace_cells(log, value, names=("flow", "Größe", "count")):
    is_replaced = pl.Series(np.arange(len(log)) % 10 == 4)
    return log.with_columns(pl.when(is_replaced).then(value).otherwise(n).alias(n) for n in names)


@pytest.fixture(scope="module")
def model():
    return vc.fit_table(pumps(), **PUMP)


@pytest.mark.parametrize(
    ("readings", "candidate", "is_sentinel"),
    [
        (RNG.normal(20, 5, 500), -200, True),
        (RNG.integers(2, 1500, 500), -200, True),
        (RNG.normal(0, 300, 500), -9999, True),
        (RNG.normal(20, 5, 500), 999.9, True),
        (RNG.normal(20, 5, 500), 9.97e36, True),
        ([0, 1], -999, True),
        (RNG.integers(14600, 14800, 500), -1, True),
        (RNG.uniform(-5, 3000, 500), -999, True),
        (RNG.uniform(0, 360, 500), 999, True),
        (RNG.uniform(0, 900, 500), 999, False),
        (RNG.normal(0, 100, 500), -200, False),
        (RNG.integers(0, 999, 500), 999, False),
        (range(-190, 200, 10), -200, False),
        ([0, 100, 200], -100, False),
        ([0, 1], -1, False),
        (range(256), -1, False),
        (RNG.normal(20, 5, 500), -187.3, False),
        *((RNG.normal(20, 1, 500), sentinel, True) for sentinel in (-273.15, 65535, 1e20)),
        *(
            (RNG.normal(5, 0.1, 500), reading, False)
            for reading in (1500, 255, -100, -40, -500, -1000, 99.9, 4095, 1e6)
        ),
        (range(240), 255, False),
    ],
)
def test_find_sentinels_requires_conventional_value_far_from_readings(
    readings, candidate, is_sentinel
):
    values = np.append(np.array(readings, float), [candidate] * 30)
    assert find_sentinels({"x": values}, ())["x"] == [candidate] * is_sentinel


@pytest.mark.parametrize(
    ("outliers", "real", "expected"),
    [
        ([3e6], (), [3e6]),
        ([-3e6], (), [-3e6]),
        ([3e6, -9999], (), [-9999, 3e6]),
        ([3e6, 100, -2e6, 100, 5e6], (), [-2e6, 3e6, 5e6]),
        ([3e6], [3e6], []),
        ([0], (), []),
        ([3e6, 100, 3e6], (), []),
        ([1499.7, 100, 1500.2], (), []),
        ([3000, 5000, 4000], (), []),
    ],
)
def test_find_sentinels_includes_only_spikes_that_never_recur(outliers, real, expected):
    values = np.append(np.linspace(100, 100.5, 500), outliers)
    assert find_sentinels({"x": values}, real)["x"] == expected


def test_find_sentinels_shares_sentinel_only_where_it_is_far():
    columns = {
        "faulty": np.append(np.linspace(10, 30, 100), -200),
        "intact": np.linspace(2, 1500, 100),
        "set_points": np.array([-200.0, -100, 0, 100]),
    }
    assert find_sentinels(columns, ()) == {"faulty": [-200], "intact": [-200], "set_points": []}


@pytest.mark.parametrize("on_power", [1500, 255, -100])
def test_fit_table_learns_recurring_reading(on_power, caplog):
    log = create_heater_log(on_power)
    averages = vc.fit_table(log, signal="power", gamma=0.5).predict_table(log)["average"]
    assert averages[55:90].mean() == pytest.approx(on_power, rel=0.1)
    assert f"Kept {on_power} as a reading" in caplog.text


def test_prepare_training_omits_notice_for_declared_reading(caplog):
    prepare_training(create_heater_log(1500), signal="power", gamma=0.5, real=1500)
    assert not caplog.messages


@pytest.mark.parametrize("method", [{}, {"features": "linear"}, {"features": "tiles"}])
@pytest.mark.parametrize("name", ["x", "y"])
def test_fit_table_tolerates_spikes(name, method):
    x = np.random.default_rng(0).normal(size=600)
    clean = pl.DataFrame({"x": x, "y": 3 * np.roll(x, 1)})
    spiked = clean.with_columns(clean[name].scatter([100, 300], [123_456, 234_567]))
    before, after = (
        vc.fit_table(log, signal="y", gamma=0, **method).evaluate(clean).rmse
        for log in (clean, spiked)
    )
    assert after < before + 0.2


def test_verdict_imputes_sentinel_that_first_occurs_in_holdout():
    is_faulty = pl.int_range(pl.len()).is_in([160, 165])
    with_sentinel, with_null = (
        vc.fit_table(
            pumps().with_columns(flow=pl.when(is_faulty).then(value).otherwise("flow")),
            **PUMP | {"horizon": "2h"},
        )
        for value in (-9999, None)
    )
    assert with_sentinel.verdict.rmse == pytest.approx(with_null.verdict.rmse)


def test_fit_table_treats_sentinel_as_missing_value():
    with_sentinel, empty = replace_cells(pumps(), -200), replace_cells(pumps(), None)
    model = vc.fit_table(with_sentinel, **PUMP)
    np.testing.assert_allclose(
        model.predict(with_sentinel), vc.fit_table(empty, **PUMP).predict(empty)
    )
    assert any("-200" in notice for notice in model.verdict.notices)


@pytest.mark.parametrize("method", [{}, {"features": "linear"}])
def test_predict_is_continuous_at_values_that_training_never_imputed(method):
    model, row = vc.fit_table(pumps(), **PUMP, **method), pumps().row(0, named=True)
    for value in 255, -200, -9999, 65535:
        rows = [row | {"flow": value + offset} for offset in (-1, 0, 1)]
        below, exact, above = (model.predict(pl.DataFrame([row]))[0] for row in rows)
        assert exact == pytest.approx((below + above) / 2, abs=0.1)
        assert model.stream().push(rows[1]) == pytest.approx(exact)


def test_fit_table_applies_real_and_missing_options():
    assert (
        vc.fit_table(replace_cells(pumps(), -200), real=-200, **PUMP).inputs.columns[0].low == -200
    )
    model = vc.fit_table(replace_cells(pumps(), 7), missing=7, **PUMP)
    with_marker, empty = replace_cells(pumps(seed=1), 7), replace_cells(pumps(seed=1), None)
    np.testing.assert_array_equal(model.predict(with_marker), model.predict(empty))


def test_prepare_training_keeps_and_reports_distant_zeros(caplog):
    x = np.where(np.arange(len(ENGINES)) % 10, 1000 + ENGINES["noise"] ** 2, 0)
    assert (
        prepare_training(ENGINES.with_columns(x=x), **TIME_TO_END).schema.inputs.columns[-1].low
        == 0
    )
    assert any(m.startswith("Kept 0") and m.endswith(': "x".') for m in caplog.messages)


def test_prepare_training_imputes_isolated_spikes(caplog):
    flow = pumps()["flow"].scatter([20, 90], [4294967.29, 3e6])
    (column, *_) = prepare_training(pumps().with_columns(flow), **PUMP).schema.inputs.columns
    assert (column.codes, column.high) == ([3e6, 4294967.29], flow.filter(flow < 1e6).max())
    assert "Took 3000000 and 4294967.29 to mark" in caplog.text


def test_prepare_training_keeps_distant_set_points():
    flow = pl.when("on").then(50 + 10 * (pl.col("count") % 3)).otherwise(pl.col("Größe") / 100)
    (column, *_) = prepare_training(pumps().with_columns(flow=flow), **PUMP).schema.inputs.columns
    assert (column.codes, column.high) == ([], 70)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 10, 20, -200], []),
        ([9, 19, 49, 99, 999], []),
        ([1, 2, 3, 4, 5, 999], [999]),
        ([*np.linspace(1, 2, 50), 999_999_999], [999_999_999]),
        ([*np.linspace(1, 2, 50), -9_999_999_999], [-9_999_999_999]),
    ],
)
def test_find_sentinels_distinguishes_levels_from_sentinels(values, expected):
    assert find_sentinels({"x": np.tile(np.array(values, float), 10)}, ()) == {"x": expected}


def test_predict_reports_values_far_outside_training_range(model, caplog):
    model.predict(pumps())
    assert "far outside" not in caplog.text
    model.predict(pumps().with_columns(pl.col("count") * 1000))
    assert '"count" lies far outside its range in training' in caplog.text


@pytest.mark.parametrize(("sentinel", "outlier"), [(-8888, 20), (6553.5, 20), (-200, -500.5)])
def test_fit_table_finds_sentinel_behind_outlier(hourly, sentinel, outlier):
    hourly.loc[5, "x"] = outlier
    with_sentinel = hourly.assign(x=hourly.x.mask(hourly.index % 10 == 3, sentinel))
    model = vc.fit_table(with_sentinel, **SIGNAL)
    assert_allclose(
        model.predict(with_sentinel), model.predict(with_sentinel.replace(sentinel, np.nan))
    )
    stream = model.stream()
    assert_allclose(
        [stream.push(row) for row in with_sentinel[:9].to_dict("records")],
        model.predict(with_sentinel[:9]),
    )


@pytest.mark.parametrize("level", [0, 100])
def test_fit_table_keeps_zero_and_saturated_readings(hourly, level):
    log = hourly.assign(x=hourly.x.mask(hourly.index % 10 == 3, level))
    assert not vc.fit_table(log, **SIGNAL).inputs.columns[1].codes
