"""A tree of JSON values and arrays, with no code in it.

valuecast model 2\\n     what it is, and the version of the format
{...}\\n                 the tree, with each array as {"$array": [type, shape]}
bytes                   the arrays, in the order of the tree, little-endian, row by row
4 bytes                 the CRC-32 of all the above, little-endian
"""

import json
import math
import pickle
import re
import zlib
from functools import reduce
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from valuecast.errors import ModelFileError, SettingError
from valuecast.files import FilePath, open_atomically
from valuecast.modelfile.migration import compute_format_1_checksum, migrate_format_1
from valuecast.modelfile.migration.streams import migrate_pickled_stream
from valuecast.modelfile.tree import Tree

VERSION = 2
_FIRST_LINE = re.compile(rb"valuecast model ([1-9]\d{0,8})\n")
_PICKLED_STREAM = re.compile(rb"[\x80c].{0,32}valuecast\.\w+\.stream", re.DOTALL)
_ARRAY_TYPE = re.compile(r"\|[biu]1|<[iuf][248]")
_DAMAGE_ERRORS = (
    AttributeError,
    EOFError,
    LookupError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
    pickle.UnpicklingError,
)


def write(path: FilePath, tree: Tree) -> None:
    """Write `tree`. If that fails, any file already at `path` is as it was."""
    arrays = []

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            arrays.append(np.asarray(value, value.dtype.newbyteorder("<"), order="C"))
            return {"$array": [arrays[-1].dtype.str, value.shape]}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise SettingError(
            t"A model file holds numbers, text and arrays, but not {value!r}.",
            code="model_file.unstorable_value",
        )

    header = _format_first_line(VERSION) + f"{json.dumps(tree, default=encode_value)}\n".encode()
    parts = [memoryview(header), *(array.reshape(-1).data for array in arrays)]
    with open_atomically(path) as file:
        file.writelines([*parts, _compute_checksum(parts)])


def read(path: FilePath) -> Tree:
    """The tree that `write` stored, in the current format and with tuples as lists."""
    try:
        with Path(path).open("rb") as file:
            if _PICKLED_STREAM.match(file.peek(64)):
                return migrate_pickled_stream(file.read())
            version = _read_version(file, path)
            tree = _read_tree(file, version)
        return migrate_format_1(tree) if version == 1 else tree
    except OSError as cause:
        reason = cause.strerror or cause
        raise ModelFileError(
            t"Cannot read {path}: {reason}.", code="model_file.read_failed"
        ) from None
    except ModelFileError:
        raise
    except MemoryError:
        raise ModelFileError(
            t"{path} is damaged, or too large for the memory here.", code="model_file.damaged"
        ) from None
    except _DAMAGE_ERRORS:
        raise ModelFileError(
            t"{path} is damaged or incomplete. Copy it again, or fit the model again.",
            code="model_file.damaged",
        ) from None


def _compute_checksum(parts: list[memoryview]) -> bytes:
    return reduce(lambda crc, part: zlib.crc32(part, crc), parts, 0).to_bytes(4, "little")


def _format_first_line(version: int) -> bytes:
    return f"valuecast model {version}\n".encode()


def _read_version(file: BufferedReader, path: FilePath) -> int:
    match = _FIRST_LINE.fullmatch(file.readline(32))
    if not match:
        raise ModelFileError(
            t"{path} is not a valuecast model file.", code="model_file.unrecognized"
        )
    if (version := int(match[1])) > VERSION:
        raise ModelFileError(
            t"{path} has format {version}, but this release reads formats up to {VERSION}. "
            t"Upgrade valuecast to open it.",
            code="model_file.newer_format",
        )
    return version


def _read_tree(file: BufferedReader, version: int) -> Tree:
    """Arrays are read without a copy. Memory that a truncated file never fills is not committed."""
    header = file.readline()
    parts = [memoryview(_format_first_line(version) + header)]
    arrays: list[NDArray[Any]] = []

    def decode_node(node: Tree) -> Any:
        if not isinstance(node.get("$array"), list):
            return node
        dtype, shape = node["$array"]
        if not _ARRAY_TYPE.fullmatch(dtype):
            raise ValueError
        arrays.append(np.empty(shape, dtype))
        content = arrays[-1].reshape(-1).data
        if file.readinto(content) != content.nbytes:
            raise ValueError
        parts.append(content)
        return arrays[-1]

    tree = json.loads(header, object_hook=decode_node)
    size = len(header) + sum(array.nbytes for array in arrays)
    # An empty array takes no bytes, however many rows it claims for a loop to go through.
    has_plausible_shapes = all(math.prod(filter(None, array.shape)) <= size for array in arrays)
    checksum = (compute_format_1_checksum if version == 1 else _compute_checksum)(parts)
    has_valid_checksum = file.read(len(checksum) + 1) == checksum
    if not (has_valid_checksum and has_plausible_shapes and isinstance(tree, dict)):
        raise ValueError
    return tree
