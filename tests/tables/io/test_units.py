"""Numbers with a unit, a percent sign or a currency."""

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import read_raw_table, write
from valuecast import DataError
from valuecast.tables.io.cells import is_numeric_column, parse_numbers

SETTINGS = {"gamma": 0.5, "features": "linear", "learner": "lstd"}
PLAIN = pl.DataFrame(np.random.default_rng(0).normal(0, 900, (2, 600)).round(2).T, ["x", "y"])
WITH_UNITS = PLAIN.select(x=pl.format("{} L/min", "x"), y=pl.format("${}", "y"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["506.1 L/min", "NA", "-2e3 L/min"], [506.1, np.nan, -2000]),
        ([*(f"{i} V" for i in range(10)), "NaN V"], [*range(10), np.nan]),
        (["45%", "4.5 %", "0"], [45, 4.5, 0]),
        (["$1,200.50", "-$5", "$-6", "($7.00)"], [1200.5, -5, -6, -7]),
        (["12,5 °C", "1,234 °C"], [12.5, 1.234]),
        (["1.200,50\xa0€", "1 300 €"], [1200.5, 1300]),
        (["USD 5", "USD 6.5"], [5, 6.5]),
        (["1 day", "2 days"], [1, 2]),
        (["5m3/h", "6m3/h"], [5, 6]),
        (["20.5 deg C", "21 deg C"], [20.5, 21]),
        (["1.5V", "2V"], [1.5, 2]),
    ],
)
def test_parse_numbers_strips_one_unit(cells, expected):
    raw_table = read_raw_table({"x": cells})
    assert is_numeric_column(raw_table, "x")
    np.testing.assert_array_equal(parse_numbers(raw_table, "x"), expected)


@pytest.mark.parametrize(
    "template", ["A{}", "unit {}", "SKU {}", "{}x4", "{}-B", "{} Main Street", "{0}{1}", "#{}"]
)
@pytest.mark.parametrize("count", [3, 30])
def test_is_numeric_column_rejects_identifiers(template, count):
    cells = [template.format(i, "ABC"[i % 3]) for i in range(count)]
    assert not is_numeric_column(read_raw_table({"x": cells}), "x")


@pytest.mark.parametrize("cells", [["1A", "2A"], ["5 min", "1 h"], ["2 years", "10+ years"]])
def test_is_numeric_column_rejects_few_labels_that_start_with_numbers(cells):
    assert not is_numeric_column(read_raw_table({"x": cells}), "x")


@pytest.mark.parametrize("template", ["{} mg", "{} kg", "{}", "€{}"])
@pytest.mark.parametrize("count", [1, 15])
def test_parse_numbers_rejects_mixed_units(template, count):
    others = [template.format(i + 1) for i in range(count)]
    raw_table = read_raw_table({"x": [f"{i} g" for i in range(20)] + others})
    assert is_numeric_column(raw_table, "x")
    with raises_code(DataError, "cell.mixed_units", location="The table, row 21", cell=others[0]):
        parse_numbers(raw_table, "x")


@pytest.mark.parametrize("target", [{"signal": "y"}, {"reward": "y", "ends": "cut"}])
def test_fit_table_ignores_units(target, small_chunks, tmp_path):
    expected = vc.fit_table(PLAIN, **target, **SETTINGS).predict(PLAIN)
    path = write(tmp_path, WITH_UNITS.write_csv())
    model = vc.fit_table(path, **target, **SETTINGS)
    np.testing.assert_allclose(model.predict(PLAIN), expected)
    with small_chunks():
        np.testing.assert_allclose(model.predict(path), expected)
    stream = model.stream()
    np.testing.assert_allclose([stream.push(r) for r in WITH_UNITS[:3].to_dicts()], expected[:3])


def test_model_rejects_other_unit_than_in_training(tmp_path):
    vc.fit_table(WITH_UNITS, signal="y", **SETTINGS).save(tmp_path / "model.vcast")
    model = vc.load(tmp_path / "model.vcast")
    with raises_code(DataError, "cell.mixed_units", unit="L/min", cell="5 m3/h"):
        model.predict({"x": ["5 m3/h"], "y": [1]})
    with raises_code(DataError, "cell.mixed_units", unit="L/min", cell="5 m3/h"):
        model.stream().push({"x": "5 m3/h", "y": 1})


def test_stream_rejects_change_of_unit_that_training_lacked():
    stream = vc.fit_table(PLAIN, signal="y", **SETTINGS).stream()
    stream.push({"x": "5 kg", "y": 1})
    with raises_code(DataError, "cell.mixed_units", unit="kg"):
        stream.push({"x": "5 g", "y": 1})


def test_fit_table_rejects_logs_with_different_units():
    other = WITH_UNITS.with_columns(pl.col("x").str.replace("min", "s"))
    with raises_code(DataError, "cell.mixed_units", column="x"):
        vc.fit_table([WITH_UNITS, other], signal="y", **SETTINGS)
