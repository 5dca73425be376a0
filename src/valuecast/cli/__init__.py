"""The `valuecast` command."""

from collections.abc import Sequence

from valuecast.cli.signals import exit_on_signals


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Imports follow the signal handlers, so that Ctrl-C is silent."""
    with exit_on_signals():
        from valuecast.cli.process import run_command

        run_command(arguments)
