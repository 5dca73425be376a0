import numpy as np
import pytest

from tests.automatic.logs import (
    create_examples_log,
    create_fleet_log,
    create_signal_log,
    sample_ar1,
)
from tests.errors import raises_code
from valuecast.automatic import Log, compute_holdout_mask, fit_automatic, fit_ridge
from valuecast.errors import DataError
from valuecast.evaluation import score_prediction
from valuecast.trajectories import Trajectories


def compute_holdout_rmse(log, gamma, fit=fit_automatic):
    rows = compute_holdout_mask(log)
    values = fit(log.select(~rows), gamma).predict(log)
    return score_prediction(values[rows], log.select(rows).data, gamma).rmse


def test_fit_automatic_approximates_values_of_linear_process():
    signal = sample_ar1(np.random.default_rng(0), 6000, autocorrelation=0.9)
    log = create_signal_log(signal)
    true_values = signal * 0.9 / (1 - 0.8 * 0.9)
    assert (fit_automatic(log, 0.8).predict(log) - true_values).std() < 0.25 * true_values.std()


def test_fit_automatic_extrapolates_signal_beyond_training_range():
    signal = np.cumsum(np.random.default_rng(0).normal(size=3000)) + 1e6
    model = fit_automatic(create_signal_log(signal), 0.9)
    value_shift = model.predict(create_signal_log(signal + 500)) - model.predict(
        create_signal_log(signal)
    )
    np.testing.assert_allclose(value_shift, 5000, rtol=0.1)


def test_fit_automatic_bounds_response_to_spike_in_uncorrelated_signal():
    signal = np.random.default_rng(0).exponential(size=500)
    model = fit_automatic(create_signal_log(signal), 0.5)
    assert abs(model.predict(create_signal_log(np.append(signal, [1e6, 0, 0])))).max() < 10


def test_fit_automatic_pools_yearly_season_over_short_episodes():
    rng, weeks = np.random.default_rng(0), np.arange(1200) // 40 * 7 + np.arange(1200) % 40
    season = np.sin(2 * np.pi * (weeks[:, None] + np.arange(50)) / 52.18)
    signal, clock = season[:, 0] + rng.normal(size=1200), weeks * 7 * 86400.0
    log = create_signal_log(signal, range(39, 1200, 40), clock=clock)
    true_values = season[:, 1:] @ 0.7 ** np.arange(49)
    assert (fit_automatic(log, 0.7).predict(log) - true_values).std() < 0.25 * true_values.std()


def test_fit_automatic_measures_wear_from_each_units_first_readings():
    rng, lives = np.random.default_rng(0), np.resize([40, 45, 50, 55, 60], 30)
    wear = [np.cumsum(rng.gamma(0.5, size=life)) for life in lives]
    sensors = np.concatenate([part / part[-1] + 5 * rng.normal() for part in wear])
    rewards = np.concatenate([np.diff(part / part[-1], append=1) for part in wear])
    log = Log(Trajectories(sensors, rewards, rewards == 0))
    assert compute_holdout_rmse(log, 1.0) < 0.85 * compute_holdout_rmse(log, 1.0, fit_ridge)


def test_fit_automatic_beats_ridge_on_threshold_within_category():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(5, size=2000), rng.normal(size=2000)
    targets = (codes == 2) * (x > 0.3) + 0.02 * rng.normal(size=2000)
    log = create_examples_log(np.column_stack([codes, x]), targets, categorical=[0])
    assert compute_holdout_rmse(log, 1.0) < 0.3 * compute_holdout_rmse(log, 1.0, fit_ridge)


def test_fit_automatic_detects_period_without_clock():
    rng = np.random.default_rng(0)
    log = create_signal_log(np.resize(rng.normal(size=29), 2500) + 0.1 * rng.normal(size=2500))
    assert (
        compute_holdout_rmse(log, 0.5) < 0.16
    )  # The noise alone gives 0.115, and the mean about 1.1.


def test_fit_automatic_selects_informative_column_among_hundreds():
    states = np.random.default_rng(0).normal(size=(800, 300))
    assert compute_holdout_rmse(create_examples_log(states, abs(states[:, 277])), 1.0) < 0.2


def test_fit_automatic_excludes_long_imputed_gaps():
    signal = np.random.default_rng(0).normal(size=3000)
    filled = np.arange(3000) % 500 >= 400
    log = create_signal_log(np.where(filled, 3.0, signal), filled=filled)
    values = fit_automatic(log, 0.5).predict(log)
    assert abs(values[filled].mean()) < 2  # Training on the imputed rows would give 6.


def test_fit_automatic_keeps_time_to_end_nonnegative():
    model = fit_automatic(create_fleet_log(30, seed=0), 1.0)
    assert model.predict(create_examples_log([[9.0, 500.0]], [0])) >= 0


def test_fit_automatic_learns_from_concurrent_two_row_episodes():
    rng = np.random.default_rng(0)
    first = rng.normal(size=500)
    signal = np.column_stack([first, 0.5 * first + 0.1 * rng.normal(size=500)]).ravel()
    log = create_signal_log(signal, range(1, 1000, 2), clock=np.arange(1000) % 2)
    assert (fit_automatic(log, 0.0).predict(log)[::2] - 0.5 * first).std() < 0.15


@pytest.mark.parametrize("seed", range(6))
def test_fit_automatic_keeps_reward_scale_on_random_small_logs(seed):
    rng = np.random.default_rng(seed)
    row_count, width = rng.integers(4, 60), rng.integers(1, 5)
    states = rng.integers(3, size=(row_count, width)) * 10.0 ** rng.integers(-9, 9, width)
    ends = rng.choice(3, row_count, p=rng.dirichlet([3, 1, 1]))
    ends[rng.integers(row_count)] = 1
    log = Log(
        Trajectories(states, rng.random(row_count), ends),
        categorical=np.flatnonzero(rng.random(width) < 0.3),
        clock=np.cumsum(rng.choice([0, 3600, 86400], row_count)) if seed % 2 else None,
        filled=rng.random(row_count) < rng.choice([0, 0.3, 1]),
    )
    values = fit_automatic(log, rng.choice([0, 0.9, 1])).predict(log)
    assert 0 <= values.min() <= values.max() < 2 * row_count


@pytest.mark.parametrize("fit", [fit_automatic, fit_ridge])
class TestDegenerateLogs:
    @pytest.mark.parametrize("row_count", [2, 3, 20])
    def test_short_log_predicts_near_mean(self, fit, row_count):
        log = create_signal_log(
            10 + np.random.default_rng(row_count).normal(size=(row_count, 3)),
            clock=np.arange(row_count),
        )
        np.testing.assert_allclose(
            fit(log, 0.9).predict(log), 100, atol=60 if row_count < 20 else 40
        )

    @pytest.mark.parametrize("gamma", [0.0, 0.99])
    def test_constant_signal_has_exact_value(self, fit, gamma):
        log = create_signal_log(np.full(200, 7.0))
        np.testing.assert_allclose(fit(log, gamma).predict(log), 7 / (1 - gamma), rtol=1e-6)

    def test_log_without_inputs_predicts_mean(self, fit):
        log = create_examples_log(np.zeros(100), np.resize([1.0, 3.0], 100))
        np.testing.assert_allclose(fit(log, 0.9).predict(log), 2, rtol=0.01)

    def test_single_terminated_episode_is_fitted(self, fit):
        rows = np.arange(100)
        log = Log(Trajectories(rows, np.ones(100), rows == 99))
        np.testing.assert_allclose(fit(log, 1.0).predict(log), 100 - rows, atol=25)

    def test_infinite_return_is_rejected(self, fit):
        with raises_code(DataError, "return.unbounded"):
            fit(create_signal_log(np.arange(9.0)), 1.0)

    def test_log_without_transitions_is_rejected(self, fit):
        with raises_code(DataError, "data.no_transitions"):
            fit(create_signal_log(np.arange(9.0), range(9)), 0.9)
