"""Passing experience to a learner, in bulk or a step at a time."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np

from valuecast.errors import DataError
from valuecast.learners.base import Estimate, Learner, Problem
from valuecast.learners.lstd import LeastSquaresEstimate
from valuecast.learners.online import MIN_THREADED_UPDATES
from valuecast.modelfile import Tree, read_array
from valuecast.models.buffer import MAX_BLOCK_ROWS, TransitionBuffer
from valuecast.models.finite_sum import SumEvidence
from valuecast.models.samples import FeatureSamples
from valuecast.models.steps import Shape, check_reward_shape, read_outcome, read_state
from valuecast.models.values import get_output_columns
from valuecast.returns import has_finite_sum, require_finite_sum
from valuecast.threads import get_thread_count, map_threads, split_range
from valuecast.trajectories import CUT_OFF, TERMINATED, Trajectories
from valuecast.validation import Floats

_FLOAT32 = np.dtype(np.float32)


class Driver:
    """Tracks the last state of the open episode, to decide whether new experience continues it."""

    def __init__(
        self,
        problem: Problem,
        learner: Learner,
        estimate: Estimate,
        reward_shape: Shape,
        value_shape: Shape,
    ) -> None:
        assert problem.features.n_inputs is not None
        self.features, self.learner, self.estimate = problem.features, learner, estimate
        self.width, self.gammas = problem.features.n_inputs, problem.gammas
        self.reward_shape, self.value_shape = reward_shape, value_shape
        self.prediction_count = len(problem.gammas)
        self._columns = slice(self.prediction_count) if self.prediction_count > 1 else 0
        self.buffer = TransitionBuffer(problem.features, learner, estimate)
        self.output_columns = get_output_columns(value_shape)
        """The estimate's columns that are not padding."""
        row_size = self.features.n_dense + self.features.n_active + estimate.n_columns
        self.block_rows = min(max(estimate.block_size // row_size, 32), MAX_BLOCK_ROWS)
        self.open_state_keys: tuple[bytes, ...] = ()
        """The last state of the open episode, if there is one, which is the buffer's last row: as
        float64 bytes, and also as float32 bytes if it was given in that type."""
        self.last_id: str | None = None
        self.step_count = self.discontinuity_count = self.ended_count = 0
        self.max_gamma: float = max(self.gammas.tolist())
        self.sum_evidence = SumEvidence(is_finite=self.max_gamma < 1)
        self.samples = FeatureSamples(self.features)
        self._rows = state_row, next_row = np.zeros((1, self.width)), np.zeros((1, self.width))
        self._vectors = state_row[0], next_row[0]

    def learn_trajectories(self, data: Trajectories, advance: Callable[[int], Any] = int) -> None:
        """Learn from `data`, a block at a time, calling `advance` with each row count."""
        n, buffer = len(data.ends), self.buffer
        if not n:
            return
        self.features.prepare(data.states)
        check_reward_shape(data.rewards.shape[1:], self.reward_shape)
        rewards = data.rewards.reshape(n, -1)
        if not self.sum_evidence.is_finite:
            self._check_sum(has_finite_sum(data, 1), rewards, len(data), len(data.end_rows))
        first_id, last_id = data.outer_ids
        if first_id and self.last_id and first_id != self.last_id:
            self.cut_off()
        keys = self.open_state_keys
        is_continued = bool(keys) and _create_key(data.states[0]) == keys[0]
        discontinuities = data.n_seams + (bool(keys) and not is_continued)
        self._update_counts(len(data), discontinuities, len(data.end_rows) - data.n_seams)
        if is_continued:
            buffer.outside_count -= buffer.write_features(data.states[:1], buffer.stop - 1)
            buffer.stop -= 1
        else:
            self.cut_off()
        self.samples.add_states(data.states)

        lasts = data.end_rows.data
        for first in range(0, n, self.block_rows):
            stop = min(first + self.block_rows, n)
            ended = bisect_left(lasts, stop)
            # Reserving a Monte Carlo episode at once saves copying it as the buffer grows.
            episode_stop = lasts[ended] + 1 if ended < len(lasts) else n
            buffer.reserve_rows(min(episode_stop, stop + buffer.lookahead - 1) - first)
            block, row = buffer.block, buffer.stop
            buffer.outside_count += buffer.write_features(data.states[first:stop], row)
            buffer.stop = stop_row = row + stop - first
            _copy_rewards(rewards[first:stop], block.rewards[row:stop_row, : self.prediction_count])
            block.discounts[row:stop_row] = data.discounts[first:stop]
            block.ends[row:stop_row] = data.ends[first:stop]
            buffer.consume_rows(stop_row - stop + lasts[ended - 1] + 1 if ended else 0)
            advance(stop - first)
        self.open_state_keys = (_create_key(data.states[-1]),) if data.is_open else ()
        self.last_id = last_id

    def step(
        self,
        state: Any,
        reward: Any,
        next_state: Any,
        terminated: Any,
        truncated: Any,
        discount: Any,
    ) -> None:
        """Learn from one transition. The usual case runs as little Python as possible."""
        buffer, keys, (state_row, next_row) = self.buffer, self.open_state_keys, self._rows
        is_new_episode = (type(state) is not np.ndarray or state.tobytes() not in keys) and (
            read_state(state, "state", self._vectors[0]) not in keys
        )
        reward, terminated, truncated, discount = read_outcome(
            reward, terminated, truncated, discount, self.reward_shape
        )
        if next_state is not None or not terminated:
            key = read_state(next_state, "next_state", self._vectors[1])
        if not self.sum_evidence.is_finite:
            self._check_sum(terminated or discount < 1, reward, 1, 0)
        is_full = buffer.stop + 2 > buffer.capacity
        if is_full:
            buffer.reserve_rows(2)
        row = buffer.stop - 1 + is_new_episode
        outside_count = buffer.write_row(state_row, row) if is_new_episode else 0
        if not terminated:
            outside_count += buffer.write_row(next_row, row + 1)
        if is_new_episode and keys:
            self._update_counts(0, 1, 0)
            self.cut_off()
        if is_new_episode or is_full:
            self.last_id = None if is_new_episode else self.last_id
            self.samples.add_states(state_row if is_new_episode else np.frombuffer(keys[0])[None])

        block = buffer.block
        block.rewards[row, self._columns] = reward
        buffer.outside_count += outside_count
        self.step_count += 1
        if terminated:
            block.discounts[row], block.ends[row] = 0.0, TERMINATED
            buffer.stop, self.open_state_keys = row + 1, ()
            self.ended_count += 1
            buffer.consume_rows(row + 1)
            return
        block.discounts[row], block.ends[row] = discount, 0
        is_float32 = type(next_state) is np.ndarray and next_state.dtype is _FLOAT32
        self.open_state_keys = (key, next_state.tobytes()) if is_float32 else (key,)
        buffer.stop = row + 2
        if truncated:
            self.ended_count += 1
            self.cut_off()
        else:
            buffer.consume_rows()

    def _check_sum(self, is_finite: Any, rewards: Any, new_steps: int, new_segments: int) -> None:
        """Refuse new experience if, with it, the stream evidently has no finite sum."""
        evidence = self.sum_evidence
        if is_finite or not evidence.has_reward:
            evidence = SumEvidence(bool(is_finite), bool(np.count_nonzero(rewards)))
        segment_count = self.discontinuity_count + self.ended_count + new_segments
        is_unbounded = evidence.is_unbounded(self.step_count + new_steps, segment_count)
        if isinstance(self.estimate, LeastSquaresEstimate):
            self.estimate.is_unbounded = is_unbounded
        else:
            require_finite_sum(not is_unbounded)
        self.sum_evidence = evidence

    def _update_counts(self, steps: int, discontinuities: int, ended: int) -> None:
        steps += self.step_count
        discontinuities += self.discontinuity_count
        ended += self.ended_count
        is_shuffled = discontinuities >= 10 and 2 * discontinuities > steps - ended
        if is_shuffled and self.learner.needs_order:
            raise DataError(
                t"{discontinuities:,} of {steps:,} transitions do not start where the one before "
                t"ended, so they look shuffled, and {type(self.learner).__name__} would see no "
                t"returns. Give them in order, with episode= ids if episodes are interleaved; or "
                t"use TD or LSTD.",
                code="transitions.shuffled",
            )
        self.step_count, self.discontinuity_count, self.ended_count = steps, discontinuities, ended

    def cut_off(self) -> None:
        """End the open episode, if there is one."""
        if self.open_state_keys:
            buffer, self.open_state_keys = self.buffer, ()
            buffer.block.ends[buffer.stop - 1] = CUT_OFF
            buffer.consume_rows(buffer.stop)

    def set_learner(self, learner: Learner) -> None:
        """Switch to a learner that differs only in its adjustable settings."""
        self.estimate.set_learner(learner)
        self.learner = learner
        self.buffer.bind_estimate()

    def select_outputs(self, columns: Floats) -> Floats:
        """Without padding, and without the last axis if one plain prediction was asked for."""
        return np.ascontiguousarray(columns[..., self.output_columns])

    def to_tree(self) -> Tree:
        keys = self.open_state_keys
        return {
            "reward_shape": self.reward_shape,
            "last_state": np.frombuffer(keys[0]).copy() if keys else None,
            "last_id": self.last_id,
            "counts": [self.step_count, self.discontinuity_count, self.ended_count],
            "sum_evidence": list(self.sum_evidence),
            "samples": self.samples.to_tree(),
            "backlog": self.buffer.to_tree(self.prediction_count),
            "estimate": self.estimate.to_tree(),
        }

    def restore_state(self, tree: Tree) -> None:
        self.samples.restore_state(tree["samples"])
        self.estimate.restore_state(tree["estimate"])
        self.buffer.restore_state(tree["backlog"], self.prediction_count)
        if self.buffer.stop:
            self.open_state_keys = (_create_key(read_array(tree, "last_state", (self.width,))),)
        self.last_id = tree["last_id"]
        self.step_count, self.discontinuity_count, self.ended_count = map(int, tree["counts"])
        self.sum_evidence = SumEvidence(*map(bool, tree["sum_evidence"]))
        self._check_sum(self.sum_evidence.is_finite, 0, 0, 0)


def _create_key(state: Floats) -> bytes:
    return (state + 0.0).tobytes()


def _copy_rewards(source: Floats, target: Floats) -> None:
    """The rewards of many predictions take as long to copy as to learn from."""
    if source.size < MIN_THREADED_UPDATES:
        target[...] = source
    else:
        parts = split_range(0, len(source), get_thread_count())
        map_threads(lambda rows: np.copyto(target[rows], source[rows]), parts)
