"""Features of when an episode's rows came: its age, and on an irregular log their recent rate."""

import numpy as np

from valuecast.automatic.timing import Timing
from valuecast.jit import kernel
from valuecast.validation import Flags, Floats

_AMOUNT_DECAY = 0.95
_MIN_RATE = 0.02
"""In rows per step. It is added to each rate, so that a long silence has a bounded logarithm."""


def count_arrival_columns(span_count: int) -> int:
    """Also the length of the memory of `fill_arrivals`."""
    return 2 + 2 * span_count


@kernel
def fill_ages(
    is_last: Flags, elapsed: Floats, known_ages: Floats, memory: Floats, output: Floats
) -> None:
    """Write the time since the episode's first row, and the age, as the two rows of `output`.

    `elapsed` and `known_ages` are as in `Timing`, or empty. `memory` holds the last row's time
    plus 1 (or 0 before an episode), and the difference between its age and its time.
    """
    for t in range(len(is_last)):
        time = memory[0] + (elapsed[t] - 1 if len(elapsed) and memory[0] else 0.0)
        if len(known_ages) and not np.isnan(known_ages[t]):
            memory[1] = known_ages[t] - time
        output[0, t], output[1, t] = time, time + memory[1]
        memory[0] = time + 1
        if is_last[t]:
            memory[0] = memory[1] = 0.0


@kernel
def fill_past_amounts(
    output: Floats, is_last: Flags, amounts: Floats, mean_amount: float, memory: Floats
) -> None:
    """Write the logarithm of the mean of the earlier rows' `amounts`, relative to `mean_amount`.

    That mean counts as one earlier row. `memory` holds the decayed sum and count of the others.
    """
    for t in range(len(output)):
        output[t] = np.log(max((memory[0] / mean_amount + 1) / (memory[1] + 1), _MIN_RATE))
        if len(amounts) and not np.isnan(amounts[t]):
            memory[0] = _AMOUNT_DECAY * memory[0] + amounts[t]
            memory[1] = _AMOUNT_DECAY * memory[1] + 1
        if is_last[t]:
            memory[0] = memory[1] = 0.0


def compute_mean_amount(timing: Timing | None) -> float:
    """0 unless the amounts vary, and most have one sign."""
    if timing is None or timing.amounts is None:
        return 0.0
    amounts = timing.amounts[~np.isnan(timing.amounts)]
    is_informative = (
        len(amounts) and np.ptp(amounts) and 2 * abs(amounts.sum()) > abs(amounts).sum()
    )
    return float(amounts.mean()) if is_informative else 0.0


@kernel
def fill_arrivals(
    table: Floats,
    output_start: int,
    is_last: Flags,
    is_silent: Flags,
    times: Floats,
    elapsed: Floats,
    decays: Floats,
    memory: Floats,
) -> None:
    """Write `is_silent`, the last interval, and for each of `decays` the recency and rate of rows.

    `times` are since the episode's first row. Each output grows at most logarithmically, so that
    a silence or a burst unlike any in training is not extrapolated. `memory` holds the time since
    the last row, the interval before it, and for each decay the weighted row count and duration.
    """
    for t in range(len(table)):
        row, duration = table[t, output_start:], elapsed[t] if times[t] else 0.0
        memory[0] += duration
        if not is_silent[t]:
            memory[0], memory[1] = 0.0, memory[0]
        row[0], row[1] = is_silent[t], memory[1] / (memory[1] + 4)
        for k in range(len(decays)):
            factor, sums = decays[k] ** duration, memory[2 + 2 * k :]
            sums[0] = factor * sums[0] + (not is_silent[t])
            sums[1] = factor * sums[1] + (1 - factor) / (1 - decays[k])
            row[2 + 2 * k] = decays[k] ** memory[0]
            row[3 + 2 * k] = np.log(sums[0] / (sums[1] + 4) + _MIN_RATE)
        if is_last[t]:
            for j in range(len(memory)):
                memory[j] = 0.0
