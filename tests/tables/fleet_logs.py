"""Logs with episodes both far shorter and far longer than a chunk."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

LENGTHS = (30, 700, 1, 12, 199, 200, 201, 2, 450, 60, 45, 80)


def create_fleet(lengths=LENGTHS, seed=0):
    """Machines that run side by side, listed one after another. A third of `aux` is missing."""
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(len(lengths)), lengths)
    step = np.concatenate([np.arange(n) for n in lengths])
    n, left = len(step), np.repeat(lengths, lengths) - 1 - step
    hours = step + 50 * (step > 300) + (7 * unit) % 5
    x = np.sin(step / 7 + unit) + rng.normal(0, 0.1, n)
    is_missing = np.convolve(rng.random(n) < 0.05, np.ones(8), "same") > 0
    return pl.DataFrame(
        {
            "unit": unit,
            "time": [datetime(2024, 3, 14) + timedelta(hours=int(hour)) for hour in hours],
            "step": step,
            "x": x,
            "aux": pl.Series(np.where(is_missing, np.nan, np.cos(step / 11)), nan_to_null=True),
            "mode": rng.choice(["idle", "run"], n),
            "reward": x + rng.normal(size=n),
            "done": (left == 0) & (unit % 3 != 2),
        }
    )


def interleave_episodes(frame):
    return frame.sort("time", maintain_order=True)


def write_files(directory, frames, suffix=".parquet"):
    paths = [directory / f"{i}{suffix}" for i in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        (frame.write_csv if suffix == ".csv" else frame.write_parquet)(path)
    return paths
