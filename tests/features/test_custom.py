import math
import threading

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

from tests.errors import raises_code
from tests.features.reference import as_dense
from valuecast import DataError, SettingError
from valuecast.features import Concat, Custom, Tiles, as_feature_map, base

STATES = np.random.default_rng(0).random((20, 3))


def test_as_feature_map_returns_built_in_map_unchanged():
    tiles = Tiles(0, 1)
    assert as_feature_map(tiles) is tiles


@pytest.mark.parametrize("transformer", [StandardScaler(), KBinsDiscretizer(3, strategy="uniform")])
def test_custom_accepts_object_with_transform(transformer):
    expected = as_dense(transformer.fit_transform(STATES))
    prepared = as_feature_map(transformer).prepare(STATES)
    assert prepared.n_features == expected.shape[1]
    np.testing.assert_array_equal(prepared.transform(STATES), expected)


@pytest.mark.parametrize("width", [4097, 2**31])
def test_custom_rejects_wide_sparse_result_before_densifying(width):
    with raises_code(SettingError, "custom.sparse_too_wide", count=width):
        Custom(lambda s: csr_array((len(s), width))).transform(STATES)


def test_custom_runs_in_calling_thread(monkeypatch):
    threads = set()

    def record_thread(states):
        threads.add(threading.current_thread())
        return np.sort(states)

    monkeypatch.setattr(base, "CHUNK_ENTRIES", 100)
    Concat(Tiles(0, 1, columns=0), record_thread).transform(np.tile(STATES, (1000, 1)))
    assert threads == {threading.current_thread()}


def test_vector_result_is_one_feature():
    np.testing.assert_array_equal(Custom(lambda s: s[:, 1]).transform(STATES), STATES[:, [1]])


def test_function_cannot_modify_states():
    def double_in_place(states):
        states *= 2
        return states

    states = STATES.copy()
    np.testing.assert_array_equal(Custom(double_in_place).transform(states), 2 * STATES)
    np.testing.assert_array_equal(states, STATES)


@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize("state_count", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "function",
    [
        lambda s: [1.0, s[0], s[0] * s[1]],
        lambda s: np.array([s[0], s[1] ** 2]),
        lambda s: [math.sin(s[0])],
        lambda s: np.append(s, 1),
        lambda s: s / s.sum(),
        lambda s: s[0],
    ],
)
def test_custom_detects_unbatched_function(function, state_count, width):
    states = np.random.default_rng(0).random((state_count, width))
    with pytest.raises(DataError, match="batched=False") as raised:
        Custom(function).transform(states)
    assert raised.value.code in ("custom.call_failed", "custom.batch_dependent")
    expected = np.reshape([function(state) for state in states], (state_count, -1))
    np.testing.assert_array_equal(Custom(function, batched=False).transform(states), expected)


def test_non_finite_feature_error_names_state():
    features = Custom(lambda s: np.where(s == 7, np.inf, s))
    with raises_code(
        DataError, "custom.not_finite", value=np.inf, feature_index=1, state="[2. 7.]"
    ):
        features.transform([[0, 1], [2, 7], [3, 4]])


def test_custom_rejects_changing_feature_count():
    prepared = Custom(lambda s: np.ones((len(s), int(s.max())))).prepare(np.ones((2, 1)))
    with raises_code(DataError, "custom.feature_count_changed", count=5, n_dense=1):
        prepared.transform([5])


@pytest.mark.parametrize("value", [None, "tiles", Tiles])
def test_as_feature_map_rejects_non_maps(value):
    with raises_code(SettingError, "features.not_a_map"):
        as_feature_map(value)


@pytest.mark.parametrize("states", [[1, 2, 3], [3, 2, 1], [1, 3, 2]])
def test_custom_rejects_batch_dependent_function(states):
    with raises_code(ValueError, "custom.batch_dependent"):
        Custom(lambda s: s / s.max()).transform(states)
