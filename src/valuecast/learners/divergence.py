"""Divergence detection: errors far larger than any possible return."""

from valuecast.jit import helper, signed
from valuecast.lanes import Number
from valuecast.learners.base import Block
from valuecast.learners.weights import (
    Weights,
    compute_report_coefficients,
    compute_reported_value,
)

OUTLIER_TOLERANCE = 1e4


def select_tolerance(unscaled: bool, automatic: bool, strict: bool = False) -> float:
    """The maximum ratio of an error to the largest possible value.

    A raw column can hold an outlier, which rightly gives one huge error. The automatic step size
    recovers from that, so only an overflow counts as its divergence. The `strict` limit is for
    learning that does not recover from a large error.
    """
    return 1e9 if automatic else 10.0 if strict else OUTLIER_TOLERANCE if unscaled else 100.0


@helper
def scale_tolerance(tolerance: float, stretch: float) -> float:
    """The tolerance for a row of `stretch` times the mean norm, which scales error and step."""
    return max(tolerance, min(stretch * stretch, OUTLIER_TOLERANCE))


@helper
def bound_return(reward: Number, gamma: Number, step_count: Number) -> Number:
    """An upper bound on the return of `step_count` steps with this reward."""
    return reward / max(1.0 - gamma, 1.0 / max(step_count, 1.0))


@helper
def is_error_plausible(
    error: Number,
    reward: Number,
    gamma: Number,
    step_count: Number,
    initial_value: Number,
    tolerance: float,
) -> bool:
    """Whether an error is plausible for the largest reward and initial value (`initial_value`).

    `step_count` is an upper bound on the length of an episode.
    """
    max_value = bound_return(reward, gamma, step_count) + initial_value
    return not bool(_exceeds_limit(error, tolerance * max_value))  # In every lane.


@helper
def _exceeds_limit(error: Number, limit: Number) -> Number:
    """1 in each lane where `error` is too large or NaN, and 0 elsewhere."""
    return 1.0 - (error < min(limit, 1e300) + 1e-300)


@helper
def record_error_magnitude(w: Weights, reward: Number, error: Number) -> None:
    state = w.state.divergence
    state.max_reward = max(state.max_reward, abs(reward))
    state.max_error = max(state.max_error, abs(error))


@helper
def detect_divergence(w: Weights, block: Block, start: int, stop: int) -> bool:
    """Whether any lane has diverged on these rows. `has_diverged` records which."""
    state = w.state.divergence
    if state.max_initial_weight:
        initial_value = state.max_initial_weight * _compute_max_row_length(block, start, stop)
        state.max_initial_value = max(state.max_initial_value, initial_value)
    # No error shows what the last update did, so also check a value after it.
    coefficients, last_row = compute_report_coefficients(w), signed(stop) - 1
    last_value = compute_reported_value(w, coefficients, block.dense, block.active, last_row)
    max_return = bound_return(state.max_reward, w.state.gamma, _get_max_episode_length(w))
    limit = w.state.settings.tolerance * (max_return + state.max_initial_value)
    is_excessive = _exceeds_limit(state.max_error + abs(last_value), limit)
    state.has_diverged = max(state.has_diverged, is_excessive)
    return bool(is_excessive)


@helper
def _get_max_episode_length(w: Weights) -> Number:
    """The most updates that have been made without a termination."""
    state = w.state.divergence
    return max(state.max_episode_length, w.state.update_count - state.termination_index)


@helper
def compute_row_length(block: Block, t: int) -> float:
    """The sum of the absolute features of row t."""
    length = float(block.active.shape[1])
    for j in range(block.dense.shape[1]):
        length += abs(block.dense[t, j])
    return length


@helper
def _compute_max_row_length(block: Block, start: int, stop: int) -> float:
    """The largest sum of absolute features among these rows and the one that follows them."""
    max_length = 0.0
    for t in range(signed(start), signed(stop) + (block.ends[signed(stop) - 1] == 0)):
        max_length = max(max_length, compute_row_length(block, t))
    return max_length
