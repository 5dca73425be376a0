"""Normalization of text whose cells are separated by runs of spaces and tabs."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from valuecast.tables.io.readers.text import scan_lines

_CELL = r'(?:^#+ +)?(?:"[^"]*"|[^ \t]+)'
_DATE_AND_TIME = r"\d+[-/.]\d+[-/.]\d+ +\d+:\d[^ \t]*"


def normalize_whitespace(
    head: Sequence[str], texts: Iterable[bytes]
) -> tuple[Iterator[bytes], str]:
    """The texts with only one kind of separator, and that separator.

    A date and its time stay one cell, if the header has one name for them.
    """
    if re.search(_DATE_AND_TIME, "".join(head[len(head) // 2 :])):
        cell_counts = [len(re.findall(_CELL, line.strip())) for line in head]
        if statistics.mode(reversed([*filter(None, cell_counts)])) - 1 in cell_counts:
            return (_rejoin_cells(text, f"{_DATE_AND_TIME}|{_CELL}") for text in texts), "\t"
    return (_attach_comment_marks(text.replace(b"\t", b" ")) for text in texts), " "


def _rejoin_cells(text: bytes, cell_pattern: str) -> bytes:
    cells = pl.first().str.strip_chars().str.extract_all(cell_pattern)
    lines = scan_lines(text).select(cells.list.join("\t")).collect(engine="streaming")
    return lines.write_csv(include_header=False, quote_style="never").encode()


def _attach_comment_marks(text: bytes) -> bytes:
    """In the header "# a b", the mark is not a cell."""
    return re.sub(rb"#(?<![^\n ]#) +", b"#", text) if b"#" in text else text
