import subprocess
import sys

import pytest

SCRIPT = """
import os, signal
import polars as pl
from valuecast import ValuecastError
from valuecast.tables.io import ReadOptions, read_raw_tables

def read_in_child():
    if os.fork():
        os.wait()
        return
    signal.alarm(30)
    try:
        print(len(read_raw_tables("log.csv", ReadOptions())[0].line_numbers), flush=True)
    except ValuecastError as error:
        print(error, flush=True)
    os._exit(0)

read_in_child()
pl.read_csv("log.csv")
read_in_child()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_read_raw_tables_raises_after_fork_only_if_parent_used_polars(tmp_path):
    (tmp_path / "log.csv").write_text("x,y\n1,2\n3,4\n")
    command = [sys.executable, "-c", SCRIPT]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    before_use, after_use = output.stdout.splitlines()
    assert before_use == "2"
    assert 'get_context("spawn")' in after_use
