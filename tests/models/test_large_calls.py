"""A large call takes other paths than a small one, on several cores, to the same result."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.experience import LEARNERS, MAPS, compute_feature_matrix, generate_transitions
from valuecast.learners import TD, online
from valuecast.models import driver, values

pytestmark = pytest.mark.slow

STATES = np.random.default_rng(0).uniform(-0.1, 1.1, (1000, 2))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(values, "_CHUNK_SIZE", 1)
    monkeypatch.setattr(online, "MIN_THREADED_UPDATES", 1)
    monkeypatch.setattr(driver, "MIN_THREADED_UPDATES", 1)


def fit_model(features="tiles", learner="auto true online", shape=()):
    data = generate_transitions(reward_shape=shape).data(slice(295))
    return vc.LinearValue(MAPS[features], LEARNERS[learner], gamma=0.9).partial_fit(data)


@pytest.mark.parametrize("features", MAPS)
@pytest.mark.parametrize(("learner", "shape"), [("auto true online", ()), ("lstd", (40,))])
def test_predict_is_independent_of_batch_size(features, learner, shape):
    model = fit_model(features, learner, shape)
    expected = compute_feature_matrix(MAPS[features], STATES) @ model.weights_
    assert_allclose(model.predict(STATES), expected, atol=1e-10)
    assert_allclose(model.predict(STATES[:20]), expected[:20], atol=1e-10)
    for state in STATES[0], STATES[:1], STATES[0].tolist():
        assert_allclose(model.predict(state), expected[:1], atol=1e-10, strict=True)


def test_chunked_predict_accepts_any_memory_layout():
    model, singles = fit_model(), STATES.astype(np.float32)
    expected = model.predict(singles.astype(float))
    assert_array_equal(model.predict(np.asfortranarray(singles)), expected)
    assert_array_equal(model.predict(singles[::-1])[::-1], expected)
    assert_allclose(model.predict(np.asfortranarray(singles)[5]), expected[5:6])


def test_predict_error_reports_global_row_index():
    states = STATES.copy()
    states[[700, 900], 1] = np.nan
    with raises_code(vc.DataError, "array.not_finite", element="states[700, 1]"):
        fit_model().predict(states)
    with raises_code(vc.DataError, "array.not_finite", element="states[1]"):
        fit_model().predict(states[700])
    for wrong in STATES.ravel(), STATES[None], STATES.T:
        with raises_code(vc.DataError, "states.wrong_shape"):
            fit_model().predict(wrong)


@pytest.mark.parametrize("learner", ["td", "auto true online", "n-step", "auto swift"])
def test_results_are_independent_of_thread_count(learner, monkeypatch):
    model = fit_model("mixed", learner, (70,))
    weights, predictions = model.weights_, model.predict(STATES)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    single_model = fit_model("mixed", learner, (70,))
    assert_array_equal(single_model.weights_, weights)
    assert_array_equal(single_model.predict(STATES), predictions)


def test_divergence_is_detected_in_any_thread():
    data = generate_transitions(reward_shape=(70,)).data()
    data.rewards[:, :-1] = 0
    with pytest.raises(vc.DivergenceError):
        vc.LinearValue(MAPS["tiles"], TD(2), gamma=0.9).fit(data)


def test_custom_features_run_in_calling_thread():
    callers = set()

    def features(states):
        callers.add(threading.current_thread())
        return states

    vc.LinearValue(features, gamma=0.9).fit(generate_transitions().data()).predict(
        np.tile(STATES, (20, 1))
    )
    assert callers == {threading.current_thread()}


def test_predict_is_thread_safe():
    model = fit_model()
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(model.predict, STATES)))
    assert_allclose(found, model.predict(STATES), atol=1e-12)
