"""The model file. This package knows no model."""

from valuecast.modelfile.format import VERSION, read, write
from valuecast.modelfile.migration import migrate_format_1
from valuecast.modelfile.stored import (
    count_numbers,
    read_array,
    read_as,
    read_number,
    require_stored_size,
)
from valuecast.modelfile.tree import Tree

__all__ = [
    "VERSION",
    "Tree",
    "count_numbers",
    "migrate_format_1",
    "read",
    "read_array",
    "read_as",
    "read_number",
    "require_stored_size",
    "write",
]
