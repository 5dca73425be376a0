"""Arguments that take one value, a list of values, or comma-separated text."""

import csv
from collections.abc import Iterable

from valuecast.errors import SettingError

type Name = str | int
type Names = Name | Iterable[Name] | None


def parse_names(names: Names) -> tuple[str, ...]:
    """Split comma-separated text, in which a name that contains a comma is quoted."""
    if isinstance(names, str):
        try:
            names = [name for row in csv.reader(names.splitlines()) for name in row if name.strip()]
        except csv.Error as cause:
            raise SettingError(t"Cannot read {names:q}: {cause}.", code="names.invalid") from None
    return convert_to_strings(names)


def convert_to_strings(values: float | str | Iterable[float | str] | None) -> tuple[str, ...]:
    if values is None:
        return ()
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    return tuple(str(value).strip() for value in values)
