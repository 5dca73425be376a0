"""Converting the tree of a format 1 file to the current format. No other code knows format 1.

The functions are pure, and name stored keys literally, so that renaming code cannot change them.
"""

import hashlib

from valuecast.modelfile.migration.models import migrate_value_model
from valuecast.modelfile.migration.tables import migrate_table_model
from valuecast.modelfile.tree import Tree


def compute_format_1_checksum(parts: list[memoryview]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def migrate_format_1(tree: Tree) -> Tree:
    """The format 2 tree of the model that a format 1 `tree` describes."""
    return migrate_table_model(tree) if tree["kind"] == "table" else migrate_value_model(tree)
