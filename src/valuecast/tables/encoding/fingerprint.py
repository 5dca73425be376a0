"""Recognizing the rows that a model was fitted on, without storing them."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from valuecast.validation import Flags, Floats

type Hashes = NDArray[np.uint64]

_MAX_HASH_COUNT, _MAX_DOUBLINGS = 20_000, 6
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """A bottom-k sketch: the smallest hashes of a log's windows, which sample them uniformly.

    A few discrete states recur in any log, so windows are made just long enough to be distinct.
    """

    doublings: int
    """A window has 2 ** `doublings` rows."""
    hashes: Hashes

    def __post_init__(self) -> None:
        if self.hashes.dtype != np.uint64 or self.hashes.ndim != 1:
            raise ValueError("its fingerprint is not a list of hashes")

    @classmethod
    def from_rows(cls, row_hashes: Hashes) -> Self:
        hashes = row_hashes
        for doublings in range(_MAX_DOUBLINGS + 1):
            ordered = np.sort(hashes)  # Much faster than np.unique, which would hash them again.
            distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
            if len(distinct) >= 0.99 * len(hashes) or doublings == _MAX_DOUBLINGS:
                break
            hashes = _double_windows(hashes, doublings)
        return cls(doublings, distinct[:_MAX_HASH_COUNT].copy())

    def include_rows(self, row_hashes: Hashes) -> Self:
        return self.merge_with(replace(self, hashes=self._sample_windows(row_hashes)))

    def merge_with(self, other: Self) -> Self:
        hashes = np.sort(np.union1d(self.hashes, other.hashes))
        return replace(self, hashes=hashes[:_MAX_HASH_COUNT])

    def recognize_rows(self, row_hashes: Hashes) -> Flags:
        """For a uniform sample of these rows, whether the log had each."""
        return np.isin(self._sample_windows(row_hashes), self.hashes)

    def _sample_windows(self, row_hashes: Hashes) -> Hashes:
        """The hashes of the windows that are small enough for the sketch."""
        hashes = hash_windows(row_hashes, min(self.doublings, _MAX_DOUBLINGS))
        return hashes[hashes <= self.hashes[-1]] if len(self.hashes) == _MAX_HASH_COUNT else hashes


def hash_rows(states: Floats, clock: Floats | None) -> Hashes:
    """Hash each row's time and state, at the precision that survives any file format."""
    seconds = np.zeros(len(states)) if clock is None else clock
    hashes = seconds.astype(np.int64).view(np.uint64)
    for column in states.T:
        with np.errstate(over="ignore"):
            hashes = _mix_hashes(hashes, column.astype(np.float32).view(np.uint32))
    return hashes


def hash_windows(row_hashes: Hashes, doublings: int) -> Hashes:
    """For each row, the hash of the 2 ** `doublings` rows that end with it."""
    return reduce(_double_windows, range(doublings), row_hashes)


def _double_windows(hashes: Hashes, doublings: int) -> Hashes:
    return _mix_hashes(hashes, np.roll(hashes, 2**doublings))


def _mix_hashes(hashes: Hashes, values: NDArray[np.unsignedinteger]) -> Hashes:
    mixed = (hashes * _MULTIPLIER + values) * _MULTIPLIER
    return mixed ^ (mixed >> np.uint64(29))
