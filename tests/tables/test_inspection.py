"""The command that `inspect` suggests suits the log."""

import numpy as np
import polars as pl
import pytest

from tests.tables.fleet_logs import create_fleet
from valuecast.tables.inspection import inspect_table

RNG = np.random.default_rng(0)
FLEET = create_fleet([60, 90, 40]).select("unit", "time", "x", failed=pl.col("done").cast(pl.Int8))
PLANT = create_fleet([200]).select("time", "aux", "x")
EVENTS = (
    pl.DataFrame({"id": np.repeat(range(40), 6), "wait": RNG.integers(1, 90, 240)})
    .with_columns(stop=pl.col("wait").cum_sum().over("id"), x=RNG.normal(size=240))
    .with_columns(start=pl.col("stop") - pl.col("wait"), is_last=pl.col("id").is_last_distinct())
)
DATE = pl.date(2020, 1, 1) + pl.duration(days="stop")
DIED = pl.col("id") % 3 > 0


@pytest.mark.parametrize(
    ("log", "spacing", "expected"),
    [
        (PLANT, "regular", "--signal x --horizon 12h --time time -o"),
        (
            PLANT.unpivot(index="time").with_columns(unit=pl.col("variable") + "s", quality=192),
            "regular",
            "--signal x --horizon 12h --time time --pivot variable,value -o",
        ),
        (
            FLEET.unpivot(index=["unit", "time"], variable_name="tag"),
            "regular",
            "--time-to-end --episode unit --time time --terminated failed --pivot tag,value -o",
        ),
        (
            FLEET.partition_by("time"),
            "regular",
            "--time-to-end --episode unit --time time --terminated failed -o",
        ),
        (
            EVENTS.select(customer="id", date=DATE, amount=10),
            "irregular",
            "--reward amount --horizon 90d --ends cut --episode customer --time date -o",
        ),
        (
            EVENTS.select("id", "start", "stop", "x", event=pl.col("is_last") & DIED),
            "irregular",
            "--time-to-end --episode id --time start --stop stop --terminated event -o",
        ),
        (
            EVENTS.select(
                "id",
                "x",
                age=900 + pl.col("id") % 7,
                day="start",
                end=pl.max("stop").over("id"),
                status=DIED,
            ),
            "irregular",
            "--time-to-end --episode id --time day --stop end --terminated status -o",
        ),
    ],
)
def test_inspect_table_suggests_command(log, spacing, expected):
    inspection = inspect_table(log)
    assert inspection.spacing == spacing
    assert expected in inspection.command


def test_inspect_table_describes_resampled_log():
    inspection = inspect_table(FLEET, every="5h")
    assert (inspection.time_step, inspection.n_episodes) == ("5h", 3)
    assert "--terminated failed --every 5h" in inspection.command
