"""Online learning after the fit.

A model's value error is the discounted sum of its TD errors. So LSTD, with those errors as its
rewards, learns an additive correction, and the fitted weights never change.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.automatic.ridge import LSTDStatistics, RidgeSolver
from valuecast.errors import SettingError
from valuecast.features import FeatureMap, Identity
from valuecast.learners import LSTD, NormalEquations
from valuecast.modelfile import Tree, read_array, read_as, read_number
from valuecast.models.frozen import FrozenLinearFunction
from valuecast.models.linear import LinearValue
from valuecast.models.restoring import restore_learned
from valuecast.settings import Settings
from valuecast.trajectories import Trajectories
from valuecast.validation import Floats, as_finite, as_vector, check_integer, check_number

SOLVE_INTERVAL = 32
"""The number of transitions between two solves."""
_PENALTIES = (0.1, 0.3, 0.1, 1.0, 1.0)
_TRAINING_ROW_WEIGHT = 0.2
"""Relative to a row that arrives after the fit."""


@dataclass(eq=False, repr=False)
class CorrectionPrior(Settings):
    """The statistics of the correction. Initially, the training rows regularize it toward zero.

    Args:
        lam, A, b, ridge: the LSTD(λ) equations of the correction. `b` is None before any update.
        weight_statistics: the scalars A and b of the LSTD(1) that estimates `correction_weight`.
    """

    lam: float
    A: ArrayLike
    ridge: ArrayLike
    b: ArrayLike | None = None
    weight_statistics: ArrayLike = (0.0, 0.0)

    def __post_init__(self) -> None:
        check_number(self.lam, "lam", maximum=1)
        A, size = as_finite(self.A, "A", SettingError), np.size(self.ridge)
        if A.shape != (size, size) or (as_vector(self.ridge, size, "ridge") < 0).any():
            raise SettingError(
                t"A has shape {A.shape}. It must be square, with a ridge of 0 or more a row.",
                code="correction.invalid_prior",
            )
        b = np.zeros(size) if self.b is None else as_vector(self.b, size, "b")
        self.equations = NormalEquations(size, np.arange(size), A, b)
        statistics = as_vector(self.weight_statistics, 2, "weight_statistics")
        self.correction_weight = _solve_correction_weight(statistics)

    def solve_weights(self) -> Floats:
        """The weights of the correction, before scaling by `correction_weight`."""
        return self.equations.b if self.b is None else self.equations.solve(self.ridge)

    @classmethod
    def from_statistics(cls, statistics: LSTDStatistics, solver: RidgeSolver) -> Self:
        equations, transition_count = statistics
        A = np.zeros((equations.n_features, equations.n_features))
        A[np.ix_(equations.visited, equations.visited)] = equations.A * _TRAINING_ROW_WEIGHT
        ridge = solver.compute_ridge(_PENALTIES, transition_count * _TRAINING_ROW_WEIGHT)
        return cls(solver.lam, A, ridge)


class PredictionRecord(NamedTuple):
    """An encoded row, and the two terms of its prediction."""

    state: Floats
    fitted_value: float
    correction: float
    """At the time of the prediction, before scaling by `correction_weight`."""

    def to_tree(self) -> Tree:
        return {"state": self.state, "fitted": self.fitted_value, "correction": self.correction}

    @classmethod
    def from_tree(cls, tree: Tree, width: int) -> Self:
        fitted_value, correction = (read_number(tree, key) for key in ("fitted", "correction"))
        return cls(read_array(tree, "state", (width,)), fitted_value, correction)


class _PendingTransition(NamedTuple):
    start: PredictionRecord
    td_error: float
    end: PredictionRecord
    terminated: bool
    episode_index: int
    discount: float

    def to_tree(self) -> Tree:
        return {
            "start": self.start.to_tree(),
            "error": self.td_error,
            "end": self.end.to_tree(),
            "terminated": self.terminated,
            "episode": self.episode_index,
            "discount": self.discount,
        }

    @classmethod
    def from_tree(cls, tree: Tree, width: int) -> Self:
        return cls(
            PredictionRecord.from_tree(tree["start"], width),
            read_number(tree, "error"),
            PredictionRecord.from_tree(tree["end"], width),
            read_as(bool, tree["terminated"]),
            check_integer(tree["episode"], "episode", 0),
            check_number(tree["discount"], "discount", maximum=1),
        )


class OnlineCorrection:
    """The term to add to a fitted model's values, given the transitions observed since the fit.

    A correction that adapts quickly to a real change also fits noise. So it is scaled by
    `correction_weight`: the factor from 0 to 1 that is best in hindsight, as LSTD(1) estimates it.
    """

    def __init__(self, features: FeatureMap, gamma: float, prior: CorrectionPrior) -> None:
        self._features, self._gamma, self._prior = features, gamma, prior
        self._correction_model = LinearValue(features, LSTD(prior.lam), gamma)
        self._weight_model = LinearValue(Identity(1), LSTD(1.0), gamma)
        self._pending: list[_PendingTransition] = []
        self._function = FrozenLinearFunction(features, prior.solve_weights())
        self._equations = prior.equations
        self._weight_statistics = np.array(prior.weight_statistics, float)
        self.correction_weight = prior.correction_weight

    def predict_state(self, state: Floats, fitted_value: float) -> PredictionRecord:
        return PredictionRecord(state, fitted_value, float(self._function.predict(state[None])[0]))

    def add_transition(
        self,
        start: PredictionRecord,
        reward: float,
        end: PredictionRecord | None,
        episode: int,
        discount: float,
    ) -> None:
        """`end` is None if the transition terminates the episode with index `episode`."""
        next_value = self._gamma * discount * end.fitted_value if end else 0
        error = reward + next_value - start.fitted_value
        transition = _PendingTransition(start, error, end or start, end is None, episode, discount)
        self._pending.append(transition)
        if len(self._pending) >= SOLVE_INTERVAL:
            self._flush_pending()

    def to_prior(self) -> CorrectionPrior:
        """A snapshot of the statistics that includes the pending transitions."""
        snapshot = deepcopy(self)
        if snapshot._pending:
            snapshot._flush_pending()
        A, b, prior = snapshot._equations.A, snapshot._equations.b, self._prior
        return CorrectionPrior(prior.lam, A, prior.ridge, b, snapshot._weight_statistics)

    def get_state(self) -> Tree:
        return {
            "correction_model": self._correction_model.to_tree()["learned"],
            "weight_model": self._weight_model.to_tree()["learned"],
            "pending": [transition.to_tree() for transition in self._pending],
        }

    def restore_state(self, tree: Tree, width: int) -> None:
        """Continue from `get_state`, for encoded states of `width` columns."""
        if learned := tree["correction_model"]:
            self._correction_model = restore_learned(self._correction_model, learned)
            self._weight_model = restore_learned(self._weight_model, tree["weight_model"])
            self._update_solution()
        self._pending = [_PendingTransition.from_tree(item, width) for item in tree["pending"]]

    def _flush_pending(self) -> None:
        starts, errors, ends, terminated, episodes, discounts = zip(*self._pending, strict=True)
        self._pending = []
        for model, field in ((self._correction_model, "state"), (self._weight_model, "correction")):
            before, after = ([getattr(record, field) for record in side] for side in (starts, ends))
            model.partial_fit(
                Trajectories.from_transitions(
                    before, errors, after, terminated, episode=episodes, discounts=discounts
                )
            )
        self._update_solution()

    def _update_solution(self) -> None:
        self._equations = self._prior.equations + self._correction_model.equations_
        weights = self._equations.solve(self._prior.ridge)
        self._function = FrozenLinearFunction(self._features, weights)
        # A and b hold one number each, or none while every correction has been 0.
        equations = self._weight_model.equations_
        increments = equations.A.sum(), equations.b.sum()
        self._weight_statistics = np.add(self._prior.weight_statistics, increments)
        self.correction_weight = _solve_correction_weight(self._weight_statistics)


def _solve_correction_weight(statistics: Floats) -> float:
    A, b = statistics.tolist()
    return float(min(max(b / A, 0), 1)) if A > 0 else 0.0
