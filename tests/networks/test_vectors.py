"""Vector sizes follow Numba's target, which keys the cache, and not the host."""

import os
import subprocess
import sys

import pytest

SCRIPT = "from valuecast.networks.prediction import TILE_LENGTH; print(TILE_LENGTH)"


@pytest.mark.parametrize(("features", "expected"), [("", 1), ("+avx512f", 2)])
def test_tile_length_follows_numba_target(features, expected):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)
    assert int(output) == expected
