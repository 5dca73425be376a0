"""Excel workbooks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from valuecast.diagnostics import Diagnostic, format_option
from valuecast.errors import DataError
from valuecast.tables.formatting import format_names, format_quoted
from valuecast.tables.io.numerals import format_numbers
from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.raw_table import RawTable
from valuecast.tables.io.readers.headers import assign_column_names, count_footer_rows
from valuecast.tables.io.readers.layout import HEAD_ROWS, create_header_line_error, detect_layout

type _Loader = Callable[..., pl.DataFrame]


def read_workbook(source: str, data: bytes, read_options: ReadOptions) -> RawTable:
    """The worksheet that the option `sheet` names, or else the longest."""
    import fastexcel

    head_size = HEAD_ROWS + (read_options.header_line or 0)
    try:
        book = fastexcel.read_excel(data)
        heads = [
            book.load_sheet(name, header_row=None, skip_rows=0, n_rows=head_size, dtypes="string")
            for name in _select_sheet_names(source, book.sheet_names, read_options.sheet)
        ]
        longest = max(heads, key=lambda head: head.total_height)
        sheet, head_cells = longest.name, longest.to_polars()
        if (row_offset := max((read_options.header_line or 0) - 1, 0)) >= longest.total_height > 0:
            raise create_header_line_error(source, row_offset + 1)
        layout = detect_layout(source, head_cells[row_offset:].fill_null("").rows(), read_options)
        row_offset += layout.first_row_index

        def load_body(**options: Any) -> pl.DataFrame:
            options |= {"skip_rows": row_offset, "schema_sample_rows": None}
            return pl.DataFrame(book.load_sheet(sheet, header_row=None, **options).to_polars())

        body, is_duration = _load_typed(load_body, head_cells.columns)
    except fastexcel.FastExcelError as cause:
        reason = str(cause).partition("\n")[0]
        raise DataError(
            t"Cannot read {source} as a workbook: {reason}.", code="workbook.unreadable"
        ) from None
    notices = layout.notices
    if len(heads) > 1:
        option = format_option("sheet")
        message = t"{source}: read its longest sheet, {sheet:q}. Choose another with {option}."
        notices += (Diagnostic(message, "sheet.longest_selected"),)
    row_numbers = np.arange(body.height) + row_offset + 1
    file_format = f"workbook, sheet {format_quoted(sheet)}"
    table = RawTable(source, file_format, body, row_numbers, read_options, notices=notices)
    table = assign_column_names(table, layout.headers)
    table = replace(table, duration_columns=frozenset(compress(table.cells.columns, is_duration)))
    last_index = len(body) - int(table.find_nonempty_rows()[::-1].argmax()) if len(body) else 0
    table = table.select_rows(slice(last_index))
    last_rows = table.cells[1:].tail(HEAD_ROWS).reverse().cast(pl.String).fill_null("").iter_rows()
    count, notices = count_footer_rows(last_rows, layout, lambda k: table.format_location(-k))
    rows = replace(table.select_rows(slice(last_index - count)), notices=table.notices + notices)
    return rows.filter_rows(rows.find_nonempty_rows())


def _select_sheet_names(source: str, sheet_names: list[str], sheet: str | None) -> list[str]:
    if sheet is None:
        return sheet_names
    if sheet not in sheet_names:
        sheets = format_names(sheet_names)
        raise DataError(
            t"{source} has no sheet {sheet:q}. It has {sheets}.", code="sheet.not_found"
        )
    return [sheet]


def _load_typed(load_body: _Loader, names: Sequence[str]) -> tuple[pl.DataFrame, list[bool]]:
    """The cells with durations in seconds, and whether each column holds durations."""
    from fastexcel import UnsupportedColumnTypeCombinationError

    try:
        body = load_body()
    except UnsupportedColumnTypeCombinationError:  # Durations and text share a column.
        if len(names) > 1:
            loaded = [_load_typed(partial(load_body, use_columns=[n]), [n]) for n in names]
            body = pl.DataFrame([cells[:, 0] for cells, _ in loaded])
            return body, [is_duration for _, (is_duration,) in loaded]
        text, durations = (load_body(dtypes=dtype).to_series() for dtype in ("string", "duration"))
        seconds = format_numbers(durations.dt.total_microseconds() / 1e6)
        return seconds.fill_null(text).to_frame(), [True]
    is_duration = [dtype == pl.Duration for dtype in body.dtypes]
    body = body.with_columns(pl.col(pl.Duration).dt.total_microseconds() / 1e6)
    return _restore_precision(load_body, body), is_duration


def _restore_precision(load_body: _Loader, body: pl.DataFrame) -> pl.DataFrame:
    """In a column that has text too, fastexcel rounds numbers to nine decimals."""
    numbers = {c.name: c.cast(pl.Float64, strict=False) for c in body if c.dtype == pl.String}
    names = [name for name, parsed in numbers.items() if parsed.count()]
    if not names:
        return body
    # A text cell such as "007" loads as a float too, but only a number loads as a boolean.
    floats, booleans = (load_body(use_columns=names, dtypes=kind) for kind in ("float", "boolean"))
    return body.with_columns(
        format_numbers(floats[name]).zip_with(
            booleans[name].is_not_null() & numbers[name].is_not_null(), body[name]
        )
        for name in names
    )
