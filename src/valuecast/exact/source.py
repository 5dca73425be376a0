"""Runs that sample their episodes from an MRP, and are scored by exact √VE."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from valuecast.exact.mrp import MRP
from valuecast.exact.pcg64 import seed_generators
from valuecast.exact.sampling import UNLIMITED, Limits, sample_segments
from valuecast.experiments.source import BATCH_ROWS, Batch, FeatureTable, Targets
from valuecast.jit import kernel
from valuecast.learners import Learner
from valuecast.validation import Floats, Indices, Ints

MAX_QR_ENTRIES = 2**23


@dataclass(frozen=True)
class SampledSource:
    """Run r has the episodes of the seed `[seed, r]`, in segments of these `limits`."""

    mrp: MRP
    seed: int
    limits: Limits
    state_weights: Floats
    point_count: int = 1
    _values: dict[float, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _ = self.mrp._alias_table, self.step_count  # Cached here, rather than in every worker.

    @property
    def states(self) -> Floats:
        return self.mrp.states

    @property
    def scored_row_count(self) -> int:
        return self.mrp.n_states

    @property
    def step_count(self) -> float:
        episode_count, step_count, max_length = self.limits
        if episode_count < UNLIMITED:
            length = min(self.mrp.mean_length, max_length)
            return self.point_count * min(episode_count * length, step_count)
        return self.point_count * step_count

    def supports_lanes(self, learner: Learner) -> bool:
        return True

    def generate_batches(self, runs: Ints) -> Iterator[Batch]:
        generators = seed_generators(self.seed, runs)
        segment_rows = self.step_count / self.point_count + 1
        segments_per_batch = int(BATCH_ROWS / segment_rows) + 1
        runs_per_batch = max(segments_per_batch // self.point_count, 1)
        for first_run in range(0, len(runs), runs_per_batch):
            batch_generators = generators[first_run : first_run + runs_per_batch]
            for first_point in range(0, self.point_count, segments_per_batch):
                count = min(segments_per_batch, self.point_count - first_point)
                capacity = int(1.2 * segment_rows * count * len(batch_generators)) + 1000
                yield sample_segments(
                    self.mrp._alias_table, batch_generators, count, self.limits, capacity
                )

    def bind_targets(self, table: FeatureTable, gamma: float) -> Callable[[Batch], Targets]:
        targets = self.create_targets(table, gamma)
        return lambda batch: targets

    def create_targets(self, table: FeatureTable, gamma: float) -> Targets:
        """VE as a sum over as few rows as possible."""
        if gamma not in self._values:
            self._values[gamma] = self.mrp.values(gamma)
        dense, active = table.get_all_rows()
        dense, active = dense.copy(), active.copy()
        values, weights = self._values[gamma].copy(), self.state_weights.copy()
        count, residual = _merge_rows(dense, active, values, weights)
        dense, active = dense[:count], active[:count]
        values, weights = values[:count], weights[:count]
        if not active.size and 2 * dense.shape[1] < count and dense.size <= MAX_QR_ENTRIES:
            # Q preserves norms, and R has only one row more than there are features.
            weighted = np.sqrt(weights) * np.vstack([dense.T, values])
            R = np.asarray(np.linalg.qr(weighted.T, mode="r"))
            dense, values, count = R[:, :-1].copy(), R[:, -1].copy(), len(R)
            active, weights = active[:count], np.ones(count)
        no_bootstrap = np.zeros(count), np.zeros(count, np.uint8)
        return Targets(
            dense, active, values, weights, *no_bootstrap, np.array([0, count]), residual
        )


@kernel
def _merge_rows(
    dense: Floats, active: Indices, values: Floats, weights: Floats
) -> tuple[int, float]:
    """In place, give consecutive rows with equal features their mean value and total weight.

    Returns the number of rows that remain, and the weighted variance within them.
    """
    count, residual = 0, 0.0
    for t in range(len(values)):
        if not weights[t]:
            continue
        is_new = count == 0
        for j in range(dense.shape[1] * (count > 0)):
            is_new |= dense[t, j] != dense[count - 1, j]
        for j in range(active.shape[1] * (count > 0)):
            is_new |= active[t, j] != active[count - 1, j]
        if is_new:
            for j in range(dense.shape[1]):
                dense[count, j] = dense[t, j]
            for j in range(active.shape[1]):
                active[count, j] = active[t, j]
            values[count], weights[count], count = values[t], weights[t], count + 1
        else:
            deviation, total = values[t] - values[count - 1], weights[count - 1] + weights[t]
            residual += deviation * deviation * (weights[t] / total) * weights[count - 1]
            values[count - 1] += deviation * (weights[t] / total)
            weights[count - 1] = total
    return count, residual
