import numpy as np
import pytest

from tests.errors import raises_code
from tests.features.reference import as_dense, count_outside_states
from valuecast import SettingError
from valuecast.features import (
    Concat,
    Fourier,
    Grid,
    Identity,
    OneHot,
    Polynomial,
    Tiles,
    as_feature_map,
)

RNG = np.random.default_rng(0)
STATES = np.column_stack([RNG.random(300), RNG.integers(2, size=300)])
PARTS = [
    Tiles([0, 0], 1, 3, 19),
    Tiles([0, 0], 1, size=50),
    Grid([0.3, 0.6], columns=0),
    OneHot(2, columns=1),
    Identity(intercept=True),
    np.exp,
    Concat(Tiles(0, 1, columns=0), Polynomial([0, 0], 1)),
]


@pytest.mark.parametrize("seed", range(8))
def test_concat_equals_stacked_transforms(seed):
    parts = [PARTS[k] for k in np.random.default_rng(seed).integers(len(PARTS), size=seed + 1)]
    expected = np.hstack([as_dense(as_feature_map(part).transform(STATES)) for part in parts])
    np.testing.assert_array_equal(as_dense(Concat(*parts).transform(STATES)), expected)


def test_state_outside_several_ranges_counts_once():
    features = Concat(Tiles(0, 1, columns=0), Concat(Fourier(0, 1, columns=1), Identity()))
    assert count_outside_states(features, [[2, 2], [2, 0], [0, 2], [0, 0], [1, 1]]) == 3
    assert count_outside_states(features, [2, 2]) == 1


def test_state_outside_fused_tilings_counts_once():
    features = Concat(Tiles(0, 1, columns=0), Tiles(0, 1, columns=1))
    assert count_outside_states(features, [[2, 2], [2, 0], [0, 2], [0, 0], [1, 1]] * 40) == 120


def test_concat_handles_max_feature_count():
    matrix = Concat(OneHot(2**31 - 1), Identity(1)).transform([5])
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([5, 2**31 - 1], [1, 5])


def test_step_scales_follow_dense_features():
    features = Concat(Tiles(0, 1), Identity(1), Fourier(0, 1, 2, scale_steps=True))
    assert features.step_scales.tolist() == [1, 1, 1, 0.5]
    assert Concat(Tiles(0, 1), Identity(1)).step_scales is None


def test_concat_exposes_nested_parameters():
    features = Concat(OneHot(2), Fourier(0, 1))
    assert features.get_params()["map1__order"] == 3
    assert repr(features.replace(map0__n=5)) == "Concat(OneHot(n=5), Fourier(low=0, high=1))"
    assert features.set_params(map1__order=9).n_features == 12
    features.map1 = OneHot(3)
    assert features.n_features == 5


def test_from_params_ignores_key_order():
    features = Concat(*map(OneHot, range(1, 13)))
    params = dict(sorted(features.get_params(deep=False).items()))
    assert repr(Concat.from_params(params)) == repr(features)


def test_concat_ignores_later_change_to_child():
    tiles = Tiles([0, 0], 1)
    features = Concat(tiles, Identity())
    prepared, expected = features.prepare(STATES), as_dense(features.transform(STATES))
    tiles.tilings = 64
    assert prepared.map0.tilings == 8
    prepared.map0.tilings = 32
    for concat in features, prepared:
        np.testing.assert_array_equal(as_dense(concat.transform(STATES)), expected)


@pytest.mark.parametrize(
    ("maps", "code", "parameters"),
    [
        ([], "concat.empty", {}),
        ([[OneHot(2), OneHot(3)]], "features.not_a_map", {}),
        ([OneHot(2), Tiles([0, 0], 1)], "concat.different_widths", {"sorted_widths": "[1, 2]"}),
        ([OneHot(2), OneHot(2, columns=4)], "concat.different_widths", {"sorted_widths": "[1, 5]"}),
        ([OneHot(2**31), OneHot(1)], "features.too_many", {"count_text": "2,147,483,649"}),
    ],
)
def test_concat_rejects_invalid_maps(maps, code, parameters):
    with raises_code(SettingError, code, **parameters):
        Concat(*maps)
