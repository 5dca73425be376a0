"""The options for targets, episodes and inputs, which `fit` and `sweep` share."""

from typing import Annotated, Literal

import typer

from valuecast.cli import options
from valuecast.cli.options import create_option


def _declare_target_options(
    *,
    signal: Annotated[
        str | None, create_option("A,B", "Predict the future of measurements.")
    ] = None,
    reward: Annotated[str | None, create_option("COL", "Predict the sum of these rewards.")] = None,
    time_to_end: Annotated[
        bool, typer.Option("--time-to-end", help="Predict the time left in the episode.")
    ] = False,
    horizon: Annotated[
        str | None, create_option("H", "How far ahead: 50 rows, 10h, or 1h,1d.")
    ] = None,
    gamma: Annotated[str | None, create_option("G", "The discount for each row: 1 - 1/H.")] = None,
    episode: options.Episode = None,
    time: options.Time = None,
    terminated: Annotated[
        str | None, create_option("COL", "True where an episode terminates.")
    ] = None,
    truncated: Annotated[
        str | None, create_option("COL", "True where an episode is truncated.")
    ] = None,
    ends: options.Ends = None,
    stop: Annotated[
        str | None, create_option("COL", "When each row's interval, or the follow-up, ends.")
    ] = None,
    age: Annotated[
        str | None, create_option("COL", "Each unit's age, such as its hours run.")
    ] = None,
    spacing: Annotated[
        Literal["regular", "scheduled", "irregular"] | None,
        create_option(
            "KIND", "Gaps are outages (regular), closed (scheduled) or quiet (irregular)."
        ),
    ] = None,
    max_gap: Annotated[
        str | None, create_option("DURATION", "A longer gap truncates the episode: 30d.")
    ] = None,
    pivot: options.Pivot = None,
    every: options.Every = None,
    state: Annotated[str | None, create_option("A,B", "Use only these columns as inputs.")] = None,
    ignore: Annotated[str | None, create_option("A,B", "Exclude these columns.")] = None,
    known_ahead: Annotated[
        str | None, create_option("A,B", "Use the later values of these columns: a plan.")
    ] = None,
    categorical: Annotated[
        str | None, create_option("A,B", "Treat these columns as labels.")
    ] = None,
    real: Annotated[
        list[float] | None, create_option("NUMBER", "Is never a missing-value code.")
    ] = None,
) -> None:
    """Only the signature is used."""


add_target_options = options.add_options(_declare_target_options, options.declare_read_options)
