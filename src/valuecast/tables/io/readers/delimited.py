"""Text whose cells are separated by commas, semicolons, tabs, bars or runs of spaces."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from valuecast.diagnostics import Diagnostic, format_option
from valuecast.errors import DataError
from valuecast.tables.formatting import format_count
from valuecast.tables.io.cells import MISSING_NUMBERS
from valuecast.tables.io.numerals import AMBIGUOUS_NUMBER, THREE_DIGIT_INTEGER, UNAMBIGUOUS_POINT
from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.raw_table import RawTable, normalize_name
from valuecast.tables.io.readers.headers import assign_column_names, count_footer_rows
from valuecast.tables.io.readers.layout import (
    HEAD_ROWS,
    TableLayout,
    create_header_line_error,
    detect_layout,
)
from valuecast.tables.io.readers.separators import SEPARATOR_NAMES, detect_separator
from valuecast.tables.io.readers.table_head import COMMENT, Row
from valuecast.tables.io.readers.text import count_character
from valuecast.tables.io.readers.tokenizer import Dialect, tokenize_rows
from valuecast.tables.io.readers.whitespace import normalize_whitespace
from valuecast.validation import Flags, Ints

_HEAD_BYTES, _SAMPLE_ROWS = 2**20, 100
_CELL_BYTES = bytes(set(range(256)) - set(b",;|\t #"))
_NUMBER = r"[-+]?(?!0\d)(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d+)?"
"""One with a leading zero, such as 007, may be a label."""
_MARKER = "(?i:" + "|".join(map(re.escape, MISSING_NUMBERS)) + ")"
_NUMERIC_LINES = re.compile(rf"(?:{_NUMBER} *+\n|{_MARKER}\n)*+")
_UNAMBIGUOUS_POINT = re.compile(UNAMBIGUOUS_POINT, re.M)
_SWAP_MARKS = str.maketrans(".,", ",.")


class _TextBlock(NamedTuple):
    text: bytes
    start: int
    stop: int
    """The rows are the complete lines in `text[start:stop]`."""
    first_line: int
    """The number of the line at `start` in the file."""
    is_last: bool
    notices: tuple[str, ...] = ()


class _ParsedBlock(NamedTuple):
    cells: pl.DataFrame
    line_numbers: Ints
    line_count: int
    has_fraction: Iterable[bool] = ()
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class _TextFile:
    source: str
    separator: str
    layout: TableLayout
    header_lines: Sequence[str]
    """The lines above the first row."""


def read_delimited(
    source: str, texts: Iterator[bytes], read_options: ReadOptions, text_columns: Collection[str]
) -> Iterator[RawTable]:
    """A raw table for each block of UTF-8. The first block determines the layout of all.

    Columns of plain numbers are converted during parsing, unless `text_columns` names them.
    """
    text, first_line = next(texts), read_options.header_line or 1
    text = text[_find_line_start(text, first_line - 1) :]
    if first_line > 1 and not text:
        raise create_header_line_error(source, first_line)
    head_lines = _decode_head(text)
    file_separator = separator = detect_separator(head_lines)
    if separator == " ":
        texts, separator = normalize_whitespace(head_lines, chain([text], texts))
        head_lines = _decode_head(text := next(texts))
    head: list[Row] = [[]] * len(head_lines)
    with suppress(DataError):  # The head may end within quotes. A real error recurs below.
        for line_number, row in _split_rows(source, head_lines, separator):
            head[line_number - 1] = row
    layout = detect_layout(source, head, read_options)
    file = _TextFile(source, separator, layout, head_lines[: layout.first_row_index])
    file_format = f"text separated by {SEPARATOR_NAMES[file_separator]}"

    is_numeric, mark = _find_numeric_columns(file, head, read_options.decimal)
    text_keys = set(map(normalize_name, text_columns))
    for j, header in enumerate(layout.headers if text_keys else ()):
        is_numeric[j] &= normalize_name(header or str(j + 1)) not in text_keys
    start = _find_line_start(text, layout.first_row_index)
    first_line += layout.first_row_index
    for block_text, next_text in pairwise(chain([text], texts, [b""])):
        terminated = block_text if block_text.endswith(b"\n") else block_text + b"\n"
        block = _TextBlock(terminated, start, len(terminated), first_line, is_last=not next_text)
        block = _blank_comments(file, _drop_footer(file, block) if block.is_last else block)
        parsed = _tokenize_block(file, block, is_numeric, mark) or _parse_with_csv(file, block)
        notices = layout.notices + block.notices + parsed.notices
        table = RawTable(source, file_format, parsed.cells, parsed.line_numbers, read_options)
        table = assign_column_names(replace(table, notices=notices), layout.headers)
        names, dtypes = table.cells.columns, table.cells.dtypes
        yield replace(
            table,
            separator=file_separator,
            converted_columns=frozenset(
                n for n, t in zip(names, dtypes, strict=True) if t == pl.Float64
            ),
            decimal_marks={
                n: mark for n, flag in zip(names, parsed.has_fraction, strict=False) if flag
            },
        )
        start, first_line = 0, first_line + parsed.line_count


def _find_line_start(text: bytes, line_index: int) -> int:
    return sum(map(len, islice(io.BytesIO(text), line_index)))


def _decode_head(text: bytes) -> list[str]:
    """The first lines. Fewer suffice if the rows evidently start early."""
    lines = [*islice(stream := io.BytesIO(text), HEAD_ROWS)]
    probes = lines[_SAMPLE_ROWS // 2 :: _SAMPLE_ROWS // 2]
    shapes = {(line[:1].isalpha(), line.translate(None, _CELL_BYTES)) for line in probes}
    if len(lines) == HEAD_ROWS and len(shapes) == 1 and probes[0].rstrip()[-1:].isalnum():
        lines = lines[: _SAMPLE_ROWS + 1]
    elif stream.tell() > _HEAD_BYTES:
        lines = lines[: max(text.count(b"\n", 0, _HEAD_BYTES), 2)]
    return [line.decode(errors="replace") for line in lines]


def _find_numeric_columns(
    file: _TextFile, head: Sequence[Row], decimal: str | None
) -> tuple[Flags, str]:
    """A mask of the columns whose first cells are all numbers, and the decimal mark of those.

    There are none if the mark in them could be a thousands separator.
    """
    is_numeric, cell_count = np.zeros(len(file.layout.headers), bool), file.layout.min_cell_count
    rows = (
        row for row in head[file.layout.first_row_index :][:_SAMPLE_ROWS] if len(row) >= cell_count
    )
    texts = ["\n".join(cells) + "\n" for cells in islice(zip(*rows, strict=False), len(is_numeric))]
    has_comma = any("," in text and re.search(r"\d,\d", text) for text in texts)
    if has_comma:
        texts = [text.translate(_SWAP_MARKS) for text in texts]
    is_certain = any("." in text and _UNAMBIGUOUS_POINT.search(text) for text in texts)
    if file.separator == ",":  # It implies a decimal point, except in a column such as 997, 1.004.
        is_certain = not has_comma and (is_certain or not any(map(_suggests_thousands, texts)))
    mark = "comma" if has_comma else "point"
    if is_certain and decimal in (None, mark):
        is_numeric[: len(texts)] = [
            bool(re.search(r"\d", text) and _NUMERIC_LINES.fullmatch(text)) for text in texts
        ]
    return is_numeric, mark


def _suggests_thousands(text: str) -> bool:
    patterns = THREE_DIGIT_INTEGER, AMBIGUOUS_NUMBER
    return "." in text and all(re.search(pattern, text, re.M) for pattern in patterns)


def _drop_footer(file: _TextFile, block: _TextBlock) -> _TextBlock:
    """The block without its trailing empty rows, summaries and remarks."""
    stops = [block.stop]

    def generate_last_rows() -> Iterator[Row]:
        while start := block.text.rfind(b"\n", block.start, stops[-1] - 1) + 1:
            line = block.text[start : stops[-1]].decode(errors="replace")
            stops.append(start)
            with suppress(DataError):
                if line.count('"') % 2 == 0:  # Otherwise it ends a cell of several lines.
                    yield from (row for _, row in _split_rows("", [line], file.separator))
                    continue
            return

    def format_location(count: int) -> str:
        line_index = count_character(memoryview(block.text)[block.start : stops[count]], "\n")
        return f"{file.source}, line {block.first_line + line_index}"

    count, notices = count_footer_rows(generate_last_rows(), file.layout, format_location)
    return block._replace(stop=stops[count], notices=notices)


def _blank_comments(file: _TextFile, block: _TextBlock) -> _TextBlock:
    """Blank each comment among the rows, and each repetition of the header and its block."""
    text, start, stop, layout = block.text, block.start, block.stop, file.layout
    lines = [line.rstrip("\r\n") for line in file.header_lines]
    patterns = []
    if text.find(b"#", start, stop) >= 0 and len(layout.headers) > 1:
        # A label may start with #, but then its line has separators.
        patterns.append(
            rf"#[^{file.separator}\n]*" if layout.head.has_labels_first else COMMENT + ".*"
        )
    header = "" if layout.header_index is None else lines[layout.header_index]
    is_distinctive = layout.head.has_values and any(map(str.isalpha, header))
    needles = [*set(filter(str.isalpha, header)), header]  # A letter is much faster to rule out.
    if is_distinctive and all(text.find(needle.encode(), start, stop) >= 0 for needle in needles):
        patterns += (re.escape(line) for line in lines if re.search(r"[^\W\d]|^\W+$", line))
        keys = {line.partition(file.separator)[0] for line in lines}
        if (
            not layout.head.has_labels_first
        ):  # Metadata, such as a date, may differ in a repetition.
            patterns += (re.escape(k + file.separator) + ".*" for k in keys if k[:1].isalpha())
    if not patterns:
        return block
    has_paired_quotes = r'(?=[^"\n]*+(?:"[^"\n]*+"[^"\n]*+)*+\n)'
    pattern = rf"\n{has_paired_quotes}(?:{'|'.join(patterns)})\r?(?=\n)"
    body, count = re.subn(pattern.encode(), b"\n", b"\n" + text[start:stop])
    if not count:
        return block
    source = file.source
    message = t"{source}: skipped the comments or repeated headers among its rows."
    notices = (*block.notices, Diagnostic(message, "row.comments_skipped"))
    return block._replace(text=body, start=1, stop=len(body), notices=notices)


def _tokenize_block(
    file: _TextFile, block: _TextBlock, is_numeric: Flags, mark: str
) -> _ParsedBlock | None:
    """None unless each line is blank or holds one full row."""
    mark_code = ord("," if mark == "comma" else ".")
    dialect = Dialect(ord(file.separator), mark_code, file.layout.min_cell_count)
    if not (rows := tokenize_rows(block.text, block.start, block.stop, dialect, is_numeric)):
        return None
    cells = pl.DataFrame(rows.columns)
    line_numbers = np.flatnonzero(rows.is_row) + block.first_line
    return _ParsedBlock(cells, line_numbers, len(rows.is_row), rows.has_fraction)


def _parse_with_csv(file: _TextFile, block: _TextBlock) -> _ParsedBlock:
    """Row by row, so that an error can name its line. The file's last line may be truncated."""
    source, column_count = file.source, len(file.layout.headers)
    text = block.text[block.start : block.stop]
    line_count, line_numbers, notices = count_character(text, "\n"), [], []

    def generate_full_rows() -> Iterator[list[str]]:
        lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="\n")
        for line, row in _split_rows(source, lines, file.separator, block.first_line - 1):
            if len(row) >= file.layout.min_cell_count and not "".join(row[column_count:]).strip():
                line_numbers.append(line)
                yield row[:column_count] + [""] * (column_count - len(row))
            elif "".join(row).strip():
                cells = format_count(len(row), "cell")
                problem = t"{source}, line {line} has {cells} instead of {column_count}."
                is_last = block.is_last and line == block.first_line + line_count - 1
                if not is_last or len(row) > column_count:
                    option = format_option("header_line")
                    remedy = t" Give each column one cell a line, and one name (see {option})."
                    raise DataError(problem + remedy, code="row.wrong_cell_count")
                message = problem + t" It is the last, and was left out."
                notices.append(Diagnostic(message, "row.truncated_skipped"))

    rows, schema = generate_full_rows(), {str(j): pl.String for j in range(column_count)}
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(islice(rows, 50_000)):
        batches.append(pl.DataFrame(batch, schema, orient="row"))
    numbers = np.array(line_numbers, np.int64)
    return _ParsedBlock(pl.concat(batches), numbers, line_count, notices=(*notices,))


def _split_rows(
    source: str, lines: Iterable[str], separator: str, line_offset: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line on which it starts."""
    if separator == " ":
        lines = (line.strip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = line_offset + 1
    try:
        for row in reader:
            yield line, row
            line = line_offset + reader.line_num + 1
    except csv.Error as cause:
        raise DataError(
            t"{source}, line {line}: cannot split it into cells ({cause}). Check its quotes.",
            code="row.malformed",
        ) from None
