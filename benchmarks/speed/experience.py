"""Validating and storing experience, its returns and scores, and the model file."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter

import valuecast as vc
from benchmarks.speed.harness import Comparison, Scaling, assert_close
from valuecast.evaluation import score_prediction
from valuecast.features import Tiles
from valuecast.learners import TD
from valuecast.validation import as_states

GAMMA = 0.99
MILLION = 1_000_000


def generate_cases() -> Iterator[Comparison | Scaling]:
    yield from compare_validation()
    yield from compare_from_transitions()
    yield from compare_from_episodes()
    yield from compare_scoring()
    yield from compare_model_files()
    yield Scaling("`from_transitions`, 10x the steps", _prepare_from_transitions, MILLION // 4)
    yield Scaling(
        "A slice of 100, from 10x the steps", _prepare_slice, MILLION // 4, time=1, memory=1
    )


def simulate_transitions(n, length, width=2, dtype=np.float64):
    """States, rewards, next states and flags. Episodes terminate and are cut off by turns."""
    rng, t = np.random.default_rng(0), np.arange(1, n + 1)
    path, ends = rng.random((n + 1, width), dtype), t % length == 0
    next_states = np.where(ends[:, None], dtype(0.5), path[1:])
    terminated = ends & (t // length % 2 == 0)
    return path[:-1], rng.random(n, dtype), next_states, terminated, ends & ~terminated


def compare_validation():
    for name, states, call_count in [
        ("one state", np.ones(4), 1000),
        ("1M × 4", np.ones((MILLION, 4)), 1),
        ("1M × 4, float32, strided", np.ones((MILLION, 8), np.float32)[:, ::2], 1),
    ]:
        ours = _repeat_calls(lambda: as_states(states, 4), call_count)
        peer = _repeat_calls(lambda: np.atleast_2d(_check_finite(states)), call_count)
        yield Comparison(f"Checking {name}", ours, {"NumPy": peer}, call_count=call_count)


def compare_from_transitions():
    for name, columns, call_count in [
        ("32 steps", simulate_transitions(32, 20), 100),
        ("1M steps, one episode", simulate_transitions(MILLION, MILLION), 1),
        ("1M steps, episodes of 3", simulate_transitions(MILLION, 3), 1),
        ("200k × 12, float32", simulate_transitions(200_000, 200, 12, np.float32), 1),
        (
            "1M steps, strided",
            [np.repeat(a, 2, axis=0)[::2] for a in simulate_transitions(MILLION, 200)],
            1,
        ),
    ]:
        ours = _repeat_calls(lambda: vc.Trajectories.from_transitions(*columns), call_count)
        peer = _repeat_calls(lambda: convert_transitions(*columns), call_count)
        yield Comparison(
            f"`from_transitions`, {name}",
            ours,
            {"NumPy": peer},
            assert_same_rows,
            call_count=call_count,
        )

    order = np.arange(MILLION).reshape(100, -1).T.ravel()
    ids, mixed = (
        order // 10_000,
        [column[order] for column in simulate_transitions(MILLION, 10_000)],
    )

    def sort_and_convert():
        order = np.argsort(ids.astype(np.uint16), kind="stable")
        return convert_transitions(*(column.take(order, axis=0) for column in mixed))

    yield Comparison(
        "`from_transitions`, 100 interleaved ids",
        lambda: vc.Trajectories.from_transitions(*mixed, episode=ids),
        {"NumPy": sort_and_convert},
        assert_same_rows,
    )


def compare_from_episodes():
    rng = np.random.default_rng(0)
    for name, count, length, form in [
        ("one of 1M steps", 1, MILLION, list),
        ("100k of 3 steps, in lists", 100_000, 3, list),
        ("300k of 3 steps, in arrays", 300_000, 3, np.asarray),
    ]:
        states, rewards = (
            form(rng.random((count, length + 1, 2))),
            form(rng.random((count, length))),
        )
        terminated = np.arange(count) % 2 == 1
        yield Comparison(
            f"`from_episodes`, {name}",
            lambda: vc.Trajectories.from_episodes(states, rewards, terminated),
            {"NumPy": lambda: convert_episodes(states, rewards, terminated)},
            assert_same_rows,
        )


def compare_scoring():
    """The peers know that episodes are equally long, and have no discount for each step."""
    rng = np.random.default_rng(0)
    for name, count, length in [("one episode", 1, MILLION), ("episodes of 3", 333_333, 3)]:
        rewards, values = rng.random((count, length)), rng.random(count * length)
        data = vc.Trajectories.from_episodes(np.zeros((count, length + 1)), rewards, True)

        def compute_errors(returns):
            residuals = values - returns.ravel()
            return np.sqrt(residuals @ residuals / len(residuals)), residuals.mean(), returns.std()

        peers = {
            "SciPy": lambda: compute_errors(lfilter([1], [1, -GAMMA], rewards[:, ::-1])[:, ::-1])
        }
        if length < 100:
            powers = np.tril(GAMMA ** np.subtract.outer(*[np.arange(length)] * 2))
            peers["NumPy"] = lambda: compute_errors(rewards @ powers)
        yield Comparison(
            f"Returns and errors, 1M steps, {name}",
            lambda: score_prediction(values, data, GAMMA),
            peers,
            lambda ours, theirs: assert_close([ours.rmse, ours.bias, ours.spread], theirs),
        )


def compare_model_files():
    """NumPy's archive has a checksum too, and is flushed to the disk as a model file is."""
    data = vc.Trajectories.from_transitions(*simulate_transitions(1000, 200))
    with TemporaryDirectory() as directory:
        ours, theirs = Path(directory, "model.vcast"), Path(directory, "weights.npz")
        for name, size in [("648", None), ("2^22", 2**22)]:
            model = vc.LinearValue(Tiles([0, 0], 1, size=size), TD(0.01), GAMMA).fit(data)
            weights = model.weights_

            def write_archive():
                with theirs.open("wb") as file:
                    np.savez(file, weights=weights)
                    file.flush()
                    os.fsync(file.fileno())

            model.save(ours)
            write_archive()
            yield Comparison(
                f"`save`, {name} weights",
                lambda: model.save(ours),
                {"NumPy": write_archive},
                lambda *_: assert_close(vc.load(ours).weights_, np.load(theirs)["weights"]),
                target_ratio=0.9,
            )
            yield Comparison(
                f"`load`, {name} weights",
                lambda: vc.load(ours),
                {"NumPy": lambda: np.load(theirs)["weights"]},
                lambda loaded, array: assert_close(loaded.weights_, array),
                target_ratio=0.9,
            )


def convert_transitions(states, rewards, next_states, terminated, truncated):
    states, rewards, next_states = map(_check_finite, (states, rewards, next_states))
    cut = truncated.copy()
    cut[np.flatnonzero(states[1:] != next_states[:-1]) // states.shape[1]] = True
    cut &= ~terminated
    cut[-1] = not terminated[-1]
    lasts = np.flatnonzero(cut)
    ends = np.insert(terminated.view(np.uint8), lasts + 1, 2 * truncated[lasts])
    row = np.dtype((np.void, states.strides[0]))  # Whole rows are quicker to insert.
    stream = np.insert(states.view(row).ravel(), lasts + 1, next_states.view(row).ravel()[lasts])
    rewards = np.insert(rewards, lasts + 1, 0)
    return stream.view(float).reshape(len(ends), -1), rewards, ends, (ends != 1).astype(float)


def convert_episodes(states, rewards, terminated):
    if isinstance(states, list):
        lengths = np.fromiter(map(len, states), int)
        assert (lengths == np.fromiter(map(len, rewards), int) + 1).all()
        states, rewards = np.concatenate(states), np.concatenate(rewards)
    else:
        lengths = np.full(len(states), states.shape[1])
        states, rewards = states.reshape(-1, states.shape[2]), rewards.ravel()
    finals, ends = np.cumsum(lengths) - 1, np.zeros(len(states), np.uint8)
    ends[finals - terminated] = 2 - terminated
    kept = np.ones(len(states), bool)
    kept[finals[terminated]] = False
    ends, states = ends[kept], _check_finite(states).compress(kept, axis=0)
    row_rewards = np.zeros(len(ends))
    row_rewards[ends != 2] = _check_finite(rewards)
    return states, row_rewards, ends, (ends != 1).astype(float)


def assert_same_rows(data, arrays):
    for ours, theirs in zip(
        (data.states, data.rewards, data.ends, data.discounts), arrays, strict=True
    ):
        assert_close(ours, theirs, 0)


def _check_finite(values):
    return np.asarray_chkfinite(values, float, order="C")


def _repeat_calls(run, call_count):
    def run_repeatedly():
        for _ in range(call_count - 1):
            run()
        return run()

    return run_repeatedly


def _prepare_from_transitions(n):
    columns = simulate_transitions(n, 200)
    return lambda: vc.Trajectories.from_transitions(*columns)


def _prepare_slice(n):
    data = _prepare_from_transitions(n)()
    return lambda: data[n // 2 : n // 2 + 100]
