"""Reading a pickle as data. No module that it names is imported, and no function is called."""

import pickle
import re
from io import BytesIO
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_ARRAY_TYPE = re.compile(r"[<>|][biufU]\d+")


class Record:
    """Stands in for an object: it holds the arguments of its constructor, and its state."""

    class_name: str
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        record = super().__new__(cls)
        record.arguments = arguments
        if cls.class_name == "_reconstructor":  # Protocols 0 and 1: (class, base, base's value).
            record.class_name, record.arguments = arguments[0].class_name, arguments[2] or ()
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __getitem__(self, attribute: str) -> Any:
        return self.state[attribute]

    def _discard_arguments(self, *arguments: Any) -> None:
        """A user's feature map may hold any collection. It is passed again, so it is not read."""

    __call__ = __setitem__ = append = extend = _discard_arguments


class _RecordUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Record]:
        return type("Record", (Record,), {"class_name": name})


class PickleReader:
    """Converts parts of a pickle to JSON values, tuples and arrays.

    Attributes:
        root: the pickled object, with a `Record` for each instance of a class.
    """

    def __init__(self, content: bytes) -> None:
        self.root = _RecordUnpickler(BytesIO(content)).load()
        # Shared references could otherwise expand a small file exponentially.
        self._remaining_size = 16 * len(content)

    def convert_value(self, value: Any) -> Any:
        converted = self._convert_node(value)
        self._remaining_size -= getattr(converted, "nbytes", 0) + 1
        if self._remaining_size < 0:
            raise ValueError("its references expand beyond its size")
        return converted

    def _convert_node(self, value: Any) -> Any:
        match value:
            case None | bool() | int() | float() | str():
                return value
            case list() | tuple():
                return type(value)(map(self.convert_value, value))
            case dict():
                return {key: self.convert_value(item) for key, item in value.items()}
            case Record(class_name="_reconstruct", state=(_, shape, dtype, is_fortran, buffer)):
                return _create_array(buffer, dtype, shape, "F" if is_fortran else "C")
            case Record(
                class_name="_frombuffer", arguments=(buffer, dtype, shape, "C" | "F" as order)
            ):
                return _create_array(buffer, dtype, shape, order)
            case Record(class_name="scalar", arguments=(dtype, buffer)):
                return _create_array(buffer, dtype, (), "C").item()
            case Record(class_name=name) if name in _SETTINGS_PARAMETERS:
                names = value["_names"] if name == "Concat" else _SETTINGS_PARAMETERS[name].split()
                return {
                    "class": name,
                    "params": {key: self.convert_value(value[key]) for key in names},
                }
            case Record(class_name=name, state=dict()) if name in _DATACLASSES:
                return self.convert_value(value.state)
        raise ValueError(f"it holds an unexpected {getattr(value, 'class_name', type(value))}")


def _create_array(buffer: Any, dtype: Record, shape: tuple[int, ...], order: Any) -> NDArray[Any]:
    if isinstance(buffer, Record):  # Protocols 0 to 2 store bytes as a call, on text or on nothing.
        buffer = "".join(buffer.arguments[:1]).encode("latin-1")
    code = dtype.state[1] + dtype.arguments[0]
    if not _ARRAY_TYPE.fullmatch(code):
        raise ValueError(f"it holds an array of type {code}")
    return np.frombuffer(buffer, code).reshape(shape, order=order).copy()


# The classes of release 0.1.0 that a stream holds outside the trees of its value models.
_SETTINGS_PARAMETERS = {
    "Aggregation": "low high bins columns",
    "Concat": "",
    "Encoder": "n_inputs levels trends signal_trends seasons seasons_by_clock calendar age_unit "
    "forgetful",
    "Fallback": "features weights usual ramp",
    "Grid": "edges columns",
    "Identity": "width columns intercept",
    "Leaves": "splits edges",
    "Levels": "sources rules",
    "Prior": "lam A ridge b record",
    "RBF": "centers widths columns",
    "Seasons": "period slots span discount",
    "Trends": "spans",
}
_DATACLASSES = {
    *("Category", "Clock", "Conventions", "Fingerprint", "Inputs"),
    *("Number", "Question", "Score", "Structure", "Target"),
}
