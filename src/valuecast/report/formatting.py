"""Formatting of numbers, dates and names for the report."""

from datetime import datetime, timedelta
from decimal import Decimal
from math import log10


def format_number(x: float, digits: int = 3) -> str:
    """Round to `digits` significant digits, but keep every digit of the integer part."""
    if x and not 1e-4 <= abs(x) < 1e12:
        text = f"{x:.{digits}g}"
    elif abs(x) >= 10**digits:
        text = f"{x:,.0f}"
    else:
        text = f"{Decimal(f'{x + 0.0:.{digits}g}'):,f}"
    return text.replace("-", "−")


def format_percent(fraction: float) -> str:
    """Only exactly 0 is "0%", and only exactly 1 is "100%"."""
    if 0 < fraction < 0.001:
        return "under 0.1%"
    if 0.999 < fraction < 1:
        return "over 99.9%"
    return f"{fraction:.1%}".replace(".0%", "%")


def to_datetime(seconds: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=seconds)


def format_range(start: float, stop: float, is_dated: bool = False) -> str:
    """A range of numbers or dates. The narrower it is, the more digits it has."""
    span = stop - start
    if is_dated:
        time_format = "" if span > 3 * 86400 else ", %H:%M" if span > 600 else ", %H:%M:%S"
        first, last = (f"{to_datetime(t):%d %b %Y{time_format}}".lstrip("0") for t in (start, stop))
    else:
        digits = 4 + int(log10(1 + abs(start) / span)) if span else 7
        first, last = format_number(start, digits), format_number(stop, digits)
    return first if first == last else f"{first} to {last}"


def abbreviate_text(text: str, max_length: int = 60) -> str:
    """Elide the middle of a long text. Similar names tend to differ at one end."""
    end_length = (max_length - 1) // 2
    return text if len(text) <= max_length else f"{text[:end_length]}…{text[-end_length:]}"


def format_column_name(name: str) -> str:
    """A file without a header has numeric column names, which would read as measurements."""
    return f"column {name}" if name.isdecimal() else name
