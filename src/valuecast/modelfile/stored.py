"""Validating the parts of a tree, which is untrusted: anyone can compute a file's checksum.

Each check raises a ValueError, which `load` converts to a `ModelFileError`.
"""

import math
from collections.abc import Sequence
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeAliasType, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from valuecast.modelfile.tree import Tree

_get_field_types = cache(get_type_hints)


def read_array(
    tree: Tree, name: str, shape: tuple[int, ...], kind: Any = np.float64, below: int | None = None
) -> NDArray[Any]:
    """An array of the tree, checked to be what kernels expect. Indices must be `below` a bound."""
    array = tree[name]
    if not isinstance(array, np.ndarray) or (array.shape, array.dtype) != (shape, kind):
        raise ValueError(f"its {name} do not have shape {shape} and type {np.dtype(kind)}")
    is_valid = np.isfinite(array) if below is None else (array >= 0) & (array < below)
    if not is_valid.all():
        raise ValueError(f"its {name} are out of range")
    return array


def read_number(tree: Tree, name: str) -> float:
    value = read_as(float, tree[name])
    if not math.isfinite(value):
        raise ValueError(f"its {name} is {value}")
    return value


def read_as[Stored](kind: type[Stored], value: Any) -> Stored:
    """The inverse of `dataclasses.asdict`, which checks each field against its annotation."""
    record: Stored = _convert_to_type(kind, value)
    return record


def _convert_to_type(kind: Any, value: Any) -> Any:
    if isinstance(kind, TypeAliasType):
        return _convert_to_type(kind.__value__, value)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        for member in arguments[:-1]:
            try:
                return _convert_to_type(member, value)
            except ValueError, TypeError, KeyError:
                continue
        return _convert_to_type(arguments[-1], value)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        field_types = _get_field_types(kind)
        return kind(
            **{name: _convert_to_type(field_types[name], item) for name, item in value.items()}
        )
    if origin is dict and isinstance(value, dict):
        return {key: _convert_to_type(arguments[1], item) for key, item in value.items()}
    if origin in (list, tuple, Sequence) and isinstance(value, list | tuple):
        items = [_convert_to_type(arguments[0], item) for item in value]
        return tuple(items) if origin is tuple else items
    if kind is float and isinstance(value, int | float):
        return float(value)
    is_array = origin in (np.ndarray, NDArray) and isinstance(value, np.ndarray)
    if is_array or type(value) is kind or (origin is Literal and value in arguments):
        return value
    raise ValueError(f"it has {type(value).__name__} instead of {getattr(kind, '__name__', kind)}")


def require_stored_size(tree: Any, count: int) -> None:
    """Refuse to allocate `count` numbers, unless the tree holds enough to fill it."""
    if count > count_numbers(tree):
        raise ValueError(f"its settings ask for {count:,} weights, which it does not hold")


def count_numbers(tree: Any) -> int:
    """The total size of the arrays in `tree`."""
    if isinstance(tree, dict | list):
        return sum(map(count_numbers, tree.values() if isinstance(tree, dict) else tree))
    return tree.size if isinstance(tree, np.ndarray) else 0
