"""The error by episode, or by period of a stream."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from valuecast.evaluation import compute_root_mean_square
from valuecast.report.axes import Axis, create_number_axis
from valuecast.report.charts import Chart
from valuecast.report.groups import RowGroups
from valuecast.report.series import ScoredSeries
from valuecast.validation import Floats

MAX_BARS = 40
MAX_PERIODS = 20
WORST_PART_COUNT = 3
_MIN_PERIOD_ROWS = 10


@dataclass(frozen=True)
class BreakdownSection:
    chart: Chart
    part_kind: str
    part_count: int
    parts_per_bar: int
    median_rmse: float
    worst_parts: list[tuple[str, float]]
    """Names and RMSEs, the largest first."""
    win_count: int | None
    """The number of parts in which the model beats persistence."""


def build_breakdown_section(series: ScoredSeries, unit: str) -> BreakdownSection:
    if series.is_episodic:
        part_kind, parts = "episode", series.episodes
        parts_per_bar = ceil(len(parts) / MAX_BARS)
        bars = parts.merge_adjacent(parts_per_bar)
        left, width = np.arange(len(bars), dtype=float), 1.0
        ticks = [series.create_episode_tick(i + 0.5, row) for i, row in enumerate(bars.starts)]
        x_axis = Axis(0, len(bars), ticks, "episode")
    else:
        period_count = min(MAX_PERIODS, ceil(len(series.times) / _MIN_PERIOD_ROWS))
        part_kind, parts_per_bar, x_axis = "period", 1, series.create_axis()
        bars = parts = RowGroups.from_intervals(series.times, period_count)
        start = series.times[0]
        width = (series.times[-1] - start or x_axis.high - start) / period_count
        edges = start + width * np.arange(period_count)
        left = edges[edges.searchsorted(series.times[bars.starts], side="right") - 1]

    rmses, win_count = parts.compute_rms(series.errors), None
    if series.persistence_errors is not None:
        win_count = int(np.count_nonzero(rmses < parts.compute_rms(series.persistence_errors)))
    ranking = np.argsort(-rmses, kind="stable")
    worst_parts = [(_format_part(series, parts[i]), rmses[i]) for i in ranking[:WORST_PART_COUNT]]
    chart = _create_chart(series, x_axis, bars, left + width / 2, width, unit)
    return BreakdownSection(
        chart, part_kind, len(parts), parts_per_bar, float(np.median(rmses)), worst_parts, win_count
    )


def _format_part(series: ScoredSeries, rows: slice) -> str:
    if series.is_episodic:
        return series.get_episode_label(rows.start)
    return series.format_period(rows)


def _create_chart(
    series: ScoredSeries, x_axis: Axis, bars: RowGroups, centers: Floats, width: float, unit: str
) -> Chart:
    error_series = series.errors, series.persistence_errors
    heights = [bars.compute_rms(errors) for errors in error_series if errors is not None]
    chart = Chart(x_axis, create_number_axis(0, *heights, title=f"RMSE, {unit}"))
    sides = (centers - 0.38 * width, centers + 0.38 * width)
    chart.add_boxes("bar", sides, (0, heights[0]), "Model")
    chart.add_line(
        "guide", [x_axis.low, x_axis.high], compute_root_mean_square(series.errors), "Overall"
    )
    if series.persistence_errors is not None:
        chart.add_dots("rival", centers, heights[1], "Persistence")
    return chart
