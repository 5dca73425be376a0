import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from valuecast.features import OneHot
from valuecast.learners import LSTD, TD, MonteCarlo
from valuecast.models.finite_sum import STEP_LIMIT


def create_stream(step_count, reward=1.0, segment_length=None, end=vc.End.CUT_OFF):
    ends = np.zeros(step_count + 1)
    if segment_length:
        ends[segment_length::segment_length] = end
    return vc.Trajectories(np.zeros(len(ends)), np.full(len(ends), reward), ends)


@pytest.mark.parametrize("learner", [TD(), TD(0.1), MonteCarlo()], ids=repr)
@pytest.mark.parametrize("segment_length", [None, 1000])
def test_partial_fit_refuses_continuing_stream(learner, segment_length):
    data = create_stream(100_000, segment_length=segment_length)
    model = copy.copy(vc.LinearValue(OneHot(1), learner, gamma=1).partial_fit(data))
    weights = model.weights_
    with raises_code(vc.DataError, "return.unbounded"):
        model.partial_fit(data)
    assert_array_equal(model.weights_, weights)


def test_lstd_refuses_to_solve_until_termination():
    model = vc.LinearValue(OneHot(1), LSTD(), gamma=1).partial_fit(create_stream(200_000))
    assert model.equations_.b == 200_000
    with raises_code(vc.DataError, "return.unbounded"):
        copy.copy(model).predict([0])
    model.step(0, 1.0, None, terminated=True)
    assert model.predict([0]) == pytest.approx(200_001)


def test_step_refuses_continuing_stream_and_accepts_termination():
    model = vc.LinearValue(OneHot(1), TD(), gamma=1).partial_fit(create_stream(STEP_LIMIT))
    with raises_code(vc.DataError, "return.unbounded"):
        model.step(0, 1.0, 0)
    model.step(0, 1.0, None, terminated=True)
    model.step(0, 1.0, 0)


@pytest.mark.parametrize(
    "data",
    [
        create_stream(300_000, segment_length=300_000, end=vc.End.TERMINATED),
        create_stream(300_000, reward=0),
        create_stream(200_000, segment_length=128),
    ],
    ids=["long episode", "no reward yet", "parallel episodes"],
)
def test_partial_fit_accepts_possibly_finite_stream(data):
    model = vc.LinearValue(OneHot(1), TD(), gamma=1).partial_fit(data).partial_fit(data)
    assert np.isfinite(model.weights_).all()
