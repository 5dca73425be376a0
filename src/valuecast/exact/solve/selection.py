"""Selection of a solver from the structure of the chain.

If transitions are local, as on a line or a grid, the chain mixes slowly but its LU factors stay
sparse. Otherwise the factors fill in, but the chain mixes quickly, and so iteration converges.
"""

from contextlib import suppress
from functools import partial

import numpy as np

from valuecast.errors import DataError
from valuecast.exact.solve.band import BandLU, compute_bandwidth
from valuecast.exact.solve.common import LANES, Solver, SparseMatrix, as_sparse_rows, solve_panels
from valuecast.exact.solve.dense import create_dense_iterative_solver, factorize_dense
from valuecast.exact.solve.series import NeumannSeries
from valuecast.exact.solve.sparse import create_sparse_solver

MAX_EXPECTED_STEPS = 1e13
MAX_SMALL_STATES = 200
MAX_DENSE_LU_STATES = 10_000
MAX_BANDWIDTH = 300
"""Above this, LAPACK's blocked factorization is faster than banded elimination."""
MIN_BLAS_DENSITY = 0.6
"""Above this fraction of nonzeros, a dense product is worth the conversion from CSR."""


def create_solver(moves: SparseMatrix, gamma: float, column_count: int = 1) -> Solver:
    """A function from b, a vector or a matrix, to x. At γ = 1 the chain must surely terminate.

    `column_count` is the total number of columns of b over all calls.
    """
    if gamma < 1:
        return _select_solver(moves, gamma, column_count)
    # Rounding errors grow with the number of steps summed, and can exceed even that number.
    with suppress(RuntimeError):  # SuperLU raises this for a singular matrix.
        solve = _select_solver(moves, gamma, column_count)
        expected_steps = solve(np.ones(moves.shape[0]))
        if expected_steps.min() > 0 and expected_steps.max() < MAX_EXPECTED_STEPS:
            return solve
    raise DataError(
        t"This chain stays among some of its states for over {MAX_EXPECTED_STEPS:.0e} steps, too "
        t"long for a sum without discount to be accurate. Use a gamma below 1, or raise the "
        t"probability of leaving them.",
        code="chain.ill_conditioned",
    )


def _select_solver(moves: SparseMatrix, gamma: float, column_count: int) -> Solver:
    n = moves.shape[0]
    if n <= MAX_SMALL_STATES:
        return factorize_dense(moves, gamma)
    rows, max_bandwidth = as_sparse_rows(moves), min(MAX_BANDWIDTH, 2 * moves.nnz // n)
    if (bandwidth := compute_bandwidth(rows, max_bandwidth)) <= max_bandwidth:
        return partial(solve_panels, BandLU(rows, gamma, bandwidth).solve_panel)
    # A dense factorization takes about as long as a series over n³/1000 nonzeros.
    if n <= MAX_DENSE_LU_STATES and n**3 <= 1000 * moves.nnz * (1 + column_count // LANES):
        return factorize_dense(moves, gamma)
    density = moves.nnz / n**2
    if density > MIN_BLAS_DENSITY and column_count == 1:
        return create_dense_iterative_solver(moves, gamma)
    fallback = partial(factorize_dense if density > 0.1 else create_sparse_solver, moves, gamma)
    return partial(solve_panels, NeumannSeries(rows, gamma, fallback).solve_panel)
