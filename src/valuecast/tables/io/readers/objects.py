"""Conversion of Python objects to a column, for cells that Polars cannot hold in one type."""

import hashlib
import uuid
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from valuecast.tables.io.numerals import format_numbers

_MAX_LABEL_BYTES = 64
_FRACTIONAL_TYPES = (float, np.floating, Decimal)
_BOOLEAN_TYPES = (bool, np.bool_)


def format_objects(name: str, cells: Sequence[Any], bytes_as_literals: bool = False) -> pl.Series:
    """A text column, with null for None. Among numbers, True is 1 and False is 0."""
    types = set(map(type, cells)) - {*_BOOLEAN_TYPES}
    if any(issubclass(kind, (int, np.integer, *_FRACTIONAL_TYPES)) for kind in types):
        cells = [int(cell) if isinstance(cell, _BOOLEAN_TYPES) else cell for cell in cells]
    format_cell = str if bytes_as_literals else _format_cell
    text = pl.Series(name, [None if c is None else format_cell(c) for c in cells], pl.String)
    if not any(issubclass(kind, _FRACTIONAL_TYPES) for kind in types):
        return text
    is_number = pl.Series([isinstance(cell, _FRACTIONAL_TYPES) for cell in cells])
    return format_numbers(text).zip_with(is_number, text)


def _format_cell(cell: Any) -> str:
    return _format_bytes(cell) if isinstance(cell, bytes) else str(cell)


def _format_bytes(cell: bytes) -> str:
    """The label that a text export of the same ID would have: its text, a UUID or hex digits."""
    with suppress(UnicodeDecodeError):
        if (text := cell.decode()).isprintable():
            return text
    if len(cell) == 16:
        return str(uuid.UUID(bytes=cell))
    return "0x" + (hashlib.sha256(cell).digest() if len(cell) > _MAX_LABEL_BYTES else cell).hex()
