import gzip
import io

import polars as pl
import pytest
import xlsxwriter

from tests.errors import raises_code
from tests.tables.logs import pumps, read_raw_table, write, zipped
from valuecast import DataError, SettingError
from valuecast.tables.io.cells import parse_numbers

ROWS = "".join(f"{i},{i / 4}\n" for i in range(8))


@pytest.mark.parametrize(
    ("text", "columns", "first_row"),
    [
        ("1 1 0.5  \n1 2 0.7  \n", ["1", "2", "3"], [1, 1, 0.5]),
        ("Engine run\n1 1 0.5 7 8\n1 2 0.7 7 9\n", ["1", "2", "3", "4", "5"], [1, 1, 0.5, 7, 8]),
        ("Log of the north station\na b\n1 2\n3 4\n", ["a", "b"], [1, 2]),
        ("112 \n98 \n", ["1"], [112]),
        ("Oil temp\n1.5\n2.5\n", ["Oil temp"], [1.5]),
        ("OT\n1,5\n2,5\n3\n", ["OT"], [1.5]),
        ("OT\n1,5 kg\n2,5 kg\n", ["OT"], [1.5]),
        ("a b\n1,5 2,5\n3,5 4,5\n", ["a", "b"], [1.5, 2.5]),
        ("sep=;\na;b\n1;2\n", ["a", "b"], [1, 2]),
        ("s,r\n1,2\n3,4\n", ["s", "r"], [1, 2]),
        ("t,400,450\n1,2,3\n4,5,6\n", ["t", "400", "450"], [1, 2, 3]),
        ("0,1,2\n1.5,2.5,3.5\n4.5,5.5,6.5\n", ["0", "1", "2"], [1.5, 2.5, 3.5]),
        ("T,T\n1,2\n", ["T", "T (column 2)"], [1, 2]),
        ("time,flow\ns,[l/s]\n1,2\n3,4\n", ["time", "flow"], [1, 2]),
        ("Site,North\ntime,flow\n1,2\n3,4\n", ["time", "flow"], [1, 2]),
    ],
)
def test_read_delimited_detects_layout(text, columns, first_row, tmp_path):
    raw_table = read_raw_table(write(tmp_path, text))
    assert raw_table.cells.columns == columns
    assert [parse_numbers(raw_table, name)[0] for name in columns] == first_row


@pytest.mark.parametrize("first_row", ["NA,n/a,on,up", "err,n.a.,on,up"])
def test_read_delimited_keeps_first_row_without_numbers(first_row, tmp_path):
    raw_table = read_raw_table(
        write(tmp_path, f"w,x,y,z\n{first_row}\n" + ROWS.replace("\n", ",on,up\n"))
    )
    assert (raw_table.cells.columns, raw_table.row_count) == ([*"wxyz"], 9)


def test_read_delimited_reads_pattern_like_names(tmp_path):
    raw_table = read_raw_table(write(tmp_path, "*,^a.*$\n,1\n2,NA\n"))
    assert (parse_numbers(raw_table, "*")[1], parse_numbers(raw_table, "^a.*$")[0]) == (2, 1)


@pytest.mark.parametrize(
    ("text", "decimal"),
    [("a;b\n" + "1,5;2,5\n" * 600 + "1.234;2\n", None), ("a,b\n1.234,2\n1.234,3\n", "comma")],
    ids=["inferred", "specified"],
)
def test_parse_numbers_reads_point_among_decimal_commas_as_thousands(text, decimal, tmp_path):
    assert parse_numbers(read_raw_table(write(tmp_path, text), decimal=decimal), "a")[-1] == 1234


def test_parse_numbers_keeps_late_fraction(tmp_path):
    raw_table = read_raw_table(write(tmp_path, "x,reward\n" + "1,0\n" * 30_000 + "1,0.4\n"))
    assert parse_numbers(raw_table, "reward")[-1] == 0.4


@pytest.mark.parametrize("extra", ["", "\n\n", '9,"9\n"\n', '9"x,9\n'])
def test_parse_numbers_locates_typo_by_file_line(extra, tmp_path):
    text = "Title\n\nstep,Flow\n" + ROWS * 100 + extra
    path = write(tmp_path, text + "3,n.a.\n" + ROWS, "pump.csv")
    line = text.count("\n") + 1
    expected = {"location": f"{path}, line {line}", "column": "Flow", "cell": "n.a."}
    with raises_code(DataError, "cell.not_number", **expected) as raised:
        parse_numbers(read_raw_table(path), "flow")
    assert "add missing='n.a.'" in str(raised.value)
    assert "add --missing n.a." in raised.value.diagnostic.command_text
    assert len(parse_numbers(read_raw_table(path, missing=("n.a.",)), "flow")) > 800


@pytest.mark.parametrize(
    ("text", "line", "cells", "column_count"),
    [
        (f"a,b\n{ROWS}5\n{ROWS}", 10, "1 cell", 2),
        (f"a,b\n{ROWS}5,6,7\n{ROWS}", 10, "3 cells", 2),
        ("a b c\n1 2 3\n4   6\n7 8 9\n1 2 3\n", 3, "2 cells", 3),
        ("time,a\n2024-01-01,1,2\n2024-01-02,3,4\n", 2, "3 cells", 2),
        ('a,b,c\n1,2,3\n"x,y",5\n1,2,3\n1,2,3\n', 3, "2 cells", 3),
    ],
    ids=range(5),
)
def test_read_delimited_rejects_wrong_cell_count(text, line, cells, column_count, tmp_path):
    expected = {"line": line, "cells": cells, "column_count": column_count}
    with raises_code(DataError, "row.wrong_cell_count", **expected):
        read_raw_table(write(tmp_path, text))


@pytest.mark.parametrize(
    ("content", "code", "parameters"),
    [
        ("", "file.empty", {}),
        ("a,b\n", "table.no_rows", {}),
        (f'a,b\n{ROWS}5,"6\n{ROWS}', "row.malformed", {"line": 10}),
        ('{"a": 1}\n\n{"a": 2,}\n', "json.malformed", {"line": 3}),
        ('// note\n{"a": 1}\n', "json.malformed", {"line": 1}),
        (gzip.compress(ROWS.encode())[:-9], "file.read_failed", {}),
        (b"PAR1\x15 and no more", "file.read_failed", {}),
        (b"PK\x03\x04 and no more", "file.read_failed", {"reason": "File is not a zip file"}),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "file.unknown_format", {}),
        (",".join(["1.5"] * 2001), "table.too_many_columns", {"column_count": 2001}),
        (
            zipped({"a.csv": ROWS, "b.csv": ROWS}),
            "zip.not_one_file",
            {"members": '"a.csv", "b.csv"'},
        ),
        (zipped({"[Content_Types].xml": "x"}), "workbook.unreadable", {}),
    ],
    ids=range(12),
)
def test_read_raw_tables_rejects_invalid_file(content, code, parameters, tmp_path):
    path = write(tmp_path, content)
    with raises_code(DataError, code, source=str(path), **parameters):
        read_raw_table(path)


@pytest.mark.parametrize(
    ("source", "code", "parameters"),
    [
        ("no such.csv", "file.read_failed", {"reason": "No such file or directory"}),
        ([], "source.missing", {}),
        (
            3,
            "table.unreadable",
            {"cause": "give a path or a pandas, Polars or Arrow table, not a int"},
        ),
        ({"a": []}, "table.no_rows", {}),
    ],
)
def test_read_raw_tables_rejects_invalid_source(source, code, parameters):
    with raises_code(DataError, code, **parameters):
        read_raw_table(source)


@pytest.mark.parametrize(
    ("error_type", "options", "code"),
    [
        (SettingError, {"decimal": "."}, "decimal.invalid"),
        (SettingError, {"dates": "iso"}, "dates.invalid"),
        (DataError, {"encoding": "cp0"}, "encoding.invalid"),
        (DataError, {"encoding": "ascii"}, "text.undecodable"),
    ],
)
def test_read_raw_tables_rejects_invalid_option(error_type, options, code, tmp_path):
    with raises_code(error_type, code):
        read_raw_table(write(tmp_path, f"é,y\n{ROWS}"), **options)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (f"Title\na,b\n{ROWS}", "header.lines_skipped"),
        (f"a\n{ROWS}", "header.row_names"),
        (f"a,a\n{ROWS}", "header.duplicate_name"),
        (f"a,b\n{ROWS}Total,7\n", "row.totals_skipped"),
        (f"a,b\n{ROWS}8", "row.truncated_skipped"),
    ],
    ids=range(5),
)
def test_read_delimited_attaches_coded_notice(text, code, tmp_path):
    assert [notice.code for notice in read_raw_table(write(tmp_path, text)).notices] == [code]


def test_raw_table_suggests_closest_column():
    with raises_code(DataError, "column.not_found", column="flwo", hint=' Did you mean "flow"?'):
        read_raw_table(pumps())["flwo"]


def test_raw_table_prefers_exact_column_name():
    raw_table = read_raw_table({"t": [1], "T": [2]})
    assert (raw_table["t"][0], raw_table["T"][0]) == (1, 2)


def test_read_workbook_selects_sheet_and_keeps_small_numbers(tmp_path):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        pl.DataFrame({"x": [1.25e-12, 2.0]}).write_excel(book, "short")
        pl.DataFrame({"x": [1.0, 2.0, 3.0]}).write_excel(book, "long")
    path = write(tmp_path, buffer.getvalue())
    (notice,) = read_raw_table(path).notices
    assert (notice.code, notice.parameters["sheet"]) == ("sheet.longest_selected", "long")
    assert "--sheet" in notice.command_text
    assert parse_numbers(read_raw_table(path, sheet="short"), "x").tolist() == [1.25e-12, 2.0]
    with raises_code(DataError, "sheet.not_found", sheet="other"):
        read_raw_table(path, sheet="other")


@pytest.mark.parametrize("header", ["PAR1", "x^2"])
@pytest.mark.parametrize(
    "template", ["{},y\n1,2\n3,4\n", "{},y\n1,2\n\n3,4\n", '{}  "y"\n1 2\n3 4\n']
)
def test_read_raw_tables_reads_header_that_resembles_magic_number(header, template, tmp_path):
    raw_table = read_raw_table(write(tmp_path, template.format(header)))
    assert parse_numbers(raw_table, header).tolist() == [1, 3]


@pytest.mark.parametrize(("header", "encoding"), [("Množství ť", "cp1250"), ("Zündung", "cp850")])
def test_read_raw_tables_reads_numbers_in_unknown_code_page(header, encoding, tmp_path):
    raw_table = read_raw_table(write(tmp_path, f"{header},y\n{ROWS}".encode(encoding)))
    assert parse_numbers(raw_table, raw_table.cells.columns[0]).tolist() == [*range(8)]
