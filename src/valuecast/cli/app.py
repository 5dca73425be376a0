"""The commands. Each defers its heavy imports until it runs, so that --help is fast."""

from typing import Annotated

import typer

from valuecast.cli.book import run_book
from valuecast.cli.evaluate import run_evaluate
from valuecast.cli.fit import run_fit
from valuecast.cli.inspect import run_inspect
from valuecast.cli.predict import run_predict
from valuecast.cli.sweep import run_sweep

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (run_inspect, run_fit, run_predict, run_evaluate, run_sweep, run_book):
    app.command(command.__name__.removeprefix("run_"))(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print("valuecast", version("valuecast"))
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn from a log what a signal will add up to, from each row on."""
