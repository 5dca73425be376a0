"""Header blocks, annotations and footers, as loggers, instruments and databases write them."""

import csv
import io

import pytest
import xlsxwriter

from tests.errors import raises_code
from tests.tables.logs import read_raw_table, write
from valuecast import DataError, SettingError
from valuecast.tables.io import sizes
from valuecast.tables.io.cells import parse_numbers

TIME = "2024-01-01 00:00:00"
ANNOTATIONS = (
    "#group,false,false,false,false,true\n#datatype,string,long,dateTime:RFC3339,double,string\n"
    "#default,_result,,,,\n,result,table,_time,flow,_field\n"
)
METADATA = (
    "Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDecimal_Separator\t.\nOperator\tkim\n"
    "Date\t2024/01/01\nTime\t10:00:00.5\n***End_of_Header***\t\n\t\nChannels\t1\t\nSamples\t9\t\n"
    "Date\t2024/01/01\t\nY_Unit_Label\tVolts\t\nX_Dimension\tTime\t\nDelta_X\t1.0\t\n"
    "***End_of_Header***\t\t\nX_Value\tflow\tComment\n"
)
COMMENTS = "".join(f"# Remark {i}: provisional, subject to revision\n" for i in range(30))
LAYOUTS = {
    "station, units and processing": (
        '"TOA5","Site","CR1","12","Std.3","CPU:a","56","Hourly"\n"TIMESTAMP","RECORD","flow","T"\n'
        '"TS","RN","litres","Celsius"\n"","","Avg","Smp"\n',
        f'"{TIME}",{{i}},{{x}},"NAN"\n',
        "",
    ),
    "station as wide as the table": (
        "TOA5,Site,CR1,E12,Std.3,CPU:a,56,Hourly\nTIMESTAMP,RECORD,flow,a,b,c,d,e\n"
        "TS,RN,u1,u2,u3,u4,u5,u6\n,,Avg,Smp,Min,Max,Tot,Std\n",
        f"{TIME},{{i}},{{x}},1,2,3,4,5\n",
        "",
    ),
    "title and event columns": (
        '"Plot Title: pond"\n"#","Date Time, GMT-07:00","flow","Stopped","End Of File"\n',
        "{i},11/03/23 02:30:00 AM,{x},,\n",
        "",
    ),
    "two metadata blocks": (METADATA, "{i}.0\t{x}\n", ""),
    "metadata keys in an unused column": (METADATA, "\t{x}\n", ""),
    "names without cells": (
        "X,flow,Start,Increment,\nSequence,Volt,-1e-3,2e-6\n",
        "{i},{x},\n",
        "",
    ),
    "numbered channels": ("x-axis,1,flow\nsecond,Volt,Volt\n", "+{i}.0E-03,+1.5E+00,{x}\n", ""),
    "settings": (
        "Model,DS1\nFirmware,v2\n\nHorizontal Units,s\nRecord Length,9\nLabel,\nTIME,flow\n",
        "{i}e-3,{x}\n",
        "",
    ),
    "annotated": (ANNOTATIONS, ",,0,2024-01-01T00:00:00Z,{x},f\n", "\n"),
    "commented names and units": (
        "#YY  MM DD hh flow GST\n#yr  mo dy hr m/s  m/s\n",
        "2024 01 01 00  {x}   MM\n",
        "",
    ),
    "comments and formats": (
        COMMENTS + "agency\tsite\tdatetime\tflow\tcode\n5s\t15s\t20d\t14n\t10s\n",
        f"USGS\t0123\t{TIME}\t{{x}}\tA\n",
        "",
    ),
    "metadata table": (
        "Source,Location,City,Latitude,Longitude,Zone\nNSRDB,12,-,39.7,-105.2,-7\n"
        "Year,Month,Day,flow,,\n",
        "2024,1,1,{x},,\n",
        "",
    ),
    "declared separator": ('sep=;\n"Time";"flow"\n', f"{TIME};{{x}};\n", ""),
    "descriptions and ranges": (
        "Timestamp,flow,level\nDescription,Main inlet,Tank 2\nUnits,L/min,%\nSpan,1000,100\n",
        f"{TIME},{{x}},5\n",
        "",
    ),
    "sections": (
        "[Header]\nSite=North\nInterval=1\n[Data]\ntime;flow\n",
        "{i};{x}\n",
        "[End]\nExported by kim; 9 rows\n",
    ),
    "summaries": (
        "time,flow\n",
        f"{TIME},{{x}}\n",
        "\nMin,0\nMax,9\nStd dev,1\nRows,9\n# Done\nEnd of data\n",
    ),
    "index name below the names": (",flow,level\nstep,,\n", "{i},{x},1\n", ""),
    "metadata with as many numbers": (
        "latitude,longitude,elevation\n52.5,13.4,38\n\ntime,flow,wind\n",
        f"{TIME},{{x}},2\n",
        "",
    ),
    "wider metadata": (
        "a,b,c,d\n1,2,3,4\n\nstep,flow\n",
        "{i},{x}\n",
        "\nSamples,9\nChecksum,44\n",
    ),
    "empty corner": (
        ",flow,level\nDescriptor,Main inlet,Tank\nUnits,,m\n",
        f"{TIME},+ {{x}},2\n",
        "",
    ),
    "labels first": ("unit,flow,b\n", "A,{x},1\n", "Average,1,1\n(9 rows)\n"),
    "ruled": (" time | flow\n------+------\n", "    {i} |  {x}\n", "(9 rows)\n\n"),
}


def format_layout(name, row_count):
    header, row, footer = LAYOUTS[name]
    return header + "".join(row.format(i=i, x=i + 0.5) for i in range(row_count)) + footer


def assert_all_rows(raw_table, name, row_count):
    first_line = LAYOUTS[name][0].count("\n") + 1
    assert parse_numbers(raw_table, "flow").tolist() == [i + 0.5 for i in range(row_count)]
    assert raw_table.line_numbers.tolist() == [*range(first_line, first_line + row_count)]


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize(("row_count", "line_end"), [(12, "\n"), (600, "\r\n")])
def test_read_delimited_finds_header_and_all_rows(name, row_count, line_end, tmp_path):
    text = format_layout(name, row_count).replace("\n", line_end)
    assert_all_rows(read_raw_table(write(tmp_path, text)), name, row_count)


@pytest.mark.parametrize("name", ["station, units and processing", "two metadata blocks"])
def test_read_delimited_finds_single_row_below_header_block(name, tmp_path):
    assert_all_rows(read_raw_table(write(tmp_path, format_layout(name, 1))), name, 1)


def write_workbook(text, tmp_path):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(csv.reader(io.StringIO(text))):
            sheet.write_row(index, 0, row)
    return write(tmp_path, buffer.getvalue())


@pytest.mark.parametrize("name", [name for name in LAYOUTS if "," in LAYOUTS[name][1]])
def test_read_workbook_finds_header_and_all_rows(name, tmp_path):
    assert_all_rows(read_raw_table(write_workbook(format_layout(name, 30), tmp_path)), name, 30)


@pytest.mark.parametrize("name", ["annotated", "two metadata blocks", "comments and formats"])
def test_read_delimited_skips_repeated_header_block(name, tmp_path, monkeypatch):
    text = format_layout(name, 600)
    repetition = text.replace("2024/01/01", "2024/01/02")
    monkeypatch.setattr(sizes, "BLOCK_BYTES", len(text) * 3 // 4)
    raw_table = read_raw_table(write(tmp_path, text + repetition))
    assert parse_numbers(raw_table, "flow").tolist() == [i + 0.5 for i in range(600)] * 2
    assert raw_table.line_numbers[600] - raw_table.line_numbers[0] == text.count("\n")
    assert "row.comments_skipped" in [notice.code for notice in raw_table.notices]


@pytest.mark.parametrize(
    ("row", "edge_row"),
    [
        ("1,2,3", "#N/A,2,3"),
        ("1,2,3", "NA,NA,NA"),
        ("1,2,3", "Bad,Bad,Bad"),
        ("1,2,3", "err,2,3"),
        ("A,2,3", "#7,2,3"),
        ("A,2,3", "A,,"),
        ("A,2,3", "B,2,"),
        ("max,2,3", "max,2,3"),
        (f"{TIME},2,3", f"{TIME},Bad,I/O Timeout"),
        (f"{TIME},2,3", "2024-01-01 noon,2,3"),
        (f"{TIME},2,3", "corrupt,2,3"),
        (f"1,{TIME},3", "1,ongoing,3"),
    ],
)
def test_read_delimited_keeps_unusual_first_and_last_row(row, edge_row, tmp_path):
    lines = ["a,b,c", edge_row, *[row] * 9, edge_row, *[row] * 9, edge_row]
    raw_table = read_raw_table(write(tmp_path, "\n".join(lines)))
    assert (raw_table.cells.columns, raw_table.row_count, raw_table.notices) == ([*"abc"], 21, ())


@pytest.mark.parametrize("write_file", [write_workbook, lambda text, path: write(path, text)])
@pytest.mark.parametrize("line", [2, 700])
def test_header_line_selects_names_and_keeps_line_numbers(write_file, line, tmp_path):
    path = write_file("1,2\n" * (line - 1) + "10,20\nV,A\n3,4\n5,6\n7,x\n", tmp_path)
    raw_table = read_raw_table(path, header_line=line)
    assert parse_numbers(raw_table, "10").tolist() == [3, 5, 7]
    with raises_code(DataError, "cell.not_number", cell="x") as raised:
        parse_numbers(raw_table, "20")
    assert raised.value.parameters["location"].endswith(f" {line + 4}")
    with raises_code(DataError, "header_line.empty"):
        read_raw_table(path, header_line=line + 5)


@pytest.mark.parametrize("text", ["Site,North\n1,2\n3,4\n", "a,b\nc,d\n"])
def test_header_line_zero_numbers_the_columns(text, tmp_path):
    raw_table = read_raw_table(write(tmp_path, text), header_line=0)
    assert (raw_table.cells.columns, raw_table.row_count) == (["1", "2"], 2)


@pytest.mark.parametrize("line", [-1, 1.5, "2"])
def test_header_line_must_be_line_number(line):
    with raises_code(SettingError, "header_line.invalid"):
        read_raw_table({"x": [1]}, header_line=line)
