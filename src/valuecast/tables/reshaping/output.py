"""The tables that reshaping produces, and their storage."""

import pickle
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from valuecast.files import create_temporary_directory
from valuecast.tables.episodes.dataset import MAX_CHUNKS_IN_MEMORY
from valuecast.tables.episodes.multi_file import LINES_PER_FILE, MultiFileTable
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.io import OpenedSource, RawTable
from valuecast.validation import Ints

_MAX_FILE_COUNT = 2**62 // LINES_PER_FILE


@dataclass(frozen=True, eq=False)
class ReshapedTable(MultiFileTable):
    """Each episode counts as a file, so that ordering the rows again joins no two of them."""

    key_names: Sequence[str] = ()

    @classmethod
    def create(
        cls, source: RawTable, cells: pl.DataFrame, episodes: Ints, start: int, **fields: Any
    ) -> Self:
        """The rows from index `start` of the reshaped `source`, in episodes with these indices."""
        files = episodes.astype(np.int64) % _MAX_FILE_COUNT
        line_numbers = files * LINES_PER_FILE + start + np.arange(len(cells))
        return cls(source.name, source.format, cells, line_numbers, source.read_options, **fields)

    def format_location(self, row_index: int) -> str:
        """A row has cells of several lines, so its episode and time identify it."""
        names = filter(self.find_column, self.key_names)
        return ", ".join([self.name, *(f"{name} {self[name][int(row_index)]}" for name in names)])


class _SpilledSource:
    """Blocks in a temporary directory, which is removed with this object."""

    def __init__(self, blocks: Iterable[RawTable]) -> None:
        self._paths = list[Path]()
        with ExitStack() as stack:
            directory = stack.enter_context(create_temporary_directory())
            for index, block in enumerate(blocks):
                self._paths.append(Path(directory, str(index)))
                self._paths[-1].write_bytes(pickle.dumps(block))
            weakref.finalize(self, stack.pop_all().close)

    def __iter__(self) -> Iterator[RawTable]:
        for path in self._paths:
            yield pickle.loads(path.read_bytes())


def store_blocks(blocks: Iterator[RawTable], is_large: bool) -> OpenedSource:
    """A source of `blocks` of up to a chunk each: in memory, unless they are too many."""
    first_blocks = [*islice(blocks, 1 if is_large else MAX_CHUNKS_IN_MEMORY)]
    if (following := next(blocks, None)) is None:
        return first_blocks
    return _SpilledSource(chain(first_blocks, [following], blocks))


def gather_columns(table: EpisodeTable, names: Sequence[str]) -> RawTable:
    """These columns of all raw tables, in the order of `table`. A file may lack some."""
    parts = []
    for raw in table.raw_tables:
        spellings = {found: name for name in names if (found := raw.find_column(name))}
        marks = {spellings[n]: mark for n, mark in raw.decimal_marks.items() if n in spellings}
        cells = raw.cells[[*spellings]].rename(spellings)
        parts.append(replace(raw, cells=cells, decimal_marks=marks))
    return RawTable.concatenate(parts).select_rows(table.row_indexer)
