import numpy as np
import pytest

from tests.errors import raises_code
from valuecast import SettingError
from valuecast.features import RBF, Coarse

RNG = np.random.default_rng(0)
CENTERS, STATES = RNG.random((37, 3)), RNG.random((100, 3))


@pytest.mark.parametrize("shape", [(), (37,), (37, 1), (3,), (1, 3), (37, 3)])
def test_fields_match_formulas(shape):
    radii = RNG.uniform(0.2, 0.6, shape)
    radius_matrix = np.broadcast_to(radii[:, None] if shape == (37,) else radii, CENTERS.shape)
    distances = np.linalg.norm((STATES[:, None] - CENTERS) / radius_matrix, axis=2)
    np.testing.assert_array_equal(Coarse(CENTERS, radii).transform(STATES), distances <= 1)
    rbf = RBF(CENTERS, radii)
    np.testing.assert_allclose(rbf.transform(STATES), np.exp(-(distances**2) / 2), rtol=1e-12)
    np.testing.assert_allclose(rbf.fields(), [CENTERS, radius_matrix])


def test_coarse_field_includes_boundary():
    assert Coarse([[0, 0]], 49).transform([[49, 0], [49.000001, 0]]).tolist() == [[1], [0]]
    assert Coarse([[0, 0]], 5).indices([3, 4]).tolist() == [0]
    intervals = Coarse([0.1, 0.4, 0.7], 0.3)
    assert intervals.indices(0.4).tolist() == [0, 1, 2]
    assert [indices.tolist() for indices in intervals.indices([0, 5])] == [[0], []]


def test_rbf_is_accurate_in_tail():
    states = np.linspace(0, 37, 5000)
    features = RBF([0], 1).transform(states)[:, 0]
    np.testing.assert_allclose(features, np.exp(-(states**2) / 2), rtol=1e-12)
    assert features[0] == 1


def test_distant_states_have_zero_features():
    assert not RBF([0, 1], 0.1).transform([1e308, -50]).any()
    assert not Coarse([0, 1], 0.1).transform([1e308, -50]).any()


def test_grid_layout_includes_both_bounds():
    centers, widths = RBF.grid([0, 10, 0], [1, 20, 4], [2, 3, 1]).fields()
    assert centers.tolist() == [[x, y, 2] for x in (0, 1) for y in (10, 15, 20)]
    np.testing.assert_allclose(widths, [[1, 5, 4]] * 6)
    assert Coarse.grid(0, 2, 50, 0.2).radii == Coarse.grid(0, 2, 50, radii=0.2).radii == 0.2


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("layout", [Coarse.grid, Coarse.random])
def test_default_layouts_cover_range(layout, width):
    features = layout(np.zeros(width), [1, 100, 0.01][:width])
    assert features.transform(STATES[:, :width] * [1, 100, 0.01][:width]).any(axis=1).all()


@pytest.mark.parametrize(
    ("layout", "width", "count"),
    [(Coarse.grid, 1, 2), (Coarse.grid, 6, 2), (Coarse.random, 6, 64), (Coarse.random, 12, 200)],
)
def test_default_fields_distinguish_states(layout, width, count):
    is_inside = layout(np.zeros(width), 5, count).transform(5 * RNG.random((300, width)))
    assert is_inside.any(axis=1).all()
    assert is_inside.mean() < 0.7


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_rbf_is_invariant_to_units(unit):
    features = RBF(CENTERS * unit, 0.4 * unit).transform(STATES * unit)
    np.testing.assert_allclose(features, RBF(CENTERS, 0.4).transform(STATES), rtol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_random_intervals_leave_no_gap(seed):
    assert Coarse.random(0, 1, 16, seed=seed).transform(np.linspace(0, 1, 101)).any(axis=1).all()


def test_seed_determines_random_layout():
    first, repeated, other = (
        RBF.random([0, 5], [1, 6], 20, seed=seed).centers for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert (first != other).all()
    assert (first // 1 == [0, 5]).all()


@pytest.mark.parametrize(
    ("create_map", "code", "parameters"),
    [
        (lambda: Coarse([0, 1], 0), "radii.not_positive", {"name": "radii"}),
        (lambda: RBF([0, 1], [1, 2, 3]), "radii.wrong_shape", {"name": "widths", "shape": "(3,)"}),
        (lambda: Coarse([[0, 0], [1, 1]], [1, 2]), "radii.wrong_shape", {"m": 2, "d": 2}),
        (lambda: RBF([], 1), "centers.wrong_shape", {"shape": "(0,)"}),
        (lambda: RBF([[0, 0]], 1, columns=[1]), "centers.wrong_shape", {"shape": "(1, 2)"}),
        (lambda: RBF([np.inf], 1), "array.not_finite", {"element": "centers[0]", "value": np.inf}),
        (
            lambda: RBF.grid(np.zeros(12), 1, 10),
            "features.too_many",
            {"count_text": f"{10**12:,}", "unit": "fields"},
        ),
        (lambda: RBF.from_data([0, 1], layout="ring"), "layout.unknown", {"layout": "ring"}),
    ],
)
def test_fields_reject_invalid_arguments(create_map, code, parameters):
    with raises_code(SettingError, code, **parameters):
        create_map()
