"""Reading many small files, whose fixed costs would exceed that of parsing their rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import batched, groupby
from pathlib import Path

import numpy as np

from valuecast.errors import DataError
from valuecast.tables.io.forking import require_polars_threads
from valuecast.tables.io.raw_table import RawTable
from valuecast.tables.io.sources import FileSource, OpenedSource

_BATCH_SIZE, _MAX_BYTES = 128, 2**17
_MIN_FILE_COUNT = 8


def read_sources(sources: Sequence[OpenedSource]) -> Iterator[Iterable[RawTable]]:
    """The blocks of each source. One without rows has none."""
    for batch in batched(sources, _BATCH_SIZE, strict=False):
        texts = [_read_text(source) if len(batch) >= _MIN_FILE_COUNT else None for source in batch]
        for _, group in groupby(
            zip(batch, texts, strict=True), lambda item: item[1] and item[1][0]
        ):
            files, contents = zip(*group, strict=True)
            yield from _parse_jointly(files, contents) or map(_skip_if_empty, files)


def _read_text(source: OpenedSource) -> tuple[bytes, bytes] | None:
    """The first line and the other lines of a small file in UTF-8."""
    if isinstance(source, FileSource) and isinstance(path := source.path_or_dataset, Path):
        with suppress(OSError, UnicodeError):
            if path.stat().st_size <= _MAX_BYTES:
                header, _, body = path.read_bytes().partition(b"\n")
                body.decode()  # Another encoding is detected file by file.
                return header + b"\n", body.rstrip(b"\r\n") + b"\n" if body.strip() else b""
    return None


def _parse_jointly(
    files: Sequence[FileSource], texts: Sequence[tuple[bytes, bytes]]
) -> list[list[RawTable]] | None:
    """The table of each file, if every line below their shared header is simply a row."""
    if len(files) < _MIN_FILE_COUNT or not texts[0]:
        return None
    bodies = [body for _, body in texts]
    starts = np.cumsum([0, *(body.count(b"\n") for body in bodies)]).tolist()
    require_polars_threads()
    try:
        blocks = [*files[0].read_bytes(b"".join([texts[0][0], *bodies]))]
    except DataError, UnicodeError:
        return None
    table = RawTable.concatenate(blocks) if blocks else None
    if not (table and table.separator) or table.notices:
        return None
    is_row_per_line = np.array_equal(table.line_numbers, np.arange(starts[-1]) + 2)
    if not is_row_per_line or _may_have_footers(bodies, table.separator):
        return None
    return [
        [replace(table, name=file.name, cells=table.cells[start:stop], line_numbers=lines)]
        if len(lines := table.line_numbers[: stop - start])
        else []
        for file, start, stop in zip(files, starts, starts[1:], strict=False)
    ]


def _may_have_footers(bodies: Iterable[bytes], separator: str) -> bool:
    """Whether the first two cells of a file's last line are unlike those of all first lines."""

    def describe_line(line: bytes) -> bytes:
        start = b"|".join(line.strip().split(separator.encode(), 2)[:2])
        return re.sub(rb"[^0|]+", b"a", re.sub(rb"[-+]?\d[\d.,]*", b"0", start))

    first_lines, last_lines = set(), set()
    for body in filter(None, bodies):
        first_lines.add(describe_line(body[: body.find(b"\n")]))
        last_lines.add(describe_line(body[body.rfind(b"\n", 0, -1) + 1 :]))
    return not last_lines <= first_lines


def _skip_if_empty(source: OpenedSource) -> Iterator[RawTable]:
    try:
        yield from source
    except DataError as error:
        if error.code != "table.no_rows":
            raise
