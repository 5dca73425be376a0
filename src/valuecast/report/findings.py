"""The input of a report: text and raw arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from valuecast.validation import Floats, Ints


@dataclass(frozen=True)
class Score:
    """One predictor's RMSE against the scored rows' returns, as a sum."""

    name: str
    rmse: float
    interval: tuple[float, float] | None = None
    """A 95% confidence interval of the RMSE."""


@dataclass(frozen=True)
class ScoredRows:
    """The held-out rows that were scored, by episode and then by time. The arrays are aligned.

    Attributes:
        values: the model's predictions, as sums.
        returns: the realised returns, as sums.
        times: seconds since 1970 if `dated`; else the time column, or else row numbers.
        time_name: what `times` holds, unless they are dates.
        persistence: the predictions of the persistence baseline, if the target has one.
        episodes: each row's episode, as an index into `episode_labels`. None for a single stream.
    """

    values: Floats
    returns: Floats
    times: Floats
    dated: bool = False
    time_name: str = "row"
    persistence: Floats | None = None
    episodes: Ints | None = None
    episode_labels: Sequence[str] = ()


@dataclass(frozen=True)
class Input:
    """A column that the model reads, or something derived, such as the hour of the day.

    Attributes:
        readings: one for each scored row. For a column of labels, an index into `labels`, or -1
            for a label that training never saw.
        low, high: the range of the rows that the scored model learned from, where there is one.
        contributions: how much the input raised the value, as a sum, at each row of
            `Findings.sample`. None if that is not known.
    """

    name: str
    readings: Floats
    low: float = -inf
    high: float = inf
    labels: Sequence[str] = ()
    contributions: Floats | None = None


@dataclass(frozen=True)
class Findings:
    """The results for one target. Any text may come from a log: the page escapes it.

    Attributes:
        question: the target, such as 'The sum of "OT" from the next row on, discounted by 0.9'.
        verdict: sentences. The first is the headline, and says whether the model is any good.
        scores: the model's first, then its baselines'. Empty if nothing was scored.
        rows: None if nothing was scored.
        sample: indices into `rows`, at which the inputs' contributions were measured.
        unit: the unit of the page's numbers, such as "OT", "rows left" or "reward".
        scale: converts a sum to that unit: 1 − γ for a signal, and otherwise 1.
        source: the name of the log.
    """

    question: str
    verdict: Sequence[str]
    scores: Sequence[Score] = ()
    rows: ScoredRows | None = None
    inputs: Sequence[Input] = ()
    sample: Ints | None = None
    notices: Sequence[str] = ()
    unit: str = "return"
    scale: float = 1.0
    source: str = ""
