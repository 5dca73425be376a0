"""Numbers with a unit, a percent sign or a currency: 506.1 L/min, 45%, -$1,200.50."""

import re
from collections import Counter
from collections.abc import Collection

import polars as pl

_SYMBOLS = "$¢£¥₠-⃀"
_CURRENCY = rf"[A-Z]{{0,2}}[{_SYMBOLS}]|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|SEK|NOK|DKK|BRL|MXN"
_NUMBER = r"[-+−]?[.,]?\d(?:[\d.,'’]|\s(?=\d{3}))*+(?:[eE][-+]?\d+)?+"
_UNIT = (
    r"(?!(?<=\d)[^/]*[0-9][^/]*$)"  # 2x4 and 2001Q1 have no unit, but 5m3/h has.
    rf"(?:1?/)?(?:[^\W\d_]|[%‰°℃℉{_SYMBOLS}])[\w/%°·*^.()-]{{0,15}}(?: [^\W\d]{{1,2}})?"
)
_QUANTITY = re.compile(rf"[-+−(]?\s?({_CURRENCY})\s?{_NUMBER}\)?|{_NUMBER}\s*+({_UNIT})")
_PLAIN_NUMBER = re.compile(_NUMBER)
_MAX_LABEL_COUNT, _MAX_UNIT_COUNT = 10, 5


def parse_unit(cell: str) -> str | None:
    """The unit of a number, in the singular. None for any other cell."""
    match = _QUANTITY.fullmatch(cell)
    return match and re.sub(r"(?<=^[a-z]{3})([a-z]*)s$", r"\1", match[1] or match[2])


def infer_unit(cells: Collection[str]) -> str | None:
    """The most frequent unit of distinct, stripped `cells`, unless they are labels or have none."""
    counts = Counter(filter(None, map(parse_unit, cells)))
    if 2 * counts.total() <= len(cells) - ("0" in cells):
        return None
    if counts.total() + sum(bool(_PLAIN_NUMBER.fullmatch(c)) for c in cells) < 0.9 * len(cells):
        return None
    ((unit, count),) = counts.most_common(1)
    has_few_values = len(cells) <= _MAX_LABEL_COUNT
    if count >= 0.9 * counts.total():
        are_labels = has_few_values and all(re.fullmatch(r"\d+[A-Z]", cell) for cell in cells)
    else:  # Mixed units, or else labels such as 12A and 14C, or 1st and 2nd.
        are_labels = has_few_values or len(counts) > _MAX_UNIT_COUNT or all(map(str.isalnum, cells))
    return None if are_labels else unit


def strip_unit(text: pl.Series, unit: str) -> pl.Series:
    """The cells without `unit`. Any other unit stays, so that its cell is not a number."""
    text = text.str.strip_chars()
    if re.fullmatch(_CURRENCY, unit):
        currency = rf"\s?{pl.escape_regex(unit)}\s?"
        text = text.str.replace(rf"^\({currency}(.*)\)$", "-$1")  # As accountants write a debit.
        text = text.str.replace(rf"^([-+−]?){currency}", "$1")
    elif re.fullmatch("[a-z]{3,}", unit):
        text = text.str.strip_suffix(unit + "s")
    return text.str.strip_suffix(unit).str.strip_chars_end()
