import numpy as np
import pytest

from tests.errors import raises_code
from valuecast import DataError
from valuecast.features import Aggregation


@pytest.mark.parametrize(("low", "high"), [(1, 1000), (0.5, 1000.5), (1, 1001)])
def test_aggregation_splits_random_walk_into_ten_groups(low, high):
    groups = Aggregation(low, high, 10).indices(np.arange(1, 1001))
    np.testing.assert_array_equal(groups[:, 0], np.arange(1000) // 100)


def test_aggregation_with_one_bin_per_integer_is_identity():
    for bin_count in *range(1, 120), 1009, 2**28 - 1:
        states = np.arange(max(bin_count - 2000, 0), bin_count)
        np.testing.assert_array_equal(
            Aggregation(0, bin_count, bin_count).indices(states)[:, 0], states
        )


@pytest.mark.parametrize("first", [0, -37, 100_000])
def test_decimal_edge_belongs_to_upper_group(first):
    states = np.arange(first, first + 101) / 100
    features = Aggregation(states[0], states[-1], 100)
    assert features.indices(states)[:, 0].tolist() == [*range(100), 99]
    assert features.indices(states - 1e-9)[:, 0].tolist() == [0, *range(100)]


def test_aggregation_is_exact_for_large_bounds():
    states = 1e15 + np.arange(10)
    assert Aggregation(1e15, 1e15 + 10, 10).indices(states)[:, 0].tolist() == list(range(10))


def test_last_dimension_varies_fastest():
    features = Aggregation(0, [2, 3], [2, 3])
    assert features.n_features == 6
    assert features.indices([[0, 1], [1, 0], [2, 3], [-5, 9]])[:, 0].tolist() == [1, 3, 5, 2]


def test_aggregation_rejects_wrong_state_width():
    with raises_code(DataError, "states.wrong_shape", shape="(5, 3)"):
        Aggregation([0, 0], 1).transform(np.zeros((5, 3)))
    with raises_code(DataError, "states.wrong_width", width=3, n_inputs=1):
        Aggregation(0, 1).prepare(np.zeros((5, 3)))
    with raises_code(DataError, "states.missing_column", width=3, column=3):
        Aggregation(0, 1, columns=3).transform(np.zeros((5, 3)))
