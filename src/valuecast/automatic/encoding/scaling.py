"""Select the input columns that a model uses, and clip, rescale or one-hot encode them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.automatic.log import MAX_FLOAT, Log, sample_rows
from valuecast.automatic.trees.boosting import Booster
from valuecast.errors import SettingError
from valuecast.features.arguments import as_counts
from valuecast.jit import kernel
from valuecast.returns import compute_realised_returns
from valuecast.settings import Settings
from valuecast.validation import Floats, Ints, as_finite

MAX_LEVEL_COUNT = 160
MAX_TREND_LEVEL_COUNT = 64
"""Only this many leading levels get trend features."""
_MIN_PERSISTENT_CORRELATION = 0.5
"""Of a signal with its previous row."""


@dataclass(eq=False, repr=False)
class InputScaler(Settings):
    """Computes the levels: clipped and rescaled inputs, and indicators of categories.

    Args:
        input_indices: the input column of each level.
        parameters: a row (center, scale, low, high) for each level. A scale of 0 selects an
            indicator: 1 where the input equals the center, and 0 elsewhere.
    """

    input_indices: ArrayLike
    parameters: ArrayLike

    def __post_init__(self) -> None:
        self.columns = as_counts(self.input_indices, "input_indices", least=0)
        parameters = as_finite(self.parameters, "parameters", SettingError)
        if parameters.shape != (self.columns.size, 4) or self.columns.ndim != 1:
            raise SettingError(
                t"parameters has shape {parameters.shape}, but needs a row of 4 numbers for each "
                t"entry of the vector input_indices.",
                code="scaler.wrong_shape",
            )
        self.centers, self.scales = parameters[:, 0], parameters[:, 1]
        self._parameters = parameters.copy()

    @classmethod
    def from_log(cls, log: Log, gamma: float) -> Self:
        """The signal, then the non-constant columns: if they are many, in order of importance."""
        columns = log.data.states[sample_rows(len(log.filled), 50_000)].T.copy()
        # With many categorical columns, only the most frequent categories of each are candidates.
        max_categories = int(np.clip(1000 // max(len(log.categorical), 1), 4, MAX_LEVEL_COUNT))
        levels = (
            []
            if log.signal is None
            else [(log.signal, _fit_signal(log.data.states[:, log.signal]))]
        )
        varying = [j for j, c in enumerate(columns) if j not in (log.signal, log.age) and np.ptp(c)]
        # Trees sample columns by index, so the order must not depend on the order in the file.
        for j in sorted(varying, key=lambda j: _compute_sort_key(columns[j])):
            if j in log.categorical:
                levels += [(j, row) for row in _fit_categories(columns[j], max_categories)]
            else:
                levels.append((j, _fit_numeric(columns[j])))
        scaler = cls([j for j, _ in levels], np.reshape([row for _, row in levels], (-1, 4)))
        return scaler._select_levels(log, gamma) if len(levels) > MAX_TREND_LEVEL_COUNT else scaler

    def fill_columns(self, states: Floats, output: Floats) -> None:
        """Write the leading columns of `output`. The width of `states` is not checked."""
        _fill_levels(states, self.columns, self._parameters, output)

    def compute_levels(self, states: Floats) -> Floats:
        levels = np.empty((len(states), self.columns.size))
        self.fill_columns(states, levels)
        return levels

    def _select_levels(self, log: Log, gamma: float) -> Self:
        """Rank the levels by their tree gains on the returns, after regressing out the signal."""
        data = log.data
        observed_returns, bootstrap_discounts, _ = compute_realised_returns(data, gamma)
        rows = data.transition_rows[sample_rows(len(data), 8000)]
        mean_return = data.rewards[rows].mean() * log.compute_horizon(gamma)
        returns = observed_returns[rows] + bootstrap_discounts[rows] * mean_return
        levels = self.compute_levels(data.states[rows])
        signal_count = int(log.signal is not None)
        regressors = np.column_stack([np.ones(len(rows)), levels[:, :signal_count]])
        residuals = returns - regressors @ np.linalg.lstsq(regressors, returns)[0]
        gains = Booster(levels).fit_forest(np.arange(len(rows)), residuals, 100, 3).gains
        gains[:signal_count] = np.inf
        selected = np.argsort(-gains, kind="stable")[:MAX_LEVEL_COUNT]
        return type(self)(self.columns[selected], self._parameters[selected])


@kernel
def _fill_levels(states: Floats, columns: Ints, parameters: Floats, output: Floats) -> None:
    for t in range(len(states)):
        for j in range(len(columns)):
            center, scale = parameters[j, 0], parameters[j, 1]
            low, high = parameters[j, 2], parameters[j, 3]
            offset = min(max(states[t, columns[j]], low), high) - center
            output[t, j] = offset / scale if scale else 1.0 * (offset == 0)


def _compute_sort_key(column: Floats) -> float:
    """A number that distinguishes columns and does not depend on their units."""
    return float((column - column.min()) / np.ptp(column) @ np.arange(len(column)))


def _fit_signal(column: Floats) -> list[float]:
    """The value must track a persistent signal anywhere. In any other, an outlier is a spike."""
    center, scale = column.mean(), np.ptp(column) or 1.0
    levels = (column - center) / scale
    if levels[1:] @ levels[:-1] >= _MIN_PERSISTENT_CORRELATION * (levels @ levels):
        return [center, scale, -MAX_FLOAT, MAX_FLOAT]
    return [center, scale, column.min() - scale, column.max() + scale]


def _fit_numeric(column: Floats) -> list[float]:
    """Clip slightly outside the central 99%, so that outliers do not dominate the fit."""
    low, center, high = np.quantile(np.sort(column), [0.005, 0.5, 0.995])
    if low == high:
        low, high = column.min(), column.max()
    margin = (high - low) / 4
    return [center, high - low, low - margin, high + margin]


def _fit_categories(column: Floats, max_count: int) -> list[list[float]]:
    codes, counts = np.unique(column, return_counts=True)
    frequent_codes = codes[np.argsort(-counts, kind="stable")[:max_count]]
    return [[code, 0.0, -MAX_FLOAT, MAX_FLOAT] for code in frequent_codes]
