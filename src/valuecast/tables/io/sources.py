"""Files and tables of every format, as raw tables. A file's content determines its format."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.progress import show_progress
from valuecast.tables.formatting import format_names
from valuecast.tables.io.decimal_marks import assign_decimal_marks
from valuecast.tables.io.forking import require_polars_threads
from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.raw_table import RawTable
from valuecast.tables.io.readers.delimited import read_delimited
from valuecast.tables.io.readers.frames import read_frame
from valuecast.tables.io.readers.json_records import read_json
from valuecast.tables.io.readers.minari import is_minari, read_minari
from valuecast.tables.io.readers.parquet import read_parquet
from valuecast.tables.io.readers.text import read_text_blocks
from valuecast.tables.io.readers.workbook import read_workbook

type Source = Any
"""A path, a pandas, Polars or Arrow table, a Minari dataset, or a list of those."""

_PARQUET_START = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")
"""A binary Thrift header follows the magic number, unlike in a text whose first name is PAR1."""
_JSON_START = re.compile(rb"\s*+((//|```).*\n)*+\s*+(\[\s*+)?\{")
_GZIP_MAGIC, _ZIP_MAGIC, _XLS_MAGIC = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_METADATA_MEMBER = re.compile(r"/$|^__MACOSX/|\.DS_Store$")


@dataclass(frozen=True)
class FileSource:
    """A file or a Minari dataset. Each iteration reads it again, as blocks of consecutive rows."""

    name: str
    path_or_dataset: Any
    read_options: ReadOptions
    text_columns: frozenset[str]
    """The columns of delimited text that the CSV parser must not convert to numbers."""

    def __iter__(self) -> Iterator[RawTable]:
        require_polars_threads()
        source = self.name
        try:
            if is_minari(self.path_or_dataset):
                blocks = read_minari(source, self.path_or_dataset, self.read_options)
            else:
                blocks = assign_decimal_marks(self._read_file())
            yield from _require_rows(source, blocks)
        except UnicodeError as cause:
            raise DataError(
                t"Cannot read {source} as text: {cause}. Specify its {format_option('encoding')}.",
                code="text.undecodable",
            ) from None
        except (
            OSError,
            EOFError,
            zlib.error,
            zipfile.BadZipFile,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as cause:
            reason = getattr(cause, "strerror", None) or str(cause).partition("\n")[0]
            raise DataError(t"Cannot read {source}: {reason}.", code="file.read_failed") from None

    def read_bytes(self, content: bytes) -> Iterator[RawTable]:
        """The blocks of a file with this `content`, and the same options."""
        return assign_decimal_marks(self._read_content(io.BufferedReader(io.BytesIO(content))))

    def _read_file(self) -> Iterator[RawTable]:
        path, byte_count = Path(self.path_or_dataset), 0
        with path.open("rb") as file:
            if file.seekable() and _PARQUET_START.match(file.peek(5)):
                yield from read_parquet(self.name, path, self.read_options)
                return
            with show_progress(path.stat().st_size, "Reading") as advance:
                for block in self._read_content(_decompress_file(self.name, file)):
                    yield block
                    if file.seekable():
                        advance(file.tell() - byte_count)
                        byte_count = file.tell()

    def _read_content(self, file: Any) -> Iterable[RawTable]:
        source, read_options, magic = self.name, self.read_options, file.peek(5)
        if _PARQUET_START.match(magic):
            return read_parquet(source, file.read(), read_options)
        if magic.startswith((_ZIP_MAGIC, _XLS_MAGIC)):
            return [read_workbook(source, file.read(), read_options)]
        texts = read_text_blocks(source, file, read_options.encoding)
        first_text = next(texts)
        if _JSON_START.match(first_text):
            return [read_json(source, b"".join([first_text, *texts]), read_options)]
        return read_delimited(source, chain([first_text], texts), read_options, self.text_columns)


type OpenedSource = Iterable[RawTable]
"""The blocks of one file or table. It can be iterated any number of times."""


def get_source_name(source: OpenedSource) -> str:
    return source.name if isinstance(source, FileSource) else next(iter(source)).name


def open_sources(
    source: Source, read_options: ReadOptions, text_columns: Collection[str] = ()
) -> list[OpenedSource]:
    """Read tables and pipes now, and files lazily."""
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise DataError(
            t"There is no log to read. Pass one or more files or tables.", code="source.missing"
        )
    opened: list[OpenedSource] = []
    for number, item in enumerate(sources, 1):
        if isinstance(item, str | os.PathLike):
            path, name = Path(item), os.fspath(item)
            # Remote workers have another working directory. A Minari ID is not a path.
            location = path.absolute() if path.exists() else name
            file = FileSource(name, location, read_options, frozenset(text_columns))
            opened.append([*file] if path.is_fifo() or path.is_char_device() else file)
        elif is_minari(item):
            opened.append(FileSource(item.id, item, read_options, frozenset()))
        else:
            name = f"Table {number}" if len(sources) > 1 else "The table"
            opened.append([*_require_rows(name, [read_frame(name, item, read_options)])])
    return opened


def add_text_columns(sources: Iterable[OpenedSource], names: set[str]) -> list[OpenedSource]:
    """Sources that keep these columns as text too. Those that are already read stay as they are."""
    return [
        replace(s, text_columns=s.text_columns | names) if isinstance(s, FileSource) else s
        for s in sources
    ]


def read_raw_tables(
    source: Source, read_options: ReadOptions, text_columns: Collection[str] = ()
) -> list[RawTable]:
    """One raw table for the whole of each file or table."""
    opened = open_sources(source, read_options, text_columns)
    return [RawTable.concatenate([*blocks]) for blocks in opened]


def _decompress_file(source: str, file: io.BufferedReader) -> Any:
    """The content of a gzip or zip file. Any other file, or a workbook, is returned as it is."""
    if file.peek(4).startswith(_GZIP_MAGIC):
        return gzip.GzipFile(fileobj=file)
    if not file.peek(4).startswith(_ZIP_MAGIC):
        return file
    seekable_file = file if file.seekable() else io.BufferedReader(io.BytesIO(file.read()))
    archive = zipfile.ZipFile(seekable_file)
    names = [name for name in archive.namelist() if not _METADATA_MEMBER.search(name)]
    if _WORKBOOK_MEMBERS & {*names}:
        seekable_file.seek(0)
        return seekable_file
    if len(names) != 1:
        members = format_names(names, 5) or "no file"
        raise DataError(
            t"{source} holds {members}. Unzip it, and name the logs to read.",
            code="zip.not_one_file",
        )
    try:
        return archive.open(names[0])
    except RuntimeError as cause:  # A password, or an unsupported compression method.
        raise DataError(
            t"Cannot read {source}: {cause}. Unzip it first.", code="zip.unsupported"
        ) from None


def _require_rows(source: str, blocks: Iterable[RawTable]) -> Iterator[RawTable]:
    """The blocks that have rows. Raise if none has."""
    has_rows = False
    for block in blocks:
        if block.row_count:
            has_rows = True
            yield block
    if not has_rows:
        raise DataError(t"{source} has no rows.", code="table.no_rows")
