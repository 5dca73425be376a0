"""Metrics, which reduce the scored rows to fields of a `Score`."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from valuecast.evaluation import compute_root_mean_square
from valuecast.tables.formatting import join_phrases
from valuecast.tables.predictors.forecast import Predictions
from valuecast.tables.scoring import batch_means
from valuecast.validation import Floats, Ints

MAX_UNGROUPED_ROWS = 2**16
"""When a further chunk arrives and more rows than this are held, they are reduced to groups."""
_GROUP_SIZE = 256
_MIN_EPISODE_BATCHES = 4


class ScoredRows(NamedTuple):
    indices: Ints
    """Among all the rows that the accumulator has received."""
    times: Floats
    """The local times, or else the indices."""
    episodes: Ints
    returns: Floats
    predictions: Predictions


class Metric(Protocol):
    def add_rows(self, rows: ScoredRows) -> None: ...

    def compute_result(self, horizon: float, has_independent_episodes: bool) -> dict[str, Any]:
        """Fields of a `Score`, from at least one row. A return spans about `horizon` rows."""


class SquaredErrorMetric:
    """The RMSE of the model and of each baseline, its confidence interval, and the comparison."""

    def __init__(self) -> None:
        self._baseline_names: list[str] = []
        self._series: list[Floats] = []
        """A column per row: its time, episode and return, and the error of each predictor."""
        self._groups: list[Floats] = []
        """The `_summarize_groups` of earlier rows."""

    def add_rows(self, rows: ScoredRows) -> None:
        if sum(series.shape[1] for series in self._series) > MAX_UNGROUPED_ROWS:
            self._group_rows()
        _, *self._baseline_names = rows.predictions
        errors = (values - rows.returns for values in rows.predictions.values())
        self._series.append(np.array([rows.times, rows.episodes, rows.returns, *errors]))

    def compute_result(self, horizon: float, has_independent_episodes: bool) -> dict[str, Any]:
        means, deviations, sizes = self._get_summary()
        times, episodes, returns, biases = means[:4]
        returns -= np.average(returns, weights=sizes)
        magnitudes = means[2:]
        if deviations is not None:  # Weighted so that the groups' RMS is that of all the rows.
            magnitudes = np.hypot(magnitudes, deviations[2:]) * np.sqrt(sizes / sizes.mean())
        spreads, errors, *others = magnitudes
        if has_independent_episodes and len(np.unique(episodes)) >= _MIN_EPISODE_BATCHES:
            batches = batch_means.assign_episode_batches(episodes.astype(np.int64))
        else:
            memory = horizon / sizes[0] * (len(times) / len(np.unique(times)))
            batches = batch_means.assign_time_batches(biases, times, memory)

        rmse, baselines = (
            compute_root_mean_square(errors),
            dict(zip(self._baseline_names, others, strict=True)),
        )
        rivals = {name: compute_root_mean_square(other) for name, other in baselines.items()}
        unbeaten = [name for name in rivals if rivals[name] <= rmse]
        insignificant = [
            name
            for name, other in baselines.items()
            if not batch_means.is_significantly_smaller(errors, other, batches)
        ]
        interval = batch_means.compute_rmse_interval(errors, batches)
        return {
            "rmse": rmse,
            "interval": interval and [*interval],
            "bias": float(np.average(biases, weights=sizes)),
            "spread": compute_root_mean_square(spreads),
            "rivals": rivals,
            "beats_rivals": not unbeaten,
            "conclusion": _format_conclusion([*rivals], unbeaten, insignificant),
        }

    def _group_rows(self) -> None:
        series = np.hstack(self._series)
        grouped_count = series.shape[1] // _GROUP_SIZE * _GROUP_SIZE
        if grouped_count:
            self._groups.append(_summarize_groups(series[:, :grouped_count], _GROUP_SIZE))
        self._series = [series[:, grouped_count:].copy()]

    def _get_summary(self) -> tuple[Floats, Floats | None, Floats]:
        """The means, standard deviations and sizes of the groups, or of the single rows."""
        if not self._groups:
            series = np.hstack(self._series)
            return series, None, np.ones(series.shape[1])
        self._group_rows()
        (rest,), groups = self._series, self._groups
        sizes = [_GROUP_SIZE] * sum(group.shape[2] for group in groups)
        if rest.size:
            groups, sizes = (
                [*groups, _summarize_groups(rest, rest.shape[1])],
                [*sizes, rest.shape[1]],
            )
        means, deviations = np.concatenate(groups, axis=2)
        return means, deviations, np.array(sizes, float)


def _summarize_groups(series: Floats, size: int) -> Floats:
    """The mean and the standard deviation of each series in each group: (2, series, groups)."""
    groups = series.reshape(len(series), -1, size)
    unit = abs(groups).max(axis=2, keepdims=True)  # So that no square overflows or underflows.
    unit[unit == 0] = 1
    return np.array([groups.mean(axis=2), (groups / unit).std(axis=2) * unit[..., 0]])


def _format_conclusion(baselines: list[str], unbeaten: list[str], insignificant: list[str]) -> str:
    def join_names(names: list[str], conjunction: str = "and") -> str:
        return join_phrases(["the mean" if name == "mean" else name for name in names], conjunction)

    if unbeaten:
        beaten = [name for name in baselines if name not in unbeaten]
        rest = f" It beats only {join_names(beaten)}." * bool(beaten)
        return f"The model does not beat {join_names(unbeaten, 'or')}.{rest}"
    doubt = f", but its lead over {join_names(insignificant)} could be chance" * bool(insignificant)
    return f"The model beats {join_names(baselines)}{doubt}."
