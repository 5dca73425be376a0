"""The column names of a file, and the row at which its data starts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from valuecast.diagnostics import Diagnostic, format_option
from valuecast.errors import DataError
from valuecast.tables.formatting import format_count
from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.readers.table_head import Row, TableHead, is_value

HEAD_ROWS = 500
"""The number of rows that are searched for the start of the table."""


@dataclass(frozen=True)
class TableLayout:
    headers: list[str]
    """One for each column; empty where the file has none."""
    header_index: int | None
    first_row_index: int
    min_cell_count: int
    """A row may omit the cells after these."""
    head: TableHead
    notices: tuple[str, ...] = ()


def detect_layout(source: str, rows: Sequence[Row], read_options: ReadOptions) -> TableLayout:
    """If there is a `header_line`, `rows` must start at it."""
    head, header_line = TableHead(source, rows, read_options.missing), read_options.header_line
    if header_line and not any(head.get_row(0)):
        raise create_header_line_error(source, header_line)
    header_index, has_header = (0, True) if header_line else head.find_header()
    if header_line == 0:
        header_index, has_header = head.first_data_index - 1 if head.has_values else -1, False
    indices_below = [i for i in head.nonempty_indices if i > header_index]
    rows_below = map(head.get_row, indices_below if has_header else ())
    annotations = [*takewhile(head.may_be_annotation, rows_below)]
    if not (header_line or any(map(head.is_annotation, annotations))):
        annotations = []
    if (first_index := next(iter(indices_below[len(annotations) :]), None)) is None:
        raise DataError(t"{source} has a header, but no rows below it.", code="table.no_rows")
    notices = []
    if skipped_count := head.nonempty_indices.index(first_index) - has_header:
        lines, option = format_count(skipped_count, "line"), format_option("header_line")
        message = t"{source}: skipped {lines} of titles or units at the top (see {option})."
        notices.append(Diagnostic(message, "header.lines_skipped"))
    column_count = head.column_count
    if not has_header:
        return TableLayout([""] * column_count, None, first_index, column_count, head, (*notices,))

    headers = [*head.get_row(header_index)]
    headers[0] = re.sub(r"^#+\s*(?=\S)", "", headers[0])
    for row in annotations:  # pandas writes the name of its index below those of the columns.
        if row[1:] and not (headers[0] or any(row[1:])):
            headers[0] = row[0]
    is_one_short = len(headers) == column_count - 1
    if is_one_short and _has_row_names([head.get_row(i) for i in indices_below]):
        headers.insert(0, "")
        message = t"{source}: the header is one name short, so column 1 was taken as row names."
        notices.append(Diagnostic(message, "header.row_names"))
    elif not any(cell for row in head.data_rows for cell in row[len(headers) :]):
        headers += [""] * (column_count - len(headers))
    named_count = max((j + 1 for j, name in enumerate(headers) if name), default=len(headers))
    # Instruments name columns that they never fill. In a plain file, a name may hold a separator.
    if named_count > column_count and (skipped_count or header_line):
        name, named_count = headers[column_count], column_count
        message = t"{source}: the rows have no cells for {name:q} and any later column."
        notices.append(Diagnostic(message, "header.extra_names"))
    return TableLayout(headers, header_index, first_index, named_count, head, (*notices,))


def create_header_line_error(source: str, header_line: int) -> DataError:
    option = format_option("header_line", header_line)
    return DataError(
        t"{source} has no column names at {option}. Count all lines from 1, even blank ones.",
        code="header_line.empty",
    )


def _has_row_names(rows: Sequence[Row]) -> bool:
    names = [row[0] for row in rows]
    are_identifiers = all(name.isdigit() or not is_value(name) for name in names)
    return are_identifiers and len(set(names)) == len(names) and any(row[-1] for row in rows)
