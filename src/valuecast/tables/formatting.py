"""Fragments that messages share, and the syntax of durations."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass, replace
from datetime import timedelta
from typing import Any, SupportsInt

from valuecast.diagnostics import format_printable

SECONDS_PER_UNIT = {"ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0, "w": 604800.0}
SECONDS_PER_UNIT |= {"mo": 365.25 / 12 * 86400, "y": 365.25 * 86400}
_DURATION = re.compile(r"((?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?) ?([a-z]*)")
_LABEL_WIDTH = 10


def format_quoted(text: object) -> str:
    """What the format specification `q` gives in a `Diagnostic`."""
    return f'"{format_printable(text)}"'


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    quoted = [format_quoted(name) for name in names]
    omitted_count = len(quoted) - max_count
    return ", ".join(quoted[:max_count]) + f" and {omitted_count:,} more" * (omitted_count > 0)


def join_phrases(phrases: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def format_rounded(number: float) -> str:
    """Four significant digits, with an exponent only for an extreme magnitude."""
    return f"{float(f'{number:.4g}'):,.9g}"


def format_count(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def format_labelled_lines(lines: Iterable[tuple[str, str]]) -> str:
    """Two aligned columns, from (label, text) pairs."""
    line_break = "\n" + " " * _LABEL_WIDTH
    return "\n".join(
        f"{label}:".ljust(_LABEL_WIDTH) + text.replace("\n", line_break) for label, text in lines
    )


def format_duration(length: float, in_seconds: bool = True) -> str:
    """A duration in the syntax of `horizon`. It has no unit unless `in_seconds`."""
    if not in_seconds:
        return f"{length:.6g}"
    units = [unit for unit in ("d", "h", "m", "s") if SECONDS_PER_UNIT[unit] <= length] or ["ms"]
    counts = {unit: round(length / SECONDS_PER_UNIT[unit], 6) for unit in ("y", "mo", *units)}
    whole_units = (unit for unit, count in counts.items() if count % 1 == 0 and 0 < count < 1000)
    unit = next(whole_units, units[0])
    return format_rounded(length / SECONDS_PER_UNIT[unit]).replace(",", "") + unit


def parse_duration(duration: str | float | timedelta) -> tuple[float, bool] | None:
    """The arguments of `format_duration`: a length, and whether it is in seconds or has no unit.

    None if `duration` is invalid. A year is 365.25 days, and a month is a twelfth of that.
    """
    if isinstance(duration, timedelta):
        return (duration.total_seconds(), True) if duration >= timedelta(0) else None
    match = _DURATION.fullmatch(str(duration).strip())
    if not match or (match[2] and match[2] not in SECONDS_PER_UNIT):
        return None
    return float(match[1]) * SECONDS_PER_UNIT.get(match[2], 1.0), bool(match[2])


def map_strings(value: Any, convert: Callable[[str], str]) -> Any:
    """A copy of nested dataclasses, dicts, lists and tuples, with each string value converted.

    `str` turns each `Diagnostic` into plain text, and `get_command_text` into its text with flags.
    """
    if isinstance(value, str):
        return convert(value)
    if isinstance(value, list | tuple):
        return type(value)(map_strings(item, convert) for item in value)
    if isinstance(value, dict):
        return {key: map_strings(item, convert) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **map_strings(vars(value), convert))
    return value
