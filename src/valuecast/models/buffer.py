"""The buffer of transitions that a learner has not yet consumed."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from valuecast.errors import SettingError
from valuecast.features import FeatureMap
from valuecast.features.base import Fill
from valuecast.learners.base import Block, Estimate, Learner
from valuecast.modelfile import Tree, read_array
from valuecast.validation import Floats, Indices

MAX_BLOCK_ROWS = 8192
"""The maximum number of rows whose features are computed at a time."""
SPARE_ROWS = 256


class LearnerDiverged(Exception):
    """The learner has diverged. The model converts this to a `DivergenceError`."""


class TransitionBuffer:
    """A queue of rows in a block: appended at one end, and consumed by the learner at the other.

    Rows before `start` are consumed, and those from `start` to `stop` wait for later rows: one
    for TD, n for n-step TD, the rest of the episode for Monte Carlo. As nothing else carries over
    from one call to the next, the result does not depend on how experience is split into calls.
    """

    def __init__(self, features: FeatureMap, learner: Learner, estimate: Estimate) -> None:
        self.features, self.estimate, self.lookahead = features, estimate, learner.lookahead
        self._fill: Fill = features.fill
        self._fill_row = features.unchecked_fill()
        if learner.needs_binary and not features.binary:
            self._fill = self._fill_row = self._fill_binary
        self.start = self.stop = self.capacity = self.outside_count = 0
        self.block = self._allocate_block(0)
        self._rows: dict[int, tuple[Floats, Indices]] = {}

    def _allocate_block(self, n: int) -> Block:
        return Block(
            np.zeros((n, self.features.n_dense)),
            np.zeros((n, self.features.n_active), np.uint32),
            np.zeros((n, self.estimate.n_columns)),
            np.zeros(n),
            np.zeros(n, np.uint8),
        )

    def reserve_rows(self, n: int) -> None:
        """Ensure capacity for n more rows, by moving pending rows to the front or by growing."""
        if self.stop + n <= self.capacity:
            return
        old, pending = self.block, self.stop - self.start
        if 2 * pending + n > self.capacity:
            self.capacity = 2 * pending + n + SPARE_ROWS
            # LSTD reads one row past the last.
            self.block = self._allocate_block(self.capacity + 1)
            self._rows.clear()
            self.bind_estimate()
        if pending:
            arrays: Iterable[tuple[Any, Any]] = zip(old, self.block, strict=True)
            for source, target in arrays:
                target[:pending] = source[self.start : self.stop]
        self.start, self.stop = 0, pending

    def bind_estimate(self) -> None:
        self._learn = self.estimate.bind_block(self.block)

    def write_features(self, states: Floats, row: int) -> int:
        """Write the features of `states` starting at `row`. Returns the count out of range."""
        rows = slice(row, row + len(states))
        return self._fill(states, self.block.dense[rows], self.block.active[rows])

    def write_row(self, state: Floats, row: int) -> int:
        """`write_features` for one state. Slicing is slow relative to a step, so it is cached."""
        try:
            dense, active = self._rows[row]
        except KeyError:
            dense, active = self.block.dense[row : row + 1], self.block.active[row : row + 1]
            if row < MAX_BLOCK_ROWS + SPARE_ROWS:
                self._rows[row] = dense, active
        return self._fill_row(state, dense, active)

    def _fill_binary(self, states: Floats, dense: Floats, active: Indices) -> int:
        outside_count = self.features.fill(states, dense, active)
        if ((dense != 0) & (dense != 1)).any():
            raise SettingError(
                t"Replacing traces need features that are 0 or 1, and {self.features!r} gave "
                t'others. Use traces="accumulating", or TrueOnlineTD.',
                code="traces.not_binary",
            )
        return outside_count

    def consume_rows(self, ended: int = 0) -> None:
        """Learn from each row whose lookahead is complete, and from all rows before `ended`."""
        start, stop = self.start, self.stop - self.lookahead
        if ended > stop:
            stop = ended
        if stop > start:
            diverged = self._learn(start, stop)
            self.start = stop
            if diverged:
                raise LearnerDiverged

    def compute_max_squared_norm(self) -> float:
        """The largest x · x in the block."""
        with np.errstate(over="ignore"):
            dense = np.square(self.block.dense).sum(axis=1).max()
        return float(dense) + self.features.n_active

    def to_tree(self, prediction_count: int) -> Tree:
        block, pending = self.block, slice(self.start, self.stop)
        return {
            "dense": block.dense[pending].copy(),
            "active": block.active[pending].copy(),
            "rewards": block.rewards[pending][:-1, :prediction_count].copy(),
            "discounts": block.discounts[pending][:-1].copy(),
            "n_outside": self.outside_count,
        }

    def restore_state(self, tree: Tree, prediction_count: int) -> None:
        n, features = len(tree["dense"]), self.features
        step_count = max(n - 1, 0)
        dense = read_array(tree, "dense", (n, features.n_dense))
        active = read_array(tree, "active", (n, features.n_active), np.uint32, features.n_features)
        self.reserve_rows(n)
        self.block.dense[:n], self.block.active[:n] = dense, active
        rewards = read_array(tree, "rewards", (step_count, prediction_count))
        self.block.rewards[:step_count, :prediction_count] = rewards
        self.block.discounts[:step_count] = read_array(tree, "discounts", (step_count,))
        self.stop, self.outside_count = n, int(tree["n_outside"])
