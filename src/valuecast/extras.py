"""Importing a library that only an optional extra installs."""

from importlib import import_module
from typing import Any

from valuecast.errors import ValuecastError


class MissingExtraError(ValuecastError, ImportError):
    """An optional library is not installed."""


def import_extra(module: str, extra: str) -> Any:
    """The module, or an error of one line that says how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as cause:
        name = cause.name or module
        error = MissingExtraError(
            t"This needs {name}, which is not installed. "
            t'In your clone of valuecast, run: pip install ".[{extra}]"',
            code="extra.missing",
        )
        error.name = name
        raise error from None
