"""Normalization for the automatic step size: learning as if raw features were standardized.

The weights stay those of the raw features. Only the direction of a step changes: a feature's part
in it is gain · (x − centre). An intercept, a feature that has always been 1, compensates for the
centres. Where there is none, the combination of raw features with the least variance for its mean
does. With gains G and centres μ, the direction is then (G⁻¹ + μ μᵀ)⁻¹ x, which by the
Sherman-Morrison formula is

    G (x − μ) + G μ (1 − μᵀ G (x − μ)) / (1 + μᵀ G μ)
"""

import math

import numpy as np

from valuecast.jit import helper, ordered_helper, unsigned
from valuecast.lanes import Number, Numbers
from valuecast.learners.base import Block
from valuecast.learners.weights import MOMENT_KEYS, Weights, count_dense
from valuecast.validation import Floats

# The rows of `Weights.moments`: the point that steps measure a feature from, its sum of squares,
# the maximum of its mean square, its mean, and its sum of squares about the mean.
CENTRE, SQUARE_SUM, MAX_MEAN_SQUARE, MEAN, DEVIATION_SUM = range(len(MOMENT_KEYS))
_MIN_RELATIVE_VARIANCE = 1e-18
"""A variance this small relative to the squared centre is rounding error."""


def find_intercept(moments: Floats) -> int:
    """The intercept index that `update_means` chose for these moments, or −1."""
    return int(np.flatnonzero((moments[DEVIATION_SUM] == 0) & (moments[MEAN] == 1)).max(initial=-1))


@helper
def is_normalized(w: Weights) -> bool:
    return count_dense(w) > 0 and w.moments.shape[1] > 0


@helper
def lacks_intercept(w: Weights) -> bool:
    """Whether raw features are being centred without an intercept."""
    is_centred = is_normalized(w) and w.allows_centering and bool(w.state.is_safeguarded)
    return is_centred and bool(w.state.intercept_index < 0)


@helper
def compute_dense_norm(w: Weights, block: Block, t: int, bootstrap_row: int) -> float:
    """The dense features' squared length, by their gains, in the longer of two rows."""
    norm = 1.0 if lacks_intercept(w) else 0.0
    for j in range(count_dense(w)):
        centre = w.moments[CENTRE, j] if is_normalized(w) else 0.0
        norm += w.gains[j] * _compute_max_square(block, t, bootstrap_row, j, centre)
    return norm


@helper
def update_means(w: Weights, block: Block, t: int, bootstrap_row: int) -> None:
    """Update the means and squared deviations, and choose the intercept."""
    moments, share, intercept = w.moments, 1.0 / w.state.update_count, -1
    for j in range(count_dense(w)):
        moments[MEAN, j] += share * (block.dense[t, j] - moments[MEAN, j])
        mean = moments[MEAN, j]
        moments[DEVIATION_SUM, j] += _compute_max_square(block, t, bootstrap_row, j, mean)
        if moments[DEVIATION_SUM, j] == 0 and mean == 1:
            intercept = j
    if intercept != w.state.intercept_index:
        _change_intercept(w, intercept)


@helper
def _change_intercept(w: Weights, intercept: int) -> None:
    """Replace an intercept that is no longer constant, such as a flag that was 1 at first."""
    previous, w.state.intercept_index = w.state.intercept_index, intercept
    if intercept < 0 and not lacks_intercept(w):
        for j in range(count_dense(w)):  # Mean squares are now about zero; no feature has grown.
            w.moments[MAX_MEAN_SQUARE, j] = 0.0
    elif previous >= 0 and w.unscaled_mask[previous]:
        # Its variance has grown from zero, so its weight moves to the new constant term.
        w.moments[MAX_MEAN_SQUARE, previous] = _MIN_RELATIVE_VARIANCE
        w.moments[CENTRE, previous] = 1.0


@ordered_helper
def normalize_features(
    w: Weights,
    weights: Numbers,
    update_sums: Numbers,
    traces: Numbers,
    block: Block,
    t: int,
    bootstrap_row: int,
) -> None:
    """Set each unscaled feature's gain as if its mean square, about its centre, were 1."""
    moments, intercept = w.moments, w.state.intercept_index
    is_centred = intercept >= 0 or lacks_intercept(w)
    share = 1.0 / w.state.update_count
    # What shrinking removes from each vector's value at the centres.
    weight_loss: Number = 0.0
    sum_loss: Number = 0.0
    trace_loss: Number = 0.0
    for j in range(moments.shape[1]):
        if w.unscaled_mask[j]:
            moments[SQUARE_SUM, j] += _compute_max_square(block, t, bootstrap_row, j, 0.0)
            centre = moments[MEAN, j] if is_centred and j != intercept else 0.0
            mean_square = moments[DEVIATION_SUM if centre else SQUARE_SUM, j] * share
            mean_square += _MIN_RELATIVE_VARIANCE * centre**2
            w.gains[j] = 1.0 / mean_square if mean_square > 1e-290 else 0.0
            if mean_square > moments[MAX_MEAN_SQUARE, j] > 0:
                # What a feature learned while small would dominate every value once it has grown.
                shrinkage = 1.0 - math.sqrt(moments[MAX_MEAN_SQUARE, j] / mean_square)
                learned = weights[j] - w.initial[j]
                weight_loss += _decrease_entry(w, weights, j, shrinkage * learned)
                sum_loss += _decrease_entry(w, update_sums, j, shrinkage * update_sums[j])
                if len(traces):
                    trace_loss += _decrease_entry(w, traces, j, shrinkage * traces[j])
            moments[MAX_MEAN_SQUARE, j] = max(moments[MAX_MEAN_SQUARE, j], mean_square)
            moments[CENTRE, j] = centre
    if weight_loss or sum_loss or trace_loss:
        add_constant(w, weights, weight_loss)
        add_constant(w, update_sums, sum_loss)
        if len(traces):
            add_constant(w, traces, trace_loss)


@helper
def set_direction(w: Weights, block: Block, t: int) -> None:
    """Store the direction of a step for row t's dense features."""
    shift = 0.0
    for j in range(count_dense(w)):
        w.direction[j] = w.gains[j] * (block.dense[t, j] - w.moments[CENTRE, j])
        shift += w.direction[j] * w.moments[CENTRE, j]
    add_constant(w, w.direction, (w.state.intercept_index < 0) - shift)


@helper
def _decrease_entry(w: Weights, vector: Numbers, j: int, amount: Number) -> Number:
    """Lower entry j, and return the decrease of the vector's value at the centres."""
    vector[j] -= amount
    return amount * w.moments[CENTRE, j]


@helper
def add_constant(w: Weights, vector: Numbers, amount: Number) -> None:
    """Raise vector · x by `amount` for every state, as nearly as the features can."""
    if w.state.intercept_index >= 0:
        vector[w.state.intercept_index] += amount
    elif lacks_intercept(w):
        share = amount / _compute_centre_norm(w)
        for j in range(count_dense(w)):
            vector[j] += share * (w.gains[j] * w.moments[CENTRE, j])


@helper
def estimate_constant(w: Weights, block: Block, t: int) -> float:
    """Without an intercept, how much `add_constant` raises row t's value, per unit of `amount`."""
    total = 0.0
    for j in range(count_dense(w)):
        total += w.gains[j] * w.moments[CENTRE, j] * block.dense[t, j]
    return total / _compute_centre_norm(w)


@helper
def _compute_centre_norm(w: Weights) -> float:
    norm = 1.0
    for j in range(count_dense(w)):
        norm += w.gains[j] * w.moments[CENTRE, j] ** 2
    return norm


@helper
def _compute_max_square(block: Block, t: int, bootstrap_row: int, j: int, centre: float) -> float:
    deviations = (
        block.dense[unsigned(t), j] - centre,
        block.dense[unsigned(bootstrap_row), j] - centre,
    )
    return float(max(deviations[0] ** 2, deviations[1] ** 2))
