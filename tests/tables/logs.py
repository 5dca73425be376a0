"""Small logs for the tests, and ways to look at how they were read."""

import io
import zipfile
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from valuecast.tables.io import ReadOptions, read_raw_tables

PUMP = {"signal": "flow", "time": "time", "episode": "unit", "horizon": "5h"}
WEAR = {"time_to_end": True, "episode": "unit", "terminated": "failed", "state": "wear,age"}


def hours(n, start=datetime(2024, 3, 10), step=timedelta(hours=1)):
    return [start + i * step for i in range(n)]


def pumps(n=180, seed=0):
    """Three pumps, one after another, with numbers, labels, flags and missing values."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "time": hours(n),
            "unit": np.repeat(["Süd", "café", "007"], n // 3),
            "flow": (1200 + 90 * np.cumsum(rng.normal(size=n))).round(2),
            "Größe": np.sin(np.arange(n) / 9).round(3),
            "count": rng.integers(900, 4000, n),
            "mode": rng.choice(["idle", "Überlast", "run, fast"], n),
            "on": rng.random(n) > 0.5,
            "aux": [None if x < 0.1 else round(x, 2) for x in rng.random(n)],
        }
    )


def engines(lengths=(30, 41, 25, 37, 52, 33), seed=0):
    """Machines that wear until they fail."""
    rng = np.random.default_rng(seed)
    age = np.concatenate([np.arange(n) for n in lengths])
    left = np.repeat(lengths, lengths) - 1 - age
    frame = {
        "unit": np.repeat(np.arange(len(lengths)), lengths),
        "cycle": age + 1,
        "wear": np.exp(-left / 20) + rng.normal(0, 0.01, len(age)),
        "noise": rng.normal(size=len(age)),
    }
    return pl.DataFrame(frame), left


def wearing(seed, seen=1000):
    """Wear starts at 0, so that the age explains every failure that is seen. Also the rows left."""
    rng, units, left = np.random.default_rng(seed), [], []
    for unit in range(80):
        wear = np.cumsum(rng.gamma(2, rng.uniform(0.005, 0.015), 300))
        life = np.count_nonzero(wear < 1)
        age = np.arange(min(life, seen))
        noisy = wear[age] + 0.05 * rng.normal(size=len(age))
        units.append({"unit": unit, "age": age, "wear": noisy, "failed": age == life - 1})
        left.append(life - 1 - age)
    return pl.concat(map(pl.DataFrame, units)), np.concatenate(left)


def write(folder, content, name="log.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def read_raw_table(source, **read_options):
    (raw_table,) = read_raw_tables(source, ReadOptions(**read_options))
    return raw_table
