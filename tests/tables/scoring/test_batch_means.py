import numpy as np
import pytest
from scipy.signal import lfilter

from valuecast.evaluation import compute_root_mean_square
from valuecast.tables.scoring import batch_means


def sample_errors(rng, row_count, correlation_length):
    """AR(1) errors of unit variance, like the discounted returns of white noise."""
    decay = 1 - 1 / correlation_length
    noise = rng.normal(size=row_count + 10 * correlation_length) * np.sqrt(1 - decay**2)
    return lfilter([1], [1, -decay], noise)[-row_count:]


def is_covered(errors, batches, truth=1.0):
    low, high = batch_means.compute_rmse_interval(errors, batches)
    return low <= truth <= high


@pytest.mark.parametrize(
    ("row_count", "correlation_length", "horizon"),
    [(500, 1, 1), (2000, 10, 10), (2000, 100, 100), (4000, 100, 5)],
)
def test_rmse_interval_has_nominal_coverage_on_stream(row_count, correlation_length, horizon):
    rng = np.random.default_rng(0)
    draws = (sample_errors(rng, row_count, correlation_length) for _ in range(400))
    coverage = [
        is_covered(errors, batch_means.assign_time_batches(errors, np.arange(row_count), horizon))
        for errors in draws
    ]
    assert 0.91 <= np.mean(coverage) <= 0.99


def test_rmse_interval_has_nominal_coverage_on_correlated_episodes():
    rng = np.random.default_rng(0)
    coverage = []
    for _ in range(400):
        episodes = np.repeat(np.arange(25), rng.integers(20, 60, 25))
        errors = 0.8 * rng.normal(size=25)[episodes] + 0.6 * rng.normal(size=len(episodes))
        coverage.append(is_covered(errors, batch_means.assign_episode_batches(episodes)))
    assert 0.9 <= np.mean(coverage) <= 0.99


def test_is_significantly_smaller_has_low_error_rates():
    rng, batches = np.random.default_rng(0), np.arange(2000) // 200
    pairs = [(sample_errors(rng, 2000, 20), sample_errors(rng, 2000, 20)) for _ in range(300)]
    assert np.mean([batch_means.is_significantly_smaller(a, b, batches) for a, b in pairs]) < 0.05
    assert (
        np.mean([batch_means.is_significantly_smaller(a, 2 * b, batches) for a, b in pairs]) > 0.95
    )


def test_rmse_interval_handles_degenerate_errors():
    assert batch_means.compute_rmse_interval(np.ones(1), np.zeros(1, int)) is None
    assert batch_means.compute_rmse_interval(np.zeros(4), np.arange(4)) == (0, 0)
    assert compute_root_mean_square(np.full(3, 1e200)) == pytest.approx(1e200)
