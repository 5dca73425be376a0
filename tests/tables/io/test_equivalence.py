"""A log gives the same values however it was saved."""

import gzip
import io
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import valuecast as vc
from tests.tables.logs import PUMP, pumps, write, zipped

LOG = pumps()


def format_csv(log=LOG, **options):
    return log.write_csv(**{"datetime_format": "%Y-%m-%d %H:%M:%S"} | options)


def map_lines(transform, text=None):
    return "".join(
        transform(i, line) + "\n" for i, line in enumerate((text or format_csv()).splitlines())
    )


def insert_below_header(row):
    return format_csv().replace("\n", f"\n{row}\n", 1)


def write_bytes(method, log=LOG, **options):
    buffer = io.BytesIO()
    getattr(log, method)(buffer, **options)
    return buffer.getvalue()


def write_workbook_with_notes():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet("Notes").write(0, 0, "Exported on Monday")
        LOG.write_excel(book, "Data", position="B4")
        book.get_worksheet_by_name("Data").write(0, 1, "Pump report")
    return buffer.getvalue()


def format_with_spaces(spaces, dates="%Y-%m-%dT%H:%M:%S"):
    text = format_csv(separator="\t", null_value="NA", datetime_format=dates)
    return text.replace("run, fast", '"run, fast"').replace("\t", spaces)


def group_thousands(text):
    return re.sub(r"(?<=;)(\d)(\d{3})(?=[,;])", r"\1.\2", text)


def interleave_units():
    return LOG.sort(pl.int_range(pl.len()).over("unit"), maintain_order=True)


FILE_VARIANTS = {
    "tabs": lambda: format_csv(separator="\t"),
    "bars": lambda: format_csv(separator="|"),
    "one space": lambda: format_with_spaces(" "),
    "runs of spaces": lambda: map_lines(lambda i, line: f"  {line} ", format_with_spaces("   ")),
    "spaces, also within the time": lambda: format_with_spaces("  ", "%Y-%m-%d %H:%M:%S"),
    "header as a comment": lambda: "# " + format_with_spaces(" "),
    "gzip": lambda: gzip.compress(format_csv().encode()),
    "parquet": lambda: write_bytes("write_parquet"),
    "json lines": lambda: LOG.write_ndjson(),
    "json lines with NaN": lambda: LOG.write_ndjson().replace("null", "NaN"),
    "json array": lambda: json.dumps(json.loads(LOG.write_json()), indent=1),
    "xlsx": lambda: write_bytes("write_excel"),
    "xlsx with notes and a title": write_workbook_with_notes,
    "semicolons": lambda: format_csv(separator=";"),
    "decimal commas": lambda: format_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": lambda: format_csv(decimal_comma=True),
    "thousands points": lambda: group_thousands(format_csv(separator=";", decimal_comma=True)),
    "typographic minus": lambda: format_csv().replace(",-", ",−"),
    "utf-8 with a BOM": lambda: format_csv().encode("utf-8-sig"),
    "utf-16": lambda: format_csv(separator="\t").encode("utf-16"),
    "utf-16 with no BOM": lambda: format_csv().encode("utf-16-le"),
    "windows-1252": lambda: format_csv().encode("cp1252"),
    "crlf": lambda: format_csv(line_terminator="\r\n"),
    "cr": lambda: format_csv(line_terminator="\r"),
    "cr cr lf": lambda: format_csv(line_terminator="\r\r\n"),
    "title": lambda: "Pump report, March\n\nSite,North\n" + format_csv(),
    "padded title": lambda: "Pump report,,,,,,,\n,,,,,,,\n" + format_csv(),
    "units": lambda: insert_below_header(",,m³/h,°C,-,,,%"),
    "empty rows": lambda: insert_below_header("\n,,,,,,,\n  ") + ",,,,,,,\n\n",
    "totals": lambda: format_csv() + "Total,,1,2,3,,,4\n",
    "last line truncated": lambda: format_csv() + "2024-03-17 12:00:00,007,12",
    "quotes everywhere": lambda: format_csv(quote_style="always"),
    "spaces after commas": lambda: re.sub(r",(?! fast)", ", ", format_csv()),
    "trailing separators": lambda: map_lines(lambda i, line: line + ",,"),
    "trailing separators in rows only": lambda: map_lines(lambda i, line: line + "," * (i > 0)),
    "unnamed column": lambda: map_lines(lambda i, line: line + "," + "x" * (i % 7 == 3)),
    "row numbers": lambda: map_lines(lambda i, line: f"{i or ''},{line}"),
    "row names, as R writes them": lambda: map_lines(lambda i, line: f'"{i}",' * (i > 0) + line),
    "names in capitals": lambda: format_csv(LOG.rename(lambda name: f" {name.upper()} ")),
    "columns reversed": lambda: format_csv(LOG.select(LOG.columns[::-1])),
    "yes and no": lambda: format_csv().replace("true", "Yes").replace("false", "NO"),
    "missing as n/a": lambda: format_csv(null_value="N/A"),
    "day first": lambda: format_csv(datetime_format="%d/%m/%Y %H:%M"),
    "month first": lambda: format_csv(datetime_format="%-m/%-d/%y %-I:%M %p"),
    "zip": lambda: zipped(
        {"logs/": "", "logs/log.csv": format_csv(), "__MACOSX/logs/._log.csv": "x"}
    ),
    "epoch milliseconds": lambda: format_csv(LOG.with_columns(pl.col("time").dt.epoch("ms"))),
}
TABLE_VARIANTS = {
    "polars, lazy": LOG.lazy,
    "arrow": LOG.to_arrow,
    "pandas": LOG.to_pandas,
    "pandas, nullable": lambda: LOG.to_pandas().convert_dtypes(),
    "pandas, categories": lambda: LOG.to_pandas().astype({"mode": "category"}),
    "pandas, indexed": lambda: LOG.to_pandas().set_index(["unit", "time"]),
    "pandas, objects": lambda: LOG.to_pandas().astype(object),
    "pandas, zoned": lambda: LOG.to_pandas().set_index("time").tz_localize("EST"),
}


LINEAR_OPTIONS = PUMP | {"features": "linear"}


@pytest.fixture(scope="module")
def model():
    return vc.fit_table(LOG, **PUMP)


@pytest.fixture(scope="module")
def linear():
    return vc.fit_table(LOG, **LINEAR_OPTIONS)


def assert_same_values(source, model, linear):
    np.testing.assert_allclose(model.predict(source), model.predict(LOG), rtol=1e-9)
    refitted = vc.fit_table(source, **LINEAR_OPTIONS)
    np.testing.assert_allclose(refitted.predict(LOG), linear.predict(LOG), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_table_model_gives_same_values_for_file_variant(variant, model, linear, tmp_path):
    assert_same_values(write(tmp_path, FILE_VARIANTS[variant](), "log [1].dat"), model, linear)


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_model_gives_same_values_for_table_type(variant, model, linear):
    assert_same_values(TABLE_VARIANTS[variant](), model, linear)


@pytest.mark.parametrize(
    "reordered", [LOG.reverse(), interleave_units(), LOG.sample(fraction=1, shuffle=True, seed=1)]
)
def test_predict_returns_values_in_input_order(reordered, model):
    expected = reordered.join(model.predict_table(LOG), on="time", maintain_order="left")["value"]
    refitted = vc.fit_table(reordered, **PUMP)
    np.testing.assert_allclose(refitted.predict(reordered), expected, rtol=1e-6)


def test_fit_table_ignores_column_order(model):
    refitted = vc.fit_table(LOG.select(LOG.columns[::-1]), **PUMP)
    np.testing.assert_allclose(refitted.predict(LOG), model.predict(LOG), rtol=1e-6)


def test_fit_table_uses_datetime_index_as_time():
    frame = LOG.drop("unit").to_pandas().set_index("time").rename_axis(None)
    model = vc.fit_table(frame[::-1], signal="flow", horizon="5h")
    assert model.gamma == pytest.approx(0.8)
    assert model.predict(frame).shape == (len(LOG),)


@pytest.mark.parametrize("variant", ["pandas", "index", "Polars", "CSV"])
def test_fit_table_accepts_duration_horizon_with_elapsed_times(variant, tmp_path):
    table = LOG.with_columns(pl.col("time") - pl.col("time").min())
    frame = table.to_pandas()
    source = {"pandas": frame, "index": frame.set_index("time"), "Polars": table}.get(variant)
    source = write(tmp_path, frame.to_csv(index=False)) if source is None else source
    model = vc.fit_table(source, **LINEAR_OPTIONS | ({"time": None} if variant == "index" else {}))
    assert (model.gamma, "or 5h" in str(model)) == (pytest.approx(0.8), True)
    stream = model.stream()
    pushed = [stream.push(row) for row in frame[:25].to_dict("records")]
    np.testing.assert_allclose(pushed, model.predict(source)[:25])


def test_fit_table_flattens_lists_and_records(tmp_path):
    nested = LOG.select(
        "flow", obs=pl.concat_list("Größe", "count"), info=pl.struct("mode", "on"), other="aux"
    )
    pandas = pd.DataFrame({"flow": LOG["flow"], "obs": list(LOG["Größe", "count"].to_numpy())})
    model = vc.fit_table(write(tmp_path, nested.write_ndjson()), signal="flow", gamma=0.5)
    names = ["flow", "obs[0]", "obs[1]", "info.mode", "info.on", "other"]
    assert [column.name for column in model.inputs.columns] == names
    model = vc.fit_table(nested, signal="flow", gamma=0.5, state="obs")
    np.testing.assert_allclose(model.predict(pandas), model.predict(nested))


def test_fit_table_decodes_specified_encoding(tmp_path):
    path = write(tmp_path, "поток;режим\n1;пуск\n2;стоп\n".encode("cp1251"))
    model = vc.fit_table(path, signal="Поток", gamma=0.5, encoding="cp1251")
    assert model.inputs.columns[1].labels == ["пуск", "стоп"]
