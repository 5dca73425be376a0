"""Supervised tasks. An episode is one step, whose reward is the target, so γ has no effect."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from valuecast.exact.mrp import MRP
from valuecast.tasks.chains import MAX_STATES
from valuecast.validation import Floats, as_states, as_vector, check_integer


def supervised(states: ArrayLike, targets: ArrayLike) -> MRP:
    """Learning a function from examples: each episode shows one state, drawn uniformly.

    Args:
        states: (n, d), or (n,) if a state is one number.
        targets: the true value of each.
    """
    rows = as_states(states)
    n = len(rows)
    rewards = as_vector(targets, n, "targets")
    return MRP(csr_array((n, n)), rewards, np.ones(n) / n, rows, exits=np.ones(n))


def square_wave(n_states: int = 1000) -> MRP:
    """Evenly spaced points in [0, 2), with value 1 between 0.5 and 1.5, and 0 elsewhere."""
    points = 2 * _compute_midpoints(check_integer(n_states, "n_states", 1, MAX_STATES))
    return supervised(points, abs(points - 1) < 0.5)


def xor(side: int = 40) -> MRP:
    """A grid over the unit square, with value 1 where exactly one coordinate exceeds ½, else 0."""
    coordinates = _compute_midpoints(check_integer(side, "side", 2, 1000))
    x, y = (axis.ravel() for axis in np.meshgrid(coordinates, coordinates))
    return supervised(np.column_stack([x, y]), (x > 0.5) != (y > 0.5))


def _compute_midpoints(n: int) -> Floats:
    return (np.arange(n) + 0.5) / n
