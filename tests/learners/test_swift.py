import numpy as np
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.errors import raises_code
from tests.experience import MAPS, compute_feature_matrix, generate_transitions
from tests.learners import reference
from valuecast.features import Fourier, Polynomial, Tiles
from valuecast.learners import Decay, SwiftTD, TrueOnlineTD


@pytest.mark.parametrize("bound", [0.03, 0.9], ids=["bound bites", "free"])
@pytest.mark.parametrize("features", MAPS.values(), ids=MAPS)
def test_swift_matches_reference(features, bound):
    walk = generate_transitions(ending=0.01)
    start = np.random.default_rng(1).normal(
        size=compute_feature_matrix(features, walk.states[:1]).shape[1]
    )
    learner = SwiftTD(0.02, 0.8, 1e-4, bound, decay=0.95, trace_floor=1e-100)
    model = vc.LinearValue(features, learner, gamma=0.9, initial_weights=start).fit(walk.data())
    expected = reference.swift(start, walk.episodes(features, 0.9), 0.02, 0.8, 1e-4, bound, 0.95)
    assert_allclose(model.weights_, expected, atol=1e-6)


def test_swift_without_adaptation_equals_true_online_td():
    data = generate_transitions(3000, ending=0.001).data()
    swift, plain = (
        vc.LinearValue(MAPS["mixed"], learner, gamma=0.9).fit(data).weights_
        for learner in (SwiftTD(0.01, meta_step_size=0, trace_floor=1e-12), TrueOnlineTD(0.01))
    )
    assert_allclose(swift, plain, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "variant", "alpha"),
    [("hashed", "SwiftTDBinaryFeatures", 0.01), ("hashed", "SwiftTDBinaryFeatures", 0.08),
     ("own", "SwiftTDNonSparse", 0.01)],
)  # fmt: skip
def test_swift_matches_authors_package(name, variant, alpha):
    swifttd = pytest.importorskip("swifttd")
    walk = generate_transitions(1000, ending=0)
    x = compute_feature_matrix(MAPS[name], np.vstack([walk.states, walk.next_states[-1:]]))
    inputs = [(np.flatnonzero(row) if name == "hashed" else row).tolist() for row in x]
    theirs = getattr(swifttd, variant)(x.shape[1], 0.8, alpha, 0.9, 1e-7, 0.2, 0.99, 1e-4, 1e-10)
    ours = vc.LinearValue(MAPS[name], SwiftTD(alpha, 0.8, 1e-4, 0.2, trace_floor=1e-7), gamma=0.9)
    theirs.step(inputs[0], 0.0)
    for t, next_state in enumerate(walk.next_states):
        # The package works in single precision.
        assert_allclose(
            ours.predict(next_state[None]), theirs.step(inputs[t + 1], walk.rewards[t]), atol=2e-3
        )
        ours.step(walk.states[t], walk.rewards[t], next_state)


@pytest.mark.parametrize("features", [Tiles(1, 1000, 5, 8), Fourier(1, 1000, 5)], ids=repr)
def test_swift_defaults_beat_best_ten_group_aggregation(features):
    walk, model = vc.tasks.random_walk(), vc.LinearValue(features, SwiftTD(), gamma=1)
    for seed in range(3):
        assert walk.value_error(model.fit(walk.sample(5000, seed=seed))) ** 0.5 < 0.054


def test_swift_defaults_fit_basis_of_small_features():
    gymnasium = pytest.importorskip("gymnasium")
    data = vc.collect(gymnasium.make("CartPole-v1"), lambda s: int(s[2] > 0), 12_000, seed=0)
    model = vc.LinearValue(Polynomial.from_data(data, order=2), SwiftTD(), gamma=0.99)
    score = model.fit(data[:10_000]).evaluate(data[10_000:])
    assert score.rmse < 0.75 * score.spread


def test_swift_rejects_decay_schedule():
    with raises_code(vc.SettingError, "step_size.decay_unsupported"):
        SwiftTD(Decay())


@pytest.mark.parametrize("learner", [SwiftTD(lam=1), TrueOnlineTD(lam=1)], ids=repr)
@pytest.mark.parametrize("name", ["tiles", "polynomial", "rbf", "identity"])
@pytest.mark.parametrize("gamma", [0.999, 1])
def test_long_trace_keeps_values_near_possible_returns(learner, name, gamma):
    states = generate_transitions(15_000, ending=0).states
    data = vc.Trajectories(states, np.ones(15_000), np.arange(15_000) % 3000 == 2999)
    model, largest_return = vc.LinearValue(MAPS[name], learner, gamma), 3000 if gamma == 1 else 1000
    for start in range(0, 15_000, 1000):
        values = model.partial_fit(data[start : start + 1000]).predict(states[::30])
        assert abs(values).max() < 1.25 * largest_return


def test_meta_step_is_not_biased_by_rare_rewards():
    rng = np.random.default_rng(0)
    data = vc.Trajectories.from_examples(rng.random(100_000), 500 * (rng.random(100_000) < 0.002))
    model = vc.LinearValue(Tiles(0, 1, 2, 2), SwiftTD(), gamma=0).fit(data)
    assert_allclose(model.predict([0.2, 0.5, 0.8]), 1, atol=0.5)
