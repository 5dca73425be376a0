"""Adding transitions to LSTD's A and b."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valuecast.jit import compile_entry_point, helper, kernel
from valuecast.learners.base import Block
from valuecast.modelfile import Tree, read_array
from valuecast.returns import NEGLIGIBLE
from valuecast.trajectories import CUT_OFF
from valuecast.validation import Floats, Indices, Ints

_BLAS_ROWS = 512


class _SparseTrace(NamedTuple):
    """z over the slots, with a list of where it may not be zero."""

    z: Floats
    listed: Indices
    is_listed: NDArray[np.bool_]
    size: Ints


class LeastSquaresSums:
    """A and b for the predictions that share one γ, over as many slots as have been reserved.

    Both are stored transposed, so that a transition adds a multiple of the trace to a few rows.
    Adding small numbers to a large one loses precision, so the sums are periodically flushed to
    a second accumulator.
    """

    def __init__(self, gamma: float, lam: float, columns: Ints) -> None:
        self.gamma, self.lam, self.columns = gamma, lam, columns
        self.slot_count = self._row_count = 0
        self._flushed = np.zeros((0, 0)), np.zeros((len(columns), 0))
        self._set_arrays(np.zeros((0, 0)), np.zeros((len(columns), 0)), np.zeros(0))

    def _set_arrays(self, At: Floats, bt: Floats, z: Floats) -> None:
        self.At, self.bt = At, bt
        nonzero = np.flatnonzero(z)
        listed = np.zeros(len(z), np.uint32)
        listed[: len(nonzero)] = nonzero
        self.trace = _SparseTrace(z, listed, z != 0, np.array([len(nonzero)]))

    def reserve_slots(self, slot_count: int, limit: int) -> None:
        self.slot_count = slot_count
        if slot_count > len(self.At):
            padding = (0, min(slot_count + slot_count // 4 + 8, limit) - len(self.At))
            self._set_arrays(
                np.pad(self.At, padding),
                np.pad(self.bt, [(0, 0), padding]),
                np.pad(self.trace.z, padding),
            )

    def add_rows(self, block: Block, slots: Indices, start: int, stop: int) -> None:
        """Add these rows. Many dense features or rewards go through a matrix product instead."""
        self._row_count += stop - start
        if self._row_count > 2**16 + 4 * self.slot_count**2:  # Rarely enough for a negligible cost.
            self._flushed, self._row_count = self.compute_totals(), 0
            self.At[...] = self.bt[...] = 0.0
        seen = np.flatnonzero(slots[: block.dense.shape[1]])
        nonzero_count = np.count_nonzero(block.dense[start]) + len(self.columns)
        if stop - start < 16 or nonzero_count < max(8, len(seen) / 10):
            self._accumulate_rows(block, slots, np.empty((0, 0)), start, stop)
            return
        for first in range(start, stop, _BLAS_ROWS):
            last = min(first + _BLAS_ROWS, stop)
            traces = np.zeros((last - first, self.slot_count))
            self._accumulate_rows(block, slots, traces, first, last)
            dense = block.dense[first : last + 1].take(seen, axis=1)
            discounts = self.gamma * block.discounts[first:last] * (block.ends[first:last] == 0)
            with np.errstate(over="ignore", invalid="ignore"):  # Solving reports an overflow.
                changes = dense[:-1] - discounts[:, None] * dense[1:]
                self.At[slots[seen] - 1, : self.slot_count] += changes.T @ traces
                self.bt[:, : self.slot_count] += block.rewards[first:last, self.columns].T @ traces

    def _accumulate_rows(
        self, block: Block, slots: Indices, traces: Floats, start: int, stop: int
    ) -> None:
        arguments = (
            self.At, self.bt, self.trace, self.slot_count, block, slots, self.columns,
            self.gamma, self.lam, traces, start, stop,
        )  # fmt: skip
        compile_entry_point(_accumulate_rows, None, *arguments)(*arguments)

    def compute_totals(self, order: Ints | None = None) -> tuple[Floats, Floats]:
        """New arrays of Aᵀ and bᵀ, with the slots in this order."""
        (At_flushed, bt_flushed), n, m = self._flushed, self.slot_count, len(self._flushed[0])
        At, bt = self.At[:n, :n], self.bt[:, :n]
        if m or order is None:
            At, bt = At.copy(), bt.copy()
            At[:m, :m] += At_flushed
            bt[:, :m] += bt_flushed
        return (At, bt) if order is None else (At[order[:, None], order], bt[:, order])

    def to_tree(self) -> Tree:
        At, bt = self.compute_totals()
        return {"At": At, "bt": bt, "z": self.trace.z[: self.slot_count].copy()}

    def restore_state(self, tree: Tree, n: int) -> None:
        shapes = {"At": (n, n), "bt": (len(self.columns), n), "z": (n,)}
        self._set_arrays(*(read_array(tree, name, shape).copy() for name, shape in shapes.items()))
        self.slot_count = n


@kernel
def assign_slots(
    dense: Floats, active: Indices, slots: Indices, known_count: int, new_features: Ints
) -> int:
    """Assign slots to unseen features, and list them in `new_features` until that is full."""
    count = 0
    for t in range(len(dense)):
        for j in range(dense.shape[1] + active.shape[1]):
            is_dense = j < dense.shape[1]
            i = j if is_dense else int(active[t, j - dense.shape[1]])
            if not slots[i] and (not is_dense or dense[t, j]) and count < len(new_features):
                new_features[count] = i
                count += 1
                slots[i] = known_count + count
    return count


@kernel
def _accumulate_rows(
    At: Floats,
    bt: Floats,
    trace: _SparseTrace,
    n: int,
    block: Block,
    slots: Indices,
    columns: Ints,
    gamma: float,
    lam: float,
    traces: Floats,
    start: int,
    stop: int,
) -> None:
    """If `traces` has rows, record z there, and leave dense features and rewards to the caller."""
    for t in range(start, stop):
        discount = gamma * block.discounts[t] * (block.ends[t] == 0)
        next_row = t + (block.ends[t] == 0)
        if block.ends[t] != CUT_OFF:
            for j in range(block.dense.shape[1]):
                if block.dense[t, j]:
                    _increment_trace(trace, slots[j] - 1, block.dense[t, j])
            for i in block.active[t]:
                _increment_trace(trace, slots[i] - 1, 1.0)

            for m in range(block.active.shape[1]):
                feature, next_feature = block.active[t, m], block.active[next_row, m]
                _add_trace(
                    At[slots[feature] - 1], trace, n, 1.0 - discount * (feature == next_feature)
                )
                if feature != next_feature:
                    _add_trace(At[slots[next_feature] - 1], trace, n, -discount)
            if len(traces):
                _add_trace(traces[t - start], trace, n, 1.0)
            else:
                for j in range(block.dense.shape[1]):
                    change = block.dense[t, j] - discount * block.dense[next_row, j]
                    if change:
                        _add_trace(At[slots[j] - 1], trace, n, change)
                for k in range(len(columns)):
                    _add_trace(bt[k], trace, n, block.rewards[t, columns[k]])
        _decay_trace(trace, n, discount * lam, block.dense.shape[1] > 0, t % 16 == 0)


@helper
def _increment_trace(trace: _SparseTrace, slot: int, amount: float) -> None:
    trace.z[slot] += amount
    if not trace.is_listed[slot]:
        trace.is_listed[slot] = True
        trace.listed[trace.size[0]] = slot
        trace.size[0] += 1


@helper
def _is_dense(trace: _SparseTrace, n: int) -> bool:
    """Whether vector instructions over all n slots are faster than iterating over the list."""
    return bool(8 * trace.size[0] > n)


@helper
def _add_trace(row: Floats, trace: _SparseTrace, n: int, amount: float) -> None:
    """row += amount · z."""
    if _is_dense(trace, n):
        for slot in range(n):
            row[slot] += amount * trace.z[slot]
    else:
        for slot in trace.listed[: trace.size[0]]:
            row[slot] += amount * trace.z[slot]


@helper
def _decay_trace(trace: _SparseTrace, n: int, factor: float, any_dense: bool, prune: bool) -> None:
    """z *= factor. Dense features come in any units, so only binary ones are pruned early."""
    if factor and not prune and _is_dense(trace, n):
        for slot in range(n):
            trace.z[slot] *= factor
        return
    floor, kept = NEGLIGIBLE if any_dense else 1e-16, 0
    for slot in trace.listed[: trace.size[0]]:
        decayed = factor * trace.z[slot]
        trace.is_listed[slot] = keep = abs(decayed) > floor
        trace.z[slot] = decayed * keep
        trace.listed[kept] = slot
        kept += keep
    trace.size[0] = kept
