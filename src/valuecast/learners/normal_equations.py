"""The system A w = b whose solution is the TD fixed point."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import DataError, SettingError
from valuecast.linalg import solve_least_squares, solve_minimum_norm, solve_nonsingular
from valuecast.validation import Floats, Ints, as_finite

MIN_LARGE_SYSTEM = 200
"""The number of unknowns from which a singular system uses a faster method than pivoted QR."""


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """A = Σ z (x − γx′)ᵀ and b = Σ z R, over the features that the data visited.

    Those of separate parts of the data add up, with `+`.
    """

    n_features: int
    visited: Ints
    """The features that the rows and columns stand for, in increasing order."""
    A: Floats
    b: Floats
    """(len(visited),), or (len(visited), K) for K predictions that share a γ."""

    def __add__(self, other: NormalEquations) -> NormalEquations:
        if (self.n_features, self.b.shape[1:]) != (other.n_features, other.b.shape[1:]):
            raise DataError(
                t"Only equations over the same features and predictions add up.",
                code="equations.incompatible",
            )
        visited = np.union1d(self.visited, other.visited)
        A, b = np.zeros((len(visited), len(visited))), np.zeros((len(visited), *self.b.shape[1:]))
        for part in (self, other):
            if len(part.visited) == len(visited):
                A += part.A
                b += part.b
            else:
                indices = np.searchsorted(visited, part.visited)
                A[np.ix_(indices, indices)] += part.A
                b[indices] += part.b
        return NormalEquations(self.n_features, visited, A, b)

    def solve(self, ridge: ArrayLike = 0.0, initial: Floats | None = None) -> Floats:
        """All `n_features` weights, from (A + ridge · I) w = b.

        Args:
            ridge: one penalty, or one for each feature. Where the system leaves the weights open,
                as it does with tiles and no penalty, the shortest are chosen.
            initial: weights that take the place of zero, as what the penalty pulls toward.
        """
        penalties = as_finite(ridge, "ridge", SettingError)
        if penalties.shape not in ((), (self.n_features,)) or (penalties < 0).any():
            raise SettingError(
                t"ridge must be 1 or {self.n_features} numbers, none negative.",
                code="ridge.invalid",
            )
        if not (np.isfinite(self.A).all() and np.isfinite(self.b).all()):
            raise DataError(
                t"The features or rewards are so large that their products overflow.",
                code="equations.overflow",
            )
        penalties = np.broadcast_to(penalties, self.n_features)[self.visited]
        shape = self.n_features, *self.b.shape[1:]
        weights = np.zeros(shape) if initial is None else np.array(initial, float)
        b = self.b - self.A @ weights[self.visited]
        weights[self.visited] += _solve_scaled(self.A, b, penalties)
        return weights


def _solve_scaled(A: Floats, b: Floats, penalties: Floats) -> Floats:
    sizes = np.sqrt(abs(A.diagonal() + penalties))
    typical = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
    sizes[sizes == 0] = typical
    # Features in very different units would look rank-deficient. Those within a wide band of
    # the typical size keep their units, so that "shortest" keeps its usual meaning.
    units = sizes / np.clip(sizes, typical / 300, typical * 300)
    if penalties.any() or (units != 1).any():
        A = (A + np.diag(penalties)) / units / units[:, None]
    b = (b.T / units).T
    w = solve_minimum_norm(A, b) if len(A) >= MIN_LARGE_SYSTEM and not penalties.all() else None
    w = solve_nonsingular(A, b, sizes / units) if w is None else w
    return np.asarray(((solve_least_squares(A, b) if w is None else w).T / units).T, np.float64)
