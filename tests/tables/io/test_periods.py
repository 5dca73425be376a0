"""Calendar periods in the time columns."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import read_raw_table
from valuecast import DataError
from valuecast.modelfile.migration.tables import migrate_read_options
from valuecast.tables.io.times import is_temporal_column, parse_times

MONTHS = [datetime(2000 + i // 12, i % 12 + 1, 1, tzinfo=UTC) for i in range(10, 30)]
QUARTERS, YEARS = MONTHS[2::3], MONTHS[2::12]
WEEKS = [datetime(2004, 12, 6, tzinfo=UTC) + timedelta(weeks=i) for i in range(9)]
DAYS = [datetime(2004, 12, 28, tzinfo=UTC) + timedelta(days=i) for i in range(20)]
HOURS = [DAYS[0] + timedelta(hours=5 * i) for i in range(90)]


def format_column(dates, template):
    return [date.strftime(template.replace("%q", str(date.month // 3 + 1))) for date in dates]


def parse_columns(columns, **read_options):
    return parse_times(read_raw_table(columns, **read_options), [*columns])


def list_cases(dates, templates):
    return [pytest.param(dates, template, id=template) for template in templates.split("|")]


@pytest.mark.parametrize(
    ("dates", "template"),
    [
        *list_cases(MONTHS, "%b %Y|%B, %Y|%Y%m|%Y-%m|%Y/%-m|%YM%m|%m/%Y|%m.%Y|%Y.%m|%b-%y|%y-%b"),
        *list_cases(MONTHS, "%Y %b|%b%Y|%b '%y|%Y%m%d"),
        *list_cases(QUARTERS, "%YQ%q|Q%q %Y|%Y-Q%q|%qQ%y|Q%q-%y|%Y%q|%Y.%q|FY%Y Q%q|%Y Qtr %q"),
        *list_cases(YEARS, "FY%Y|FY %Y"),
        *list_cases(WEEKS, "%G-W%V|%GW%V|%G%V|Week %V, %G|%G-W%V-1|%F/2030-01-01"),
        *list_cases(DAYS, "%Y-%j|%Y%j"),
    ],
)
def test_parse_times_dates_period_by_its_start(dates, template):
    cells = format_column(dates, template)
    times = parse_columns({"t": cells})
    assert times.is_dated
    assert times.values.tolist() == [date.timestamp() for date in dates]
    assert parse_columns({"t": cells[-1:]}, usual_dates=times.date_order).values == times.values[-1]


@pytest.mark.parametrize(
    ("dates", "templates"),
    [
        (MONTHS, {"year": "%Y", "month": "%-m"}),
        (MONTHS, {"month": "%B", "year": "%Y"}),
        (MONTHS, {"a": "%m", "b": "%Y"}),
        (QUARTERS, {"year": "%Y", "quarter": "%q"}),
        (QUARTERS, {"a": "%Y", "b": "%q"}),
        (QUARTERS, {"a": "%Y", "b": "Q%q"}),
        (WEEKS, {"a": "%G", "b": "%V"}),
        (DAYS, {"year": "%Y", "doy": "%-j"}),
        (DAYS, {"day": "%-d", "month": "%-m", "year": "%Y"}),
        (DAYS, {"year": "%Y", "month": "%b", "day": "%-d"}),
        (HOURS, {"year": "%Y", "month": "%-m", "day": "%-d", "hour": "%-H"}),
        (HOURS, {"year": "%Y", "Julian day": "%-j", "hour": "%-H"}),
        (HOURS, {"year": "%Y", "doy": "%-j", "time": "%H:%M"}),
        (HOURS, {"date": "%Y%m%d", "time": "%H%M"}),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_parse_times_joins_calendar_columns(dates, templates):
    columns = {name: format_column(dates, template) for name, template in templates.items()}
    times = parse_columns(columns)
    assert times.values.tolist() == [date.timestamp() for date in dates]
    last_row = {name: cells[-1:] for name, cells in columns.items()}
    assert parse_columns(last_row, usual_dates=times.date_order).values == times.values[-1]


@pytest.mark.parametrize(("clock", "hours"), [([1, 24], [1, 24]), ([0, 30, 100], [0, 0.5, 1])])
def test_parse_times_adds_numeric_time_of_day(clock, hours):
    times = parse_columns({"date": ["1970-01-01"] * len(clock), "time": clock})
    assert (times.values / 3600).tolist() == hours


@pytest.mark.parametrize(
    "counter",
    [
        range(200101, 200400),
        range(200101, 200140),
        range(200101, 209901, 100),
        range(1990, 2020),
        range(20011, 20015),
        [2001.01, 2001.02, 2001.03],
        [2001.25, 2001.5, 2001.75, 2002.0],
    ],
)
def test_parse_times_keeps_counter_that_resembles_periods(counter):
    times = parse_columns({"t": [*counter]})
    assert (times.is_dated, times.values.tolist()) == (False, [*counter])


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        ({"t": ["Jan-01", "Jan-02", "Jan-03"]}, 1),
        ({"t": ["2001Q1", "2001Q5"]}, 2),
        ({"t": ["2001Q1", "Apr 2001"]}, 2),
        ({"t": ["2001-W52", "2001-W53"]}, 2),
        ({"year": [2001, 2001], "month": [12, 13]}, 2),
        ({"date": ["2001-01-01"] * 2, "hour": [12, 48]}, 2),
    ],
)
def test_parse_times_locates_invalid_period(columns, row):
    with raises_code(DataError, "time.invalid", location=f"The table, row {row}"):
        parse_columns(columns)


@pytest.mark.parametrize(
    ("cell", "dates", "expected"),
    [(1971, "year", 365 * 86400), (197002, "week", 4 * 86400), (197002, "none", 197002)],
)
def test_dates_option_states_the_unit_of_numbers(cell, dates, expected):
    assert parse_columns({"t": [cell]}, dates=dates).values == expected


def test_parse_times_rejects_invalid_number_of_usual_unit():
    with raises_code(DataError, "time.invalid", cell="200113"):
        parse_columns({"t": [200112, 200113]}, usual_dates="month")


def test_parse_times_rejects_period_of_unknown_unit():
    with raises_code(DataError, "dates.ambiguous_period", column="b"):
        parse_columns({"a": [2001, 2001], "b": [1, 2]})


def test_parse_times_keeps_two_digit_years_consecutive():
    times = parse_columns({"t": [f"Jan-{year}" for year in range(60, 75)]})
    assert times.values[10] == 0
    assert (np.diff(times.values) > 0).all()


@pytest.mark.parametrize("frequency", ["Y", "Q", "Q-MAR", "M", "W", "D"])
def test_read_frame_dates_pandas_periods(frequency):
    index = pd.period_range("2001-01-01", periods=3, freq=frequency)
    raw_table = read_raw_table(pd.DataFrame({"t": index}, index))
    for name in ("t", raw_table.index_column):
        assert parse_times(raw_table, [name]).values.tolist() == [
            start.timestamp() for start in index.start_time
        ]


@pytest.mark.parametrize(
    "cells", [[200101, 200102], pd.period_range("2001", periods=2, freq="Y")], ids=["int", "pandas"]
)
def test_migrated_read_options_keep_numeric_times(cells):
    tree = {"conventions": {"usual_dates": None}, "clock": {"dated": False}}
    read_options = migrate_read_options(tree | {"inputs": {"columns": []}})
    assert not parse_times(read_raw_table(pd.DataFrame({"t": cells}), **read_options), "t").is_dated


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["Jan 2001", "Feb 2001"], True), (["Q1", "Q2"], False), (["2001-1", "2001-77"], False)],
)
def test_is_temporal_column_detects_periods(cells, expected):
    assert is_temporal_column(read_raw_table({"t": cells}), "t") == expected


@pytest.mark.parametrize("kind", ["digits", "pandas", "counter"])
def test_stream_equals_batch_on_periods(kind):
    months = pd.period_range("2001-01", periods=60, freq="M")
    times = {
        "digits": months.strftime("%Y%m").astype(int),
        "pandas": months.asfreq("Y") + np.arange(60) - np.arange(60) // 12,
        "counter": 200101 + np.arange(60),
    }
    log = pd.DataFrame({"t": times[kind], "y": np.sin(np.arange(60))})
    model = vc.fit_table(log, signal="y", time="t", horizon=3, features="linear", learner="lstd")
    stream = model.stream()
    assert model.clock.dated == (kind != "counter")
    values = [stream.push(row) for row in log.to_dict("records")]
    np.testing.assert_allclose(values, model.predict(log))
