"""Features of an episode's earlier rows, because a single row is seldom a Markov state.

Each output depends only on its own row and earlier rows of the same episode. Rows may arrive in
chunks of any length: pass the same `memory`, from `blank`, with each chunk. It is updated in place.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import DataError, SettingError
from valuecast.jit import kernel, ordered_helper
from valuecast.settings import Settings
from valuecast.validation import (
    Flags,
    Floats,
    as_finite,
    as_numbers,
    as_states,
    as_vector,
    check_integer,
    check_number,
)

MAX_SLOT_COUNT = 100_000
_FLUSH_THRESHOLD = 1e-100
"""Smaller magnitudes are flushed to zero, because arithmetic on subnormal numbers is slow."""
NO_DEFAULTS = np.zeros(0)
NO_ROWS = np.zeros(0, bool)
"""Stands for a mask that is false for every row."""


class Holds(NamedTuple):
    """The time between rows, during which a moving average receives the earlier row's levels."""

    durations: Floats
    """In steps, before each row. Empty if they are all 0."""
    previous_row: Floats
    """The row of the table before the first, up to its last level."""
    has_row_weight: bool
    """Whether each row also counts as a step, unlike the instantaneous rows of an irregular log."""


NO_HOLDS = Holds(np.zeros(0), np.zeros(0), True)


@dataclass(eq=False, repr=False)
class Trends(Settings):
    """Each column minus its fastest moving average, and each average minus the next slower one.

    An average of span s gives the row k steps back the weight (1 − 1/s)ᵏ, normalized to sum to 1
    from an episode's first row on. With the columns, the differences span the same linear functions
    as the averages, but they do not drift, so trees can split on them.

    Args:
        spans: the s of each average, in increasing order.
    """

    spans: ArrayLike = (4, 16, 64)

    def __post_init__(self) -> None:
        spans = as_finite(self.spans, "spans", SettingError)
        if spans.ndim != 1 or (spans < 1).any():
            raise SettingError(
                t"spans must list numbers of at least 1, not {self.spans!r}.", code="spans.invalid"
            )
        self.decays, self.span_count = 1 - 1 / spans, len(spans)

    def blank(self, width: int) -> Floats:
        """Create the memory for a new episode: for each span, `width` averages and their weight."""
        return np.zeros((self.span_count, width + 1))

    def transform(
        self, states: ArrayLike, ends: ArrayLike | None = None, memory: Floats | None = None
    ) -> Floats:
        """Compute the trends of each row.

        Args:
            states: (n, d), or (n,) for one column.
            ends: nonzero at the last row of each episode. By default, no episode ends.
            memory: from `blank`, if the rows arrive in chunks. It is updated in place.

        Returns:
            (n, spans · d), grouped by span.
        """
        rows = as_states(states)
        row_count, width = rows.shape
        memory = _validate_memory(memory, self.blank(width))
        table = np.hstack([rows, np.empty((row_count, self.span_count * width))])
        self.fill_columns(table, 0, width, _validate_ends(ends, row_count), memory, NO_HOLDS)
        return table[:, width:]

    def fill_columns(
        self,
        table: Floats,
        input_start: int,
        output_start: int,
        is_last: Flags,
        memory: Floats,
        holds: Holds,
    ) -> None:
        """Read `table` from column `input_start`, and write from `output_start`, unchecked."""
        _fill_trends(table, input_start, output_start, is_last, self.decays, memory, *holds)


@dataclass(eq=False, repr=False)
class Seasons(Settings):
    """A signal's recent average at the current phase of a cycle, and at the phases that follow.

    The period is divided into slots. Each holds a moving average of its rows, which is 0 before the
    first. Rows may be missing, because the clock determines each row's slot.

    Args:
        period: the length of the cycle, in the clock's units.
        slots: the number of slots.
        span: the span of a slot's moving average, counted in that slot's rows.
        discount: the weight of each upcoming slot, relative to the previous one.
    """

    period: float
    slots: int
    span: float = 4.0
    discount: float = 0.9

    def __post_init__(self) -> None:
        self._period = check_number(self.period, "period", minimum=1e-9)
        slot_count = check_integer(self.slots, "slots", maximum=MAX_SLOT_COUNT)
        self._decay = 1 - 1 / check_number(self.span, "span", minimum=1)
        weights = check_number(self.discount, "discount", maximum=1) ** np.arange(slot_count)
        self._weights = weights * (weights > _FLUSH_THRESHOLD) / weights.sum()

    def blank(self) -> Floats:
        """Create the memory for a new episode: each slot's average, and its weight."""
        return np.zeros((2, len(self._weights)))

    def transform(
        self,
        signal: ArrayLike,
        clock: ArrayLike,
        ends: ArrayLike | None = None,
        memory: Floats | None = None,
    ) -> Floats:
        """Compute the seasonal averages at each row's phase.

        Args:
            signal, clock: a number for each row.
            ends: nonzero at the last row of each episode. By default, no episode ends.
            memory: from `blank`, if the rows arrive in chunks. It is updated in place.

        Returns:
            (n, 2): the average of the row's slot before the row is added, and the discounted mean
            of the upcoming slots.
        """
        values = as_states(signal, 1, "signal")
        row_count, memory = len(values), _validate_memory(memory, self.blank())
        table = np.hstack([values, np.empty((row_count, 2))])
        times = as_vector(clock, row_count, "clock")
        is_last = _validate_ends(ends, row_count)
        self.fill_columns(table, 1, times, is_last, NO_ROWS, NO_DEFAULTS, memory)
        return table[:, 1:]

    def fill_columns(
        self,
        table: Floats,
        output_start: int,
        clock: Floats,
        is_last: Flags,
        is_missing: Flags,
        defaults: Floats,
        memory: Floats,
    ) -> None:
        """Read column 0 of `table`, and write two columns from `output_start`, unchecked.

        `defaults`, unless empty, has each row's substitute for the 0 of the slots without rows.
        """
        parameters = self._period, self._decay, self._weights
        _fill_seasons(
            table, output_start, clock, is_last, is_missing, defaults, *parameters, memory
        )


def _validate_ends(ends: ArrayLike | None, row_count: int) -> Flags:
    if ends is None:
        return np.zeros(row_count, bool)
    return as_vector(ends, row_count, "ends").astype(bool)


def _validate_memory(memory: Floats | None, default: Floats) -> Floats:
    if memory is None:
        return default
    if as_numbers(memory, "memory") is not memory or memory.shape != default.shape:
        raise DataError(
            t"memory must be a float64 array of shape {default.shape} for these settings and "
            t"states. Create it with blank().",
            code="memory.mismatch",
        )
    return memory


@kernel
def _fill_trends(
    table: Floats,
    input_start: int,
    output_start: int,
    is_last: Flags,
    decays: Floats,
    memory: Floats,
    hold_durations: Floats,
    previous_row: Floats,
    has_row_weight: bool,
) -> None:
    width = memory.shape[1] - 1
    for t in range(len(table)):
        levels = table[t, input_start:]
        for k in range(len(decays)):
            averages, faster_averages = memory[k], memory[k - 1] if k else levels
            if len(hold_durations) and hold_durations[t] > 0 and averages[width] > 0:
                held_levels = (table[t - 1] if t else previous_row)[input_start:]
                _hold_levels(averages, held_levels, decays[k], hold_durations[t])
            retention, trends = 1.0, table[t, output_start + k * width :]
            if has_row_weight or averages[width] == 0:
                averages[width] = decays[k] * averages[width] + 1
                retention -= 1 / averages[width]
            for j in range(width):
                difference = (averages[j] - levels[j]) * retention
                averages[j] = levels[j] + difference * (abs(difference) > _FLUSH_THRESHOLD)
                trends[j] = faster_averages[j] - averages[j]
            if is_last[t]:
                averages[width] = 0.0


@ordered_helper
def _hold_levels(averages: Floats, levels: Floats, decay: float, duration: float) -> None:
    """The closed form of `duration` steps at constant `levels`. The last average is the weight."""
    width, factor = len(averages) - 1, decay**duration
    kept_weight = factor * averages[width]
    averages[width] = kept_weight + (1 - factor) / (1 - decay)
    for j in range(width):
        averages[j] = levels[j] + (averages[j] - levels[j]) * (kept_weight / averages[width])


@kernel
def _fill_seasons(
    table: Floats,
    output_start: int,
    clock: Floats,
    is_last: Flags,
    is_missing: Flags,
    defaults: Floats,
    period: float,
    decay: float,
    lookahead_weights: Floats,
    memory: Floats,
) -> None:
    averages, weights, slot_count = memory[0], memory[1], len(lookahead_weights)
    for t in range(len(table)):
        # Timestamps often jitter around a slot boundary, so the boundaries shift by a quarter slot.
        position = compute_phase(clock[t], period) * (slot_count / period) + 0.25
        slot = int(position) if 0 <= position < slot_count else 0
        is_observed = not (len(is_missing) and is_missing[t])
        if len(defaults) and is_observed and weights[slot] == 0:
            for k in range(slot_count):
                averages[k] = averages[k] if weights[k] else defaults[t]
        table[t, output_start] = averages[slot]
        if is_observed:
            weights[slot] = decay * weights[slot] + 1
            averages[slot] += (table[t, 0] - averages[slot]) / weights[slot]

        later_averages, lookahead = averages[slot + 1 :], 0.0
        for k in range(len(later_averages)):
            lookahead += lookahead_weights[k] * later_averages[k]
        wrapped_weights = lookahead_weights[len(later_averages) :]
        for k in range(len(wrapped_weights)):
            lookahead += wrapped_weights[k] * averages[k]
        table[t, output_start + 1] = lookahead
        if is_last[t]:
            for k in range(slot_count):
                averages[k] = weights[k] = 0.0


@ordered_helper
def compute_phase(time: float, period: float) -> float:
    """`time % period`, but several times faster."""
    cycle_count: float = np.floor(time / period)
    return time - period * cycle_count
