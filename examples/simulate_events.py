"""Simulate purchases.csv and visits.csv, two logs whose rows come at irregular times."""

from pathlib import Path

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
START = np.datetime64("2019-01-01")


def simulate_customer(number):
    """Purchases come at the customer's own rate, and each is the last with probability 0.1."""
    plan = rng.choice(["basic", "plus"])
    mean_interval = rng.lognormal(np.log(45 if plan == "basic" else 15), 0.4)
    intervals = np.append(rng.uniform(0, 300), rng.exponential(mean_interval, rng.geometric(0.1)))
    days = np.cumsum(intervals).astype(int)
    days = days[days < 730]
    amounts = rng.gamma(4, 8, len(days)).round(2)
    dates = START + days.astype("m8[D]")
    return {"customer": f"C{number:03}", "date": dates, "plan": plan, "amount": amounts}


def simulate_patient(number):
    """A disease progresses until death. Visits are closer together when it is advanced."""
    life, follow_up = rng.lognormal(np.log(900), 0.5), rng.uniform(400, 2500)
    last_day, days = int(min(life, follow_up)), [0]
    while (day := days[-1] + int(rng.uniform(0.5, 1.5) * (30 + (life - days[-1]) / 10))) < last_day:
        days.append(day)
    days, first_date = np.array(days), START + np.timedelta64(rng.integers(0, 365), "D")
    marker = 1 + 8 * np.exp((days - life) / 700) * rng.lognormal(0, 0.1, len(days))
    return {
        "patient": f"P{number:03}",
        "date": first_date + days.astype("m8[D]"),
        "marker": marker.round(2),
        "last_seen": (first_date + np.timedelta64(last_day, "D")).item(),
        "died": int(life <= follow_up),
    }


for name, simulate, count in (
    ("purchases", simulate_customer, 400),
    ("visits", simulate_patient, 200),
):
    log = pl.concat(pl.DataFrame(simulate(number)) for number in range(1, count + 1))
    log.write_csv(Path(__file__).with_name(f"{name}.csv"))
