"""Objects that their constructor's arguments describe in full, in scikit-learn's manner."""

import inspect
import threading
from functools import cache
from typing import Any, Self

import numpy as np

from valuecast.errors import SettingError
from valuecast.modelfile.registry import (
    SETTINGS_CLASSES,
    STORED_KEYS,
    find_settings_tag,
    resolve_tag,
)

_JSON_SCALAR_TYPES = {type(None), bool, int, float, str}
_VERSION_LOCK = threading.Lock()

type Version = list[bool]
"""A token for one state of one `Settings` object. It is empty until that object is changed."""


class Settings:
    """Keeps each constructor argument, unmodified, in an attribute of the same name.

    The constructor checks the arguments and derives other attributes from them. A change, through
    `set_params` or by assignment, runs the constructor again, so no derived attribute is stale.
    """

    # In a slot, the version is not among the attributes that are copied, pickled or hashed.
    __slots__ = "__dict__", "__weakref__", "_settings_version"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments; if `deep`, also theirs, as `outer__inner`."""
        params = {name: getattr(self, name) for name in self._get_defaults()}
        for name, value in list(params.items()) if deep else ():
            if isinstance(value, Settings):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **changes: Any) -> Self:
        """Change arguments in place. After an error, the object is as it was."""
        rebuilt = self.replace(**changes)
        vars(self).clear()
        vars(self).update(vars(rebuilt))
        with _VERSION_LOCK:
            getattr(self, "_settings_version", []).append(True)
            object.__setattr__(self, "_settings_version", [])
        return self

    def replace(self, **changes: Any) -> Self:
        """A new object with some arguments changed. It shares no settings, and no learning."""
        params = self.get_params(deep=False)
        nested: dict[str, dict[str, Any]] = {name: {} for name in params}
        for key, value in changes.items():
            name, _, inner = key.partition("__")
            if name not in params:
                raise SettingError(
                    t"{type(self).__name__} has no setting {name!r}. It has: {', '.join(params)}.",
                    code="setting.unknown",
                )
            (nested[name] if inner else params)[inner or name] = value
        for name, value in params.items():
            if isinstance(value, Settings):
                params[name] = value.replace(**nested[name])
            elif nested[name]:
                raise SettingError(
                    t"{name} is {value!r}, which has no settings of its own.",
                    code="setting.not_nested",
                )
        return self.from_params(params)

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Self:
        """The inverse of `get_params(deep=False)`."""
        return cls(**params)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) and name in self._get_defaults():
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __sklearn_clone__(self) -> Self:
        return self.replace()

    def __repr__(self) -> str:
        defaults = self._get_defaults()
        with np.printoptions(threshold=8, edgeitems=2, legacy="1.25"):
            texts = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        arguments = [
            f"{name}={' '.join(text.split())}"
            for name, text in texts.items()
            if text != repr(defaults.get(name))
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"

    @classmethod
    @cache
    def _get_defaults(cls) -> dict[str, Any]:
        """Each constructor argument, with its default."""
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}


_OWNER_TYPES = Settings, list, tuple


def collect_versions(settings: Settings) -> tuple[Version, ...]:
    """The current versions of `settings` and of all settings nested in it.

    `any(versions)` is true once one of these objects has changed, and is cheap enough for `step`.
    """
    versions: dict[int, Version] = {}
    pending = [settings]
    with _VERSION_LOCK:
        while pending:
            owner = pending.pop()
            versions[id(owner)] = version = getattr(owner, "_settings_version", [])
            object.__setattr__(owner, "_settings_version", version)
            pending += [
                item
                for value in list(vars(owner).values())  # Another thread may cache a property.
                if isinstance(value, _OWNER_TYPES)
                for item in (value if isinstance(value, (list, tuple)) else (value,))
                if isinstance(item, Settings) and id(item) not in versions
            ]
    return tuple(versions.values())


def serialize_settings(value: Any) -> Any:
    """`value` as JSON and arrays. A user's own code is replaced by a placeholder."""
    if type(value) in _JSON_SCALAR_TYPES:
        return value
    if isinstance(value, (list, tuple, range)):
        return [
            item if type(item) in _JSON_SCALAR_TYPES else serialize_settings(item) for item in value
        ]
    if isinstance(value, dict):
        return {
            key: item if type(item) in _JSON_SCALAR_TYPES else serialize_settings(item)
            for key, item in value.items()
        }
    cls: type = type(value)
    if isinstance(value, Settings) and (tag := find_settings_tag(cls)):
        params = _rename_keys(value.get_params(deep=False), STORED_KEYS.get(tag, {}))
        return {"class": tag, "params": serialize_settings(params)}
    if isinstance(value, (np.generic, str, int, float)):
        return value.item() if isinstance(value, np.generic) else value
    if hasattr(value, "__array__"):
        return np.array(value)
    return {"class": None, "name": getattr(value, "__name__", type(value).__name__)}


def deserialize_settings(tree: Any) -> Any:
    """The inverse of `serialize_settings`. Only the classes in the registry can be named."""
    if isinstance(tree, list):
        return [deserialize_settings(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "class" not in tree:
        return {key: deserialize_settings(item) for key, item in tree.items()}
    cls = resolve_tag(tree["class"], SETTINGS_CLASSES)
    names = {key: name for name, key in STORED_KEYS.get(tree["class"], {}).items()}
    return cls.from_params(_rename_keys(deserialize_settings(tree["params"]), names))


def _rename_keys(params: dict[str, Any], new_keys: dict[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in params.items()} if new_keys else params


def is_storable(tree: Any) -> bool:
    """Whether serialized settings can be restored: they hold no code of the user's."""
    if isinstance(tree, dict):
        return tree.get("class", "") is not None and is_storable(list(tree.values()))
    return not isinstance(tree, list) or all(map(is_storable, tree))


def is_package_definition(definition: object) -> bool:
    """Whether a class or a function comes from this package."""
    return definition.__module__.startswith("valuecast.")
