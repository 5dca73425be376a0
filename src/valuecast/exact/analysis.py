"""The fixed points of linear learners, by linear algebra (Sutton and Barto, section 9.4)."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from valuecast.diagnostics import format_option
from valuecast.errors import DivergenceError
from valuecast.exact.solve import create_solver
from valuecast.exact.span import FeatureSpan, Matrix, scale_rows, to_dense
from valuecast.validation import Floats, as_vector, check_integer, check_number

COLUMNS_PER_BATCH = 64


class RewardProcess(Protocol):
    """The members of `MRP` that the analysis reads."""

    states: Floats
    expected_rewards: Floats

    @property
    def moves(self) -> csr_array: ...

    @property
    def episodic(self) -> bool: ...

    def values(self, gamma: float) -> Floats: ...

    def distribution(self) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Analysis:
    """The exact solutions for one task, feature map, γ and λ.

    If several weight vectors give the same values, as with tiles, that of minimum norm is given.
    """

    A: Matrix = field(repr=False)
    """E[z(x − γx′)ᵀ] for the trace z, which is x at λ = 0. Sparse above 5,000 features."""
    b: Floats = field(repr=False)
    """E[Rz]."""
    td_weights: Floats = field(repr=False)
    """The TD fixed point, which solves Aw = b."""
    td_ve: float
    best_weights: Floats = field(repr=False)
    """The weights that minimize VE, to which gradient Monte Carlo converges."""
    best_ve: float
    bound: float | None
    """`best_ve`·(1 − γλ)/(1 − γ), which `td_ve` cannot exceed. None in an episodic task."""

    def expected_update(self, weights: ArrayLike, step_size: float, n_updates: int = 1) -> Floats:
        """w + α(b − Aw), the mean of TD's update. At λ = 0 its target is dynamic programming's.

        Args:
            weights: the initial w.
            step_size: α.
            n_updates: the number of updates.

        Returns:
            The new weights.
        """
        w, alpha = as_vector(weights, len(self.b), "weights"), check_number(step_size, "step_size")
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(check_integer(n_updates, "n_updates")):
                w = w + alpha * (self.b - self.A @ w)
        if not np.isfinite(w).all():
            raise DivergenceError(
                t"The expected update diverged with {format_option('step_size', alpha)}. "
                t"Use a step_size below {alpha:g}.",
                code="expected_update.diverged",
            )
        return w


def compute_analysis(process: RewardProcess, features: Any, gamma: float, lam: float) -> Analysis:
    """The implementation of `MRP.analyze`."""
    gamma, lam = check_number(gamma, "gamma", 0, 1), check_number(lam, "lam", 0, 1)
    values, distribution = process.values(gamma), process.distribution()
    span = FeatureSpan(features, process.states, distribution)
    # In coordinates where the features are orthonormal under μ, A is invertible.
    T = span.whitening
    if isinstance(span.X, csr_array):
        A, b = _compute_td_system(process, span.X, gamma, lam)
        whitened_A, whitened_b = T.T @ A @ T, T.T @ b
    else:  # Dense bases can be so ill-conditioned that A loses their weakest directions.
        orthonormal = span.X @ T
        whitened_A, whitened_b = _compute_td_system(process, orthonormal, gamma, lam)
        unwhitening = scale_rows(orthonormal, distribution).T @ span.X
        A, b = unwhitening.T @ whitened_A @ unwhitening, unwhitening.T @ whitened_b
    td_weights = T @ np.linalg.solve(whitened_A, whitened_b)
    best_weights = span.project_values(values)
    td_ve, best_ve = (
        float(distribution @ (values - span.X @ w) ** 2) for w in (td_weights, best_weights)
    )
    return Analysis(
        A=span.expand_matrix(A),
        b=span.expand_vector(b),
        td_weights=span.expand_vector(td_weights),
        td_ve=td_ve,
        best_weights=span.expand_vector(best_weights),
        best_ve=best_ve,
        bound=None if process.episodic else best_ve * (1 - gamma * lam) / (1 - gamma),
    )


def _compute_td_system(
    process: RewardProcess, X: Matrix, gamma: float, lam: float
) -> tuple[Floats, Floats]:
    """A = XᵀDS(X − γPX) and b = XᵀDSr, where S = (I − γλP)⁻¹ sums along the trace."""
    weighted = scale_rows(X, process.distribution()).T
    differences, rewards = X - gamma * (process.moves @ X), process.expected_rewards
    if gamma * lam == 0:
        return to_dense(weighted @ differences), weighted @ rewards
    d = X.shape[1]
    solve, augmented = create_solver(process.moves, gamma * lam, d + 1), np.empty((d, d + 1))
    for start in range(0, d + 1, COLUMNS_PER_BATCH):
        batch = slice(start, start + COLUMNS_PER_BATCH)
        columns = to_dense(differences[:, batch])
        if batch.stop > d:
            columns = np.column_stack([columns, rewards])
        augmented[:, batch] = weighted @ solve(columns)
    return augmented[:, :d], augmented[:, d].copy()
