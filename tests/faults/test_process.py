"""Faults that come from the process around a fit."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from numpy.testing import assert_array_equal

import valuecast as vc
from tests.experience import MAPS, generate_transitions
from valuecast.learners import LSTD

pytestmark = pytest.mark.slow

UNWRITABLE_CACHE_SCRIPT = """
import tempfile
def refuse(*arguments, **options):
    raise PermissionError
tempfile.TemporaryFile = refuse  # Numba tries each folder with one of these.

from valuecast.features import Tiles
print(Tiles([-5, -5], 5, size=1000).indices([0, -1]).tolist())
"""


def test_process_without_writable_cache_gives_same_indices(tmp_path):
    variables = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": "1", "HOME": os.devnull}
    command = [sys.executable, "-W", "error", "-c", UNWRITABLE_CACHE_SCRIPT]
    printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert printed == f"{vc.features.Tiles([-5, -5], 5, size=1000).indices([0, -1]).tolist()}\n"
    assert not list(tmp_path.rglob("*.nb?"))


def test_concurrent_fits_equal_sequential_fits():
    walk = generate_transitions(5000)
    data = walk.data()
    log = pl.DataFrame({"x": walk.states[:500, 0], "y": walk.states[:500, 1]})
    fits = 2 * [
        lambda: vc.LinearValue(MAPS["tiles"], gamma=0.9).fit(data).weights_,
        lambda: vc.LinearValue(MAPS["tiles"], LSTD(), gamma=0.9).fit(data).weights_,
        lambda: vc.NeuralValue((4,), gamma=0.9).fit(data).weights_,
        lambda: vc.fit_table(log, signal="x", horizon=5).predict(log),
    ]
    with ThreadPoolExecutor(len(fits)) as pool:
        together = list(pool.map(lambda fit: fit(), fits))
    for fit, result in zip(fits, together, strict=True):
        assert_array_equal(result, fit())
