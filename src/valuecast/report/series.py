"""The scored rows in the report's unit, grouped as episodes or as one stream."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from valuecast.report.axes import Axis, Tick, create_time_axis
from valuecast.report.findings import ScoredRows
from valuecast.report.formatting import abbreviate_text, format_column_name, format_range
from valuecast.report.groups import RowGroups
from valuecast.validation import Floats, Ints

_MIN_MEAN_EPISODE_ROWS = 3
"""Episodes that are shorter than this on average are charted as one stream."""
_MAX_LABEL_LENGTH = 15


@dataclass(frozen=True)
class ScoredSeries:
    values: Floats
    returns: Floats
    errors: Floats
    persistence_errors: Floats | None
    times: Floats
    """Ascending within each episode."""
    is_dated: bool
    time_name: str
    episodes: RowGroups
    """A stream is a single group."""
    episode_indices: Ints
    episode_labels: Sequence[str]

    @classmethod
    def from_rows(cls, rows: ScoredRows, scale: float) -> Self:
        row_count = len(rows.values)
        episode_indices = np.zeros(row_count, np.int64) if rows.episodes is None else rows.episodes
        episodes = RowGroups.from_runs(episode_indices)
        if row_count < _MIN_MEAN_EPISODE_ROWS * len(episodes):
            episodes = RowGroups(np.array([0]), np.array([row_count]))
        times, is_dated = rows.times.astype(float), rows.dated
        time_name = format_column_name(rows.time_name)
        if not np.isin(1 + np.flatnonzero(np.diff(times) < 0), episodes.starts).all():
            times, is_dated, time_name = np.arange(1.0, row_count + 1), False, "scored row"
        values, returns = scale * rows.values, scale * rows.returns
        persistence_errors = (
            None if rows.persistence is None else _compute_errors(scale * rows.persistence, returns)
        )
        return cls(
            values,
            returns,
            _compute_errors(values, returns),
            persistence_errors,
            times,
            is_dated,
            time_name,
            episodes,
            episode_indices,
            rows.episode_labels,
        )

    @property
    def is_episodic(self) -> bool:
        return len(self.episodes) > 1

    def get_episode_label(self, row: int) -> str:
        return str(self.episode_labels[self.episode_indices[row]])

    def create_episode_tick(self, position: float, row: int) -> Tick:
        return Tick(position, abbreviate_text(self.get_episode_label(row), _MAX_LABEL_LENGTH))

    def format_period(self, rows: slice) -> str:
        times = self.times[rows]
        span = format_range(times[0], times[-1], self.is_dated)
        prefix = "" if self.is_dated else f"{abbreviate_text(self.time_name, _MAX_LABEL_LENGTH)} "
        return prefix + span

    def create_axis(self, rows: slice = slice(None)) -> Axis:
        times = self.times[rows]
        return create_time_axis(times[0], times[-1], self.is_dated, self.time_name)


def _compute_errors(values: Floats, returns: Floats) -> Floats:
    """Rounding errors are set to 0: they would dominate the charts of a constant signal."""
    errors = values - returns
    return np.where(np.abs(errors) < 1e-12 * np.abs(returns), 0.0, errors)
