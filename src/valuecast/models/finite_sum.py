"""Detecting a stream whose undiscounted rewards have no finite sum."""

from contextvars import ContextVar
from typing import NamedTuple

STEP_LIMIT = 150_000
"""The number of steps without a termination after which a stream counts as continuing."""
LONG_SEGMENT = 500
"""Shorter truncated segments may be the starts of parallel episodes, and raise the limit."""

expects_termination = ContextVar("expects_termination", default=False)
"""Set by a caller that knows that a later chunk of the stream has a termination."""


class SumEvidence(NamedTuple):
    """What a stream has shown so far."""

    is_finite: bool
    """Whether γ, a step's own discount or a termination has discounted the rewards."""
    has_reward: bool = False
    """Whether any reward was not 0. Until then the values cannot drift."""

    def is_unbounded(self, step_count: int, segment_count: int) -> bool:
        """Whether the sum is evidently not finite, after `step_count` steps in these segments."""
        limit = STEP_LIMIT * max(1, LONG_SEGMENT * segment_count / max(step_count, 1))
        return (
            self.has_reward
            and not self.is_finite
            and step_count > limit
            and not expects_termination.get()
        )
