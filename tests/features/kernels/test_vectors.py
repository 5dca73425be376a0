"""Kernels vectorize over states, tilings and features, so any size may leave a remainder."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.features.reference import compute_tiles3_cells, is_one_to_one, look_up_cells
from valuecast.features import RBF, Fourier, Grid, Identity, Leaves, Polynomial, Tiles

seeds, lengths = st.integers(0, 2**32), st.integers(1, 150)


@given(seeds, lengths, st.integers(1, 40), st.integers(1, 20))
def test_tiles_match_reference_at_any_size(seed, state_count, width, tilings):
    rng = np.random.default_rng(seed)
    states = rng.random((state_count, width))
    wrap = rng.random(width) < 0.3
    steps = rng.integers(9, size=width)
    state_count = min(state_count, 600 // tilings)  # Few enough cells to avoid collisions.
    features = Tiles(np.zeros(width), 1, 3, tilings, wrap, 2**31, offsets=steps)
    cells = [
        compute_tiles3_cells(state, 0, 1, 3, tilings, list(steps), wrap)
        for state in states[-state_count:]
    ]
    assert is_one_to_one(features.indices(states)[-state_count:], cells)


@given(seeds, lengths, st.integers(1, 3), st.integers(1, 20), st.integers(0, 70))
def test_grid_matches_reference_at_any_size(seed, state_count, width, tilings, edge_count):
    rng = np.random.default_rng(seed)
    states = rng.integers(-1, 52, (state_count, width))
    features = Grid(np.sort(rng.integers(50, size=(width, tilings, edge_count))))
    expected = look_up_cells(features.cell_edges(), states)
    np.testing.assert_array_equal(features.indices(states), expected)


@given(seeds, lengths, st.integers(1, 12), st.integers(1, 9), st.integers(1, 7))
def test_leaves_match_reference_at_any_size(seed, state_count, width, tree_count, depth):
    rng, node_count, trees = np.random.default_rng(seed), 2**depth - 1, np.arange(tree_count)
    splits = rng.integers(width, size=(tree_count, node_count))
    edges = rng.integers(5, size=(tree_count, node_count))
    states = rng.integers(5, size=(state_count, width))
    nodes = np.zeros((state_count, tree_count), int)
    for _ in range(depth):
        values = np.take_along_axis(states, splits[trees, nodes], axis=1)
        nodes = 2 * nodes + 1 + (values >= edges[trees, nodes])
    expected = trees * 2**depth + nodes - node_count
    np.testing.assert_array_equal(Leaves(splits, edges).indices(states), expected)


@given(seeds, lengths, st.lists(st.integers(0, 18), min_size=1, max_size=3))
def test_bases_match_reference_at_any_size(seed, state_count, orders):
    states = np.random.default_rng(seed).random((state_count, len(orders)))
    low = np.zeros(len(orders))
    fourier, polynomial = Fourier(low, 1, orders), Polynomial(low, 1, orders)
    c = fourier.coefficients
    np.testing.assert_allclose(fourier.transform(states), np.cos(np.pi * states @ c.T), atol=1e-12)
    np.testing.assert_allclose(polynomial.transform(states), (states[:, None] ** c).prod(axis=2))


@given(seeds, lengths, st.integers(1, 12), st.integers(1, 100))
def test_rbf_matches_reference_at_any_size(seed, state_count, width, field_count):
    rng = np.random.default_rng(seed)
    states, centers = rng.random((state_count, width)), rng.random((field_count, width))
    widths = rng.uniform(0.5, 1, (field_count, rng.choice([1, width])))
    expected = np.exp(-0.5 * np.square((states[:, None] - centers) / widths).sum(axis=2))
    np.testing.assert_allclose(RBF(centers, widths).transform(states), expected, rtol=1e-12)


@given(seeds, lengths, st.integers(1, 60))
def test_identity_matches_reference_at_any_size(seed, state_count, width):
    rng = np.random.default_rng(seed)
    states = rng.random((state_count, width))
    columns = np.roll(np.flatnonzero(states[0] <= max(0.95, states[0].min())), seed)
    features = Identity(columns=columns, intercept=True).transform(states)
    np.testing.assert_array_equal(
        features, np.column_stack([states[:, columns], np.ones(state_count)])
    )
