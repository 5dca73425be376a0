"""Validation of the columns that every form of experience has."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import DataError
from valuecast.validation import Floats, as_finite, as_vector


class DiscreteColumn(NamedTuple):
    """A column of the states that holds one of `size` categories, numbered from `start`."""

    column: int
    start: int
    size: int


def as_rewards(rewards: ArrayLike, row_count: int, name: str = "rewards") -> Floats:
    array = as_finite(rewards, name)
    if array.ndim not in (1, 2) or len(array) != row_count or 0 in array.shape[1:]:
        raise DataError(
            t"{name} has shape {array.shape}, but there are {row_count} states. "
            t"Give it shape ({row_count},), or ({row_count}, K) for K predictions.",
            code="rewards.wrong_shape",
        )
    return array


def as_discounts(discounts: ArrayLike, row_count: int) -> Floats:
    factors = as_vector(discounts, row_count, "discounts")
    for index in np.flatnonzero((factors < 0) | (factors > 1))[:1]:
        value = factors[index]
        raise DataError(
            t"discounts[{index}] is {value:g}, but a discount must be from 0 to 1.",
            code="discounts.out_of_range",
        )
    return factors
