"""Groups of consecutive rows, and statistics of each."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from valuecast.validation import Floats, Ints


@dataclass(frozen=True)
class RowGroups:
    starts: Ints
    stops: Ints

    @classmethod
    def from_runs(cls, *keys: Floats | Ints) -> Self:
        """A new group starts wherever a key changes."""
        changes = 1 + np.flatnonzero(np.any([key[1:] != key[:-1] for key in keys], axis=0))
        return cls(np.append(0, changes), np.append(changes, len(keys[0])))

    @classmethod
    def from_intervals(cls, sorted_values: Floats, max_groups: int) -> Self:
        """Equal-width bins, without the empty ones."""
        edges = np.linspace(sorted_values[0], sorted_values[-1], max_groups, endpoint=False)
        return cls._from_edges(sorted_values, edges)

    @classmethod
    def from_quantiles(cls, sorted_values: Floats, max_groups: int) -> Self:
        """Equal-frequency bins, except that ties stay together."""
        edges = sorted_values[np.arange(max_groups) * len(sorted_values) // max_groups]
        return cls._from_edges(sorted_values, edges)

    @classmethod
    def _from_edges(cls, sorted_values: Floats, edges: Floats) -> Self:
        starts = np.unique(sorted_values.searchsorted(edges))
        return cls(starts, np.append(starts[1:], len(sorted_values)))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, group: int) -> slice:
        return slice(self.starts[group], self.stops[group])

    @property
    def sizes(self) -> Ints:
        return self.stops - self.starts

    def merge_adjacent(self, group_count: int) -> Self:
        """Merge every `group_count` consecutive groups."""
        starts = self.starts[::group_count]
        return type(self)(starts, np.append(starts[1:], self.stops[-1]))

    def split_groups(self, max_size: int) -> Self:
        """Split each group into the fewest equal pieces of at most `max_size` rows."""
        counts = -(-self.sizes // max_size)
        piece_indices = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        start, size, count = (np.repeat(x, counts) for x in (self.starts, self.sizes, counts))
        starts = start + piece_indices * size // count
        return type(self)(starts, start + (piece_indices + 1) * size // count)

    def compute_means(self, x: Floats) -> Floats:
        return np.add.reduceat(x, self.starts) / self.sizes

    def compute_rms(self, x: Floats) -> Floats:
        # Scale by a power of two near the maximum, so that no square overflows or underflows.
        scale = float(np.ldexp(0.5, np.frexp(abs(x).max())[1]))
        return scale * np.sqrt(self.compute_means((x / scale) ** 2))


def sample_evenly(count: int, max_count: int) -> Ints:
    """Up to `max_count` evenly spaced indices from 0 to `count` - 1."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.int64)
