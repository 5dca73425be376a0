import os

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _use_scalar_panels():
    """Sweeps then reuse the kernels of separate fits. tests/experiments covers other widths."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("valuecast.experiments.packing.WIDTHS", (1,))
        yield


def pytest_addoption(parser):
    parser.addoption(
        "--every-mutation", action="store_true", help="not only a sample, in tests/fuzz"
    )
