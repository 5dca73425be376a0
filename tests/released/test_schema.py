"""The stored keys and tags are pinned. Changing one needs a migration: see docs/architecture.md."""

from pathlib import Path

import pytest

import valuecast as vc
from tests.released.make import create_module

DIRECTORY = Path(__file__).parent
DATA_KEYS = {"left_out", "rivals", "shares", "tensors", "usual_units"}
"""These hold dictionaries whose keys are data, such as column names."""


def list_keys(tree, parent):
    """`parent.key` for each key. A tagged dictionary is named by its tag."""
    if isinstance(tree, list | tuple):
        for item in tree:
            yield from list_keys(item, parent)
    elif isinstance(tree, dict) and parent.rpartition(".")[2] not in DATA_KEYS:
        if "class" in tree:
            yield from list_keys(tree.get("params"), tree["class"])
            return
        parent = tree.get("kind", parent)
        for key, item in tree.items():
            yield (path := f"{parent}.{'map0' if key.startswith('map') else key}")
            yield from list_keys(item, path)


def list_stored_keys():
    trees = [vc.load_stream(path).to_tree() for path in DIRECTORY.glob("0.1.0/stream-*.pickle")]
    for path in DIRECTORY.glob("0.1.0/*.vcast"):
        custom_settings = {"module": create_module()} if path.stem == "torch" else {}
        trees.append(vc.load(path, **custom_settings).to_tree())
    return sorted(set(list_keys(trees, "")))


def test_stored_keys_match_snapshot():
    pytest.importorskip("torch")
    assert list_stored_keys() == (DIRECTORY / "schema.txt").read_text().splitlines()


if __name__ == "__main__":
    (DIRECTORY / "schema.txt").write_text("\n".join(list_stored_keys()) + "\n")
