"""Replacements for each node of a model's tree: wrong types, shapes, sizes and classes."""

import numpy as np

from valuecast.automatic import Trends
from valuecast.features import OneHot
from valuecast.learners import Decay
from valuecast.settings import serialize_settings

GENERIC_REPLACEMENTS = [None, "os.system", -1, [], {"class": "Popen", "params": {"args": "false"}}]
NUMBERS = [0, 3, 0.5, 10**4, 10**7, 2**31 - 1, 10**30, 1e300, np.nan, True, [2, 2]]
STRINGS = ["", "LinearValue", "Identity", "signal", "neural", "x", 1.5]
OBJECTS = serialize_settings([OneHot(2), Decay(0.1), Trends()])


def generate_mutations(tree, location=""):
    """(location, parent, key, replacement) for each node and each of its replacements."""
    for key, value in list(tree.items() if isinstance(tree, dict) else enumerate(tree)):
        for replacement in (*GENERIC_REPLACEMENTS, *_generate_replacements(value)):
            yield f"{location}/{key}", tree, key, replacement
        if isinstance(value, dict | list):
            yield from generate_mutations(value, f"{location}/{key}")


def _generate_replacements(value):
    if isinstance(value, str):
        yield from STRINGS
    elif isinstance(value, dict):
        yield from ({}, dict(list(value.items())[1:]), value | {"more": 1}, _nest_deeply(value))
        yield from OBJECTS if "class" in value else ()
    elif isinstance(value, list | tuple):
        yield from (value[:-1], [*value, *value], value[::-1], [value], [10**7], [0.5] * 40)
    elif isinstance(value, np.ndarray):
        yield from (value[None], value.T, value * 0, np.zeros((10**9, 0)), value.tolist())
        yield from (value[:-1], value[:0], value[..., :-1], value[::-1]) if value.ndim else ()
        yield from (np.concatenate([np.atleast_1d(value)] * 3), np.ones(value.shape, np.int8))
        for number in (1, 40, 10**6) if value.dtype.kind in "iu" else (-1, 1e30, np.nan):
            yield np.full_like(value, number)
    else:
        yield from NUMBERS


def _nest_deeply(value):
    for _ in range(60):
        value = {"class": "Concat", "params": {"map0": value}}
    return value
