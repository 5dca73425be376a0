"""Arguments and options that several commands take."""

import inspect
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def create_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


Logs = Annotated[
    list[Path],
    typer.Argument(
        metavar="LOG", help="CSV or other text, Parquet, JSON Lines, xlsx, gzip, zip or Minari."
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[Path | None, create_option("PAGE.html", "Also write a report, as one page.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output of any kind.")]
Jobs = Annotated[int, create_option("N", "How many cores to use. Default: all.")]
Cluster = Annotated[
    str | None, create_option("ADDRESS", "Distribute the work through this Dask scheduler.")
]

Episode = Annotated[str | None, create_option("COL", "The column that identifies episodes.")]
Time = Annotated[
    str | None, create_option("COL", "The column that orders rows, or several: Date,Time.")
]
Pivot = Annotated[
    str | None, create_option("NAME,VALUE", "Read a long table: its columns of tags and values.")
]
Every = Annotated[str | None, create_option("DURATION", "Resample to a regular grid: 15m.")]
Ends = Annotated[
    Literal["terminal", "cut"] | None,
    create_option("terminal|cut", "Whether an episode terminates at its last row, or is cut off."),
]


def declare_read_options(
    *,
    missing: Annotated[
        list[str] | None, create_option("VALUE", "Marks a missing value. May be repeated.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        create_option("point|comma", "The decimal mark, if ambiguous."),
    ] = None,
    dates: Annotated[
        Literal[
            "day-first",
            "month-first",
            "year-first",
            "year",
            "quarter",
            "month",
            "week",
            "day",
            "none",
        ]
        | None,
        create_option("ORDER", "If ambiguous: day-first, month-first, or a period such as week."),
    ] = None,
    encoding: Annotated[
        str | None, create_option("NAME", "If not Unicode or Western: cp1251.")
    ] = None,
    sheet: Annotated[
        str | None, create_option("NAME", "A workbook's sheet, if not the longest.")
    ] = None,
    header_line: Annotated[
        int | None, create_option("N", "The line with the column names, or 0 for none.")
    ] = None,
) -> None:
    """The options that describe a log's format. Only the signature is used."""


def add_options[Command: Callable[..., None]](
    before: Callable[..., None] = lambda: None, after: Callable[..., None] = lambda: None
) -> Callable[[Command], Command]:
    """Replace `**kwargs` in a command's signature by the parameters of `before` and `after`."""

    def decorate_command(command: Command) -> Command:
        leading, declared, trailing = (
            [*inspect.signature(function).parameters.values()]
            for function in (before, command, after)
        )
        parameters = sorted(leading + declared[:-1] + trailing, key=attrgetter("kind"))
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate_command


add_read_options = add_options(after=declare_read_options)
