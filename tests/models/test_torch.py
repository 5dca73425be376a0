"""TorchValue: the book's targets, minibatches independent of chunking, and module files."""

import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.experience import LEARNERS, generate_transitions
from valuecast.features import Identity
from valuecast.learners import LSTD, TD, MonteCarlo, NStepTD

pytestmark = pytest.mark.slow

torch = pytest.importorskip("torch")
nn = torch.nn
WALK = generate_transitions(200, ending=0.02)
NAMES = ["monte carlo", "td lambda", "auto monte carlo", "auto td lambda", "auto n-step"]


def create_perceptron(*middle, inputs=2, width=8, outputs=1, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(inputs, width), *middle, nn.Linear(width, outputs))


def create_zero_linear():
    layer = nn.Linear(2, 1, bias=False).double()
    nn.init.zeros_(layer.weight)
    return layer


def create_model(name="auto td", seed=0):
    module = create_perceptron(nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2), seed=seed)
    return vc.TorchValue(module, LEARNERS[name], gamma=0.9, batch_size=16)


def assert_same_values(model, other):
    assert_allclose(model.predict(WALK.states), other.predict(WALK.states), atol=1e-6)


@pytest.mark.parametrize("name", ["monte carlo", "td", "n-step"])
def test_batch_size_one_matches_linear_value(name):
    model = vc.TorchValue(create_zero_linear(), LEARNERS[name], gamma=0.9, batch_size=1).fit(
        WALK.data()
    )
    linear = vc.LinearValue(Identity(2), LEARNERS[name], gamma=0.9).fit(WALK.data())
    assert_allclose(model.weights_, linear.weights_, rtol=1e-12)


def test_batch_descends_mean_error_of_lambda_returns():
    layer, w, step = create_zero_linear(), np.ones(2), np.zeros(2)
    nn.init.ones_(layer.weight)
    for x, rewards, discounts in WALK.episodes(Identity(2), 0.9):
        target = w @ x[-1]
        for t in reversed(range(len(rewards))):
            target = rewards[t] + discounts[t] * (0.3 * w @ x[t + 1] + 0.7 * target)
            step += (target - w @ x[t]) * x[t] / 200
    model = vc.TorchValue(layer, TD(0.5, lam=0.7), gamma=0.9, batch_size=1000).fit(WALK.data())
    assert_allclose(model.weights_, w + 0.5 * step)


@pytest.mark.parametrize("name", NAMES)
def test_step_and_resumed_chunks_match_partial_fit(name, tmp_path):
    expected, stepped, model = (
        create_model(name).partial_fit(WALK.data()),
        create_model(name),
        create_model(name),
    )
    for t, step in enumerate(zip(*WALK, strict=True)):
        stepped.step(*step)
        if t % 25 == 0:
            stepped.predict(step[0])
    for first, stop in pairwise([0, 1, 37, 150, 200]):
        model.partial_fit(WALK.data(slice(first, stop))).save(tmp_path / "model.vcast")
        model = vc.load(tmp_path / "model.vcast", module=create_model(seed=1).module)
        model = pickle.loads(pickle.dumps(model))
    assert_same_values(stepped, expected)
    assert_same_values(model, expected)


def test_fit_preserves_module_and_global_generator():
    model = create_model()
    state, generator = copy.deepcopy(model.module.state_dict()), torch.get_rng_state()
    values = model.fit(WALK.data()).predict(WALK.states)
    torch.testing.assert_close(model.module.state_dict(), state, rtol=0, atol=0)
    assert model.module.training
    assert torch.equal(torch.get_rng_state(), generator)
    nn.init.zeros_(model.module[0].weight)
    with torch.no_grad():
        assert_array_equal(model.fit(WALK.data()).predict(WALK.states), values)


def test_dropout_applies_only_in_updates_and_follows_seed():
    one, other = (create_model().replace(seed=seed).fit(WALK.data()) for seed in (0, 1))
    assert (one.weights_ != other.weights_).any()
    assert_array_equal(one.predict(WALK.states), one.predict(WALK.states))


def test_trained_module_matches_predict_and_gradient():
    model = vc.TorchValue(create_perceptron(nn.Tanh(), outputs=2).double(), gamma=[0.9, 0.5])
    model.fit(generate_transitions(reward_shape=(2,)).data())
    module, states = model.module_, torch.tensor(WALK.states[:3])
    assert_allclose(module(states).detach(), model.predict(WALK.states[:3]))
    direction = np.random.default_rng(0).normal(size=len(model.weights_))
    nn.utils.vector_to_parameters(
        torch.tensor(model.weights_ + 1e-7 * direction), module.parameters()
    )
    derivatives = (module(states).detach().numpy() - model.predict(WALK.states[:3])) / 1e-7
    assert_allclose(model.gradient(WALK.states[:3]) @ direction, derivatives, rtol=1e-4)


@pytest.mark.parametrize(("learner", "unit"), [(MonteCarlo(), 1e-4), (TD(), 1e6)], ids=repr)
def test_fit_learns_random_walk_without_tuning(learner, unit):
    mrp = vc.tasks.random_walk()
    data = mrp.sample(n_episodes=1500, seed=0)
    bounds = pairwise([0, *data.end_rows + 1])
    states, rewards = zip(*((data.states[a:b], data.rewards[a:b]) for a, b in bounds), strict=True)
    scaled = vc.Trajectories.from_episodes(
        [np.vstack([s, s[-1:]]) for s in states], [unit * r for r in rewards], [True] * 1500
    )
    model = vc.TorchValue(
        create_perceptron(nn.ReLU(), inputs=1, width=32), learner, 1, batch_size=128
    )
    errors = model.fit(scaled).predict(mrp.states) / unit - mrp.values(1)
    assert np.sqrt(mrp.distribution() @ errors**2) < 0.08


class LookupTable(nn.Module):
    def __init__(self):
        super().__init__()
        self.values, self.unused = nn.Embedding(3, 1), nn.Parameter(torch.zeros(1))

    def forward(self, states):
        return self.values(states[:, 0].long())[:, 0]


def test_module_receives_unscaled_states():
    torch.manual_seed(0)
    data = vc.Trajectories.from_examples([0, 1, 2] * 1000, [10, 30, 20] * 1000)
    model = vc.TorchValue(LookupTable(), NStepTD(), gamma=1, batch_size=3).fit(data, passes=2)
    assert_allclose(model.predict([0, 1, 2]), [10, 30, 20], atol=0.5)


def test_predict_rejects_state_beyond_module_precision():
    with raises_code(vc.DataError, "module.output_not_finite", magnitude=1e200):
        create_model().fit(WALK.data()).predict([1e200, -1e200])


def test_fit_rejects_one_column_for_wider_layer():
    data = vc.Trajectories.from_examples(np.arange(40.0), np.ones(40))
    with raises_code(vc.SettingError, "module.forward_failed") as raised:
        vc.TorchValue(create_perceptron(), gamma=0.9).fit(data)
    assert "given 1 columns" in raised.value.parameters["cause"]


def test_bfloat16_module_survives_fit_and_load(tmp_path):
    model = vc.TorchValue(create_perceptron().bfloat16(), gamma=0.9).fit(WALK.data())
    model.save(tmp_path / "model.vcast")
    assert model.module_.module[0].weight.dtype == torch.bfloat16
    assert_same_values(
        vc.load(tmp_path / "model.vcast", module=create_perceptron().bfloat16()), model
    )


def test_load_requires_same_module(tmp_path):
    path = tmp_path / "model.vcast"
    vc.TorchValue(create_perceptron(nn.ReLU()), gamma=0.9).fit(WALK.data()).save(path)
    with raises_code(vc.ModelFileError, "setting.not_stored"):
        vc.load(path)
    with raises_code(vc.ModelFileError, "module.parameter_mismatch"):
        vc.load(path, module=create_perceptron(nn.ReLU(), width=9))
    with raises_code(vc.ModelFileError, "module.output_mismatch"):
        vc.load(path, module=create_perceptron(nn.Tanh()))


@pytest.mark.parametrize(("step_size", "row_count"), [(30.0, 200), (1e12, 5), (1e38, 5)])
def test_fit_detects_divergence(step_size, row_count):
    model = vc.TorchValue(create_perceptron(nn.ReLU()), TD(step_size), gamma=0.9, batch_size=8)
    with pytest.raises(vc.DivergenceError):
        model.fit(WALK.data(slice(row_count)))


def test_fit_detects_divergence_that_deactivates_all_units():
    torch.manual_seed(1)
    module = nn.Sequential(nn.Linear(1, 8), nn.ReLU(), nn.Linear(8, 1))
    with pytest.raises(vc.DivergenceError):
        vc.TorchValue(module, TD(0.01), gamma=1).fit(vc.tasks.random_walk().sample(100, seed=1))


@pytest.mark.parametrize(
    ("options", "code", "parameters"),
    [
        ({"module": np.sin}, "module.invalid", {}),
        ({"module": nn.ReLU()}, "module.not_trainable", {}),
        ({"module": nn.LazyLinear(1)}, "module.uninitialized", {}),
        ({"module": nn.Linear(2, 3)}, "module.wrong_output_shape", {"description": "(64, 3)"}),
        ({"module": nn.Linear(5, 1)}, "module.forward_failed", {"shape": "(64, 2)"}),
        ({"learner": LSTD()}, "learner.requires_linear_value", {"learner_name": "LSTD"}),
        ({"batch_size": 0}, "integer.invalid", {"name": "batch_size"}),
    ],
)
def test_fit_rejects_invalid_settings(options, code, parameters):
    with raises_code(vc.SettingError, code, **parameters):
        vc.TorchValue(**{"module": create_perceptron(), "gamma": 0.9} | options).fit(WALK.data())


def test_partial_fit_uses_changed_step_size():
    network = vc.TorchValue(create_zero_linear(), TD(0.1), gamma=0.9, batch_size=1)
    linear = vc.LinearValue(Identity(2), TD(0.1), gamma=0.9)
    for model in network, linear:
        model.partial_fit(WALK.data(slice(100))).set_params(learner__step_size=0.01)
        model.partial_fit(WALK.data(slice(100, None)))
    assert_allclose(network.weights_, linear.weights_, rtol=1e-12)


DEVICES = ["cpu", *(["cuda"] * torch.cuda.is_available()), *(["mps"] * torch.mps.is_available())]


class TensorWithoutFloat64(torch.Tensor):
    """Mocks a tensor on MPS, which casts on the device."""

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    def to(self, *arguments, **options):
        raise TypeError("The device does not support float64.")


def test_as_array_transfers_before_casting():
    from valuecast.networks.scaled_module import as_array

    array = as_array(torch.tensor([1.5, 2.5]).as_subclass(TensorWithoutFloat64))
    assert (array.dtype, array.tolist()) == (np.float64, [1.5, 2.5])


class MaskedSoftmax(nn.Module):
    def __init__(self, storage):
        super().__init__()
        mask = torch.tensor([0.0] * 7 + [-torch.inf])
        if storage == "frozen parameter":
            self.mask = nn.Parameter(mask, requires_grad=False)
        else:
            self.register_buffer("mask", mask, persistent=storage == "buffer")

    def forward(self, logits):
        return (logits + self.mask).softmax(-1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("storage", ["buffer", "non-persistent buffer", "frozen parameter"])
def test_infinite_mask_survives_fit_and_load(storage, device, tmp_path):
    module = create_perceptron(MaskedSoftmax(storage)).to(device)
    model = vc.TorchValue(module, gamma=0.9).fit(WALK.data())
    assert torch.equal(model.module_.module[1].mask, module[1].mask)
    model.save(tmp_path / "model.vcast")
    assert_same_values(vc.load(tmp_path / "model.vcast", module=module), model)


class Recurrent(nn.Module):
    """Reads a state as a sequence. On any device, it records whether cuDNN was enabled."""

    def __init__(self, layer_type, record_cudnn_flag):
        super().__init__()
        self.rnn, self.head = layer_type(1, 4, batch_first=True), nn.Linear(4, 1)
        self.record_cudnn_flag = record_cudnn_flag

    def forward(self, states):
        self.record_cudnn_flag(torch.backends.cudnn.enabled)
        return self.head(self.rnn(states[:, :, None])[0][:, -1])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layer_type", [nn.LSTM, nn.GRU])
def test_rnn_gradient_disables_cudnn_and_matches_autograd(layer_type, device):
    torch.manual_seed(0)
    cudnn_flags = []
    module = Recurrent(layer_type, lambda enabled: cudnn_flags.append(enabled)).to(device)
    model = vc.TorchValue(module, gamma=0.9).fit(WALK.data())
    assert all(cudnn_flags)
    cudnn_flags.clear()
    gradient = model.gradient(WALK.states[:1])
    assert cudnn_flags == [False]
    assert torch.backends.cudnn.enabled

    trained = model.module_.cpu()
    value = trained(torch.tensor(WALK.states[:1], dtype=torch.float32)).sum()
    expected = nn.utils.parameters_to_vector(torch.autograd.grad(value, [*trained.parameters()]))
    assert_allclose(gradient[0], expected, rtol=1e-3, atol=1e-4)
