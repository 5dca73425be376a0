"""Simulate pumps.csv and pumps_later.csv, the logs that the engineer's guide learns from.

A pump wears faster under load, and fails when its wear reaches 1. Its casing warms slowly with load
and wear. There is a row every six hours, and a pump that is still running has no `failed` row.
"""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)


def simulate_pump(pump, start, max_rows):
    wear, load, heat, wear_rate = 0.0, 60.0, 50.0, rng.uniform(0.006, 0.014)
    for step in range(max_rows):
        time = start + step * timedelta(hours=6)
        shift = "day" if 6 <= time.hour < 18 else "night"
        load += 0.15 * (60 - load) + rng.normal(0, 5)
        wear += wear_rate * (load / 60) ** 2
        heat += 0.3 * (25 + 0.4 * load + 15 * wear + 4 * (shift == "day") - heat)
        vibration = "" if rng.random() < 0.01 else f"{1 + 4 * wear**3 + rng.normal(0, 0.2):.2f}"
        temperature = f"{heat + rng.normal(0, 0.5):.1f}"
        yield [pump, f"{time:%F %R}", shift, f"{load:.0f}", temperature, vibration, int(wear >= 1)]
        if wear >= 1:
            return


for name, pump_numbers in {"pumps.csv": range(1, 31), "pumps_later.csv": range(31, 39)}.items():
    with Path(__file__).with_name(name).open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["pump", "time", "shift", "load", "temperature", "vibration", "failed"])
        for number in pump_numbers:
            start = datetime(2024, 1, 1) + timedelta(days=7 * number)
            writer.writerows(
                simulate_pump(f"P{number:02}", start, 60 if number in (29, 30) else 1000)
            )
