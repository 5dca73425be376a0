"""Conversion of Gymnasium's observations to states."""

import math
from typing import Any

import numpy as np

from valuecast.errors import DataError, SettingError
from valuecast.features.ranges import get_space_keys, read_space
from valuecast.trajectories import DiscreteColumn
from valuecast.validation import Floats


def flatten(space: Any, observations: Any) -> Floats:
    """The states for one observation of `space`, or for a batch as vector environments give.

    The columns are those that a feature map's `from_space` lays out. A discrete value stays one
    number, where Gymnasium's own `flatten` would give a column to each value that it can take.

    Args:
        space: a Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of them.
        observations: one observation, or a batch.

    Returns:
        An (n, d) array.
    """
    return Flattener(space, -1)(observations)


def find_discrete_columns(space: Any) -> tuple[DiscreteColumn, ...]:
    """The columns of `flatten` that come from a Discrete or MultiDiscrete space.

    One with two values is left out, since one number encodes it as well as two.
    """
    low, high, is_discrete = read_space(space)
    return tuple(
        DiscreteColumn(column, int(low[column]), int(high[column] - low[column]) + 1)
        for column in np.flatnonzero(np.logical_and(is_discrete, high > low + 1)).tolist()
    )


class Flattener:
    """`flatten` for `row_count` observations. It copies, as some environments reuse arrays."""

    def __init__(self, space: Any, row_count: int) -> None:
        self._space = space
        self._parts = [(key, Flattener(space[key], row_count)) for key in get_space_keys(space)]
        if not self._parts and getattr(space, "shape", None) is None:
            raise SettingError(
                t"Observations of {space!r} are not a fixed count of numbers. Turn them into a "
                t"Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those, with a "
                t"wrapper such as Gymnasium's TransformObservation.",
                code="space.unsupported",
            )
        self._shape = row_count, 0 if self._parts else math.prod(space.shape)

    def __call__(self, observations: Any) -> Floats:
        try:
            if self._parts:
                return np.hstack([part(observations[key]) for key, part in self._parts])
            return np.array(observations, np.float64).reshape(self._shape)
        except TypeError, ValueError, LookupError:
            raise DataError(
                t"The observation {observations!r:.200} does not fit its space, {self._space!r}.",
                code="observation.wrong_shape",
            ) from None
