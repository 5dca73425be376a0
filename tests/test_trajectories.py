from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.errors import raises_code
from tests.experience import MAPS, generate_transitions
from tests.learners.reference import n_step_return
from valuecast import DataError, End, Trajectories
from valuecast.evaluation import score_prediction
from valuecast.returns import compute_realised_returns

NONE, TERMINATED, CUT_OFF = End
COLUMNS = "states", "rewards", "ends", "discounts"


def list_rows(data):
    return list(zip(data.states[:, 0], data.rewards, data.ends, strict=True))


def test_from_episodes_matches_from_transitions():
    episodes = Trajectories.from_episodes([[0, 1, 2], [7], [3, 4]], [[5, 6], [], [8]], [0, 1, 1])
    steps = Trajectories.from_transitions(
        [0, 1, 3], [5, 6, 8], [1, 2, 4], [[0], [0], [1]], [0, 1, 1]
    )
    assert (
        list_rows(episodes)
        == list_rows(steps)
        == [(0, 5, NONE), (1, 6, NONE), (2, 0, CUT_OFF), (3, 8, TERMINATED)]
    )
    assert (len(steps), steps.n_episodes, steps.n_terminated, steps.n_seams) == (3, 2, 1, 0)


def test_from_transitions_truncates_at_seam_and_leaves_last_episode_open():
    data = Trajectories.from_transitions([0, 5], [1, 2], [1, 6], [False, False])
    assert list_rows(data) == [(0, 1, NONE), (1, 0, CUT_OFF), (5, 2, NONE), (6, 0, NONE)]
    assert (len(data), data.n_seams, data.is_open) == (2, 1, True)


def test_from_transitions_separates_interleaved_and_adjacent_episodes_by_id():
    data = Trajectories.from_transitions(
        [0, 2, 1, 3], [1, 2, 3, 4], [1, 3, 2, 4], [0, 0, 0, 1], episode=["z", "a", "z", "a"]
    )
    assert list_rows(data) == [
        (0, 1, NONE),
        (1, 3, NONE),
        (2, 0, CUT_OFF),
        (2, 2, NONE),
        (3, 4, TERMINATED),
    ]


@pytest.mark.parametrize(
    ("states", "next_states", "code"),
    [
        ([0, 1, 5], [1, None, 6], "array.not_finite"),
        ([[0, 0], [1, 0], [5, 0]], [[1, 0], None, [6, 0]], "array.not_numeric"),
        (pd.DataFrame({"x": [0, 1, 5]}), pd.DataFrame({"x": [1, np.nan, 6]}), "array.not_finite"),
    ],
)
def test_from_transitions_allows_missing_next_state_only_after_termination(
    states, next_states, code
):
    data = Trajectories.from_transitions(states, [1, 2, 3], next_states, [False, True, False])
    assert list_rows(data) == [(0, 1, NONE), (1, 2, TERMINATED), (5, 3, NONE), (6, 0, 0)]
    with raises_code(DataError, code) as raised:
        Trajectories.from_transitions(states, [1, 2, 3], next_states, [False] * 3, [0, 1, 0])
    assert str(raised.value).startswith("next_states")


def test_from_examples_creates_one_step_episodes():
    assert list_rows(Trajectories.from_examples([1, 2], [3, 4])) == [
        (1, 3, TERMINATED),
        (2, 4, TERMINATED),
    ]


def test_concatenate_truncates_open_episodes():
    part = Trajectories.from_transitions([0], [1], [0], [False])
    assert_array_equal(
        Trajectories.concatenate([part, part[:0], part]).ends, [NONE, CUT_OFF, NONE, NONE]
    )


def test_constructors_copy_their_arguments():
    states, rewards, discounts = np.zeros((2, 1)), np.ones(2), np.ones(2)
    variants = [
        Trajectories(states, rewards, [TERMINATED, CUT_OFF], discounts=discounts),
        Trajectories.from_examples(states, rewards),
        Trajectories.from_transitions(states, rewards, states, [1, 1], discounts=discounts),
    ]
    assert rewards.all()
    assert discounts.all()
    states[:] = rewards[:] = np.nan
    assert all(np.isfinite([*data.states[:, 0], *data.rewards]).all() for data in variants)


def test_setattr_rejects_unvalidated_arrays():
    data = generate_transitions().data()
    data.states *= 2
    for name in COLUMNS:
        with pytest.raises(AttributeError, match="make new data"):
            setattr(data, name, getattr(data, name)[:5])


def test_from_episodes_accepts_pandas_series():
    states, rewards = (pd.Series([[0] * n] * 2, index=["a", "b"]) for n in (3, 2))
    assert len(Trajectories.from_episodes(states, rewards, True)) == 4


@pytest.mark.parametrize(
    ("arguments", "code", "parameters"),
    [
        (
            ([[0, 1], np.ma.masked_equal([0, -9], -9)], [[1], [1]], [1, 1]),
            "array.masked",
            {"name": "Episode 1: states"},
        ),
        (
            (np.zeros((2, 2)), np.array([[0], [np.inf]]), 1),
            "array.not_finite",
            {"element": "Episode 1: rewards[0]", "value": np.inf},
        ),
        (
            ([[0, 1], [0, np.nan]], [[1], [1]], [1, 1]),
            "array.not_finite",
            {"element": "Episode 1: states[1]"},
        ),
        (
            ([[0, 1], [[0, 0], [1, 1]]], [[1], [1]], [1, 1]),
            "episode.wrong_shape",
            {"index": 1, "name": "states", "shape": "(2, 2)"},
        ),
        ((np.zeros((3, 2)), np.zeros(2), True), "episodes.count_mismatch", {}),
        (([[0, 1]], [[1]], [1, 0]), "vector.wrong_length", {"name": "terminated"}),
    ],
)
def test_from_episodes_rejects_invalid_input(arguments, code, parameters):
    with raises_code(DataError, code, **parameters):
        Trajectories.from_episodes(*arguments)


@pytest.mark.parametrize(
    ("change", "code", "parameters"),
    [
        ({"rewards": [1, np.inf]}, "array.not_finite", {"element": "rewards[1]", "value": np.inf}),
        ({"rewards": [1, 2, 3]}, "rewards.wrong_shape", {"row_count": 2}),
        ({"rewards": np.ma.masked_equal([1, -9], -9)}, "array.masked", {"name": "rewards"}),
        ({"states": [[0], [1, 2]]}, "array.not_numeric", {"name": "states"}),
        ({"states": [1j, 2]}, "array.not_numeric", {"name": "states"}),
        ({"next_states": [[1, 1], [2, 2]]}, "next_states.wrong_shape", {"shape": "(2, 2)"}),
        (
            {"terminated": [0, 0.5]},
            "flags.not_boolean",
            {"name": "terminated", "index": 1, "value": 0.5},
        ),
        ({"truncated": ["False", "True"]}, "array.not_numeric", {"name": "truncated"}),
        ({"discounts": [1, 1.01]}, "discounts.out_of_range", {"index": 1, "value": 1.01}),
        ({"episode": ["a", None]}, "episode_ids.missing", {"index": 1}),
        ({"episode": [1, np.nan]}, "episode_ids.missing", {"index": 1}),
    ],
)
def test_from_transitions_rejects_invalid_input(change, code, parameters):
    valid_arguments = {
        "states": [0, 1],
        "rewards": [1, 1],
        "next_states": [1, 2],
        "terminated": [0, 1],
    }
    with raises_code(DataError, code, **parameters):
        Trajectories.from_transitions(**valid_arguments | change)


@pytest.mark.parametrize("reward_shape", [(), (3,)])
@pytest.mark.parametrize("seed", range(5))
def test_constructors_match_reference_loop(seed, reward_shape):
    rng = np.random.default_rng(seed)
    lengths, terminated = rng.integers(0, 6, 30), rng.random(30) < 0.5
    states = [rng.random((n + 1, seed + 1)) for n in lengths]
    rewards = [rng.random((n, *reward_shape)) for n in lengths]
    discounts = [rng.random(n) for n in lengths]
    expected, steps = [], []
    for i, (s, r, d) in enumerate(zip(states, rewards, discounts, strict=True)):
        for t in range(len(r)):
            is_last = t == len(r) - 1
            steps.append((s[t], r[t], s[t + 1], is_last and terminated[i], is_last, i, d[t], t))
            expected.append(
                (s[t], r[t], TERMINATED, 0)
                if is_last and terminated[i]
                else (s[t], r[t], NONE, d[t])
            )
            expected += [(s[-1], 0 * r[t], CUT_OFF, 1)] * int(is_last and not terminated[i])

    *columns, ids, factors, ages = map(np.array, zip(*steps, strict=True))
    variants = [
        Trajectories.from_episodes(states, rewards, terminated, discounts=discounts),
        Trajectories.from_transitions(*columns, discounts=factors),
    ]
    interleaved_order = np.argsort(ages, kind="stable")
    for labels in (ids, -ids, ids << 16, ids.astype(str), ids / 2):
        shuffled = (column[interleaved_order] for column in columns)
        variants.append(
            Trajectories.from_transitions(
                *shuffled, episode=labels[interleaved_order], discounts=factors[interleaved_order]
            )
        )
    for data in variants:
        for name, column in zip(COLUMNS, zip(*expected, strict=True), strict=True):
            assert_array_equal(getattr(data, name), column)
        assert (len(data), data.n_episodes) == (lengths.sum(), np.count_nonzero(lengths))


def test_slice_matches_from_transitions():
    walk = generate_transitions(40, ending=0.1)
    for span in (slice(a, b) for a in range(0, 40, 7) for b in range(a, 40)):
        part, expected = walk.data()[span], walk.data(span)
        assert len(part) == len(expected)
        for name in ("states", "rewards", "discounts"):
            assert_array_equal(getattr(part, name), getattr(expected, name))
        assert_array_equal(part.ends[:-1], expected.ends[:-1])  # A final seam needs the next row.


def test_realised_returns_match_their_definition():
    walk = generate_transitions()
    data = walk.data()
    known, rest, landing = compute_realised_returns(data, 0.9)
    expected = [
        n_step_return(episode, t, 10**6, episode.x[:, 0].item)
        for episode in walk.episodes(MAPS["identity"], 0.9)
        for t in range(len(episode.rewards))
    ]
    assert_allclose((known + rest * data.states[landing, 0])[data.transition_rows], expected)


@pytest.mark.parametrize("mean", [0, 1e9])
@pytest.mark.parametrize("gamma", [0, 0.7, 1])
def test_score_uses_returns_with_small_bootstrap_discount(gamma, mean):
    walk = generate_transitions(1000)
    data = walk._replace(rewards=walk.rewards + mean).data()
    values, (known, rest, landing) = data.states[:, 0], compute_realised_returns(data, gamma)
    returns = (known + rest * values[landing])[rest <= 0.01]
    errors = values[rest <= 0.01] - returns
    expected = np.sqrt(np.mean(errors**2)), errors.mean(), returns.std(), len(errors)
    assert_allclose(
        astuple(score_prediction(values, data, gamma))[:-1], [*expected, 1000 - len(errors)], 1e-6
    )
