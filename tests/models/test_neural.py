"""NeuralValue as a model: resuming, files, settings and errors."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.experience import LEARNERS, MAPS, generate_transitions
from valuecast import modelfile
from valuecast.features import Identity
from valuecast.learners import LSTD, TD, SwiftTD, TrueOnlineTD

pytestmark = pytest.mark.slow

WALK = generate_transitions(400, ending=0.01)
NAMES = ["monte carlo", "td", "td lambda", "n-step"]
parametrize_learners = pytest.mark.parametrize("name", NAMES + [f"auto {name}" for name in NAMES])


def create_model(name="auto td lambda", **options):
    return vc.NeuralValue((8, 8), LEARNERS[name], 0.95, **{"features": MAPS["mixed"]} | options)


def assert_same_model(model, expected):
    assert_allclose(model.weights_, expected.weights_, atol=1e-9)
    assert_allclose(model.predict(WALK.states), expected.predict(WALK.states), atol=1e-9)


@parametrize_learners
def test_step_with_interleaved_predictions_matches_partial_fit(name):
    model = create_model(name)
    for step in zip(*WALK, strict=True):
        model.step(*step)
        model.predict(step[0])
    assert_same_model(model, create_model(name).partial_fit(WALK.data()))


@parametrize_learners
@pytest.mark.parametrize("features", [None, MAPS["mixed"]], ids=["states", "mixed"])
def test_partial_fit_resumes_from_files_and_pickles(name, features, tmp_path):
    model = create_model(name, features=features)
    for first, stop in pairwise([0, 1, 2, 77, 250, 400]):
        model.save(tmp_path / "model.vcast")
        model = pickle.loads(pickle.dumps(vc.load(tmp_path / "model.vcast")))
        model.partial_fit(WALK.data(slice(first, stop)))
    assert_same_model(model, create_model(name, features=features).partial_fit(WALK.data()))


def test_fit_restarts_from_seeded_weights():
    model = create_model().fit(generate_transitions(seed=1).data()).fit(WALK.data())
    assert_array_equal(model.weights_, create_model().fit(WALK.data()).weights_)
    assert (model.weights_ != create_model(seed=1).fit(WALK.data()).weights_).any()


def test_multiple_predictions_have_expected_shapes_and_resume(tmp_path):
    data = generate_transitions(reward_shape=(3,)).data()
    model = vc.NeuralValue((4,), TD(lam=0.5), [0.1, 0.5, 0.6]).fit(data)
    model.save(tmp_path / "model.vcast")
    assert_same_model(vc.load(tmp_path / "model.vcast").partial_fit(data), model.partial_fit(data))
    assert model.predict(WALK.states).shape == (400, 3)
    assert model.gradient(WALK.states[:5]).shape == (5, 3, 3 * 4 + 5 * 3)
    assert model.evaluate(data).rmse.shape == (3,)


def test_predict_is_thread_safe():
    model, states = create_model().fit(WALK.data()), generate_transitions(20_000).states
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(model.predict, [states] * 8)), [model.predict(states)] * 8)


@pytest.mark.parametrize("learner", [TD(30.0), TD(30.0, lam=0.5), TD(1e300)], ids=repr)
def test_partial_fit_rolls_back_after_divergence(learner):
    model = vc.NeuralValue((8, 8), TD(0.01, learner.lam), 0.9).fit(WALK.data())
    before = model.weights_
    with raises_code(vc.DivergenceError, "learner.diverged") as raised:
        model.set_params(learner=learner).partial_fit(WALK.data())
    assert "step_size=" in raised.value.parameters["remedy"]
    assert_array_equal(model.weights_, before)


@pytest.mark.parametrize(("step_size", "seed"), [(0.01, 0), (0.01, 1), (0.001, 1)])
def test_fit_detects_divergence_that_deactivates_all_units(step_size, seed):
    """The errors then stop growing, and leave one value far from the returns, which are ±1."""
    data = vc.tasks.random_walk().sample(100, seed=seed)
    with pytest.raises(vc.DivergenceError):
        vc.NeuralValue((8,), TD(step_size), 1, seed=seed).fit(data)


def test_fit_recovers_from_outlier_without_divergence_error():
    x = np.random.default_rng(0).random(6000)
    data = vc.Trajectories(np.where(np.arange(6000) == 3000, 300, x), x, np.zeros(6000))
    assert_allclose(vc.NeuralValue((), TD(0.1), 0).fit(data).predict([0, 1]), [0, 1], atol=0.01)


def test_step_detects_divergence_in_last_update():
    with pytest.raises(vc.DivergenceError):
        vc.NeuralValue((8,), TD(1e30), 0.9).step([1, 2], 1, [2, 1])


def test_predict_rejects_state_beyond_single_precision():
    with raises_code(vc.DataError, "network.overflow", magnitude=1e200):
        create_model(features=None).fit(WALK.data()).predict([1e200, 0])


def test_fit_accepts_large_initial_values():
    data = vc.Trajectories.from_examples([[1e6], [2e6]] * 50, [1e-4] * 100)
    assert np.isfinite(vc.NeuralValue((8,), TD(1e-14), 1).fit(data).predict([1e6]))


@pytest.mark.parametrize(
    ("options", "code", "parameters"),
    [
        ({"learner": LSTD()}, "learner.requires_linear_value", {"learner_name": "LSTD"}),
        (
            {"learner": TrueOnlineTD()},
            "learner.requires_linear_value",
            {"learner_name": "TrueOnlineTD"},
        ),
        ({"learner": SwiftTD()}, "learner.requires_linear_value", {"learner_name": "SwiftTD"}),
        ({"learner": TD(lam=0.5, traces="replacing")}, "traces.nonbinary_gradient", {}),
        ({"hidden": 64}, "hidden.invalid", {"hidden": 64}),
        ({"hidden": (64, 0)}, "integer.invalid", {"name": "A hidden layer's width", "value": 0}),
        ({"activation": "gelu"}, "activation.invalid", {"activation": "gelu"}),
        ({"layer_norm": "yes"}, "boolean.invalid", {"name": "layer_norm"}),
        ({"seed": -1}, "integer.invalid", {"name": "seed"}),
        ({"initial_weights": [np.nan]}, "array.not_finite", {"element": "initial_weights[0]"}),
    ],
)
def test_constructor_rejects_invalid_settings(options, code, parameters):
    with raises_code(vc.SettingError, code, **parameters):
        vc.NeuralValue(**{"gamma": 0.9} | options)


@pytest.mark.parametrize(
    ("options", "code", "parameters"),
    [
        ({"hidden": (10**6, 10**6)}, "network.too_large", {}),
        ({"hidden": (10**30,)}, "network.too_large", {}),
        (
            {"hidden": (2,), "initial_weights": [1, 2]},
            "initial_weights.wrong_shape",
            {"weight_count": 9},
        ),
    ],
)
def test_fit_rejects_invalid_sizes(options, code, parameters):
    with raises_code(vc.SettingError, code, **parameters):
        vc.NeuralValue(gamma=0.9, features=Identity(2), **options).fit(WALK.data())


def test_constructor_requires_gamma():
    with raises_code(vc.SettingError, "gamma.missing"):
        vc.NeuralValue()


def test_load_rejects_weights_of_wrong_shape(tmp_path):
    tree = create_model().fit(WALK.data()).to_tree()
    tree["settings"]["hidden"] = [8, 9]
    modelfile.write(tmp_path / "model.vcast", tree)
    with raises_code(vc.ModelFileError, "model_file.invalid"):
        vc.load(tmp_path / "model.vcast")
