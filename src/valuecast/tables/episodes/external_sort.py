"""Sorting more rows than fit in memory, through temporary files."""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from valuecast.files import create_temporary_directory
from valuecast.tables.io import RawTable
from valuecast.validation import Ints


def sort_on_disk(parts: Iterable[tuple[RawTable, Ints]], row_count: int) -> Iterator[RawTable]:
    """Sort the rows by the distinct positions given for them, into tables of up to `row_count`."""
    items = (
        (bucket, (raw_table.select_rows(rows), positions[rows]))
        for raw_table, positions in parts
        for bucket, rows in split_by_bucket(positions // row_count)
    )
    for group in group_on_disk(items):
        raw_tables, positions = zip(*group, strict=True)
        order = np.argsort(np.concatenate(positions), kind="stable")
        yield RawTable.concatenate(raw_tables).select_rows(order)


def split_by_bucket(buckets: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct value of `buckets`, and the indices at which it occurs."""
    order = np.argsort(buckets, kind="stable")
    distinct, starts = np.unique(buckets[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=True)


def group_on_disk[Item](items: Iterable[tuple[int, Item]]) -> Iterator[list[Item]]:
    """The items of each bucket, in ascending order of bucket. Each is written and read once."""
    item_counts = Counter[int]()
    with create_temporary_directory() as directory:
        for bucket, item in items:
            with Path(directory, str(bucket)).open("ab") as file:
                pickle.dump(item, file)
            item_counts[bucket] += 1
        for bucket, item_count in sorted(item_counts.items()):
            with Path(directory, str(bucket)).open("rb") as file:
                group = [pickle.load(file) for _ in range(item_count)]
            Path(directory, str(bucket)).unlink()
            yield group
