"""Column names and footers, for every format."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress

from valuecast.diagnostics import Diagnostic
from valuecast.tables.formatting import format_count
from valuecast.tables.io.raw_table import RawTable, check_column_count
from valuecast.tables.io.readers.layout import TableLayout
from valuecast.tables.io.readers.table_head import Row

_EMPTY_HEADER = re.compile(r"[,;\s]*")
_PLACEHOLDER_HEADER = re.compile(r"Unnamed: \d+|__index_level_\d+__|\.\.\.\d+")


def assign_column_names(raw_table: RawTable, headers: Sequence[str]) -> RawTable:
    """Give each column a unique name. One with an empty header gets its number."""
    source = raw_table.name
    check_column_count(source, len(headers))
    headers = ["" if _EMPTY_HEADER.fullmatch(header) else header.strip() for header in headers]
    names: dict[str, None] = {}
    unnamed, notices = set(), [*raw_table.notices]
    for number, header in enumerate(headers, 1):
        name = header or (f"column {number}" if str(number) in headers else str(number))
        if re.fullmatch(r"\*|\^.*\$", name, re.S):  # Polars would interpret it as a pattern.
            name += " "
        if name in names:
            name = f"{name} (column {number})"
            message = t"{source} has {header:q} twice, so one is now {name:q}."
            notices.append(Diagnostic(message, "header.duplicate_name"))
        if not _is_name(header):
            unnamed.add(name)
        names[name] = None
    cells = raw_table.cells.clone()
    cells.columns = [*names]
    return replace(raw_table, cells=cells, unnamed_columns=frozenset(unnamed), notices=(*notices,))


def count_footer_rows(
    last_rows: Iterable[Row], layout: TableLayout, format_location: Callable[[int], str]
) -> tuple[int, tuple[str, ...]]:
    """How many of `last_rows`, from the last one up, are empty, summaries or remarks, and a note.

    `format_location` receives the index of a row from the end, counted from 1.
    """
    count, remark_indices = 0, list[int]()
    is_named = [*map(_is_name, layout.headers)]
    for index, row in enumerate(last_rows, 1):
        cells = [cell.strip() for cell in row]
        is_footer = any(cells) and layout.head.is_footer(cells)
        if is_footer or not any(compress(cells, is_named) if any(is_named) else cells):
            # Rows such as "Samples,60" count only if something separates them from the data.
            remark_indices += range(count + 1, index + is_footer)
            count = index
        elif not layout.head.starts_with_key(cells):
            break
    if not remark_indices:
        return count, ()
    location, rows = format_location(remark_indices[-1]), format_count(len(remark_indices), "row")
    message = t"{location}: left out {rows} of totals or remarks at the end."
    return count, (Diagnostic(message, "row.totals_skipped"),)


def _is_name(header: str) -> bool:
    return not (_EMPTY_HEADER.fullmatch(header) or _PLACEHOLDER_HEADER.fullmatch(header))
