import numpy as np
import pytest

from tests.errors import raises_code
from valuecast.errors import DataError, SettingError
from valuecast.features.leaves import Leaves


@pytest.mark.parametrize("depth", [1, 3])
def test_leaves_match_reference_traversal(depth):
    rng = np.random.default_rng(depth)
    splits, edges = rng.integers(4, size=(2, 5, 2**depth - 1))
    states = rng.integers(4, size=(50, 4))  # Many lie on an edge.

    def find_leaf(state, tree):
        node = 0
        for _ in range(depth):
            node = 2 * node + (2 if state[splits[tree, node]] >= edges[tree, node] else 1)
        return tree * 2**depth + node - splits.shape[1]

    expected = [[find_leaf(state, tree) for tree in range(5)] for state in states]
    np.testing.assert_array_equal(Leaves(splits, edges).indices(states), expected)


@pytest.mark.parametrize(
    ("splits", "edges"),
    [([[0, 0]], [[0, 0]]), ([0], [0]), ([[0]], [[0, 0, 0]]), ([[]], [[]])],
)
def test_leaves_reject_malformed_trees(splits, edges):
    with raises_code(SettingError, "trees.wrong_shape"):
        Leaves(splits, edges)


def test_leaves_reject_negative_column():
    with raises_code(SettingError, "counts.invalid"):
        Leaves([[-1]], [[0]])


def test_leaves_reject_states_with_missing_column():
    with raises_code(DataError, "states.missing_column", column=5, width=3):
        Leaves([[5]], [[0]]).transform(np.zeros((2, 3)))
