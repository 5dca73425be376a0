import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.experience import LEARNERS, MAPS, UNIT, generate_transitions
from valuecast.features import Identity, OneHot, Tiles
from valuecast.learners import LSTD, TD, Decay, MonteCarlo, NStepTD, TrueOnlineTD

WALK = generate_transitions()


@pytest.mark.parametrize(
    ("build", "code", "parameters"),
    [
        (lambda: vc.LinearValue(MAPS["tiles"]), "gamma.missing", {}),
        (lambda: vc.LinearValue(MAPS["tiles"], gamma=1.1), "gamma.out_of_range", {"gamma": 1.1}),
        (
            lambda: vc.LinearValue(MAPS["tiles"], gamma=np.nan),
            "array.not_finite",
            {"element": "gamma"},
        ),
        (lambda: vc.LinearValue(MAPS["tiles"], TD, gamma=1), "learner.invalid", {}),
        (lambda: vc.LinearValue("tiles", gamma=1), "features.not_a_map", {}),
        (
            lambda: vc.LinearValue(OneHot(3), gamma=1, initial_weights=[1, 2]).weights_,
            "initial_weights.wrong_shape",
            {"feature_count": 3},
        ),
        (lambda: TD(-0.1), "number.invalid", {"name": "step_size"}),
        (lambda: TD("fast"), "step_size.invalid", {"step_size": "fast"}),
        (lambda: TD(lam=1.5), "number.invalid", {"name": "lam"}),
        (lambda: TD(traces="dutch"), "traces.invalid", {"traces": "dutch"}),
        (lambda: TD().set_params(alpha=1), "setting.unknown", {"name": "alpha"}),
        (lambda: NStepTD(n=0), "integer.invalid", {"name": "n"}),
        (lambda: NStepTD(n=2.5), "integer.invalid", {"name": "n"}),
        (lambda: LSTD(ridge=-1), "ridge.invalid", {}),
        (lambda: Decay(power=2), "number.invalid", {"name": "power"}),
    ],
)
def test_constructor_rejects_invalid_settings(build, code, parameters):
    with raises_code(vc.SettingError, code, **parameters):
        build()


@pytest.mark.parametrize(
    ("step", "code", "parameters"),
    [
        (([np.nan, 0], 1, [0, 0]), "array.not_finite", {"element": "state[0]"}),
        (
            ([0, 0], 1, [0, np.inf]),
            "array.not_finite",
            {"element": "next_state[1]", "value": np.inf},
        ),
        (([0, 0], np.nan, [0, 0]), "array.not_finite", {"element": "reward"}),
        (([0, 0], None, [0, 0]), "array.not_numeric", {"name": "reward", "cause": "it is None"}),
        (([0, 0], 1, None), "array.not_numeric", {"name": "next_state", "cause": "it is None"}),
        (([0, 0], "1", [0, 0]), "array.not_numeric", {"name": "reward"}),
        (([0, 0], [1, 2], [0, 0]), "rewards.shape_changed", {}),
        ((0.5, 1, [0, 0]), "state.wrong_length", {"name": "state", "size": 1}),
        (([0, 0], 1, [0.5]), "state.wrong_length", {"name": "next_state", "size": 1}),
        (([0, 0, 0], 1, [0, 0]), "state.wrong_length", {"name": "state", "size": 3}),
        (([0, 0], 1, [0, 0], 2), "flags.not_boolean", {"name": "terminated"}),
        (([0, 0], 1, [0, 0], False, {}), "array.not_numeric", {"name": "truncated"}),
        (([0, 0], 1, [0, 0], False, False, 1.5), "discounts.out_of_range", {}),
    ],
)
def test_invalid_step_leaves_model_unchanged(step, code, parameters):
    model, reference_model = (
        vc.LinearValue(MAPS["tiles"], NStepTD(0.1), gamma=0.9) for _ in range(2)
    )
    model.partial_fit(WALK.data(slice(100)))
    with raises_code(vc.DataError, code, **parameters):
        model.step(*step)
    model.partial_fit(WALK.data(slice(100, None)))
    assert_allclose(model.weights_, reference_model.partial_fit(WALK.data()).weights_, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("error", [vc.DataError, KeyboardInterrupt])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_late_failure_leaves_model_unchanged(learner, method, error):
    def features(states):
        if error is KeyboardInterrupt and (states > 1).any():
            raise KeyboardInterrupt
        return np.where(states > 1, np.nan, states)

    bad = generate_transitions(5000, seed=3)
    bad.states[-5] = 2
    model, reference_model = (vc.LinearValue(features, learner, gamma=0.9) for _ in range(2))
    for first in (0, 50, 100):
        model.partial_fit(WALK.data(slice(first, first + 50)))
    with pytest.raises(error):
        getattr(model, method)(bad.data())
    model.partial_fit(WALK.data(slice(150, None)))
    assert_allclose(model.weights_, reference_model.partial_fit(WALK.data()).weights_, atol=1e-9)


@pytest.mark.parametrize(("learner", "n"), [(TD(0.5), 100), (TrueOnlineTD(0.5), 10)], ids=repr)
def test_divergence_is_detected_on_short_runs(learner, n):
    model = vc.LinearValue(Tiles(*UNIT, 2, 8), learner, gamma=0.9)
    with pytest.raises(vc.DivergenceError):
        model.fit(generate_transitions(3000, ending=0.01).data(slice(n)))
    assert model.fit(vc.Trajectories.from_examples([[0, 0]], [1])).predict([0, 0]) == 4


def test_divergence_rolls_back_partial_fit_but_not_step(tmp_path):
    model = vc.LinearValue(Tiles(*UNIT, 8, 8), TD(0.5), gamma=0.9).partial_fit(WALK.data(slice(2)))
    before = model.weights_
    with pytest.raises(vc.DivergenceError):
        model.partial_fit(WALK.data(slice(2, None)))
    assert_array_equal(model.weights_, before)
    with pytest.raises(vc.DivergenceError):
        [model.step(*step) for step in zip(*WALK, strict=True)]
    for use in (
        lambda: model.predict([0, 0]),
        lambda: model.weights_,
        lambda: model.step([0, 0], 0, [0, 0]),
        lambda: model.save(tmp_path / "model.vcast"),
    ):
        with raises_code(vc.DivergenceError, "model.diverged"):
            use()
    assert np.isfinite(model.set_params(learner__step_size=0.01).fit(WALK.data()).weights_).all()


@pytest.mark.parametrize("learner", [TD(0.5), MonteCarlo(0.5), TrueOnlineTD(0.5)], ids=repr)
def test_divergence_is_detected_soon_after_long_stable_run(learner):
    model = vc.LinearValue(Tiles(0, 1, 8, 8), learner.replace(step_size=0.01), gamma=1)
    model.fit(vc.Trajectories.from_examples(np.full(100_000, 0.5), np.ones(100_000)))
    with pytest.raises(vc.DivergenceError):
        model.set_params(learner=learner).partial_fit(
            vc.Trajectories.from_examples([0.5] * 6, [0] * 6)
        )


@pytest.mark.parametrize("size", [1e25, 1e200])
def test_divergence_is_detected_in_last_update(size):
    with pytest.raises(vc.DivergenceError):
        vc.LinearValue(Identity(), TD(0.1), gamma=1).fit(vc.Trajectories.from_examples([size], [1]))


def test_large_initial_weights_are_not_divergence():
    data = WALK._replace(rewards=np.zeros(300)).data()
    model = vc.LinearValue(MAPS["tiles"], TD(0.1), gamma=0.9, initial_weights=1e9).fit(data)
    assert abs(model.weights_).max() <= 2e9


def test_fit_with_gamma_one_requires_termination():
    data = vc.Trajectories.from_episodes([[0, 1, 0]], [[1, 1]], [False])
    with raises_code(vc.DataError, "return.unbounded"):
        vc.LinearValue(OneHot(2), gamma=1).fit(data)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [MonteCarlo(), NStepTD()], ids=repr)
def test_multi_step_rules_reject_shuffled_transitions(learner):
    order = np.random.default_rng(0).permutation(300)
    model = vc.LinearValue(MAPS["tiles"], learner, gamma=0.9)
    with raises_code(vc.DataError, "transitions.shuffled"):
        model.fit(WALK.data(order))
    with raises_code(vc.DataError, "transitions.shuffled"):
        [model.step(*(column[t] for column in WALK)) for t in order]
    assert model.replace(learner=TD()).fit(WALK.data(order)).weights_.any()


@pytest.mark.parametrize(
    "states", [np.zeros((4, 3)), np.zeros(3), [[0, np.nan]], "ab", None, WALK.data()]
)
def test_predict_rejects_invalid_states(states):
    with pytest.raises(vc.DataError):
        vc.LinearValue(MAPS["tiles"], gamma=0.9).fit(WALK.data()).predict(states)


def test_fit_rejects_data_of_wrong_width_or_type():
    model = vc.LinearValue(MAPS["own"], gamma=0.9).fit(WALK.data())
    with raises_code(vc.DataError, "states.wrong_width", width=3):
        model.partial_fit(vc.Trajectories.from_examples(np.zeros((2, 3)), [1, 2]))
    with raises_code(vc.DataError, "data.wrong_type"):
        model.fit(WALK.states)
    with raises_code(vc.DataError, "data.empty"):
        model.fit(WALK.data(slice(0)))


def test_step_rejects_masked_state():
    model = vc.LinearValue(Identity(2), gamma=0.9)
    with raises_code(vc.DataError, "array.masked"):
        model.step([0, 0], 1, np.ma.masked_equal([1.0, -200.0], -200))
