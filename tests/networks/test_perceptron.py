"""Values and gradients, against plain NumPy, finite differences and PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.experience import MAPS, compute_feature_matrix, generate_transitions
from tests.networks.reference import Perceptron
from valuecast.features import Concat, Identity
from valuecast.learners import TD

pytestmark = pytest.mark.slow

STATES = generate_transitions(7).states
SHAPES = [(), (1,), (5, 16, 3), (70, 9)]
parametrize_activations = pytest.mark.parametrize(
    ("activation", "layer_norm"), [("relu", False), ("tanh", False), ("relu", True), ("tanh", True)]
)


def assert_matches_reference(model, features, output_count):
    x, w = compute_feature_matrix(features, STATES), model.weights_
    net = Perceptron([x.shape[1], *model.hidden, output_count], model.activation, model.layer_norm)
    assert_allclose(
        model.predict(STATES).reshape(-1, output_count),
        net.compute_values(w, x),
        atol=2e-5,
        rtol=2e-5,
    )
    expected = np.array([net.compute_gradient(w, row).T for row in x[:2]])
    actual = model.gradient(STATES[:2]).reshape(expected.shape)
    assert_allclose(actual, expected, atol=1e-4 * abs(expected).max())


@parametrize_activations
@pytest.mark.parametrize("hidden", SHAPES, ids=str)
@pytest.mark.parametrize("gamma", [0.9, [0.9, 0.5, 0.0], [0.5] * 13], ids=["one", "three", "many"])
def test_values_and_gradients_match_reference(hidden, activation, layer_norm, gamma):
    options = {"features": Identity(2), "activation": activation, "layer_norm": layer_norm}
    model = vc.NeuralValue(hidden, TD(0.1), gamma, **options)
    assert_matches_reference(model, Identity(2), np.size(gamma))


@pytest.mark.parametrize("name", ["tiles", "coarse", "own", "mixed"])
@pytest.mark.parametrize("hidden", [(), (1,)], ids=str)
def test_weights_follow_feature_order_of_transform(name, hidden):
    mixed = Concat(MAPS["aggregation"], Identity(2), MAPS["tiles"])
    features = mixed if name == "mixed" else MAPS[name]
    model = vc.NeuralValue(hidden, TD(0.01), 0.9, features=features, activation="tanh")
    assert_matches_reference(model.fit(generate_transitions(20).data()), features, 1)


@pytest.mark.parametrize("hidden", [(), (6, 5)], ids=str)
@pytest.mark.parametrize("output_count", [2, 14])
def test_weights_include_automatic_scaling(hidden, output_count):
    model = vc.NeuralValue(hidden, TD(), np.linspace(0.3, 0.9, output_count), activation="tanh")
    assert_matches_reference(
        model.fit(generate_transitions(reward_shape=(output_count,)).data()),
        Identity(2),
        output_count,
    )


def test_gradient_matches_finite_differences():
    model = vc.NeuralValue((6, 4), TD(0.1), 0.9, features=Identity(2), activation="tanh")
    w, perturbations = model.weights_, 0.01 * np.eye(len(model.weights_))
    upper_values, lower_values = (
        np.array(
            [model.replace(initial_weights=w + sign * d).predict(STATES) for d in perturbations]
        )
        for sign in (1, -1)
    )
    assert_allclose(model.gradient(STATES), (upper_values - lower_values).T / 0.02, atol=2e-4)


@parametrize_activations
def test_values_and_gradients_match_pytorch(activation, layer_norm):
    torch = pytest.importorskip("torch")
    options = {"features": Identity(2), "activation": activation, "layer_norm": layer_norm}
    model = vc.NeuralValue((64, 64), TD(0.1), 0.9, **options)
    w = torch.tensor(model.weights_, requires_grad=True)

    def compute_values(w):
        x = torch.tensor(STATES)
        for part, m in zip(w.split([3 * 64, 65 * 64, 65]), (64, 64, 1), strict=True):
            x = x @ part.view(-1, m)[:-1] + part[-m:]
            if m > 1:
                x = getattr(torch, activation)(torch.layer_norm(x, [m]) if layer_norm else x)
        return x[:, 0]

    assert_allclose(model.predict(STATES), compute_values(w).detach(), atol=1e-5)
    assert_allclose(
        model.gradient(STATES), torch.autograd.functional.jacobian(compute_values, w), atol=1e-5
    )


def test_tanh_is_accurate_to_single_precision():
    x = np.concatenate([np.linspace(-12, 12, 5001), [1e-20, 1e-4, 1e30]])
    model = vc.NeuralValue((1,), TD(0.1), 0.9, activation="tanh", initial_weights=[1, 0, 1, 0])
    assert_allclose(model.predict(x), np.tanh(x), rtol=5e-7)


@pytest.mark.parametrize("seed", range(30))
def test_predict_matches_reference_and_is_independent_of_batch(seed):
    rng = np.random.default_rng(seed)
    hidden = tuple(rng.integers(1, 80, rng.integers(4))) if seed else (400, 390)
    output_count, features = (
        rng.choice([1, 3, 21]),
        MAPS[rng.choice(["identity", "fourier", "tiles"])],
    )
    options = {"activation": str(rng.choice(["relu", "tanh"])), "layer_norm": seed % 3 == 1}
    model = vc.NeuralValue(hidden, TD(0.1), [0.9] * output_count, features=features, **options)
    states = rng.random((261, 2))
    values, x = model.predict(states), compute_feature_matrix(features, states)
    expected = Perceptron([x.shape[1], *hidden, output_count], **options).compute_values(
        model.weights_, x
    )
    assert_allclose(values, expected, atol=1e-4)
    chunks = np.split(states, [1, 3, 12, 43, 260])
    assert_array_equal(np.concatenate([model.predict(chunk) for chunk in chunks]), values)


def test_predict_and_gradient_accept_no_states():
    model = vc.NeuralValue((9, 9), gamma=0.9).fit(generate_transitions().data())
    assert model.predict(np.zeros((0, 2))).shape == (0,)
    assert model.gradient(np.zeros((0, 2))).shape == (0, len(model.weights_))
