"""The compiled loop over runs: reset the lanes, call the rule's own kernel, and score."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from valuecast.experiments.source import Targets
from valuecast.jit import helper, kernel
from valuecast.lanes import Number, Numbers
from valuecast.learners.weights import (
    Weights,
    count_dense,
    dot,
    fill_reported_weights,
    select_panel,
)
from valuecast.trajectories import CUT_OFF, Ends
from valuecast.validation import Ints

type Buffers = tuple[NDArray[np.uint8], ...]

CALL_FIELD_COUNT = 6
START, STOP, READ_STOP, SEGMENT, IS_FIRST, IS_LAST = range(CALL_FIELD_COUNT)
"""The columns of a call: it updates the rows from `START` to `STOP`, and reads to `READ_STOP`."""


@kernel
def plan_calls(
    ends: Ends, bounds: Ints, passes: int, block_rows: int, lookahead: int, calls: Ints
) -> int:
    """Divide each segment among calls of the rule as `fit` does, and return their number.

    A rule tests for divergence once in each call, so the same lanes fail as in separate fits.
    """
    count = 0
    for segment in range(len(bounds) - 1):
        first, last = bounds[segment], bounds[segment + 1]
        for pass_index in range(passes):
            start = first
            for block_start in range(first, last, block_rows):
                stop = read_stop = min(block_start + block_rows, last)
                while stop > max(block_start, read_stop - lookahead) and not ends[stop - 1]:
                    stop -= 1
                if stop == block_start:
                    stop = read_stop - lookahead
                if stop > start:
                    call = calls[count]
                    call[START], call[STOP], call[READ_STOP] = start, stop, read_stop
                    call[SEGMENT], call[IS_FIRST] = segment, start == first and pass_index == 0
                    call[IS_LAST] = stop == last and pass_index == passes - 1
                    start, count = stop, count + 1
    return count


@kernel
def find_window(calls: Ints, max_rows: int) -> tuple[int, int, int]:
    """The number of leading calls that cover at most `max_rows` rows, or 1, and their row range.

    Each pass counts again, which limits the time for which Ctrl-C waits.
    """
    start, stop, update_count = calls[0, START], calls[0, READ_STOP], 0
    for i in range(len(calls)):
        next_start, next_stop = min(start, calls[i, START]), max(stop, calls[i, READ_STOP])
        update_count += calls[i, STOP] - calls[i, START]
        if i and max(next_stop - next_start, update_count) > max_rows:
            return i, start, stop
        start, stop = next_start, next_stop
    return len(calls), start, stop


@kernel
def run_calls(
    rule_address: int,
    arguments: tuple[Any, ...],
    calls: Ints,
    first_row: int,
    first_point: int,
    point_count: int,
    state: Buffers,
    initial_state: Buffers,
    targets: Targets,
    weights: Numbers,
    errors: Numbers,
) -> None:
    """Make these calls of a rule, whose block begins at `first_row` of the batch.

    The error after segment i goes to `errors[first_point + i]`. A run has `point_count` of them.
    """
    for call in calls:
        point = first_point + call[SEGMENT]
        if call[IS_FIRST] and point and point % point_count == 0:
            for i in range(len(state)):
                _copy_bytes(initial_state[i], state[i])
        start, stop = np.uint64(call[START] - first_row), np.uint64(call[STOP] - first_row)
        _call_rule(rule_address, arguments, start, stop)
        if call[IS_LAST]:
            _score_panels(arguments[0], targets, call[SEGMENT], weights, errors[point])


@helper
def _copy_bytes(source: NDArray[np.uint8], target: NDArray[np.uint8]) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@intrinsic  # type: ignore[untyped-decorator]
def _call_rule(typing: Any, address: Any, arguments: Any, start: Any, stop: Any) -> Any:
    """Call a compiled kernel by its address. One passed as an object would not be cached."""
    argument_types = *arguments, start, stop

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function_type = context.call_conv.get_function_type(types.boolean, argument_types)
        function = builder.inttoptr(values[0], function_type.as_pointer())
        unpacked = [builder.extract_value(values[1], i) for i in range(len(arguments))]
        context.call_conv.call_function(
            builder, function, types.boolean, argument_types, [*unpacked, *values[2:]]
        )

    return types.void(address, arguments, start, stop), build


@kernel
def _score_panels(
    panels: Weights, targets: Targets, segment: int, weights: Numbers, errors: Numbers
) -> None:
    """Write each lane's root mean square error, or NaN if it has diverged."""
    segment = min(segment, len(targets.bounds) - 2)
    for k in range(len(errors)):
        w = select_panel(panels, k)
        fill_reported_weights(w, weights)
        total: Number = targets.residual
        last_value: Number = 0.0
        for t in range(targets.bounds[segment + 1] - 1, targets.bounds[segment] - 1, -1):
            value, row = (
                dot(weights, targets.dense, count_dense(w), targets.active, t),
                np.uint64(t),
            )
            if targets.ends[row] == CUT_OFF:
                last_value = value
            error = value - targets.values[row] - targets.bootstrap_discounts[row] * last_value
            total += targets.weights[row] * error * error
        errors[k] = math.sqrt(total) + 0.0 / (1.0 - w.state.divergence.has_diverged)
