import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

from tests.errors import raises_code
from tests.features.reference import as_dense
from valuecast import DataError, SettingError
from valuecast.features import (
    RBF,
    Aggregation,
    Coarse,
    Concat,
    Custom,
    Fourier,
    Grid,
    Identity,
    Leaves,
    OneHot,
    Polynomial,
    Ramps,
    Tiles,
    base,
    check_feature_map,
)
from valuecast.settings import deserialize_settings, is_storable, serialize_settings

RNG = np.random.default_rng(0)
# Two real columns, which extend outside [0, 1], and a category from 0 to 3.
STATES = np.column_stack([RNG.uniform(-0.1, 1.1, (24, 2)), RNG.integers(4, size=24)])
LOW, HIGH = (0, 0, 0), (1, 1, 3)


def compute_sparse_squares(states):
    return csr_array(states**2)


MAPS = {
    "aggregation": Aggregation(LOW, HIGH, (2, 3, 4)),
    "aggregation of a column": Aggregation(0, 1, 5, columns=1),
    "tiles": Tiles(LOW, HIGH, 4, 8),
    "wrapped and integer tiles": Tiles(LOW, HIGH, (3, 4, 1), 19, wrap=(1, 0, 0), integer=(0, 0, 1)),
    "tiles with given offsets": Tiles(0, 1, 4, 3, offsets=RNG.random((3, 2)), columns=(1, 0)),
    "hashed tiles": Tiles(LOW, HIGH, 4, 5, size=23),
    "grid": Grid([[0.2, 0.7], [[0.5], [0.1, 0.3, 0.9]], []]),
    "leaves": Leaves([[0, 1, 2], [2, 0, 0]], [[0.5, 0.2, 1], [2, 0.1, 0.9]]),
    "deep leaves": Leaves(RNG.integers(3, size=(5, 31)), RNG.random((5, 31))),
    "grid of quantiles": Grid.from_data(STATES, columns=[2, 0]),
    "coarse grid": Coarse.grid(LOW, HIGH, 3),
    "coarse intervals": Coarse([0.1, 0.5, 0.6], 0.25, columns=[0]),
    "round rbf": RBF(RNG.random((70, 2)), 0.3, columns=(2, 0)),
    "rbf": RBF.random(LOW, HIGH, 11),
    "ramps": Ramps(np.cos(np.arange(57)).reshape(3, 19), np.linspace(-1, 1, 19)),
    "polynomial": Polynomial(LOW, HIGH, (2, 0, 3)),
    "fourier": Fourier(0, 1, 4, columns=(0, 1), scale_steps=True),
    "identity": Identity(),
    "identity with an intercept": Identity(columns=[2, 0], intercept=True),
    "one-hot": OneHot(4, columns=2),
    "function": Custom(np.tanh),
    "function of one state": Custom(np.cumsum, batched=False),
    "sparse function": Custom(compute_sparse_squares),
    "stripes": Concat(*(Tiles(0, 1, 4, 4, columns=[j]) for j in range(2))),
    "many maps": Concat(*(Aggregation(0, 1, bins, columns=0) for bins in range(1, 13))),
    "binary mixture": Concat(OneHot(4, columns=2), Coarse.grid(LOW, HIGH, 2), Grid([1], columns=0)),
    "nested mixture": Concat(
        Tiles(LOW, HIGH, size=64),
        np.tanh,
        Concat(OneHot(4, columns=2), Fourier(0, 1, columns=1, scale_steps=True), Identity()),
    ),
}
for_every_map = pytest.mark.parametrize("features", MAPS.values(), ids=MAPS)


def have_equal_features(a, b):
    return np.array_equal(as_dense(a.transform(STATES)), as_dense(b.transform(STATES)))


@for_every_map
def test_map_passes_conformance_checks(features):
    check_feature_map(features, STATES)


@for_every_map
def test_map_survives_clone_pickle_and_storage(features):
    for original in features, features.prepare(STATES):
        assert have_equal_features(clone(original), features)
        assert have_equal_features(pickle.loads(pickle.dumps(original)), features)
        if is_storable(tree := serialize_settings(original)):
            assert have_equal_features(deserialize_settings(tree), features)


@pytest.mark.parametrize("name", ["tiles", "grid"])
def test_map_works_with_read_only_buffers(name):
    """joblib and Dask may pass a map this way to a worker."""
    buffers = []
    pickled = pickle.dumps(MAPS[name], protocol=5, buffer_callback=buffers.append)
    assert have_equal_features(pickle.loads(pickled, buffers=map(bytes, buffers)), MAPS[name])


@for_every_map
def test_map_works_in_pipeline(features):
    pipeline = make_pipeline(features, SGDRegressor(tol=None, max_iter=2))
    assert pipeline.fit(STATES, STATES[:, 0]).predict(STATES).shape == (len(STATES),)
    assert have_equal_features(make_pipeline(features).fit(STATES), features)


@for_every_map
def test_long_block_equals_short_blocks(features):
    batch_result = as_dense(features.transform(np.tile(STATES, (30, 1))))
    np.testing.assert_allclose(batch_result, np.tile(as_dense(features.transform(STATES)), (30, 1)))


@for_every_map
def test_chunked_transform_equals_single_call(features, monkeypatch):
    prepared, states = features.prepare(STATES), np.tile(STATES.astype(np.float32), (18, 1))[::2]
    expected = as_dense(prepared.transform(states))
    monkeypatch.setattr(base, "CHUNK_ENTRIES", 100)
    np.testing.assert_array_equal(as_dense(prepared.transform(states)), expected)
    states[200, 1] = np.nan
    with raises_code(DataError, "array.not_finite", element="states[200, 1]"):
        prepared.transform(states)
    with raises_code(DataError, "states.wrong_shape", shape="(216, 2)"):
        prepared.transform(states[:, ::2])


@for_every_map
def test_unchecked_fill_equals_fill(features):
    prepared = features.prepare(STATES)
    expected = prepared.create_block(STATES)
    block = [np.zeros_like(part) for part in expected]
    assert prepared.unchecked_fill()(STATES, *block) == prepared.fill(STATES, *expected)
    assert all(map(np.array_equal, block, expected, strict=True))


@for_every_map
def test_transform_accepts_any_memory_layout(features):
    read_only = STATES.copy()
    read_only.flags.writeable = False
    expected = as_dense(features.transform(STATES))
    for states in STATES.tolist(), np.asfortranarray(STATES), read_only:
        np.testing.assert_array_equal(as_dense(features.transform(states)), expected)
    prepared = features.prepare(STATES)
    assert prepared.transform(STATES[:0]).shape == (0, prepared.n_features)
    np.testing.assert_allclose(as_dense(prepared.transform(STATES[3])), expected[3:4])


@for_every_map
def test_nan_error_names_element(features):
    states = STATES.copy()
    states[5, 1] = np.nan
    with raises_code(DataError, "array.not_finite", element="states[5, 1]"):
        features.transform(states)


@for_every_map
def test_indices_agree_for_one_and_many_states(features):
    if not features.binary:
        with raises_code(SettingError, "features.not_binary"):
            features.indices(STATES)
        return
    batch_result = features.indices(STATES)
    assert (
        isinstance(batch_result, list)
        if features.n_dense
        else batch_result.shape[1] == features.n_active
    )
    for state, expected in zip(STATES, batch_result, strict=True):
        assert features.indices(state).tolist() == expected.tolist()
        assert features.indices(tuple(state)).tolist() == expected.tolist()
    with raises_code(DataError, "array.not_finite"):
        features.indices(STATES[0] * np.nan)


@for_every_map
@pytest.mark.parametrize("state_count", [1, 15, 17])
def test_fill_writes_only_inside_arrays(features, state_count):
    prepared = features.prepare(STATES)
    dense_buffer = np.full((state_count + 2, prepared.n_dense), -7.0)
    active_buffer = np.full((state_count + 2, prepared.n_active), 2**32 - 1, np.uint32)
    prepared.fill(STATES[:state_count], dense_buffer[1:-1], active_buffer[1:-1])
    assert (dense_buffer[[0, -1]] == -7).all()
    assert (active_buffer[[0, -1]] == 2**32 - 1).all()


@for_every_map
def test_fill_rejects_undersized_arrays(features):
    prepared = features.prepare(STATES)
    block = prepared.create_block(STATES)
    for undersized in [part[1:] for part in block], [part[:, 1:].copy() for part in block]:
        with raises_code(DataError, "fill.wrong_shapes"):
            prepared.fill(STATES, *undersized)
    if is_storable(serialize_settings(features)):
        with raises_code(DataError, "fill.wrong_shapes"):
            prepared.fill(np.empty((len(STATES), 0)), *block)


@for_every_map
def test_map_is_unchanged_inside_concat(features):
    features.transform(STATES)  # A cached kernel must not keep its offsets.
    neighbour = Concat(Identity(columns=1), OneHot(4, columns=2))
    expected = np.hstack(
        [as_dense(part.transform(STATES)) for part in (neighbour, features, features, neighbour)]
    )
    np.testing.assert_array_equal(
        Concat(neighbour, features, features, neighbour).transform(STATES).toarray(), expected
    )


def test_map_neither_modifies_nor_aliases_arguments():
    low, centers, edges = np.zeros(3), np.ones((2, 3)), np.array([0.5])
    maps = [Tiles(low, HIGH), Fourier(low, HIGH), RBF(centers, 1), Grid(edges, columns=0)]
    before = [as_dense(features.transform(STATES)) for features in maps]
    assert maps[0].low is low
    for argument in low, centers, edges:
        argument += 0.3
    for features, expected in zip(maps, before, strict=True):
        np.testing.assert_array_equal(as_dense(features.transform(STATES)), expected)


def test_changing_parameter_rebuilds_map():
    features = Tiles(0, 1, 4, 2)
    features.tiles = 9
    assert features.n_features == 20
    with pytest.raises(SettingError):
        features.set_params(high=-1)
    assert repr(features) == "Tiles(low=0, high=1, tiles=9, tilings=2)"


def test_grid_search_selects_best_map():
    states = np.linspace(0, 1, 200)[RNG.permutation(200), None]
    pipeline = Pipeline([("map", Concat(Fourier(0, 1, 1), Identity())), ("ridge", Ridge(1e-6))])
    search = GridSearchCV(pipeline, {"map__map0__order": [1, 5]}, cv=2)
    search.fit(states, np.cos(5 * np.pi * states[:, 0]))
    assert search.best_params_ == {"map__map0__order": 5}
    assert search.best_score_ > 0.999


def test_import_loads_no_optional_library():
    script = "import sys, valuecast.features; print({'sklearn', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
