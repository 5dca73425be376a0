"""Conversion between numbers and text, with a decimal point or a decimal comma."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

AMBIGUOUS_NUMBER = r"^\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*$"
"""A number whose mark may be a decimal mark or a thousands separator."""
UNAMBIGUOUS_POINT = r"^-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))$"
"""A number whose point cannot separate thousands."""
THREE_DIGIT_INTEGER = r"^\s*[1-9]\d\d\s*$"
"""An integer such as 997, beside which 1.004 may be 1004. Not -999, which may be a sentinel."""


def parse_numerals(text: pl.Series, mark: str) -> pl.Series:
    """Null where a cell is not a number. Thousands separators must form groups of three."""
    if mark == "point":
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() == text.null_count():
            return values
    cell = pl.first().str.normalize("NFKC").str.replace_many(["−", "- ", "+ "], ["-", "-", "+"])
    if mark == "comma":
        cell = cell.str.replace_many([".", ","], [",", "."])
    is_grouped = cell.str.contains(r"^[-+]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?$")
    ungrouped = pl.when(is_grouped).then(cell.str.replace_all("[, '’]", "")).otherwise(cell)
    return text.to_frame().select(ungrouped.cast(pl.Float64, strict=False)).to_series()


def format_numbers(values: pl.Series, mark: str | None = None) -> pl.Series:
    """Text for numbers that share a column with text cells.

    1.849 becomes 1849e-3, so that no decimal mark inferred later can turn it into 1849.
    """
    text = values.cast(pl.String).str.strip_suffix(".0")
    text = text.str.replace(r"^(-?[1-9]\d{0,2})\.(\d{3})$", "${1}${2}e-3")
    return text.str.replace(".", ",", literal=True) if mark == "comma" else text


def restore_decimal_points(text: pl.Series) -> pl.Series:
    """Convert the 1849e-3 of `format_numbers` back to 1.849, for use as a label."""
    return text.str.replace(r"^(-?[1-9]\d{0,2})(\d{3})e-3$", "${1}.${2}")


def get_majority_mark(marks: Mapping[str, str]) -> str | None:
    """The decimal mark of most columns, or None if there is a tie."""
    counts = Counter(marks.values())
    return None if counts["point"] == counts["comma"] else counts.most_common(1)[0][0]
