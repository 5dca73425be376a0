"""JSON Lines, and JSON arrays of records."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from valuecast.errors import DataError
from valuecast.tables.io.numerals import AMBIGUOUS_NUMBER
from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.raw_table import RawTable, check_column_count
from valuecast.tables.io.readers.flattening import flatten_frame
from valuecast.tables.io.readers.objects import format_objects

_SCALAR = "a single value"
_CONTAINERS: dict[type, str] = {dict: "a record", list: "a list"}


def read_json(source: str, text: bytes, read_options: ReadOptions) -> RawTable:
    """A record on each line, or one array of records."""
    is_array = text.lstrip().startswith(b"[")
    file_format = "JSON" if is_array else "JSON Lines"
    table = _read_with_polars(source, file_format, text, read_options)
    if is_array:
        if table:
            return table
        records = ((f"row {i}", item) for i, item in enumerate(_parse_json(source, 1, text), 1))
        return flatten_frame(source, file_format, _build_frame(source, records), read_options)
    lines = pl.read_lines(text).to_series()
    line_numbers = np.flatnonzero((lines.str.strip_chars() != "").to_numpy()) + 1
    if not table:
        numbered_lines = zip(line_numbers.tolist(), lines.gather(line_numbers - 1), strict=True)
        records = ((f"line {i}", _parse_json(source, i, line)) for i, line in numbered_lines)
        table = flatten_frame(source, file_format, _build_frame(source, records), read_options)
    return replace(table, line_numbers=line_numbers)


def _read_with_polars(
    source: str, file_format: str, text: bytes, read_options: ReadOptions
) -> RawTable | None:
    """The fast path. Polars rejects NaN and some mixed types, and its errors name no line.

    It also casts a number among strings to text, where 1.849 would become ambiguous.
    """
    read_records = pl.read_json if file_format == "JSON" else pl.read_ndjson
    with suppress(pl.exceptions.PolarsError):
        frame = read_records(text, infer_schema_length=None)
        table = flatten_frame(source, file_format, frame, read_options)
        text_columns = (column for column in table.cells if column.dtype == pl.String)
        if not any(column.str.contains(AMBIGUOUS_NUMBER).any() for column in text_columns):
            return table
    return None


def _parse_json(source: str, first_line: int, text: str | bytes) -> Any:
    try:
        return json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
    except (ValueError, RecursionError) as cause:
        line = first_line + getattr(cause, "lineno", 1) - 1
        reason = getattr(cause, "msg", cause)
        raise DataError(
            t"{source}, line {line} is not JSON: {reason}.", code="json.malformed"
        ) from None


def _build_frame(source: str, located_records: Iterable[tuple[str, Any]]) -> pl.DataFrame:
    """A column for each scalar field. Each record comes with its location, such as "line 3"."""
    columns: dict[str, list[Any]] = {}
    first_seen: dict[str, tuple[str, str]] = {}
    row_count = 0
    for location, record in located_records:
        if not isinstance(record, dict):
            raise DataError(
                t"{source}, {location}: expected a record, got {record:q}.", code="json.not_record"
            )
        for column, value in _walk_fields(record):
            kind = _CONTAINERS.get(type(value), _SCALAR)
            if value is not None:
                first_kind, first_location = first_seen.setdefault(column, (kind, location))
                if kind != first_kind:
                    raise DataError(
                        t"{source}, {location}, column {column:q}: {value:q} is {kind}, "
                        t"but {first_location} has {first_kind}. Use one type in the column.",
                        code="json.mixed_types",
                    )
            if kind == _SCALAR:
                cells = columns.setdefault(column, [])
                cells[row_count:] = [None] * (row_count - len(cells)) + [value]
        row_count += 1
        check_column_count(source, len(columns))
    scalar_columns = [
        _build_column(column, cells + [None] * (row_count - len(cells)))
        for column, cells in columns.items()
        if column not in first_seen or first_seen[column][0] == _SCALAR
    ]
    return pl.DataFrame(scalar_columns)


def _walk_fields(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Every field with its column name, depth first. Iterative, since nesting has no limit."""
    stack = [*reversed(record.items())]
    while stack:
        path, value = stack.pop()
        yield path, value
        if isinstance(value, dict):
            stack += [(f"{path}.{key}", value[key]) for key in reversed(value)]
        elif isinstance(value, list):
            stack += [(f"{path}[{j}]", value[j]) for j in reversed(range(len(value)))]


def _build_column(name: str, cells: list[Any]) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if types == {bool}:
        return pl.Series(name, cells)
    if float in types and types <= {float, int}:
        return pl.Series(name, cells, pl.Float64, strict=False)
    return format_objects(name, cells)
