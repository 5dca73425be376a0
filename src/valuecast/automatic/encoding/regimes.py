"""Operating regimes that switch from row to row, and would drown the trends of the sensors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.automatic.encoding.scaling import MAX_TREND_LEVEL_COUNT, InputScaler
from valuecast.automatic.log import Log, sample_rows
from valuecast.errors import SettingError
from valuecast.features.arguments import as_counts
from valuecast.settings import Settings
from valuecast.trajectories import End
from valuecast.validation import Floats, Ints, as_finite

_MAX_REGIME_COUNT, _MIN_ROWS_PER_REGIME, _MIN_LEVEL_COUNT = 12, 50, 3
_SAMPLE_SIZE, _ITERATION_COUNT = 3000, 4
_MAX_CHANGE_RATIO = 0.1
"""The fraction of a typical level's squared change between rows that regimes may leave."""
_DEVIATIONS_PER_UNIT, _MAX_MAGNITUDE = 5, 1.5
"""These give a standardized level about the range of any other."""


@dataclass(eq=False, repr=False)
class Regimes(Settings):
    """Assigns each row to the nearest centroid, and standardizes its levels within that regime.

    Args:
        level_indices: the m levels that depend on the regime.
        centroids: (regimes, m), their means.
        scales: (regimes, m), the divisors of their differences from the centroid.
    """

    level_indices: ArrayLike
    centroids: ArrayLike
    scales: ArrayLike

    def __post_init__(self) -> None:
        self.columns = as_counts(self.level_indices, "level_indices", least=0)
        centroids = as_finite(self.centroids, "centroids", SettingError).copy()
        scales = as_finite(self.scales, "scales", SettingError).copy()
        if not (
            centroids.ndim == 2
            and centroids.shape == scales.shape == (len(centroids), *self.columns.shape)
            and scales.size
            and scales.min() > 0
        ):
            raise SettingError(
                t"centroids (shape {centroids.shape}) and scales (shape {scales.shape}) need a "
                t"column for each entry of level_indices, and scales must be above 0.",
                code="regimes.invalid",
            )
        self._centroids, self._scales, self.count = centroids, scales, len(centroids)

    @classmethod
    def from_log(cls, log: Log, scaler: InputScaler) -> Self | None:
        """None unless a few clusters explain nearly all change between rows in most numeric levels.

        Clusters of a slow process, such as wear, only add jumps, so they never pass that test.
        """
        rows = np.flatnonzero(log.data.ends[:-1] == End.NONE)
        rows = rows[sample_rows(len(rows), _SAMPLE_SIZE)]
        max_count = min(_MAX_REGIME_COUNT, len(rows) // _MIN_ROWS_PER_REGIME)
        levels, next_levels = (scaler.compute_levels(log.data.states[rows + k]) for k in (0, 1))
        changes = ((next_levels - levels) ** 2).sum(axis=0)
        is_eligible = (scaler.scales > 0) & (scaler.columns != log.signal) & (changes > 0)
        columns = np.flatnonzero(is_eligible[:MAX_TREND_LEVEL_COUNT])
        if max_count < 2 or len(columns) < _MIN_LEVEL_COUNT:
            return None
        levels, next_levels, changes = levels[:, columns], next_levels[:, columns], changes[columns]
        # A level that moves slowly, such as a counter, must not decide the clusters.
        weights = np.minimum(changes / (2 * len(rows) * levels.var(axis=0) + 1e-12), 1)

        best_score, best = _MAX_CHANGE_RATIO, None
        for centroids in _generate_centroids(levels * weights, max_count):
            labels, next_labels = (
                _find_nearest(part * weights, centroids) for part in (levels, next_levels)
            )
            means = _average_groups(levels, labels, len(centroids))
            residuals = levels - means[labels]
            ratios = ((next_levels - means[next_labels] - residuals) ** 2).sum(axis=0) / changes
            # A further regime must halve the score, or it may be splitting on something slow.
            if (score := np.median(ratios)) < best_score:
                best_score, best = score / 2, (labels, means, residuals, ratios)
            elif best:
                break
        if not best:
            return None
        labels, means, residuals, ratios = best
        variances = _average_groups(residuals**2, labels, len(means))
        variances += 0.01 * variances.mean(axis=0) + 1e-12
        is_dependent, is_used = ratios < 0.5, np.bincount(labels, minlength=len(means)) > 0
        selection, scales = np.ix_(is_used, is_dependent), _DEVIATIONS_PER_UNIT * np.sqrt(variances)
        return cls(columns[is_dependent], means[selection], scales[selection])

    def fill_columns(self, table: Floats, output_start: int) -> None:
        """Standardize the levels in place, and write an indicator of each regime."""
        levels = table[:, self.columns]
        labels = _find_nearest(levels, self._centroids)
        standardized = (levels - self._centroids[labels]) / self._scales[labels]
        table[:, self.columns] = standardized.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        table[:, output_start : output_start + self.count] = np.eye(self.count)[labels]


def _generate_centroids(points: Floats, max_count: int) -> Iterator[Floats]:
    """k-means for k = 2, 3, ... Each begins by splitting the widest cluster of the last."""
    centroids, labels = points.mean(axis=0)[None], np.zeros(len(points), np.int64)
    for count in range(2, max_count + 1):
        residuals = points - centroids[labels]
        # The spread along one axis tells two merged clusters from one large, noisy cluster.
        clusters = (residuals[labels == label] for label in range(count - 1))
        variances, axes = np.linalg.eigh([cluster.T @ cluster for cluster in clusters])
        widest = variances[:, -1].argmax()
        offset = 1e-3 * axes[widest, :, -1]
        centroids = np.vstack([centroids, centroids[widest] + offset])
        centroids[widest] -= offset
        for _ in range(_ITERATION_COUNT):
            labels = _find_nearest(points, centroids)
            centroids = _average_groups(points, labels, count)
        yield centroids


def _find_nearest(points: Floats, centroids: Floats) -> Ints:
    return np.asarray(((centroids**2).sum(axis=1) - 2 * points @ centroids.T).argmin(axis=1))


def _average_groups(values: Floats, labels: Ints, count: int) -> Floats:
    """(count, columns). An empty group gives zeros."""
    membership = np.eye(count)[labels].T
    return np.asarray(membership @ values / np.maximum(membership.sum(axis=1), 1)[:, None])
