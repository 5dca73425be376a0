"""The tokenizer agrees with the modules `csv` and `float`."""

import csv
import io

import numpy as np
import pytest

from valuecast.tables.io.readers import tokenizer
from valuecast.tables.io.readers.tokenizer import Dialect, tokenize_rows


def tokenize(text, is_numeric, separator=",", mark="."):
    data, dialect = text.encode(), Dialect(ord(separator), ord(mark), len(is_numeric))
    return tokenize_rows(data, 0, len(data), dialect, np.array(is_numeric))


@pytest.mark.parametrize("template", ["{!r}", "{:.18e}", "{:.4f}", "{:.25f}", "{:+.15G}", "{:.0f}"])
@pytest.mark.parametrize("mark", ".,")
def test_tokenize_rows_rounds_numbers_correctly(template, mark, monkeypatch):
    monkeypatch.setattr(tokenizer, "_MIN_THREAD_BYTES", 1000)
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=9000) * 10.0 ** np.round(rng.standard_t(1, 9000).clip(-300, 300))
    cells = [template.format(number) for number in numbers.tolist()]
    cells += ["9007199254740993", "1e23", "-0", "0e99", ".5", "5.", "1e0005", "1e999", "inf"]
    (column,) = tokenize("\n".join(cells).replace(".", mark) + "\n", [True], ";", mark).columns
    assert column.to_numpy().tobytes() == np.array([*map(float, cells)]).tobytes()


@pytest.mark.parametrize("cell", ["", "NA", "null", " n/a ", "-", '""'])
def test_tokenize_rows_converts_missing_marker(cell):
    rows = tokenize(f'1,"2"\n{cell},3.5 \n', [True, True])
    np.testing.assert_array_equal(rows.columns, [[1, np.nan], [2, 3.5]])
    assert rows.has_fraction.tolist() == [False, True]


@pytest.mark.parametrize("cell", ["1.2.3", "1e", "e5", "1 2", "--1", "0x10", "1_000", "é"])
def test_tokenize_rows_keeps_column_with_other_cell_as_text(cell):
    labels, numbers = tokenize(f"1.50,2\n{cell},3\n", [True, True]).columns
    assert (labels.to_list(), numbers.to_list()) == (["1.50", cell], [2, 3])


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("row_count", [50, 9000])
def test_tokenize_rows_inverts_csv_writer(quoting, row_count):
    words = ["", "x^2", '"', 'say "hi", é', "a,b", "0123456789" * 3]
    rows = np.random.default_rng(0).choice(words, (row_count, 3)).tolist()
    csv.writer(text := io.StringIO(), quoting=quoting).writerows(rows)
    columns = tokenize(text.getvalue(), [False] * 3).columns
    assert [[cell or "" for cell in row] for row in zip(*columns, strict=True)] == rows


@pytest.mark.parametrize("line", ["1", "1,2,3", '1,"2', '"1"x,2', '1,"2\n"'])
def test_tokenize_rows_declines_irregular_line(line):
    assert tokenize(f"1,2\n{line}\n1,2\n", [True, False]) is None
