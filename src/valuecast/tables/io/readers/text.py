"""Decoding of a file into blocks of complete rows, in UTF-8 with line feeds."""

import codecs
import io
import re
from collections.abc import Buffer, Iterator
from itertools import chain
from typing import Any

import chardet
import numpy as np
import polars as pl
from numpy.typing import NDArray

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.tables.io import sizes

# Among rows of digits, a few accents cannot distinguish one code page from another.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_MAX_LINES_PER_CELL = 1000
_CACHE_BYTES, _MIN_QUERY_BYTES = 2**18, 2**16


def read_text_blocks(source: str, file: Any, encoding: str | None) -> Iterator[bytes]:
    """One or more blocks. A short remainder joins the last, so that a footer has rows above it."""
    chunks = _transcode_chunks(source, iter(lambda: _read_chunk(file), b""), encoding)
    text = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    for chunk in chunks:
        end = _find_last_row_end(text) if len(chunk) > sizes.BLOCK_BYTES // 8 else 0
        if end:
            yield _normalize_line_endings(text[:end])
        text = text[end:] + chunk
    yield _normalize_line_endings(text)


def count_character(text: Buffer, character: str) -> int:
    """NumPy counts several times as fast as `bytes.count`."""
    return sum(int(np.count_nonzero(array == ord(character))) for array in _slice_bytes(text))


def _slice_bytes(text: Buffer, overlap: int = 0) -> Iterator[NDArray[np.uint8]]:
    """Views of `text` that fit in the CPU cache."""
    array, size = np.frombuffer(text, np.uint8), _CACHE_BYTES
    return (array[start : start + size + overlap] for start in range(0, len(array), size))


def scan_lines(text: Buffer) -> pl.LazyFrame:
    """One row for each line of the text."""
    # Polars decompresses any input that starts like a compressed stream, as "x^2" does.
    return pl.scan_lines(b"".join([b"\n", text])).slice(1)


def split_lines(text: Buffer) -> pl.Series:
    """The lines of a text that ends with a line feed. A Polars query has a large fixed cost."""
    if len(view := memoryview(text)) < _MIN_QUERY_BYTES:
        return pl.Series(values=str(view, "utf-8").split("\n")[:-1], dtype=pl.String)
    return scan_lines(text).collect().to_series()


def _transcode_chunks(
    source: str, chunks: Iterator[bytes], encoding: str | None
) -> Iterator[bytes]:
    """Convert to UTF-8. With no `encoding`, the first chunk that is not ASCII determines it."""
    if encoding:
        _check_encoding(encoding)
    for index, chunk in enumerate(chunks):
        is_ascii = chunk.isascii() and (
            index or b"\0" not in chunk[:_CACHE_BYTES]
        )  # Not UTF-16 or binary.
        codec = encoding or ("ascii" if is_ascii else _detect_encoding(source, chunk))
        if codec == "ascii" and not encoding:
            yield chunk
            continue
        remaining = chain([chunk], chunks)
        # In another code page, a byte that Windows-1252 lacks becomes an escape such as \x81.
        decoded = codecs.iterdecode(remaining, codec, "strict" if encoding else "backslashreplace")
        yield from remaining if codec == "utf-8" else map(str.encode, decoded)
        return


def _read_chunk(file: Any) -> bytes:
    """In a seekable file, read to the end of a line, so that the chunk is a block with no copy."""
    size = sizes.BLOCK_BYTES
    if isinstance(file, io.BufferedReader) and file.seekable():
        start = file.tell()
        file.seek(start + size)
        size += len(file.readline(size // 8))
        file.seek(start)
    return bytes(file.read(size))


def _detect_encoding(source: str, chunk: bytes) -> str:
    encoding = chardet.detect(chunk, max_bytes=2**25, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError(
            t"{source} is not a log. Save it as CSV, Parquet, JSON Lines or xlsx.",
            code="file.unknown_format",
        )
    return encoding


def _check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except LookupError:
        option = format_option("encoding", encoding)
        raise DataError(
            t"{option} is unknown. Use a name such as cp1251.", code="encoding.invalid"
        ) from None


def _find_last_row_end(text: bytes) -> int:
    """The index after the last line break outside quotes. An unclosed quote is ignored."""
    end = last_line_end = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
    quote_count = count_character(text, '"') - text.count(b'"', end) if b'"' in text else 0
    for _ in range(_MAX_LINES_PER_CELL):
        if quote_count % 2 == 0:
            return end
        previous_end = text.rfind(b"\n", 0, end - 1) + 1
        end, quote_count = previous_end, quote_count - text.count(b'"', previous_end, end)
    return last_line_end


def _normalize_line_endings(text: bytes) -> bytes:
    slices = _slice_bytes(text, overlap=1) if b"\r" in text else ()
    has_lone_return = any(((a[:-1] == ord("\r")) & (a[1:] != ord("\n"))).any() for a in slices)
    return re.sub(rb"\r(?!\n)", b"\n", text) if has_lone_return else text
