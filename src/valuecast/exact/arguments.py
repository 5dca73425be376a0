"""Validation of the arrays that define an `MRP`."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from valuecast.errors import DataError
from valuecast.validation import Flags, Floats, as_finite, as_numbers, as_vector, check_integer

TOLERANCE = 1e-9


def as_square_matrix(matrix: Any, name: str, n: int | None = None) -> csr_array:
    """A finite (n, n) matrix, dense or sparse, as a sparse copy that stores no zeros."""
    array: Any = matrix if issparse(matrix) else as_numbers(matrix, name)
    size = n or max(array.shape, default=0)
    if array.shape != (size, size) or not size or array.dtype.kind not in "biuf":
        raise DataError(
            t"{name} has shape {array.shape}, but must hold real numbers, "
            t"in one row and one column for each state.",
            code="matrix.not_square",
        )
    square: csr_array = csr_array(array, dtype=np.float64, copy=True)
    try:
        square.check_format()
    except ValueError as cause:
        raise DataError(
            t"{name} is not a valid sparse matrix: {cause}.", code="matrix.malformed"
        ) from None
    square.sum_duplicates()
    square.eliminate_zeros()
    _reject_entries(
        square, ~np.isfinite(square.data), name, "Give a finite number.", "array.not_finite"
    )
    return square


def as_probabilities(transitions: Any, exits: ArrayLike | None) -> tuple[csr_array, Floats]:
    """The (n, n) transition and (n, k) termination probabilities, whose rows together sum to 1."""
    moves = as_square_matrix(transitions, "transitions")
    n = moves.shape[0]
    exits = np.zeros((n, 0)) if exits is None else as_finite(exits, "exits")
    if exits.ndim not in (1, 2) or len(exits) != n:
        raise DataError(
            t"exits has shape {exits.shape}, but must be ({n}, k) for k ways to end.",
            code="exits.wrong_shape",
        )
    exits = exits[:, None] if exits.ndim == 1 else exits
    if min(moves.data.min(initial=0), exits.min(initial=0)) < 0:
        remedy = "A probability cannot be negative."
        for name, matrix in ("transitions", moves), ("exits", csr_array(exits)):
            _reject_entries(matrix, matrix.data < 0, name, remedy, "probability.negative")
    totals = moves.sum(axis=1) + exits @ np.ones(exits.shape[1])
    for row in np.flatnonzero(abs(totals - 1) > TOLERANCE):
        total = totals[row]
        raise DataError(
            t"Row {row} of transitions sums to {total:.12g}, exits included, but must sum to 1. "
            t"Correct the row, or put its probability of terminating in exits.",
            code="transitions.not_normalized",
        )
    # Over a long episode, even an excess within the tolerance would compound.
    moves.data /= np.repeat(totals, np.diff(moves.indptr))
    return moves, exits / totals[:, None]


def as_rewards(rewards: Any, n: int) -> Floats | csr_array:
    """A vector with the reward for leaving each state, or a matrix with one per transition."""
    array: Any = rewards if issparse(rewards) else as_finite(rewards, "rewards")
    if array.ndim == 0:
        return np.full(n, array)
    if issparse(array) or (array.shape == (n, n) and n > 1):
        return as_square_matrix(array, "rewards", n)
    return as_vector(array, n, "rewards").copy()


def as_exit_rewards(rewards: ArrayLike, exits: Floats) -> Floats:
    """A reward for each entry of `exits`, from one for each entry or for each column."""
    array = as_finite(rewards, "exit_rewards")
    n, k = exits.shape
    if not k:
        raise DataError(
            t"exit_rewards was given without exits. Give both, or neither.",
            code="exit_rewards.without_exits",
        )
    if array.shape == (n,) and k == 1:
        array = array[:, None]
    if array.shape not in ((), (k,), (1, k), (n, k)):
        raise DataError(
            t"exit_rewards has shape {array.shape}, but must be ({k},) or ({n}, {k}).",
            code="exit_rewards.wrong_shape",
        )
    return np.broadcast_to(array, exits.shape).copy()


def as_start_distribution(start: ArrayLike, n: int) -> Floats:
    """The probability of starting in each state, from probabilities or from a state's index."""
    if isinstance(start, Integral):
        return 1.0 * (np.arange(n) == check_integer(start, "start, as an index,", 0, n - 1))
    probabilities = as_vector(start, n, "start")
    if abs((total := probabilities.sum()) - 1) > TOLERANCE:
        raise DataError(
            t"start sums to {total:.12g}, but probabilities must sum to 1.",
            code="start.not_normalized",
        )
    return as_distribution(probabilities, n, "start")


def as_distribution(weights: ArrayLike, n: int, name: str) -> Floats:
    """A weight for each state, normalized to sum to 1."""
    weights = as_vector(weights, n, name)
    for index in np.flatnonzero(weights < 0):
        value = weights[index]
        raise DataError(
            t"{name}[{index}] is {value:g}, but cannot be negative.", code="distribution.negative"
        )
    if not weights.any():
        raise DataError(
            t"{name} is 0 everywhere. Give some state a positive weight.",
            code="distribution.all_zero",
        )
    return weights / float(weights.sum())


def _reject_entries(matrix: csr_array, invalid: Flags, name: str, remedy: str, code: str) -> None:
    """Raise an error for the first stored entry that the mask `invalid` selects."""
    for entry in np.flatnonzero(invalid):
        row = np.searchsorted(matrix.indptr, entry, side="right") - 1
        element, value = f"{name}[{row}, {matrix.indices[entry]}]", matrix.data[entry]
        raise DataError(t"{element} is {value:g}. {remedy}", code=code)
