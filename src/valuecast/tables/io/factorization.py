"""Numbering the distinct cells of a column, five times as fast as a cast to Polars' categories."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from valuecast.jit import kernel, signed
from valuecast.validation import Ints

_INITIAL_SLOT_COUNT = 2**12


def factorize_cells(column: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct cells in order of appearance, and each row's index among them."""
    hashes = column.hash().to_numpy()
    indices, slot_count = np.empty(len(hashes), np.int64), _INITIAL_SLOT_COUNT
    while True:
        slots, first_rows = np.full(slot_count, -1), np.empty(slot_count // 4, np.int64)
        if (count := _index_hashes(hashes, slots, first_rows, indices)) >= 0:
            return column[first_rows[:count]], indices
        slot_count *= 8


@kernel
def _index_hashes(hashes: NDArray[np.uint64], slots: Ints, first_rows: Ints, indices: Ints) -> int:
    """The number of distinct hashes, or -1 if `first_rows` is too short. Probing is linear."""
    count, mask = 0, len(slots) - 1
    for row in range(len(hashes)):
        slot = signed(hashes[row]) >> 16 & mask
        while slots[slot] >= 0 and hashes[first_rows[slots[slot]]] != hashes[row]:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            if count == len(first_rows):
                return -1
            slots[slot], first_rows[count] = count, row
            count += 1
        indices[row] = slots[slot]
    return count
