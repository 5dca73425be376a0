"""Tilings whose tiles are the leaves of decision trees."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import SettingError
from valuecast.features.arguments import MAX_FEATURES, as_counts, check_count
from valuecast.features.compiled import BoundKernel, Compiled, require_room
from valuecast.features.internal.tilings import MAX_DIMENSIONS
from valuecast.features.kernels.vectors import (
    LANES,
    allocate_on_stack,
    load_column,
    load_vector,
    store_vector,
    truncate_to_integers,
)
from valuecast.jit import helper, kernel
from valuecast.lanes import Numbers
from valuecast.validation import Floats, Indices, as_finite

TOP_LEVELS = 4
"""In these top levels, testing every node on a vector of states is faster than traversal."""


@dataclass(eq=False, repr=False)
class Leaves(Compiled):
    """One active feature for each tree: the leaf that the state reaches.

    The trees are complete and equally deep. Node 0 is the root, and node k leads to 2k + 2 if the
    state's column is at least the node's edge, and otherwise to 2k + 1. Features are numbered by
    tree, and then by leaf.

    Args:
        splits: (trees, 2**depth − 1): the column of the state that each node reads.
        edges: of the same shape: the threshold of each node.
    """

    splits: ArrayLike
    edges: ArrayLike

    binary = True

    def __post_init__(self) -> None:
        splits = as_counts(self.splits, "splits", least=0)
        edges = as_finite(self.edges, "edges", SettingError)
        tree_count, node_count = splits.shape if splits.ndim == 2 else (0, 0)
        if (
            edges.shape != splits.shape
            or not tree_count * node_count
            or node_count & (node_count + 1)
        ):
            raise SettingError(
                t"splits has shape {splits.shape} and edges has {edges.shape}. Each needs a row "
                t"for every tree, of 1, 3, 7, 15, ... nodes.",
                code="trees.wrong_shape",
            )
        self.n_active = tree_count
        self.n_features = check_count(
            splits.size + tree_count, MAX_FEATURES, "leaves", "Use fewer trees."
        )
        self._splits = _as_heap(self._select_columns(splits, 0)).astype(np.uint32)
        self._edges, self._depth = _as_heap(edges), node_count.bit_length()

    def _bind(self) -> BoundKernel:
        trees = self._splits, self._edges, self._depth
        return partial(_fill_leaves, *trees, self._read_width, self._active_at, self._shift)


def _as_heap(trees: Numbers) -> Numbers:
    """All nodes, level by level. Of T trees, root t is node T + t, and k leads to 2k or 2k + 1."""
    starts = 2 ** np.arange(1, trees.shape[1].bit_length()) - 1
    levels = np.split(trees, starts, axis=1)
    return np.concatenate([np.zeros_like(levels[0]), *levels], axis=None)


@kernel
def _fill_leaves(
    splits: Indices,
    edges: Floats,
    depth: int,
    read_width: int,
    offset: int,
    shift: int,
    states: Floats,
    _: Floats,
    active: Indices,
) -> int:
    """Level by level, so that the CPU can pipeline the traversals of several trees."""
    tree_count, width = len(splits) >> depth, states.shape[1]
    require_room(states, read_width, active, offset + tree_count)
    uses_vectors = (
        depth >= TOP_LEVELS
        and len(states) > LANES // 4
        and width <= min(4 * tree_count, MAX_DIMENSIONS)
    )
    xs = allocate_on_stack(width * uses_vectors, LANES, np.float64)
    reached = allocate_on_stack(1 << TOP_LEVELS, LANES, np.uint32)
    for first in range(0, len(states), LANES):
        batch, rows = states[first : first + LANES], active[first:]
        for j in range(len(xs)):
            store_vector(xs, j, 0, load_column(states, first, j), LANES)
        for tree in range(tree_count * uses_vectors):
            _test_top_nodes(xs, splits, edges, tree_count + tree, reached)
            for i in range(len(batch)):
                heap_index = ((tree_count + tree) << TOP_LEVELS) + reached[1, i]
                rows[i, np.uint64(offset + tree)] = heap_index
        for i in range(len(batch)):
            state, nodes = batch[i], rows[i, offset:]
            for tree in range(0 if uses_vectors else tree_count):
                nodes[tree] = tree_count + tree
            for _level in range(depth - TOP_LEVELS * uses_vectors):
                for tree in range(tree_count):
                    node = nodes[tree]
                    nodes[tree] = 2 * node + (state[splits[node]] >= edges[node])
            for tree in range(tree_count):
                nodes[tree] += shift - len(splits)
    return 0


@helper
def _test_top_nodes(
    xs: Floats, splits: Indices, edges: Floats, root: int, reached: Indices
) -> None:
    """Bottom-up, set `reached[1]` to each state's node, `TOP_LEVELS` below `root`."""
    for level in range(TOP_LEVELS - 1, -1, -1):
        for k in range(1 << level):
            node, row = np.uint64((root << level) + k), (1 << level) + k
            goes_left = truncate_to_integers(load_vector(xs, splits[node], 0) < edges[node])
            if level == TOP_LEVELS - 1:
                node_indices = np.where(goes_left, 2 * k, 2 * k + 1)
            else:
                node_indices = np.where(
                    goes_left,
                    load_vector(reached, 2 * row, 0),
                    load_vector(reached, 2 * row + 1, 0),
                )
            store_vector(reached, row, 0, node_indices, LANES)
