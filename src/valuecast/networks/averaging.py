"""The weight average that predictions use, and change detection that discards stale history.

While the values are stationary, the averaged and the latest weights differ only by the noise of
SGD. After a change they differ by much more, persistently, and most of the history is discarded.
"""

from valuecast.jit import compact_helper
from valuecast.learners.base import Block
from valuecast.networks.active_set import interpolate_weights
from valuecast.networks.adaptive_step import (
    AVERAGED_AT,
    CUSUM,
    DECAY_START,
    DISCARDED_UPDATES,
    LATEST_VALUE,
    MEAN_LAG,
    MIN_AVERAGE_RATE,
    TRACED_REWARD,
    AdaptiveState,
    compute_average_rate,
    get_age,
    is_stabilized,
    reactivate_units,
)
from valuecast.networks.perceptron import CURRENT, Network, run_forward_pass
from valuecast.networks.units import SCALE

LAG_RATIO = 4.0
"""A squared lag above this multiple of its running mean is evidence of a change."""
MIN_LAG = 0.05
"""A lag below this fraction of the output's scale is not."""
RETAINED_FRACTION = 1 / 64
"""The CUSUM must exceed this fraction of the history, which is also the fraction retained."""
MIN_CUSUM = 1000
"""In updates."""


@compact_helper
def update_average(
    net: Network, adaptive: AdaptiveState, block: Block, row: int, update_count: float
) -> None:
    """Sample the weights at intervals, so that averaging is a small part of the run time."""
    elapsed, age = update_count - adaptive.scalars[AVERAGED_AT], get_age(adaptive, update_count)
    rate = min(elapsed * compute_average_rate(age), 1.0)
    if elapsed > min(age / 64, 32) + adaptive.seen.size[0] // 16 and rate >= MIN_AVERAGE_RATE:
        adaptive.scalars[AVERAGED_AT] = update_count
        interpolate_weights(net, adaptive.seen, adaptive.average, net.weights, rate)
        if is_stabilized(adaptive) and age > MIN_CUSUM:
            reactivate_units(net, rate)
            cusum = _update_cusum(net, adaptive, block, row, elapsed, rate)
            if age > DECAY_START and cusum > max(age * RETAINED_FRACTION, MIN_CUSUM):
                _discard_history(adaptive, update_count, max(RETAINED_FRACTION, MIN_CUSUM / age))


@compact_helper
def _update_cusum(
    net: Network, adaptive: AdaptiveState, block: Block, row: int, elapsed: float, rate: float
) -> float:
    """A CUSUM test on the lag of the averaged values at `row`. Returns its largest statistic."""
    latest_values = adaptive.lags[LATEST_VALUE]
    for k in range(len(latest_values)):
        latest_values[k] = net.values[CURRENT, k]
    run_forward_pass(Network(adaptive.average, *net[1:]), block.dense, block.active, row, row)
    max_cusum = 0.0
    for k in range(len(latest_values)):
        squared_lag = (latest_values[k] - net.values[CURRENT, k]) ** 2
        mean_lag = adaptive.lags[MEAN_LAG, k]
        threshold = LAG_RATIO * mean_lag + (MIN_LAG * net.output_scaling[SCALE, k]) ** 2
        is_large = squared_lag > threshold
        cusum = max(adaptive.lags[CUSUM, k] + (elapsed if is_large else -elapsed / 2), 0.0)
        adaptive.lags[MEAN_LAG, k] += rate * (min(squared_lag, threshold) - mean_lag)
        adaptive.lags[CUSUM, k], max_cusum = cusum, max(max_cusum, cusum)
    return max_cusum


@compact_helper
def _discard_history(
    adaptive: AdaptiveState, update_count: float, retained_fraction: float
) -> None:
    age = get_age(adaptive, update_count)
    adaptive.scalars[DISCARDED_UPDATES] = update_count - retained_fraction * age
    for k in range(adaptive.targets.shape[1]):
        adaptive.lags[CUSUM, k] = 0.0
        for i in range(TRACED_REWARD, len(adaptive.targets)):
            adaptive.targets[i, k] *= retained_fraction
