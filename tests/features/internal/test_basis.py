import itertools

import numpy as np
import pytest

from tests.errors import raises_code
from tests.features.reference import count_outside_states
from valuecast import SettingError
from valuecast.features import Fourier, Polynomial

FORMULAS = {
    Fourier: lambda s, c: np.cos(np.pi * s @ c.T),
    Polynomial: lambda s, c: (s[:, None] ** c).prod(axis=2),
}


@pytest.mark.parametrize("basis", FORMULAS)
@pytest.mark.parametrize(
    "orders", [[0], [20], [500], [7, 7], [3, 0, 5], [4, 0], [0, 0, 2, 1], [2] * 6]
)
def test_basis_matches_formula(basis, orders):
    rng = np.random.default_rng(0)
    low = rng.normal(size=len(orders))
    high = low + rng.uniform(1, 9, len(orders))
    states = np.vstack([rng.uniform(low, high, (100, len(orders))), low, high])
    coefficients = np.array(list(itertools.product(*(range(order + 1) for order in orders))))
    features = basis(low, high, orders)
    expected = FORMULAS[basis]((states - low) / (high - low), coefficients)
    np.testing.assert_allclose(features.transform(states), expected, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(features.coefficients, coefficients)


@pytest.mark.parametrize("basis", FORMULAS)
def test_basis_clips_and_counts_outside_states(basis):
    features, states = basis([0, 0], 1, 3), np.array([[-1e300, 0.5], [2, 2], [1, 0], [0.5, 1.5]])
    np.testing.assert_array_equal(features.transform(states), features.transform(states.clip(0, 1)))
    assert count_outside_states(features, states) == 3


@pytest.mark.parametrize("basis", FORMULAS)
def test_basis_rejects_too_many_features(basis):
    with raises_code(SettingError, "features.too_many", count_text=f"{6**12:,}", unit="features"):
        basis(np.zeros(12), 1, 5)


def test_fourier_step_scales_are_inverse_norms():
    assert Fourier([0, 0], 1, 2).step_scales is None
    scales = Fourier([0, 0], 1, 2, scale_steps=True).step_scales
    np.testing.assert_allclose(scales**-2, [1, 1, 4, 1, 2, 5, 4, 5, 8])
