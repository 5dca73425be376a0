"""Column types of Parquet, Arrow, pandas, JSON and xlsx."""

import io
import json
import os
import uuid
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import read_raw_table, write
from valuecast import DataError
from valuecast.tables.episodes.time_zones import parse_utc_offsets
from valuecast.tables.io.cells import parse_labels, parse_numbers
from valuecast.tables.io.times import parse_times

ID = uuid.UUID(int=2**127 + 5)


@pytest.fixture(params=["Parquet", "Arrow"])
def read_array(request, tmp_path):
    def read_column(array):
        pq.write_table(
            table := pa.table({"y": range(len(array)), "x": array}), path := tmp_path / "log"
        )
        return read_raw_table(path if request.param == "Parquet" else table)

    return read_column


@pytest.fixture(params=["JSON", "JSON Lines"])
def read_values(request, tmp_path):
    def read_records(values):
        records = [{"x": value, "y": 1} for value in values]
        lines = "\n".join(map(json.dumps, records))
        return read_raw_table(
            write(tmp_path, json.dumps(records) if request.param == "JSON" else lines)
        )

    return read_records


def read_workbook_column(directory, cells, number_format="General"):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column(1, 1, ["y", *range(len(cells))])
        sheet.write_column(1, 2, ["x", *cells], book.add_format({"num_format": number_format}))
    return read_raw_table(write(directory, buffer.getvalue()))


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (
            pa.array([[("a", 1.0)], [("b", 2.0)], None], pa.map_(pa.string(), pa.float64())),
            {"x.a": [1, None, None], "x.b": [None, 2, None]},
        ),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2)), {"x[0]": [1, 0], "x[1]": [0, 1]}),
        (pa.array(["{}"], pa.json_()), {"x": ["{}"]}),
        (pa.array(pd.interval_range(0, 1)), {"x.left": [0], "x.right": [1]}),
        (pa.array(pd.PeriodIndex(["2020Q2", None], freq="Q")), {"x": [datetime(2020, 4, 1), None]}),
        (pa.array(pd.PeriodIndex(["2024-03-13"], freq="W")), {"x": [datetime(2024, 3, 11)]}),
        (pa.array([ID.bytes], pa.uuid()), {"x": [str(ID)]}),
        (pa.array([b"pump", b"\xff", None]), {"x": ["pump", "0xff", None]}),
    ],
    ids=["map", "tensor", "json", "interval", "quarter", "week", "uuid", "binary"],
)
def test_read_raw_tables_converts_arrow_type(array, expected, read_array):
    assert read_array(array).cells.drop("y").to_dict(as_series=False) == expected


@pytest.mark.parametrize(("zone", "offset"), [("+05:30", 19800), ("-03:30", -12600)])
def test_parse_times_supports_offset_zone(zone, offset, read_array):
    raw_table = read_array(pa.array([1_700_000_000_500], pa.timestamp("ms", zone)))
    assert parse_times(raw_table, ["x"]).values.tolist() == [1_700_000_000.5]
    assert parse_utc_offsets(raw_table, "x").tolist() == [offset]
    assert "POLARS_IGNORE_TIMEZONE_PARSE_ERROR" not in os.environ


def test_read_raw_tables_rejects_unknown_zone(read_array):
    with raises_code(DataError, "time.unknown_zone", column="x", zone="Mars/Gale"):
        read_array(pa.array([0], pa.timestamp("us", "Mars/Gale")))


@pytest.mark.parametrize("is_nested", [False, True])
def test_read_raw_tables_names_decimal256_column(is_nested, read_array):
    array = pa.array([Decimal("1.25")], pa.decimal256(50, 2))
    with raises_code(DataError, "column.unreadable", column="x"):
        read_array(pa.ListArray.from_arrays([0, 1], array) if is_nested else array)


def test_read_raw_tables_converts_arrow_extension_in_pandas():
    frame = pa.table({"x": pa.array([ID.bytes], pa.uuid())}).to_pandas(types_mapper=pd.ArrowDtype)
    assert parse_labels(read_raw_table(frame), "x").to_list() == [str(ID)]


@pytest.mark.parametrize("cell", [ID, ID.bytes])
@pytest.mark.parametrize("build_table", [dict, pd.DataFrame, pl.DataFrame])
def test_parse_labels_formats_uuid_in_any_table(cell, build_table):
    assert parse_labels(read_raw_table(build_table({"x": [cell, None]})), "x").to_list() == [
        str(ID),
        None,
    ]


@pytest.mark.parametrize(("cell", "expected"), [(float("nan"), np.nan), (True, 1), ("?", np.nan)])
def test_parse_numbers_converts_non_float_json_value(cell, expected, read_values):
    raw_table = read_values([2.5e-12, cell, 3])
    np.testing.assert_array_equal(parse_numbers(raw_table, "x"), [2.5e-12, expected, 3])


def test_read_json_flattens_containers_with_nan(read_values):
    raw_table = read_values([None, {"a": [1.5, float("nan")]}, {"b": True}])
    expected = {"x.a[0]": [None, 1.5, None], "x.a[1]": [None] * 3, "x.b": [None, None, True]}
    assert raw_table.cells.drop("y").to_dict(as_series=False) == expected


@pytest.mark.parametrize(("cell", "kind"), [([1, 2], "a list"), ({"a": 1}, "a record")])
def test_read_json_locates_container_among_numbers(cell, kind, read_values):
    with raises_code(DataError, "json.mixed_types", column="x", kind=kind) as raised:
        read_values([0.5, cell, 1.5])
    assert raised.value.parameters["location"] in ("line 2", "row 2")


def test_parse_numbers_converts_boolean_among_pandas_objects():
    assert parse_numbers(read_raw_table(pd.DataFrame({"x": [2.5, True]})), "x").tolist() == [2.5, 1]


def test_read_workbook_keeps_precision_beside_text(tmp_path):
    raw_table = read_workbook_column(tmp_path, [2.468e-9, "?", 2e-10, 1.849])
    np.testing.assert_array_equal(parse_numbers(raw_table, "x"), [2.468e-9, np.nan, 2e-10, 1.849])


def test_read_workbook_keeps_text_that_resembles_number(tmp_path):
    raw_table = read_workbook_column(tmp_path, ["007", 7, "a"])
    assert parse_labels(raw_table, "x").to_list() == ["007", "7", "a"]


@pytest.mark.parametrize(("cell", "expected"), [(2, 172_800), ("?", np.nan)])
def test_read_workbook_converts_durations_to_seconds(cell, expected, tmp_path):
    raw_table = read_workbook_column(tmp_path, [1 / 24, 1.5, cell], "[h]:mm:ss")
    np.testing.assert_array_equal(parse_numbers(raw_table, "x"), [3600, 129_600, expected])
    assert parse_times(raw_table.select_rows(slice(2)), ["x"]).is_elapsed


def test_parse_times_adds_duration_to_date():
    raw_table = read_raw_table(
        pd.DataFrame({"day": ["1970-01-02"], "clock": [pd.Timedelta(seconds=1200)]})
    )
    assert parse_times(raw_table, ["day", "clock"]).values.tolist() == [87_600]


@pytest.mark.parametrize("build_table", [pd.DataFrame, pl.DataFrame])
def test_released_model_matches_labels_of_bytes(build_table, tmp_path):
    """Release 0.1.0 fitted it with gamma 0 to rewards 0, 1 and 2 for these cells of pandas."""
    vc.load(Path(__file__).with_name("bytes-labels-0.1.0.vcast")).save(path := tmp_path / "model")
    values = vc.load(path).predict(build_table({"mode": [b"a", b"", b"\xff"]}))
    np.testing.assert_allclose(values, [0, 1, 2], atol=0.01)
