"""A `valuecast fit` command that suits a log."""

import csv
import io
import math
import os
import re
import shlex
from collections.abc import Sequence

import numpy as np

from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.formatting import parse_duration
from valuecast.tables.io import RawTable, cells
from valuecast.tables.name_patterns import AMOUNT, REWARD
from valuecast.tables.reshaping.options import Reshaping

_HORIZONS = "1ms 10ms 100ms 1s 10s 1m 5m 15m 1h 6h 12h 1d 7d 30d 90d 180d 1y 3y 10y 100y"
_SECONDS_BY_HORIZON = {text: (parse_duration(text) or [0])[0] for text in _HORIZONS.split()}
_SIGNAL_ROWS, _REWARD_ROWS = 10, 100
"""About how far ahead a suggested horizon looks."""


def format_command(
    files: Sequence[str],
    table: EpisodeTable,
    episodes: EpisodeOptions,
    reshaping: Reshaping,
    signals: Sequence[str],
    ignored: Sequence[str],
) -> str:
    """`signals` are the numeric columns that could be inputs."""
    head = table.raw_tables[0]
    options = _suggest_target(table, episodes, [n for n in signals if n not in ignored], reshaping)
    lists = {"episode": episodes.episode, "time": reshaping.time or episodes.time}
    options |= {option: _join_names(head, names) for option, names in lists.items()}
    columns = {k: getattr(episodes, k) for k in ("stop", "terminated", "truncated")}
    options |= {option: _format_name(head, name) for option, name in columns.items() if name}
    options |= {"pivot": _join_names(head, reshaping.pivot), "every": reshaping.every}
    options["ignore"] = _join_names(head, ignored)
    for name in ("decimal", "dates", "encoding", "sheet", "header_line"):
        if (value := getattr(head.read_options, name)) is not None:
            options[name.replace("_", "-")] = str(value)
    pairs = [*options.items(), *(("missing", marker) for marker in head.read_options.missing)]
    tokens = [token for k, v in pairs if v is not None for token in (f"--{k}", v) if token]
    paths = (f"./{name}" if name.startswith("-") else name for name in files)
    arguments = ["valuecast", "fit", *paths, *tokens, "-o", "model.vcast"]
    return " ".join(map(_quote_argument, arguments))


def find_reward(raw_table: RawTable, episodes: EpisodeOptions, has_events: bool) -> str | None:
    """A column named like a reward. Among events by episode, also an amount, or the last number."""
    names = [name for name in raw_table.cells.columns if name not in episodes.keys]
    candidates = [*filter(REWARD.fullmatch, names)]
    if has_events and episodes.episode and not episodes.terminated:
        candidates += filter(AMOUNT.fullmatch, names)
        candidates += [name for name in names[-1:] if name in raw_table.unnamed_columns]
    return next((name for name in candidates if cells.is_numeric_column(raw_table, name)), None)


def _suggest_target(
    table: EpisodeTable, episodes: EpisodeOptions, signals: Sequence[str], reshaping: Reshaping
) -> dict[str, str | None]:
    head, has_events = table.raw_tables[0], bool(table.time_base and table.time_base.is_irregular)
    if reward := reshaping.reward or find_reward(head, episodes, has_events):
        horizon = _suggest_horizon(
            table, _REWARD_ROWS if REWARD.fullmatch(reward) else _SIGNAL_ROWS
        )
        ends = None if episodes.terminated else "cut"
        return {"reward": _format_name(head, reward), "horizon": horizon, "ends": ends}
    if episodes.terminated:
        return {"time-to-end": ""}
    if signals:
        horizon = _suggest_horizon(table, _SIGNAL_ROWS)
        return {"signal": _join_names(head, signals[-1:]), "horizon": horizon}
    return {"time-to-end": "", "ends": "terminal"}


def _suggest_horizon(table: EpisodeTable, row_count: int) -> str:
    """A round duration of about `row_count` rows, but of at most a quarter of the log."""
    time_base = table.time_base
    if not (time_base and time_base.in_seconds and table.times is not None):
        return str(row_count)
    intervals = table.measure_intervals()[~table.is_last[:-1]]
    step = intervals.mean() if time_base.is_irregular else time_base.step
    seconds = min(row_count * step, np.ptp(table.times) / 4)
    horizons = {text: s for text, s in _SECONDS_BY_HORIZON.items() if s > time_base.step}
    return min(horizons, key=lambda text: abs(math.log(horizons[text] / seconds)), default="10")


def _format_name(raw_table: RawTable, name: str) -> str:
    """The column's name with spaces for its control characters, if that still identifies it."""
    printable_name = "".join(c if c.isprintable() else " " for c in name).strip()
    return printable_name if raw_table.find_column(printable_name) == name else name


def _join_names(raw_table: RawTable, names: Sequence[str]) -> str | None:
    """The inverse of `parse_names`."""
    text = io.StringIO()
    csv.writer(text).writerow(_format_name(raw_table, name) for name in names)
    return text.getvalue().removesuffix("\r\n") or None


def _quote_argument(argument: str) -> str:
    """Quote for a POSIX shell, in printable characters only."""
    if argument.isprintable():
        return shlex.quote(argument)
    escaped = re.sub(rb"[^\w ./-]", lambda match: b"\\%03o" % match[0][0], os.fsencode(argument))
    return f"$'{escaped.decode()}'"
