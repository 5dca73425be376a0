import numpy as np
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.experience import MAPS, generate_transitions
from valuecast.features import Identity, OneHot
from valuecast.learners import LSTD

PARTS = [generate_transitions(n, seed=n).data() for n in (5, 300, 1, 80)]
STATES = np.random.default_rng(0).random((50, 2))


@pytest.mark.parametrize("name", MAPS)
def test_fit_parts_equals_fit_on_concatenation(name, tmp_path):
    model = vc.LinearValue(MAPS[name], LSTD(lam=0.7, ridge=0.01), gamma=0.9, initial_weights=0.5)
    expected = model.replace().fit(vc.Trajectories.concatenate(PARTS))
    assert vc.fit_parts(model.fit(PARTS[1]), [PARTS[0][:0], *PARTS], n_jobs=2) is model
    np.testing.assert_allclose(model.weights_, expected.weights_, atol=1e-8)
    serial = vc.fit_parts(model.replace(), range(4), PARTS.__getitem__, n_jobs=1)
    np.testing.assert_array_equal(model.weights_, serial.weights_)

    model.save(tmp_path / "model")
    loaded = vc.load(tmp_path / "model", **{"features": MAPS[name]} if name == "own" else {})
    more_data = generate_transitions(seed=9).data()
    values = expected.partial_fit(more_data).predict(STATES)
    np.testing.assert_allclose(loaded.partial_fit(more_data).predict(STATES), values, atol=1e-8)


def test_fit_parts_handles_many_predictions_singular_system_and_outside_states():
    parts = [generate_transitions(seed=seed, reward_shape=(3,)).data() for seed in range(3)]
    model = vc.LinearValue(vc.features.Tiles(0, [0.9, 0.9], 3, 4), LSTD(), gamma=[0.5, 0.9, 0.5])
    expected = model.replace().fit(vc.Trajectories.concatenate(parts))
    vc.fit_parts(model, parts)
    np.testing.assert_allclose(model.predict(STATES), expected.predict(STATES), atol=1e-8)
    assert model.n_outside_ == expected.n_outside_ > 0


def test_undiscounted_fit_requires_one_terminating_part():
    unterminated = vc.Trajectories.from_episodes([[0, 1]], [[1]], False)
    model = vc.LinearValue(OneHot(2), LSTD(), gamma=1.0)
    with raises_code(vc.DataError, "return.unbounded"):
        vc.fit_parts(model, [unterminated, unterminated])
    vc.fit_parts(model, [unterminated, vc.Trajectories.from_examples([1], [5])])
    assert model.weights_ == pytest.approx([6, 5])


def test_invalid_input_leaves_model_unchanged():
    model = vc.LinearValue(Identity(), LSTD(), gamma=0.9).fit(PARTS[1])
    weights_before = model.weights_
    wide_part = vc.Trajectories.from_examples(np.ones((2, 3)), [1, 2])
    for parts, load, code in [
        ([], None, "parts.empty"),
        ([PARTS[0], wide_part], None, "states.wrong_width"),
        ("a.csv", print, "parts.not_list"),
    ]:
        with raises_code(vc.ValuecastError, code):
            vc.fit_parts(model, parts, load)
    with raises_code(vc.DataError, "data.wrong_type", part_index=1, path_suffix=" (b.csv)"):
        vc.fit_parts(model, [PARTS[0], "b.csv"])
    with raises_code(vc.DataError, "rewards.shape_changed"):
        vc.fit_parts(model, [PARTS[0], generate_transitions(reward_shape=(2,)).data()])
    np.testing.assert_array_equal(model.weights_, weights_before)
    with raises_code(vc.SettingError, "parts.unsupported_model"):
        vc.fit_parts(vc.LinearValue(Identity(), gamma=0.9), PARTS)
