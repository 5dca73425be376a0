"""Converting scores, and the rows behind them, to the findings of a report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from valuecast import report
from valuecast.automatic.log import sample_rows
from valuecast.tables.columns.types import CategoricalColumn
from valuecast.tables.scoring.accumulator import ScoredPredictions
from valuecast.tables.scoring.score import Score, format_row_counts
from valuecast.trajectories.numbering import compute_ages
from valuecast.validation import Ints

_EXPLAINED_ROW_COUNT = 1500


def create_findings(
    score: Score, scored: ScoredPredictions | None, test: str, notices: Sequence[str]
) -> report.Findings:
    sentences = [score.conclusion, *score.cautions, f"Tested on {test[0].lower()}{test[1:]}"]
    if scored is None or score.rmse is None:
        return report.Findings(score.question, sentences, notices=notices)
    interval = (score.interval[0], score.interval[1]) if score.interval else None
    baselines = [report.Score(name, rmse) for name, rmse in score.rivals.items()]
    explained = sample_rows(len(scored.rows.indices), _EXPLAINED_ROW_COUNT)
    file_names = (Path(raw_table.name).name for raw_table in scored.chunk.table.raw_tables)
    return report.Findings(
        score.question,
        [*sentences, f"Scored {format_row_counts(score)}"],
        [report.Score("model", score.rmse, interval), *baselines],
        _convert_rows(scored),
        [*_create_inputs(score, scored, explained)],
        explained,
        notices,
        unit=scored.forecast.target.column or f"{score.time_unit or 'rows'} left",
        scale=score.scale * score.time_scale,
        source=", ".join(dict.fromkeys(file_names)),
    )


def _convert_rows(scored: ScoredPredictions) -> report.ScoredRows:
    table, rows, clock = scored.chunk.table, scored.rows, scored.chunk.inputs.clock
    times = table.times if clock is None else table.local_times
    indices = scored.chunk.timeline.expand_rows(np.arange(len(table)))[rows.indices]
    numbers, firsts, episodes = np.unique(rows.episodes, return_index=True, return_inverse=True)
    parts = [table.parse_labels(name).gather(indices[firsts]) for name in table.options.episode]
    labels = [", ".join(map(str, row)) for row in zip(*parts, strict=True)]
    return report.ScoredRows(
        rows.predictions["model"],
        rows.returns,
        (compute_ages(table.is_last).astype(float) + 1 if times is None else times)[indices],
        dated=clock is not None,
        time_name=", ".join(table.options.time) or "row",
        persistence=rows.predictions.get("persistence"),
        episodes=episodes if len(numbers) > 1 else None,
        episode_labels=labels or [str(number + 1) for number in numbers],
    )


def _create_inputs(
    score: Score, scored: ScoredPredictions, explained: Ints
) -> Iterator[report.Input]:
    """The log's columns, and then the clock and the age, if the model uses them."""
    forecast, indices, mask = scored.forecast, scored.rows.indices, scored.training_mask
    log = scored.chunk.get_log(forecast.target)
    *effects, clock_effect, age_effect = forecast.predictor.explain_rows(log, indices[explained]).T
    for column, values, effect in zip(scored.columns, log.data.states.T, effects, strict=True):
        if isinstance(column, CategoricalColumn):
            labels = column.labels
            yield report.Input(column.name, values[indices], labels=labels, contributions=effect)
        else:
            seen = [column.low, column.high] if mask is None else values[mask]
            low, high = float(np.min(seen)), float(np.max(seen))
            yield report.Input(column.name, values[indices], low, high, contributions=effect)
    if log.clock is not None and clock_effect.any():
        hours = log.clock[indices] / 3600 % 24
        yield report.Input("hour of the day", hours, contributions=clock_effect)
    if age_effect.any():
        timeline = scored.chunk.timeline
        starts = np.cumsum(timeline.durations) - timeline.durations
        ages = starts[indices] - starts[indices - compute_ages(timeline.ends)[indices]]
        name = f"{score.time_unit or 'steps'} so far in the episode"
        yield report.Input(name, ages * score.time_scale, contributions=age_effect)
