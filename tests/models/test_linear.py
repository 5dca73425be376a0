import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import valuecast as vc
from tests.errors import raises_code
from tests.experience import MAPS, compute_feature_matrix, generate_transitions
from valuecast.features import Aggregation, OneHot
from valuecast.learners import LSTD, TD, NStepTD, TrueOnlineTD

WALK = generate_transitions()


@pytest.mark.parametrize("features", MAPS.values(), ids=MAPS)
def test_predict_equals_gradient_times_weights(features):
    model = vc.LinearValue(features, TD(lam=0.9), gamma=0.9).partial_fit(WALK.data())
    assert_allclose(model.gradient(WALK.states) @ model.weights_, model.predict(WALK.states))
    assert_allclose(
        model.predict(WALK.states), compute_feature_matrix(features, WALK.states) @ model.weights_
    )


def test_predict_accepts_any_memory_layout():
    model = vc.LinearValue(MAPS["tiles"], gamma=0.9).fit(WALK.data())
    states = WALK.states.astype(np.float32)
    expected = model.predict(states.astype(float))
    for same in (states, np.asfortranarray(states), np.repeat(states, 2, 0)[::2], states.tolist()):
        assert_array_equal(model.predict(same), expected)
    assert_array_equal(model.predict(states[0]), expected[:1])
    assert model.predict(np.zeros((0, 2))).shape == (0,)


def test_unfitted_model_predicts_from_initial_weights():
    assert_array_equal(vc.LinearValue(OneHot(2), gamma=1).predict([0, 1]), [0, 0])
    model = vc.LinearValue(OneHot(2), gamma=1, initial_weights=[[1, 2], [3, 4]])
    assert_array_equal(model.predict([1]), [[3, 4]])


def test_n_outside_counts_each_state_once():
    data = vc.Trajectories.from_episodes([[0.5, 2, -1, 0.5, 9]], [np.ones(4)], [True])
    model = vc.LinearValue(Aggregation(0, 1, 2), gamma=1).partial_fit(data[:1])
    assert model.partial_fit(data[1:]).n_outside_ == 2


def test_evaluate_scores_only_returns_that_are_mostly_known():
    data = vc.Trajectories.from_episodes([[0, 1, 0], [1] * 11], [[1, 2], [1] * 10], [True, False])
    result = vc.LinearValue(OneHot(2), gamma=0.5, initial_weights=[5, 2]).evaluate(data)
    # Returns: 2 and 2 in the first episode. In the second all are 2, and 0.5^7 < 1% < 0.5^6.
    assert (result.n_scored, result.n_unscored) == (2 + 4, 6)
    assert_allclose([result.rmse, result.bias, result.spread], [(9 / 6) ** 0.5, 3 / 6, 0])
    with raises_code(vc.DataError, "evaluation.nothing_scored"):
        vc.LinearValue(OneHot(2), gamma=0.5).evaluate(data[2:5])


@pytest.mark.parametrize("learner", [TD(), NStepTD(n=100), TrueOnlineTD(), LSTD(0.5)], ids=repr)
def test_memory_does_not_grow_with_the_transitions(learner):
    """Both runs are long enough for LSTD to flush its sums, which takes one more A."""
    model, peaks = vc.LinearValue(MAPS["tiles"], learner, gamma=0.9).fit(WALK.data()), []
    short = generate_transitions(150_000, ending=0).data()
    for data in short, vc.Trajectories.concatenate([short] * 4):
        assert len(data.end_rows) <= 4  # The data finds these once, with a byte for each row.
        tracemalloc.start()
        model.fit(data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_sklearn_clone_is_unfitted():
    model = vc.LinearValue(MAPS["tiles"], TD(0.1, 0.5), gamma=0.9).fit(WALK.data())
    reference_model = clone(model)
    assert repr(reference_model) == repr(model)
    assert "learner=TD(step_size=0.1, lam=0.5), gamma=0.9" in repr(reference_model)
    assert reference_model.get_params()["learner__lam"] == 0.5
    assert not reference_model.weights_.any()
