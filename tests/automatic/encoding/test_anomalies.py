import numpy as np

from valuecast.automatic.encoding.anomalies import ANOMALY_MEMORY_SIZE, fill_anomalies


def test_fill_anomalies_matches_weighted_averages_of_observed_rows():
    rng, origin, decay = np.random.default_rng(0), -4.0, 0.8
    signal, profile, upcoming, baselines = rng.normal(size=(4, 40))
    is_last, is_missing = np.arange(40) == 19, np.arange(40) % 5 == 3
    times = np.tile(np.cumsum(rng.integers(1, 4, 20)), 2).astype(float)
    table = np.column_stack([signal, profile, upcoming, np.empty((40, 2))])
    state = np.array([decay]), np.zeros((1, ANOMALY_MEMORY_SIZE))
    fill_anomalies(table, 1, is_last, is_missing, times, baselines, origin, *state)
    for t in range(40):
        rows = [row for row in range(t - t % 20, t + 1) if not is_missing[row]]
        mean_signal, mean_profile = np.average(
            [signal[rows] - origin, profile[rows] - origin], 1, decay ** (times[t] - times[rows])
        )
        mean_anomaly = mean_signal - mean_profile
        expected = (
            mean_anomaly if is_missing[t] else signal[t] - profile[t],
            upcoming[t] - baselines[t],
            mean_anomaly,
            (upcoming[t] - origin) * mean_anomaly / (mean_signal + mean_profile),
        )
        np.testing.assert_allclose(table[t, 1:], expected, rtol=1e-5)
