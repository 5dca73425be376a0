"""How well one target was predicted."""

from dataclasses import dataclass, field, replace

from valuecast.diagnostics import Diagnostic
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.formatting import format_count, format_rounded, join_phrases
from valuecast.tables.targets.horizons import format_target
from valuecast.tables.targets.protocols import Target


@dataclass(frozen=True)
class Score:
    """Errors against realised returns, as sums. They are None if nothing could be scored."""

    question: str
    """What was asked, in words."""
    gamma: float
    scale: float
    """Turns a sum into the signal's own units: 1 / horizon for a signal, and otherwise 1."""
    conclusion: str
    """Which rivals the model beats, in words; or why it was not scored."""
    n_scored: int = 0
    n_cut_off: int = 0
    """Rows that were not scored because over 1% of their return lies past a cut-off."""
    n_missing: int = 0
    """Rows that were not scored because over 10% of their return falls on missing signals."""
    rmse: float | None = None
    """Over the `n_scored` rows."""
    interval: list[float] | None = None
    """Holds the RMSE of this model on more data like these, with 95% confidence."""
    bias: float | None = None
    """The mean of value − return."""
    spread: float | None = None
    """The returns' standard deviation."""
    rivals: dict[str, float] = field(default_factory=dict)
    """The RMSE of the training mean, of persistence (for a signal), and of ridge regression."""
    beats_rivals: bool | None = None
    """Whether its RMSE is below them all. None if no comparison is fair."""
    cautions: list[str] = field(default_factory=list)
    """Reasons to doubt the score."""
    time_unit: str | None = None
    """For a time to the end, a unit such as "days"."""
    time_scale: float = 1.0
    """Turns steps into `time_unit`."""


def create_unscored(target: Target, time_base: TimeBase | None, reason: object) -> Score:
    question, conclusion = format_target(target, time_base), Diagnostic(t"Not scored: {reason}")
    score = Score(question, target.gamma, target.scale, conclusion)
    if not (time_base and target.is_time_to_event):
        return score
    time_unit, time_scale = time_base.get_unit()
    return replace(score, time_unit=time_unit, time_scale=time_scale)


def format_row_counts(score: Score) -> str:
    counts = {
        "too near a cut-off for the return to be known": score.n_cut_off,
        "whose future is largely missing": score.n_missing,
    }
    left_out = join_phrases([f"{count:,} {reason}" for reason, count in counts.items() if count])
    return f"{format_count(score.n_scored, 'row')}." + f" Left out {left_out}." * bool(left_out)


def format_errors(score: Score, scale: float) -> str:
    assert score.rmse is not None
    bounds = " to ".join(format_rounded(scale * bound) for bound in score.interval or ())
    interval = f" (95% interval {bounds})" * bool(bounds)
    rivals = (f"{name} {format_rounded(scale * rmse)}" for name, rmse in score.rivals.items())
    return f"{format_rounded(scale * score.rmse)}{interval}; {', '.join(rivals)}"
