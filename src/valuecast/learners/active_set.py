"""The features with non-zero traces, packed contiguously so that SwiftTD can vectorize over them.

SwiftTD changes every eligible feature at every step, so its traces cannot be lazy. Instead a
feature gets a slot in one table while it is eligible. Dense features keep the first slots.
"""

from typing import NamedTuple

import numpy as np

from valuecast.jit import helper
from valuecast.lanes import Numbers, Panels
from valuecast.learners.base import Block, Problem
from valuecast.learners.online import OnlineEstimate, OnlineLearner
from valuecast.learners.weights import Weights
from valuecast.modelfile import Tree, read_array
from valuecast.returns import NEGLIGIBLE
from valuecast.validation import Floats, Indices, Ints

WIDTH = 8
FIELD_COUNT = 10
W, UPDATE_SUM, ALPHA, H, H_OLD, H_TEMP, Z, Z_BAR, P, STEP = range(FIELD_COUNT)


class ActiveSet(NamedTuple):
    """Each array has a row for each prediction."""

    table: Floats
    """A row for each field, and a column for each slot. Those not in use are zero."""
    lanes: Numbers
    """The same table, `WIDTH` slots at a time."""
    size: Ints
    members: Indices
    """The feature in each slot."""
    slots: Indices
    """For each active feature, its slot plus one, or 0 if it has none."""
    inactive: Floats
    """For each feature without a slot, its α and h. An α of 0 stands for `first_alpha`."""
    first_alpha: float


class ActiveSetEstimate(OnlineEstimate):
    """Vector lanes run across the slots here, so each prediction has a panel to itself."""

    def __init__(self, problem: Problem, learner: OnlineLearner, first_alpha: float) -> None:
        count, n = len(problem.gammas), problem.features.n_features
        n_dense = problem.features.n_dense
        super().__init__(problem, learner, width=1)
        groups = Panels(WIDTH, WIDTH)
        # An odd number of groups keeps the fields from mapping to the same cache sets.
        grouped = groups.zeros(count, FIELD_COUNT, -(-n // WIDTH) | 1)
        self.active_set = e = ActiveSet(
            table=grouped.reshape(count, FIELD_COUNT, -1),
            lanes=groups.for_kernel(grouped),
            size=np.full((count, 1), n_dense),
            members=np.zeros((count, n), np.uint32),
            slots=np.zeros((count, n), np.uint32),
            inactive=np.zeros((count, n, 2)),
            first_alpha=float(first_alpha),
        )
        e.members[:, :n_dense] = np.arange(n_dense)
        e.table[:, W, :n_dense], e.table[:, ALPHA, :n_dense] = self.view.initial, first_alpha

    def to_tree(self) -> Tree:
        e = self.active_set
        sets = [
            {"members": members[:size].copy(), "table": table[:, :size].copy()}
            for table, members, (size,) in zip(e.table, e.members, e.size, strict=True)
        ]
        return super().to_tree() | {"active_sets": sets, "inactive": e.inactive.copy()}

    def restore_state(self, tree: Tree) -> None:
        super().restore_state(tree)
        e, n_dense = self.active_set, self.view.gains.shape[1]
        e.inactive[...] = read_array(tree, "inactive", e.inactive.shape)
        for k, stored in zip(range(len(e.size)), tree["active_sets"], strict=True):
            e.size[k] = size = len(stored["members"])
            members = read_array(stored, "members", (size,), np.uint32, e.slots.shape[1])
            if len(set(members)) < size or not np.array_equal(members[:n_dense], range(n_dense)):
                raise ValueError("its eligible features are not in order")
            e.table[k, :, :size] = read_array(stored, "table", (FIELD_COUNT, size))
            e.members[k, :size], e.slots[k, members] = members, np.arange(1, size + 1)


@helper
def select_active_set(e: ActiveSet, k: int) -> ActiveSet:
    return ActiveSet(
        e.table[k], e.lanes[k], e.size[k], e.members[k], e.slots[k], e.inactive[k], e.first_alpha
    )


@helper
def allocate_feature_slots(e: ActiveSet, w: Weights, block: Block, t: int) -> float:
    """Allocate a slot for every feature of row t, and return the row's value."""
    value = 0.0
    for j in range(block.dense.shape[1]):
        value += e.table[W, j] * block.dense[t, j]
    for i in block.active[t]:
        if not e.slots[i]:
            slot = e.size[0]
            e.members[slot] = i
            e.slots[i] = e.size[0] = slot + 1
            e.table[W, slot], e.table[ALPHA, slot] = w.weights[i], e.inactive[i, 0] or e.first_alpha
            e.table[UPDATE_SUM, slot] = w.update_sums[i] if len(w.update_sums) else 0.0
            e.table[H, slot] = e.table[H_OLD, slot] = e.table[H_TEMP, slot] = e.inactive[i, 1]
        value += e.table[W, np.uint64(e.slots[i] - 1)]
    return value


@helper
def get_feature(
    e: ActiveSet, w: Weights, block: Block, t: int, m: int
) -> tuple[np.uint64, float, float]:
    """The slot, size and gain of the mth feature of row t, which must have a slot."""
    if m < len(w.gains):
        return np.uint64(m), block.dense[t, m], w.gains[m]
    return np.uint64(e.slots[block.active[t, np.uint64(m - len(w.gains))]] - 1), 1.0, 1.0


@helper
def prune_traces(e: ActiveSet, w: Weights, block: Block, floor: float) -> None:
    """Drop the traces that have decayed below `floor` times their α, and free those slots."""
    table, n_dense = e.table, block.dense.shape[1]
    for j in range(n_dense):
        _publish_weight(e, w, j)
        if floor > 1 or abs(table[Z, j]) < NEGLIGIBLE:
            table[Z, j] = table[Z_BAR, j] = table[P, j] = 0.0
            table[H_OLD, j] = table[H, j]
    for slot in range(e.size[0] - 1, n_dense - 1, -1):
        if abs(table[Z, np.uint64(slot)]) <= floor * table[ALPHA, np.uint64(slot)]:
            _free_slot(e, w, np.uint64(slot))


@helper
def _free_slot(e: ActiveSet, w: Weights, slot: np.uint64) -> None:
    """Store a feature's state outside the table, and move the last feature into its slot."""
    e.size[0] -= 1
    table, i, last = e.table, e.members[slot], np.uint64(e.size[0])
    _publish_weight(e, w, slot)
    e.inactive[i, 0], e.inactive[i, 1] = table[ALPHA, slot], table[H, slot]
    for field in range(FIELD_COUNT):
        table[field, slot] = table[field, last]
        table[field, last] = 0.0
    e.members[slot] = e.members[last]
    e.slots[e.members[last]], e.slots[i] = slot + 1, 0


@helper
def publish_weights(e: ActiveSet, w: Weights) -> None:
    """Copy the eligible weights to where predictions read them."""
    for slot in range(e.size[0]):
        _publish_weight(e, w, slot)


@helper
def _publish_weight(e: ActiveSet, w: Weights, slot: int | np.uint64) -> None:
    w.weights[e.members[slot]] = e.table[W, slot]
    if len(w.update_sums):
        w.update_sums[e.members[slot]] = e.table[UPDATE_SUM, slot]
