"""A numeric step size makes the book's updates, one by one."""

from itertools import count, repeat

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.experience import MAPS, compute_feature_matrix, generate_transitions
from tests.networks import reference
from valuecast.features import Concat, Identity, OneHot
from valuecast.learners import TD, Decay, MonteCarlo, NStepTD

pytestmark = pytest.mark.slow

RULES = {
    "td": (TD(0.02), reference.run_td, 0.0),
    "td lambda": (TD(0.02, lam=0.8), reference.run_td, 0.8),
    "td one": (TD(0.02, lam=1), reference.run_td, 1.0),
    "n-step": (NStepTD(0.02, n=3), reference.run_n_step, 3),
    "monte carlo": (MonteCarlo(0.02), reference.run_n_step, None),
}
parametrize_rules = pytest.mark.parametrize(
    ("learner", "rule", "setting"), RULES.values(), ids=RULES
)


def assert_matches_reference(model, rule, setting, walk, alphas):
    initial_weights, output_count = model.weights_, np.size(model.gamma)
    sizes = [
        compute_feature_matrix(model.features, walk.states).shape[1],
        *model.hidden,
        output_count,
    ]
    net = reference.Perceptron(sizes, model.activation, model.layer_norm)
    episodes = (
        episode._replace(discounts=np.outer(episode.discounts, model.gamma))
        for episode in walk.episodes(model.features, 1.0)
    )
    expected = rule(net, initial_weights, episodes, alphas, setting)
    assert abs(expected - initial_weights).max() > 0.1
    assert_allclose(model.fit(walk.data()).weights_, expected, atol=5e-5)


@parametrize_rules
@pytest.mark.parametrize(
    "options",
    [
        {"hidden": (5, 4), "features": Identity(2)},
        {"hidden": (), "features": MAPS["tiles"]},
        {"hidden": (4,), "features": Identity(2), "activation": "tanh", "layer_norm": True},
        {"hidden": (3, 3), "features": Concat(MAPS["aggregation"], Identity(2))},
    ],
    ids=["plain", "linear", "normalised", "mixed"],
)
def test_fit_matches_reference(learner, rule, setting, options):
    model = vc.NeuralValue(learner=learner, gamma=0.9, **options)
    assert_matches_reference(model, rule, setting, generate_transitions(120), repeat(0.02))


@parametrize_rules
@pytest.mark.parametrize("output_count", [3, 13])
def test_fit_matches_reference_with_gamma_per_output(learner, rule, setting, output_count):
    model = vc.NeuralValue(
        (4,), learner, np.linspace(0.95, 0, output_count), features=MAPS["aggregation"]
    )
    assert_matches_reference(
        model, rule, setting, generate_transitions(120, reward_shape=(output_count,)), repeat(0.02)
    )


def test_fit_matches_reference_with_wide_layer():
    model = vc.NeuralValue((130,), TD(0.02), 0.9, features=Identity(2), activation="tanh")
    assert_matches_reference(model, reference.run_td, 0.0, generate_transitions(30), repeat(0.02))


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("hidden", [(41, 35), (7, 33, 10)], ids=str)
def test_fit_matches_reference_with_partial_vectors(hidden, activation):
    model = vc.NeuralValue(hidden, TD(0.02), 0.9, features=Identity(2), activation=activation)
    assert_matches_reference(model, reference.run_td, 0.0, generate_transitions(30), repeat(0.02))


def test_fit_propagates_through_tanh_unit_at_zero():
    weights = [0, 0, 1, 0, 1, 0]
    model = vc.NeuralValue((1, 1), TD(0.1), 0.9, activation="tanh", initial_weights=weights)
    model.step([1.0], 1.0, None, terminated=True)
    assert_allclose(model.weights_[:2], 0.1, rtol=1e-6)


def test_fit_matches_reference_with_decay():
    model = vc.NeuralValue((4,), TD(Decay(0.1, 10)), 0.9, features=Identity(2))
    assert_matches_reference(
        model,
        reference.run_td,
        0.0,
        generate_transitions(60),
        (0.1 / (1 + t / 10) for t in count()),
    )


def test_fit_matches_reference_with_pruned_traces():
    walk = generate_transitions(500, ending=0)._replace(discounts=np.ones(500))
    model = vc.NeuralValue((2,), TD(0.02, lam=0.6), 0.9, features=MAPS["aggregation"])
    assert_matches_reference(model, reference.run_td, 0.6, walk, repeat(0.02))


@pytest.mark.parametrize("learner", [TD(0.1), TD(0.1, lam=0.9), TD(lam=0.9)], ids=repr)
def test_fit_changes_only_rows_of_active_features(learner):
    model = vc.NeuralValue((4,), learner, 0.9, features=OneHot(1000), activation="tanh")
    data = vc.Trajectories.from_episodes([[[3], [700], [5]]] * 9, [[1.0, 2.0]] * 9, [True] * 9)
    before = model.weights_[:4000].reshape(1000, 4)
    is_changed = model.fit(data).weights_[:4000].reshape(1000, 4) != before
    assert_array_equal(np.flatnonzero(is_changed.any(axis=1)), [3, 700])


def test_manual_annealing_matches_decay():
    data, model = generate_transitions(40).data(), vc.NeuralValue((8,), TD(0.1), gamma=0.9)
    expected = model.replace(learner__step_size=Decay(0.1, 1)).fit(data).weights_
    for t in range(len(data)):
        model.learner.step_size = 0.1 / (1 + t)
        model.partial_fit(data[t : t + 1])
    assert_allclose(model.weights_, expected, atol=1e-6)
