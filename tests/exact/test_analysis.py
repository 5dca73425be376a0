"""Figures for the 1000-state walk (Sutton and Barto, example 9.1) come from linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuecast as vc
from tests.errors import raises_code
from valuecast.exact.span import to_dense
from valuecast.features import Aggregation, Concat, Identity, OneHot, Polynomial, Tiles
from valuecast.learners import LSTD, TD, Decay, MonteCarlo

WALK, TEN_GROUPS = vc.tasks.random_walk(), Aggregation(1, 1000, 10)


def compute_reference(mrp, X, gamma, lam):
    """A, b and both weight vectors, computed from their definitions."""
    P, D, identity = mrp.transitions.toarray(), np.diag(mrp.distribution()), np.eye(mrp.n_states)
    traces = X.T @ D @ np.linalg.inv(identity - gamma * lam * P)
    A, b = traces @ (identity - gamma * P) @ X, traces @ mrp.expected_rewards
    best = np.linalg.pinv(D**0.5 @ X, 1e-10) @ D**0.5 @ mrp.values(gamma)
    return A, b, np.linalg.pinv(A, 1e-10) @ b, best


@pytest.mark.parametrize(
    ("features", "best", "td"),
    [
        (Aggregation(1, 1000, 5), 0.10495, 0.23346),
        (TEN_GROUPS, 0.05438, 0.11674),
        (Aggregation(1, 1000, 20), 0.02732, 0.04823),
        (Tiles(1, 1000, 5, 50), 0.00210, 0.00225),
        (Tiles(1, 1000, 5, 50, size=2**20), 0.00210, 0.00225),
    ],
)
def test_analyze_gives_known_errors_on_random_walk(features, best, td):
    result = WALK.analyze(features, 1)
    assert np.sqrt([result.best_ve, result.td_ve]) == pytest.approx([best, td], abs=5e-6)
    np.testing.assert_allclose(result.A @ result.td_weights, result.b, atol=1e-14)
    assert result.bound is None


def test_analyze_gives_known_weights_on_random_walk():
    result = WALK.analyze(TEN_GROUPS, 1)
    best = [-0.8301, -0.6516, -0.4661, -0.2791, -0.0867, 0.0928, 0.2791, 0.4661, 0.6516, 0.8301]
    td = [-0.6932, -0.4805, -0.3033, -0.1458, -0.0009, 0.1224, 0.2497, 0.3881, 0.5437, 0.7305]
    assert result.best_weights == pytest.approx(best, abs=5e-5)
    assert result.td_weights == pytest.approx(td, abs=5e-5)


@pytest.mark.parametrize("lam", [0, 0.7, 1])
@pytest.mark.parametrize("mrp", [vc.tasks.random_chain(90), vc.tasks.random_walk(90, 5)], ids=repr)
@pytest.mark.parametrize(
    "features",
    [
        Tiles(0, 90, 5, 4),
        OneHot(100),
        Concat(Aggregation(0, 90, 3), Polynomial(0, 90, 2)),
        lambda s: np.hstack([np.sin(s), 2 * np.sin(s), 0 * s, s / 90]),
        lambda s: np.cos(s * np.arange(120)),
    ],
    ids=["singular", "unused", "mixed", "custom and singular", "more than states"],
)
def test_analyze_matches_definitions(mrp, features, lam):
    X = to_dense(vc.features.as_feature_map(features).transform(mrp.states))
    result = mrp.analyze(features, 0.9, lam)
    results = result.A, result.b, result.td_weights, result.best_weights
    for actual, expected in zip(results, compute_reference(mrp, X, 0.9, lam), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert result.td_ve == pytest.approx(mrp.value_error(X @ result.td_weights, gamma=0.9))


@given(st.integers(0, 10**6), st.floats(0, 0.999), st.floats(0, 1), st.integers(1, 4))
def test_bound_holds_on_random_chains(seed, gamma, lam, branching):
    X = np.random.default_rng(seed).normal(size=(20, 4))
    mrp = vc.tasks.random_chain(20, branching, seed)
    result = mrp.analyze(lambda states: X[states[:, 0].astype(int)], gamma, lam)
    assert result.bound == pytest.approx(result.best_ve * (1 - gamma * lam) / (1 - gamma))
    assert result.best_ve * (1 - 1e-9) <= result.td_ve <= result.bound * (1 + 1e-9)


def test_analyze_is_invariant_to_basis():
    legendre = WALK.analyze(lambda s: np.polynomial.legendre.legvander(s[:, 0] / 500 - 1, 12), 1)
    for features in Polynomial(0, 1000, 12), lambda s: s ** np.arange(13):
        result = WALK.analyze(features, 1)
        assert result.best_ve == pytest.approx(legendre.best_ve, rel=1e-4)
        assert result.td_ve == pytest.approx(legendre.td_ve, rel=1e-4)


def test_analyze_is_invariant_to_feature_scale():
    plain, huge = (WALK.analyze(Concat(TEN_GROUPS, f), 1) for f in (Identity(1), lambda s: 1e9 * s))
    assert huge.td_ve == pytest.approx(plain.td_ve)


def test_analyze_accepts_all_zero_features():
    result = WALK.analyze(np.zeros_like, 1)
    assert result.td_weights.tolist() == [0]
    assert result.td_ve**0.5 == pytest.approx(0.40544, abs=5e-6)


def test_analyze_rejects_too_many_features():
    with raises_code(vc.SettingError, "analysis.too_many_features", feature_count=6000):
        vc.tasks.random_walk(6000, 1).analyze(OneHot(6001), 1)


def test_expected_update_uses_dynamic_programming_target():
    result, X, w = (
        WALK.analyze(TEN_GROUPS, 1),
        TEN_GROUPS.transform(WALK.states),
        np.linspace(0, 1, 10),
    )
    direction = X.T @ (WALK.distribution() * (WALK.backup(X @ w, 1) - X @ w))
    np.testing.assert_allclose(result.expected_update(w, 0.5), w + 0.5 * direction)
    np.testing.assert_allclose(result.expected_update(w, 5, 5000), result.td_weights, atol=1e-9)
    with raises_code(vc.DivergenceError, "expected_update.diverged", alpha=1000):
        result.expected_update(w, 1000, 5000)


@pytest.mark.parametrize(
    ("learner", "lam"),
    [
        (MonteCarlo(Decay(1e-2, 3000)), 1),
        (TD(Decay(2e-2, 50_000)), 0),
        (TD(Decay(1e-2, 20_000), lam=0.8), 0.8),
        (LSTD(lam=0.5, ridge=0), 0.5),
    ],
    ids=repr,
)
def test_learners_converge_to_exact_weights(learner, lam):
    model = vc.LinearValue(TEN_GROUPS, learner, gamma=1).fit(WALK.sample(150_000, seed=0))
    result = WALK.analyze(TEN_GROUPS, 1, lam)
    expected = result.best_weights if lam == 1 else result.td_weights
    assert model.weights_ == pytest.approx(expected, abs=0.02)


def test_analyze_accepts_feature_matrix():
    X = to_dense(TEN_GROUPS.transform(WALK.states))
    assert WALK.analyze(X, 1).td_weights == pytest.approx(WALK.analyze(TEN_GROUPS, 1).td_weights)
    with raises_code(
        vc.SettingError, "feature_matrix.wrong_length", row_count=10, state_count=1000
    ):
        WALK.analyze(X.T, 1)
