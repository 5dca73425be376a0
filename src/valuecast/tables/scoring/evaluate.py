"""Scoring fitted forecasts on every row of another log."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from valuecast.errors import DataError
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.types import Column
from valuecast.tables.encoding.encode import TableEncoder, create_training_encoder
from valuecast.tables.encoding.fingerprint import Fingerprint
from valuecast.tables.encoding.statistics import RowCounts
from valuecast.tables.episodes.dataset import EpisodeDataset
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.predictors.forecast import Forecast
from valuecast.tables.sampling.sample import draw_sample
from valuecast.tables.scoring.accumulator import ScoreAccumulator, ScoredPredictions
from valuecast.tables.scoring.verdict import Verdict

_MAX_CHANCE_OVERLAP = 0.03


def evaluate_dataset(
    dataset: EpisodeDataset,
    options: EpisodeOptions,
    time_base: TimeBase | None,
    columns: Sequence[Column],
    forecasts: Sequence[Forecast],
    fingerprint: Fingerprint,
    diagnostics: DiagnosticCollector,
) -> Verdict:
    targets = [forecast.target for forecast in forecasts]
    predictors = [forecast.create_chunk_predictor() for forecast in forecasts]
    accumulators = [ScoreAccumulator(target, time_base) for target in targets]
    encoder = create_training_encoder(dataset, time_base, columns, targets, options)
    counts, fitted_count, compared_count = RowCounts(), 0, 0
    for chunk in encoder.encode_chunks(dataset.get_chunks(time_base)):
        for predict, accumulator in zip(predictors, accumulators, strict=True):
            accumulator.add_chunk(chunk, predict(chunk))
        counts = counts.add_counts(RowCounts.from_chunk(chunk))
        was_fitted = fingerprint.recognize_rows(chunk.row_hashes)
        fitted_count += int(was_fitted.sum())
        compared_count += len(was_fitted)
        diagnostics.merge_notes(chunk.diagnostics)
    diagnostics.log_notes()

    if not any(accumulator.scored_count for accumulator in accumulators):
        reason = accumulators[0].explain_unscored()
        raise DataError(t"Nothing can be scored: {reason}", code="score.no_rows")
    scores = [accumulator.compute_score() for accumulator in accumulators]
    if (share_fitted := fitted_count / max(compared_count, 1)) > _MAX_CHANCE_OVERLAP:
        caution = (
            f"The model was fitted on about {share_fitted:.0%} of these rows, so this score "
            "flatters it. Evaluate it on rows that it has not seen."
        )
        scores = [replace(score, cautions=[caution, *score.cautions]) for score in scores]
    test = "Every row." + " The charts of a report show a sample." * (dataset.table is None)
    predict_sample = partial(_predict_sample, dataset, time_base, encoder, forecasts)
    spacing = time_base.describe_spacing() if time_base else {}
    return Verdict(scores, *counts, test, [*diagnostics], share_fitted, predict_sample, **spacing)


def _predict_sample(
    dataset: EpisodeDataset,
    time_base: TimeBase | None,
    encoder: TableEncoder,
    forecasts: Sequence[Forecast],
) -> list[ScoredPredictions | None]:
    table = draw_sample(dataset, time_base, lambda raw_table: {}).table
    chunk = encoder.encode_table(table)

    def score_forecast(forecast: Forecast) -> ScoredPredictions | None:
        predictions = forecast.create_chunk_predictor()(chunk)
        rows = ScoreAccumulator(forecast.target, time_base).add_chunk(chunk, predictions)
        return rows and ScoredPredictions(forecast, chunk, encoder.columns, rows)

    return [*map(score_forecast, forecasts)]
