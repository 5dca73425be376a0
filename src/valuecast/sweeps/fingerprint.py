"""A hash of an object that is equal in every process, and changes when the object does.

A pickle is unsuitable: it includes caches, and identifies a function by its name or its file.
Class names and attribute names are hashed, so renaming one invalidates checkpoint files.
"""

import hashlib
import inspect
import logging
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial, partialmethod
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from valuecast.exact.mrp import MRP
from valuecast.settings import Settings, is_package_definition
from valuecast.trajectories import Trajectories

_DATA_TYPES = Number, str, list, tuple, dict, np.ndarray, type, NoneType
_USER_DATA_TYPES = *_DATA_TYPES, set, frozenset, bytes, range, Path, Settings, partial
_DESCRIPTOR_TYPES = property, cached_property, partialmethod
_LOCK_TYPES = threading.Lock, type(threading.RLock())


def compute_fingerprint(value: Any) -> str:
    return _compute_digest(value, {}).hex()[:24]


def _compute_digest(value: Any, memo: dict[int, tuple[bytes, Any]]) -> bytes:
    """`memo` breaks cycles, and keeps each object alive so that its id is not reused."""
    if id(value) not in memo:
        memo[id(value)] = b"", value
        digest = hashlib.sha256(type(value).__qualname__.encode())
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digest.update(f"{value.dtype}{value.shape}".encode())
            digest.update(value.ravel().view(np.uint8).data)
        elif (components := _get_components(value)) is None:
            digest.update(repr(value).encode())
        else:
            digest.update(b"".join(_compute_digest(component, memo) for component in components))
        memo[id(value)] = digest.digest(), value
    return memo[id(value)][0]


def _get_components(value: Any) -> list[Any] | None:
    """The values that determine an object's behavior, or None if its `repr` is enough."""
    match value:
        case ModuleType():
            return [value.__name__]
        case type():
            methods = _get_methods(value) if _is_user_code(value) else []
            return [value.__name__, _get_constants(value), *methods]
        case Settings():
            return [value.get_params(deep=False), _get_class_members(value)]
        case Trajectories():
            return [
                value.states,
                value.rewards,
                value.ends,
                value.discounts,
                *value.discrete_columns,
            ]
        case MRP():
            rewards = value.rewards, value.exit_rewards
            return [value.transitions, value.exits, value.start, value.states, *rewards]
        case csr_array():
            return [value.indptr, value.indices, value.data]
        case list() | tuple() | np.ndarray() | Mapping():
            items = value.items() if isinstance(value, Mapping) else value
            return [*items, *(_get_class_members(value) if _is_user_code(type(value)) else [])]
        case set() | frozenset():
            return sorted(map(compute_fingerprint, value))
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case FunctionType():
            return [value.__code__, value.__defaults__, value.__kwdefaults__, _get_variables(value)]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
        case property():
            return [value.fget, value.fset]
        case cached_property():
            return [value.func]
        case logging.Logger():  # Its attributes reach every logger in the process.
            return [value.name]
    if isinstance(value, _LOCK_TYPES):
        return []
    if hasattr(value, "__wrapped__"):  # Such as a function that Numba compiles.
        return [value.__wrapped__]
    if hasattr(value, "__array__"):  # A table or a tensor, whose repr is abbreviated.
        return [np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)]
    if _is_user_code(type(value)) or (
        hasattr(value, "__dict__") and not isinstance(value, np.ufunc)
    ):
        return [_get_attributes(value), _get_class_members(value)]
    if " at 0x" in repr(value):  # An address differs between processes, as a random generator's.
        with suppress(TypeError):
            return list(value.__reduce_ex__(4)[:3])
    return None


def _is_user_code(definition: Any) -> bool:
    """Whether a class or function is outside valuecast, the standard library and site-packages."""
    module_name = getattr(definition, "__module__", None)
    if not isinstance(module_name, str):  # As for Cython's function type.
        return False
    package_name = module_name.partition(".")[0]
    if package_name == "valuecast" or package_name in sys.stdlib_module_names:
        return False
    modules = sys.modules.get(module_name), sys.modules.get(package_name)
    paths = [Path(getattr(module, "__file__", None) or "") for module in modules]
    return not any({"site-packages", "dist-packages"} & set(path.parts) for path in paths)


def _get_attributes(value: Any) -> dict[str, Any]:
    """The instance's `__dict__` and its `__slots__`."""
    classes = filter(_is_user_code, type(value).__mro__)
    members = (item for cls in classes for item in vars(cls).items())
    slots = [name for name, member in members if inspect.ismemberdescriptor(member)]
    filled_slots = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return {**getattr(value, "__dict__", {}), **filled_slots}


def _get_class_members(value: Any) -> list[Any]:
    """The methods and constants of a user's class, which may be edited between two sweeps."""
    return (
        []
        if is_package_definition(type(value))
        else [*_get_methods(type(value)), _get_constants(type(value))]
    )


def _get_methods(cls: type) -> list[Any]:
    """The methods and properties of `cls` and of the user's own base classes.

    `__annotate__` is excluded: its closure is the class namespace, with caches and addresses.
    """
    classes = cls, *filter(_is_user_code, cls.__mro__[1:])
    return [
        member
        for base in classes
        for name, member in vars(base).items()
        if inspect.isfunction(member) or (_is_user_code(base) and _is_method(member))
        if not name.startswith("__annotate")
    ]


def _is_method(member: Any) -> bool:
    """`staticmethod`, `classmethod` and decorators such as `functools.cache` set `__wrapped__`."""
    return isinstance(member, _DESCRIPTOR_TYPES) or hasattr(member, "__wrapped__")


def _get_constants(cls: type) -> dict[str, Any]:
    """The plain data in a class, such as a user's configuration class."""
    bases = (base for base in cls.__mro__[::-1] if not is_package_definition(base))
    members = {name: (base, value) for base in bases for name, value in vars(base).items()}
    return {
        name: value for name, (base, value) in members.items() if _is_constant(base, name, value)
    }


def _is_constant(cls: type, name: str, value: Any) -> bool:
    """A library's private attributes are caches, and `__x__` and `_x_` belong to Python."""
    if not _is_user_code(cls):
        return isinstance(value, _DATA_TYPES) and not name.startswith("_")
    is_reserved = name.startswith("_") and name.endswith("_")
    return not is_reserved and (isinstance(value, _USER_DATA_TYPES) or _is_user_code(type(value)))


def _get_variables(function: FunctionType) -> dict[str, Any]:
    """The globals and nonlocals that a function reads. Library functions are hashed by name."""
    code_objects = [function.__code__]
    for code in code_objects:
        code_objects += filter(inspect.iscode, code.co_consts)
    names = sorted({name for code in code_objects for name in code.co_names})
    variables = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, value in variables.items():
        is_imported = getattr(value, "__module__", None) != function.__module__
        if inspect.isroutine(value) and is_imported and not _is_user_code(value):
            variables[name] = value.__name__
    variables |= inspect.getclosurevars(function).nonlocals
    for module in list(filter(inspect.ismodule, variables.values())):
        # Standard-library modules hold per-process state, such as the environment.
        attributes = {} if module.__name__ in sys.stdlib_module_names else vars(module)
        variables |= {
            f"{module.__name__}.{name}": attributes[name]
            for name in names
            if name in attributes
            and (not callable(attributes[name]) or _is_user_code(attributes[name]))
        }
    return variables
