"""Faults in the learning rules."""

import re
from itertools import repeat

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.experience import MAPS, compute_feature_matrix, generate_transitions
from tests.learners.reference import Episode, online_lambda_return
from valuecast.features import Identity, Tiles
from valuecast.learners import LSTD, TD, MonteCarlo, NStepTD, SwiftTD, TrueOnlineTD

WALK = generate_transitions(600)
LOG = {"x": WALK.states[:, 0], "y": WALK.states[:, 1], "r": WALK.rewards}
TARGET_OPTIONS = {"reward": "r", "gamma": 0.9, "ends": "cut"}


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["states", "rewards", "next_states", "discounts"])
def test_from_transitions_reports_index_of_non_finite_value(name, bad):
    column = getattr(WALK, name).copy()
    column[412] = bad
    element = f"{name}[412, 0]" if column.ndim == 2 else f"{name}[412]"
    with raises_code(vc.DataError, "array.not_finite", element=element):
        WALK._replace(**{name: column}).data()


@pytest.mark.parametrize(
    "template",
    [vc.LinearValue(MAPS["tiles"], gamma=0.9), vc.NeuralValue((4,), gamma=0.9)],
    ids=["linear", "neural"],
)
def test_non_finite_input_leaves_model_unchanged(template):
    model, reference_model = (
        template.replace().partial_fit(WALK.data(slice(50))) for _ in range(2)
    )
    good, bad = WALK.states[50], np.array([0.5, np.nan])
    for name, attempt in {
        "state[1]": lambda: model.step(bad, 1, good),
        "reward": lambda: model.step(good, np.nan, good),
        "next_state[1]": lambda: model.step(good, 1, bad),
        "states[1, 1]": lambda: model.predict([good, bad]),
    }.items():
        with raises_code(vc.DataError, "array.not_finite", element=name):
            attempt()
    rest = WALK.data(slice(50, 100))
    assert_array_equal(model.partial_fit(rest).weights_, reference_model.partial_fit(rest).weights_)


def test_fit_table_reports_nan_reward_and_keeps_previous_model(logs):
    before = logs.values(LOG, learner="td", **TARGET_OPTIONS)
    rewards = np.where(np.arange(600) == 410, np.nan, WALK.rewards)
    with pytest.raises(vc.ValuecastError, match='line 412, column "r"'):
        logs.fit(LOG | {"r": rewards}, learner="td", **TARGET_OPTIONS)
    assert_array_equal(logs.predict(LOG), before)


def parse_suggested_step_size(error):
    return float(re.search(r"step_size=([\d.e-]*\d)", str(error.value).partition("diverged")[2])[1])


@pytest.mark.parametrize("rule", [TD, TrueOnlineTD, MonteCarlo, NStepTD])
@pytest.mark.parametrize("n_steps", [100, 600])
def test_divergence_error_suggests_stable_step_size(rule, n_steps):
    model, data = vc.LinearValue(Tiles([0, 0], 1, 2, 8), rule(0.5), 0.9), WALK.data(slice(n_steps))
    with pytest.raises(vc.DivergenceError) as error:
        model.fit(data)
    model.learner.step_size = parse_suggested_step_size(error)
    assert abs(model.fit(data).predict(data.states)).max() < 20


def test_fit_table_divergence_error_suggests_stable_step_size(logs):
    options = {"features": "tiles(tiles=2, tilings=8)", **TARGET_OPTIONS}
    with pytest.raises(vc.ValuecastError, match="diverged") as error:
        logs.fit(LOG, learner="td(step_size=0.5)", **options)
    assert (
        abs(logs.values(LOG, learner=f"td({parse_suggested_step_size(error)})", **options)).max()
        < 20
    )


@pytest.mark.parametrize("name", ["tiles", "fourier", "mixed"])
def test_true_online_td_matches_online_lambda_return(name):
    walk, features = generate_transitions(60), MAPS[name]
    model = vc.LinearValue(features, TrueOnlineTD(0.05, 0.8), gamma=0.9).fit(walk.data())
    start, episodes = np.zeros(features.n_features), walk.episodes(features, 0.9)
    expected = online_lambda_return(start, episodes, repeat(0.05), 0.8)
    assert_allclose(model.weights_, expected, atol=1e-10)


def test_fit_table_true_online_td_matches_online_lambda_return(logs):
    s, rewards = (3 * WALK.rewards[:40]).astype(int) % 3, WALK.rewards[40:80]
    options = {"categorical": "s", "features": "linear", **TARGET_OPTIONS}
    values = logs.values({"s": s, "r": rewards}, learner="true-online-td(0.3, 0.8)", **options)
    episode = Episode(np.eye(3)[s], rewards[:-1], np.full(39, 0.9))
    assert_allclose(values, online_lambda_return(np.zeros(3), [episode], repeat(0.3), 0.8)[s])


@pytest.mark.parametrize(
    "learner", [TD(0.05, 0.9), TrueOnlineTD(), NStepTD(), SwiftTD(), LSTD(0.9)], ids=repr
)
def test_trace_retains_negative_features(learner):
    def value(x):
        data = vc.Trajectories.from_episodes([np.full(3001, x)], [np.ones(3000)], False)
        return vc.LinearValue(Identity(1), learner, gamma=0.9).fit(data).predict([x])

    assert_allclose(value(-1.0), value(1.0))
    assert_allclose(value(-1.0), 10, rtol=0.02)


@pytest.mark.parametrize("learner", ["true-online-td", "swift-td"])
def test_fit_table_is_invariant_to_column_sign(learner, logs):
    options = {"features": "linear", "learner": learner, **TARGET_OPTIONS}
    assert_allclose(logs.values(LOG | {"x": -LOG["x"]}, **options), logs.values(LOG, **options))


@pytest.mark.parametrize("ridge", [{}, {"ridge": 0}], ids=["default", "no ridge"])
def test_lstd_solves_singular_system(ridge):
    """A warning would fail the test, as any does."""
    tiles, x = Tiles(0, 1, 5, 50), np.linspace(0, 1, 2000)
    features = compute_feature_matrix(tiles, x)
    assert (tiles.n_features, np.linalg.matrix_rank(features.T @ features)) == (300, 250)
    model = vc.LinearValue(tiles, LSTD(**ridge), gamma=0)
    model.fit(vc.Trajectories.from_examples(x, np.sin(6 * x)))
    assert_allclose(model.predict(x), np.sin(6 * x), atol=0.02)


def test_fit_table_lstd_solves_singular_system(logs):
    x = np.random.default_rng(0).random(2000)
    options = {"features": "tiles(tiles=5, tilings=50)", "learner": "lstd(ridge=0)"}
    values = logs.values({"x": x, "r": np.sin(6 * x)}, reward="r", gamma=0, ends="cut", **options)
    assert_allclose(values, np.sin(6 * x), atol=0.03)
