"""Scoring an estimator: fitting it on a split's training rows, and testing it on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from valuecast.errors import DataError, DivergenceError
from valuecast.tables.columns.lookahead import split_columns
from valuecast.tables.columns.types import Column
from valuecast.tables.encoding.encode import EncodedChunk
from valuecast.tables.encoding.refit import refit_states
from valuecast.tables.encoding.statistics import compute_return_sums
from valuecast.tables.predictors.forecast import fit_forecast
from valuecast.tables.predictors.protocols import Estimator, TrainingSet
from valuecast.tables.scoring.accumulator import ScoreAccumulator, ScoredPredictions
from valuecast.tables.scoring.score import Score, create_unscored
from valuecast.tables.scoring.splitters import Split


@dataclass(frozen=True, eq=False)
class SplitSample:
    """A split of the sample, with an encoding that all targets share."""

    sample: EncodedChunk
    columns: Sequence[Column]
    split: Split

    @cached_property
    def chunk(self) -> EncodedChunk:
        """The sample, encoded with no knowledge of the rows outside the training mask."""
        mask = self.sample.timeline.drop_silent_rows(self.split.training_mask)
        states = refit_states(self.sample.table, split_columns(self.columns)[0], mask)
        return self.sample.replace_states(states)


def score_splits(
    estimator: Estimator, training_set: TrainingSet, splits: Sequence[SplitSample]
) -> tuple[Score, ScoredPredictions | None]:
    """The score over the test rows of all `splits`, and for a report the rows of the last."""
    target, table = training_set.target, splits[0].sample.table
    time_base, accumulator = table.time_base, ScoreAccumulator(target, table.time_base)
    for part in splits:
        training_mask, test_mask, _ = part.split
        if not test_mask.any():
            return create_unscored(target, time_base, "the log is too short to split."), None
        if not training_mask.any():
            return create_unscored(target, time_base, "no row is left to fit on."), None
        log = part.chunk.get_log(target).select(training_mask)
        sums = compute_return_sums(log, target.learner_gamma)
        try:
            subset = replace(training_set, sample=log, dataset=None, return_sums=sums)
            forecast = fit_forecast(estimator, subset)
        except (DataError, DivergenceError) as cause:
            reason = t"the other rows were not enough to fit on. {cause}"
            return create_unscored(target, time_base, reason), None
        predictions = forecast.create_chunk_predictor()(part.chunk)
        rows = accumulator.add_chunk(part.chunk, predictions, test_mask)
    if table.resumes and accumulator.truncated_count > accumulator.scored_count:
        # The remaining rows would be those just before an end, which are the easiest.
        cause_text = "returns reach beyond the sample's segments. Evaluate it on another log."
        return create_unscored(target, time_base, cause_text), None
    assert rows
    rows = rows._replace(indices=rows.indices % len(test_mask))
    scored = ScoredPredictions(forecast, part.chunk, part.columns, rows, training_mask)
    return accumulator.compute_score("held-out row"), scored
