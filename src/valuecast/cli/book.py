"""`valuecast book`."""

from pathlib import Path
from typing import Annotated

import typer

from valuecast.cli import options
from valuecast.cli.outputs import BOOK_PAGE, check_output_kind


def run_book(
    figures: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FIGURE",
            help="Such as 9.1, 9.2, 12.8, bound or xor. By default, all of them.",
            show_default=False,
        ),
    ] = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIRECTORY", help="Where to write the files."),
    ] = Path("book"),
    force: options.Force = False,
) -> None:
    """Redraw Sutton and Barto's experiments: figures, their data as CSV, and a page."""
    if not force:
        check_output_kind(output / "index.html", BOOK_PAGE)

    from valuecast.book import write

    print(f"Wrote {write(output, figures or ())}")
