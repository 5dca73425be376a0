"""Runs of spaces separate the same cells as `str.split` does."""

import numpy as np
import pytest

from tests.tables.logs import read_raw_table, write
from valuecast.tables.io.cells import parse_labels


@pytest.mark.parametrize("gaps", [[" ", "   "], [" ", " \t "]], ids=["only spaces", "with tabs"])
@pytest.mark.parametrize("seed", range(5))
def test_read_delimited_splits_at_runs_of_spaces(gaps, seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows = [[str(i), rng.choice(["a", "é"]), f"{-i}.5"] for i in range(30)]
    text = "".join(
        rng.choice(["", "  "])
        + "".join(cell + rng.choice(gaps) for cell in row).rstrip(rng.choice(["", " \t"]))
        + rng.choice(["\n", "\r\n", "\n \n"])
        for row in [["x", "y", "z"], *rows]
    )
    raw_table = read_raw_table(write(tmp_path, text))
    columns = [parse_labels(raw_table, name) for name in "xyz"]
    assert [[*row] for row in zip(*columns, strict=True)] == rows
