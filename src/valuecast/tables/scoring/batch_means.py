"""Confidence intervals for autocorrelated errors, by the method of batch means.

Returns overlap, so a thousand rows may hold only a dozen independent errors. The rows are split
into a few batches, long enough to be nearly independent, and Student's t is applied to their means.
"""

import numpy as np

from valuecast.evaluation import compute_root_mean_square
from valuecast.validation import Floats, Ints

CONFIDENCE = 0.95
_MIN_BATCH_COUNT, _MAX_BATCH_COUNT = 3, 12
_CORRELATION_LENGTHS_PER_BATCH = 6
_UPPER_MARGIN_FACTOR = 1.5
"""A sample that lacks the rare large errors underestimates both the RMSE and its variance, so the
upper margin is this many times the lower one."""


def assign_time_batches(errors: Floats, keys: Floats, min_correlation_length: float) -> Ints:
    """Each row's batch index. Batches follow the order of `keys`, and equal keys share a batch.

    `min_correlation_length` is the number of consecutive rows whose errors must be correlated.
    """
    correlation_length = max(min_correlation_length, _estimate_correlation_length(errors))
    batch_count = len(errors) // (_CORRELATION_LENGTHS_PER_BATCH * correlation_length)
    return _assign_batches(keys, int(np.clip(batch_count, _MIN_BATCH_COUNT, _MAX_BATCH_COUNT)))


def assign_episode_batches(episodes: Ints) -> Ints:
    """As `assign_time_batches`, for independent episodes."""
    return _assign_batches(np.unique(episodes, return_inverse=True)[1], 2 * _MAX_BATCH_COUNT)


def compute_rmse_interval(errors: Floats, batches: Ints) -> tuple[float, float] | None:
    """The interval is computed on a logarithmic scale. None if there is only one batch."""
    if not batches.any():
        return None
    rmse = compute_root_mean_square(errors)
    factor = np.exp(_compute_margin((errors / (rmse or 1)) ** 2, batches) / 2)
    return float(rmse / factor), float(rmse * factor**_UPPER_MARGIN_FACTOR)


def is_significantly_smaller(errors: Floats, baseline_errors: Floats, batches: Ints) -> bool:
    """A paired test of whether `errors` have a smaller mean square than `baseline_errors`."""
    scale = compute_root_mean_square(baseline_errors) or 1
    differences = (baseline_errors / scale) ** 2 - (errors / scale) ** 2
    return bool(batches.any() and differences.mean() > _compute_margin(differences, batches))


def _assign_batches(keys: Floats | Ints, batch_count: int) -> Ints:
    quantile_bins = np.sort(keys).searchsorted(keys) * batch_count // len(keys)
    return np.unique(quantile_bins, return_inverse=True)[1]


def _compute_margin(terms: Floats, batches: Ints) -> float:
    """The half-width of the confidence interval for the mean of `terms`."""
    from scipy.special import stdtrit  # Slow to import, and `predict` does not need it.

    sums = np.bincount(batches, terms - terms.mean())
    batch_count = len(sums)
    standard_error = np.sqrt(sums @ sums * batch_count / (batch_count - 1)) / len(terms)
    return float(stdtrit(batch_count - 1, (1 + CONFIDENCE) / 2) * standard_error)


def _estimate_correlation_length(errors: Floats) -> float:
    """The sum of the autocorrelations, up to the first that is not positive."""
    centered = (errors - errors.mean()) / (np.ptp(errors) or 1)
    fft_size = 2 ** len(errors).bit_length() * 2
    covariances = np.fft.irfft(abs(np.fft.rfft(centered, fft_size)) ** 2)[: len(errors)]
    positive_prefix = covariances[np.logical_and.accumulate(covariances > 0)]
    return float(positive_prefix.sum() / (covariances[0] or 1))
