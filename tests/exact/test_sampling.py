"""Samples are compared with the chain's own probabilities, within five standard errors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuecast as vc
from tests.errors import raises_code
from valuecast.exact import alias_table, pcg64

WALK = vc.tasks.random_walk(19, max_jump=3)


def is_equal(a, b):
    return all(np.array_equal(getattr(a, n), getattr(b, n)) for n in ("states", "rewards", "ends"))


@given(st.lists(st.floats(1e-9, 1) | st.sampled_from([0.1, 0.5]), min_size=1, max_size=30))
def test_alias_table_preserves_probabilities(weights):
    k, probabilities = len(weights), np.array(weights) / sum(weights)
    table = alias_table.build_alias_table(
        np.array([0, k]), np.zeros(k, int), probabilities, np.arange(k), np.ones(1)
    )
    slots = table.slots.reshape(-1, 4)[:k]
    thresholds, aliases = slots[:, 0] / 2**32, table.rewards[slots[:, 3] + 1]
    implied = (thresholds + np.bincount(aliases.astype(int), 1 - thresholds, k)) / k
    np.testing.assert_allclose(implied, probabilities, rtol=0, atol=2**-31)


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 50))
def test_sample_follows_transition_probabilities(seed, width, max_length):
    """Few patterns of moves and rewards, so that adjacent states often share slots."""
    rng, n = np.random.default_rng(seed), 12
    patterns = np.array([[0.5, 0, 0.5], [0.5, 0.5, 0], [1, 0, 0], [0.2, 0.3, 0.5]])
    selected = patterns[np.sort(rng.integers(4, size=n))]
    moves = sum(np.eye(n, k=k - 1) * selected[:, [k]] for k in range(3))
    rewards, identifiers = rng.integers(2, size=n), np.arange(n)[:, None] + n * np.arange(width)
    mrp = vc.MRP(
        moves, rewards, np.ones(n) / n, identifiers, exits=np.round(1 - moves.sum(axis=1), 9)
    )
    data = mrp.sample(n_steps=40_000, seed=seed, max_length=max_length)
    visited, rows = data.states[:, 0].astype(int), data.transition_rows
    assert len(rows) == 40_000
    assert (data.states == identifiers[visited]).all()
    assert (data.rewards[rows] == rewards[visited[rows]]).all()
    counts = np.zeros((n, n + 1))
    np.add.at(counts, (visited[rows], np.where(data.ends[rows], n, np.roll(visited, -1)[rows])), 1)
    expected = np.hstack([moves, mrp.exits]) * counts.sum(axis=1, keepdims=True)
    assert (abs(counts - expected) <= 5 * np.sqrt(expected)).all()


@pytest.mark.parametrize("padded", [False, True])
def test_sample_matches_move_exit_and_start_distributions(padded, monkeypatch):
    monkeypatch.setattr(alias_table, "MAX_CACHED_STATES", 0 if padded else 3)
    rows = np.array([[0.1, 0.6, 0, 0.3, 0], [0, 0.2, 0.7, 0.02, 0.08], [0.5, 0, 0, 0, 0.5]])
    identifiers, start = np.arange(15).reshape(3, 5), [0.2, 0, 0.8]
    mrp = vc.MRP(rows[:, :3], identifiers[:, :3], start, None, rows[:, 3:], identifiers[:, 3:])
    data = mrp.sample(50_000, seed=0)
    assert bool(mrp._alias_table.width) == padded
    source, outcome = np.divmod(data.rewards.astype(int), 5)
    assert (source == data.states[:, 0]).all()
    assert ((outcome >= 3) == (data.ends == vc.End.TERMINATED)).all()
    assert (outcome[:-1] == source[1:])[data.ends[:-1] == 0].all()
    counts = np.bincount(data.rewards.astype(int), minlength=15).reshape(3, 5)
    expected = rows * counts.sum(axis=1, keepdims=True)
    assert (abs(counts - expected) <= 5 * np.sqrt(expected)).all()
    assert np.bincount(source[data.end_rows[:-1] + 1]) / 50_000 == pytest.approx(start, abs=0.01)


@given(st.integers(1, 3000), st.integers(0, 100))
def test_shorter_sample_is_truncated_prefix_of_longer(n_steps, seed):
    short, long = WALK.sample(n_steps=n_steps, seed=seed), WALK.sample(n_steps=3001, seed=seed)
    assert len(short) == n_steps
    assert not short.is_open
    np.testing.assert_array_equal(short.states, long[:n_steps].states)
    assert short.n_terminated == long[:n_steps].n_terminated


def test_sample_stops_at_first_limit():
    assert WALK.sample(3, n_steps=10**6, seed=0).n_terminated == 3
    assert len(WALK.sample(10**6, n_steps=50, seed=0)) == 50


def test_max_length_truncates_episodes():
    data = vc.MRP([[0, 1], [1, 0]], [1, 2], 0, states=[[0, 5], [1, 6]]).sample(2, max_length=3)
    assert data.states.tolist() == [[0, 5], [1, 6]] * 4
    assert data.rewards.tolist() == [1, 2, 1, 0] * 2
    assert data.ends.tolist() == [0, 0, 0, vc.End.CUT_OFF] * 2


def test_sample_continues_stream_of_generator():
    rng = np.random.default_rng(4)
    batches = vc.Trajectories.concatenate([WALK.sample(n, seed=rng) for n in (1, 700, 2, 5000)])
    assert is_equal(batches, WALK.sample(5703, seed=4))


def test_sample_accepts_any_bit_generator():
    first, second = (np.random.Generator(np.random.Philox(1)) for _ in range(2))
    assert is_equal(WALK.sample(20, seed=first), WALK.sample(20, seed=second))
    assert not is_equal(WALK.sample(20, seed=first), WALK.sample(20, seed=first))


@pytest.mark.parametrize("seed", [0, 7, 2**32, 2**70 + 3, 2**200 + 1])
def test_compiled_generators_equal_numpy_generators(seed):
    runs, integers = np.array([0, 1, 99, 10**7]), np.empty(4, int)
    generators = pcg64.seed_generators(seed, runs)
    pcg64.draw_integers(generators, 1000, integers)
    for run, generator, integer in zip(runs, generators, integers, strict=True):
        rng = np.random.default_rng([seed, run])
        np.testing.assert_array_equal([generator], pcg64.read_generator(rng.bit_generator))
        assert integer == rng.integers(1000)


def test_sample_draws_one_uniform_number_for_each_move():
    coin = vc.MRP(np.full((2, 2), 0.5), 0, [0.5, 0.5])
    expected = np.random.default_rng(3).random(20_001) >= 0.5
    np.testing.assert_array_equal(coin.sample(n_steps=20_000, seed=3).states[:, 0], expected)


def test_sample_is_reproducible_across_threads():
    uncached = vc.tasks.random_walk(19, max_jump=3)
    with ThreadPoolExecutor(4) as pool:
        samples = list(pool.map(lambda _: uncached.sample(5000, seed=1), range(4)))
    assert all(is_equal(sample, WALK.sample(5000, seed=1)) for sample in samples)
    assert not is_equal(WALK.sample(50), WALK.sample(50))


@pytest.mark.parametrize(
    ("mrp", "options", "code", "parameters"),
    [
        (WALK, {}, "sample.no_limit", {}),
        (WALK, {"n_episodes": 0}, "integer.invalid", {"name": "n_episodes"}),
        (WALK, {"n_steps": 10**12}, "integer.invalid", {"name": "n_steps"}),
        (WALK, {"n_steps": 5, "seed": -1}, "seed.invalid", {"seed": -1}),
        (vc.tasks.random_chain(), {"n_episodes": 1}, "sample.unbounded", {}),
        (
            vc.MRP([[1 - 1e-11]], 0, 0, exits=[1e-11]),
            {"n_episodes": 1},
            "sample.too_large",
            {"step_count": pytest.approx(1e11, rel=0.01)},
        ),
    ],
)
def test_sample_rejects_invalid_limits(mrp, options, code, parameters):
    with raises_code(vc.SettingError, code, **parameters):
        mrp.sample(**options)
