"""What `fit` and `evaluate` conclude."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from valuecast.errors import SettingError
from valuecast.files import FilePath
from valuecast.modelfile import Tree
from valuecast.tables.episodes.time_base import Spacing, format_spacing
from valuecast.tables.formatting import format_count, format_labelled_lines, map_strings
from valuecast.tables.scoring.accumulator import ScoredPredictions
from valuecast.tables.scoring.score import Score, format_errors, format_row_counts


def _create_score_property(name: str) -> Any:
    def get_values(verdict: Verdict) -> Any:
        values = [getattr(score, name) for score in verdict.scores]
        return values[0] if len(values) == 1 else np.array(values, float)

    return property(get_values)


@dataclass(frozen=True)
class Verdict:
    """A `Score` for each question, and what they were measured on. `print` gives it in words.

    `rmse`, `bias`, `spread` and `n_scored` are those of the one score, or else arrays.
    """

    scores: list[Score]
    """One for each question."""
    n_rows: int
    """In the whole log, as are `n_episodes` and `n_terminated`."""
    n_episodes: int
    n_terminated: int
    test: str
    """Which rows were tested, in words."""
    notices: list[str]
    """What was left out, filled or cut in reading the log."""
    share_fitted: float = 0.0
    """About what share of the rows the scored model had been fitted on."""
    trials: Callable[[], Sequence[ScoredPredictions | None]] = field(
        default=list, compare=False, repr=False
    )
    """Returns the rows behind each score, or a sample of them. A model file does not store them."""
    spacing: Spacing | None = None
    """If the log has times: "regular", "scheduled" or "irregular"."""
    step: str | None = None
    """The typical time between rows, such as "1h"."""

    rmse = _create_score_property("rmse")
    bias = _create_score_property("bias")
    spread = _create_score_property("spread")
    n_scored = _create_score_property("n_scored")

    def as_dict(self) -> Tree:
        """What `--json` prints. A lone score's fields also stand at the top."""
        tree = self.to_tree()
        return (tree["scores"][0] if len(self.scores) == 1 else {}) | tree

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page on the rows that were scored.

        Args:
            path: the page.
        """
        if not (trials := self.trials()):
            raise SettingError(
                t"A model file does not keep the rows that were scored. Name a log to report on: "
                t"model.report(path, source).",
                code="report.needs_log",
            )
        from valuecast.report import write_report
        from valuecast.tables.scoring.report_data import create_findings

        pairs = zip(self.scores, trials, strict=True)
        write_report(path, [create_findings(*pair, self.test, self.notices) for pair in pairs])

    def to_tree(self) -> Tree:
        fields = {name: value for name, value in vars(self).items() if name != "trials"}
        return dict(map_strings(fields | {"scores": [*map(asdict, self.scores)]}, str))

    def __str__(self) -> str:
        return format_labelled_lines(format_verdict_lines(self))


def format_verdict_lines(verdict: Verdict) -> Iterator[tuple[str, str]]:
    """(label, text) pairs: about the rows, and then about each score."""
    rows, episodes = (
        format_count(verdict.n_rows, "row"),
        format_count(verdict.n_episodes, "episode"),
    )
    terminated = f", of which {verdict.n_terminated:,} terminated" * (verdict.n_terminated > 0)
    yield "Data", f"{rows} in {episodes}{terminated}."
    if verdict.spacing and verdict.step:
        yield "Time", format_spacing(verdict.spacing, verdict.step)
    yield "Test", verdict.test
    for score in verdict.scores:
        yield "Value", f"{score.question}."
        if score.rmse is not None:
            yield "Scored", format_row_counts(score)
            errors = format_errors(score, 1)
            if score.scale != 1:
                errors += (
                    f", as a sum\n{format_errors(score, score.scale)}, in the signal's own units"
                )
            elif score.time_unit and score.time_scale != 1:
                errors += (
                    f", in steps\n{format_errors(score, score.time_scale)}, in {score.time_unit}"
                )
            elif score.time_unit:
                errors += f", in {score.time_unit}"
            yield "RMSE", errors
        yield "Verdict", score.conclusion
        yield from (("Caution", caution) for caution in score.cautions)
