"""Semi-gradient descent on a perceptron (section 9.3), one update for each transition:

δ = G − v(S)
z = γλ z + ∇v(S)
w = w + α δ z
"""

import math
from typing import NamedTuple

from valuecast.jit import compact_helper, compact_kernel, helper
from valuecast.learners.base import Block
from valuecast.learners.divergence import is_error_plausible, scale_tolerance
from valuecast.learners.step_sizes import compute_scheduled_alpha
from valuecast.networks.active_set import mark_features
from valuecast.networks.adaptive_step import (
    AdaptiveState,
    centre_outputs,
    compute_step_size,
    decay_centre_traces,
    get_age,
    reset_statistics,
    scale_errors,
    scale_inputs,
)
from valuecast.networks.averaging import update_average
from valuecast.networks.gradients import add_gradient, compute_squared_norm, run_backward_pass
from valuecast.networks.outliers import ACCEPT, RESTART, classify_transition
from valuecast.networks.perceptron import BOOTSTRAP, CURRENT, Network, run_forward_pass
from valuecast.networks.targets import Rule, fill_targets
from valuecast.networks.traces import Traces, apply_trace_update, decay_traces
from valuecast.returns import WHOLE_EPISODE, Returns
from valuecast.trajectories import CUT_OFF, TERMINATED
from valuecast.validation import Floats

UPDATE_COUNT, MAX_ROW_NORM, MAX_REWARD = range(3)
ROW_NORM_SUM, RUN_LENGTH, MAX_RUN_LENGTH = range(3)


class DescentState(NamedTuple):
    """The running totals for divergence detection, and buffers with one entry per prediction."""

    gammas: Floats
    totals: Floats
    row_statistics: Floats
    """The sum of the rows' L1 norms; the current and the maximum row count without termination."""
    max_errors: Floats
    initial_gain: float
    """An approximate Lipschitz constant of the initial network."""
    tolerance: float
    last_values: Floats
    errors: Floats
    cotangent: Floats


@compact_kernel
def update_weights(
    net: Network,
    traces: Traces | None,
    adaptive: AdaptiveState | None,
    state: DescentState,
    rule: Rule,
    block: Block,
    returns: Returns,
    start: int,
    stop: int,
) -> bool:
    """Learn rows `start:stop`; return whether that diverged. None arguments compile to no code."""
    fill_targets(returns, block, state.gammas, rule.n, start, stop)
    bootstrap_index, errors, cotangent = -1, state.errors, state.cotangent
    learned_row = -1
    for t in range(start, stop):
        is_learned = block.ends[t] != CUT_OFF
        if adaptive is not None and is_learned:
            is_learned = _filter_transition(net, adaptive, state, block, returns, t)
        if is_learned:
            previous_count = state.totals[UPDATE_COUNT]
            alpha = (
                compute_scheduled_alpha(rule.schedule, previous_count) if adaptive is None else 0.0
            )
            state.totals[UPDATE_COUNT] = update_count = previous_count + 1
            is_new_bootstrap = (
                rule.n != WHOLE_EPISODE or bootstrap_index != returns.bootstrap_index[t]
            )
            bootstrap_index, learned_row = returns.bootstrap_index[t], t
            bootstrap_row = bootstrap_index if is_new_bootstrap else t
            rewards, discounts = returns.reward_sum[t], returns.bootstrap_discount[t]
            if adaptive is not None:
                scale_inputs(net, adaptive, block.dense, t, bootstrap_row, update_count)
                centre_outputs(net, adaptive, rewards, discounts)
                mark_features(adaptive.seen, block.active[t], 1.0)
            run_forward_pass(net, block.dense, block.active, t, bootstrap_row)
            _fill_errors(net, state, rewards, discounts, is_new_bootstrap)
            if adaptive is not None:
                age = get_age(adaptive, update_count)
                step_factor = scale_errors(net, adaptive, errors, rule.lam, age)

            if traces is None:
                magnitude = _normalise_errors(errors, cotangent)
                if adaptive is None:
                    run_backward_pass(net, cotangent, net.weights, alpha * magnitude)
                if adaptive is not None and magnitude:
                    run_backward_pass(net, cotangent, None, 0.0)
                    horizon = 1 / (1 - _find_max(state.gammas))
                    overlap = min(max(bootstrap_index - t, 1), horizon)
                    norm = compute_squared_norm(net)
                    alpha = compute_step_size(adaptive, norm, overlap, step_factor, age)
                    add_gradient(net, cotangent, net.weights, alpha * magnitude)
            if traces is not None:
                norm = _add_to_traces(net, traces, adaptive, cotangent)
                mark_features(traces.recent, block.active[t], 1 / _find_max(traces.scales))
                if adaptive is not None:
                    alpha = compute_step_size(adaptive, norm, 1.0, step_factor, age)
                for k in range(len(errors)):
                    apply_trace_update(net, traces, k, alpha * errors[k])
            if adaptive is not None:
                update_average(net, adaptive, block, t, update_count)
        discount = block.discounts[t] * (is_learned and block.ends[t] == 0)
        if adaptive is not None:
            decay_centre_traces(adaptive, state.gammas, discount * (rule.n != WHOLE_EPISODE))
        if traces is not None:
            decay_traces(net, traces, state.gammas, rule.lam * discount)
    return _has_diverged(net, state, block, start, stop, bootstrap_index, learned_row)


@compact_helper
def _filter_transition(
    net: Network,
    adaptive: AdaptiveState,
    state: DescentState,
    block: Block,
    returns: Returns,
    row: int,
) -> bool:
    """Whether to learn from `row`. Restarts learning if the warm-up accepted an outlier."""
    action = classify_transition(adaptive.outliers, block.dense, returns, row)
    if action == RESTART and adaptive.is_seeded:
        reset_statistics(net, adaptive)
        state.totals[UPDATE_COUNT] = 0.0
    return action == ACCEPT


@helper
def _fill_errors(
    net: Network, state: DescentState, rewards: Floats, discounts: Floats, is_new_bootstrap: bool
) -> None:
    """Unless `is_new_bootstrap`, reuse the bootstrap value in `last_values`."""
    max_reward = state.totals[MAX_REWARD]
    for k in range(len(rewards)):
        bootstrap_value = net.values[BOOTSTRAP, k] if is_new_bootstrap else state.last_values[k]
        error = rewards[k] + discounts[k] * bootstrap_value - net.values[CURRENT, k]
        state.last_values[k], state.errors[k] = bootstrap_value, error
        state.max_errors[k] = max(state.max_errors[k], abs(error))
        max_reward = max(max_reward, abs(rewards[k]))
    state.totals[MAX_REWARD] = max_reward


@helper
def _normalise_errors(errors: Floats, cotangent: Floats) -> float:
    """Factor `errors` into a magnitude, which is returned, and a `cotangent` of norm 1."""
    if len(errors) == 1:  # The backward pass then need not wait for the error.
        cotangent[0] = 1.0
        return float(errors[0])
    squared_norm = 0.0
    for error in errors:
        squared_norm += error * error
    norm = math.sqrt(squared_norm)
    factor = 1 / norm if norm else 0.0
    for k in range(len(errors)):
        cotangent[k] = errors[k] * factor
    return norm


@compact_helper
def _add_to_traces(
    net: Network, traces: Traces, adaptive: AdaptiveState | None, cotangent: Floats
) -> float:
    """Add each output's gradient to its trace. Returns a bound on the sum of their dot products."""
    bound = 0.0
    for k in range(len(cotangent)):
        for j in range(len(cotangent)):
            cotangent[j] = j == k
        run_backward_pass(net, cotangent, traces.stored[k], 1 / traces.scales[k])
        if adaptive is not None:
            norm = math.sqrt(compute_squared_norm(net))
            traces.norms[k] += norm
            bound += norm * traces.norms[k]
    return bound


@compact_helper
def _find_max(numbers: Floats) -> float:
    maximum = 0.0
    for number in numbers:
        maximum = max(maximum, number)
    return maximum


@compact_helper
def _has_diverged(
    net: Network,
    state: DescentState,
    block: Block,
    start: int,
    stop: int,
    bootstrap_index: int,
    learned_row: int,
) -> bool:
    totals, statistics = state.totals, state.row_statistics
    max_row_norm, row_norm_sum = totals[MAX_ROW_NORM], statistics[ROW_NORM_SUM]
    run_length, max_run_length = statistics[RUN_LENGTH], statistics[MAX_RUN_LENGTH]
    for t in range(start, max(stop, bootstrap_index + 1)):
        norm = 1.0 + block.active.shape[1]
        for j in range(block.dense.shape[1]):
            norm += abs(block.dense[t, j])
        max_row_norm = max(max_row_norm, norm)
        if t < stop and block.ends[t] != CUT_OFF:
            row_norm_sum += norm
            max_run_length = max(max_run_length, run_length + 1)
            run_length = 0.0 if block.ends[t] == TERMINATED else run_length + 1
    totals[MAX_ROW_NORM], statistics[ROW_NORM_SUM] = max_row_norm, row_norm_sum
    statistics[RUN_LENGTH], statistics[MAX_RUN_LENGTH] = run_length, max_run_length
    initial_bound, max_reward = state.initial_gain * max_row_norm, totals[MAX_REWARD]
    norm_ratio = max_row_norm * totals[UPDATE_COUNT] / max(row_norm_sum, 1.0)
    error_limit = scale_tolerance(state.tolerance, norm_ratio)
    if learned_row < 0:
        return False
    # No error reflects the last update, so check a value after it.
    run_forward_pass(net, block.dense, block.active, learned_row, learned_row)
    for k in range(len(state.gammas)):
        error, gamma = state.max_errors[k] + abs(net.values[CURRENT, k]), state.gammas[k]
        if not is_error_plausible(
            error, max_reward, gamma, max_run_length, initial_bound, error_limit
        ):
            return True
    return False
