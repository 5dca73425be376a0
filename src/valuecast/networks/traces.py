"""Eligibility traces over a network's weights, one for each prediction.

A trace is kept as scale · stored, so decaying it changes one number. Of the first layer's rows, a
step visits only those of features that were active recently enough to matter.
"""

from typing import NamedTuple

from valuecast.jit import compact_helper, unsigned
from valuecast.networks.active_set import ActiveFeatureSet, get_row_range
from valuecast.networks.perceptron import Network
from valuecast.networks.vectors import Vectors
from valuecast.validation import Floats

MIN_SCALE = 0.01
PRUNE_THRESHOLD = 1e-6
"""A feature's trace is dropped once it has decayed by this factor."""
FLUSH_THRESHOLD = 1e-25
"""Smaller entries are set to zero, because arithmetic on subnormal numbers is slow."""


class Traces(NamedTuple):
    stored: Vectors
    scales: Floats
    norms: Floats
    """A bound on the norm of each trace."""
    recent: ActiveFeatureSet


@compact_helper
def apply_trace_update(net: Network, traces: Traces, k: int, amount: float) -> None:
    """weights += amount · trace k."""
    stored, step = traces.stored[k], amount * traces.scales[k]
    for m in range(-1, traces.recent.size[0]):
        rows = get_row_range(net, traces.recent, m)
        # In reverse, to begin with what the backward pass has left in the cache.
        for distance in range(rows.stop - rows.start):
            i = rows.stop - unsigned(1) - distance
            net.weights[i] += step * stored[i]


@compact_helper
def decay_traces(net: Network, traces: Traces, gammas: Floats, factor: float) -> None:
    min_scale, max_scale = 1.0, 0.0
    for k in range(len(gammas)):
        traces.scales[k] *= gammas[k] * factor
        traces.norms[k] *= gammas[k] * factor
        min_scale, max_scale = min(min_scale, traces.scales[k]), max(max_scale, traces.scales[k])
    if min_scale < MIN_SCALE:
        _rescale_and_prune(net, traces, max_scale)


@compact_helper
def _rescale_and_prune(net: Network, traces: Traces, decay: float) -> None:
    """Multiply `scales` into `stored`, and drop the features below `PRUNE_THRESHOLD`."""
    recent, kept_count = traces.recent, 0
    for m in range(-1, recent.size[0]):
        is_kept = m < 0 or recent.magnitudes[recent.indices[m]] * decay > PRUNE_THRESHOLD
        for k in range(len(traces.scales)):
            for i in get_row_range(net, recent, m):
                trace = traces.stored[k, i] * (traces.scales[k] * is_kept)
                traces.stored[k, i] = trace * (max(trace, -trace) > FLUSH_THRESHOLD)
        if m >= 0:
            recent.magnitudes[recent.indices[m]] *= decay * is_kept
            recent.indices[kept_count] = recent.indices[m]
            kept_count += is_kept
    recent.size[0] = kept_count
    for k in range(len(traces.scales)):
        traces.scales[k] = 1.0
