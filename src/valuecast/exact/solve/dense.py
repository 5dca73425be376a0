"""SciPy's solvers, on a dense copy of the transition matrix."""

from functools import cache, partial

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, gmres

from valuecast.exact.solve.common import BACKWARD_ERROR, Solver, SparseMatrix
from valuecast.validation import Floats

RELATIVE_RESIDUAL = 1e-12
STATES_PER_ITERATION = 50
"""n/50 iterations cost a fraction of one LU factorization."""


def factorize_dense(moves: SparseMatrix, gamma: float) -> Solver:
    system = np.multiply(-gamma, _as_dense(moves), order="F")
    system.flat[:: len(system) + 1] += 1.0
    factors, pivots, _ = lapack.dgetrf(system, overwrite_a=True)
    return lambda b: lapack.dgetrs(factors, pivots, b)[0]


def _as_dense(moves: SparseMatrix) -> Floats:
    """A matrix that stores every entry, in order, needs no copy."""
    if moves.nnz == moves.shape[0] ** 2 and moves.has_canonical_format:
        return moves.data.reshape(moves.shape, order="C" if moves.format == "csr" else "F")
    return moves.toarray()


def create_dense_iterative_solver(moves: SparseMatrix, gamma: float) -> Solver:
    """GMRES with BLAS products, and LU if the chain mixes too slowly for it to converge."""
    P, max_iterations = _as_dense(moves), moves.shape[0] // STATES_PER_ITERATION
    system = LinearOperator(P.shape, lambda x: x - gamma * (P @ x), dtype=np.float64)
    get_fallback = cache(partial(factorize_dense, moves, gamma))

    def solve_vector(b: Floats) -> Floats:
        scale = abs(b).max() or 1.0
        with np.errstate(all="ignore"):
            x, has_failed = gmres(
                system, b / scale, rtol=RELATIVE_RESIDUAL, restart=max_iterations, maxiter=1
            )
            # Where x is much larger than b, rounding alone exceeds the tolerance of GMRES.
            is_accurate = not has_failed or (
                abs(b / scale - system @ x).max() <= BACKWARD_ERROR * (1 + abs(x).max())
            )
        return scale * x if is_accurate else get_fallback()(b)

    return partial(np.apply_along_axis, solve_vector, 0)
