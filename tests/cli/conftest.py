import re
import shlex

import pytest

from tests.tables.logs import pumps
from valuecast.cli import main


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Run a command in a directory with log.csv. Return its exit status, stdout and stderr."""

    def run_cli(line):
        with pytest.raises(SystemExit) as raised:
            main(shlex.split(line))
        stdout, stderr = capsys.readouterr()
        return raised.value.code, stdout, re.sub("Note: Compiling.*\n", "", stderr)

    monkeypatch.chdir(tmp_path)
    pumps().write_csv("log.csv")
    return run_cli
