"""The time until an episode terminates."""

from dataclasses import dataclass
from typing import Any, ClassVar

from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.targets.protocols import Target


@dataclass(frozen=True)
class TimeToEndTarget(Target):
    """1 + γ + ..., with a term for each later step of the episode."""

    kind: ClassVar[str] = "time-to-end"
    is_time_to_event: ClassVar[bool] = True
    default_gamma: ClassVar[str | None] = "1"
    lower_bound: ClassVar[float] = 0.0

    def describe_sum(self, time_base: TimeBase | None) -> str:
        if not time_base:
            return "The number of rows left until the episode terminates"
        step = time_base.format_steps(1)
        return f"The time left until the episode terminates, in steps of {step}"

    def compute_rewards(self, amounts: Any, next_amounts: Any, durations: Any) -> Any:
        return self.discounting.discount_durations(durations)
