"""From the options `gamma` and `horizon` to a discount per step."""

import math
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.tables.arguments import parse_names
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.formatting import format_duration, parse_duration
from valuecast.tables.targets.discounting import DiscountUnit
from valuecast.tables.targets.protocols import Target

type Horizon = str | float | timedelta

MAX_HORIZON = 10**12
"""In steps. Beyond it, γ is too near 1 for a float to represent."""
_MIN_IRREGULAR_HORIZON = 0.01
_GAMMA, _HORIZON = format_option("gamma"), format_option("horizon")


@dataclass(frozen=True)
class Discount:
    """γ, or a horizon, whose meaning depends on the log's time base."""

    gamma: float = 1.0
    horizon: float | None = None
    in_seconds: bool = False

    def resolve_gamma(self, time_base: TimeBase | None) -> tuple[float, DiscountUnit]:
        is_irregular = bool(time_base and time_base.is_irregular)
        if self.horizon is None:
            return self.gamma, ("time" if self.gamma == 1 else "row") if is_irregular else "step"
        step_count = self._count_steps(self.horizon, time_base)
        if time_base and is_irregular and self.in_seconds == time_base.in_seconds:
            return math.exp(-1 / _check_horizon(step_count, _MIN_IRREGULAR_HORIZON)), "time"
        return 1 - 1 / _check_horizon(step_count), "row" if is_irregular else "step"

    def _count_steps(self, horizon: float, time_base: TimeBase | None) -> float:
        if not self.in_seconds:
            return horizon
        if time_base is None or not time_base.in_seconds:
            raise SettingError(
                t"A {_HORIZON} in time needs a {format_option('time')} column of dates, of times "
                t"since 1970 or of timedeltas. Name one, or give the horizon as a number of steps.",
                code="horizon.needs_time",
            )
        if horizon < time_base.step and not time_base.is_irregular:
            length, step = format_duration(horizon), format_duration(time_base.step)
            raise SettingError(
                t"{_HORIZON} is {length}, less than the log's step of {step}. Give a longer one.",
                code="horizon.below_step",
            )
        return horizon / time_base.step


def parse_discounts(gamma: Any, horizon: Any, target_type: type[Target]) -> dict[str, Discount]:
    """From one γ or horizon, or several. The keys are the values as the user wrote them."""
    gammas = parse_names(gamma)
    items = horizon if isinstance(horizon, list | tuple) else [horizon]
    horizons = [text for item in items for text in parse_names(format_timedelta(item))]
    if gammas and horizons:
        raise SettingError(
            t"Give {_GAMMA} or {_HORIZON}, not both: γ is 1 - 1/horizon.", code="discount.conflict"
        )
    if horizons:
        return {text: _parse_horizon(text) for text in horizons}
    if not (gammas := gammas or parse_names(target_type.default_gamma)):
        raise SettingError(
            t"Say how far ahead to look: {format_option('horizon', 50)} in rows, "
            t"{format_option('horizon', '10h')} in time, or {format_option('gamma', 0.98)}.",
            code="discount.missing",
        )
    return {text: _parse_gamma(text, target_type) for text in gammas}


def format_target(target: Target, time_base: TimeBase | None) -> str:
    description = target.describe_sum(time_base)
    if target.gamma == 1:
        return f"{description}, undiscounted"
    horizon, time = 1 / target.discounting.rate, ""
    if time_base and target.discount_unit == "time":
        duration = time_base.format_steps(horizon)
        duration = duration if time_base.in_seconds else f"{horizon:.4g} steps, or {duration},"
        return f"{description}, discounted by elapsed time (about {duration} ahead)"
    if time_base and time_base.in_seconds and target.discount_unit == "step":
        time = f", or {time_base.format_steps(horizon)}"
    return f"{description}, discounted by {target.gamma:.6g} (about {horizon:.4g} rows ahead{time})"


def _parse_gamma(text: str, target_type: type[Target]) -> Discount:
    try:
        gamma = float(text)
    except ValueError:
        message = t"{_GAMMA} must be from 0 to 1, not {text:q}."
        raise SettingError(message, code="gamma.invalid") from None
    target_type.validate_gamma(gamma)
    return Discount(gamma)


def _parse_horizon(text: str) -> Discount:
    if not (duration := parse_duration(text)):
        raise SettingError(
            t"{_HORIZON} is {text:q}. Give a number of rows, such as 50, or a time in ms, s, "
            t"m (minutes), h, d, w, mo or y, such as 10h.",
            code="horizon.invalid",
        )
    length, in_seconds = duration
    return Discount(horizon=length if in_seconds else _check_horizon(length), in_seconds=in_seconds)


def _check_horizon(step_count: float, minimum: float = 1) -> float:
    if not minimum <= step_count <= MAX_HORIZON:
        raise SettingError(
            t"{_HORIZON} is {step_count:.4g} steps. Give one from {minimum} to {MAX_HORIZON:,}.",
            code="horizon.out_of_range",
        )
    return step_count


def format_timedelta(horizon: Any) -> Any:
    return f"{horizon.total_seconds():.12g}s" if isinstance(horizon, timedelta) else horizon
