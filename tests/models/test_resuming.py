"""The same transitions give the same weights, however they arrive."""

import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.experience import LEARNERS, MAPS, generate_transitions
from valuecast.features import OneHot
from valuecast.learners import LSTD, TD, Decay, MonteCarlo

pytestmark = pytest.mark.slow

WALK = generate_transitions(600, ending=0.01)
every_learner = pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)


def create_model(learner, name="mixed"):
    return vc.LinearValue(MAPS[name], learner, gamma=0.95)


def assert_same(model, other):
    assert_allclose(model.weights_, other.weights_, atol=1e-9)
    assert_allclose(model.predict(WALK.states), other.predict(WALK.states), atol=1e-9)
    assert model.n_outside_ == other.n_outside_


@every_learner
@given(cuts=st.lists(st.integers(0, 600), max_size=6), sliced=st.booleans())
def test_partial_fit_is_independent_of_split_points(learner, cuts, sliced):
    model, whole = create_model(learner), WALK.data()
    for span in map(slice, *zip(*pairwise([0, *sorted(cuts), 600]), strict=True), strict=True):
        model.partial_fit(whole[span] if sliced else WALK.data(span))
    assert_same(model, create_model(learner).partial_fit(whole))


@every_learner
@pytest.mark.parametrize("name", ["tiles", "mixed", "own"])
def test_step_matches_partial_fit(learner, name):
    model = create_model(learner, name)
    for step in zip(*WALK, strict=True):
        model.step(*step)
    assert_same(model, create_model(learner, name).partial_fit(WALK.data()))


@every_learner
@pytest.mark.parametrize("name", ["tiles", "mixed"])
def test_learning_continues_after_save_and_pickle(learner, name, tmp_path):
    model = create_model(learner, name)
    for first in range(0, 600, 100):
        model.save(tmp_path / "model.vcast")
        model = pickle.loads(pickle.dumps(vc.load(tmp_path / "model.vcast")))
        model.partial_fit(WALK.data(slice(first, first + 100)))
    assert_same(model, create_model(learner, name).partial_fit(WALK.data()))


@every_learner
def test_fit_resets_and_truncates_each_pass(learner):
    closed = WALK._replace(truncated=np.append(WALK.truncated[:-1], True)).data()
    twice = create_model(learner).partial_fit(closed).partial_fit(closed)
    assert_same(
        create_model(learner).fit(generate_transitions(seed=5).data()).fit(WALK.data(), passes=2),
        twice,
    )


@every_learner
@pytest.mark.parametrize("every", [1, 3])
def test_weights_by_episode_matches_partial_fit(learner, every):
    data, model, slow = WALK.data(), create_model(learner), create_model(learner)
    stops = data.transition_rows.searchsorted(data.end_rows, "right")
    expected = [slow.partial_fit(data[a:b]).weights_ for a, b in pairwise([0, *stops])]
    assert_allclose(model.weights_by_episode(data, every), expected[every - 1 :: every], atol=1e-9)
    assert_same(model, slow.partial_fit(data[stops[-1] :]))


@every_learner
def test_cut_off_equals_truncation(learner):
    model = create_model(learner).partial_fit(WALK.data(slice(20)))
    model.cut_off()
    limited = WALK._replace(truncated=WALK.truncated | (np.arange(600) == 19))
    assert_same(
        model.partial_fit(WALK.data(slice(20, None))),
        create_model(learner).partial_fit(limited.data()),
    )


def test_copy_learns_independently():
    model = create_model(TD(0.01, 0.9)).partial_fit(WALK.data(slice(50)))
    before = model.weights_
    copy.deepcopy(model).partial_fit(WALK.data(slice(50, None)))
    assert_array_equal(model.weights_, before)


def test_learning_continues_after_step_size_change():
    model = create_model(TD(0.1)).fit(WALK.data())
    before = model.weights_
    model.learner.step_size = Decay(0.0)
    assert_array_equal(model.partial_fit(WALK.data()).weights_, before)
    model.set_params(learner__step_size=0.01).step([0, 0], 1, [1, 1])
    assert (model.weights_ != before).any()


def test_save_stores_changed_step_size(tmp_path):
    create_model(TD(0.1)).fit(WALK.data()).set_params(learner__step_size=0.001).save(tmp_path / "m")
    assert vc.load(tmp_path / "m").learner.step_size == 0.001


@pytest.mark.parametrize(("ids", "weights"), [("aabb", [0, 0, 1, 1]), ("aaaa", [1, 1, 1, 1])])
def test_episode_ids_persist_across_partial_fits(ids, weights):
    model = vc.LinearValue(OneHot(4), MonteCarlo(1), gamma=1)
    columns = [0, 1, 2, 3], [0, 0, 0, 1], [1, 2, 3, 4], [0, 0, 0, 1]
    for span in slice(2), slice(2, 4):
        piece = vc.Trajectories.from_transitions(*(c[span] for c in columns), episode=[*ids[span]])
        model = copy.deepcopy(model.partial_fit(piece))
    assert_array_equal(model.weights_, weights)


def test_ridge_change_triggers_new_solve():
    model = create_model(LSTD(ridge=1)).partial_fit(WALK.data(slice(300)))
    before = model.predict(WALK.states)
    copied = copy.copy(model.set_params(learner__ridge=5))
    for kept in model, copied:
        assert_array_equal(kept.predict(WALK.states), before)
    model.partial_fit(WALK.data(slice(300, None)))
    assert_same(model, create_model(LSTD(ridge=5)).partial_fit(WALK.data()))


@pytest.mark.parametrize(
    "change",
    [{"gamma": 0.5}, {"features__tiles": 9}, {"learner__lam": 0.5}, {"learner__step_size": "auto"}],
)
def test_incompatible_setting_keeps_predictions_and_requires_fit(change):
    model = create_model(TD(0.1), "tiles").fit(WALK.data())
    before = model.predict(WALK.states)
    model.set_params(**change)
    assert_array_equal(model.predict(WALK.states), before)
    with raises_code(vc.SettingError, "setting.changed"):
        model.partial_fit(WALK.data())
    assert_same(
        model.fit(WALK.data()), create_model(TD(0.1), "tiles").replace(**change).fit(WALK.data())
    )


def test_rollback_replays_steps_truncations_and_step_size_changes():
    models = create_model(TD(0.01, 0.9)), create_model(TD(0.01, 0.9))
    for model in models:
        model.partial_fit(WALK.data(slice(10))).partial_fit(WALK.data(slice(10, 20)))
        state = WALK.states[20].copy()
        model.step(state, 1.0, WALK.next_states[20])
        state[:] = 0  # A caller may reuse its array.
        model.set_params(learner__step_size=0.02).step(WALK.next_states[20], 1.0, [0.5, 0.5])
        model.cut_off()
    assert models[0]._training.checkpoint
    with pytest.raises(vc.DivergenceError):
        models[0].set_params(learner__step_size=5).partial_fit(WALK.data())
    models[0].learner.step_size = 0.02
    assert_same(*(model.partial_fit(WALK.data(slice(21, None))) for model in models))


@pytest.mark.parametrize("form", [np.float32, np.float64, int, object, list])
def test_episode_continues_from_equal_state_of_any_type(form):
    model = vc.LinearValue(OneHot(3), MonteCarlo(1), gamma=1)
    given = (lambda state: state) if form is list else (lambda state: np.array(state, form))
    model.step(given([1]), 0, given([-0.0]))
    model.step(given([0]), 0, given([2]))
    model.step(np.array([2.0]), 1, None, terminated=True)
    assert_array_equal(model.weights_, [1, 1, 1])
