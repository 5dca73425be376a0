"""How the weight of a reward falls with its delay. Durations are in steps, one or an array."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

type DiscountUnit = Literal["step", "time", "row"]


@dataclass(frozen=True)
class Discounting:
    """By γ per step, whether or not the step has a row."""

    gamma: float

    @property
    def learner_gamma(self) -> float:
        """The γ of the learner, which each transition's factor multiplies."""
        return self.gamma

    @property
    def rate(self) -> float:
        """The reciprocal of the horizon."""
        return 1 - self.gamma

    def compute_factors(self, durations: Any) -> Any:
        return self.gamma ** (durations - 1)

    def discount_durations(self, durations: Any) -> Any:
        """The sum of a reward of 1 per step over each duration."""
        return (1 - self.gamma**durations) / self.rate if self.rate else durations


class TimeDiscounting(Discounting):
    """By exp(−elapsed time / horizon), which is γ after one step."""

    @property
    def learner_gamma(self) -> float:
        return 1.0

    @property
    def rate(self) -> float:
        return -math.log(self.gamma)

    def compute_factors(self, durations: Any) -> Any:
        return self.gamma**durations


class RowDiscounting(Discounting):
    """By γ per row, however long the interval."""

    def compute_factors(self, durations: Any) -> Any:
        return np.ones_like(durations)

    def discount_durations(self, durations: Any) -> Any:
        return durations


DISCOUNTING_TYPES: dict[DiscountUnit, type[Discounting]] = {
    "step": Discounting,
    "time": TimeDiscounting,
    "row": RowDiscounting,
}
