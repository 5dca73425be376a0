"""Kernels that grow shallow regression trees in sequence, on binned columns.

Node 0 is the root, and node k has the children 2k + 1 and 2k + 2. Histograms hold packed sums: each
row adds 1 plus its residual, scaled so that no sum of residuals reaches 0.5. One addition thus
accumulates both a count and a sum, and rounding separates them.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from valuecast.jit import helper, kernel
from valuecast.validation import Flags, Floats, Indices

type Bytes = NDArray[np.uint8]

BIN_COUNT = 64
STEP_SIZE = 0.1
MIN_LEAF_SIZE = 20
L2_PENALTY = 30.0
"""A leaf's weight shrinks as if the leaf held this many more rows, with zero residuals."""
_ACCUMULATOR_COUNT = 4
"""Adjacent rows often share a leaf. Separate accumulators break their dependency chain."""
_TIE_FACTOR = 1 + 1e-6
"""A split must beat an earlier one by this factor, so that rounding never decides a tie."""


class Trees(NamedTuple):
    """Arrays with one row for each tree, or the vectors of a single tree."""

    splits: Indices
    """The column that each node tests."""
    thresholds: Bytes
    """The last bin that goes to each node's left child."""
    gains: Floats
    """Each split's reduction in squared error, on the sampled rows."""
    weights: Floats
    """The value of each leaf."""

    @classmethod
    def allocate(cls, tree_count: int, depth: int) -> Self:
        """Trees without splits, in which every row goes left. A node index must fit in a byte."""
        assert 1 <= depth <= 7
        shape = tree_count, 2**depth - 1
        thresholds = np.full(shape, BIN_COUNT - 1, np.uint8)
        weights = np.zeros((tree_count, 2**depth))
        return cls(np.zeros(shape, np.uint32), thresholds, np.zeros(shape), weights)


class TreeBuffers(NamedTuple):
    nodes: Bytes
    """Each row's node in the current tree."""
    counted_rows: Indices
    counted_nodes: Indices
    packed_residuals: Floats
    """These three describe the sampled rows that are added to the current level's histograms."""
    is_counted: Flags
    """True for the smaller of two siblings. The other's histogram is obtained by subtraction."""
    histograms: Floats
    """(columns, nodes, bins), cumulative over the bins."""
    split_scores: Floats
    leaf_sums: Floats

    @classmethod
    def allocate(cls, row_count: int, sample_size: int, column_count: int, node_count: int) -> Self:
        return cls(
            nodes=np.empty(row_count, np.uint8),
            counted_rows=np.empty(sample_size, np.uint32),
            counted_nodes=np.empty(sample_size, np.uint32),
            packed_residuals=np.empty(sample_size),
            is_counted=np.ones(2 * node_count + 1, bool),
            histograms=np.empty((column_count, node_count, BIN_COUNT)),
            split_scores=np.empty(BIN_COUNT),
            leaf_sums=np.empty((2 * node_count + 1, 2 * _ACCUMULATOR_COUNT)),
        )


@kernel
def grow_trees(
    bins: Bytes,
    residuals: Floats,
    rows: Indices,
    columns: Indices,
    trees: Trees,
    buffers: TreeBuffers,
) -> None:
    """Tree k chooses its splits on `rows[k]` and `columns[k]`, then updates all `residuals`."""
    for k in range(len(rows)):
        tree = Trees(trees.splits[k], trees.thresholds[k], trees.gains[k], trees.weights[k])
        scale = 1e-300
        for row in rows[k]:
            scale += 3 * abs(residuals[row])
        for i in range(len(residuals)):
            buffers.nodes[i] = 0
        first_node = 0
        while first_node < len(tree.splits):
            count = _gather_counted_rows(residuals, rows[k], scale, buffers)
            for j in range(columns.shape[1]):
                column = columns[k, j]
                _fill_histograms(bins[column], count, first_node, buffers.histograms[j], buffers)
                for node in range(first_node, 2 * first_node + 1):
                    _update_best_split(buffers.histograms[j, node], column, node, tree, buffers)
            for node in range(first_node, 2 * first_node + 1):
                threshold = tree.thresholds[node]
                _partition_rows(bins[tree.splits[node]], threshold, np.uint8(node), buffers.nodes)
                if not tree.gains[node]:
                    buffers.is_counted[2 * node + 1], buffers.is_counted[2 * node + 2] = False, True
                tree.gains[node] *= scale**2
            first_node = 2 * first_node + 1
        _fit_leaf_weights(residuals, buffers.nodes, buffers.leaf_sums, tree.weights)


@helper
def _gather_counted_rows(
    residuals: Floats, rows: Indices, scale: float, buffers: TreeBuffers
) -> int:
    count, inverse_scale = 0, 1 / scale
    for row in rows:
        node = buffers.nodes[row]
        buffers.counted_rows[count], buffers.counted_nodes[count] = row, node
        buffers.packed_residuals[count] = 1 + residuals[row] * inverse_scale
        count += buffers.is_counted[node]
    return count


@helper
def _fill_histograms(
    bins: Bytes, row_count: int, first_node: int, histograms: Floats, buffers: TreeBuffers
) -> None:
    """Compute one column's histograms for the level that starts at `first_node`."""
    level = range(first_node, 2 * first_node + 1)
    for node in level:
        for b in range(BIN_COUNT * buffers.is_counted[node]):
            histograms[node, b] = 0.0
    for i in range(row_count):
        row_bin = bins[buffers.counted_rows[i]]
        histograms[buffers.counted_nodes[i], row_bin] += buffers.packed_residuals[i]
    for node in level:
        if buffers.is_counted[node]:
            histogram, cumulative = histograms[node], 0.0
            for b in range(BIN_COUNT):
                histogram[b] = cumulative = cumulative + histogram[b]
            if node:
                parent, sibling = histograms[(node - 1) // 2], histograms[node - 1 + node % 2 * 2]
                for b in range(BIN_COUNT):
                    sibling[b] = parent[b] - histogram[b]


@helper
def _update_best_split(
    histogram: Floats, column: int, node: int, tree: Trees, buffers: TreeBuffers
) -> None:
    """Replace the split of `node` by the best one on `column`, if that has a higher gain."""
    count = np.rint(histogram[BIN_COUNT - 1])
    if count < 2 * MIN_LEAF_SIZE:
        return
    total, scores = histogram[BIN_COUNT - 1] - count, buffers.split_scores
    unsplit_score = total**2 / (count + L2_PENALTY)
    best_score, improvement_count = unsplit_score + tree.gains[node], 0
    for b in range(BIN_COUNT):
        left_count = np.rint(histogram[b])
        left_sum = histogram[b] - left_count
        left_weight, right_weight = left_count + L2_PENALTY, count - left_count + L2_PENALTY
        numerator = left_sum**2 * right_weight + (total - left_sum) ** 2 * left_weight
        score = numerator / (left_weight * right_weight)
        is_allowed = (left_count >= MIN_LEAF_SIZE) & (count - left_count >= MIN_LEAF_SIZE)
        scores[b] = score if is_allowed else 0.0
        improvement_count += scores[b] > best_score * _TIE_FACTOR
    if improvement_count:
        threshold = 0
        for b in range(BIN_COUNT):
            is_better = scores[b] > best_score * _TIE_FACTOR
            threshold, best_score = (b, scores[b]) if is_better else (threshold, best_score)
        tree.splits[node], tree.thresholds[node] = column, threshold
        tree.gains[node] = best_score - unsplit_score
        is_left_smaller = 2 * histogram[threshold] < count
        buffers.is_counted[2 * node + 1] = is_left_smaller
        buffers.is_counted[2 * node + 2] = not is_left_smaller


@helper
def _partition_rows(bins: Bytes, threshold: np.uint8, node: np.uint8, nodes: Bytes) -> None:
    """Move the rows of `node` to its children. On bytes, a full scan is faster than a gather."""
    left = np.uint8(2 * node + 1)
    for i in range(len(nodes)):
        child = np.uint8(left + np.uint8(bins[i] > threshold))
        nodes[i] = child if nodes[i] == node else nodes[i]


@helper
def _fit_leaf_weights(residuals: Floats, nodes: Bytes, sums: Floats, weights: Floats) -> None:
    """Set each leaf to its shrunken mean residual over all rows, and subtract it from them."""
    first_leaf = len(weights) - 1
    for node in range(first_leaf, len(sums)):
        for k in range(2 * _ACCUMULATOR_COUNT):
            sums[node, k] = 0.0
    for i in range(len(nodes)):
        leaf, k = sums[nodes[i]], 2 * (i & (_ACCUMULATOR_COUNT - 1))
        leaf[k], leaf[k + 1] = leaf[k] + residuals[i], leaf[k + 1] + 1
    for node in range(first_leaf, len(sums)):
        total = count = 0.0
        for k in range(_ACCUMULATOR_COUNT):
            total, count = total + sums[node, 2 * k], count + sums[node, 2 * k + 1]
        sums[node, 0] = weights[node - first_leaf] = STEP_SIZE * total / (count + L2_PENALTY)
    for i in range(len(nodes)):
        residuals[i] -= sums[nodes[i], 0]
