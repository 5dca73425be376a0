"""What the engine needs from the experience of an experiment."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from valuecast.features import FeatureMap
from valuecast.learners import Learner
from valuecast.trajectories import Ends
from valuecast.validation import Floats, Indices, Ints

BATCH_ROWS = 2**16
"""The number of rows that amortizes the Python code of a batch, and stays in the CPU cache."""
MAX_TABLE_ENTRIES = 2**22
MAX_TARGET_ENTRIES = 2**25
"""The largest number of feature values that the rows of one score may have."""


class Batch(NamedTuple):
    """Rows as in `Trajectories`, of several runs or of part of one. They form segments.

    A segment is the experience between two scores, and its last row ends an episode.
    """

    indices: Ints
    """For each row, the index of its state in the source's `states`."""
    rewards: Floats
    discounts: Floats
    ends: Ends
    bounds: Ints
    """Segment i has the rows from `bounds[i]` to `bounds[i + 1]`."""
    holdout: "Batch | None" = None
    """If each segment is scored on rows of its own, a segment of those."""


class Targets(NamedTuple):
    """A squared error: `residual` + Σ weight · (v(row) − value − bootstrap_discount · V)².

    V is the estimate for the next row at which `ends` is `CUT_OFF`.
    """

    dense: Floats
    active: Indices
    values: Floats
    weights: Floats
    bootstrap_discounts: Floats
    ends: Ends
    bounds: Ints
    """The rows for each segment of a batch, or one range for all."""
    residual: float


class FeatureTable:
    """The features of a source's states, computed once if they are few enough."""

    def __init__(self, features: FeatureMap, states: Floats) -> None:
        self.features, self._states = features, states
        is_small = len(states) * get_row_size(features) <= MAX_TABLE_ENTRIES
        self._block = features.create_block(states) if is_small else None

    def get_all_rows(self) -> tuple[Floats, Indices]:
        return self._block or self.features.create_block(self._states)

    def gather_rows(self, indices: Ints) -> tuple[Floats, Indices]:
        if not self._block:
            return self.features.create_block(self._states.take(indices, axis=0))
        return _take_rows(self._block[0], indices), _take_rows(self._block[1], indices)


def _take_rows(table: NDArray[Any], indices: Ints) -> NDArray[Any]:
    """NumPy would visit every index even if there are no columns."""
    return table.take(indices, axis=0) if table.size else np.empty((len(indices), 0), table.dtype)


def get_row_size(features: FeatureMap) -> int:
    return features.n_dense + features.n_active


class Source(Protocol):
    """The runs of an experiment. Each has `point_count` segments."""

    @property
    def states(self) -> Floats: ...

    @property
    def point_count(self) -> int: ...

    @property
    def step_count(self) -> float:
        """The approximate number of steps in a run."""

    @property
    def scored_row_count(self) -> int:
        """The approximate number of states that one score reads."""

    def supports_lanes(self, learner: Learner) -> bool:
        """False if the learner needs the checks or the outputs of a separate fit."""

    def generate_batches(self, runs: Ints) -> Iterator[Batch]:
        """The segments of these runs, in order."""

    def bind_targets(self, table: FeatureTable, gamma: float) -> Callable[[Batch], Targets]:
        """A function that returns the targets of a batch's segments."""
