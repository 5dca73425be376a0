"""Options for the properties of a file that its content does not determine."""

from dataclasses import dataclass, field
from numbers import Integral

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError

DECIMAL_MARKS = ("point", "comma")
DATE_ORDERS = ("day-first", "month-first", "year-first")
PERIOD_UNITS = ("year", "quarter", "month", "week", "day")
PLAIN_NUMBERS = "none"
"""For a time column whose numbers are not calendar periods."""


@dataclass(frozen=True)
class ReadOptions:
    """The `usual_` fields come from training, and apply only where a file is ambiguous."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    """The line or workbook row with the column names, from 1, or 0 if there is none."""
    usual_decimal: str | None = None
    usual_dates: str | None = None
    """An order in `DATE_ORDERS`, a unit of calendar periods, or `PLAIN_NUMBERS`."""
    usual_units: dict[str, str] = field(default_factory=dict)
    """The unit of each column that had one, by its normalized name. Any other is an error."""
    periods_as_text: bool = False
    """Whether pandas periods become text such as 2001Q1, for a model that was fitted on that."""
    bytes_as_literals: bool = False
    """Whether binary cells become labels such as b'a', for a model that has such labels."""

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, DECIMAL_MARKS)
        require_choice("dates", self.dates, (*DATE_ORDERS, *PERIOD_UNITS, PLAIN_NUMBERS))
        line = self.header_line
        if line is not None and not (isinstance(line, Integral) and line >= 0):
            raise SettingError(
                t"{format_option('header_line', line)} is invalid: it must be a line number from "
                t"1, or 0 for no header.",
                code="header_line.invalid",
            )

    @property
    def period_unit(self) -> str | None:
        """What a number such as 200105 counts, if the option `dates` or training tells."""
        return self.dates if self.dates not in (None, *DATE_ORDERS) else self.usual_dates


def require_choice(name: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        option, expected = format_option(name, value), " or ".join(choices)
        raise SettingError(t"{option} is invalid: it must be {expected}.", code=f"{name}.invalid")
