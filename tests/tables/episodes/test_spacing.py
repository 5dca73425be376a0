import numpy as np
import pandas as pd
import polars as pl
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import read_raw_table
from tests.tables.timed_logs import (
    PLANT,
    simulate_heater,
    simulate_plant,
    simulate_purchases,
    simulate_visits,
)
from valuecast.tables.episodes.assembly import build_table
from valuecast.tables.episodes.options import EpisodeOptions

RNG = np.random.default_rng(0)
HOURS = pd.date_range("2024", periods=2000, freq="h")
DAYS = pd.date_range("2024", periods=600, freq="D")
MINUTES = pd.date_range("2024", periods=20_000, freq="min")
TIMES = {
    ("regular", "1h"): [
        HOURS,
        HOURS.delete(range(500, 900)),
        HOURS[RNG.random(2000) > 0.3],
        HOURS[:200][RNG.random(200) > 0.3],
        HOURS.tz_localize("UTC").tz_convert("Europe/Paris").tz_localize(None),
    ],
    ("regular", "1d"): [DAYS[RNG.random(600) > 0.25]],
    ("regular", "1mo"): [
        pd.date_range("2001", periods=60, freq=f).delete(9) for f in ("MS", "BME")
    ],
    ("regular", "3mo"): [pd.date_range("2001", periods=60, freq="QS")],
    ("regular", "1y"): [pd.date_range("1950", periods=60, freq="YS")],
    ("regular", "30d"): [pd.date_range("2001", periods=60, freq="30D")],
    ("scheduled", "1h"): [
        pd.date_range("2024", periods=300, freq="bh"),
        HOURS[HOURS.day_of_week < 5],
    ],
    ("scheduled", "1d"): [
        DAYS[(DAYS.day_of_week < 5) & (RNG.random(600) > 0.03)],
        DAYS[DAYS.day_of_week < 6],
    ],
    ("scheduled", "1m"): [MINUTES[MINUTES.indexer_between_time("9:30", "16:00")]],
    ("irregular", "5d"): [DAYS[0] + pd.to_timedelta(np.cumsum(np.resize([2, 5, 9], 60)), "D")],
}


def measure_spacing(log, **options):
    table = build_table([read_raw_table(log)], EpisodeOptions(time=("time",), **options))
    return table.time_base.spacing, table.time_base.format_steps(1)


@pytest.mark.parametrize(("expected", "times"), [(k, t) for k in TIMES for t in TIMES[k]])
def test_build_table_detects_spacing_and_step(expected, times):
    readings = np.random.default_rng(0).normal(size=len(times)).round(1)
    assert measure_spacing(pd.DataFrame({"time": times, "x": readings})) == expected


def test_build_table_takes_outage_of_whole_fleet_as_regular():
    log = simulate_plant().filter(~pl.int_range(pl.len()).over("unit").is_between(20, 50))
    assert measure_spacing(log, episode=("unit",)) == ("regular", "1h")


def test_build_table_takes_changes_between_heartbeats_as_irregular():
    times = np.sort(np.r_[0:15_000:15, 7:15_000:300])
    assert measure_spacing({"time": times}) == ("irregular", "15")


def test_build_table_takes_frequent_transactions_as_irregular():
    units, days = np.nonzero(np.random.default_rng(0).random((20, 100)) < 0.7)
    log = pl.DataFrame({"unit": units, "time": days, "amount": 10, "plan": units % 2})
    options = {"episode": ("unit",), "ends": "cut"}
    assert measure_spacing(log, **options)[0] == "regular"
    assert measure_spacing(log, reward="amount", **options)[0] == "irregular"


@pytest.mark.parametrize("last_days", [np.full(30, 700), np.linspace(100, 700, 30)])
def test_build_table_takes_subscriptions_as_irregular(last_days):
    """A few pay monthly and the others weekly; or all pay weekly, and most cancel."""
    steps = np.where(np.arange(30) < 3, 28, 7) if last_days[0] == 700 else np.full(30, 7)
    days = [
        np.arange(0, last, step).astype("M8[D]")
        for last, step in zip(last_days.astype(int), steps, strict=True)
    ]
    log = pl.concat(
        pl.DataFrame({"unit": k, "time": d, "amount": 9, "plan": k % 2}) for k, d in enumerate(days)
    )
    assert measure_spacing(log, episode=("unit",), ends="cut", reward="amount")[0] == "irregular"


def test_build_table_takes_jittered_times_as_regular():
    times = np.arange(500) + np.random.default_rng(0).uniform(-0.15, 0.15, 500)
    assert measure_spacing({"time": times})[0] == "regular"


@pytest.mark.parametrize("minutes_on", [10, 50])
def test_build_table_takes_report_on_change_as_irregular(minutes_on):
    assert measure_spacing(simulate_heater(minutes_on=minutes_on)) == ("irregular", "1m")


def test_build_table_takes_episodes_with_different_steps_as_irregular():
    times = np.r_[0:700:7, 0:700:28]
    exact = pd.DataFrame({"time": times, "unit": np.repeat([0, 1], [100, 25])})
    for log in (exact, simulate_purchases(), simulate_visits()):
        assert measure_spacing(log, episode=("unit",))[0] == "irregular"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"spacing": "weekly"}, "spacing.invalid"),
        ({"max_gap": "soon"}, "max_gap.invalid"),
        ({"max_gap": 0}, "max_gap.invalid"),
        ({"max_gap": "5m"}, "max_gap.below_step"),
        ({"time": "load", "horizon": 5, "max_gap": "5h"}, "max_gap.needs_time"),
        ({"time": None, "ignore": "time", "max_gap": "5h"}, "time.required"),
        ({"stop": "time", "spacing": "regular"}, "stop.needs_irregular"),
        ({"stop": "time", "episode": None}, "stop.needs_episode"),
    ],
)
def test_fit_table_rejects_invalid_time_option(options, code):
    with raises_code(vc.SettingError, code):
        vc.fit_table(simulate_plant(), **PLANT | options)
