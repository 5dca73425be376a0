import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import valuecast as vc
from tests.experience import MAPS, generate_transitions
from valuecast.features import Aggregation, Fourier, Identity, OneHot, Polynomial, Tiles
from valuecast.learners import TD, MonteCarlo, NStepTD, SwiftTD, TrueOnlineTD

pytestmark = pytest.mark.slow

AVERAGING = [MonteCarlo(), TD(), TD(lam=0.9), NStepTD(), TrueOnlineTD()]
every_learner = pytest.mark.parametrize("learner", [*AVERAGING, TD(lam=1), SwiftTD()], ids=repr)
WALK = vc.tasks.random_walk()
TASKS = {
    "groups": (WALK, Aggregation(1, 1000, 20), 1),
    "tiles": (WALK, Tiles(0, 1000, 5, 8), 1),
    "fourier": (WALK, Fourier(0, 1000, 5), 1),
    "raw": (WALK, Identity(intercept=True), 1),
    "long horizon": (vc.tasks.random_chain(7), OneHot(7), 0.98),
    "boyan": (vc.tasks.boyan_chain(), vc.tasks.boyan_features, 1),
    "continuing": (vc.tasks.random_chain(), OneHot(50), 0.9),
}


@pytest.mark.parametrize("learner", AVERAGING, ids=repr)
@pytest.mark.parametrize(("mrp", "features", "gamma"), TASKS.values(), ids=TASKS)
def test_auto_matches_best_constant_step_size(mrp, features, gamma, learner):
    runs = [mrp.sample(n_steps=10_000, seed=seed) for seed in range(4)]
    values, shares = mrp.values(gamma), mrp.distribution()

    def error(step_size):
        model = vc.LinearValue(features, learner.replace(step_size=step_size), gamma=gamma)
        try:
            errors = [model.fit(data).predict(mrp.states) - values for data in runs]
        except vc.DivergenceError:
            return np.inf
        return np.sqrt(np.mean(np.square(errors) @ shares))

    assert error("auto") < 1.5 * min(map(error, 3.0 ** -np.arange(20)))


@pytest.mark.parametrize("learner", [*AVERAGING[1:], TD(lam=0.5)], ids=repr)
def test_auto_converges_to_distant_values(learner):
    data = vc.MRP([[0.5, 0.5], [0.5, 0.5]], [1, 1], 0).sample(n_steps=5000, seed=0)
    assert_allclose(vc.LinearValue(OneHot(2), learner, 0.99).fit(data).weights_, 100, rtol=0.005)


@pytest.mark.parametrize("scale", [1e-4, 1e100])
def test_auto_learns_long_horizon_in_any_units(scale):
    mrp = vc.tasks.random_chain(7)
    data = mrp.sample(n_steps=20_000, seed=0)
    scaled = vc.Trajectories(data.states, scale * data.rewards, data.ends)
    weights = vc.LinearValue(OneHot(7), TD(), 0.99).fit(scaled).weights_
    assert_allclose(weights / scale, mrp.values(0.99), rtol=0.1)


@pytest.mark.parametrize("learner", [TD(), TrueOnlineTD()], ids=repr)
def test_auto_restores_step_size_of_each_prediction(learner, tmp_path):
    data, gammas = vc.tasks.random_chain(7).sample(n_steps=3000, seed=0), [0.5, 0.99, 0.999]
    vc.LinearValue(OneHot(7), learner, gammas).partial_fit(data[:1001]).save(tmp_path / "m.vcast")
    together = vc.load(tmp_path / "m.vcast").partial_fit(data[1001:])
    apart = [vc.LinearValue(OneHot(7), learner, gamma).partial_fit(data) for gamma in gammas]
    assert_allclose(together.weights_.T, [model.weights_ for model in apart], rtol=1e-7)


def test_auto_with_dense_trace_does_not_overfit_episodes():
    """The book's example 4.1 under the random policy. The best constant has an error of about 3."""
    line = np.eye(4, k=1) + np.eye(4, k=-1) + np.diag([1, 0, 0, 1])
    moves = (np.kron(line, np.eye(4)) + np.kron(np.eye(4), line))[1:-1, 1:-1] / 4
    cells = np.argwhere(np.ones((4, 4)))[1:-1]
    grid = vc.MRP(moves, -np.ones(14), np.ones(14) / 14, cells, exits=1 - moves.sum(axis=1))
    model = vc.LinearValue(Polynomial([0, 0], 3, 2), gamma=1)
    errors = [grid.value_error(model.fit(grid.sample(n_steps=5000, seed=s))) for s in range(16)]
    assert np.mean(errors) ** 0.5 < 4.5


@pytest.mark.parametrize("lam", [0.9, 1])
def test_auto_learns_state_after_long_self_loop(lam):
    data = vc.MRP([[0.99, 0.01], [0, 0]], [0, 100], 0, exits=[0, 1]).sample(1000, seed=0)
    assert_allclose(vc.LinearValue(OneHot(2), TD(lam=lam), 1).fit(data).weights_, 100, rtol=0.05)


@every_learner
def test_auto_is_invariant_to_feature_and_reward_units(learner):
    walk, units = generate_transitions(2000), np.array([1e-8, 1e8])
    plain = vc.LinearValue(Identity(intercept=True), learner, gamma=0.9).fit(walk.data())
    for scale in (1e-4, 1e6):
        scaled = walk._replace(
            states=walk.states * units,
            next_states=walk.next_states * units,
            rewards=walk.rewards * scale,
        )
        values = plain.replace().fit(scaled.data()).predict(scaled.states)
        assert_allclose(values / scale, plain.predict(walk.states), rtol=1e-4, atol=1e-4)


ILL_CONDITIONED = {
    "heavy tails": lambda rng, n: rng.standard_cauchy((n, 2)),
    "a late jump": lambda rng, n: rng.normal(size=(n, 2)) * np.repeat([[1e-9], [1]], n // 2, 0),
    "a counter": lambda rng, n: np.arange(n),
    "far from zero": lambda rng, n: 1e6 + rng.normal(size=(n, 2)),
    "mostly zero": lambda rng, n: 1.0 * (rng.random((n, 2)) < 0.002),
    "all zero": lambda rng, n: np.zeros((n, 2)),
}


@every_learner
@pytest.mark.parametrize("columns", ILL_CONDITIONED.values(), ids=ILL_CONDITIONED)
def test_auto_bounds_values_on_ill_conditioned_columns(learner, columns):
    rng = np.random.default_rng(0)
    states = columns(rng, 4000)
    data = vc.Trajectories(states, rng.random(4000), np.arange(4000) % 200 == 199)
    model = vc.LinearValue(Identity(intercept=True), learner, gamma=0.9).fit(data)
    assert np.median(abs(model.predict(states[-500:]) - 5)) < 2


@every_learner
def test_auto_is_stable_on_unbounded_column(learner):
    states = np.geomspace(1e-20, 1e20, 4000)
    data = vc.Trajectories(states, np.ones(4000), np.arange(4000) % 200 == 199)
    model = vc.LinearValue(Identity(intercept=True), learner, gamma=0.9).fit(data)
    assert abs(model.predict(states)).max() < 30  # No return is above 10.


@every_learner
@pytest.mark.parametrize("name", ["aggregation", "polynomial", "rbf"])
@pytest.mark.parametrize("length", [1, 3, 2000])
def test_auto_is_stable_on_long_undiscounted_episodes(learner, name, length):
    walk = generate_transitions(6000, ending=0)
    data = vc.Trajectories(walk.states, walk.rewards, np.arange(6000) % length == length - 1)
    values = vc.LinearValue(MAPS[name], learner, gamma=1).fit(data).predict(walk.states)
    assert abs(values).max() < 4 * length


@pytest.mark.parametrize("learner", [TD(), TD(lam=0.5), TrueOnlineTD(), NStepTD()], ids=repr)
@pytest.mark.parametrize("offset", [5, -1e3, 1e7])
def test_auto_is_invariant_to_column_offset(learner, offset):
    """x′ = 0.9 x + noise, and the reward is x₀ − x₁ + 3."""
    x = lfilter([0.4], [1, -0.9], np.random.default_rng(0).normal(size=(20_000, 2)), axis=0)
    data = vc.Trajectories(x + offset, x[:, 0] - x[:, 1] + 3, np.zeros(len(x)))
    true = (x[:, 0] - x[:, 1]) / (1 - 0.9 * 0.9) + 3 / (1 - 0.9)
    model = vc.LinearValue(Identity(intercept=True), learner, gamma=0.9).fit(data)
    assert np.sqrt(np.mean((model.predict(data.states) - true) ** 2)) < 0.15 * true.std()
    assert_allclose(model.predict(data.states), model.gradient(data.states) @ model.weights_, 1e-5)


def create_flag_data(flag, *order):
    """Experience whose columns are, in this order: 0, a signal near 10; 1, the flag; 2, ones."""
    x = lfilter([0.4], [1, -0.9], np.random.default_rng(0).normal(size=len(flag))) + 10
    states = np.column_stack([x, flag, np.ones(len(x))])
    return vc.Trajectories(states[:, order], x, np.zeros(len(x)))


@pytest.mark.parametrize("learner", [TD(), TrueOnlineTD()], ids=repr)
def test_auto_keeps_values_when_intercept_flag_changes(learner):
    data = create_flag_data(np.arange(5000) != 4500, 0, 1)
    model = vc.LinearValue(Identity(), learner, gamma=0.9)
    before = model.fit(data[:4400]).predict([[9, 1], [11, 1]])
    assert_allclose(model.fit(data).predict([[9, 1], [11, 1]]), before, rtol=0.03)


@pytest.mark.parametrize("cut", [3998, 3999, 4000])
def test_auto_is_invariant_to_order_of_constant_columns(cut):
    flag, model = np.arange(5000) < 4000, vc.LinearValue(Identity(), gamma=0.9)
    expected = model.fit(create_flag_data(flag, 0, 1, 2)).weights_
    data = create_flag_data(flag, 0, 2, 1)
    resumed = copy.copy(model.replace().partial_fit(data[:cut])).partial_fit(data[cut:])
    assert_allclose(resumed.weights_[[0, 2, 1]], expected, rtol=1e-5)


@pytest.mark.parametrize("learner", [*AVERAGING[1:], SwiftTD()], ids=repr)
@pytest.mark.parametrize("offset", [5, 1e7])
@pytest.mark.parametrize("third_column", ["zero", "one", "five", "flag"])
def test_offset_columns_are_learned_with_or_without_intercept(learner, offset, third_column):
    x = lfilter([0.4], [1, -0.9], np.random.default_rng(0).normal(size=(20_000, 2)), axis=0)
    third = {"zero": 0, "one": 1, "five": 5, "flag": np.arange(20_000) < 1000}[third_column]
    states = np.column_stack([x + offset, np.broadcast_to(third, 20_000)])
    data = vc.Trajectories(states, x[:, 0] - x[:, 1], np.zeros(20_000))
    expected = (x[:, 0] - x[:, 1]) / (1 - 0.9 * 0.9)
    errors = vc.LinearValue(Identity(), learner, gamma=0.9).fit(data).predict(states) - expected
    assert np.sqrt(np.mean(errors[1000:] ** 2)) < 0.15 * expected.std()
