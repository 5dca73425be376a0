"""Reachability, expected visits and stationary distributions."""

from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from valuecast.errors import DataError
from valuecast.exact.solve import create_solver
from valuecast.validation import Flags, Floats, Ints

LONG_RUN_GAMMA = 1 - 1e-6


class Occupancy:
    """The state visitation of a chain with initial distribution `start`. Results are cached."""

    def __init__(self, moves: csr_array, start: Floats, can_exit: Flags) -> None:
        self._moves, self._start = moves, start
        class_count, labels = connected_components(moves, connection="strong")
        self._is_irreducible = class_count == 1
        is_transient = np.bincount(labels[can_exit], minlength=class_count) > 0
        if not self._is_irreducible:
            sources = np.repeat(labels, np.diff(moves.indptr))
            is_transient[sources[sources != labels[moves.indices]]] = True
        self._labels = labels
        self.is_recurrent: Flags = ~is_transient[labels]
        """Whether each state is in a closed class, which an episode never leaves."""

    @cached_property
    def is_episodic(self) -> bool:
        return not (self.is_recurrent.any() and (self.is_recurrent & self._is_reachable).any())

    @cached_property
    def visit_counts(self) -> Floats:
        """The expected visits to each state, or in a continuing task the unnormalized limit."""
        return self.compute_visits(1.0) if self.is_episodic else self._compute_long_run_visits()

    @cached_property
    def distribution(self) -> Floats:
        return self.visit_counts / float(self.visit_counts.sum())

    def compute_visits(self, gamma: float) -> Floats:
        return _solve_visits(self._moves, self._start, self._is_reachable, gamma)

    @cached_property
    def _is_reachable(self) -> Flags:
        if self._is_irreducible:
            return np.ones(len(self._start), bool)
        return find_reachable_states(self._moves, self._start)

    def _compute_long_run_visits(self) -> Floats:
        """Each closed class has a stationary distribution, even if it is periodic. Its weight is
        the probability of absorption into the class.
        """
        moves, closed = self._moves, self._is_reachable & self.is_recurrent
        transient_visits = _solve_visits(moves, self._start, self._is_reachable & ~closed)
        arrivals = self._start + transient_visits @ moves
        labels = np.unique(self._labels[closed], return_inverse=True)[1]
        visits = _compute_stationary_visits(_select_states(moves, closed), labels)
        class_weights = np.bincount(labels, arrivals[closed]) / np.bincount(labels, visits)
        counts = np.zeros(len(closed))
        counts[closed] = visits * class_weights[labels]
        return counts


def find_reachable_states(moves: csr_array, start: Floats) -> Flags:
    """A mask of the states that an episode can visit."""
    distances = dijkstra(moves, indices=np.flatnonzero(start), unweighted=True, min_only=True)
    return np.isfinite(distances)


def _select_states(moves: csr_array, mask: Flags) -> csr_array:
    return moves if mask.all() else moves[mask][:, mask]


def _solve_visits(moves: csr_array, start: Floats, mask: Flags, gamma: float = 1.0) -> Floats:
    """η = start + γPᵀη, counting only until the chain first leaves the states of `mask`."""
    visits = np.zeros(len(start))
    if mask.any():
        visits[mask] = create_solver(_select_states(moves, mask).T, gamma)(start[mask])
    return np.maximum(visits, 0.0)


def _compute_stationary_visits(moves: csr_array, labels: Ints) -> Floats:
    """Each class's stationary distribution, unnormalized.

    The return time of a rare state can overflow a float. The state with the largest column sum is
    seldom rare, and if it is, discounted visit counts identify a frequent one.
    """
    with suppress(DataError):
        return _compute_cycle_visits(moves, labels, moves.sum(axis=0))
    frequencies = create_solver(moves.T, LONG_RUN_GAMMA)(np.ones(len(labels)))
    return _compute_cycle_visits(moves, labels, frequencies)


def _compute_cycle_visits(moves: csr_array, labels: Ints, frequencies: Floats) -> Floats:
    """The visits to each state between two visits to the most frequent state of its class."""
    order = np.argsort(-frequencies)
    anchors = np.zeros(len(labels))
    anchors[order[np.unique(labels[order], return_index=True)[1]]] = 1.0
    return anchors + _solve_visits(moves, anchors @ moves, anchors == 0)
