"""Conversion of a Polars frame of any data types to a raw table of scalar columns."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import polars as pl

from valuecast.errors import DataError
from valuecast.tables.formatting import format_quoted
from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.raw_table import RawTable, check_column_count
from valuecast.tables.io.readers.headers import assign_column_names
from valuecast.tables.io.readers.objects import format_objects

_ZONE_VARIABLE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_ENVIRONMENT_LOCK = threading.Lock()
_OFFSET_ZONE = re.compile(r"(?:UTC)?([-+])(\d\d):?(\d\d)")
_PERIOD_UNITS = {unit: (unit, 0) for unit in ("M", "D", "h", "s", "ms", "us", "ns")}
_PERIOD_UNITS |= {"Y-DEC": ("Y", 0), "Q-DEC": ("3M", 0), "W-SUN": ("W", -10), "min": ("m", 0)}
"""For each pandas frequency, its NumPy unit, and the days from 1970 to the start of ordinal 0."""


def flatten_frame(
    source: str, file_format: str, frame: pl.DataFrame, read_options: ReadOptions
) -> RawTable:
    """A list `obs` becomes columns `obs[0]`, `obs[1]`, ..., and a record `obs.x`, ..."""
    check_column_count(source, frame.width)
    columns = (leaf for column in frame for leaf in _flatten_column(source, column))
    cells = pl.DataFrame([_convert_scalars(source, column, read_options) for column in columns])
    durations = frozenset(column.name.strip() for column in frame if column.dtype == pl.Duration)
    numbers = np.arange(1, cells.height + 1)
    table = RawTable(source, file_format, cells, numbers, read_options, duration_columns=durations)
    return assign_column_names(table, cells.columns)


@contextmanager
def allow_offset_zones() -> Iterator[None]:
    """Polars panics on a time zone such as +05:30, unless an environment variable is set."""
    with _ENVIRONMENT_LOCK:
        previous = os.environ.get(_ZONE_VARIABLE)
        os.environ[_ZONE_VARIABLE] = "1"
        try:
            yield
        finally:
            if previous is None:
                del os.environ[_ZONE_VARIABLE]
            else:
                os.environ[_ZONE_VARIABLE] = previous


def create_column_error(source: str, column: str, reason: str) -> DataError:
    return DataError(
        t"Cannot read {source}, column {column:q}: {reason}. "
        t"Convert the column to float64 or to text, or remove it.",
        code="column.unreadable",
    )


def _flatten_column(source: str, column: pl.Series) -> Iterator[pl.Series]:
    name, dtype = column.name, column.dtype
    if isinstance(dtype, pl.BaseExtension):
        children = [_unwrap_extension(column, dtype)]
    elif dtype == pl.Map:
        keys = column.map.keys().explode().drop_nulls().unique(maintain_order=True)
        check_column_count(f"{source}: {format_quoted(name)}", len(keys))
        children = [column.map.get(key).alias(f"{name}.{key}") for key in keys]
    elif dtype == pl.Struct:
        children = [field.alias(f"{name}.{field.name}") for field in column.struct.unnest()]
    elif dtype in (pl.List, pl.Array):
        lists = (column.arr.to_list() if dtype == pl.Array else column).list
        length = int(lists.len().fill_null(0).to_numpy().max(initial=0))
        check_column_count(f"{source}: {format_quoted(name)}", length)
        children = [lists.get(j, null_on_oob=True).alias(f"{name}[{j}]") for j in range(length)]
    else:
        yield column
        return
    for child in children:
        yield from _flatten_column(source, child)


def _convert_scalars(source: str, column: pl.Series, read_options: ReadOptions) -> pl.Series:
    """Convert to a type that the cell parsers accept: number, boolean, text, date or time."""
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype in (pl.Binary, pl.Object):
        return format_objects(column.name, column.to_list(), read_options.bytes_as_literals)
    if zone := getattr(column.dtype, "time_zone", None):
        return _normalize_zone(source, column, zone)
    return column


def _unwrap_extension(column: pl.Series, dtype: pl.BaseExtension) -> pl.Series:
    """The storage of an Arrow extension type. A pandas period becomes its start, or its ordinal."""
    storage = column.ext.storage()
    if dtype.ext_name() != "pandas.period":
        return storage
    frequency = re.search(r'"freq": *"\d*([^"]*)"', dtype.ext_metadata() or "")
    if not frequency or frequency[1] not in _PERIOD_UNITS:
        return storage
    unit, day_offset = _PERIOD_UNITS[frequency[1]]
    starts = storage.fill_null(np.iinfo(np.int64).min).to_numpy().view(f"M8[{unit}]")
    return pl.Series(column.name, starts.astype("M8[us]") + np.timedelta64(day_offset, "D"))


def _normalize_zone(source: str, times: pl.Series, zone: str) -> pl.Series:
    """Check the zone that `allow_offset_zones` left unchecked, and convert an offset to text."""
    if offset := _OFFSET_ZONE.fullmatch(zone):
        return _format_offset_times(times, offset)
    try:
        pl.Series([0], dtype=pl.Datetime).dt.convert_time_zone(zone)
    except pl.exceptions.PolarsError:
        column = times.name
        raise DataError(
            t"{source}, column {column:q}: unknown time zone {zone:q}. "
            t"Use a name such as Asia/Kolkata, or an offset such as +05:30.",
            code="time.unknown_zone",
        ) from None
    return times


def _format_offset_times(times: pl.Series, offset: re.Match[str]) -> pl.Series:
    """ISO 8601 text, since Polars cannot compute with a zone that is not whole hours from UTC."""
    sign, hours, minutes = offset.groups()
    shift = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
    utc = times.to_physical().cast(pl.Datetime(getattr(times.dtype, "time_unit", "us")))
    return (utc + shift).dt.to_string(f"%Y-%m-%d %H:%M:%S%.6f{sign}{hours}:{minutes}")
