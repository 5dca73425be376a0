"""Simulated logs whose rows are not one step apart, with the options that fit them."""

import numpy as np
import polars as pl

START = np.datetime64("2024-01-01", "us")
DAY, HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
KEYS = {"episode": "unit", "time": "time"}
PLANT = KEYS | {"signal": "heat", "horizon": "6h"}
FLEET = KEYS | {"time_to_end": True, "terminated": "failed"}
PURCHASES = KEYS | {"reward": "amount", "ends": "cut", "horizon": "30d"}
VISITS = KEYS | {"time_to_end": True, "stop": "stop", "terminated": "died"}
HEATER = {"time": "time", "signal": "watts", "horizon": "6h"}


def simulate_plant(seed=0, row_count=240):
    """Two machines, hourly, with a daily cycle."""
    rng, hours = np.random.default_rng(seed), np.tile(np.arange(row_count), 2)
    load = np.sin(hours * np.pi / 12) + rng.normal(0, 0.2, len(hours))
    heat = 50 + 5 * np.roll(load, 2) + rng.normal(0, 0.3, len(hours))
    units = np.repeat(["a", "b"], row_count)
    return pl.DataFrame({"unit": units, "time": START + hours * HOUR, "load": load, "heat": heat})


def simulate_fleet(seed=0, unit_count=16):
    """Daily rows of units that fail after 60 to 80 days. Wear shows only late."""
    rng = np.random.default_rng(seed)
    lives = rng.integers(60, 81, unit_count)
    ages, life = np.concatenate([*map(np.arange, lives)]), np.repeat(lives, lives)
    units = np.repeat(np.arange(unit_count), lives)
    wear = (ages / life) ** 6 + rng.normal(0, 0.1, len(ages))
    times = START + (ages + units) * DAY
    return pl.DataFrame({"unit": units, "time": times, "wear": wear, "failed": ages == life - 1})


def simulate_purchases(seed=0, lapse_probability=0.0, unit_count=60):
    """Each purchase is 10. Plan "a" buys every 5 days on average, and plan "b" every 20."""
    rng, units = np.random.default_rng(seed), []
    for unit in range(unit_count):
        days = np.cumsum(rng.geometric(1 / (5, 20)[unit % 2], 200))
        days = days[: rng.geometric(lapse_probability or 1e-9)]
        times = START + days[days < 400] * DAY
        units.append({"unit": unit, "time": times, "plan": "ab"[unit % 2], "amount": 10.0})
    return pl.concat(map(pl.DataFrame, units))


def simulate_visits(seed=0, unit_count=80):
    """Severe cases live about 100 days and visit often, and mild ones 300. A fifth are censored."""
    rng, units = np.random.default_rng(seed), []
    for unit in range(unit_count):
        is_severe, has_died = unit % 2, unit % 5 > 0
        stop = int((300, 100)[is_severe] * rng.uniform(0.8, 1.2) * (1 if has_died else 0.5))
        days = np.append(0, np.cumsum(rng.integers(4, 12, 30) * (6, 1)[is_severe]))
        days = days[days < stop]
        times = {
            "time": START + (unit + days) * DAY,
            "stop": START + (unit + stop + 0 * days) * DAY,
        }
        marker = 3 * is_severe + rng.normal(0, 0.3, len(days))
        outcome = {"died": has_died, "status": "dead" if has_died else "alive"}
        units.append({"unit": unit, **times, "marker": marker, **outcome})
    return pl.concat(map(pl.DataFrame, units))


def simulate_heater(seed=0, minutes_on=10):
    """It draws about 2,000 W for the first minutes of each hour, and logs only changes."""
    rng, minutes = np.random.default_rng(seed), np.arange(60 * 24 * 8)
    watts = (minutes % 60 < minutes_on) * (2000.0 + rng.integers(-30, 31, len(minutes)))
    log = pl.DataFrame({"time": START + minutes.astype("m8[m]"), "watts": watts})
    return log.filter(pl.col("watts").diff().fill_null(1) != 0)


def drop_rows(log, seed=0):
    """A tenth of the rows and one long outage, but no episode's first or last row."""
    rng, index = np.random.default_rng(seed), pl.int_range(pl.len()).over("unit")
    is_dropped = pl.Series(rng.random(len(log)) < 0.1) | index.is_between(20, 34)
    return log.select(is_dropped & (index > 0) & (index < pl.len().over("unit") - 1)).to_series()
