"""Files that are parsed jointly give the tables that they would one by one."""

import numpy as np
import pytest

from tests.errors import raises_code
from tests.tables.logs import write
from valuecast import DataError
from valuecast.tables.episodes.dataset import load_sources
from valuecast.tables.io import ReadOptions, cells, open_sources, read_raw_tables


def describe_tables(raw_tables):
    return [
        (t.name, t.line_numbers.tolist(), np.nan_to_num(cells.parse_numbers(t, "x")).tolist())
        for t in raw_tables
    ]


@pytest.mark.parametrize(
    "template",
    [
        "t,x\n{0},1.5\n{0},{0}\n",
        "\ufefft;x\r\n{0};1,5\r\n{0};NA",
        "t,x\n{0},1.5\n\n{0},2\n",
        "t,x\ns,kg\n{0},1.5\n{0},2\n",
        "t,x\n{0},1.5\n{0},2\n{0},3\nTotal,6.5\n",
        't,x\n"a\n{0}",1.5\nb,2\n',
        '{{"x": 1}}\n{{"x": {0}}}\n',
    ],
)
def test_load_sources_equals_reading_each_file(template, tmp_path):
    paths = [write(tmp_path, template.format(day), f"{day}.csv") for day in range(9)]
    loaded = load_sources(open_sources(paths, ReadOptions())).raw_tables
    assert describe_tables(loaded) == describe_tables(read_raw_tables(paths, ReadOptions()))


@pytest.mark.parametrize("file_count", [2, 9])
def test_load_sources_skips_files_without_rows(file_count, tmp_path):
    paths = [write(tmp_path, "t,x\n" + "1,2\n" * day, f"{day}.csv") for day in range(file_count)]
    loaded = load_sources(open_sources(paths, ReadOptions())).raw_tables
    assert [table.row_count for table in loaded] == [*range(1, file_count)]
    assert [notice.code for notice in loaded[0].notices] == ["table.empty"]
    with raises_code(DataError, "table.no_rows"):
        load_sources(open_sources(paths[:1], ReadOptions()))
