"""Gradient boosting: shallow trees, each fitted to the residuals of its predecessors."""

from typing import NamedTuple

import numpy as np

from valuecast.automatic.log import MAX_FLOAT
from valuecast.automatic.trees.kernels import BIN_COUNT, Bytes, TreeBuffers, Trees, grow_trees
from valuecast.features.leaves import Leaves
from valuecast.jit import kernel
from valuecast.validation import Floats, Ints

_BATCH_SIZE = 6
"""The number of trees between updates of the column sampling weights."""


class Forest(NamedTuple):
    features: Leaves
    weights: Floats
    gains: Floats
    """For each column, the reduction in squared error from the splits on it."""


class Booster:
    """Fits forests on rows of `states`. Each column is binned at its quantiles only once."""

    def __init__(self, states: Floats) -> None:
        # The last edge exceeds every state, and represents the absence of a split.
        self._edges = np.full((states.shape[1], BIN_COUNT), MAX_FLOAT)
        self._bins = np.empty(states.shape[::-1], np.uint8)
        for j in range(states.shape[1]):
            column = states[:, j].copy()
            edges = _compute_bin_edges(column)
            self._edges[j, : len(edges)] = edges
            _fill_bins(column, self._edges[j], self._bins[j])

    def fit_forest(
        self, rows: Ints, targets: Floats, tree_count: int, depth: int, columns: Ints | None = None
    ) -> Forest:
        """Fit a forest whose leaf weights sum to approximately `targets`, given at `rows`.

        Each tree uses a sample of `rows` and of `columns` (by default, all columns). A column's
        sampling weight increases with its gain so far.
        """
        rng = np.random.default_rng([tree_count, depth, len(rows)])
        columns = np.arange(len(self._bins)) if columns is None else columns
        target_scale = abs(targets).max() or 1.0  # Squares must not overflow or underflow.
        bins, residuals = self._bins[columns].take(rows, axis=1), targets / target_scale
        width, row_count = bins.shape
        rows_per_tree = min(row_count, max(2000, row_count // 8))
        columns_per_tree = min(width, max(6, min(40, width * 3 // 10), width // 10))
        trees, gains = Trees.allocate(tree_count, depth), np.zeros(width)
        buffers = TreeBuffers.allocate(row_count, rows_per_tree, columns_per_tree, 2**depth - 1)
        for start in range(0, tree_count, _BATCH_SIZE):
            batch = Trees._make(array[start : start + _BATCH_SIZE] for array in trees)
            size, sampling_weights = len(batch.splits), 1 + 2 * width * gains / (gains.sum() or 1)
            column_order = np.argsort(rng.exponential(size=(size, width)) / sampling_weights)
            sampled_columns = column_order[:, :columns_per_tree].astype(np.uint32)
            sampled_rows = rng.integers(row_count, size=(size, rows_per_tree), dtype=np.uint32)
            grow_trees(bins, residuals, sampled_rows, sampled_columns, batch, buffers)
            gains += np.bincount(batch.splits.ravel(), batch.gains.ravel(), width)
        splits, all_gains = columns[trees.splits], np.zeros(len(self._bins))
        all_gains[columns] = gains
        leaves = Leaves(splits.astype(np.uint32), self._edges[splits, trees.thresholds])
        return Forest(leaves, target_scale * trees.weights.ravel(), all_gains)


def _compute_bin_edges(column: Floats) -> Floats:
    """Up to `BIN_COUNT` − 1 edges, each midway between a quantile and the next smaller value."""
    values = np.sort(column)
    quantiles = values[np.arange(1, BIN_COUNT) * (len(values) - 1) // (BIN_COUNT - 1)]
    # No edge may separate values that differ only by rounding, such as sin 1h and sin 11h.
    starts = np.unique(values.searchsorted(quantiles - 1e-12 * abs(quantiles).max()))
    starts = starts[starts > 0]
    return np.asarray(values[starts - 1] / 2 + values[starts] / 2)


@kernel
def _fill_bins(column: Floats, edges: Floats, bins: Bytes) -> None:
    """Count the `edges` at or below each value, by branchless binary search."""
    for i in range(len(column)):
        index = 0
        for step in (32, 16, 8, 4, 2, 1):
            index += step * (column[i] >= edges[index + step - 1])
        bins[i] = index
