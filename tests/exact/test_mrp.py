"""Expected numbers are computed by hand, or come from dense linear algebra in the test."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import valuecast as vc
from tests.errors import raises_code
from valuecast.features import OneHot

SWAP = [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    "convert", [np.array, sparse.csr_array, sparse.coo_matrix, sparse.lil_array]
)
def test_values_solve_bellman_equation(convert):
    rng = np.random.default_rng(0)
    rows, rewards = rng.dirichlet(np.ones(8), 6), rng.normal(size=(6, 8))
    mrp = vc.MRP(
        convert(rows[:, :6]), convert(rewards[:, :6]), 0, None, rows[:, 6:], rewards[:, 6:]
    )
    for gamma in 0, 0.9, 1:
        expected = np.linalg.solve(np.eye(6) - gamma * rows[:, :6], (rows * rewards).sum(axis=1))
        np.testing.assert_allclose(mrp.values(gamma), expected)
        np.testing.assert_allclose(mrp.backup(expected, gamma), expected)


def test_exit_rewards_default_to_leaving_rewards():
    assert vc.MRP([[0.5]], [2], 0, exits=[0.5]).values(1) == pytest.approx([4])
    assert vc.MRP([[0.5]], [2], 0, exits=[0.5], exit_rewards=[10]).values(1) == pytest.approx([12])


def test_episodic_distribution_counts_expected_visits():
    mrp = vc.MRP([[0, 1], [0, 0.75]], 0, 0, exits=[0, 0.25])
    assert mrp.episodic
    assert mrp.mean_length == pytest.approx(5)
    assert mrp.distribution() == pytest.approx([0.2, 0.8])
    assert mrp.distribution(gamma=0.5) == pytest.approx([1 / 1.8, 0.8 / 1.8])


@pytest.mark.parametrize(
    ("transitions", "exits", "expected"),
    [
        ([[1]], None, [1]),
        (SWAP, None, [0.5, 0.5]),
        ([[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]], None, [0.25, 0.5, 0.25]),
        ([[0.5, 0.5, 0], [0, 0, 1], [0, 1, 0]], None, [0, 0.5, 0.5]),
        ([[1, 0], [0, 1]], None, [1, 0]),
        ([[0, 0.2, 0.8, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]], None, [0, 0.2, 0.4, 0.4]),
        ([[0, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [0.6, 0, 0], [0, 0.25, 0.75]),
    ],
    ids=[
        "single state",
        "period",
        "uneven period",
        "transient",
        "unreached",
        "two classes",
        "may exit",
    ],
)
def test_continuing_distribution_is_long_run_average(transitions, exits, expected):
    mrp = vc.MRP(transitions, 1, 0, exits=exits)
    assert not mrp.episodic
    assert mrp.distribution() == pytest.approx(expected)


def test_episodic_ignores_unreachable_closed_class():
    mrp = vc.MRP([[0, 0], [0, 1]], 1, 0, exits=[1, 0])
    assert mrp.episodic
    assert mrp.distribution() == pytest.approx([1, 0])


def test_value_error_accepts_model_function_and_array():
    mrp = vc.MRP([[0, 1], [0, 0.75]], 1, 0, exits=[0, 0.25])  # Values 5 and 4, μ = (0.2, 0.8).
    model = vc.LinearValue(OneHot(2), gamma=1, initial_weights=[2, 3])
    assert mrp.value_error(model) == pytest.approx(0.2 * 9 + 0.8)
    assert mrp.value_error(model, "uniform") == pytest.approx(5)
    assert mrp.value_error([2, 3], [3, 0], gamma=1) == pytest.approx(9)
    assert mrp.value_error(lambda states: states + 2, gamma=1) == pytest.approx(2.6)


def test_mrp_copies_arguments_and_results():
    transitions, rewards = sparse.csr_array(np.array(SWAP, float)), np.ones(2)
    mrp = vc.MRP(transitions, rewards, 0)
    transitions.data[:], rewards[:] = 0, 0
    mrp.values(0.5)[:], mrp.distribution()[:] = 0, 0
    for restored in mrp, pickle.loads(pickle.dumps(mrp)):
        assert restored.values(0.5) == pytest.approx([2, 2])
        assert restored.distribution() == pytest.approx([0.5, 0.5])
        assert restored.sample(n_steps=3).rewards.tolist() == [1, 1, 1, 0]


def test_mrp_is_immutable():
    mrp = vc.MRP(SWAP, [0, 1], 0)
    for array, index in (mrp.rewards, 0), (mrp.start, 0), (mrp.transitions, (0, 1)):
        with pytest.raises(ValueError, match=r"read-only|WRITEABLE"):
            array[index] = 0.5
    with raises_code(vc.SettingError, "mrp.immutable", name="states"):
        mrp.states = mrp.states[:1]


@pytest.mark.parametrize(
    ("changes", "code", "parameters"),
    [
        (
            {"transitions": [[0, 1], [0.5, 0.4]]},
            "transitions.not_normalized",
            {"row": 1, "total": 0.9},
        ),
        (
            {"transitions": [[0, 1], [1 + 1e-8, 0]]},
            "transitions.not_normalized",
            {"total": 1 + 1e-8},
        ),
        (
            {"transitions": [[0, 1], [1.5, -0.5]]},
            "probability.negative",
            {"element": "transitions[1, 1]", "value": -0.5},
        ),
        (
            {"transitions": sparse.csr_array([[0, 1], [np.nan, 0]])},
            "array.not_finite",
            {"element": "transitions[1, 0]"},
        ),
        (
            {"transitions": sparse.csr_array(([1, 1], [1, 7], [0, 1, 2]), (2, 2))},
            "matrix.malformed",
            {},
        ),
        ({"transitions": [[0, 1]]}, "matrix.not_square", {"shape": "(1, 2)"}),
        ({"transitions": []}, "matrix.not_square", {"shape": "(0,)"}),
        (
            {"exits": [[0.5, -0.5], [0, 0]]},
            "probability.negative",
            {"element": "exits[0, 1]", "value": -0.5},
        ),
        ({"exits": [0, 0, 0]}, "exits.wrong_shape", {}),
        ({"exit_rewards": [1]}, "exit_rewards.without_exits", {}),
        ({"exits": [0, 0], "exit_rewards": [1, 2, 3]}, "exit_rewards.wrong_shape", {}),
        ({"rewards": [1, 2, 3]}, "vector.wrong_length", {"name": "rewards"}),
        ({"rewards": [1, np.inf]}, "array.not_finite", {"element": "rewards[1]", "value": np.inf}),
        ({"start": [0.5, 0.4]}, "start.not_normalized", {"total": 0.9}),
        (
            {"start": [1.5, -0.5]},
            "distribution.negative",
            {"name": "start", "index": 1, "value": -0.5},
        ),
        ({"start": 2}, "integer.invalid", {"bounds": "from 0 to 1"}),
        ({"states": [1, 2, 3]}, "states.wrong_length", {"row_count": 3}),
    ],
)
def test_mrp_rejects_invalid_arrays(changes, code, parameters):
    with raises_code(vc.ValuecastError, code, **parameters):
        vc.MRP(**{"transitions": SWAP, "rewards": [0, 1], "start": 0} | changes)


@pytest.mark.parametrize(
    ("call", "code", "parameters"),
    [
        (lambda mrp: mrp.values(1), "gamma.undiscounted_recurrence", {"row": 0}),
        (lambda mrp: mrp.values(1.1), "number.invalid", {"name": "gamma"}),
        (lambda mrp: mrp.value_error([0, 0]), "gamma.missing", {}),
        (lambda mrp: mrp.value_error([0, 0], "equal", gamma=0), "weighting.unknown", {}),
        (lambda mrp: mrp.value_error([0, 0], [0, 0], gamma=0), "distribution.all_zero", {}),
        (lambda mrp: mrp.analyze(OneHot(2), 0.5, lam=2), "number.invalid", {"name": "lam"}),
    ],
)
def test_mrp_methods_reject_invalid_arguments(call, code, parameters):
    with raises_code(vc.ValuecastError, code, **parameters):
        call(vc.MRP(SWAP, [0, 1], 0))


@pytest.mark.parametrize("has_move_rewards", [False, True])
def test_absorbing_state_without_reward_is_terminal(has_move_rewards):
    moves = np.array([[1, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 0.3, 0.2, 0.5], [0, 0, 0, 1]])
    rewards = np.outer([0, 1, 1, 0], [-1, 2, 2, 5] if has_move_rewards else [3] * 4)
    absorbing = vc.MRP(moves, rewards if has_move_rewards else rewards[:, 0], 1)
    inner, ends = slice(1, 3), [0, 3]
    with_exits = vc.MRP(
        moves[inner, inner],
        rewards[inner, inner],
        0,
        [1, 2],
        moves[inner, ends],
        rewards[inner, ends],
    )
    np.testing.assert_allclose(absorbing.values(1), [0, *with_exits.values(1), 0])
    np.testing.assert_allclose(absorbing.distribution(), [0, *with_exits.distribution(), 0])
    actual, expected = (
        mrp.analyze(np.ones((mrp.n_states, 1)), 1, 0.5) for mrp in (absorbing, with_exits)
    )
    assert actual.td_ve == pytest.approx(expected.td_ve)
    data = absorbing.sample(4000, seed=0)
    assert (data.n_terminated, {*data.states[:, 0]}) == (4000, {1, 2})
    assert data.rewards.sum() / 4000 == pytest.approx(with_exits.values(1)[0], rel=0.1)


def test_absorbing_state_with_reward_is_not_terminal():
    assert not vc.MRP([[0.5, 0.5], [0, 1]], [0, 1], 0).episodic
