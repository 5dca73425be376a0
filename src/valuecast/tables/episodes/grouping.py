"""Making the rows of interleaved episodes contiguous. The sort is stable."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from valuecast.errors import DataError
from valuecast.tables.episodes.external_sort import sort_on_disk
from valuecast.tables.episodes.segments import hash_episode_runs
from valuecast.tables.io import RawTable
from valuecast.validation import Ints

_PRECEDING_ROW_COUNT = pl.col("row_count").cum_sum() - pl.col("row_count")


@dataclass(frozen=True, eq=False)
class EpisodeGrouping:
    """The position of each episode's first row, with episodes in order of first appearance."""

    column_names: Sequence[str]
    keys: NDArray[np.uint64]
    """The hash of each episode's labels, sorted."""
    starts: Ints

    @classmethod
    def from_raw_tables(
        cls, raw_tables: Iterable[RawTable], column_names: Sequence[str]
    ) -> Self | None:
        """None if the rows of each episode are already contiguous."""
        counts, run_count, last_key = list[pl.DataFrame](), 0, None
        for raw_table in raw_tables:
            runs = hash_episode_runs(raw_table, column_names)
            run_count += len(runs) - (runs["key"][0] == last_key)
            last_key = runs["key"][-1]
            counts.append(runs)
            if sum(map(len, counts)) > 2 * len(counts[0]):
                counts = [_sum_row_counts(counts)]
        if not counts or run_count == len(totals := _sum_row_counts(counts)):
            return None
        totals = totals.with_columns(start=_PRECEDING_ROW_COUNT).sort("key")
        return cls(column_names, totals["key"].to_numpy(), totals["start"].to_numpy())

    def group_rows(self, raw_tables: Iterable[RawTable], row_count: int) -> Iterator[RawTable]:
        return sort_on_disk(self._assign_positions(raw_tables), row_count)

    def _assign_positions(self, raw_tables: Iterable[RawTable]) -> Iterator[tuple[RawTable, Ints]]:
        next_positions = self.starts.copy()
        for raw_table in raw_tables:
            runs = hash_episode_runs(raw_table, self.column_names)
            runs = runs.with_columns(offset=_PRECEDING_ROW_COUNT.over("key"))
            keys, lengths, offsets = (column.to_numpy() for column in runs)
            episodes = self.keys.searchsorted(keys) % len(self.keys)
            if (self.keys[episodes] != keys).any():
                raise create_changed_file_error(raw_table.name)
            shifts = next_positions[episodes] + offsets - (lengths.cumsum() - lengths)
            np.add.at(next_positions, episodes, lengths)
            yield raw_table, np.repeat(shifts, lengths) + np.arange(raw_table.row_count)


def create_changed_file_error(name: str) -> DataError:
    return DataError(
        t"{name} changed while it was being read. Use a copy of it.", code="file.changed"
    )


def _sum_row_counts(counts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(counts).group_by("key", maintain_order=True).sum()
