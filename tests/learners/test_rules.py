from itertools import count, repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import valuecast as vc
from tests.errors import raises_code
from tests.experience import MAPS, UNIT, compute_feature_matrix, generate_transitions
from tests.learners import reference
from valuecast.features import FeatureMap, Fourier, OneHot, Tiles
from valuecast.learners import LSTD, TD, Decay, MonteCarlo, NStepTD, TrueOnlineTD

RULES = {
    "monte carlo": (MonteCarlo, reference.monte_carlo, {}),
    "td": (TD, reference.td, {}),
    "td lambda": (TD, reference.td, {"lam": 0.9}),
    "n-step": (NStepTD, reference.n_step, {"n": 5}),
    "true online": (TrueOnlineTD, reference.true_online, {"lam": 0.9}),
    "online lambda-return": (TrueOnlineTD, reference.online_lambda_return, {"lam": 0.7}),
}


def run_model_and_reference(features, learner, rule, walk, gamma=0.95):
    """The model's weights and the reference's, from the same random start."""
    start = np.random.default_rng(1).normal(
        size=compute_feature_matrix(features, walk.states[:1]).shape[1]
    )
    model = vc.LinearValue(features, learner, gamma=gamma, initial_weights=start)
    return model.partial_fit(walk._replace().data()), rule(start, walk.episodes(features, gamma))


def assert_matches_reference(features, learner, rule, walk, gamma=0.95):
    walk.truncated[-1] = True
    model, expected = run_model_and_reference(features, learner, rule, walk, gamma)
    assert_allclose(model.weights_, expected, atol=1e-9)
    assert_allclose(
        model.predict(walk.states),
        compute_feature_matrix(features, walk.states) @ expected,
        atol=1e-9,
    )


@pytest.mark.parametrize(
    "features",
    [
        pytest.param(m, id=n, marks=[pytest.mark.slow] * (n != "aggregation"))
        for n, m in MAPS.items()
    ],
)
@pytest.mark.parametrize(("learner", "rule", "settings"), RULES.values(), ids=RULES)
def test_rule_matches_reference_on_every_feature_map(features, learner, rule, settings):
    assert_matches_reference(
        features,
        learner(0.01, **settings),
        lambda w, episodes: rule(w, episodes, repeat(0.01), **settings),
        generate_transitions(),
    )


class RotatingIndices(FeatureMap):
    """Three of five features, each of which appears in every column."""

    n_inputs, n_features, n_active = 2, 5, 3

    def fill(self, states, dense, active):
        active[:] = ((5 * states[:, :1]).astype(int) + np.arange(3)) % 5
        return 0


@pytest.mark.parametrize("features", [RotatingIndices(), Tiles(*UNIT, 6, 8), Tiles(*UNIT, 3, 15)])
@pytest.mark.parametrize(("learner", "rule", "settings"), RULES.values(), ids=RULES)
def test_rule_matches_reference_for_any_index_layout(features, learner, rule, settings):
    assert_matches_reference(
        features,
        learner(0.01, **settings),
        lambda w, episodes: rule(w, episodes, repeat(0.01), **settings),
        generate_transitions(120),
    )


@pytest.mark.slow
@pytest.mark.parametrize("power", [0.5, 0.7, 1])
@pytest.mark.parametrize(("learner", "rule", "settings"), RULES.values(), ids=RULES)
def test_decay_schedule_matches_reference(learner, rule, settings, power):
    alphas = (0.05 / (1 + t * (2 ** (1 / power) - 1) / 30) ** power for t in count())
    assert_matches_reference(
        MAPS["mixed"],
        learner(Decay(0.05, 30, power), **settings),
        lambda w, episodes: rule(w, episodes, alphas, **settings),
        generate_transitions(),
    )


@pytest.mark.parametrize("name", ["aggregation", "tiles", "hashed", "coarse"])
def test_replacing_traces_match_reference(name):
    assert_matches_reference(
        MAPS[name],
        TD(0.02, lam=0.9, traces="replacing"),
        lambda w, episodes: reference.td(w, episodes, repeat(0.02), 0.9, replacing=True),
        generate_transitions(),
    )


def test_replacing_traces_reject_real_features():
    model = vc.LinearValue(MAPS["fourier"], TD(0.1, 0.5, "replacing"), gamma=0.9)
    with raises_code(vc.SettingError, "traces.not_binary"):
        model.fit(generate_transitions().data())


@given(
    seed=st.integers(0, 999),
    n=st.integers(1, 40),
    gamma=st.sampled_from([0, 0.5, 1]),
    ending=st.sampled_from([0, 0.02, 0.2]),
)
def test_n_step_matches_reference_for_any_n(seed, n, gamma, ending):
    assert_matches_reference(
        MAPS["tiles"],
        NStepTD(0.01, n),
        lambda w, episodes: reference.n_step(w, episodes, repeat(0.01), n),
        generate_transitions(90, seed, ending),
        gamma,
    )


@pytest.mark.parametrize("name", ["tiles", "hashed"])
@pytest.mark.parametrize(("gamma", "lam"), [(0.99, 0.9), (0.9999, 1), (0.1, 0.1)])
@pytest.mark.parametrize(
    ("learner", "rule"), [(TD, reference.td), (TrueOnlineTD, reference.true_online)]
)
def test_lazy_traces_match_reference_over_many_blocks(learner, rule, gamma, lam, name):
    walk = generate_transitions(9000, ending=0)._replace(discounts=np.ones(9000))
    assert_matches_reference(
        MAPS[name],
        learner(1e-5, lam),
        lambda w, episodes: rule(w, episodes, repeat(1e-5), lam),
        walk,
        gamma,
    )


@pytest.mark.parametrize("learner", [NStepTD(0.02, 1), TrueOnlineTD(0.02, 0), TD(0.02, 1e-300)])
def test_one_step_rules_equal_td_zero(learner):
    data = generate_transitions().data()
    same, td = (
        vc.LinearValue(MAPS["mixed"], it, gamma=0.9).fit(data) for it in (learner, TD(0.02))
    )
    assert_allclose(same.weights_, td.weights_, atol=1e-12)


def test_fourier_step_sizes_fall_with_frequency():
    features, walk = Fourier(*UNIT, 2, scale_steps=True), generate_transitions()
    lengths = np.array([np.hypot(i, j) or 1 for i in range(3) for j in range(3)])
    assert_matches_reference(
        features,
        TD(0.02, lam=0.5),
        lambda w, episodes: reference.td(w, episodes, repeat(0.02 / lengths), 0.5),
        walk,
    )


ONE_STEP = [MonteCarlo(1), TD(1), TD(1, 0.5), NStepTD(1, 3), TrueOnlineTD(1, 0.5)]


@pytest.mark.parametrize("learner", [*ONE_STEP, LSTD()], ids=repr)
def test_fit_ignores_features_of_terminal_state(learner):
    data = vc.Trajectories.from_episodes([[0, 99]], [[5]], [True])
    assert_allclose(vc.LinearValue(OneHot(1), learner, gamma=1).fit(data).weights_, [5])


def test_inverse_tiling_count_step_size_fits_in_one_update():
    model = vc.LinearValue(Tiles(*UNIT, 4, 4), MonteCarlo(1 / 4), gamma=1)
    model.fit(vc.Trajectories.from_examples([[0.3, 0.6]], [7]))
    assert_allclose(model.predict([0.3, 0.6]), [7])
