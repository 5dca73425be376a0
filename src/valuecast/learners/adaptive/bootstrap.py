"""The bootstrap value V′ in a target, under the automatic step size.

An update changes the V′ of the next one. Over a whole episode that feedback is stable, but within a
long episode it can make the values grow exponentially. So V′ is clipped to the possible returns.

In a true online rule the gain of the feedback is z · x, which a long trace brings near 1 or above.
There V′ is also blended with its time average. That adds no bias, since the next step subtracts the
same V′ as V_old.
"""

from valuecast.jit import helper, ordered_helper
from valuecast.lanes import Number
from valuecast.learners.base import Block
from valuecast.learners.divergence import compute_row_length
from valuecast.learners.hints import is_rarely_true
from valuecast.learners.step_sizes import Pace
from valuecast.learners.weights import Weights, compute_averaging_weight, compute_offset, get_age

MAX_FEEDBACK_GAIN = 2 / 3
LONG_TRACE_LAMBDA = 0.99
"""Above this λ, V′ is blended with its time average."""
CLIP_MARGIN = 2.0
"""The factor on the largest return, since clipping noise around it would bias the values. A long
trace needs no margin: its final target hardly depends on V′."""


@ordered_helper
def clip_next_value(
    w: Weights,
    schedule: Pace | None,
    block: Block,
    row: int,
    lam: Number,
    reward: Number,
    value: Number,
) -> Number:
    """Record this update's `reward`, and limit `value`, which is w · x(row), to a possible return.

    The open episode's reward sum has no margin, which bounds the values in the first episode.
    """
    if schedule is None or not w.state.is_safeguarded:
        return value
    state = w.state.divergence
    state.reward_sum += abs(reward)
    horizon = 1.0 / max(1.0 - w.state.gamma, 1e-100)
    discounted_bound = max(state.max_reward, abs(reward)) * horizon
    margin = CLIP_MARGIN - (CLIP_MARGIN - 1.0) * (lam > LONG_TRACE_LAMBDA)
    limit = min(margin * discounted_bound, max(margin * state.max_reward_sum, state.reward_sum))
    if is_rarely_true(bool(state.max_initial_weight)):
        limit += state.max_initial_weight * compute_row_length(block, row)
    offset = min(max(compute_offset(w), -limit), limit)
    low, high = -limit - offset, limit - offset
    # With a predicted branch, the update does not wait for the limits.
    return (
        min(max(value, low), high)
        if is_rarely_true(bool(value < low) or bool(value > high))
        else value
    )


@helper
def has_long_trace(w: Weights, lam: Number) -> Number:
    """1 in each lane where V′ is blended with its time average, and 0 elsewhere."""
    return (lam > LONG_TRACE_LAMBDA) * w.state.is_safeguarded


@ordered_helper
def compute_damping(overlap: Number) -> Number:
    """The factor that reduces the gain `overlap`, which is z · x, to `MAX_FEEDBACK_GAIN`."""
    return MAX_FEEDBACK_GAIN / max(abs(overlap), MAX_FEEDBACK_GAIN)


@helper
def blend_with_average(w: Weights, value: Number, update_sum: Number, overlap: Number) -> Number:
    """Damp the difference of `value` from its time average. `update_sum` is `update_sums` · x."""
    difference = update_sum / compute_averaging_weight(max(get_age(w) - 1.0, 1.0))
    return value - (1.0 - compute_damping(overlap)) * difference
