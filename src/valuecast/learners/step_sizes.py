"""Step sizes: constant, decreasing, or automatic."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from valuecast.errors import SettingError
from valuecast.features import FeatureMap
from valuecast.jit import helper
from valuecast.lanes import Number
from valuecast.learners.base import Block
from valuecast.learners.hints import is_rarely_true
from valuecast.learners.normalization import (
    compute_dense_norm,
    is_normalized,
    normalize_features,
    set_direction,
    update_means,
)
from valuecast.learners.weights import Weights, get_age, prefetch_later_rows
from valuecast.settings import Settings
from valuecast.validation import check_number


@dataclass(eq=False, repr=False)
class Decay(Settings):
    """A step size that falls with the number t of updates made: α(t) = α(0) / (1 + t/τ)^power.

    τ is such that α is half of `initial` after `halved_after` updates. A power above 0.5 and up
    to 1 meets the conditions for convergence (equation 2.7). `Decay(1, 1)` is 1, 1/2, 1/3, ...
    """

    initial: float = 0.1
    halved_after: float = 1000
    power: float = 1.0

    def __post_init__(self) -> None:
        check_number(self.initial, "initial")
        check_number(self.halved_after, "halved_after", minimum=1e-6)
        check_number(self.power, "power", minimum=0.01, maximum=1)


type StepSize = float | Decay | Literal["auto"]
SCHEDULE_TIME_CONSTANT = 25
ADAPTATION_INTERVAL = 16
NOISE_THRESHOLD = 3.0
"""An alignment sum whose square is below this multiple of its variance is treated as noise."""


class Pace(NamedTuple):
    """A step-size schedule, as kernels take it: α(t) = initial / (1 + rate · t)^power.

    Pickled learners refer to this class, and to their attribute `pace`, by name.
    """

    initial: float
    rate: float
    power: float
    constant: bool = False
    automatic: bool = False


def create_schedule(step_size: StepSize) -> Pace:
    if isinstance(step_size, Decay):
        rate = (2 ** (1 / step_size.power) - 1) / step_size.halved_after
        return Pace(float(step_size.initial), rate, float(step_size.power))
    if not isinstance(step_size, str):
        return Pace(check_number(step_size, "step_size"), 0.0, 1.0, constant=True)
    if step_size != "auto":
        raise SettingError(
            t'step_size must be a number, a Decay or "auto", not {step_size!r}.',
            code="step_size.invalid",
        )
    return Pace(1.0, 1 / SCHEDULE_TIME_CONSTANT, 0.75, automatic=True)


def scale_schedule(schedule: Pace, features: FeatureMap) -> Pace:
    """Make the automatic schedule decay with the updates per feature, not with their total."""
    if not schedule.automatic:
        return schedule
    sparse_count = features.n_features - features.n_dense
    steps_per_visit = features.n_dense + sparse_count / max(features.n_active, 1)
    # The power allows for values to propagate between tiles. Few tasks fill a large table.
    divisor = min(max(steps_per_visit, steps_per_visit**1.4 / 3), 1000)
    return schedule._replace(rate=schedule.rate / divisor)


@helper
def compute_automatic_alpha(schedule: Pace, age: Number) -> Number:
    """The scheduled α for the power 0.75, on lanes too. Roots are much faster than a power."""
    divisor = 1.0 + schedule.rate * age
    return schedule.initial / math.sqrt(divisor * math.sqrt(divisor))


@helper
def compute_scheduled_alpha(schedule: Pace, update_count: float) -> float:
    """α after `update_count` updates."""
    return schedule.initial / _compute_divisor(schedule, update_count)


@helper
def _compute_divisor(schedule: Pace, update_count: float) -> float:
    base = 1.0 + schedule.rate * update_count
    if schedule.power == 0.75:
        return math.sqrt(base * math.sqrt(base))
    return base if schedule.power == 1.0 else float(base**schedule.power)


@helper
def begin_update(
    w: Weights, schedule: Pace | None, block: Block, t: int, bootstrap_row: int
) -> None:
    """Count an update of row t, and normalize its features. Read values only after this."""
    w.state.update_count += 1
    prefetch_later_rows(w, block, t)
    if schedule is not None and is_normalized(w):
        w.state.cache.row = -1
        if w.allows_centering:
            update_means(w, block, t, bootstrap_row)
        normalize_features(w, w.weights, w.update_sums, w.traces, block, t, bootstrap_row)
        set_direction(w, block, t)


@helper
def compute_step_size(
    w: Weights,
    schedule: Pace | None,
    block: Block,
    t: int,
    bootstrap_row: int,
    max_trace_overlap: Number,
) -> Number:
    """α for the update that has begun.

    `max_trace_overlap` is the result of `track_max_overlap`, or 0.
    """
    if schedule is None:
        return w.state.settings.step_size
    if not schedule.automatic:
        return w.state.settings.step_size / _compute_divisor(schedule, w.state.update_count - 1.0)
    alpha = w.state.step_size.alpha
    if is_rarely_true(not bool(alpha)):  # Adaptation is disabled.
        alpha = compute_automatic_alpha(schedule, get_age(w) - 1.0)
    # A step of 1 / (x · x) would remove the whole error. The mean norm scales α, so that all
    # states have equal weight; this state's own norm only prevents an overshoot.
    norm = block.active.shape[1] + compute_dense_norm(w, block, t, bootstrap_row) + 1e-300
    w.state.step_size.norm_sum += norm
    scaled_alpha = alpha * w.state.update_count / w.state.step_size.norm_sum
    return min(scaled_alpha, 1.0 / (norm + max_trace_overlap))


@helper
def track_max_overlap(
    w: Weights, schedule: Pace | None, replacing: bool, overlap: Number, decay: Number
) -> Number:
    """The largest z · x among the states in an accumulating trace z, for the automatic α."""
    if schedule is None or replacing or not schedule.automatic:
        return 0.0
    max_overlap = max(abs(overlap), w.state.step_size.max_trace_overlap)
    w.state.step_size.max_trace_overlap = decay * max_overlap
    return max_overlap


@helper
def compute_schedule_fraction(block: Block, lam: Number) -> Number:
    """Longer returns are noisier, and dense features add up the noise of every state in a trace."""
    return 1 / (1 + lam * lam * (1 if block.active.shape[1] else 2))


@helper
def adapt_step_size(w: Weights, schedule: Pace, fraction: Number, alignment: Number) -> None:
    """Follow this `fraction` of the schedule, but raise α while the values are still growing.

    `alignment` is w · Δw / α: for one step, the error times the value. Its mean is zero at the
    fixed point, for any features, and noise in the weights only makes it negative. So a sum well
    above its noise means that the values have not converged, as is common at long horizons.
    """
    state, update_count = w.state.step_size, w.state.update_count
    state.alignment += alignment
    if not is_rarely_true(update_count % ADAPTATION_INTERVAL == 0) or not state.alpha:
        return
    # Consecutive terms are correlated, so the variance is that of their sums. It must not overflow.
    alignment = min(1e100, max(-1e100, state.alignment))
    decay = update_count / (update_count + ADAPTATION_INTERVAL)
    state.alignment = 0.0
    state.alignment_sum = total = decay * state.alignment_sum + alignment
    state.alignment_variance = decay**2 * state.alignment_variance + alignment * alignment
    excess = max(0.0, total * abs(total) / (state.alignment_variance + 1e-300) - NOISE_THRESHOLD)
    alpha = compute_automatic_alpha(schedule, get_age(w))
    state.alpha = min(1.0, fraction * alpha * (1.0 + excess / 2))
