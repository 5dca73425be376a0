import numpy as np
import pytest

from tests.automatic.logs import create_fleet_log
from valuecast.automatic import Log, fit_automatic
from valuecast.automatic.selection.cross_validation import CrossValidationCache
from valuecast.evaluation import score_prediction
from valuecast.trajectories import End, Trajectories
from valuecast.trajectories.numbering import compute_episode_indices


def test_fit_automatic_learns_from_mostly_censored_episodes():
    censored, test_log = create_fleet_log(200, seed=0, max_length=22), create_fleet_log(100, seed=1)
    assert censored.data.n_terminated < 60
    result = score_prediction(fit_automatic(censored, 1.0).predict(test_log), test_log.data, 1.0)
    assert result.rmse < 0.5 * result.spread


@pytest.mark.parametrize("gamma", [1.0, 0.999])
@pytest.mark.parametrize("power", [1, 3])
def test_fit_automatic_has_low_bias_with_fixed_censoring_age(gamma, power):
    """Wear starts at 0, so that a count of the rows explains every failure that is max_length."""

    def simulate_fleet(seed, max_length=1000):
        rng, states, ends = np.random.default_rng(seed), [], []
        for _ in range(80):
            wear = np.cumsum(rng.gamma(2, rng.uniform(0.005, 0.015), 300))
            life = np.count_nonzero(wear < 1)
            length = min(life, max_length)
            states.append(
                np.c_[wear[:length] ** power + 0.05 * rng.normal(size=length), np.arange(length)]
            )
            ends += [End.NONE] * (length - 1) + [End.TERMINATED if length == life else End.CUT_OFF]
        return Log(Trajectories(np.vstack(states), np.ones(len(ends)), ends))

    censored, test_log = simulate_fleet(0, max_length=40), simulate_fleet(1)
    assert censored.data.n_terminated < 25
    result = score_prediction(
        fit_automatic(censored, gamma).predict(test_log), test_log.data, gamma
    )
    assert abs(result.bias) < 0.3 * result.spread
    assert result.rmse < 0.8 * result.spread


def test_fit_automatic_learns_mostly_truncated_mountain_car():
    """The state oscillates, so the time to reach the goal is far from linear in it."""

    def simulate_cars(seed, max_length=1000):
        rng, states, ends = np.random.default_rng(seed), [], []
        for _ in range(60):
            x, v, length = rng.uniform(-0.6, -0.4), 0.0, 0
            while x < 0.5 and length < max_length:
                states.append((x, v))
                force = np.copysign(1, v) if rng.random() > 0.3 else rng.integers(-1, 2)
                v += 0.001 * force - 0.0025 * np.cos(3 * x)
                x, v, length = max(x + v, -1.2), v * (x + v > -1.2), length + 1
            ends += [End.NONE] * (length - 1) + [End.TERMINATED if x >= 0.5 else End.CUT_OFF]
        return Log(Trajectories(states, np.ones(len(ends)), ends))

    censored, test_log = simulate_cars(0, max_length=140), simulate_cars(1)
    assert censored.data.n_terminated < 20
    result = score_prediction(fit_automatic(censored, 1.0).predict(test_log), test_log.data, 1.0)
    assert result.rmse < 0.5 * result.spread


@pytest.mark.parametrize(("is_limit", "expected_limit"), [(True, 12), (False, np.inf)])
def test_completions_respect_time_limit_only_if_all_episodes_stop_at_it(is_limit, expected_limit):
    rng = np.random.default_rng(0)
    lives, follow_ups = rng.geometric(0.08, 150), rng.integers(2, 30, 150) if is_limit else 12
    lives = np.minimum(lives, 12) if is_limit else lives
    last_rows = np.cumsum(np.minimum(lives, follow_ups)) - 1
    ends = np.zeros(last_rows[-1] + 1)
    ends[last_rows] = np.where(lives <= follow_ups, End.TERMINATED, End.CUT_OFF)
    log = Log(Trajectories(rng.normal(size=len(ends)), np.ones(len(ends)), ends))
    cache = CrossValidationCache(log, 1.0, [0.9])
    totals = np.bincount(compute_episode_indices(ends), cache.data.rewards)
    assert cache.censoring_estimator.max_total == expected_limit
    assert (totals.max() == pytest.approx(12)) == is_limit
