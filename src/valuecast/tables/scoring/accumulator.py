"""Scoring predictions against realized returns, chunk by chunk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from valuecast.automatic.selection.folds import requires_temporal_split
from valuecast.evaluation import MAX_BOOTSTRAP_DISCOUNT, is_fair
from valuecast.returns import Returns, compute_realised_returns
from valuecast.tables.columns.types import Column
from valuecast.tables.encoding.encode import EncodedChunk
from valuecast.tables.episodes.table import concatenate_arrays
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.formatting import format_count, join_phrases
from valuecast.tables.predictors.forecast import Forecast, Predictions
from valuecast.tables.scoring.metrics import Metric, ScoredRows, SquaredErrorMetric
from valuecast.tables.scoring.score import Score, create_unscored
from valuecast.tables.targets.protocols import Target
from valuecast.trajectories import Trajectories
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Flags, Floats

MAX_IMPUTED_FRACTION = 0.1
"""A return is scored if at most this fraction of its discount falls on imputed signals."""
_NEGLIGIBLE_DISCOUNT = 1e-17
"""With at most this bootstrap discount, later rows cannot change a return."""
_MIN_HORIZONS = 20
_UNFAIR = "No comparison is fair, since most tested rows are cut off before their episodes end."

type _Rows = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class ScoredPredictions:
    """What a report shows of one score."""

    forecast: Forecast
    chunk: EncodedChunk
    columns: Sequence[Column]
    rows: ScoredRows
    """Their indices refer to `chunk`."""
    training_mask: Flags | None = None
    """The rows of `chunk` that the forecast was fitted on, if it was fitted on this log."""


class ScoreAccumulator:
    """Receives consecutive chunks, and passes each row to the metrics once its return is known."""

    def __init__(self, target: Target, time_base: TimeBase | None) -> None:
        self._target, self._time_base = target, time_base
        self._metrics: list[Metric] = [SquaredErrorMetric()]
        self._pending: list[_Rows] = []
        """The rows of an open episode whose returns depend on later chunks."""
        self._carried_count = 0
        self._is_open = self._has_terminations = self._has_independent_episodes = False
        self._row_count = self._silent_count = self._episode_count = 0
        self._discount_sum = 0.0
        self.scored_count = self.truncated_count = 0
        self._imputed_count = self._truncated_episode_count = 0

    def add_chunk(
        self, chunk: EncodedChunk, predictions: Predictions, test_mask: Flags | None = None
    ) -> ScoredRows | None:
        """Return the rows that this chunk completes, unless they are buffered for later."""
        log, timeline = chunk.get_log(self._target), chunk.timeline
        row_count, shared_count = len(timeline.ends), int(self._is_open)
        if shared_count:  # Only the new copy of the shared row has its transition.
            self._pending[-1] = {name: array[:-1] for name, array in self._pending[-1].items()}
        indices = self._row_count - shared_count + np.arange(row_count)
        rows: _Rows = {
            "index": indices,
            "time": indices.astype(float) if log.clock is None else log.clock,
            "episode": self._episode_count + compute_episode_indices(timeline.is_last),
            "reward": log.data.rewards,
            "end": log.data.ends,
            "discount": log.data.discounts,
            "imputed_weight": log.imputed_weights,
            "weight": log.total_weights,
            "is_tested": ~timeline.is_silent & (test_mask is None or test_mask),
        }
        self._pending.append(rows | predictions)
        self._row_count += row_count - shared_count
        self._silent_count += int(timeline.is_silent.sum())
        self._episode_count += int(timeline.is_last.sum())
        self._discount_sum += log.data.discounts[shared_count:].sum()
        self._has_terminations |= log.data.n_terminated > 0
        self._has_independent_episodes |= not requires_temporal_split(log)
        self._is_open = log.data.is_open
        # Waiting until the buffer has doubled keeps the total work linear.
        pending_count = sum(len(part["end"]) for part in self._pending)
        if self._is_open and pending_count <= 2 * self._carried_count:
            return None
        return self._score_pending([*predictions])

    def compute_score(self, row_noun: str = "row") -> Score:
        score = replace(
            create_unscored(self._target, self._time_base, self.explain_unscored(row_noun)),
            n_scored=self.scored_count,
            n_cut_off=self.truncated_count,
            n_missing=self._imputed_count,
        )
        if not self.scored_count:
            return score
        horizon = 1 / (1 - self._target.learner_gamma * (self._discount_sum / self._row_count))
        horizon *= 1 - self._silent_count / self._row_count
        for metric in self._metrics:
            score = replace(score, **metric.compute_result(horizon, self._has_independent_episodes))
        censored_count = self._truncated_episode_count * self._has_terminations
        if not is_fair(self.scored_count, self.truncated_count, censored_count > 0):
            score = replace(score, conclusion=_UNFAIR, beats_rivals=None)
        return replace(score, cautions=self._list_cautions(horizon, censored_count))

    def explain_unscored(self, row_noun: str = "row") -> str:
        if self._imputed_count:
            missing = "the signal" if self._target.has_signal else "the log"
            return f"wherever a return is complete, too much of {missing} is missing."
        gamma = self._target.gamma
        remedies = [] if self._target.has_signal else ["episodes that terminate"]
        if gamma < 1:
            step_count = math.log(MAX_BOOTSTRAP_DISCOUNT, gamma) if gamma else 1
            later = format_count(math.ceil(step_count), "later row")
            if self._time_base and self._target.discount_unit == "time":
                later = f"a further time of {self._time_base.format_steps(step_count)}"
            remedies += [f"{later} in the same episode", "a shorter horizon"]
        return (
            f"no {row_noun} has {1 - MAX_BOOTSTRAP_DISCOUNT:.0%} of its return inside the log. "
            f"That takes {join_phrases(remedies, 'or')}."
        )

    def _score_pending(self, predictor_names: list[str]) -> ScoredRows:
        """Truncated returns bootstrap from the model's value, if little of them is missing."""
        parts, gamma = self._pending, self._target.learner_gamma
        rows = {name: concatenate_arrays([part[name] for part in parts]) for name in parts[0]}
        values, ends = rows["model"], rows["end"]

        def compute_returns(rewards: Floats) -> Returns:
            arrays = values[:, None], rewards.copy(), ends, rows["discount"].copy()
            return compute_realised_returns(Trajectories.from_validated(*arrays), gamma)

        observed_returns, bootstrap_discounts, bootstrap_rows = compute_returns(rows["reward"])
        if (is_mostly_imputed := rows["imputed_weight"] > 0).any():
            imputed, total = (compute_returns(rows[key])[0] for key in ("imputed_weight", "weight"))
            total = total if gamma == 1 else total + bootstrap_discounts / (1 - gamma)
            is_mostly_imputed |= imputed > MAX_IMPUTED_FRACTION * total
        is_pending = (bootstrap_rows == len(ends) - 1) & (
            bootstrap_discounts > _NEGLIGIBLE_DISCOUNT
        )
        is_pending &= self._is_open
        self._carried_count = int(is_pending.sum())
        self._pending = [{name: array[is_pending] for name, array in rows.items()}] * self._is_open

        is_tested = rows["is_tested"] & ~is_pending
        is_truncated = is_tested & (bootstrap_discounts > MAX_BOOTSTRAP_DISCOUNT)
        scored = np.flatnonzero(is_tested & ~is_truncated & ~is_mostly_imputed)
        self.scored_count += len(scored)
        self.truncated_count += int(is_truncated.sum())
        self._imputed_count += int((is_tested & ~is_truncated & is_mostly_imputed).sum())
        self._truncated_episode_count += len(np.unique(bootstrap_rows[is_truncated]))
        returns = (observed_returns + bootstrap_discounts * values[bootstrap_rows])[scored]
        indices, times, episodes = (rows[name][scored] for name in ("index", "time", "episode"))
        predictions = {name: rows[name][scored] for name in predictor_names}
        scored_rows = ScoredRows(indices, times, episodes, returns, predictions)
        for metric in self._metrics:
            metric.add_rows(scored_rows)
        return scored_rows

    def _list_cautions(self, horizon: float, censored_count: int) -> list[str]:
        cautions = []
        if censored_count:
            cautions.append(
                f"The score is biased toward episodes that end early: it leaves out rows of "
                f"{format_count(censored_count, 'episode')} that the log cuts off. "
                "Even a perfect model would seem here to expect the end too late."
            )
        unit = "horizons" if self._target.gamma < 1 else "episodes' lengths"
        if self.scored_count < _MIN_HORIZONS * horizon:
            cautions.append(
                f"The scored rows span only {self.scored_count / horizon:.2g} {unit}, so the "
                "score is rough, and even its interval may be too narrow."
            )
        return cautions
