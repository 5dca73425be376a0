"""Predicted against realised returns over time: an overview, and details with every row."""

from dataclasses import dataclass

import numpy as np

from valuecast.evaluation import compute_root_mean_square
from valuecast.report.axes import Axis, create_number_axis
from valuecast.report.charts import Chart
from valuecast.report.groups import RowGroups, sample_evenly
from valuecast.report.series import ScoredSeries
from valuecast.validation import Floats

MAX_POINTS = 800
MAX_EPISODES = 8
MAX_DETAIL_ROWS = 400
_MIN_GAP_RATIO = 10
"""A line breaks where a time step exceeds this multiple of the median step."""


@dataclass(frozen=True)
class DetailChart:
    title: str
    episode: str | None
    rmse: float
    chart: Chart


@dataclass(frozen=True)
class TimelineSection:
    chart: Chart
    episode_count: int
    shown_episode_count: int
    rows_per_point: float
    details: list[DetailChart]


def build_timeline_section(series: ScoredSeries, unit: str) -> TimelineSection:
    shown = [series.episodes[i] for i in sample_evenly(len(series.episodes), MAX_EPISODES)]
    traces = [_downsample_rows(series, rows, MAX_POINTS // len(shown)) for rows in shown]
    point_count = sum(np.count_nonzero(~np.isnan(trace[1])) for trace in traces)
    row_count = sum(rows.stop - rows.start for rows in shown)
    if series.is_episodic:
        chart = _create_episode_chart(series, shown, traces, unit)
    else:
        chart = _create_chart(series.create_axis(), traces[0], unit)
    details = _build_details(series, unit)
    return TimelineSection(
        chart, len(series.episodes), len(shown), row_count / point_count, details
    )


def _downsample_rows(series: ScoredSeries, rows: slice, max_points: int) -> Floats:
    """Times, returns and values: three rows of up to `max_points` points, with NaN at each gap."""
    columns = [column[rows] for column in (series.times, series.returns, series.values)]
    if len(columns[0]) > max_points:
        columns = [*map(RowGroups.from_intervals(columns[0], max_points).compute_means, columns)]
    steps = np.diff(columns[0])
    gaps = np.flatnonzero(steps > _MIN_GAP_RATIO * (np.median(steps) if len(steps) else 0))
    return np.insert(np.stack(columns), gaps + 1, np.nan, axis=1)


def _create_chart(x_axis: Axis, trace: Floats, unit: str) -> Chart:
    times, returns, values = trace
    chart = Chart(x_axis, create_number_axis(trace[1:, ~np.isnan(returns)], title=unit))
    chart.add_line("realised", times, returns, "Realised")
    chart.add_line("model", times, values, "Predicted")
    return chart


def _create_episode_chart(
    series: ScoredSeries, shown: list[slice], traces: list[Floats], unit: str
) -> Chart:
    """Each episode gets an equal width, so that a long one hides no other."""
    pieces, separator = [], np.full((3, 1), np.nan)
    for i, (times, returns, values) in enumerate(traces):
        positions = (times - times[0]) / (times[-1] - times[0] or 1)
        pieces += [np.stack([i + 0.06 + 0.88 * positions, returns, values]), separator]
    ticks = [series.create_episode_tick(i + 0.5, rows.start) for i, rows in enumerate(shown)]
    chart = _create_chart(Axis(0, len(shown), ticks, "episode"), np.hstack(pieces), unit)
    odd_indices = np.arange(1, len(shown), 2)
    chart.add_boxes("stripe", (odd_indices, odd_indices + 1), (chart.y.low, chart.y.high))
    return chart


def _build_details(series: ScoredSeries, unit: str) -> list[DetailChart]:
    segments = series.episodes.split_groups(MAX_DETAIL_ROWS)
    if len(segments) < 3:
        return []
    ranking = np.argsort(segments.compute_rms(series.errors), kind="stable")
    segment_kind = "episode" if len(segments) == len(series.episodes) else "stretch"
    selected = {
        f"A typical {segment_kind}": ranking[len(ranking) // 2],
        f"The worst {segment_kind}": ranking[-1],
    }
    return [_build_detail(series, title, segments[i], unit) for title, i in selected.items()]


def _build_detail(series: ScoredSeries, title: str, rows: slice, unit: str) -> DetailChart:
    trace = _downsample_rows(series, rows, MAX_DETAIL_ROWS)
    chart = _create_chart(series.create_axis(rows), trace, unit)
    episode = series.get_episode_label(rows.start) if series.is_episodic else None
    return DetailChart(title, episode, compute_root_mean_square(series.errors[rows]), chart)
