"""Parsing of text as dates with times, by trying the usual formats."""

import re
from datetime import timedelta
from functools import cache, partial
from itertools import product

import polars as pl

from valuecast.threads import MIN_THREADED_ROWS, map_threads

# Polars' own inference silently assumes day-first dates, so each format is tried explicitly.
_UNAMBIGUOUS_DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y %m %d", "%Y%m%d", "%Y-%B-%d", "%Y %B %d"),
    *("%d %B %Y", "%d-%B-%Y", "%d/%B/%Y", "%d-%B-%y", "%d %B %y", "%B %d %Y", "%A %d %B %Y"),
    *("%G-W%V-%u", "%A %B %d %Y"),
]
_DATE_FORMATS_BY_ORDER = {
    "day-first": [f"%d{s}%m{s}%{year}" for s in "/-. " for year in "Yy"],
    "month-first": [f"%m{s}%d{s}%{year}" for s in "/- " for year in "Yy"],
    "year-first": [f"%y{s}%m{s}%d" for s in "/-. "],
}
# Polars parses a format of fixed width seven times as fast, so those come first.
_TIME_FORMATS = [" %H:%M:%S", "T%H:%M:%S", " %H:%M:%S%.3f", "T%H:%M:%S%.3f", " %H:%M"]
_TIME_FORMATS += [" %H:%M:%S%.f", "T%H:%M:%S%.f", " %I:%M:%S%.f %p", " %I:%M %p"]
_TIME_FORMATS += [" %H.%M.%S", " %H %M %S", " %H %M", " %H%M%S", "%H%M%S", "%H%M", ":%H%M"]
_TIME_SUFFIXES = ["", *(time + zone for zone, time in product(["", "%#z"], _TIME_FORMATS))]
_PATTERNS = {" ": r"\s*", "%#z": r"\s*[-+−A-Za-z].*", "%.f": r"(\.\d+)?", "%.3f": r"(\.\d+)?"}
_PATTERNS |= dict.fromkeys(["%Y", "%G"], r"\s*\d{4}") | dict.fromkeys(
    ["%A", "%B", "%p"], "[A-Za-z]+"
)
"""For the parts of a format, other than numbers of two digits and literal characters."""
_NORMALIZATIONS = {
    r"^\s+|\s+$": "",
    r"(\d)[T_](\d)": "$1 $2",
    r"(:\d\d),(\d+)": "$1.$2",
    r",?\s+": " ",
    r" ?(Z|UTC|GMT)$": "+00:00",
    r"^(\d{4}-\d\d)$": "$1-01",
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": "$1",  # A week, as pandas writes it.
    r"^(\S+ \d\d?|\d{4} \d\d? \d\d? \d\d?)$": "$1 00",
}
_END_OF_DAY = r" 24:00((?::00)?(?:[-+ ]|$))"
_YEAR_1800, _YEAR_2300 = -54 * 10**14, 104 * 10**14
"""In microseconds."""


def parse_datetimes(text: pl.Series, order: str = "") -> pl.Series:
    """Repeatedly apply the format of the first unparsed cell to all the unparsed cells."""
    time_format = _find_format(text[0], order)
    if time_format:
        starts = range(0, len(text), MIN_THREADED_ROWS)
        slices = (text.slice(start, MIN_THREADED_ROWS) for start in starts)
        parse_slice = partial(_apply_format, time_format=time_format)
        dates = pl.concat(map_threads(parse_slice, slices))
    else:
        dates = text.clear(len(text)).cast(pl.Datetime("us", "UTC"))
    is_end_of_day = None  # Until the text is normalized.
    while dates.has_nulls():
        is_unparsed = dates.is_null()
        time_format = _find_format(text[is_unparsed.arg_max() or 0], order)
        if time_format is not None:
            dates = dates.fill_null(_apply_format(text.set(~is_unparsed, None), time_format))
        elif is_end_of_day is not None:
            break
        else:
            for pattern, replacement in _NORMALIZATIONS.items():
                text = text.str.replace_all(pattern, replacement)
            is_end_of_day = text.str.contains(_END_OF_DAY)
            text = text.str.replace(_END_OF_DAY, " 00:00$1")
    if is_end_of_day is None:
        return dates
    return (dates + timedelta(days=1)).zip_with(is_end_of_day, dates)


def _find_format(cell: str, order: str) -> str | None:
    """Patterns exclude nearly every format, a hundred times as fast as Polars would."""
    for date_format in _UNAMBIGUOUS_DATE_FORMATS + _DATE_FORMATS_BY_ORDER.get(order, []):
        if date := _compile_format(date_format).match(cell):
            for suffix in _TIME_SUFFIXES:
                may_match = _compile_format(suffix).fullmatch(cell, date.end())
                if may_match and _apply_format(pl.Series([cell]), date_format + suffix).count():
                    return date_format + suffix
    return None


@cache
def _compile_format(time_format: str) -> re.Pattern[str]:
    """A pattern that matches at least the text that the format parses."""
    tokens = re.findall(r"%(?:\.3?|#)?.|.", time_format)
    patterns = (_PATTERNS.get(t, r"\s*\d{1,2}+" if t[0] == "%" else re.escape(t)) for t in tokens)
    return re.compile("".join(patterns))


def _apply_format(text: pl.Series, time_format: str, exact: bool = True) -> pl.Series:
    """Null where the text does not match, and for distant years, since %Y accepts 24 as a year."""
    dates = text.str.to_datetime(
        time_format, time_unit="us", time_zone="UTC", strict=False, exact=exact, cache=False
    )
    microseconds = dates.to_physical().to_numpy()
    is_distant = (microseconds < _YEAR_1800) | (microseconds > _YEAR_2300)
    return dates.set(pl.Series(is_distant), None) if is_distant.any() else dates
