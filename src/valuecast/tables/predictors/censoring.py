"""Logs in which some episodes terminate, and others are truncated long before they would.

A learner bootstraps from the row at which an episode is truncated. With little or no discount and
many such rows, it can converge to any value, so `automatic.censoring` estimates those rows instead.
"""

from collections.abc import Iterable

from valuecast.automatic import Log
from valuecast.diagnostics import format_option
from valuecast.errors import DataError
from valuecast.returns import compute_realised_returns
from valuecast.tables.encoding.statistics import RowCounts
from valuecast.tables.targets.protocols import Target
from valuecast.trajectories import End

_MIN_TERMINATIONS = 3
_MAX_BOOTSTRAP_FRACTION = 0.1
"""The mean part of a return that may lie past a truncation, and still be left to the learner."""


def require_terminations(targets: Iterable[Target], counts: RowCounts) -> None:
    """From one or two early failures in a fleet, an estimate is worse than a constant."""
    termination_count, episode_count = counts.termination_count, counts.episode_count
    has_too_few = termination_count < _MIN_TERMINATIONS and episode_count > 5 * termination_count
    if has_too_few and any(target.gamma == 1 for target in targets):
        raise DataError(
            t"Only {termination_count} of {episode_count:,} episodes terminated, too few to show "
            t"how long the others go on, which gamma=1 asks. Give a {format_option('horizon')} "
            t"well within the episodes so far, or wait until {_MIN_TERMINATIONS} have ended.",
            code="episode.too_few_terminations",
        )


def is_censored(target: Target, sample: Log, counts: RowCounts) -> bool:
    """Discounted rewards never are: they are left to the learner, whose features may suit them.

    But a learner does not see time, so it cannot value the silence at the end of an episode.
    """
    if (is_silent := sample.silent_mask) is not None and (
        is_silent & (sample.data.ends == End.CUT_OFF)
    ).any():
        return True
    if not 0 < counts.termination_count < counts.episode_count:
        return False
    if target.gamma < 1 and not target.is_time_to_event:
        return False
    _, bootstrap_discounts, _ = compute_realised_returns(sample.data, target.learner_gamma)
    return bool(bootstrap_discounts.mean() > _MAX_BOOTSTRAP_FRACTION)
