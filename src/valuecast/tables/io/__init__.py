"""Readers and writers of tables, and the parsing of cells as numbers, labels and times."""

from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.raw_table import RawTable
from valuecast.tables.io.sources import (
    OpenedSource,
    Source,
    get_source_name,
    open_sources,
    read_raw_tables,
)

__all__ = [
    "OpenedSource",
    "RawTable",
    "ReadOptions",
    "Source",
    "get_source_name",
    "open_sources",
    "read_raw_tables",
]
