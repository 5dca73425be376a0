import numpy as np
import pytest
from numpy.testing import assert_allclose

from valuecast.linalg import solve_minimum_norm


def build_singular_system(outside_count, seed=0):
    """A = Xᵀ(X − γX′) of rank 200, where a few next states lie outside the span of the states."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 200)) @ rng.normal(size=(200, 300))
    next_X = np.roll(X, -1, axis=0)
    next_X[:outside_count] = rng.normal(size=(outside_count, 300)) * 50
    return X.T @ (X - 0.9 * next_X), X.T @ rng.normal(size=(1000, 2))


@pytest.mark.parametrize("outside_count", [0, 1, 2])
def test_minimum_norm_solution_matches_pseudoinverse(outside_count):
    A, b = build_singular_system(outside_count)
    b[:, 1] *= outside_count  # Also covers b = 0.
    assert_allclose(solve_minimum_norm(A, b), np.linalg.pinv(A, 1e-12) @ b, atol=1e-9)
    assert solve_minimum_norm(A, b[:, 0]).shape == (300,)


def test_minimum_norm_solution_is_none_for_inconsistent_system():
    A, b = build_singular_system(0)
    assert solve_minimum_norm(A, b + 1) is None
    assert solve_minimum_norm(0 * A, b) is None
