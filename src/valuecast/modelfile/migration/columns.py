"""Format 1 trees of a table model's columns."""

import re

from valuecast.modelfile.tree import Tree

_BYTES_LITERAL = re.compile(r"""b(['"]).*\1""", re.DOTALL)


def create_label_frequencies(inputs: Tree) -> Tree:
    """Format 1 did not count the training rows of each label, so all count equally."""
    sizes = {j: len(c["labels"]) for j, c in enumerate(inputs["columns"]) if "labels" in c}
    return {"columns": [*sizes], "counts": [[1] * size for size in sizes.values()]}


def has_bytes_literals(inputs: Tree) -> bool:
    """Release 0.1.0 labelled the bytes of a pandas column as Python prints them, such as b'a'."""
    labels = (label for column in inputs["columns"] for label in column.get("labels", ()))
    return any(map(_BYTES_LITERAL.fullmatch, labels))
