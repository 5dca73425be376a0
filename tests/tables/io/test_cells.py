import numpy as np
import pytest

from tests.errors import raises_code
from tests.tables.logs import read_raw_table, write
from valuecast import DataError
from valuecast.tables.io.cells import (
    is_jointly_numeric,
    is_numeric_column,
    parse_flags,
    parse_labels,
    parse_numbers,
)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" 1.5 ", "+2", "-3e2", ".5"], [1.5, 2, -300, 0.5]),
        (["1,5", "1.234,5", "1\xa0234", "1,234"], [1.5, 1234.5, 1234, 1.234]),
        (["1,234.5", "1,234", "1'234", "１２"], [1234.5, 1234, 1234, 12]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["TRUE", "no", "", "1"], [1, 0, np.nan, 1]),
        (["1", "NA", "null", "NaN", "-", "#N/A", "None"], [1, *[np.nan] * 6]),
    ],
)
def test_parse_numbers_converts_text(cells, expected):
    np.testing.assert_array_equal(parse_numbers(read_raw_table({"x": cells}), "x"), expected)


@pytest.mark.parametrize("typo", ["1.2.3", "12,5", "1O", "t", "off", "(1.5)", "1 2", "inf", "=1"])
def test_parse_numbers_rejects_typo_in_numeric_column(typo):
    raw_table = read_raw_table({"x": ["1.5", "2.5", typo, "3.5"]})
    assert is_numeric_column(raw_table, "x")
    code = "cell.not_finite" if typo == "inf" else "cell.not_number"
    with raises_code(DataError, code, location="The table, row 3", column="x", cell=typo):
        parse_numbers(raw_table, "x")


@pytest.mark.parametrize(
    "cells", [["broken"] * 50 + ["1.5", "2.5"], [f"{i}%" for i in range(20)] * 9]
)
def test_is_numeric_column_accepts_numbers_with_words_or_units(cells):
    assert is_numeric_column(read_raw_table({"x": cells}), "x")


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_parse_numbers_resolves_or_rejects_ambiguous_mark(cell, point, comma, tmp_path):
    def parse_first(other="7", **read_options):
        path = write(tmp_path, f"x;y\n{cell};{other}\n{cell};{other}\n")
        return parse_numbers(read_raw_table(path, **read_options), "x")[0]

    with raises_code(DataError, "decimal.ambiguous", column="x", cell=cell) as raised:
        parse_first()
    assert raised.value.parameters["location"].endswith("line 2")
    assert "--decimal point or --decimal comma" in raised.value.diagnostic.command_text
    assert (
        parse_first(decimal="point")
        == parse_first(other="0.5")
        == parse_first(usual_decimal="point")
        == point
    )
    assert (
        parse_first(decimal="comma")
        == parse_first(other="0,5")
        == parse_first(usual_decimal="comma")
        == comma
    )
    assert parse_first(other="0.5", usual_decimal="comma") == point


def test_parse_numbers_matches_missing_marker_numerically():
    raw_table = read_raw_table({"x": ["-200,0", "1,5", "-200"]}, missing=("-200",))
    np.testing.assert_array_equal(parse_numbers(raw_table, "x"), [np.nan, 1.5, np.nan])


def test_parse_labels_normalizes_text():
    raw_table = read_raw_table({"x": [" é ", "e\u0301", "3.0", "none", "NA", None]})
    assert parse_labels(raw_table, "x").to_list() == ["é", "é", "3", "none", None, None]


def test_parse_flags_accepts_only_true_and_false():
    assert parse_flags(read_raw_table({"x": ["True", "", "0", "y"]}), "x").tolist() == [1, 0, 0, 1]
    with raises_code(
        DataError, "cell.not_boolean", location="The table, row 2", column="x", cell="2"
    ):
        parse_flags(read_raw_table({"x": [0, 2]}), "x")


@pytest.mark.parametrize(
    "cells",
    [
        ["N", "F"],
        ["Y", "T", "N"],
        ["off", "no", "on"],
        ["0", "1", "F"],
        ["Y", "N"] * 50_000 + ["F"],
    ],
    ids=["N F", "Y T N", "off no on", "0 1 F", "rare F"],
)
def test_is_numeric_column_rejects_words_of_several_flag_pairs(cells):
    assert not is_numeric_column(read_raw_table({"x": cells}), "x")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["Y", "n", "NA"], [1, 0, np.nan]), (["F"], [0]), (["N"], [0]), (["1.0", " 0"], [1, 0])],
)
def test_parse_numbers_parses_one_flag_pair(cells, expected):
    raw_table = read_raw_table({"x": cells})
    assert is_numeric_column(raw_table, "x")
    np.testing.assert_array_equal(parse_numbers(raw_table, "x"), expected)


@pytest.mark.parametrize(
    ("parse_column", "code"),
    [(parse_numbers, "cell.not_number"), (parse_flags, "cell.not_boolean")],
)
def test_parse_numbers_and_flags_reject_letters_of_two_pairs(parse_column, code):
    with raises_code(DataError, code, column="x", cell="F"):
        parse_column(read_raw_table({"x": ["N", "N", "F"]}), "x")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("N", "F", False), ("F", "M", False), ("N", "Y", True), ("1.5", "2", True)],
)
def test_is_jointly_numeric_compares_flags_across_tables(first, second, expected):
    raw_tables = [read_raw_table({"x": [cell]}) for cell in (first, second)]
    assert is_jointly_numeric(raw_tables, "x") == expected
