"""Large sparse chains of each shape. Solutions are checked against their defining equations."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import valuecast as vc
from tests.errors import raises_code
from valuecast.exact.solve import create_solver, dense
from valuecast.features import Aggregation, Tiles

N = 20_000


def build_line(n, down=1.0, up=1.0):
    return sparse.diags_array([down, up], offsets=[-1, 1], shape=(n, n), format="csr")


def build_deterministic_moves(targets):
    return sparse.csr_array((np.ones(N), (np.arange(N), targets)), (N, N))


def build_chain(weights, **options):
    n = weights.shape[0]
    transitions = sparse.diags_array(1 / weights.sum(axis=1)) @ weights
    return vc.MRP(transitions, np.random.default_rng(0).normal(size=n), 0, **options)


def build_random_moves():
    return vc.tasks.random_chain(N).transitions


SHAPES = {
    "line": lambda: build_line(N),
    "drift": lambda: build_line(N, 0.3, 0.7),
    "cycle": lambda: build_deterministic_moves((np.arange(N) + 1) % N),
    "grid": lambda: sparse.kronsum(build_line(100), build_line(100)),
    "resets": lambda: build_line(N) + 1e-4 * build_deterministic_moves(np.zeros(N, int)),
    "random": build_random_moves,
    "random and periodic": lambda: sparse.kron([[0, 1], [1, 0]], build_random_moves()),
    "cycle with rare jumps": lambda: (
        build_deterministic_moves((np.arange(N) + 1) % N) + 1e-3 * build_random_moves()
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_values_and_distribution_satisfy_their_equations(shape):
    mrp = build_chain(SHAPES[shape]())
    values, distribution = mrp.values(0.999), mrp.distribution()
    np.testing.assert_allclose(mrp.backup(values, 0.999), values, rtol=0, atol=1e-9)
    assert distribution.sum() == pytest.approx(1)
    assert abs(distribution @ mrp.transitions - distribution).sum() < 1e-9


@given(
    seed=st.integers(0, 10**6),
    bandwidth=st.sampled_from([0, 1, 4, 30, 400]),
    gamma=st.sampled_from([0, 0.5, 0.9999, 1]),
    shape=st.sampled_from([(), (1,), (3,), (11,)]),
    scale=st.sampled_from([0, 1e-200, 1, 1e200]),
    transposed=st.booleans(),
)
def test_create_solver_matches_dense_solution(seed, bandwidth, gamma, shape, scale, transposed):
    """Some states have no transitions, and the others a small termination probability."""
    rng, n = np.random.default_rng(seed), 400
    sources = np.repeat(np.flatnonzero(rng.random(n) < 0.98), 3)
    targets = np.clip(sources + rng.integers(-bandwidth, bandwidth + 1, len(sources)), 0, n - 1)
    probabilities = 0.999 * rng.dirichlet(np.ones(3), len(sources) // 3).ravel()
    moves = sparse.csr_array((probabilities, (sources, targets)), (n, n))
    moves, b = moves.T if transposed else moves, rng.normal(size=(n, *shape))
    expected = np.linalg.solve(np.eye(n) - gamma * moves.toarray(), b)
    actual = create_solver(moves, float(gamma))(scale * b)
    np.testing.assert_allclose(
        actual, scale * expected, rtol=0, atol=1e-9 * scale * np.ptp(expected)
    )


@pytest.mark.parametrize("mixes_quickly", [True, False])
def test_dense_chain_is_factorized_only_if_iteration_fails(mixes_quickly, monkeypatch):
    rng, n = np.random.default_rng(0), 1100
    distances = abs(np.arange(n)[:, None] - np.arange(n))
    mrp = build_chain(rng.random((n, n)) if mixes_quickly else np.exp(-distances) + 1e-12)
    factorize = Mock(wraps=dense.factorize_dense)
    monkeypatch.setattr(dense, "factorize_dense", factorize)
    P = mrp.transitions.toarray()
    expected = np.linalg.solve(np.eye(n) - 0.999 * P, mrp.expected_rewards)
    np.testing.assert_allclose(mrp.values(0.999), expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(mrp.distribution() @ P, mrp.distribution(), rtol=1e-9)
    assert factorize.called != mixes_quickly


def test_values_scale_to_large_banded_chain():
    walk = vc.tasks.random_walk(100_000, max_jump=1)
    np.testing.assert_allclose(walk.values(1), np.linspace(-1, 1, 100_002)[1:-1], atol=1e-7)
    assert walk.mean_length == pytest.approx(50_000 * 50_001)  # The gambler's ruin.


def test_analyze_scales_to_large_random_chain():
    result = vc.tasks.random_chain(100_000).analyze(Aggregation(0, 100_000, 4), 0.9, lam=0.5)
    assert 0 < result.best_ve <= result.td_ve <= result.bound


def test_distribution_handles_rare_state_with_high_in_degree():
    shortcuts = sparse.csr_array(
        (np.full(20, 0.2), (np.arange(1, 21), np.zeros(20, int))), (600, 600)
    )
    distribution = build_chain(build_line(600, 0.3, 0.7) + shortcuts).distribution()
    assert distribution[-10] / distribution[-11] == pytest.approx(0.7 / 0.3)


def test_distribution_handles_underflowing_probabilities():
    mrp = build_chain(build_line(2000, 0.3, 0.7))
    distribution = mrp.distribution()
    assert distribution[-10] / distribution[-11] == pytest.approx(0.7 / 0.3)  # Detailed balance.
    result = mrp.analyze(Tiles(0, 2000, 100, 4), 0.9)
    assert result.best_ve <= result.td_ve <= result.bound


@pytest.mark.parametrize("n", [200, 2000])
def test_undiscounted_sum_rejects_ill_conditioned_chain(n):
    moves = build_line(n, 0.3, 0.7) + sparse.diags_array(0.7 * (np.arange(n) == n - 1))
    mrp = vc.MRP(moves, 1, 0, exits=0.3 * (np.arange(n) == 0))
    for call in mrp.distribution, lambda: mrp.values(1):
        with raises_code(vc.DataError, "chain.ill_conditioned"):
            call()
    assert mrp.values(0.9)[-1] == pytest.approx(10)
