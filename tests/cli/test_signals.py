import signal
import subprocess
import sys
import time

import pytest

from valuecast.cli.signals import exit_on_signals

INTERRUPT_IMPORT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(
    lambda event, arguments: event == "import" and arguments[0] == sys.argv[1]
    and signal.raise_signal(signal.SIGINT)
)
from valuecast.cli import main
main(["inspect", "log.csv"])
"""


@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_interrupt_during_import_is_quiet(module):
    result = subprocess.run([sys.executable, "-c", INTERRUPT_IMPORT, module], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


def get_exit_status(action):
    with pytest.raises(SystemExit) as raised, exit_on_signals():
        action()
    return raised.value.code


def test_exit_status_survives_converted_exception():
    def convert_exception():
        try:
            signal.raise_signal(signal.SIGTERM)
        except BaseException as cause:
            raise ImportError from cause

    assert get_exit_status(convert_exception) == 143


def test_signal_in_finalizer_is_raised_again():
    class Finalized:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def run_until_stopped():
        Finalized()
        while remaining:
            time.sleep(remaining.pop())

    remaining = [0.01] * 1000
    assert get_exit_status(run_until_stopped) == 143
    assert remaining


def test_ignored_signal_stays_ignored():
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with exit_on_signals():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, previous)
