import numpy as np
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.errors import raises_code
from tests.experience import LEARNERS, MAPS, generate_transitions
from valuecast.learners import TD

pytestmark = pytest.mark.slow

ALL = LEARNERS | {"replacing": TD(0.02, 0.9, "replacing")}


@pytest.mark.parametrize("count", [3, 35])
@pytest.mark.parametrize("name", ALL)
def test_multiple_predictions_match_separate_fits(name, count):
    walk = generate_transitions(reward_shape=(count,))
    features = MAPS["hashed" if name == "replacing" else "mixed"]
    gammas = np.resize([0.9, 0, 1, 0.5], count)
    model = vc.LinearValue(features, ALL[name], gamma=gammas).partial_fit(walk.data(slice(150)))
    model = vc.LinearValue.from_tree(model.to_tree())
    for step in list(zip(*walk, strict=True))[150:]:
        model.step(*step)
    assert model.predict(walk.states).shape == (300, count)
    for k in {0, 1, 2, count - 1}:
        single_model = vc.LinearValue(features, ALL[name], gamma=gammas[k])
        single_model.partial_fit(walk._replace(rewards=walk.rewards[:, k]).data())
        assert_allclose(model.weights_[:, k], single_model.weights_, atol=1e-9)
        assert_allclose(
            model.predict(walk.states)[:, k], single_model.predict(walk.states), atol=1e-9
        )


@pytest.mark.parametrize(
    ("rewards", "gamma", "shape"),
    [
        ((), 0.9, ()),
        ((1,), 0.9, (1,)),
        ((), [0.9], (1,)),
        ((), [0.5, 0.9], (2,)),
        ((3,), 0.9, (3,)),
    ],
)
def test_output_shape_follows_rewards_or_gammas(rewards, gamma, shape):
    walk = generate_transitions(reward_shape=rewards, ending=0.1)
    model = vc.LinearValue(MAPS["tiles"], TD(0.1), gamma=gamma).fit(walk.data())
    model.step(*next(zip(*walk, strict=True)))
    assert model.weights_.shape == (75, *shape)
    assert model.predict(walk.states).shape == (300, *shape)
    assert np.shape(model.evaluate(walk.data()).rmse) == shape


def test_fit_rejects_mismatched_reward_shape():
    data = generate_transitions(reward_shape=(3,)).data()
    with raises_code(vc.DataError, "gamma.shape_mismatch"):
        vc.LinearValue(MAPS["tiles"], gamma=[0.5, 0.9]).fit(data)
    with raises_code(vc.DataError, "rewards.shape_changed"):
        vc.LinearValue(MAPS["tiles"], gamma=0.9).fit(generate_transitions().data()).partial_fit(
            data
        )


def test_fit_detects_divergence_beside_large_stable_prediction():
    data = vc.Trajectories.from_episodes([np.zeros(30)], [np.tile([1e9, 1], (29, 1))], [False])
    model = vc.LinearValue(MAPS["own"], TD(20), gamma=[0.9, 0])
    with pytest.raises(vc.DivergenceError):
        model.fit(data)
