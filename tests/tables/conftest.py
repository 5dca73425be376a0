from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from valuecast.tables.episodes import dataset
from valuecast.tables.io import sizes
from valuecast.tables.sampling import sample


@pytest.fixture
def small_chunks(monkeypatch):
    """Inside its block, a log of a few thousand rows is a large one."""

    @contextmanager
    def lower_thresholds(row_count=200):
        with monkeypatch.context() as patch:
            patch.setattr(sizes, "CHUNK_CELLS", 1)
            patch.setattr(sizes, "MIN_CHUNK_ROWS", row_count)
            patch.setattr(sizes, "MIN_SAMPLE_ROWS", row_count)
            patch.setattr(sizes, "BLOCK_BYTES", 8192)
            patch.setattr(dataset, "MAX_CHUNKS_IN_MEMORY", 1)
            patch.setattr(sample, "SEGMENT_COUNT", 4)
            yield

    return lower_thresholds


@pytest.fixture
def hourly():
    y, x = np.random.default_rng(0).normal(20, 1, (2, 400)).round(3)
    return pd.DataFrame(
        {"date": pd.date_range("2024-01-10", periods=400, freq="h"), "y": y, "x": x}
    )


@pytest.fixture
def fleet():
    rng = np.random.default_rng(0)
    lengths = rng.integers(20, 50, 20)
    t, life = np.concatenate([np.arange(n) for n in lengths]), np.repeat(lengths, lengths)
    noise, r = rng.normal(size=(2, len(t)))
    unit, wear = np.repeat(np.arange(20), lengths), t / life + 0.2 * noise
    return pd.DataFrame({"unit": unit, "t": t, "wear": wear, "r": r, "done": t == life - 1})
