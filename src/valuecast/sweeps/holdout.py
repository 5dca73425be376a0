"""Runs that each hold out one contiguous segment of recorded experience.

Holding out scattered transitions would leak, since the model would train on their neighbours.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from valuecast.errors import DataError
from valuecast.evaluation import (
    BOOTSTRAP_BIAS_WARNING,
    MAX_BOOTSTRAP_DISCOUNT,
    is_fair,
    require_scored,
)
from valuecast.exact.pcg64 import draw_integers, seed_generators
from valuecast.experiments.source import BATCH_ROWS, Batch, FeatureTable, Targets
from valuecast.jit import kernel
from valuecast.learners import Learner
from valuecast.models.base import ValueModel
from valuecast.returns import compute_realised_returns, require_finite_sum
from valuecast.trajectories import CUT_OFF, TERMINATED, Ends, Trajectories
from valuecast.validation import Floats, Ints


def compute_holdout_error(model: ValueModel, held_out: Trajectories) -> float:
    evaluation = model.evaluate(held_out)
    _require_fair(np.all(evaluation.is_fair))
    return float(np.sqrt(np.nanmean(np.square(evaluation.rmse))))


def _require_fair(is_fair: bool | np.bool_) -> None:
    if not is_fair:
        raise DataError(
            t"These settings cannot be ranked. {BOOTSTRAP_BIAS_WARNING}",
            code="sweep.truncated_returns",
        )


@dataclass(frozen=True)
class HoldoutSource:
    data: Trajectories
    seed: int
    scored_row_count: int

    point_count = 1

    @property
    def states(self) -> Floats:
        return self.data.states

    @property
    def step_count(self) -> int:
        return len(self.data) - self.scored_row_count

    def supports_lanes(self, learner: Learner) -> bool:
        may_be_shuffled = learner.needs_order and 4 * self.data.n_seams > len(self.data)
        return self.data.rewards.ndim == 1 and not may_be_shuffled

    def select_holdouts(self, runs: Ints) -> Ints:
        """The first and stop transition for each run: the end for run 0, and otherwise random.

        Each moves to the nearest start of an episode, if that is near.
        """
        offsets = np.empty(len(runs), int)
        draw_integers(seed_generators(self.seed, runs), self.step_count, offsets)
        offsets[runs == 0] = self.step_count
        steps = offsets[:, None] + [0, self.scored_row_count]
        episode_starts = np.append(0, self.data.stops)
        following = episode_starts.searchsorted(steps)
        before, after = (episode_starts.take(following - i, mode="clip") for i in (1, 0))
        nearest = np.where(abs(before - steps) <= abs(after - steps), before, after)
        is_near = 2 * abs(nearest - steps) < min(self.scored_row_count, self.step_count)
        return np.where(is_near & (steps < len(self.data)), nearest, steps)

    def generate_batches(self, runs: Ints) -> Iterator[Batch]:
        holdouts, runs_per_batch = self.select_holdouts(runs), BATCH_ROWS // self.step_count + 1
        training = np.column_stack([0 * runs, holdouts, 0 * runs + len(self.data)])
        for first in range(0, len(runs), runs_per_batch):
            selected = slice(first, first + runs_per_batch)
            holdout = self._select_transitions(holdouts[selected])
            yield self._select_transitions(training[selected])._replace(holdout=holdout)

    def bind_targets(self, table: FeatureTable, gamma: float) -> Callable[[Batch], Targets]:
        return partial(_create_targets, table, gamma)

    def _select_transitions(self, ranges: Ints) -> Batch:
        """A segment for each row of `ranges`, which holds one or more pairs (start, stop)."""
        data, pairs = self.data, ranges.reshape(-1, 2)
        starts = data.transition_rows.take(pairs[:, 0], mode="clip")
        stops = data.transition_rows[pairs[:, 1] - 1] + 1
        lengths = (stops - starts + (data.ends[stops - 1] == 0)) * (pairs[:, 0] < pairs[:, 1])
        bounds = np.append(0, lengths.cumsum())
        columns = [np.empty(bounds[-1], dtype) for dtype in (int, float, float, np.uint8)]
        _copy_ranges(data.rewards, data.discounts, data.ends, starts, stops, bounds, *columns)
        indices, rewards, discounts, ends = columns
        return Batch(indices, rewards, discounts, ends, bounds[:: ranges.shape[1] // 2].copy())


@kernel
def _copy_ranges(
    rewards: Floats,
    discounts: Floats,
    ends: Ends,
    starts: Ints,
    stops: Ints,
    bounds: Ints,
    new_indices: Ints,
    new_rewards: Floats,
    new_discounts: Floats,
    new_ends: Ends,
) -> None:
    """Copy the rows from each start. One more than up to its stop cuts the episode off."""
    for i in range(len(starts)):
        source, target, count = (
            np.uint64(starts[i]),
            np.uint64(bounds[i]),
            bounds[i + 1] - bounds[i],
        )
        for j in range(np.uint64(count)):
            new_indices[target + j], new_ends[target + j] = source + j, ends[source + j]
        for j in range(np.uint64(count)):
            new_rewards[target + j] = rewards[source + j]
            new_discounts[target + j] = discounts[source + j]
        if count and starts[i] + count > stops[i]:
            new_ends[bounds[i + 1] - 1] = CUT_OFF


def _create_targets(table: FeatureTable, gamma: float, batch: Batch) -> Targets:
    """The realised returns that `evaluate` scores. Raises as `fit` and `evaluate` would."""
    if gamma == 1:
        require_finite_sum(np.minimum.reduceat(batch.discounts, batch.bounds[:-1]).max() < 1)
    assert batch.holdout
    indices, rewards, discounts, ends, bounds, _ = batch.holdout
    no_states = np.empty((len(ends), 0))
    data = Trajectories.from_validated(no_states, rewards, ends.copy(), discounts)
    returns, has_transition = compute_realised_returns(data, gamma), ends != CUT_OFF
    is_scored = has_transition & (returns.bootstrap_discount <= MAX_BOOTSTRAP_DISCOUNT)
    masks = is_scored, has_transition & ~is_scored, ends == TERMINATED
    counts = np.add.reduceat(masks, bounds[:-1], axis=1, dtype=int)
    require_scored(counts[0].min(), gamma)
    _require_fair(all(map(is_fair, *counts.tolist(), strict=True)))
    weights = is_scored * np.repeat(1 / counts[0], np.diff(bounds))
    return Targets(
        *table.gather_rows(indices),
        returns.reward_sum,
        weights,
        returns.bootstrap_discount,
        ends,
        bounds,
        0.0,
    )
