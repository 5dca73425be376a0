"""Parsing of one or more columns as the time of each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.tables.io import periods
from valuecast.tables.io.cells import is_numeric_column, parse_numbers
from valuecast.tables.io.datetimes import parse_datetimes
from valuecast.tables.io.options import DATE_ORDERS, PLAIN_NUMBERS
from valuecast.tables.io.raw_table import RawTable, is_blank
from valuecast.validation import Floats

_PANDAS_TIMEDELTA = r"^\s*(-?\d+) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)\s*$"
_EPOCH_UNITS_PER_SECOND = (1.0, 1e3, 1e6, 1e9)
_MIN_EPOCH_SECONDS, _MAX_EPOCH_SECONDS = 6e8, 4.1e9
"""The years 1989 and 2100."""
_SECONDS_PER_DAY = 86400.0


@dataclass(frozen=True)
class ParsedTimes:
    values: Floats
    """If `is_dated`, seconds since 1970, in UTC if the log names its zone. Else its own numbers."""
    is_dated: bool
    date_order: str | None = None
    """For `ReadOptions.usual_dates`, if the times determine it."""
    is_elapsed: bool = False
    """Whether the values are seconds since an arbitrary start."""


def parse_times(raw_table: RawTable, names: Sequence[str]) -> ParsedTimes:
    columns = [raw_table[name] for name in names]
    for column in columns:
        # A blank cell of a single text column is reported when it fails to parse.
        if len(columns) > 1 or column.dtype != pl.String or column.has_nulls():
            _require_no_blanks(raw_table, column)
    if len(columns) > 1 and columns[-1].name in raw_table.duration_columns:
        dates = parse_times(raw_table, names[:-1])
        return replace(dates, values=dates.values + _parse_durations(raw_table, columns[-1]))
    if len(columns) > 1:
        return _parse_time_columns(raw_table, columns)
    column, first_cell = columns[0], str(columns[0][0])
    if column.dtype in (pl.Datetime, pl.Date) and not _is_time_of_day(column):
        return ParsedTimes(_to_seconds(column), is_dated=True)
    if column.name in raw_table.duration_columns or re.match(_PANDAS_TIMEDELTA, first_cell):
        return ParsedTimes(_parse_durations(raw_table, column), is_dated=False, is_elapsed=True)
    if not re.search(r"\d[-/:]\d", first_cell) and _holds_numbers(raw_table, column):
        return _parse_numeric_times(raw_table, column)
    return _parse_text(raw_table, column.cast(pl.String))


def is_temporal_column(raw_table: RawTable, name: str) -> bool:
    """Whether the column starts with a date or a time of day."""
    column = raw_table[name]
    if column.dtype != pl.String:
        return column.dtype.is_temporal()
    head = column.drop_nulls().head(1000)
    text = head.filter(~is_blank(head)).head(1).str.strip_chars()
    if len(text) and periods.parse_period(text[0]) and not _is_numeral(text[0]):
        return not np.isnan(periods.parse_periods(head.filter(~is_blank(head)))).any()
    if not len(text) or not re.search(r"\d\W.*\d", text[0]) or is_numeric_column(raw_table, name):
        return False
    if _is_time_of_day(text) or re.match(_PANDAS_TIMEDELTA, text[0]):
        return True
    return any(not parse_datetimes(text, order).has_nulls() for order in DATE_ORDERS)


def _holds_numbers(raw_table: RawTable, column: pl.Series) -> bool:
    """Unlike 2001 Jan and 2001 Q1, which may pass for numbers with a unit."""
    first_cell = str(column[0])
    if _is_numeral(first_cell):
        return True
    is_period = periods.parse_period(first_cell)
    return not is_period and is_numeric_column(raw_table.select_rows(slice(100)), column.name)


def _is_numeral(cell: object) -> bool:
    return bool(re.fullmatch(r"\s*\d+(\.\d*)?\s*", str(cell)))


def _parse_time_columns(raw_table: RawTable, columns: list[pl.Series]) -> ParsedTimes:
    """A date in one to three columns, and then perhaps a time of day, in one to three."""
    first_cells = [str(column[0]).strip() for column in columns]
    is_year = [bool(re.fullmatch(r"(1[89]|2[01])\d\d(\.0)?", cell)) for cell in first_cells]
    date_count = 3 if re.fullmatch(r"\d{1,4}(\.0)?|[^\W\d]+", first_cells[0]) else 1
    if len(columns) > 2 and is_year[0] and _is_numeral(first_cells[1]):
        has_day_of_year = periods.get_unit(columns[1].name) == "day"
        date_count = 2 if has_day_of_year and periods.get_unit(columns[2].name) != "month" else 3
    date_columns, clock_columns = columns[:date_count], columns[date_count:]
    if len(date_columns) == 2 and any(is_year[:2]) and all(map(_is_numeral, first_cells[:2])):
        dates = _parse_year_and_number(raw_table, *date_columns[:: 1 if is_year[0] else -1])
        if not clock_columns:
            return dates
        days = pl.Series(columns[0].name, dates.values * 1e3).cast(pl.Int64).cast(pl.Datetime("ms"))
        date_columns = [days.cast(pl.Date)]
    if 0 < len(clock_columns) <= 3 and all(_is_numeral(column[0]) for column in clock_columns):
        dates = _parse_text(raw_table, _join_time_columns(date_columns))
        return replace(dates, values=dates.values + _parse_clock(raw_table, clock_columns))
    return _parse_text(raw_table, _join_time_columns(date_columns + clock_columns))


def _parse_year_and_number(raw_table: RawTable, *columns: pl.Series) -> ParsedTimes:
    years, numbers = (_parse_complete_numbers(raw_table, column) for column in columns)
    source, column = raw_table.name, columns[1].name
    if not (unit := periods.infer_unit(column, years, numbers, raw_table.read_options.period_unit)):
        raise DataError(
            t"{source}: cannot tell which part of the year {column:q} counts. Add "
            t"{format_option('dates', 'month')}, or else quarter, week or day.",
            code="dates.ambiguous_period",
        )
    starts = periods.compute_period_starts(years, unit, numbers)
    if np.isnan(starts).any():
        _require_parsed(raw_table, _join_time_columns([*columns]), starts)
    return ParsedTimes(starts, is_dated=True, date_order=unit)


def _parse_clock(raw_table: RawTable, columns: list[pl.Series]) -> Floats:
    """Seconds since midnight, from hours, minutes and seconds, or from one column such as 1345."""
    fields = [_parse_complete_numbers(raw_table, column) for column in columns]
    if len(fields) == 1:
        digit_count = max(len(str(int(fields[0].max()))), len(str(columns[0][0]).split(".")[0]))
        for _ in range(min((digit_count - 1) // 2, 2)):
            fields[:1] = np.divmod(fields[0], 100)
    seconds = np.zeros(raw_table.row_count)
    for field, limit, unit in zip(fields, (25, 60, 61), (3600, 60, 1), strict=False):
        is_valid = (field >= 0) & (field < limit) & ((field % 1 == 0) | (unit == 1))
        seconds += np.where(is_valid, field * unit, np.nan)
    if np.isnan(seconds).any():
        _require_parsed(raw_table, _join_time_columns(columns), seconds)
    return seconds


def _parse_text(raw_table: RawTable, text: pl.Series) -> ParsedTimes:
    if _is_time_of_day(text):
        return _parse_times_of_day(raw_table, text)
    if period := periods.parse_period(text[0]):
        starts = periods.parse_periods(text, raw_table.read_options.period_unit == period.unit)
        if not np.isnan(starts).any():
            return ParsedTimes(starts, is_dated=True, date_order=period.unit)
        if parse_datetimes(text.head(1)).has_nulls():  # 2024-01 may precede 2024-01-02.
            _require_parsed(raw_table, text, starts)
    return _parse_dates(raw_table, text)


def _parse_times_of_day(raw_table: RawTable, text: pl.Series) -> ParsedTimes:
    """The times continue past midnight."""
    dated_text = ("2000-01-01 " + text.str.strip_prefix("1899-12-31 ")).alias(text.name)
    datetimes = parse_datetimes(dated_text)
    _require_parsed(raw_table, text, datetimes)
    return ParsedTimes(np.unwrap(_to_seconds(datetimes), period=_SECONDS_PER_DAY), is_dated=True)


def _parse_dates(raw_table: RawTable, text: pl.Series) -> ParsedTimes:
    attempts = {order: parse_datetimes(text, order) for order in _list_orders(raw_table, text)}
    _require_parsed(raw_table, text, min(attempts.values(), key=pl.Series.null_count))
    seconds_by_order = {
        order: _to_seconds(dates) for order, dates in attempts.items() if not dates.has_nulls()
    }
    order, *other_orders = _select_orders(raw_table, text, seconds_by_order)
    date_order = None if other_orders else order or None
    return ParsedTimes(seconds_by_order[order], is_dated=True, date_order=date_order)


def _list_orders(raw_table: RawTable, text: pl.Series) -> Sequence[str]:
    """The date orders to try. A sample excludes some, since it is slow to fail on all the dates."""
    if (order := raw_table.read_options.dates) and order in DATE_ORDERS:
        return [order]
    if not re.match(r"\s*\d\d?[-/. ]\d\d?[-/. ]\d", text[0]):
        return [""]
    sample = text.gather_every(1 + len(text) // 1000)
    orders = [order for order in DATE_ORDERS if not parse_datetimes(sample, order).has_nulls()]
    return orders or DATE_ORDERS


def _select_orders(
    raw_table: RawTable, text: pl.Series, seconds_by_order: dict[str, Floats]
) -> list[str]:
    """Of the orders that parse every date, that of training, or else all, if they agree."""
    if raw_table.read_options.usual_dates in seconds_by_order:
        return [raw_table.read_options.usual_dates]
    spans = {order: np.ptp(seconds) for order, seconds in seconds_by_order.items()}
    # Parsed year first, the days 13/03/24, 14/03/24, ... would be a year apart.
    if len(spans) > 1 and spans.get("year-first", 0) > min(spans.values()):
        del spans["year-first"]
    order, *other_orders = spans
    differences = {o: seconds_by_order[order] != seconds_by_order[o] for o in other_orders}
    if other_order := next((o for o in other_orders if differences[o].any()), None):
        raw_table.raise_cell_error(
            text,
            differences[other_order],
            lambda cell: (
                t"{cell:q} could be {order} or {other_order}, and so could every other date. "
                t"Add {format_option('dates', order)} or {format_option('dates', other_order)}."
            ),
            code="dates.ambiguous",
        )
    return [order, *other_orders]


def _parse_durations(raw_table: RawTable, column: pl.Series) -> Floats:
    if column.name in raw_table.duration_columns:
        return _parse_complete_numbers(raw_table, column)
    fields = column.str.extract_groups(_PANDAS_TIMEDELTA).struct.unnest().cast(pl.Float64)
    _require_parsed(raw_table, column, fields[:, 0])
    return np.asarray(fields.to_numpy() @ [_SECONDS_PER_DAY, 3600, 60, 1])


def _parse_complete_numbers(raw_table: RawTable, column: pl.Series) -> Floats:
    values = parse_numbers(raw_table, column.name, use_missing=False)
    if np.isnan(values).any():
        _require_no_blanks(raw_table, column)
        raw_table.raise_cell_error(
            column,
            np.isnan(values),
            lambda cell: t"{cell:q} is not a time. Fill it in or remove the row.",
            code="time.missing",
        )
    return values


def _parse_numeric_times(raw_table: RawTable, column: pl.Series) -> ParsedTimes:
    """Dates such as 20240131, periods, Unix times in any usual unit, or else plain numbers."""
    values = _parse_complete_numbers(raw_table, column)
    usual_unit = raw_table.read_options.period_unit
    if decoded := periods.decode_periods(values, usual_unit):
        _require_parsed(raw_table, column, decoded[0])
        return ParsedTimes(decoded[0], is_dated=True, date_order=decoded[1])
    if usual_unit != PLAIN_NUMBERS and re.fullmatch(r"\d\d\.\d{4}", str(column[0])):
        starts = periods.parse_periods(column.cast(pl.String))  # 01.2001, 02.2001, ...
        if (usual_unit or np.ptp(values) > 0.5) and not np.isnan(starts).any():
            return ParsedTimes(starts, is_dated=True, date_order="month")
    if digits := re.fullmatch(r"(19|20)\d{6}((\d\d){0,3})\.0", str(values[0])):
        minutes = "00" if len(digits[2]) == 2 else ""
        dates = parse_datetimes(pl.Series(values).cast(pl.Int64).cast(pl.String) + minutes)
        if not dates.has_nulls():
            return ParsedTimes(_to_seconds(dates), is_dated=True)
    for units_per_second in _EPOCH_UNITS_PER_SECOND:
        if _MIN_EPOCH_SECONDS <= values[0] / units_per_second <= _MAX_EPOCH_SECONDS:
            return ParsedTimes(values / units_per_second, is_dated=True)
    return ParsedTimes(values.copy(), is_dated=False, date_order=PLAIN_NUMBERS)


def _join_time_columns(columns: list[pl.Series]) -> pl.Series:
    """One text for each row, without the midnight of a typed date or the day 0 of an Excel time."""
    fields = [column.cast(pl.String).str.strip_chars() for column in columns]
    fields = [field.str.replace(r"^1899-12-31 |^(\d+)\.0$", "$1") for field in fields]
    text = fields[0].str.replace(r" 00:00:00(\.0+)?$", "")
    for field in fields[1:]:
        text = text + " " + field
    return text.alias(",".join(column.name for column in columns))


def _is_time_of_day(column: pl.Series) -> bool:
    return bool(re.match(r"\s*(1899-12-31 )?\d\d?:\d\d", str(column[0])))


def _require_no_blanks(raw_table: RawTable, column: pl.Series) -> None:
    if is_blank(column).any():
        raw_table.raise_cell_error(
            column,
            is_blank(column),
            lambda _: t"the time is missing. Give every row one.",
            code="time.missing",
        )


def _require_parsed(raw_table: RawTable, text: pl.Series, parsed: pl.Series | Floats) -> None:
    if isinstance(parsed, np.ndarray):
        parsed = pl.Series(parsed, nan_to_null=True)
    if parsed.has_nulls():
        _require_no_blanks(raw_table, text)
        raw_table.raise_cell_error(
            text,
            parsed.is_null(),
            lambda cell: (
                t"{cell:q} is not a time like the others. A format that always works is "
                t"2024-01-31 13:45:00."
            ),
            code="time.invalid",
        )


def _to_seconds(dates: pl.Series) -> Floats:
    return np.asarray(dates.dt.epoch("us").to_numpy() / 1e6)
