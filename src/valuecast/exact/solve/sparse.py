"""Sparse LU if the factors stay sparse, and otherwise BiCGSTAB."""

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import minimum_spanning_tree, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from valuecast.errors import DataError
from valuecast.exact.solve.common import BACKWARD_ERROR, Solver, SparseMatrix
from valuecast.validation import Floats

MAX_FACTORIZATION_COST = 1e11
"""In multiplications."""
MAX_RESTARTS = 12


def create_sparse_solver(moves: SparseMatrix, gamma: float) -> Solver:
    system = csr_array(eye_array(moves.shape[0]) - gamma * moves)
    local = _remove_hubs(system)
    if _estimate_factorization_cost(local) > MAX_FACTORIZATION_COST:
        return _RestartedBiCGSTAB(system, local).solve_system
    solve_local = _factorize_sparse(local)
    if local.nnz == system.nnz:
        return solve_local
    return _RestartedBiCGSTAB(system, local, solve_local).solve_system


def _remove_hubs(system: csr_array) -> csr_array:
    """Drop the edges of states of very high degree, which would make a factorization slow."""
    n = system.shape[0]
    edges = system.tocoo()
    is_hub = np.bincount(edges.row) + np.bincount(edges.col) > 10 * np.sqrt(n)
    is_kept = (edges.row == edges.col) | ~(is_hub[edges.row] | is_hub[edges.col])
    return csr_array((edges.data[is_kept], (edges.row[is_kept], edges.col[is_kept])), (n, n))


def _estimate_factorization_cost(system: csr_array) -> float:
    """An approximate upper bound, from the envelope after reverse Cuthill–McKee ordering."""
    edges = csr_array(abs(system) + abs(system.T))
    ranks = np.argsort(reverse_cuthill_mckee(edges, symmetric_mode=True))
    widths = ranks - np.minimum.reduceat(ranks[edges.indices], edges.indptr[:-1])
    return float(np.square(widths, dtype=float).sum())


def _factorize_sparse(system: csr_array) -> Solver:
    # The matrix is diagonally dominant, so pivoting would only add fill-in. Factors that stay
    # sparse have narrow supernodes.
    return splu(system.tocsc(), diag_pivot_thresh=0.0, panel_size=4).solve


def _extract_spanning_tree(system: csr_array) -> csr_array:
    """The maximum-probability spanning tree. It contains the long paths that slow the mixing."""
    costs = -abs(system)
    # Before 1.17.1, SciPy's tree takes only 32-bit indices.
    costs.indices, costs.indptr = costs.indices.astype(np.int32), costs.indptr.astype(np.int32)
    tree = minimum_spanning_tree(costs)
    return csr_array(system * ((tree + tree.T + eye_array(tree.shape[0])) != 0))


class _RestartedBiCGSTAB:
    """BiCGSTAB, restarted on the residual until that is at the level of rounding error.

    Without a `preconditioner`, the spanning tree of `local` becomes one if convergence stalls.
    """

    def __init__(
        self, system: csr_array, local: csr_array, preconditioner: Solver | None = None
    ) -> None:
        self._system, self._local, self._preconditioner = system, local, preconditioner
        self._magnitudes, self._rng = abs(system), np.random.default_rng(0)

    def solve_system(self, b: Floats) -> Floats:
        if b.ndim == 2:
            return np.column_stack([self.solve_system(column) for column in b.T])
        x, residual = np.zeros(len(b)), b
        for _ in range(MAX_RESTARTS):
            residual_norm = abs(residual).max()
            if residual_norm <= BACKWARD_ERROR * (self._magnitudes @ abs(x) + abs(b)).max():
                return x
            candidate = x + residual_norm * self._compute_correction(residual / residual_norm)
            candidate_residual = b - self._system @ candidate
            if abs(candidate_residual).max() < residual_norm:
                x, residual = candidate, candidate_residual
        state_count = len(b)
        raise DataError(
            t"This chain of {state_count:,} states is too widely connected to factorise, and mixes "
            t"too slowly to solve by iteration. Use a smaller gamma, or fewer states.",
            code="chain.not_converged",
        )

    def _compute_correction(self, b: Floats) -> Floats:
        # From x0 = 0, a sparse b makes the method break down.
        x0 = self._rng.uniform(-1e-3, 1e-3, len(b))
        shape = self._system.shape
        M = self._preconditioner and LinearOperator(shape, self._preconditioner, dtype=np.float64)
        with np.errstate(all="ignore"):
            x, has_failed = bicgstab(self._system, b, x0, rtol=1e-8, maxiter=400, M=M)
        if has_failed and not M:
            self._preconditioner = _factorize_sparse(_extract_spanning_tree(self._local))
        return np.asarray(x, np.float64)
