import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.errors import raises_code
from tests.experience import MAPS, UNIT, compute_feature_matrix, generate_transitions
from tests.learners import reference
from valuecast.features import Identity, OneHot, Tiles
from valuecast.learners import LSTD


@pytest.mark.parametrize("lam", [0, 0.8, 1])
@pytest.mark.parametrize("features", MAPS.values(), ids=MAPS)
def test_lstd_matches_reference_equations_and_solution(features, lam):
    walk = generate_transitions(700)
    states = np.unique(np.vstack([walk.states, walk.next_states]), axis=0)
    used = np.flatnonzero(compute_feature_matrix(features, states).any(axis=0))
    episodes = [e._replace(x=e.x[:, used]) for e in walk.episodes(features, 0.9)]
    A, b = reference.normal_equations(episodes, lam)
    for ridge in (0, 0.5):
        model = vc.LinearValue(features, LSTD(lam, ridge), gamma=0.9).fit(walk.data())
        expected = np.linalg.pinv(A + ridge * np.eye(len(A)), rcond=1e-12) @ b
        assert_allclose(model.weights_[used], expected, rtol=1e-6, atol=1e-6)
        assert not np.delete(model.weights_, used).any()
    equations = model.equations_
    places = np.searchsorted(used, equations.visited)
    assert_allclose(equations.A, A[np.ix_(places, places)], atol=1e-9)
    assert_allclose(equations.b, b[places], atol=1e-9)


def test_equations_are_additive_over_episodes():
    first, second = (
        generate_transitions(40, seed=1).data(),
        generate_transitions(300, seed=2).data(),
    )
    whole, *parts = (
        vc.LinearValue(MAPS["mixed"], LSTD(0.7, 0.1), gamma=0.9).fit(data)
        for data in (vc.Trajectories.concatenate([first, second]), first, second)
    )
    total = parts[0].equations_ + parts[1].equations_
    assert_allclose(total.solve(0.1), whole.weights_, atol=1e-9)


def test_lstd_accepts_ridge_per_feature():
    data = vc.Trajectories.from_examples([0, 1, 1], [4, 6, 6])
    model = vc.LinearValue(OneHot(3), LSTD(ridge=[0, 4, 1]), gamma=1, initial_weights=[9, 3, 7])
    assert_allclose(model.fit(data).weights_, [4, (6 + 6 + 4 * 3) / (2 + 4), 7])


def test_lstd_fits_columns_of_different_scales():
    states = np.random.default_rng(0).normal(size=(200, 3)) * [1e-9, 1, 1e9]
    truth = np.array([2e9, 3, 4e-9])
    data = vc.Trajectories.from_examples(states, states @ truth)
    assert_allclose(
        vc.LinearValue(Identity(), LSTD(), gamma=1).fit(data).weights_, truth, rtol=1e-8
    )


def test_lstd_fits_column_with_large_offset():
    x = np.random.default_rng(0).normal(size=200)
    data = vc.Trajectories.from_examples(1e5 + x, 3 * x)
    model = vc.LinearValue(Identity(intercept=True), LSTD(), gamma=1).fit(data)
    assert_allclose(model.predict(1e5 + x), 3 * x, atol=1e-3)


def test_lstd_allocates_only_visited_features():
    features = Tiles(*UNIT, 4, 4, size=2**22)
    model = vc.LinearValue(features, LSTD(), gamma=0.9).fit(generate_transitions().data())
    assert len(model.equations_.A) <= 4 * 5 * 5


def test_lstd_rejects_too_many_visited_features():
    states = np.random.default_rng(0).random((5000, 2))
    model = vc.LinearValue(Tiles(*UNIT, 200, 8), LSTD(), gamma=0.9)
    with raises_code(vc.SettingError, "lstd.too_many_features", limit=10_000):
        model.fit(vc.Trajectories.from_examples(states, np.ones(5000)))


def test_lstd_keeps_precision_over_millions_of_steps():
    n = 4_000_000
    data = vc.Trajectories(np.zeros(n + 1), np.full(n + 1, 0.1), np.zeros(n + 1))
    model = vc.LinearValue(OneHot(2), LSTD(), gamma=0.9).fit(data)
    assert_allclose(model.equations_.A, [[n * (1 - 0.9)]], rtol=3e-12)
    assert_allclose(copy.deepcopy(model).equations_.b, [n * 0.1], rtol=3e-12)
