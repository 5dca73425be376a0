"""Semi-gradient TD(0) and TD(λ)."""

from dataclasses import dataclass
from typing import Any, Literal

from valuecast.errors import SettingError
from valuecast.jit import kernel
from valuecast.learners.adaptive.bootstrap import clip_next_value
from valuecast.learners.adaptive.offset import center_error
from valuecast.learners.base import Block
from valuecast.learners.hints import is_rarely_true
from valuecast.learners.online import (
    OnlineEstimate,
    OnlineLearner,
    finish_panel,
    monitor_trace_update,
    monitor_update,
    specialize_shapes,
)
from valuecast.learners.step_sizes import Pace, begin_update, compute_step_size, track_max_overlap
from valuecast.learners.traces import (
    add_to_trace,
    apply_trace_update,
    compute_value_and_overlap,
    decay_trace,
    replace_trace,
)
from valuecast.learners.weights import (
    Weights,
    compute_value,
    end_episode,
    get_next_row,
    select_panel,
    update_weights,
)
from valuecast.trajectories import CUT_OFF
from valuecast.validation import check_number


@dataclass(eq=False, repr=False)
class TD(OnlineLearner):
    """Semi-gradient TD(λ) (sections 9.3 and 12.2).

        δ = R + γ v(S′) − v(S)
        z = γλ z + x(S)
        w = w + α δ z

    Args:
        step_size: α: a number, a `Decay`, or "auto".
        lam: λ, from 0 (one-step TD) to 1.
        traces: "replacing" sets the trace of an active feature to 1 instead of adding to it. That
            needs binary features.
    """

    lam: float = 0.0
    traces: Literal["accumulating", "replacing"] = "accumulating"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self.lam, "lam", maximum=1)
        if self.traces not in ("accumulating", "replacing"):
            raise SettingError(
                t'traces must be "accumulating" or "replacing", not {self.traces!r}.',
                code="traces.invalid",
            )

    @property
    def has_trace(self) -> bool:
        return self.lam > 0

    @property
    def needs_binary(self) -> bool:
        return self.traces == "replacing"

    def rule(self, estimate: OnlineEstimate, n_rows: int) -> tuple[Any, ...]:
        if not self.has_trace:
            return _learn_td_zero, estimate.varying_schedule
        return _learn_td_lambda, estimate.varying_schedule, self.needs_binary

    def format_remedy(self, squared_norm: float) -> str:
        return super().format_remedy(squared_norm / max(1 - self.lam, 0.001))


@kernel
def _learn_td_zero(
    panels: Weights, block: Block, schedule: Pace | None, start: int, stop: int
) -> bool:
    panels, block = specialize_shapes(panels, block, schedule)
    has_diverged = False
    for k in range(panels.first_panel, panels.stop_panel):
        w = select_panel(panels, k)
        gamma = w.state.gamma
        for t in range(start, stop):
            if block.ends[t] != CUT_OFF:
                next_row = get_next_row(block, t)
                begin_update(w, schedule, block, t, next_row)
                alpha = compute_step_size(w, schedule, block, t, next_row, 0.0)
                reward, discount = block.rewards[t, k], gamma * block.discounts[t]
                value, next_value = compute_value(w, block, t), compute_value(w, block, next_row)
                next_value = clip_next_value(w, schedule, block, next_row, 0.0, reward, next_value)

                delta = reward + discount * next_value - value  # δ = R + γ v(S′) − v(S)
                delta = center_error(w, schedule, delta, discount, discount, 1, 0.0)
                update_weights(w, block, t, alpha * delta)  # w = w + α δ x(S)

                monitor_update(w, schedule, block, t, reward, discount, delta, value)
            if is_rarely_true(block.ends[t]):
                end_episode(w, block, t)
        has_diverged |= finish_panel(panels, w, block, start, stop)
    return has_diverged


@kernel
def _learn_td_lambda(
    panels: Weights, block: Block, schedule: Pace | None, replacing: bool, start: int, stop: int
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
                value, overlap = compute_value_and_overlap(w, block, t)
                max_overlap = track_max_overlap(w, schedule, replacing, overlap, discount * lam)
                alpha = compute_step_size(w, schedule, block, t, next_row, max_overlap)
                next_value, _ = compute_value_and_overlap(w, block, next_row)
                next_value = clip_next_value(w, schedule, block, next_row, lam, reward, next_value)

                if replacing:
                    replace_trace(w, block, t)
                else:
                    add_to_trace(w, block, t, 1.0, 0.0)  # z = z + x(S)
                delta = reward + discount * next_value - value  # δ = R + γ v(S′) − v(S)
                delta = center_error(w, schedule, delta, discount, discount, 1, 0.0)
                apply_trace_update(w, alpha * delta)  # w = w + α δ z

                monitor_trace_update(
                    w, schedule, block, t, reward, discount, delta, value, lam, 0.0, 0.0
                )
            decay_trace(w, discount * lam)  # z = γλ z
            if is_rarely_true(block.ends[t]):
                end_episode(w, block, t)
        has_diverged |= finish_panel(panels, w, block, start, stop)
    return has_diverged
