"""The command that `inspect` prints is one printable line, and runs in a shell."""

import shlex
import subprocess

import polars as pl
import pytest

import valuecast as vc
from tests.released.make import LOG


@pytest.mark.parametrize(
    ("path", "column"),
    [
        ("./-a.csv", "-flow"),
        ("a.csv", "flow\n(l/min)"),
        ("a.csv", "flow\x1b[31m"),
        ("a.csv", 'flow, "inlet"'),
        ("a.csv", "it's $(flow)"),
        ("a\x1b[2J\n'é.csv", "flow"),
    ],
)
def test_suggested_command_fits_the_log(path, column, run_cli):
    pl.read_csv(LOG).select("date", "y", pl.col("x").alias(column)).write_csv(path)
    output = run_cli(f"inspect {shlex.quote(path)}")[1]
    assert output.replace("\n", "").isprintable()
    command = output.splitlines()[-1].removeprefix("Try:")
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True)
    assert run_cli(f"{shlex.join(words.split('\0')[1:-1])} --features linear")[0] == 0
    assert vc.load("model.vcast").forecasts[0].target.signal.name == column
