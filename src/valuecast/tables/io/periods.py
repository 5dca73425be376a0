"""Calendar periods, such as Jan 2001, 2001Q1, 2001-W05 and 200101. Each is dated by its start."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from valuecast.tables.io.options import PLAIN_NUMBERS
from valuecast.validation import Floats, Ints

_MIN_YEAR, _MAX_YEAR = 1800, 2199
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_PERIODS_PER_YEAR = {"year": 1, "half": 2, "quarter": 4, "month": 12, "week": 53, "day": 366}
_UNIT_PATTERN = re.compile(
    r"(?P<half>[hs]|half|semester)|(?P<quarter>[qt]|qtr|quarter|quartal|trimestre)"
    r"|(?P<month>m|mm|mo|mon|mth|month|monat|mois|mes)|(?P<week>w|w[kw]|[ck]w|week|woche)"
    r"|(?P<day>d|doy|[jy]?day|dayofyear|julian)"
)
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_PERIOD_TEXT = re.compile(r"[^\W_]+(?:[-/.,:'’_\s]+[^\W_]+){0,2}")
_IGNORED_TOKENS = {"fy", "cy", "y", "year", "st", "nd", "rd", "th"}


class Period(NamedTuple):
    year: int
    """Below 100 if the text omits the century."""
    unit: str
    number: int


def parse_period(cell: str) -> Period | None:
    """From a year and a month's name, a number, or a number with a unit, in any order."""
    if len(cell := cell.strip().lower()) > 30 or not _PERIOD_TEXT.fullmatch(cell):
        return None
    tokens = [token for token in _TOKEN.findall(cell) if token not in _IGNORED_TOKENS]
    years = [t for t in tokens if len(t) == 4 and t.isdecimal() and _is_year(int(t))]
    if not years and re.fullmatch(r"[a-z]{3,}\W*\d\d|(q\d\W+|\dq\W*)\d\d", cell):
        years = tokens[-1:]
    elif not years and re.fullmatch(r"\d\d\W*([a-z]{3,}|q\d)", cell):
        years = tokens[:1]
    if len(years) != 1:
        return None
    tokens.remove(years[0])
    match sorted(tokens):  # Digits sort before letters.
        case [] if not cell.isdecimal() and len(years[0]) == 4:
            return Period(int(years[0]), "year", 1)
        case [name] if name in _MONTH_NUMBERS:
            return Period(int(years[0]), "month", _MONTH_NUMBERS[name])
        case [number] if number.isdecimal() and len(number) < 4:
            return Period(int(years[0]), "day" if len(number) == 3 else "month", int(number))
        case [number, word] if number.isdecimal() and len(number) < 4 and (unit := get_unit(word)):
            return Period(int(years[0]), unit, int(number))
    return None


def parse_periods(text: pl.Series, is_year_certain: bool = False) -> Floats:
    """Seconds since 1970, or NaN for a cell that is not a period of the first cell's unit.

    Unless `is_year_certain`, Jan-01, Jan-02, ... are not periods, since they may be days.
    """
    cells = text.unique(maintain_order=True)
    found = [parse_period(cell) for cell in cells]
    unit = found[0].unit if found[0] else "year"
    periods = [p if p and p.unit == unit else Period(-1, unit, 0) for p in found]
    years, numbers = np.array([(period.year, period.number) for period in periods]).T
    if unit == "month" and 1 <= years.min() <= years.max() <= 31 and not is_year_certain:
        steps = [(a.number != b.number) - (a.year != b.year) for a, b in pairwise(periods)]
        numbers *= sum(steps) > 0
    starts = compute_period_starts(_add_century(years), unit, numbers)
    return np.asarray(text.replace_strict(cells, starts, return_dtype=pl.Float64).to_numpy())


def decode_periods(values: Floats, usual_unit: str | None) -> tuple[Floats, str] | None:
    """The starts and the unit of numbers such as 200101, 20011 or 2001.01. None for a counter.

    A counter runs on where a period's number returns to 1. So all numbers must be valid periods,
    and unless they are months as in 200101, they must also reach a new year. Numbers of the
    `usual_unit` need no such evidence, and an invalid one is NaN.
    """
    if usual_unit == "year" and _is_year(values[0]):
        return compute_period_starts(values, "year", np.ones(len(values))), "year"
    for unit, base in ("quarter", 10), ("month", 100), ("week", 100), ("day", 1000):
        scale = base if _is_year(values[0]) else 1
        if usual_unit == PLAIN_NUMBERS or not _is_year(values[0] * scale // base):
            continue
        codes = values * scale
        years, numbers = np.divmod(codes.round(), base)
        numbers[abs(codes - codes.round()) > 1e-6] = 0
        if unit == usual_unit:
            return compute_period_starts(years, unit, numbers), unit
        if np.ptp(years):
            is_evident = np.ptp(numbers) > 0 and numbers.max() > _PERIODS_PER_YEAR[unit] / 2
        else:
            is_evident = unit == "month" and scale == 1
        if is_evident and 1 <= numbers.min() <= numbers.max() <= _PERIODS_PER_YEAR[unit]:
            starts = compute_period_starts(years, unit, numbers)
            if not np.isnan(starts).any() and {unit, usual_unit} != {"month", "week"}:
                return starts, unit
    return None


def infer_unit(name: str, years: Floats, numbers: Floats, usual_unit: str | None) -> str | None:
    """What a column of `numbers` beside `years` counts: by its name, training, or its range."""
    if unit := get_unit(name) or (usual_unit in _PERIODS_PER_YEAR and usual_unit):
        return unit
    unit = next((u for u, count in _PERIODS_PER_YEAR.items() if numbers.max() <= count), "day")
    return unit if np.ptp(years) or unit == "day" or numbers.max() == 12 else None


def get_unit(name: str) -> str | None:
    """The unit of periods that a word in `name` stands for, as in Q or "fiscal quarter"."""
    matches = map(_UNIT_PATTERN.fullmatch, _TOKEN.findall(name.lower()))
    return next((match.lastgroup for match in matches if match), None)


def compute_period_starts(years: Floats | Ints, unit: str, numbers: Floats | Ints) -> Floats:
    """Seconds since 1970, or NaN where the year has no such period. Weeks follow ISO 8601."""
    is_valid = (years >= _MIN_YEAR) & (years <= _MAX_YEAR) & (years % 1 == 0) & (numbers % 1 == 0)
    year = np.where(is_valid, years - 1970, 0).astype(np.int64).astype("M8[Y]")
    offsets = np.clip(numbers - 1, -1, 400).astype(np.int64)
    if unit == "week":
        first_thursday = np.busday_offset(year.astype("M8[D]"), 0, "forward", "Thu")
        inside = first_thursday + offsets.astype("m8[W]")
        starts = inside - np.timedelta64(3, "D")
    elif unit == "day":
        starts = inside = year.astype("M8[D]") + offsets.astype("m8[D]")
    else:
        starts = inside = year + (12 // _PERIODS_PER_YEAR[unit] * offsets).astype("m8[M]")
    is_valid &= inside.astype("M8[Y]") == year
    return np.where(is_valid, starts.astype("M8[s]").astype(np.int64), np.nan)


def _is_year(number: float) -> bool:
    return _MIN_YEAR <= number <= _MAX_YEAR


def _add_century(years: Ints) -> Ints:
    """As in POSIX, 69 is 1969 and 68 is 2068, except that consecutive years stay consecutive."""
    pivot = 69
    while pivot in years and pivot - 1 in years:
        pivot -= 1
    return np.select([years >= 100, years >= pivot], [years, years + 1900], years + 2000)
