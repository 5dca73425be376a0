"""Detecting that the values have changed, for the automatic step size.

The statistic is the squared displacement of the current weights' value from the averaged weights'
value. In a stationary problem it is noise, which falls with the step size. If it stays far above
its lowest level for several windows, the step size and the average restart, as if learning had
begun with the first of those windows. The weights are kept.
"""

from valuecast.jit import helper
from valuecast.lanes import Number
from valuecast.learners.base import Block
from valuecast.learners.hints import is_rarely_true
from valuecast.learners.step_sizes import ADAPTATION_INTERVAL, Pace, compute_automatic_alpha
from valuecast.learners.weights import (
    Weights,
    compute_averaging_weight,
    compute_square,
    compute_update_sum,
    get_age,
)

WINDOWS_PER_AGE = 128
"""A window spans at least 1/128 of the age, and at least one horizon or episode."""
SMOOTHING_WINDOWS = 32
THRESHOLD_RATIO = 5.0
"""A window is evidence of a change if its statistic is this many times the noise level."""
REQUIRED_EVIDENCE = 8
"""A restart needs this many more windows above the threshold than below it."""


@helper
def track_change(
    w: Weights, schedule: Pace, block: Block, t: int, error: Number, discount: Number
) -> None:
    """Monitor the update of row t, and restart if the values have changed."""
    if is_rarely_true(record_error(w, error, discount)):
        changed = detect_change(w, schedule, compute_update_sum(w, block, t))
        if changed:
            restart_average(w, changed)


@helper
def record_error(w: Weights, error: Number, discount: Number) -> bool:
    """Accumulate one update's statistics, and return whether `detect_change` is due."""
    w.state.change.squared_error_sum += compute_square(error)
    w.state.change.window_horizons += 1.0 - discount
    return bool(w.state.update_count % ADAPTATION_INTERVAL == 0)


@helper
def detect_change(w: Weights, schedule: Pace, update_sum: Number) -> Number:
    """Sample `update_sum`, or update_sums · x. Returns 1 in each lane that must restart, else 0."""
    state, update_count, age = w.state.change, float(w.state.update_count), get_age(w)
    displacement = update_sum / compute_averaging_weight(age)
    state.window_sum += compute_square(displacement)
    length = update_count - state.window_start
    # Conditions are factors of 0 or 1, since each lane has its own windows.
    is_closed = 1.0 * (length * WINDOWS_PER_AGE > age) * (state.window_horizons > 1.0)
    if not is_closed:
        return is_closed
    statistic = state.window_sum * ADAPTATION_INTERVAL / length
    # The level for independent errors. It covers rare rewards, between which the statistic decays.
    alpha = compute_automatic_alpha(schedule, age)
    expected_noise = alpha / 2 * state.squared_error_sum / update_count
    threshold = THRESHOLD_RATIO * max(state.min_displacement, expected_noise)
    state.window_count += is_closed
    is_calibrated = 1.0 * (state.window_count > REQUIRED_EVIDENCE)
    vote = is_closed * is_calibrated * (2.0 * (statistic > threshold) - 1.0)
    state.evidence = evidence = max(state.evidence + vote, 0.0)
    state.evidence_start += is_closed * (evidence < 0.5) * (update_count - state.evidence_start)

    rate = is_closed / min(max(state.window_count, 1.0), SMOOTHING_WINDOWS)
    state.mean_displacement += rate * (statistic - state.mean_displacement)
    mean = state.mean_displacement
    minimum = min(state.min_displacement, mean)
    state.min_displacement = is_calibrated * minimum + (1.0 - is_calibrated) * mean
    state.window_start += is_closed * length
    state.window_sum *= 1.0 - is_closed
    state.window_horizons *= 1.0 - is_closed
    return 1.0 * (evidence > REQUIRED_EVIDENCE - 0.5)


@helper
def restart_average(w: Weights, changed: Number) -> Number:
    """Reduce the age to the duration of the change. Returns the factor on `update_sums`.

    The reported weights stay as they are, but later updates soon outweigh the earlier ones.
    """
    state, former_age = w.state, get_age(w)
    restart_shift = state.change.evidence_start - state.average.restart_index
    state.average.restart_index += changed * restart_shift
    state.change.window_count *= 1.0 - changed
    state.change.evidence *= 1.0 - changed
    age_ratio = get_age(w) / former_age
    weight_ratio = compute_averaging_weight(age_ratio)
    state.offset.numerator *= age_ratio
    state.offset.denominator *= age_ratio
    state.offset.variance *= age_ratio * age_ratio
    state.offset.average_numerator *= weight_ratio
    state.offset.average_denominator *= weight_ratio
    state.average.pending_coefficient *= weight_ratio
    for i in range(len(w.update_sums)):
        w.update_sums[i] *= weight_ratio
    return weight_ratio
