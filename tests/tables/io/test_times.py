import io
from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl
import pytest

from tests.errors import raises_code
from tests.tables.logs import read_raw_table, write
from valuecast import DataError
from valuecast.tables.io.times import parse_times

EXPECTED_SECONDS = datetime(2024, 3, 13, 18, tzinfo=UTC).timestamp()


def parse_seconds(*cells, **read_options):
    return parse_times(read_raw_table({"t": cells}, **read_options), ["t"]).values


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-13 18:00:00",
        "2024-03-13T18:00",
        "2024-03-13T18:00:00.000Z",
        "2024-03-13 20:00:00+02:00",
        "2024-03-13 13:00:00 -0500",
        "2024-03-13 18:00:00 UTC",
        "2024-03-13 18:00:00,000",
        "2024/03/13 18:00",
        "13/03/2024 18.00.00",
        "13.03.2024 18:00",
        "3/13/2024 6:00 PM",
        "13 Mar 2024 18:00",
        "13-Mar-24 18:00",
        "March 13, 2024, 6:00:00 pm",
        "Wed, 13 Mar 2024 18:00:00 GMT",
        "20240313T180000Z",
        20240313180000,
        *(int(EXPECTED_SECONDS) * 1000**power for power in range(4)),
    ],
)
def test_parse_times_accepts_format(cell):
    assert parse_seconds(cell)[0] == pytest.approx(EXPECTED_SECONDS, abs=1e-6)


@pytest.mark.parametrize(
    "fields",
    [
        ["13/03/2024", "18:00:00"],
        [date(2024, 3, 13), time(18)],
        [datetime(2024, 3, 13), "18:00"],
        [2024, 3, 13, 18],
        [2024, 3, 13, 18, 0],
        ["2024-03-13", 18],
    ],
)
@pytest.mark.parametrize("in_workbook", [False, True])
def test_parse_times_joins_columns(fields, in_workbook, tmp_path):
    source = table = pl.DataFrame({f"field{j}": [field] for j, field in enumerate(fields)})
    if in_workbook:
        table.write_excel(buffer := io.BytesIO())
        source = write(tmp_path, buffer.getvalue())
    assert parse_times(read_raw_table(source), table.columns).values[0] == EXPECTED_SECONDS


def test_parse_times_accepts_mixed_formats():
    cells = "2024-03-13", "2024-03-13 00:00:01.5", "2024-03-13T01:00:03+01:00"
    assert np.diff(parse_seconds(*cells)).tolist() == [1.5, 1.5]


def test_parse_times_resolves_or_rejects_ambiguous_dates():
    cells, day = ("03/04/2024", "04/04/2024"), 86_400
    with raises_code(
        DataError, "dates.ambiguous", location="The table, row 1", cell="03/04/2024"
    ) as raised:
        parse_seconds(*cells)
    assert "--dates day-first or --dates month-first" in raised.value.diagnostic.command_text
    assert np.ptp(parse_seconds(*cells, dates="day-first")) == day
    assert np.ptp(parse_seconds(*cells, dates="month-first")) == 31 * day
    assert np.ptp(parse_seconds(*cells, usual_dates="month-first")) == 31 * day
    assert np.ptp(parse_seconds(*cells, "13/04/2024", usual_dates="month-first")) == 10 * day


def test_parse_times_infers_no_order_from_symmetric_dates():
    assert parse_times(read_raw_table({"t": ["01/01/2024 10:00"]}), ["t"]).date_order is None


def test_parse_times_considers_two_digit_year_first():
    assert np.ptp(parse_seconds("13/03/24", "14/03/24")) == 86_400
    with raises_code(DataError, "dates.ambiguous", other_order="year-first"):
        parse_seconds("24-03-13", "24-03-14")


def test_parse_times_unwraps_times_of_day_at_midnight():
    assert np.diff(parse_seconds("23:59:58", "23:59:59", "00:00:00")).tolist() == [1, 1]


def test_parse_times_leaves_plain_numbers_undated():
    assert not parse_times(read_raw_table({"t": [1, 2, 3]}), ["t"]).is_dated


@pytest.mark.parametrize("cell", ["2024-02-30", "soon", "", "03/04/2024"])
def test_parse_times_locates_invalid_cell(cell):
    code = "time.invalid" if cell else "time.missing"
    with raises_code(DataError, code, location="The table, row 2", column="t"):
        parse_seconds("2024-02-28", cell, "2024-03-01")


@pytest.mark.parametrize(
    "template", ["2024-02-{} {}:00", "{}/02/2024 {}:00:00", "2024-02-{}T{}:00Z"]
)
def test_parse_times_accepts_hour_24(template):
    cells = [template.format(*fields) for fields in [(27, 24), (28, 23), (28, 24), (29, "01")]]
    assert (np.diff(parse_seconds(*cells)) / 3600).tolist() == [23, 1, 1]
