"""In-memory tables: pandas, Polars, Arrow, and mappings of columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from valuecast.errors import DataError
from valuecast.tables.io.decimal_marks import assign_decimal_marks
from valuecast.tables.io.forking import require_polars_threads
from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.raw_table import RawTable
from valuecast.tables.io.readers.flattening import (
    allow_offset_zones,
    create_column_error,
    flatten_frame,
)
from valuecast.tables.io.readers.objects import format_objects


def read_frame(source: str, table: Any, read_options: ReadOptions) -> RawTable:
    require_polars_threads()
    _check_arrow_types(source, table)
    try:
        frame, index_column = _convert_to_polars(table, read_options)
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        TypeError,
        ValueError,
    ) as cause:
        raise DataError(t"{source} cannot be read: {cause}.", code="table.unreadable") from None
    (raw_table,) = assign_decimal_marks([flatten_frame(source, "table", frame, read_options)])
    return replace(raw_table, index_column=index_column)


def _check_arrow_types(source: str, table: Any) -> None:
    """Polars panics on a decimal256 column, and does not name it."""
    if type(table).__module__.startswith("pyarrow"):
        for field in getattr(table, "schema", ()):
            if "decimal256(" in str(field.type):
                raise create_column_error(source, field.name, "Polars does not support decimal256")


def _convert_to_polars(table: Any, read_options: ReadOptions) -> tuple[pl.DataFrame, str | None]:
    """The frame, and the name of its column that was a pandas index of times, if any."""
    if isinstance(table, pl.DataFrame):
        return table, None
    if isinstance(table, pl.LazyFrame):
        return table.collect(), None
    if hasattr(table, "reset_index"):
        return _convert_pandas(table.to_frame() if table.ndim == 1 else table, read_options)
    if isinstance(table, Mapping):
        columns = {name: _format_if_mixed(c, read_options) for name, c in table.items()}
        return pl.DataFrame(columns, strict=False), None
    if hasattr(table, "__arrow_c_stream__"):
        with allow_offset_zones():
            return pl.DataFrame(table, strict=False), None
    raise TypeError(f"give a path or a pandas, Polars or Arrow table, not a {type(table).__name__}")


def _format_if_mixed(cells: Any, read_options: ReadOptions) -> Any:
    """Polars would coerce scalars of several types to one, and drop those that do not fit."""
    if not isinstance(cells, list | tuple):
        return cells
    types = set(map(type, cells)) - {type(None)}
    is_mixed = len(types) > 1 and types & {str, bytes}
    return format_objects("", cells, read_options.bytes_as_literals) if is_mixed else cells


def _convert_pandas(table: Any, read_options: ReadOptions) -> tuple[pl.DataFrame, str | None]:
    """Column by column, because Polars' own conversion requires pyarrow."""
    index_name = table.index.name
    has_time_index = table.index.dtype.kind in "mM" or table.index.dtype.name.startswith("period")
    has_named_index = any(name is not None for name in table.index.names)
    if (has_time_index or has_named_index) and index_name not in table:
        table = table.reset_index()
        index_name = table.columns[0]
    columns = [_convert_series(str(name), c, read_options) for name, c in table.items()]
    return pl.DataFrame(columns), str(index_name) if has_time_index else None


def _convert_series(name: str, column: Any, read_options: ReadOptions) -> pl.Series:
    if column.dtype.name.startswith("period") and not read_options.periods_as_text:
        column = column.dt.start_time
    dtype, kind = column.dtype, column.dtype.kind
    if isinstance(dtype, np.dtype) and kind in "biufmM":
        array = column.to_numpy()
        return pl.Series(name, array.astype(f"{kind}8[us]", copy=False) if kind in "mM" else array)
    if kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        array = column.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return pl.Series(name, array).set(pl.Series(column.isna().to_numpy()), None)
    if (zone := str(getattr(dtype, "tz", ""))) and zone in ("UTC", getattr(dtype.tz, "key", None)):
        utc = _convert_series(name, column.dt.tz_convert(None), read_options)
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    if dtype.name in ("str", "string") and dtype.storage == "pyarrow":
        return pl.Series(name, column)
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "extension_name"):
        return pl.Series(name, column.array.__arrow_array__())
    if any(isinstance(cell, list | tuple | np.ndarray) for cell in column.iloc[:100]):
        cells = column.astype(object).where(column.notna(), None)
        lists = [None if cell is None else np.ravel(cell).tolist() for cell in cells]
        return pl.Series(name, lists, strict=False)
    if dtype.name == "object":  # `factorize` would merge 1, 1.0 and True, and cannot hash a dict.
        return format_objects(
            name, column.where(column.notna(), None).tolist(), read_options.bytes_as_literals
        )
    indices, distinct = column.factorize()
    return format_objects(name, [*distinct.tolist(), None], read_options.bytes_as_literals).gather(
        indices
    )
