"""The automatic step size on data that makes plain semi-gradient descent fail."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from valuecast.learners import TD, MonteCarlo, NStepTD

pytestmark = pytest.mark.slow

LEARNERS = [TD(), TD(lam=0.9), TD(lam=1), NStepTD(), MonteCarlo()]
INPUTS = np.random.default_rng(0).normal(size=(6000, 2))
TARGETS = INPUTS @ [3, 1]


def create_model(kind, learner=None, gamma=1, width=2):
    learner = learner or TD()
    if kind == "neural":
        return vc.NeuralValue(learner=learner, gamma=gamma)
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
    return vc.TorchValue(nn.Sequential(*layers), learner, gamma)


def compute_rmse(model, states, expected):
    return np.sqrt(np.mean((model.predict(states) - expected) ** 2))


def create_countdown():
    lengths = np.random.default_rng(0).integers(80, 121, 30)
    states = [np.arange(length, -1, -1.0) for length in lengths]
    return vc.Trajectories.from_episodes(states, [np.ones(length) for length in lengths], True)


def insert_outliers(rows, value=9999):
    inputs = INPUTS.copy()
    inputs[rows, 0] = value
    return inputs


@pytest.fixture(scope="module")
def cartpole():
    env = pytest.importorskip("gymnasium").make("CartPole-v1")
    return vc.collect(env, lambda state: int(state[2] + state[3] / 2 > 0), 15_000, seed=0)


@pytest.mark.parametrize("lam", [0, 0.9, 1])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_fit_converges_when_every_episode_is_truncated(cartpole, lam, noise):
    rewards = np.random.default_rng(0).normal(1, noise, len(cartpole.ends))
    data = vc.Trajectories(cartpole.states, rewards, cartpole.ends)
    for seed in range(2):
        model = vc.NeuralValue(learner=TD(lam=lam), gamma=0.99, seed=seed).fit(data)
        assert compute_rmse(model, data.states, 100) < 1


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_fit_learns_countdown_from_thirty_episodes(learner):
    data = create_countdown()
    model = create_model("neural", learner).fit(data)
    assert compute_rmse(model, data.states, data.states[:, 0]) < 4


@pytest.mark.parametrize("learner", [TD(), NStepTD()], ids=repr)
def test_torch_fit_beats_constant_on_thirty_episodes(learner):
    data = create_countdown()
    model = create_model("torch", learner, width=1).fit(data)
    assert compute_rmse(model, data.states, data.states[:, 0]) < 0.7 * data.states.std()


@pytest.mark.parametrize("kind", ["neural", "torch"])
@pytest.mark.parametrize("rows", [[0], [15], [3000], [-1], slice(7, None, 1000)], ids=str)
def test_fit_ignores_outlying_inputs(kind, rows):
    model = create_model(kind).fit(vc.Trajectories.from_examples(insert_outliers(rows), TARGETS))
    assert compute_rmse(model, INPUTS, TARGETS) < 0.1


@pytest.mark.parametrize("row", [0, 3000, -1])
@pytest.mark.parametrize("value", [12, -60, 1e30])
def test_fit_ignores_outlier_that_is_in_target_too(row, value):
    inputs = insert_outliers(row, value)
    model = create_model("neural").fit(vc.Trajectories.from_examples(inputs, inputs @ [3, 1]))
    assert compute_rmse(model, INPUTS, TARGETS) < 0.1


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_fit_does_not_bootstrap_from_outlier(learner):
    clean = create_countdown()
    states = clean.states.copy()
    states[[3, 1500]] = 1e6
    model = create_model("neural", learner).fit(vc.Trajectories(states, clean.rewards, clean.ends))
    assert compute_rmse(model, clean.states, clean.states[:, 0]) < 5


@pytest.mark.parametrize("kind", ["neural", "torch"])
def test_step_and_resume_skip_same_outliers_as_fit(kind):
    inputs, targets = insert_outliers([2, 40])[:80], TARGETS[:80]
    model = create_model(kind)
    for start, stop in pairwise([0, 10, 30, 80]):
        for state, target in zip(inputs[start:stop], targets[start:stop], strict=True):
            model.step(state, target, None, terminated=True)
        module = {"module": model.module} if kind == "torch" else {}
        model = model.from_tree(model.to_tree(), **module)
    expected = create_model(kind).fit(vc.Trajectories.from_examples(inputs, targets))
    assert_array_equal(model.predict(inputs), expected.predict(inputs))


@pytest.mark.parametrize(("period", "noise", "effect"), [(500, 0, 20), (500, 1, 20), (20, 1, 2)])
def test_fit_learns_recurring_spike(period, noise, effect):
    is_spike = np.arange(len(INPUTS)) % period == period - 1
    inputs = np.column_stack([INPUTS[:, 0], 1500 * is_spike + noise * INPUTS[:, 1]])
    targets = inputs[:, 0] + effect * is_spike
    model = create_model("neural").fit(vc.Trajectories.from_examples(inputs, targets))
    assert compute_rmse(model, inputs[is_spike], targets[is_spike]) < 0.25 * effect


def test_fit_learns_rare_regime_with_ordinary_targets():
    is_regime = np.arange(len(INPUTS)) % 150 == 149
    inputs = np.column_stack([INPUTS[:, 0], np.where(is_regime, 1500, 5) + INPUTS[:, 1]])
    targets = np.where(is_regime, 0, inputs[:, 0])
    model = create_model("neural").fit(vc.Trajectories.from_examples(inputs, targets))
    assert compute_rmse(model, inputs[is_regime], 0) < targets.std()


@pytest.mark.parametrize(("gamma", "noise"), [(0, 0), (0, 1), (0.9, 1)])
def test_partial_fit_follows_changed_values(gamma, noise):
    rng, model = np.random.default_rng(0), vc.NeuralValue(gamma=gamma)
    for mean, row_count in (1, 100_000), (2, 25_000):
        states, rewards = rng.normal(size=row_count), rng.normal(mean, noise, row_count)
        model.partial_fit(vc.Trajectories(states, rewards, np.zeros(row_count)))
    assert_allclose(model.predict([-1, 0, 1]) * (1 - gamma), 2, atol=0.1)


def test_partial_fit_follows_reversed_slope():
    inputs = np.tile(INPUTS, (16, 1))
    model = vc.NeuralValue(gamma=1).fit(vc.Trajectories.from_examples(inputs, inputs @ [3, 1]))
    model.partial_fit(vc.Trajectories.from_examples(inputs[:24_000], inputs[:24_000] @ [-3, 1]))
    assert compute_rmse(model, INPUTS, INPUTS @ [-3, 1]) < 0.1


def test_fit_learns_signal_that_follows_long_noise():
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(250_000, 2)), rng.normal(size=250_000)
    targets[200_000:] += inputs[200_000:, 0]
    model = vc.NeuralValue(gamma=1).fit(vc.Trajectories.from_examples(inputs, targets))
    assert compute_rmse(model, INPUTS, INPUTS[:, 0]) < 0.2


def test_divergence_error_suggests_only_supported_learners():
    data = vc.Trajectories.from_examples(INPUTS[:50], 1e300 * TARGETS[:50])
    with raises_code(vc.DivergenceError, "learner.diverged") as caught:
        vc.NeuralValue(gamma=1).fit(data)
    assert "Try" in str(caught.value)
    assert not any(name in str(caught.value) for name in ("LSTD", "SwiftTD", "TrueOnlineTD"))
