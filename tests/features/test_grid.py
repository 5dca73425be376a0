import numpy as np
import pytest

from tests.errors import raises_code
from tests.features.reference import look_up_cells
from valuecast import SettingError
from valuecast.features import Grid


def test_state_on_edge_belongs_to_upper_cell():
    features = Grid([1, 2.5, 10])
    assert features.n_features == 4
    assert features.indices([-1e300, 1, 2.4, 2.5, 10, 1e300])[:, 0].tolist() == [0, 1, 1, 2, 3, 3]


@pytest.mark.parametrize(("width", "tilings"), [(1, 1), (2, 5), (3, 37)])
def test_grid_matches_edge_lookup(width, tilings):
    rng = np.random.default_rng(0)
    edges = [
        [np.sort(rng.integers(20, size=rng.integers(8))) for _ in range(tilings)]
        for _ in range(width)
    ]
    states = rng.integers(-2, 42, (300, width)) / 2
    expected_edges = [
        [np.r_[-np.inf, tiling_edges, np.inf] for tiling_edges in tiling]
        for tiling in zip(*edges, strict=True)
    ]
    np.testing.assert_array_equal(
        Grid(edges).indices(states), look_up_cells(expected_edges, states)
    )
    np.testing.assert_equal(Grid(edges).cell_edges(), expected_edges)


def test_single_edge_list_applies_to_every_tiling():
    assert Grid([[0], [[1], [2, 3]]]).n_features == 2 * 2 + 2 * 3


def test_quantile_cells_have_equal_counts():
    states = np.random.default_rng(0).lognormal(size=800)
    indices = Grid.from_data(states, tiles=4, tilings=2).indices(states)
    assert np.bincount(indices.ravel()).tolist() == [200] * 4 + [100, 200, 200, 200, 100]


@pytest.mark.parametrize("true_count", [0, 1, 50, 99])
def test_ties_leave_no_empty_cell(true_count):
    states = np.arange(100) < true_count
    features = Grid.from_data(states)
    assert features.n_features == len(np.unique(features.indices(states)))
    assert features.n_features == (8 if true_count else 4)


def test_from_data_rejects_too_many_quantiles():
    with raises_code(SettingError, "features.too_many", count_text=f"{10**12:,}", unit="quantiles"):
        Grid.from_data([0, 1], 10**6, 10**6)


@pytest.mark.parametrize(
    ("arguments", "code", "parameters"),
    [
        ({"edges": [2, 1]}, "edges.not_sorted", {}),
        ({"edges": 3}, "edges.not_sorted", {}),
        ({"edges": [[1], [np.nan]]}, "array.not_finite", {"element": "edges[1][0]"}),
        (
            {"edges": [[[1], [2]], [[1], [2], [3]]]},
            "edges.wrong_tiling_count",
            {"j": 0, "tilings": 3},
        ),
        ({"edges": [[1], [2]], "columns": [4]}, "edges.wrong_dimension_count", {}),
        ({"edges": [[1]] * 80}, "features.too_many", {"count_text": "1.21e+24", "unit": "cells"}),
    ],
)
def test_grid_rejects_invalid_arguments(arguments, code, parameters):
    with raises_code(SettingError, code, **parameters):
        Grid(**arguments)
