"""Solving the linear systems of TD learning, in which a singular matrix is the normal case."""

import numpy as np

from valuecast.validation import Floats

RANK_TOLERANCE = 1e-12
"""Singular values below this fraction of the largest are treated as rounding errors."""


def solve_nonsingular(A: Floats, b: Floats, scales: Floats) -> Floats | None:
    """w by LU factorization, or None if A is singular after equilibration by `scales`."""
    from scipy.linalg import lapack, norm

    if not A.size:
        return None
    scaled = np.divide(A, scales, order="F")
    scaled /= scales[:, None]
    matrix_norm = norm(scaled, 1, check_finite=False)
    factors, pivots, is_singular = lapack.dgetrf(scaled, overwrite_a=True)
    if is_singular or lapack.dgecon(factors, matrix_norm)[0] < RANK_TOLERANCE / 100:
        return None
    scaled_w = lapack.dgetrs(factors, pivots, (b.T / scales).T)[0]
    return np.asarray((scaled_w.T / scales).T, np.float64)


def solve_least_squares(A: Floats, b: Floats) -> Floats:
    """The minimum-norm least-squares solution of Aw = b."""
    from scipy.linalg import lstsq

    if not A.size:
        return np.zeros(b.shape)
    # Pivoted QR gives the same solution as the SVD, several times faster.
    solution = lstsq(A, b, cond=RANK_TOLERANCE, lapack_driver="gelsy")[0]
    return np.asarray(solution, np.float64)


def solve_minimum_norm(A: Floats, b: Floats) -> Floats | None:
    """The result of `solve_least_squares` for the cost of one LU factorization, or None on failure.

    For a small ε, (A + εI)⁻¹ yields a solution, and ε (A + εI)⁻¹ approximately projects onto the
    null space of A. Conjugate gradients then remove the solution's null-space component. The
    result is verified: it must solve the system, and be orthogonal to the null space.
    """
    from scipy.linalg import lapack, norm

    shifted = np.array(A, order="F")
    matrix_norm = norm(shifted, 1, check_finite=False)
    epsilon = RANK_TOLERANCE * matrix_norm
    shifted[np.diag_indices(len(A))] += epsilon
    factors, pivots, is_singular = lapack.dgetrf(shifted, overwrite_a=True)
    if is_singular:
        return None

    def solve_shifted(v: Floats, transposed: bool = False) -> Floats:
        return np.asarray(lapack.dgetrs(factors, pivots, v, trans=transposed)[0])

    def project_to_null_space(v: Floats, transposed: bool = False) -> Floats:
        return solve_shifted(epsilon * solve_shifted(epsilon * v, transposed), transposed)

    def compute_squared_norms(v: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", v, v) + 1e-300)

    columns = b.reshape(len(b), -1)
    w, direction, previous_norms = solve_shifted(columns), np.zeros_like(columns), np.array(np.inf)
    with np.errstate(all="ignore"):  # An overflow fails the checks.
        for _ in range(2):
            w += solve_shifted(columns - A @ w)
        # More iterations would cost as much as pivoted QR.
        for _ in range(5 + len(A) // (50 + w.shape[1])):
            gradient = project_to_null_space(w, transposed=True)
            gradient_norms = compute_squared_norms(gradient)
            is_unconverged = gradient_norms > 1e-18 * compute_squared_norms(w) + 1e-300
            if not is_unconverged.any():
                tolerance = (1e-14 * matrix_norm) ** 2 * compute_squared_norms(w) + 1e-300
                is_solution = (compute_squared_norms(columns - A @ w) <= tolerance).all()
                is_finite = np.isfinite(gradient_norms).all()
                return w.reshape(b.shape) if is_solution and is_finite else None
            direction = gradient + gradient_norms / previous_norms * direction
            previous_norms = gradient_norms
            correction = project_to_null_space(direction)
            w -= is_unconverged * gradient_norms / compute_squared_norms(correction) * correction
    return None
