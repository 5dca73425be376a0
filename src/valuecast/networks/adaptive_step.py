"""The automatic step size: scale inputs and targets online, and bound updates.

Scaling and bounding follow the ideas of Elsayed, Vasan and Mahmood (2024). Rescaling an output
without changing its values is from van Hasselt and others (2016).
"""

import math
from typing import NamedTuple

from valuecast.jit import compact_helper, helper
from valuecast.networks.active_set import ActiveFeatureSet
from valuecast.networks.outliers import OutlierFilter
from valuecast.networks.perceptron import CURRENT, Network
from valuecast.networks.units import CENTRE, RELU, SCALE
from valuecast.networks.vectors import Vectors, get_lane_count, view_scalars
from valuecast.validation import Floats, Ints

MEAN, VARIANCE, TRACED_REWARD, TERMINATION, TRACED_TERMINATION = range(5)
SIGNAL, NOISE = range(2)
MEAN_LAG, CUSUM, LATEST_VALUE = range(3)
MEAN_NORM, AVERAGED_AT, DISCARDED_UPDATES, IS_STABILIZED = range(4)
HEAD_GAIN = 16.0
"""A factor on the output layer's step size. Its features then change slowly while it fits them."""
MAX_Z_SCORE = 10.0
"""The most standard deviations that a feature may lie from its centre in an update."""
DECAY_START, DECAY_STOP = 5000, 10**7
"""In updates. Smaller steps would be lost in the rounding of single precision."""
MIN_AVERAGE_RATE = 1e-3
"""A smaller averaging rate would also be lost in rounding."""
MIN_STEP_FACTOR = 0.2
"""The factor on the step size while the values explain none of the returns' variance."""
MIN_ACTIVE_FRACTION = 1 / 16
RECENCY = 4.0
"""Averages give update t a weight like t^(RECENCY − 1), so early updates lose their influence."""


class AdaptiveState(NamedTuple):
    average: Vectors
    """Of the recent weights. Predictions use these."""
    seen: ActiveFeatureSet
    variances: Floats
    """Of each dense feature."""
    targets: Floats
    """The mean and variance of each prediction's targets, and the sums that give its centre."""
    explained: Floats
    """Of each prediction's returns, the variance that the values explain and the rest."""
    lags: Floats
    """For each prediction, the state of the change detection in `averaging`."""
    centre_traces: Floats
    outliers: OutlierFilter
    scalars: Floats
    output_ranges: Ints
    """As `WeightLayout.get_output_ranges` returns them."""
    is_seeded: bool
    """Whether the weights were drawn for scaled inputs, and not given as `initial_weights`."""
    has_slow_start: bool
    """True with layer normalisation, whose slowly falling errors are weaker evidence of noise."""


@compact_helper
def is_stabilized(adaptive: AdaptiveState) -> bool:
    """False only for a loaded model that began under the first rule, and continues under it."""
    return bool(adaptive.scalars[IS_STABILIZED])


@compact_helper
def get_age(adaptive: AdaptiveState, update_count: float) -> float:
    """The number of updates, less those that were discarded after a change of the values."""
    return float(update_count - adaptive.scalars[DISCARDED_UPDATES])


@compact_helper
def compute_average_rate(update_count: float) -> float:
    """The weight of the latest update in an average."""
    return RECENCY / (update_count + RECENCY - 1)


@helper
def scale_inputs(
    net: Network,
    adaptive: AdaptiveState,
    dense: Floats,
    current: int,
    bootstrap: int,
    update_count: float,
) -> None:
    rate = 1 / update_count
    for j in range(dense.shape[1] if adaptive.is_seeded else 0):
        deviation = dense[current, j] - net.input_scaling[CENTRE, j]
        net.input_scaling[CENTRE, j] = centre = net.input_scaling[CENTRE, j] + rate * deviation
        variance = (1 - rate) * (adaptive.variances[j] + rate * deviation * deviation)
        max_deviation = max(abs(dense[current, j] - centre), abs(dense[bootstrap, j] - centre))
        adaptive.variances[j] = variance = max(variance, (max_deviation / MAX_Z_SCORE) ** 2)
        net.input_scaling[SCALE, j] = 1 / math.sqrt(variance) if variance else 0.0


@helper
def centre_outputs(
    net: Network, adaptive: AdaptiveState, rewards: Floats, discounts: Floats
) -> None:
    """Set the centre to the constant c for which the errors, reward + discount · c − c, sum to 0.

    The network would otherwise have to learn that offset, and would attribute it to its inputs.
    Each error is weighted by an eligibility trace with λ = 1, which makes c the mean return.
    """
    for k in range(len(rewards)):
        adaptive.centre_traces[k] = trace = adaptive.centre_traces[k] + 1
        adaptive.targets[TRACED_REWARD, k] += trace * rewards[k]
        adaptive.targets[TRACED_TERMINATION, k] += trace * (1 - discounts[k])
        adaptive.targets[TERMINATION, k] += 1 - discounts[k]
        denominator = adaptive.targets[TRACED_TERMINATION, k]
        denominator = (denominator or trace) if is_stabilized(adaptive) else max(denominator, 1.0)
        if adaptive.is_seeded:
            net.output_scaling[CENTRE, k] = adaptive.targets[TRACED_REWARD, k] / denominator


@compact_helper
def decay_centre_traces(adaptive: AdaptiveState, gammas: Floats, factor: float) -> None:
    for k in range(len(gammas)):
        adaptive.centre_traces[k] *= gammas[k] * factor * is_stabilized(adaptive)


@compact_helper
def scale_errors(
    net: Network, adaptive: AdaptiveState, errors: Floats, lam: float, age: float
) -> float:
    """Multiply each error by its step factor, and divide it by the running scale of its targets.

    Returns the largest step factor, from 0 to 1.
    """
    rate, max_step_factor = compute_average_rate(age), 0.0
    for k, error in enumerate(errors):
        horizon = age / max(adaptive.targets[TERMINATION, k], 1.0)
        target, trace_length = net.values[CURRENT, k] + error, 1.0
        if is_stabilized(adaptive):
            target -= net.output_scaling[CENTRE, k]
            trace_length = 1 / (1 - lam * (1 - 1 / horizon)) if lam else 1.0
        deviation = target - adaptive.targets[MEAN, k] if age > 1 else 0.0
        adaptive.targets[MEAN, k] = target - (1 - rate) * deviation
        square = max(deviation**2, trace_length * error**2)
        adaptive.targets[VARIANCE, k] += rate * (square - adaptive.targets[VARIANCE, k])
        scale, old_scale = math.sqrt(adaptive.targets[VARIANCE, k]), net.output_scaling[SCALE, k]
        if scale and not old_scale / 1.5 < scale < old_scale * 1.5:
            _rescale_output(net, adaptive, k, old_scale / scale)
            net.output_scaling[SCALE, k] = scale
        noise = error**2 * (1.0 if adaptive.has_slow_start else horizon)
        signal = deviation**2 - error**2
        step_factor = _update_step_factor(adaptive, k, signal, noise, rate, trace_length)
        errors[k] = step_factor * error / net.output_scaling[SCALE, k] if scale else 0.0
        max_step_factor = max(max_step_factor, step_factor)
    return max_step_factor


@compact_helper
def _rescale_output(net: Network, adaptive: AdaptiveState, k: int, factor: float) -> None:
    ranges = adaptive.output_ranges
    for i in range(ranges[k, 0], ranges[k, 1], ranges[k, 2]):
        view_scalars(net.weights)[i] *= factor
        view_scalars(adaptive.average)[i] *= factor


@compact_helper
def _update_step_factor(
    adaptive: AdaptiveState, k: int, signal: float, noise: float, rate: float, trace_length: float
) -> float:
    """The factor rises to 1 with the fraction of the returns' variance that the values explain.

    Full steps toward noisy targets would fit the noise, and deactivate ReLUs permanently.
    A longer eligibility trace adds more noise, so its minimum is lower.
    """
    adaptive.explained[SIGNAL, k] += rate * (signal - adaptive.explained[SIGNAL, k])
    adaptive.explained[NOISE, k] += rate * (noise - adaptive.explained[NOISE, k])
    signal, noise = max(adaptive.explained[SIGNAL, k], 0.0), adaptive.explained[NOISE, k]
    minimum = MIN_STEP_FACTOR
    if trace_length > 1:
        minimum /= math.sqrt(math.sqrt(trace_length))
    return float(minimum + (1 - minimum) * signal / (signal + noise + 1e-300))


@compact_helper
def compute_step_size(
    adaptive: AdaptiveState, norm: float, target_overlap: float, step_factor: float, age: float
) -> float:
    """α for errors that were multiplied by `step_factor`. α = 1 / `norm` removes a whole error.

    The mean norm sets α, so that all states have equal weight. `norm` only prevents overshooting:
    any further dependence on the state would weight the updates off-policy, under which TD
    diverges. `target_overlap` is the number of consecutive targets that share a reward.
    """
    mean_norm = adaptive.scalars[MEAN_NORM]
    mean_norm += compute_average_rate(age) * (target_overlap * norm - mean_norm)
    adaptive.scalars[MEAN_NORM] = mean_norm
    # Two square roots are faster than a power.
    root = math.sqrt(1 + min(age, DECAY_STOP) / DECAY_START)
    bound = norm * step_factor if is_stabilized(adaptive) else norm
    return float(1 / max(mean_norm * root * math.sqrt(root), bound))


@compact_helper
def reactivate_units(net: Network, amount: float) -> None:
    """Add `amount` to the biases of inactive ReLUs, in each layer that has almost no active one.

    Noisy targets slowly deactivate every unit, and no gradient would ever reactivate one.
    """
    weights, lanes = view_scalars(net.weights), get_lane_count(net.weights)
    for layer in net.layers:
        units, active_count = view_scalars(net.units)[lanes * layer.start :], 0
        for i in range(layer.width):
            active_count += units[i] > 0
        if layer.activation == RELU and active_count < MIN_ACTIVE_FRACTION * layer.width:
            for i in range(layer.width):
                weights[lanes * layer.weights + i] += amount * (units[i] == 0)


@compact_helper
def reset_statistics(net: Network, adaptive: AdaptiveState) -> None:
    """Return the scales and the output layer to their initial zeros. Hidden layers are kept."""
    adaptive.scalars[MEAN_NORM] = adaptive.scalars[AVERAGED_AT] = 0.0
    for j in range(len(adaptive.variances)):
        net.input_scaling[CENTRE, j] = adaptive.variances[j] = 0.0
    for k in range(adaptive.targets.shape[1]):
        _rescale_output(net, adaptive, k, 0.0)
        net.output_scaling[SCALE, k] = 0.0
        adaptive.explained[SIGNAL, k] = adaptive.explained[NOISE, k] = 0.0
        for i in range(len(adaptive.targets)):
            adaptive.targets[i, k] = 0.0
