"""True online TD(λ)."""

from dataclasses import dataclass
from typing import Any

from valuecast.jit import helper, kernel, ordered_helper
from valuecast.lanes import Number
from valuecast.learners.adaptive.bootstrap import (
    LONG_TRACE_LAMBDA,
    MAX_FEEDBACK_GAIN,
    blend_with_average,
    clip_next_value,
    compute_damping,
    has_long_trace,
)
from valuecast.learners.adaptive.offset import center_error
from valuecast.learners.base import Block
from valuecast.learners.hints import is_rarely_true
from valuecast.learners.online import (
    OnlineEstimate,
    OnlineLearner,
    finish_panel,
    monitor_trace_update,
    specialize_shapes,
)
from valuecast.learners.step_sizes import Pace, begin_update, compute_step_size
from valuecast.learners.traces import (
    add_to_trace,
    apply_trace_update,
    compute_value_and_overlap,
    decay_trace,
)
from valuecast.learners.weights import (
    Weights,
    compute_update_sum,
    end_episode,
    get_next_row,
    select_panel,
)
from valuecast.trajectories import CUT_OFF
from valuecast.validation import check_number


@dataclass(eq=False, repr=False)
class TrueOnlineTD(OnlineLearner):
    """True online TD(λ) (section 12.5): the online λ-return algorithm, at the cost of TD(λ).

        δ = R + γ V′ − V
        z = γλ z + α (1 − γλ z · x) x
        w = w + (δ + V − V_old) z − α (V − V_old) x

    α stands inside the trace, which keeps the equivalence when α changes from step to step.

    Args:
        step_size: α: a number, a `Decay`, or "auto".
        lam: λ, from 0 (one-step TD) to 1.
    """

    lam: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self.lam, "lam", maximum=1)

    @property
    def has_trace(self) -> bool:
        return True

    def rule(self, estimate: OnlineEstimate, n_rows: int) -> tuple[Any, ...]:
        return _learn_true_online, estimate.varying_schedule


@kernel
def _learn_true_online(
    panels: Weights, block: Block, schedule: Pace | None, start: int, stop: int
) -> bool:
    panels, block = specialize_shapes(panels, block, schedule)
    has_diverged = False
    for k in range(panels.first_panel, panels.stop_panel):
        w = select_panel(panels, k)
        gamma, lam = w.state.gamma, w.state.settings.lam
        for t in range(start, stop):
            discount = gamma * (block.discounts[t] * (block.ends[t] == 0))
            if block.ends[t] != CUT_OFF:
                next_row, reward = get_next_row(block, t), block.rewards[t, k]
                begin_update(w, schedule, block, t, next_row)
                alpha = compute_step_size(w, schedule, block, t, next_row, 0.0)
                value, overlap = compute_value_and_overlap(w, block, t)  # V and z · x
                next_value = _compute_next_value(w, schedule, block, next_row, lam, overlap)  # V′
                next_value = clip_next_value(w, schedule, block, next_row, lam, reward, next_value)

                delta = reward + discount * next_value - value  # δ = R + γ V′ − V
                drift = value - w.state.old_value  # V − V_old
                delta = center_error(w, schedule, delta, discount, discount, 1, drift)
                drift = _damp_drift(w, schedule, lam, overlap, drift)
                # z = z + α (1 − z · x) x and w = w − α (V − V_old) x, in one pass over x
                add_to_trace(w, block, t, alpha * (1.0 - overlap), -alpha * drift)
                apply_trace_update(w, delta + drift)  # w = w + (δ + V − V_old) z
                w.state.old_value = next_value  # V_old = V′

                monitor_trace_update(
                    w, schedule, block, t, reward, discount, delta, value, lam, overlap, drift
                )
            decay_trace(w, discount * lam)  # z = γλ z
            if is_rarely_true(block.ends[t]):
                end_episode(w, block, t)
        has_diverged |= finish_panel(panels, w, block, start, stop)
    return has_diverged


@helper
def _compute_next_value(
    w: Weights, schedule: Pace | None, block: Block, row: int, lam: Number, overlap: Number
) -> Number:
    """V′, which the automatic step size blends with its time average in a long trace."""
    next_value, _ = compute_value_and_overlap(w, block, row)
    if schedule is not None and lam > LONG_TRACE_LAMBDA and w.state.is_safeguarded:
        update_sum = has_long_trace(w, lam) * compute_update_sum(w, block, row)
        next_value = blend_with_average(w, next_value, update_sum, overlap)
    return next_value


@ordered_helper  # A damping of 1 must leave a lane's drift exactly as it is.
def _damp_drift(
    w: Weights, schedule: Pace | None, lam: Number, overlap: Number, drift: Number
) -> Number:
    """The part of V − V_old that the update applies: all of it, for a numeric step size.

    It feeds back into the next step's V − V_old, with the gain z · x. Where a long trace brings
    that gain near 1, values would grow far beyond any return until the episode ends. Damping
    biases a very long trace, so there V′ is blended with its time average instead.
    """
    if schedule is not None and abs(overlap) > MAX_FEEDBACK_GAIN and w.state.step_size.alpha:
        return drift * compute_damping(overlap * (1.0 - has_long_trace(w, lam)))
    return drift
