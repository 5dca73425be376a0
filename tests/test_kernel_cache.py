"""The disk cache never supplies the wrong code, and never stops a kernel from running."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import valuecast
from tests.limits import limit_file_size
from valuecast.jit import kernel
from valuecast.kernel_cache import KernelFiles


def double_value(value):
    return value * 2


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def call_kernel(value):
    """The result of a new dispatcher, and whether its code came from the cache."""
    dispatcher = kernel(double_value)
    return dispatcher(value), bool(dispatcher.stats.cache_hits)


def test_kernel_recompiles_after_edit_to_another_file(tmp_path):
    package = tmp_path / "valuecast"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(valuecast.__file__).parent, package, ignore=ignored)
    (package / "example.py").write_text(
        "from valuecast.constant import FACTOR\nfrom valuecast.jit import kernel\n"
        "@kernel\ndef scale(value):\n    return FACTOR * value\n"
    )
    command = [sys.executable, "-B", "-c", "from valuecast.example import scale; print(scale(1))"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path)}
    for factor in 2, 3:
        (package / "constant.py").write_text(f"FACTOR = {factor}\n")
        assert int(subprocess.check_output(command, env=environment)) == factor


def test_concurrent_saves_keep_each_signature_with_its_code(cache_directory, monkeypatch):
    replace = os.replace

    def replace_after_other_process(source, target):
        monkeypatch.setattr(os, "replace", replace)
        assert call_kernel(1.5) == (3.0, False)
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_after_other_process)
    assert call_kernel(2) == (4, False)
    assert [call_kernel(2), call_kernel(1.5)] == [(4, True), (3.0, True)]


def test_damaged_file_is_replaced(cache_directory):
    call_kernel(2)
    (path,) = cache_directory.rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:-100])
    assert [call_kernel(2), call_kernel(2)] == [(4, False), (4, True)]


def test_failed_write_leaves_no_file_and_kernel_runs(cache_directory):
    with limit_file_size(100):
        result = call_kernel(2)
    assert result == (4, False)
    assert not [path for path in cache_directory.rglob("*") if path.is_file()]


def test_bounds_checking_has_separate_entries(tmp_path, monkeypatch):
    files = KernelFiles(tmp_path / "double", b"source")
    for is_checked in False, True:
        monkeypatch.setattr(numba.config, "BOUNDSCHECK", is_checked)
        files.save("signature", is_checked)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", False)
    assert files.load("signature") is False
