import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.errors import raises_code
from tests.features.reference import (
    compute_tiles3_cells,
    count_outside_states,
    is_one_to_one,
    look_up_cells,
)
from valuecast import SettingError
from valuecast.features import Aggregation, Tiles

LOW, HIGH = np.array([-1.2, -0.07, 3.0, -50.0]), np.array([0.6, 0.07, 4.5, 1e3])


def sample_states(state_count, width):
    return np.random.default_rng(width).uniform(LOW[:width], HIGH[:width], (state_count, width))


@pytest.mark.parametrize(("width", "tilings"), [(1, 1), (2, 8), (3, 16), (4, 32)])
@pytest.mark.parametrize("wrap", [False, True])
def test_tiles_match_tiles3(width, tilings, wrap):
    low, high, states = LOW[:width], HIGH[:width], sample_states(300, width)
    tiles, wraps = [5, 3, 2, 4][:width], [wrap, False, wrap, False][:width]
    cells = [compute_tiles3_cells(state, low, high, tiles, tilings, wrap=wraps) for state in states]
    assert is_one_to_one(Tiles(low, high, tiles, tilings, wraps).indices(states), cells)


@pytest.mark.parametrize(
    ("tilings", "offsets", "steps"),
    [
        (3, "asymmetric", [1, 5, 7]),
        (50, "asymmetric", [1, 3, 7]),
        (8, "uniform", [1, 1, 1]),
        (6, (2, -1, 0), [2, -1, 0]),
    ],
)
def test_offsets_match_reference_displacements(tilings, offsets, steps):
    states = sample_states(200, 3)
    features = Tiles(LOW[:3], HIGH[:3], 3, tilings, offsets=offsets)
    cells = [compute_tiles3_cells(state, LOW[:3], HIGH[:3], 3, tilings, steps) for state in states]
    assert is_one_to_one(features.indices(states), cells)
    assert features.n_features == tilings * 4**3


def test_three_tilings_differ_in_both_dimensions():
    first_edges = [[edges[1] for edges in tiling] for tiling in Tiles([0, 0], 1, 4, 3).cell_edges()]
    assert [len(set(column)) for column in zip(*first_edges, strict=True)] == [3, 3]


def test_explicit_offsets_move_edges():
    features = Tiles(0, 4, 4, 2, offsets=[[0.25], [-0.1]])
    (first,), (second,) = features.cell_edges()
    np.testing.assert_allclose([first, second], np.arange(6) - [[0.25], [0.9]])
    assert features.indices([0.09, 0.1, 0.74, 0.75]).tolist() == [[0, 5], [0, 6], [0, 6], [1, 6]]


@pytest.mark.parametrize("offsets", ["asymmetric", np.random.default_rng(0).random((21, 2))])
def test_indices_change_at_cell_edges(offsets):
    features, states = Tiles(LOW[:2], HIGH[:2], (3, 5), 21, offsets=offsets), sample_states(500, 2)
    expected = look_up_cells(features.cell_edges(), states)
    np.testing.assert_array_equal(features.indices(states), expected)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6), st.integers(1, 40), st.integers(1, 40))
def test_boundary_states_use_first_and_last_cell(low, span, tiles, tilings):
    high, epsilon = low + span, span / tiles / tilings / 3
    features = Tiles(low, high, tiles, tilings)
    bottom = features.indices([low + epsilon, low, low - epsilon, -1e308])
    top = features.indices([high - epsilon, high, high + epsilon, 1e308])
    for indices in bottom, top:
        assert (indices == indices[0]).all()
        assert (indices // (tiles + 1) == np.arange(tilings)).all()


def test_outside_states_count_once_each():
    states = [[0, 0], [1, 1], [1.1, 0.5], [-1, -1], [0.5, 7]]
    assert count_outside_states(Tiles([0, 0], 1), states) == 3
    assert count_outside_states(Tiles([0, 0], 1, wrap=[False, True]), states) == 2
    assert count_outside_states(Tiles([0, 0], 1), states * 100) == 300


def test_integer_states_on_edges_survive_rounding():
    states, t = np.arange(1000), np.arange(50)
    expected = 6 * t + (states[:, None] + 4 * t) // 200
    np.testing.assert_array_equal(Tiles(0, 1000, 5, 50).indices(states), expected)


def test_integer_and_float_bounds_are_equivalent():
    states = np.linspace(0, 20, 77)
    np.testing.assert_array_equal(Tiles(0, 20).indices(states), Tiles(0.0, 20.0).indices(states))


@pytest.mark.parametrize("size", [None, 4096])
def test_wrap_period_equals_range(size):
    features = Tiles(-np.pi, np.pi, 8, 4, wrap=True, size=size)
    angles = np.append(np.random.default_rng(0).uniform(-np.pi, np.pi, 300), -np.pi)
    for turns in -3, 1, 10:
        shifted = features.indices(angles[:-1] + 2 * np.pi * turns)
        np.testing.assert_array_equal(shifted, features.indices(angles[:-1]))
    np.testing.assert_array_equal(features.indices(np.pi), features.indices(-np.pi))
    assert len(np.unique(features.indices(angles))) == 32
    assert (features.indices(np.pi - 0.01) == features.indices(0.01 - np.pi)).sum() == 3


def test_categories_share_no_tiles():
    features = Tiles([0, 2], [1, 5], 4, 8, integer=[False, True])
    assert features.n_features == 8 * 5 * 4
    indices = features.indices([[0.5, category] for category in range(2, 6)])
    assert len(np.unique(indices)) == indices.size
    assert count_outside_states(features, [[0.5, 1], [0.5, 2], [0.5, 5], [0.5, 6]]) == 2


def test_columns_select_and_order_dimensions():
    states = sample_states(50, 4)
    selecting, plain = (Tiles(LOW[[3, 1]], HIGH[[3, 1]], columns=c) for c in ([3, 1], None))
    np.testing.assert_array_equal(selecting.indices(states), plain.indices(states[:, [3, 1]]))


def test_indices_accept_single_state_in_any_form():
    features = Tiles([0, 0], 8)
    expected = features.indices([[3, 5]])[0]
    strided = np.array([3.0, 0, 5])[::2]
    for state in [3, 5], np.float32([3, 5]), np.int8([3, 5]), np.array([3, 5], ">f8"), strided:
        np.testing.assert_array_equal(features.indices(state), expected)
    assert Tiles(0, 1).indices(0.5).shape == (8,)
    assert Tiles(0, 1).indices([0.5]).shape == (1, 8)
    assert Tiles([0, 0], 1, tilings=3000).indices([0.5, 0.5]).shape == (3000,)


def test_hashing_preserves_tile_sharing():
    states = sample_states(200, 3)
    hashed = Tiles(LOW[:3], HIGH[:3], 9, 20, size=2**31).indices(states)
    assert is_one_to_one(hashed, Tiles(LOW[:3], HIGH[:3], 9, 20).indices(states).tolist())


def test_each_tiling_hashes_into_own_range():
    indices = Tiles(LOW, HIGH, 8, 3, size=10).indices(sample_states(500, 4))
    assert [set(column) for column in indices.T] == [{0, 1, 2}, {3, 4, 5}, {6, 7, 8, 9}]


@pytest.mark.parametrize(("width", "side"), [(1, 20_000), (2, 150), (4, 12), (14, 2)])
def test_hash_collisions_match_chance(width, side):
    cells = np.array(list(itertools.product(range(side), repeat=width)))
    hash_size = 2**16
    features = Tiles(np.zeros(width), side - 1, tilings=4, size=4 * hash_size, integer=True)
    indices = features.indices(cells)
    expected = len(cells) - hash_size * (1 - (1 - 1 / hash_size) ** len(cells))
    for column in indices.T:
        assert abs(len(cells) - len(np.unique(column)) - expected) < 4 * expected**0.5
    # Cells that collide in one tiling are no likelier to in another.
    assert len(cells) - len(np.unique(indices[:, :2], axis=0)) <= 2


@pytest.mark.parametrize("width", [40, 2048])
def test_hashing_handles_over_2_to_64_cells(width):
    features = Tiles(np.zeros(width), 1, 1000, 4, size=2**22)
    indices = features.indices(np.vstack([np.eye(width)[-40:], np.zeros(width)]))
    assert len(np.unique(indices)) == indices.size


def test_hashes_equal_first_release():
    """Changing the hash function would invalidate saved weights."""
    assert Tiles([0, 0], 1, 8, 4, size=2**22).indices([0.37, 0.74]).tolist() == [
        116404,
        1272948,
        2757911,
        3207075,
    ]


def test_too_many_cells_error_reports_count():
    with raises_code(SettingError, "features.too_many", count_text=f"{8 * 11**12:,}", unit="tiles"):
        Tiles(np.zeros(12), 1, 10)
    with raises_code(SettingError, "features.too_many", count_text="8.00e+400", unit="tiles"):
        Tiles(np.zeros(400), 1, 9)
    with raises_code(SettingError, "features.too_many", count_text=f"{10**12:,}", unit="groups"):
        Aggregation(np.zeros(12), 1, 10)


@pytest.mark.parametrize(
    ("arguments", "code", "parameters"),
    [
        ({"high": [1, np.inf]}, "range.unbounded", {"dimension": 1}),
        ({"low": [np.nan, 0]}, "range.unbounded", {"dimension": 0}),
        ({"high": [1, 0]}, "range.empty", {"dimension": 1}),
        ({"high": [1, 1, 1]}, "dimensions.wrong_shape", {"name": "low", "shape": "(2,)"}),
        ({"low": [], "high": []}, "dimensions.wrong_shape", {"name": "low"}),
        ({"tiles": 0}, "counts.invalid", {"name": "tiles"}),
        ({"tiles": 2.5}, "counts.invalid", {"name": "tiles"}),
        ({"tiles": [2, 2, 2]}, "dimensions.wrong_shape", {"name": "tiles"}),
        ({"tilings": 0}, "integer.invalid", {"name": "tilings"}),
        ({"size": 7}, "integer.invalid", {"name": "size", "bounds": "from 8 to 2,147,483,648"}),
        ({"size": 2**32}, "integer.invalid", {"name": "size"}),
        ({"wrap": 10}, "booleans.invalid", {"name": "wrap"}),
        ({"offsets": "random"}, "offsets.unknown", {"offsets": "random"}),
        ({"offsets": [0.5, 0.5]}, "offsets.wrong_shape", {"tilings": 8, "width": 2}),
        ({"integer": True, "high": 2.5}, "categories.invalid_bounds", {}),
        ({"columns": [0, 0]}, "columns.invalid", {}),
        ({"columns": [-1, 0]}, "counts.invalid", {"name": "columns"}),
        ({"columns": [True, False]}, "counts.invalid", {"name": "columns"}),
        ({"columns": ["x", "y"]}, "array.not_numeric", {"name": "columns"}),
        ({"columns": [0, 1, 2]}, "dimensions.wrong_shape", {"name": "low"}),
        (
            {"low": np.zeros(300), "tilings": 2**16},
            "features.too_many",
            {"count_text": "19,660,800", "unit": "pairs of tiling and dimension"},
        ),
        (
            {"low": np.zeros(2049), "size": 64},
            "features.too_many",
            {"count_text": "2,049", "unit": "dimensions"},
        ),
    ],
)
def test_tiles_reject_invalid_arguments(arguments, code, parameters):
    with raises_code(SettingError, code, **parameters):
        Tiles(**{"low": [0, 0], "high": 1} | arguments)


def test_subclass_fill_is_used_for_single_state():
    class Mirrored(Tiles):
        def fill(self, states, as_dense, active):
            return super().fill(1 - states, as_dense, active)

    state = np.array([0.25, 0.125])
    expected = Tiles([0, 0], 1).indices(1 - state)
    np.testing.assert_array_equal(Mirrored([0, 0], 1).indices(state), expected)


@pytest.mark.parametrize("size", [None, 70])
@pytest.mark.parametrize("high", [0.3, 1, 20, 1e9])
def test_each_tiling_has_one_tile_at_boundary(high, size):
    tiles = Tiles([-high, 0], high, 3, 7, size=size)
    edges = high * np.array([-1e9, -1.01, -1, 0, np.nextafter(1, 0), 1, 1.01, 1e9])
    states = np.stack(np.meshgrid(edges, edges), -1).reshape(-1, 2)
    assert (tiles.indices(states) // (tiles.n_features // 7) == np.arange(7)).all()
    np.testing.assert_array_equal(
        tiles.indices(states), tiles.indices(states.clip([-high, 0], high))
    )


@pytest.mark.parametrize("size", [None, 512])
def test_wrapped_angle_is_periodic(size):
    tiles = Tiles(-np.pi, np.pi, 8, 5, wrap=True, size=size)
    angles = np.random.default_rng(0).uniform(0, 20, 200)
    for turns in (-3, 1, 1000):
        np.testing.assert_array_equal(
            tiles.indices(angles + 2 * np.pi * turns), tiles.indices(angles)
        )
    assert (tiles.indices(angles + np.pi) != tiles.indices(angles)).any(axis=1).all()


def test_hashing_is_deterministic_with_chance_collisions():
    cells = np.stack(np.meshgrid(*[np.arange(-20, 20)] * 2), -1).reshape(-1, 2) + 0.5
    first, second = (Tiles([-20, -20], 20, 40, 1, size=2**14) for _ in range(2))
    indices = first.indices(cells)
    np.testing.assert_array_equal(second.indices(cells[::-1])[::-1], indices)
    assert first.indices([0.5, -0.5]) != first.indices([0.5, -1.5])  # hash(-1) == hash(-2)
    expected_collisions = len(cells) ** 2 / 2 / 2**14
    assert len(cells) - len(np.unique(indices)) < expected_collisions + 3 * expected_collisions**0.5


@pytest.mark.parametrize("tilings", [3, 5, 6, 9, 15])
def test_tilings_differ_in_every_dimension(tilings):
    """Along each axis, no two tilings change tiles at the same position."""
    tiles = Tiles([0] * 4, 1, 1, tilings)
    for axis in np.eye(4):
        active = tiles.indices(np.outer(np.linspace(0.001, 0.999, 200), axis))
        changes = (np.diff(active, axis=0) != 0).sum(axis=1)
        assert (changes.max(), changes.sum()) == (1, tilings - 1)
