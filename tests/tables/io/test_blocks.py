"""A file that is read in blocks gives the same raw table as when it is read whole."""

import gzip
import os
import threading

import numpy as np
import polars as pl
import pytest

from tests.errors import raises_code
from tests.tables.logs import pumps, read_raw_table, write
from valuecast import DataError
from valuecast.tables.fit import prepare_training
from valuecast.tables.io import ReadOptions, cells, open_sources, sizes

CSV = pumps(600).write_csv()
PLAIN = pumps(600).drop("mode", "aux").write_csv()
CONTENTS = {
    "plain": CSV,
    "titles and totals": f"Plant 7\n\n{CSV}Total,,1,2,3,,,\n\n",
    "Windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": CSV.replace("\n", "\r"),
    "UTF-16": CSV.encode("utf-16"),
    "gzip": gzip.compress(CSV.encode("utf-8-sig")),
    "spaces": PLAIN.replace(",", "   "),
    "blank lines": CSV.replace("\n", "\n\n"),
    "line breaks in cells": CSV.replace("run, fast", "run,\n\nfast"),
    "unclosed quote": PLAIN.replace("café", 'caf"é', 1),
    "truncated last line": CSV[:-40],
    "one column with blank lines": "flow\n" + "1.5\n2.5\n\n\n3.5\n" * 3000,
    "late missing marker": "flow,b\n" + "1.5,2\n" * 9000 + "NA,3\n",
}


@pytest.mark.parametrize("variant", CONTENTS)
@pytest.mark.parametrize("block_bytes", [3001, 4096])
def test_read_raw_tables_ignores_block_size(variant, block_bytes, tmp_path, monkeypatch):
    path = write(tmp_path, CONTENTS[variant])
    whole = read_raw_table(path)
    monkeypatch.setattr(sizes, "BLOCK_BYTES", block_bytes)
    assert len([*open_sources(path, ReadOptions())[0]]) > 2
    concatenated = read_raw_table(path)
    assert concatenated.notices == whole.notices
    np.testing.assert_array_equal(concatenated.line_numbers, whole.line_numbers)
    for name in whole.cells.columns:
        parse_column = (
            cells.parse_numbers if cells.is_numeric_column(whole, name) else cells.parse_labels
        )
        np.testing.assert_array_equal(parse_column(concatenated, name), parse_column(whole, name))


def test_read_raw_tables_locates_short_line_at_any_block_boundary(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 600)
    for line in range(195, 205):
        text = "a,b,c\n" + "1,2,3\n" * (line - 2) + "1,223\n" + "1,2,3\n" * 500
        with raises_code(DataError, "row.wrong_cell_count", line=line, cells="2 cells"):
            read_raw_table(write(tmp_path, text))


def test_read_parquet_yields_chunks_with_row_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "CHUNK_CELLS", 400)
    monkeypatch.setattr(sizes, "MIN_CHUNK_ROWS", 1)
    pumps().write_parquet(path := tmp_path / "a=[1]*.parquet", row_group_size=70)
    assert [raw_table.row_count for raw_table in open_sources(path, ReadOptions())[0]] == [
        50,
        50,
        50,
        30,
    ]
    assert read_raw_table(path).cells.equals(pl.DataFrame(pumps()))
    assert read_raw_table(path).format_location(179).endswith("row 180")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_open_sources_makes_pipe_iterable_twice(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[CSV.encode()], daemon=True).start()
    (source,) = open_sources(path, ReadOptions())
    assert [raw_table.row_count for _ in range(2) for raw_table in source] == [600, 600]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_read_raw_tables_decodes_accent_in_last_block(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 3000)
    text = "x,site\n" + "1,north\n" * 2000 + "2,café\n"
    assert read_raw_table(write(tmp_path, text.encode(encoding)))["site"][-1] == "café"


def test_parse_labels_keeps_leading_zeros_in_numeric_block(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 3000)
    path = write(tmp_path, "x,site\n" + "1.5,7\n2.5,007\n" * 500 + "1.5,A1\n2.5,007\n" * 900)
    counts = cells.parse_labels(read_raw_table(path), "site").value_counts()
    assert dict(counts.iter_rows()) == {"7": 500, "007": 1400, "A1": 900}


@pytest.mark.parametrize("file_count", [1, 2])
def test_prepare_training_keeps_spelling_of_labels_in_numeric_block(
    file_count, tmp_path, monkeypatch
):
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 3000)
    numeric_rows = "1.5,7\n2.5,8\n" * 100 + "1.5,007\n2.5,1.10\n" * 300
    text_rows = "".join(f"{i % 9}.5,A{i % 7}\n" for i in range(2000))
    bodies = [numeric_rows + text_rows] if file_count == 1 else [numeric_rows, text_rows]
    paths = [write(tmp_path, f"x,site\n{body}", f"{i}.csv") for i, body in enumerate(bodies)]
    data = prepare_training(paths, signal="x", gamma=0.5, state="site")
    assert data.schema.inputs.columns[0].labels[:4] == ["007", "1.10", "7", "8"]
