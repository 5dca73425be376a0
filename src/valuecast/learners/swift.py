"""SwiftTD: true online TD(λ) with a step size for each feature, which it learns as it goes."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from valuecast.errors import SettingError
from valuecast.jit import helper, kernel
from valuecast.lanes import Number
from valuecast.learners.active_set import (
    ALPHA,
    H_OLD,
    H_TEMP,
    STEP,
    UPDATE_SUM,
    WIDTH,
    Z_BAR,
    ActiveSet,
    ActiveSetEstimate,
    H,
    P,
    W,
    Z,
    allocate_feature_slots,
    get_feature,
    prune_traces,
    publish_weights,
    select_active_set,
)
from valuecast.learners.adaptive.bootstrap import (
    blend_with_average,
    clip_next_value,
    has_long_trace,
)
from valuecast.learners.adaptive.change_detection import (
    detect_change,
    record_error,
    restart_average,
)
from valuecast.learners.adaptive.offset import center_error
from valuecast.learners.base import Block, Problem
from valuecast.learners.divergence import record_error_magnitude
from valuecast.learners.normalization import (
    CENTRE,
    add_constant,
    estimate_constant,
    is_normalized,
    lacks_intercept,
    normalize_features,
    update_means,
)
from valuecast.learners.online import OnlineLearner, finish_panel
from valuecast.learners.step_sizes import Decay, Pace, compute_automatic_alpha
from valuecast.learners.weights import (
    Weights,
    compute_averaging_weight,
    end_episode,
    get_age,
    get_next_row,
    select_panel,
)
from valuecast.trajectories import CUT_OFF
from valuecast.validation import check_number


@dataclass(eq=False, repr=False)
class SwiftTD(OnlineLearner):
    """SwiftTD (Javed, Sharifnassab and Sutton, 2024).

    It adds three things to true online TD(λ). Each feature's α follows the gradient of the error
    against the λ-return. The rate of learning τ = Σ α x², which is the share of an error that one
    update removes, is held to a bound. And where τ exceeds that bound, the α involved shrink.

    Args:
        step_size: every feature's first α. "auto" starts at the bound and ignores the units of
            features and rewards. As for any learner, it also slows down and averages the weights.
        lam: λ, from 0 to 1.
        meta_step_size: θ, the step size for log α.
        bound: η, the most that τ or any α may be.
        decay: the factor on α when τ passes the bound.
        min_step_size: the least that an α may be.
        trace_floor: a trace that has decayed to this share of its α is dropped.
    """

    step_size: float | Literal["auto"] = "auto"
    lam: float = 0.9
    meta_step_size: float = 1e-3
    bound: float = 0.5
    decay: float = 0.99
    min_step_size: float = 1e-10
    trace_floor: float = 1e-5
    adjustable = ("meta_step_size",)

    def __post_init__(self) -> None:
        if isinstance(self.step_size, Decay):
            raise SettingError(
                t'SwiftTD adapts its own step sizes. Give a number or "auto".',
                code="step_size.decay_unsupported",
            )
        super().__post_init__()
        check_number(self.lam, "lam", maximum=1)
        check_number(self.meta_step_size, "meta_step_size")
        check_number(self.bound, "bound", minimum=1e-12, maximum=2)
        check_number(self.decay, "decay", minimum=1e-12, maximum=1)
        check_number(self.min_step_size, "min_step_size", minimum=1e-100, maximum=self.bound)
        check_number(self.trace_floor, "trace_floor", minimum=1e-100, maximum=1)

    def create_estimate(self, problem: Problem) -> ActiveSetEstimate:
        first_alpha, features = self.pace.initial, problem.features
        if self.pace.automatic:
            # Active and normalized features have a size of 1. Most of a basis can be far smaller,
            # so it is not counted: the bound brings down the α of those that prove large.
            first_alpha = self.bound / max(
                features.n_active + int(features.get_unscaled_mask().sum()), 1
            )
        first_alpha = min(max(first_alpha, self.min_step_size), self.bound)
        return ActiveSetEstimate(problem, self, first_alpha)

    def rule(self, estimate: Any, n_rows: int) -> tuple[Any, ...]:
        numbers = (float(getattr(self, name)) for name in _Hyperparameters._fields)
        return _learn_swift, estimate.active_set, _Hyperparameters(*numbers), estimate.schedule

    def format_remedy(self, squared_norm: float) -> str:
        return f"Try bound={self.bound / 10:.1g}."


class _Hyperparameters(NamedTuple):
    lam: float
    meta_step_size: float
    bound: float
    decay: float
    min_step_size: float
    trace_floor: float


@kernel
def _learn_swift(
    panels: Weights,
    block: Block,
    active_sets: ActiveSet,
    s: _Hyperparameters,
    schedule: Pace,
    start: int,
    stop: int,
) -> bool:
    has_diverged = False
    for k in range(panels.first_panel, panels.stop_panel):
        w, e = select_panel(panels, k), select_active_set(active_sets, k)
        for t in range(start, stop):
            if block.ends[t] != CUT_OFF:
                next_row, reward = get_next_row(block, t), block.rewards[t, k]
                discount = w.state.gamma * block.discounts[t]
                _begin_update(e, w, block, t, next_row)
                value = allocate_feature_slots(e, w, block, t)
                next_value = allocate_feature_slots(e, w, block, next_row)

                overlap = _update_traces(e, w, s, _compute_rate_bound(w, s, schedule), block, t)
                if has_long_trace(w, s.lam):
                    update_sum = _compute_update_sum(e, w, block, next_row)
                    next_value = blend_with_average(w, next_value, update_sum, overlap)
                next_value = clip_next_value(
                    w, schedule, block, next_row, s.lam, reward, next_value
                )
                delta = reward + discount * next_value - value  # δ = R + γ V′ − V
                drift = value - w.state.old_value  # V − V_old
                record_error_magnitude(w, reward, delta)
                delta = center_error(w, schedule, delta, discount, discount, 1, drift)
                theta, meta_limit = _normalize_meta_step(w, s, schedule, delta)
                _update_weights(e, w, s, theta, meta_limit, delta, drift, discount * s.lam)
                w.state.old_value = next_value  # V_old = V′

                if schedule.automatic and record_error(w, delta, discount):
                    _track_change(e, w, schedule, block, t)
            if block.ends[t]:
                prune_traces(e, w, block, math.inf)
                end_episode(w, block, t)
            elif w.state.update_count % 32 == 0:
                prune_traces(e, w, block, s.trace_floor)
        publish_weights(e, w)
        has_diverged |= finish_panel(panels, w, block, start, stop)
    return has_diverged


@helper
def _begin_update(e: ActiveSet, w: Weights, block: Block, t: int, next_row: int) -> None:
    """`begin_update` for the weights in the table of eligible features."""
    w.state.update_count += 1
    if is_normalized(w):
        if w.state.is_safeguarded:
            update_means(w, block, t, next_row)
        normalize_features(w, e.table[W], e.table[UPDATE_SUM], e.table[Z], block, t, next_row)


@helper
def _compute_rate_bound(w: Weights, s: _Hyperparameters, schedule: Pace) -> Number:
    """The bound on τ, which follows the schedule under the automatic step size."""
    if not schedule.automatic:
        return s.bound
    return min(s.bound, compute_automatic_alpha(schedule, get_age(w)))


@helper
def _normalize_meta_step(
    w: Weights, s: _Hyperparameters, schedule: Pace, delta: float
) -> tuple[float, float]:
    """θ for a gradient in squared reward units, and the most that one step may change log α."""
    if not schedule.automatic:
        return s.meta_step_size, math.inf
    state, update_count, theta = w.state, w.state.update_count, s.meta_step_size
    state.step_size.norm_sum += abs(delta)
    scale = (state.step_size.norm_sum / update_count) ** 2
    if not state.is_safeguarded:
        return theta / (scale + 1e-300), math.inf
    scale = max(scale, state.change.squared_error_sum / update_count)
    # The meta-gradient repeats for the length of a trace, so a long trace must not add it up.
    limit = theta * min(1.0, 10 * (1.0 - state.gamma * s.lam))
    return theta / (scale + 1e-300), limit


@helper
def _update_traces(
    e: ActiveSet, w: Weights, s: _Hyperparameters, bound: float, block: Block, t: int
) -> float:
    """Add x(t) to the traces, with the rate of learning within its bound. Returns z · x(t)."""
    table, n = e.table, block.dense.shape[1] + block.active.shape[1]
    constant, constant_step = 1.0, 0.0
    if lacks_intercept(w):  # The features' estimate of the constant is learned with a fixed α.
        constant = estimate_constant(w, block, t)
        constant_step = e.first_alpha * constant
    rate, overlap = constant_step * constant, 0.0
    for m in range(n):
        i, x, gain = get_feature(e, w, block, t, m)
        rate += table[ALPHA, i] * gain * (x - constant * _get_centre(w, m)) ** 2
        overlap += table[Z, i] * x
    step_factor = min(1.0, bound / rate)
    if w.state.is_safeguarded:
        # As in `compute_step_size`, weight all states equally. Otherwise TD can diverge.
        w.state.step_size.mean_rate += (
            (rate - w.state.step_size.mean_rate) * 4 / (w.state.update_count + 3)
        )
        step_factor = min(1.0, bound / (w.state.step_size.mean_rate + 1e-300), s.bound / rate)
    for m in range(n):
        i, x, gain = get_feature(e, w, block, t, m)
        x -= constant * _get_centre(w, m)
        if not x:
            continue
        table[STEP, i] = step = step_factor * table[ALPHA, i] * gain * x
        if rate > s.bound:
            table[H, i] = table[H_OLD, i] = table[Z_BAR, i] = 0.0
            table[ALPHA, i] *= s.decay if gain * x * x == 1.0 else s.decay ** (gain * x * x)
        table[Z, i] = z = table[Z, i] + step * (1.0 - overlap)
        table[P, i] += table[H_OLD, i] * x
        table[Z_BAR, i] += step * (1.0 - overlap - table[Z_BAR, i] * x)
        table[H_TEMP, i] = table[H, i] * (1.0 - step * x) - table[H_OLD, i] * x * (z - step)
    if is_normalized(w):
        shift = step_factor * constant_step
        for j in range(block.dense.shape[1]):
            shift -= table[STEP, j] * w.moments[CENTRE, j]
        add_constant(w, table[STEP], shift)
        add_constant(w, table[Z], shift * (1.0 - overlap))
        if w.state.intercept_index >= 0:  # Its h includes the shift, so its α is not adapted.
            table[P, w.state.intercept_index] = 0.0
    return overlap


@helper
def _get_centre(w: Weights, m: int) -> float:
    """The centre of a row's mth feature."""
    return float(w.moments[CENTRE, m]) if is_normalized(w) and m < len(w.gains) else 0.0


@helper
def _compute_update_sum(e: ActiveSet, w: Weights, block: Block, t: int) -> float:
    """`compute_update_sum` for the table of eligible features."""
    update_sum = 0.0
    for m in range(block.dense.shape[1] + block.active.shape[1]):
        i, x, _ = get_feature(e, w, block, t, m)
        update_sum += e.table[UPDATE_SUM, i] * x
    return update_sum


@helper
def _track_change(e: ActiveSet, w: Weights, schedule: Pace, block: Block, t: int) -> None:
    """`track_change` for the update sums in the table of eligible features."""
    changed = detect_change(w, schedule, _compute_update_sum(e, w, block, t))
    if changed:
        weight_ratio = restart_average(w, changed)
        for slot in range(e.size[0]):
            e.table[UPDATE_SUM, slot] *= weight_ratio


@helper
def _update_weights(
    e: ActiveSet,
    w: Weights,
    s: _Hyperparameters,
    theta: float,
    meta_limit: float,
    delta: float,
    drift: float,
    decay: float,
) -> None:
    """Update every eligible weight and its α, and decay the traces. h estimates ∂w/∂log α."""
    table, averaging_weight = e.lanes, compute_averaging_weight(get_age(w) - 1.0)
    for i in range(-(-e.size[0] // WIDTH)):
        correction, alpha = table[STEP, i] * drift, max(table[ALPHA, i], 1e-200)
        change = (delta + drift) * table[Z, i] - correction
        table[W, i] += change
        table[UPDATE_SUM, i] += averaging_weight * change
        alpha *= _compute_exp(
            min(max(theta * delta * table[P, i] / alpha, -meta_limit), meta_limit)
        )
        table[ALPHA, i] = min(max(alpha, s.min_step_size), s.bound)
        table[H_OLD, i] = table[H, i]
        h = table[H_TEMP, i] + (delta + drift) * table[Z_BAR, i] - correction
        table[H, i] = table[H_TEMP, i] = min(max(h, -1e150), 1e150)  # A long trace can overflow it.
        table[STEP, i] = 0.0
        table[Z, i] *= decay
        table[P, i] *= decay
        table[Z_BAR, i] *= decay


@helper
def _compute_exp(x: Number) -> Number:
    """eˣ from arithmetic alone, as the library's has no vector form. Good to 1e-10 for |x| < 3."""
    y = min(max(x, -60.0), 60.0) * (1 / 64)
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720))))))
    for _ in range(6):
        y *= y
    return y
