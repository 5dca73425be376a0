"""A number's value does not depend on the block, or the format, that holds it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.errors import raises_code
from tests.tables.logs import read_raw_table, write
from valuecast import DataError
from valuecast.tables.io import ReadOptions, open_sources, sizes
from valuecast.tables.io.cells import parse_labels, parse_numbers

ROWS = "1,849;0,26\n" * 1000


def read_blocks(path, **read_options):
    """Column y of each block, converted separately as in a large log."""
    raw_tables = [*open_sources(path, ReadOptions(**read_options))[0]]
    assert len(raw_tables) > 2
    return np.concatenate([parse_numbers(raw_table, "y") for raw_table in raw_tables])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 3000)


@pytest.mark.parametrize("decimal", [None, "comma"])
@pytest.mark.parametrize("index", [0, 200, 500, 1000])
def test_parse_numbers_ignores_block_of_missing_value(index, decimal, small_blocks, tmp_path):
    path = write(tmp_path, f"y;x\n{ROWS[: 11 * index]}NA;0,26\n{ROWS[11 * index :]}")
    expected = np.insert(np.full(1000, 1.849), index, np.nan)
    raw_table = read_raw_table(path, decimal=decimal)
    np.testing.assert_array_equal(parse_numbers(raw_table, "y"), expected)
    np.testing.assert_array_equal(parse_numbers(raw_table, "x"), 0.26)
    np.testing.assert_array_equal(read_blocks(path, decimal=decimal), expected)


@pytest.mark.parametrize("separator", ";\t,")
def test_parse_numbers_applies_mark_of_first_block_to_later_blocks(
    separator, small_blocks, tmp_path
):
    text = 'y;x\n"1.000,5";1\n' + "1.004;1\n" * 2000
    path = write(tmp_path, text.replace(";", separator))
    np.testing.assert_array_equal(read_blocks(path, usual_decimal="point")[1:], 1004)


def test_parse_numbers_uses_mark_of_last_block_or_raises(small_blocks, tmp_path):
    path = write(tmp_path, "y\tx\n" + "1.004\t1\n" * 2000 + "1.000,5\t1\n")
    assert parse_numbers(read_raw_table(path), "y")[0] == 1004
    with raises_code(DataError, "decimal.ambiguous", column="y"):
        read_blocks(path)


def test_parse_numbers_rejects_mark_that_contradicts_earlier_block(small_blocks, tmp_path):
    path = write(tmp_path, "y,x\n" + "1.004,1\n" * 2000 + '"1.000,5",1\n')
    for parse_column in (read_blocks, lambda path: parse_numbers(read_raw_table(path), "y")):
        with raises_code(DataError, "cell.not_number", location=f"{path}, line 2002") as raised:
            parse_column(path)
        assert "pass decimal='comma'" in str(raised.value)


@pytest.mark.parametrize("separator", "\t;| ,")
def test_parse_numbers_rejects_ambiguous_thousands_separator(separator, tmp_path):
    path = write(tmp_path, "y;x\n997;1\n1.004;2\n1.012;3\n".replace(";", separator))
    with raises_code(
        DataError, "decimal.ambiguous", location=f"{path}, line 3", column="y", cell="1.004"
    ):
        parse_numbers(read_raw_table(path), "y")
    assert parse_numbers(read_raw_table(path, decimal="comma"), "y").tolist() == [997, 1004, 1012]
    assert parse_numbers(read_raw_table(path, decimal="point"), "y").tolist() == [997, 1.004, 1.012]


def test_parse_numbers_applies_mark_across_parquet_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "CHUNK_CELLS", 80)
    monkeypatch.setattr(sizes, "MIN_CHUNK_ROWS", 1)
    pl.DataFrame({"y": ["0,5"] + ["1.004"] * 40}).write_parquet(path := tmp_path / "log")
    np.testing.assert_array_equal(read_blocks(path)[1:], 1004)


@pytest.mark.parametrize("source_kind", ["dict", "pandas", "JSON"])
def test_parse_numbers_keeps_typed_number_beside_decimal_commas(source_kind, tmp_path):
    table = {"y": [1.849, "?"], "x": ["0,26", "0,5"]}
    frame = pd.DataFrame(table)
    path = write(tmp_path, json.dumps(frame.to_dict("records")))
    raw_table = read_raw_table({"dict": table, "pandas": frame, "JSON": path}[source_kind])
    np.testing.assert_array_equal(parse_numbers(raw_table, "y"), [1.849, np.nan])
    assert parse_labels(raw_table, "y").to_list() == ["1.849", "?"]


@pytest.mark.parametrize("first_cell", ["NA", "n.a.", "1e3", "12"])
def test_assign_decimal_marks_searches_numeric_column_beyond_head(first_cell):
    raw_table = read_raw_table({"y": [first_cell] * 1500 + ["0,5", "1.004"]}, missing=("n.a.",))
    assert parse_numbers(raw_table, "y")[-2:].tolist() == [0.5, 1004]


@pytest.mark.parametrize("first_cell", ["idle", "2024-01-31 10:00:00"])
def test_assign_decimal_marks_searches_only_head_of_labels_and_dates(first_cell):
    assert not read_raw_table({"y": [first_cell] * 1500 + ["0,5"]}).decimal_marks


@pytest.mark.parametrize("separator", "| ,")
def test_parse_numbers_reads_three_decimals_outside_spreadsheet_exports(separator, tmp_path):
    path = write(tmp_path, "y;x\n1.637;15.212\n2.004;12.500\n".replace(";", separator))
    assert parse_numbers(read_raw_table(path), "y").tolist() == [1.637, 2.004]


def test_parse_numbers_names_other_word_among_flags(tmp_path):
    path = write(tmp_path, "y,x\noff,1\non,2\nstandby,3\n")
    with raises_code(DataError, "cell.not_number", location=f"{path}, line 4", cell="standby"):
        parse_numbers(read_raw_table(path), "y")
