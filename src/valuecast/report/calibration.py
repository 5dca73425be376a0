"""Calibration: the realised returns in each bin of predicted values."""

from dataclasses import dataclass, replace

import numpy as np

from valuecast.report.axes import create_number_axis
from valuecast.report.charts import Chart
from valuecast.report.groups import RowGroups
from valuecast.report.series import ScoredSeries
from valuecast.validation import Floats

MAX_BINS = 20
MAX_SORTED_ROWS = 200_000
"""More rows than this are sampled, since sorting them would cost more than the rest of the page."""
_MIN_BIN_ROWS = 10
_BAND_QUANTILES = (0.1, 0.9)


@dataclass(frozen=True)
class CalibrationSection:
    chart: Chart
    bias: float
    """The mean of value − return."""
    error_p80: float
    """The 80th percentile of the absolute error."""
    predicted: Floats
    realised: Floats
    """The mean value and the mean return in each bin."""


def build_calibration_section(series: ScoredSeries, unit: str) -> CalibrationSection:
    n, rng = len(series.values), np.random.default_rng(0)
    rows = rng.integers(n, size=MAX_SORTED_ROWS) if n > MAX_SORTED_ROWS else np.arange(n)
    rows = rows[np.argsort(series.values[rows])]
    values, returns = series.values[rows], series.returns[rows]
    bins = RowGroups.from_quantiles(values, min(MAX_BINS, max(n // _MIN_BIN_ROWS, min(n, 3))))
    predicted, realised = bins.compute_means(values), bins.compute_means(returns)
    quantiles = [np.quantile(returns[bins[i]], _BAND_QUANTILES) for i in range(len(bins))]
    low, high = np.transpose(quantiles)

    axis = create_number_axis(predicted, realised, low, high, title=f"predicted {unit}")
    chart = Chart(axis, replace(axis, title=f"realised {unit}"))
    chart.add_band("spread", predicted, low, high, "8 rows in 10")
    chart.add_line("guide", [axis.low, axis.high], [axis.low, axis.high], "Perfect")
    chart.add_dots("model", predicted, realised, "Average")
    error_p80 = float(np.quantile(np.abs(series.errors[rows]), 0.8, method="inverted_cdf"))
    return CalibrationSection(chart, float(series.errors.mean()), error_p80, predicted, realised)
