"""A model is rebuilt, or its settings are compared, only after one of its own settings changes."""

import copy
import pickle
from unittest.mock import patch

import numpy as np
import pytest

import valuecast as vc
from valuecast.features import Concat, Identity, OneHot
from valuecast.learners import TD, Decay
from valuecast.models.state import TrainingState

CHANGES = {
    "model": lambda model: setattr(model, "gamma", 0.5),
    "learner": lambda model: model.learner.set_params(lam=0.0),
    "schedule": lambda model: setattr(model.learner.step_size, "initial", 0.2),
    "features": lambda model: model.features.set_params(),
    "concat part": lambda model: setattr(model.features.maps[1], "intercept", True),
}


def create_model():
    return vc.LinearValue(Concat(OneHot(2), Identity(1)), TD(Decay()), gamma=0.9)


def spy_on(cls, name):
    return patch.object(cls, name, autospec=True, side_effect=getattr(cls, name))


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_unfitted_model_is_rebuilt_only_after_own_change(change):
    model, other = create_model(), create_model()
    model.predict([0])
    with spy_on(vc.LinearValue, "_create_driver") as rebuild:
        change(other)
        change(copy.deepcopy(model))
        model.predict([0])
        assert rebuild.call_count == 0
        change(model)
        model.predict([0])
        model.predict([0])
        assert rebuild.call_count == 1


def test_step_compares_settings_only_after_own_change():
    model, other = create_model(), create_model()
    model.step(0, 1.0, 1)
    with spy_on(TrainingState, "apply_settings") as compare:
        other.learner.step_size = 0.1
        model.step(1, 1.0, 0)
        assert compare.call_count == 0
        model.learner.step_size.initial = 0.2
        model.step(0, 1.0, 1)
        model.step(1, 1.0, 0)
        assert compare.call_count == 1


def test_shared_learner_change_reaches_every_model():
    learner = TD(0.0)
    models = [vc.LinearValue(OneHot(1), learner, gamma=0) for _ in range(2)]
    for step_size in 0.0, 0.5, 1.0:
        learner.step_size = step_size
        for model in models:
            model.step(0, 4.0, None, terminated=True)
            np.testing.assert_allclose(model.weights_, 4 * step_size)


def test_version_is_not_pickled():
    learner = TD(0.1)
    expected = pickle.dumps(learner)
    vc.LinearValue(OneHot(1), learner, gamma=0).predict([0])
    assert pickle.dumps(learner) == expected
