import numpy as np
import pytest

import valuecast as vc
from tests.errors import raises_code
from valuecast import tasks


def test_random_walk_matches_example_9_1():
    """From linear algebra. Sutton and Barto print the two values of μ as 1.37% and 0.0147%."""
    walk = tasks.random_walk()
    assert walk.states[:, 0].tolist() == list(range(1, 1001))
    assert walk.values(1)[[0, 499]] == pytest.approx([-0.921960, -0.000943], abs=1e-6)
    assert walk.mean_length == pytest.approx(83.152, abs=5e-4)
    assert walk.distribution()[[499, 0]] == pytest.approx([1.3692e-2, 1.471e-4], rel=3e-4)
    assert walk.value_error(np.zeros(1000), gamma=1) ** 0.5 == pytest.approx(0.40544, abs=5e-6)
    assert set(walk.sample(50, seed=0).rewards) == {-1, 0, 1}


def test_random_walk_matches_example_7_1():
    """From the book's example 7.1."""
    walk = tasks.random_walk(19, max_jump=1)
    assert walk.values(1) == pytest.approx(np.arange(-9, 10) / 10)
    assert walk.states[walk.start.argmax()] == 10


@pytest.mark.parametrize(("n", "jump"), [(1, 1), (2, 1), (5, 100)])
def test_random_walk_is_antisymmetric_with_long_jumps(n, jump):
    values = tasks.random_walk(n, jump).values(1)
    assert values == pytest.approx(-values[::-1])


def test_boyan_chain_has_linear_values():
    """By induction, v(s) = -2s, which is linear between the features' centres."""
    chain = tasks.boyan_chain()
    assert chain.values(1) == pytest.approx(-2 * np.arange(1, 13))
    assert chain.analyze(tasks.boyan_features, 1).td_weights == pytest.approx([-24, -16, -8, 0])


@pytest.mark.parametrize("branching", [1, 3])
def test_random_chain_is_reproducible_and_irreducible(branching):
    chain, repeated, other = (tasks.random_chain(30, branching, seed) for seed in (1, 1, 2))
    assert not chain.episodic
    assert chain.distribution().min() > 0
    assert chain.values(0.9).tolist() == repeated.values(0.9).tolist() != other.values(0.9).tolist()


def test_supervised_tasks_have_one_step_episodes():
    wave = tasks.square_wave(8)
    assert wave.values(1).tolist() == wave.values(0).tolist() == [0, 0, 1, 1, 1, 1, 0, 0]
    assert wave.mean_length == pytest.approx(1)
    assert tasks.xor(2).values(1).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("create_task", "code"),
    [
        (lambda: tasks.random_walk(0), "integer.invalid"),
        (lambda: tasks.random_walk(10**6, 10**5), "task.too_large"),
        (lambda: tasks.random_chain(10, 10**9), "task.too_large"),
        (lambda: tasks.boyan_chain(2), "integer.invalid"),
    ],
)
def test_tasks_reject_invalid_sizes(create_task, code):
    with raises_code(vc.SettingError, code):
        create_task()
