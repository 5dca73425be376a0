"""The scalar state of an online learner, as nested records.

A kernel reads and writes the fields in place. A `Number` field has a value for each prediction, and
an `int` field one value for all predictions of a panel. The classes are never instantiated: they
declare the layout that `Panels.create_records` allocates.
"""

from valuecast.lanes import Number, index_number_fields


class LaneSettings:
    """The settings that may differ between lanes, as in a sweep. They are not stored."""

    step_size: Number
    """α, or its first value under a `Decay`."""
    lam: Number
    trace_floor: Number
    """The trace of an active feature is dropped once it is below this."""
    tolerance: Number
    """The result of `divergence.select_tolerance`."""
    is_synchronized: Number
    """1 where the trace's factors are applied whenever those of any lane are. That takes fewer
    passes, but makes a lane's rounding depend on the other lanes."""


class TraceState:
    """The factors that make the eligibility trace lazy (see `traces`)."""

    scale: Number
    """z = scale · traces."""
    pending_coefficient: Number
    """w = weights + pending_coefficient · traces."""
    pending_steps: int
    """The number of steps since the last periodic application of the factors to the arrays."""
    listed_count: int
    row_count: int
    """The number of rows added in this episode."""


class CachedValue:
    """The row that a rule with a trace read last. Each update keeps its numbers current."""

    row: int
    """−1 if nothing is cached."""
    value: Number
    overlap: Number


class DeferredUpdate:
    """w = weights + amount · x(row), during a block (see `weights`)."""

    row: int
    amount: Number


class AverageState:
    """The time average of the weights (see `weights`)."""

    pending_coefficient: Number
    """The multiple of `traces` that is still to be added to `update_sums`."""
    restart_index: Number
    """The update from which the age of the average is counted."""


class StepSizeState:
    """The automatic step size (see `step_sizes`)."""

    alpha: Number
    """α before division by the mean squared norm. 0 disables its adaptation."""
    norm_sum: Number
    """Σ x · x. SwiftTD accumulates Σ |δ| here instead."""
    alignment: Number
    """Σ w · Δw / α since the last adaptation."""
    alignment_sum: Number
    alignment_variance: Number
    value_trace: Number
    """The eligibility trace, with each x replaced by its value."""
    max_trace_overlap: Number
    """The largest z · x among the states that an accumulating trace z still holds."""
    mean_rate: Number
    """SwiftTD's mean rate of learning τ."""


class DivergenceState:
    """The magnitudes that bound a plausible error (see `divergence`)."""

    max_error: Number
    max_reward: Number
    reward_sum: Number
    """Σ |R| since the last termination or cut-off (see `bootstrap`)."""
    max_reward_sum: Number
    """An upper bound on Σ |R| along any episode, excluding the open segment."""
    max_initial_weight: Number
    max_initial_value: Number
    termination_index: Number
    """The update at which an episode last terminated."""
    max_episode_length: Number
    has_diverged: Number
    """1 in each lane that has ever failed the test. It is not stored."""


class OffsetState:
    """The offset b = numerator / denominator, and its time average (see `offset`)."""

    trace: Number
    numerator: Number
    denominator: Number
    variance: Number
    average_numerator: Number
    average_denominator: Number


class ChangeState:
    """The test for a change in the values (see `change_detection`)."""

    squared_error_sum: Number
    window_start: Number
    window_horizons: Number
    window_sum: Number
    window_count: Number
    mean_displacement: Number
    min_displacement: Number
    evidence: Number
    evidence_start: Number


class LearnerState:
    gamma: Number
    old_value: Number
    """V_old of the true online rules."""
    is_safeguarded: Number
    """1 where bootstrap values and SwiftTD's steps are limited, and where raw columns are centred
    under SwiftTD or without an intercept. 0 for a numeric step size."""
    update_count: int
    episode_count: int
    intercept_index: int
    """The dense feature that has always been 1, or −1."""
    settings: LaneSettings
    trace: TraceState
    cache: CachedValue
    deferred_update: DeferredUpdate
    divergence: DivergenceState
    average: AverageState
    step_size: StepSizeState
    offset: OffsetState
    change: ChangeState


STORED_FIELDS = {
    path: index
    for path, index in index_number_fields(LearnerState).items()
    if not path.startswith(("settings.", "cache.", "deferred_update.", "divergence.has_diverged"))
}
"""The index of each `Number` field that a model file stores, by its path, which is its key."""
