"""Features for one state at a time, from Numba, PyFixedReps, MushroomRL or plain NumPy.

The Numba tile coder stands in for that of PyFixedReps 4, which has no build for Python 3.14. It is
faster than that release, whereas the tile coder of release 3 is less than half as fast.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from mushroom_rl.features import Features
from mushroom_rl.features.basis import FourierBasis
from mushroom_rl.features.tiles import Tiles
from numba import njit


class Coder(NamedTuple):
    size: int
    encode: Callable
    is_sparse: bool
    """Whether `encode` gives indices, rather than a vector."""

    @property
    def dot(self) -> Callable:
        return _sum_at if self.is_sparse else np.dot

    def encode_dense(self, state):
        x = self.encode(state)
        return np.bincount(x, minlength=self.size) if self.is_sparse else x


def _sum_at(weights, indices):
    return weights[indices].sum(0)


def compile_tile_coder(low, high, tile_count, tiling_count) -> Coder:
    """Diagonal offsets and clipping at the edges, as in PyFixedReps."""
    low, scale = low.astype(float), tile_count / (high - low)

    @njit
    def compute_indices(state):
        indices = np.empty(tiling_count, np.int64)
        for tiling in range(tiling_count):
            index = tiling
            for axis in range(len(low)):
                cell = int((state[axis] - low[axis]) * scale[axis] + tiling / tiling_count)
                index = index * tile_count + min(max(cell, 0), tile_count - 1)
            indices[tiling] = index
        return indices

    return Coder(tiling_count * tile_count ** len(low), compute_indices, True)


def create_tile_coders(tiles) -> dict[str, Coder]:
    """Both displace their tilings in their own way, so they learn only roughly the same."""
    low, high = np.broadcast_arrays(tiles.low, tiles.high)
    grids = Tiles.generate(tiles.tilings, [tiles.tiles + 1] * len(low), low, high)
    mushroom = Features(tilings=grids)
    return {
        "Numba and NumPy": compile_tile_coder(low, high, tiles.tiles, tiles.tilings),
        "MushroomRL": Coder(mushroom.size, mushroom.compute_indexes, True),
    }


def create_rbf_encoder(centers, width) -> Callable:
    np.float_ = np.float64  # noqa: NPY201  PyFixedReps 3 reads this alias, which NumPy 2 removed.
    from PyFixedReps import RBF

    return RBF({"centers": centers, "width": width}).encode


def create_fourier_coders(basis) -> dict[str, Coder]:
    """For states in the unit cube."""
    width = len(basis.low)
    frequencies = np.pi * np.array(list(product(range(basis.order + 1), repeat=width)))
    ranges = np.zeros(width), np.ones(width)
    mushroom = Features([FourierBasis(*ranges, c / np.pi) for c in frequencies])
    return {
        "NumPy": Coder(len(frequencies), lambda state: np.cos(frequencies.dot(state)), False),
        "MushroomRL": Coder(mushroom.size, mushroom, False),
    }
