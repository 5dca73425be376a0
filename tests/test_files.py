"""A kill, Ctrl-C or a full disk during a write leaves the earlier file whole."""

import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.errors import raises_code
from tests.limits import limit_file_size
from tests.released.make import LOG
from valuecast import ValuecastError
from valuecast.cli import main
from valuecast.files import open_atomically

SIGNAL_DURING_WRITE = """
import signal, sys
from valuecast.files import open_atomically
signal.signal(signal.SIGINT, signal.default_int_handler)
with open_atomically(sys.argv[1]) as file:
    file.write(bytes(100_000))
    signal.raise_signal(int(sys.argv[2]))
"""
FIT = "log.csv --signal x --horizon 3 --features linear --learner lstd"
WRITERS = {
    "out.vcast": f"fit {FIT} -o",
    "out.csv": "predict model.vcast log.csv -o",
    "out.parquet": "predict model.vcast log.csv -o",
    "out.html": "evaluate model.vcast log.csv --report",
    "runs.csv": f"sweep {FIT} --vary lam=0,1 --jobs 1 --table",
    "out.svg": f"sweep {FIT} --vary lam=0,1 --jobs 1 --plot",
}


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "out").write_bytes(b"earlier")
    return path


@pytest.mark.parametrize(
    ("signal_number", "partial_count"), [(signal.SIGINT, 0), (signal.SIGKILL, 1)]
)
def test_signal_during_write_keeps_previous_file(signal_number, partial_count, path):
    command = [sys.executable, "-c", SIGNAL_DURING_WRITE, path, str(signal_number.value)]
    assert subprocess.run(command, stderr=subprocess.DEVNULL).returncode == -signal_number
    assert path.read_bytes() == b"earlier"
    assert [file.suffix for file in path.parent.iterdir() if file != path] == partial_count * [
        ".partial"
    ]


def run_command(line):
    with pytest.raises(SystemExit) as raised:
        main(shlex.split(line))
    return raised.value.code


@pytest.mark.parametrize("name", WRITERS)
def test_full_disk_keeps_previous_file(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(LOG, "log.csv")
    shutil.copy(LOG.parent / "0.1.0/table-linear.vcast", "model.vcast")
    assert not run_command(f"{WRITERS[name]} {name}")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with limit_file_size(Path(name).stat().st_size // 2):
        message = run_command(f"{WRITERS[name]} {name}")
    assert "too large" in message
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_write_keeps_link_and_permissions(path):
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    with open_atomically(link) as file:
        file.write(b"later")
    assert (link.is_symlink(), path.read_bytes()) == (True, b"later")
    assert path.stat().st_mode & 0o777 == 0o640


def test_write_accepts_longest_file_name(tmp_path):
    with open_atomically(path := tmp_path / ("😀" * 63)) as file:
        file.write(b"later")
    assert path.read_bytes() == b"later"


def test_write_refuses_unreplaceable_paths(path):
    path.chmod(0o444)
    (loop := path.with_name("loop")).symlink_to("loop")
    for target, code in {
        loop: "file.not_regular",
        path: "file.read_only",
        path.parent: "file.not_regular",
        "/dev/stdout": "file.not_regular",
        path.parent / "missing" / "out": "file.write_failed",
    }.items():
        with raises_code(ValuecastError, code, path=str(target)), open_atomically(target):
            pass
