"""Least-squares TD."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from valuecast.errors import SettingError
from valuecast.learners.base import BatchReader, Block, Learner, Problem
from valuecast.learners.linear_weights import LinearWeights
from valuecast.learners.lstd_sums import LeastSquaresSums, assign_slots
from valuecast.learners.normal_equations import NormalEquations
from valuecast.modelfile import Tree, read_array
from valuecast.returns import require_finite_sum
from valuecast.validation import Floats, Indices, Ints, as_finite, check_number

MAX_VISITED_FEATURES = 10_000
"""A then takes 800 MB. With g different γ, each has its own A, and the limit is this over √g."""


@dataclass(eq=False, repr=False)
class LSTD(Learner):
    """LSTD(λ) (section 9.8): the TD fixed point of the data, with no step size.

        z = γλ z + x(S)
        A = A + z (x(S) − γ x(S′))ᵀ
        b = b + z R
        w = (A + ridge · I)⁻¹ b

    Time and memory follow the features that the data visits, not those that exist. The system is
    solved when a value is next needed.

    Args:
        lam: λ, from 0 to 1.
        ridge: the book's ε: one number, or one for each feature. With 0, the weights are the
            least-norm solution.
    """

    lam: float = 0.0
    ridge: Any = 0.0
    adjustable = ("ridge",)

    def __post_init__(self) -> None:
        check_number(self.lam, "lam", maximum=1)
        self.penalties = as_finite(self.ridge, "ridge", SettingError).copy()
        if self.penalties.ndim > 1 or (self.penalties < 0).any():
            raise SettingError(
                t"ridge must be one number or one for each feature, none negative.",
                code="ridge.invalid",
            )

    def create_estimate(self, problem: Problem) -> LeastSquaresEstimate:
        return LeastSquaresEstimate(problem, self)


class LeastSquaresEstimate(LinearWeights):
    """Sums for each γ. A feature gets a slot in them when it is first seen."""

    block_size = 2**19
    is_unbounded = False
    """Whether the rewards have no finite sum. Only a solve refuses, since the equations may yet be
    added to those of experience that terminates."""

    def __init__(self, problem: Problem, learner: LSTD) -> None:
        self.problem, features = problem, problem.features
        self.set_learner(learner)
        super().__init__(problem)
        self.is_solved = False
        self.sums = [
            LeastSquaresSums(
                float(gamma), float(learner.lam), np.flatnonzero(problem.gammas == gamma)
            )
            for gamma in np.unique(problem.gammas)
        ]
        self.limit = int(MAX_VISITED_FEATURES / len(self.sums) ** 0.5)
        self.slots = np.zeros(features.n_features, np.uint32)
        """For each feature, its slot plus one, or 0 if it has none."""
        self.visited: Ints = np.zeros(0, np.int64)

    def set_learner(self, learner: LSTD) -> None:
        """The new ridge applies from the next solve."""
        ridge, n_features = learner.penalties, self.problem.features.n_features
        if ridge.shape not in ((), (n_features,)):
            entry_count = len(ridge)
            raise SettingError(
                t"ridge has {entry_count} entries for {n_features} features.",
                code="ridge.wrong_length",
            )
        self.ridge = ridge

    def bind_block(self, block: Block) -> Callable[[int, int], bool]:
        return partial(self._learn_rows, block, np.empty(self.limit + 1, np.int64))

    def _learn_rows(self, block: Block, new_features: Ints, start: int, stop: int) -> bool:
        known_count = len(self.visited)
        rows = slice(start, stop + (block.ends[stop - 1] == 0))
        new_count = assign_slots(
            block.dense[rows], block.active[rows], self.slots, known_count, new_features
        )
        self._reserve_slots(new_features[:new_count])
        for sums in self.sums:
            sums.add_rows(block, self.slots, start, stop)
        return False

    def merge_sums(self, other: LeastSquaresEstimate) -> None:
        """Add the sums that another estimate for the same problem has made of other episodes."""
        new_features = other.visited[self.slots[other.visited] == 0]
        self.slots[new_features] = len(self.visited) + 1 + np.arange(len(new_features))
        self._reserve_slots(new_features)
        indices = self.slots[other.visited] - 1
        for sums, other_sums in zip(self.sums, other.sums, strict=True):
            At, bt = other_sums.compute_totals()
            sums.At[np.ix_(indices, indices)] += At
            sums.bt[:, indices] += bt

    def _reserve_slots(self, new_features: Ints) -> None:
        """Reserve space in the sums for features that have just been given slots."""
        if len(self.visited) + len(new_features) > self.limit:
            self.slots[new_features] = 0
            raise SettingError(
                t"The data visits more than {self.limit:,} features, which is LSTD's limit. Use "
                t"fewer features, or TrueOnlineTD(), whose cost does not grow with their number.",
                code="lstd.too_many_features",
            )
        if len(new_features):
            self.visited = np.concatenate([self.visited, new_features])
        self.is_solved = False
        for sums in self.sums:
            sums.reserve_slots(len(self.visited), self.limit)

    def create_equations(self) -> list[NormalEquations]:
        """For each γ in increasing order, with features numbered as in `transform`."""
        order = self.problem.features.positions
        visited = self.visited if order is None else order[self.visited]
        by_feature = np.argsort(visited)
        totals = (sums.compute_totals(by_feature) for sums in self.sums)
        return [NormalEquations(len(self.slots), visited[by_feature], A.T, b.T) for A, b in totals]

    def flush_updates(self) -> None:
        if not self.is_solved:
            require_finite_sum(not self.is_unbounded)
            order, initial = self.problem.features.positions, self.problem.initial
            weights = np.zeros((len(self.slots), len(self.problem.gammas)))
            in_block = slice(None) if order is None else order
            if initial is not None:
                weights[in_block] = initial
            for sums, equations in zip(self.sums, self.create_equations(), strict=True):
                weights[:, sums.columns] = equations.solve(self.ridge, weights[:, sums.columns])
            self.set_weights(weights[in_block])
            self.is_solved = True

    def fill_values(self, dense: Floats, active: Indices, values: Floats) -> None:
        self.flush_updates()
        super().fill_values(dense, active, values)

    def create_reader(self, n_states: int) -> BatchReader:
        self.flush_updates()
        return super().create_reader(n_states)

    def copy_weights(self) -> Floats:
        self.flush_updates()
        return super().copy_weights()

    def to_tree(self) -> Tree:
        return {
            "visited": self.visited,
            "sums": [sums.to_tree() for sums in self.sums],
            "weights": self.copy_weights() if self.is_solved else None,
            "ridge": self.ridge,
        }

    def restore_state(self, tree: Tree) -> None:
        count, n_features = len(tree["visited"]), len(self.slots)
        self.visited = read_array(tree, "visited", (count,), np.int64, below=n_features)
        self.slots[self.visited] = np.arange(1, count + 1)
        if count > self.limit or len(np.unique(self.visited)) != count:
            raise ValueError("its visited features are not distinct")
        for sums, stored in zip(self.sums, tree["sums"], strict=True):
            sums.restore_state(stored, count)
        self.is_solved = tree["weights"] is not None and np.array_equal(tree["ridge"], self.ridge)
        if self.is_solved:
            self.set_weights(read_array(tree, "weights", (n_features, len(self.problem.gammas))))
