"""The offset b: an intercept that the automatic step size learns apart from the weights.

Without it, each tile must learn the mean value separately, and an unvisited tile predicts 0. The
value is b + w · x, where b is the least-squares constant for what w · x leaves of the returns, as
LSTD(1) finds it for one feature that is always 1:

    z = γ z + 1
    b = Σ z δ / Σ z (1 − γ),  with δ = R + γ w · x′ − w · x

b is shrunk toward 0 unless it is well above its standard error. A rule then learns w from the
centred reward R − (1 − γ) b. Every state has the same number of active features, so the reported
weights include b in equal parts. Without active features, the weight of a constant feature includes
b. A map with neither has no b.
"""

from valuecast.jit import ordered_helper
from valuecast.lanes import Number
from valuecast.learners.step_sizes import Pace
from valuecast.learners.weights import Weights, compute_square, get_age

SHRINKAGE = 4.0
"""b is 0 while its square is within this many times its variance."""
FROZEN_OFFSET_DENOMINATOR = 1e100
"""With this denominator, b stays 0."""


@ordered_helper  # The divisions must not wait for `error`.
def center_error(
    w: Weights,
    schedule: Pace | None,
    error: Number,
    discount: Number,
    bootstrap_discount: Number,
    step_count: int,
    drift: Number,
) -> Number:
    """Update b from an error of w · x, and return the error of b + w · x, if there is a b.

    `discount` is that of the transition, and `bootstrap_discount` the factor on the value in the
    target, which spans up to `step_count` transitions. A true online rule passes V − V_old as
    `drift`, so that its errors still add up to a return's although w changes at each step.
    """
    if schedule is None or not (schedule.automatic and (w.offset_share or w.offset_index >= 0)):
        return error
    offset, complement = w.state.offset, 1.0 - bootstrap_discount
    # Only every nth of the earlier states has a chain of n-step targets that lands on this one.
    trace = 1.0 + offset.trace * (1.0 / step_count)
    offset.trace = discount * (offset.trace + 1.0)
    signal = compute_square(offset.numerator)
    factor = (signal - SHRINKAGE * offset.variance) * (1.0 / (signal + 1e-300))
    # The first error is attributed entirely to the offset.
    factor = max(factor, 1.0 if w.state.update_count == 1 else 0.0)
    offset.denominator += trace * complement
    offset.numerator += trace * error + (trace - 1.0) * drift
    correction = offset.numerator * (factor * (complement / (offset.denominator + 1e-300)))
    offset.variance += compute_square(trace * (error - correction))
    # The reported b is weighted by age, as w is, and by its effect on the errors that trained w.
    age = get_age(w)
    offset.average_numerator += age * age * age * correction
    offset.average_denominator += age * age * age * complement
    return error - correction
