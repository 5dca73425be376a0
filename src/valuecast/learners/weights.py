"""The weights of a linear estimate, and the operations that every online rule is made of.

The automatic step size reports a time average of the weights. That is `weights` minus `update_sums`
over the total averaging weight, where `update_sums` adds up each update times the total averaging
weight before it. So a step touches only the active features, however many weights there are.

A step would wait for the stores of the previous one, which mostly has the same active features. So
`update_weights` may defer its stores by one update, and `compute_value` adds their effect.
The row that was read last stays cached, and each update applies its effect to the cached value. So
v(S′) becomes the next step's v(S) without a second read.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valuecast.jit import helper, signed, unsigned
from valuecast.lanes import Number, Numbers, load_record
from valuecast.learners.base import Block
from valuecast.learners.indexing import (
    add_to_entries,
    count_equal_indices,
    prefetch_entries,
    prefetch_lanes,
    sum_entries,
)
from valuecast.trajectories import TERMINATED
from valuecast.validation import Floats, Indices

MOMENT_KEYS = "centres", "square_sums", "max_mean_squares", "means", "deviation_sums"
"""The keys in a model file of the rows of `Weights.moments` (see `normalization`)."""
MAX_CACHED_WEIGHTS = 2**17
"""The weights of a larger table are prefetched."""

type StaticFlag = tuple[None, ...]
"""True if it has an item. The length is part of the type, so tests of it compile away."""


class Weights(NamedTuple):
    """Each array has a row for each panel of predictions. One that is not needed is empty."""

    weights: Numbers
    traces: Numbers
    update_sums: Numbers
    state: Any
    """A `LearnerState` for each panel."""
    gains: Floats
    """For each dense feature, a factor on the step size."""
    moments: Floats
    """A row for each of `MOMENT_KEYS`, with no columns unless features are normalized."""
    direction: Floats
    """The normalized dense features of the row being updated, from `set_direction`."""
    unscaled_mask: NDArray[np.bool_]
    """Which dense features are normalized."""
    allows_centering: bool
    initial: Numbers
    """For each dense feature, the weight that it started from."""
    listed: Indices
    """The features that are not dense and whose trace is not zero (see `traces`)."""
    is_listed: NDArray[np.bool_]
    history: Numbers
    """Where the weights are recorded after every `history_interval` episodes."""
    first_panel: int
    stop_panel: int
    """A rule updates the panels between these two. Other threads may have the rest."""
    history_interval: int
    max_listed_rows: int
    """After this many rows of an episode, every trace is visited and none is listed."""
    offset_share: float
    """The part of the offset that each active feature's weight reports, or 0 if there is none."""
    offset_index: int
    """The constant feature whose weight reports the offset if no feature is active, or −1."""
    has_disjoint_columns: bool
    """Whether each active feature always appears in the same column of a block."""
    is_general: StaticFlag
    """Whether any feature is dense, or the columns are not disjoint."""
    static_active_count: tuple[None, ...]
    """An item for each active feature, if rules are compiled for their count, and else empty."""


@partial(helper, inline="always")  # Numba cannot return a tuple that refers to a record.
def select_panel(w: Weights, k: int) -> Weights:
    """Panel k. A rule must end with `finish_panel`, which stores the changes of its state."""
    return Weights(
        w.weights[k], w.traces[k], w.update_sums[k], load_record(w.state, k), w.gains[k],
        w.moments[k], w.direction[k], w.unscaled_mask, w.allows_centering, w.initial[k],
        w.listed[k], w.is_listed[k], w.history[k], k, k + 1, w.history_interval, w.max_listed_rows,
        w.offset_share, w.offset_index, w.has_disjoint_columns, w.is_general,
        w.static_active_count,
    )  # fmt: skip


@helper
def count_dense(w: Weights) -> int:
    return len(w.is_general) * len(w.gains)


@helper
def _defers_updates(w: Weights) -> bool:
    """Counting shared features pays only where it compiles to one vector comparison."""
    return len(w.static_active_count) > 1


@helper
def get_next_row(block: Block, t: int) -> int:
    """The row of S′. A terminal state has none; its discount is 0, so row t stands in."""
    next_row: int = t + (block.ends[t] != TERMINATED)
    return next_row


@helper
def add_dense_features(w: Weights, vector: Numbers, block: Block, t: int, amount: Number) -> None:
    """vector += amount · x(t) over the dense features, with each one's gain and centre."""
    normalized_count = len(w.is_general) * len(w.direction)
    for j in range(count_dense(w) - normalized_count):
        vector[j] += amount * (w.gains[j] * block.dense[unsigned(t), j])
    for j in range(normalized_count):
        vector[j] += amount * w.direction[j]


@helper
def add_features(w: Weights, vector: Numbers, block: Block, t: int, amount: Number) -> None:
    """vector += amount · x(t)."""
    add_to_entries((vector,), block.active, t, (amount,))
    add_dense_features(w, vector, block, t, amount)


@helper
def get_age(w: Weights) -> Number:
    """The number of updates since the values last changed (see `change_detection`)."""
    return w.state.update_count - w.state.average.restart_index


@helper
def compute_averaging_weight(age: Number) -> Number:
    """The total weight of the average at this age. It favours the last third or so."""
    return (age * age) * (age * age)


@helper
def compute_square(x: Number) -> Number:
    """x², limited so that a sum of such squares stays finite and can be saved."""
    return min(x * x, 1e250)


@helper
def compute_value(w: Weights, block: Block, t: int) -> Number:
    """v(t), for rules without a trace."""
    if len(w.static_active_count) == 1:  # One entry is as fast to read as the cache.
        return dot(w.weights, block.dense, 0, block.active, t)
    cache = w.state.cache
    if cache.row != signed(t):
        value = dot(w.weights, block.dense, count_dense(w), block.active, t)
        if _defers_updates(w):
            deferred = w.state.deferred_update
            value += deferred.amount * count_equal_indices(block.active, deferred.row, t)
        cache.row, cache.value = t, value
    return cache.value


@helper
def compute_cached_product(w: Weights, block: Block, t: int) -> float:
    """x(t) · x(cached row), by the gains. If that row must be read again, clears the cache."""
    row = w.state.cache.row
    needs_read = len(w.is_general) > 0 and (len(w.direction) > 0 or not w.has_disjoint_columns)
    if needs_read or row <= signed(t):
        w.state.cache.row = -1
        return 0.0
    product = float(count_equal_indices(block.active, t, row))
    for j in range(count_dense(w)):
        product += w.gains[j] * block.dense[unsigned(t), j] * block.dense[unsigned(row), j]
    return product


@helper
def compute_update_sum(w: Weights, block: Block, t: int) -> Number:
    """`update_sums` · x(t), including the part that is pending in the trace."""
    update_sum = dot(w.update_sums, block.dense, count_dense(w), block.active, t)
    if len(w.traces):
        traced = dot(w.traces, block.dense, count_dense(w), block.active, t)
        update_sum += w.state.average.pending_coefficient * traced
    return update_sum


@helper
def update_weights(w: Weights, block: Block, t: int, amount: Number) -> None:
    """w += amount · x(t)."""
    if len(w.static_active_count) != 1:
        w.state.cache.value += amount * compute_cached_product(w, block, t)
    row, due_amount = signed(t), amount
    if _defers_updates(w):
        deferred = w.state.deferred_update
        row, due_amount = deferred.row, deferred.amount
    add_features(w, w.weights, block, row, due_amount)
    if len(w.update_sums):
        averaging_weight = compute_averaging_weight(get_age(w) - 1.0)
        add_features(w, w.update_sums, block, t, amount * averaging_weight)
    if _defers_updates(w):
        w.state.deferred_update.row, w.state.deferred_update.amount = t, amount


@helper
def apply_deferred_update(w: Weights, block: Block) -> None:
    """Store the last update, before the weights are read directly or the block's rows change."""
    if _defers_updates(w):
        deferred = w.state.deferred_update
        add_to_entries((w.weights,), block.active, deferred.row, (deferred.amount,))
        deferred.row, deferred.amount = 0, 0.0


@helper
def end_episode(w: Weights, block: Block, t: int) -> None:
    """Reset the state of an episode, and record the weights. z must already have decayed to 0."""
    w.state.old_value = w.state.offset.trace = 0.0
    w.state.step_size.value_trace = w.state.step_size.max_trace_overlap = 0.0
    w.state.trace.row_count = 0
    state = w.state.divergence
    if block.ends[t] == TERMINATED:
        episode_length = w.state.update_count - state.termination_index
        state.max_episode_length = max(state.max_episode_length, episode_length)
        state.termination_index = w.state.update_count
        state.max_reward_sum = max(state.max_reward_sum, state.reward_sum)
    else:  # Any later segment may continue this one.
        state.max_reward_sum += state.reward_sum
    state.reward_sum = 0.0
    if len(w.history):
        w.state.episode_count += 1
        row, remainder = divmod(w.state.episode_count, w.history_interval)
        if not remainder and row <= len(w.history):
            apply_deferred_update(w, block)
            fill_reported_weights(w, w.history[row - 1])


@helper
def compute_offset(w: Weights) -> Number:
    """The averaged offset (see `offset`), which is 0 if there is none."""
    return w.state.offset.average_numerator / (w.state.offset.average_denominator + 1e-300)


@helper
def compute_report_coefficients(w: Weights) -> tuple[Number, Number, Number]:
    """The reported weights add these multiples of `traces` and `update_sums`, and this offset."""
    sum_coefficient = -1.0 / compute_averaging_weight(max(get_age(w), 1.0))
    trace_coefficient = w.state.trace.pending_coefficient
    trace_coefficient += sum_coefficient * w.state.average.pending_coefficient
    return trace_coefficient, sum_coefficient, compute_offset(w)


@helper
def fill_reported_weights(w: Weights, out: Numbers) -> None:
    trace_coefficient, sum_coefficient, offset = compute_report_coefficients(w)
    for i in range(len(out)):
        weight = w.weights[i]
        if len(w.traces):
            weight += trace_coefficient * w.traces[i]
        if len(w.update_sums):
            offset_share = w.offset_share * (i >= count_dense(w)) + (i == w.offset_index)
            weight += sum_coefficient * w.update_sums[i] + offset * offset_share
        out[i] = weight


@helper
def compute_reported_value(
    w: Weights, coefficients: tuple[Number, Number, Number], dense: Floats, active: Indices, t: int
) -> Number:
    """`coefficients` is the result of `compute_report_coefficients`."""
    trace_coefficient, sum_coefficient, offset = coefficients
    total = dot(w.weights, dense, count_dense(w), active, t)
    if len(w.traces) and trace_coefficient:
        total += trace_coefficient * dot(w.traces, dense, count_dense(w), active, t)
    if len(w.update_sums):
        total += sum_coefficient * dot(w.update_sums, dense, count_dense(w), active, t) + offset
    return total


@helper
def dot(vector: Numbers, dense: Floats, n_dense: int, active: Indices, t: int) -> Number:
    """vector · x(t). An unsigned row index spares Numba the test for a negative one."""
    (total,) = sum_entries((vector,), active, t)
    for j in range(n_dense):
        total += vector[j] * dense[unsigned(t), j]
    return total


@helper
def prefetch_later_rows(w: Weights, block: Block, t: int) -> None:
    """Prefetch a panel's strided rewards and a large table's entries, ahead of row t."""
    prefetch_lanes(block.rewards, signed(t) + 4, w.first_panel)
    stop_row = len(block.active) * (len(w.weights) > MAX_CACHED_WEIGHTS)
    if not len(w.static_active_count) and signed(t) + 16 < stop_row:
        traces = w.traces if len(w.traces) else w.weights
        update_sums = w.update_sums if len(w.update_sums) else w.weights
        prefetch_entries((w.weights, traces, update_sums), block.active, signed(t) + 16)
