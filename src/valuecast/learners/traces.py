"""The eligibility trace z, at a cost that follows the active features.

The trace is stored as `scale · traces`, and the weights as `weights + pending_coefficient · traces`
(see `TraceState`). Decaying the trace, or updating the weights along it, then changes one number.
`_apply_pending_factors` periodically applies these factors to the arrays. It visits the listed
features, or all of them in a small table once an episode is long enough to make that faster.
"""

from functools import partial

from valuecast.jit import helper, ordered_helper, signed, unsigned
from valuecast.lanes import Number
from valuecast.learners.base import Block
from valuecast.learners.hints import is_rarely_true
from valuecast.learners.indexing import add_to_entries, sum_entries
from valuecast.learners.weights import (
    Weights,
    add_dense_features,
    add_features,
    compute_averaging_weight,
    compute_cached_product,
    count_dense,
    get_age,
)
from valuecast.returns import NEGLIGIBLE

MIN_SCALE = 1e-4


@helper
def compute_value_and_overlap(w: Weights, block: Block, t: int) -> tuple[Number, Number]:
    """v(t) and z · x(t), for rules with a trace."""
    cache = w.state.cache
    if cache.row != signed(t):
        value, overlap = sum_entries((w.weights, w.traces), block.active, t)
        for j in range(count_dense(w)):
            value += w.weights[j] * block.dense[unsigned(t), j]
            overlap += w.traces[j] * block.dense[unsigned(t), j]
        cache.value = value + w.state.trace.pending_coefficient * overlap
        cache.row, cache.overlap = t, w.state.trace.scale * overlap
    return cache.value, cache.overlap


@ordered_helper  # The division must not wait for `amount`.
def add_to_trace(w: Weights, block: Block, t: int, amount: Number, weight_step: Number) -> None:
    """z += amount · x(t) and w += weight_step · x(t)."""
    product = compute_cached_product(w, block, t)
    w.state.cache.value += weight_step * product
    w.state.cache.overlap += amount * product
    stored = amount * (1.0 / w.state.trace.scale)
    stored_step = weight_step - w.state.trace.pending_coefficient * stored
    add_to_entries((w.traces, w.weights), block.active, t, (stored, stored_step))
    add_dense_features(w, w.traces, block, t, stored)
    add_dense_features(w, w.weights, block, t, stored_step)
    if len(w.update_sums):
        update_sum = weight_step * compute_averaging_weight(get_age(w) - 1.0)
        update_sum -= w.state.average.pending_coefficient * stored
        add_features(w, w.update_sums, block, t, update_sum)
    _list_active_features(w, block, t)


@helper
def replace_trace(w: Weights, block: Block, t: int) -> None:
    """z = 1 wherever x(t) is 1."""
    stored_one = 1.0 / w.state.trace.scale
    for j in range(count_dense(w)):
        if block.dense[t, j]:
            _set_trace(w, j, stored_one * w.gains[j])
    for m in range(block.active.shape[1]):
        _set_trace(w, block.active[t, m], stored_one)
    _list_active_features(w, block, t)
    w.state.cache.row = -1


@helper
def _set_trace(w: Weights, i: int, stored: Number) -> None:
    change = stored - w.traces[i]
    w.traces[i] = stored
    w.weights[i] -= w.state.trace.pending_coefficient * change
    if len(w.update_sums):
        w.update_sums[i] -= w.state.average.pending_coefficient * change


@helper
def _list_active_features(w: Weights, block: Block, t: int) -> None:
    w.state.trace.row_count += 1
    if w.state.trace.row_count <= w.max_listed_rows:
        count = w.state.trace.listed_count
        for m in range(block.active.shape[1]):
            i = block.active[t, m]
            w.listed[unsigned(count)] = i  # Kept only if new, without a branch.
            count += not w.is_listed[i]
            w.is_listed[i] = True
        w.state.trace.listed_count = count


@helper
def apply_trace_update(w: Weights, amount: Number) -> None:
    """w += amount · z."""
    stored = amount * w.state.trace.scale
    w.state.trace.pending_coefficient += stored
    w.state.cache.value += amount * w.state.cache.overlap
    if len(w.update_sums):
        w.state.average.pending_coefficient += stored * compute_averaging_weight(get_age(w) - 1.0)


@helper
def decay_trace(w: Weights, factor: Number) -> None:
    """z *= factor."""
    state = w.state.trace
    state.scale *= factor
    w.state.cache.overlap *= factor
    state.pending_steps += 1
    is_periodic = state.pending_steps > 1000 + len(w.traces) // 8
    # Stored numbers far larger than the true ones would cancel, and lose precision.
    if is_rarely_true(bool(state.scale < MIN_SCALE) | is_periodic):
        state.pending_steps *= not is_periodic
        is_due = max(1.0 * (state.scale < MIN_SCALE), 1.0 * is_periodic)
        _apply_pending_factors(w, max(is_due, w.state.settings.is_synchronized))


@helper
def _apply_pending_factors(w: Weights, is_due: Number) -> None:
    """Apply the factors in the lanes where `is_due` is 1. Other lanes keep every bit."""
    trace_state, average = w.state.trace, w.state.average
    scale = max(trace_state.scale, 1.0 - is_due)
    weight_coefficient = is_due * trace_state.pending_coefficient
    sum_coefficient = is_due * average.pending_coefficient
    dense_floor, active_floor = is_due * NEGLIGIBLE, is_due * w.state.settings.trace_floor
    swept_count = count_dense(w)
    if trace_state.row_count > w.max_listed_rows:
        for i in w.listed[: trace_state.listed_count]:
            w.is_listed[i] = False
        swept_count, trace_state.listed_count = len(w.traces), 0
    for i in range(min(swept_count, len(w.update_sums))):
        w.update_sums[i] += sum_coefficient * w.traces[i]
    for i in range(swept_count):
        w.weights[i] += weight_coefficient * w.traces[i]
        floor = dense_floor if i < count_dense(w) else active_floor
        w.traces[i] = _shrink_trace(scale * w.traces[i], floor)
    kept_count = 0
    for i in w.listed[: w.state.trace.listed_count]:
        if len(w.update_sums):
            w.update_sums[i] += sum_coefficient * w.traces[i]
        w.weights[i] += weight_coefficient * w.traces[i]
        w.traces[i] = trace = _shrink_trace(scale * w.traces[i], active_floor)
        w.is_listed[i] = keep = bool(trace)
        w.listed[unsigned(kept_count)] = i
        kept_count += keep
    trace_state.listed_count, trace_state.scale = kept_count, max(trace_state.scale, is_due)
    trace_state.pending_coefficient *= 1.0 - is_due
    average.pending_coefficient *= 1.0 - is_due


@partial(helper, fastmath=False)  # A fused product would leave its rounding error as the trace.
def _shrink_trace(trace: Number, floor: Number) -> Number:
    """Move `trace` toward 0 by up to `floor`, which is negligible. A comparison is slower."""
    return trace - min(max(trace, -floor), floor)
