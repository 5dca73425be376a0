"""Summation of the Neumann series, for a chain that mixes quickly.

Each term is computed in place (Gauss–Seidel), which about halves their number. Once the chain has
mixed, each term is a constant multiple of the previous one, and the tail is a geometric series.
The number of terms thus depends on the mixing time, and hardly on γ.
"""

from collections.abc import Callable

import numpy as np

from valuecast.exact.solve.common import BACKWARD_ERROR, Solver, SparseRows, get_entry_range
from valuecast.jit import helper, kernel
from valuecast.lanes import Number, Numbers, Panels
from valuecast.validation import Floats

TERMS_PER_ROUND = 8
TINY = 1e-300
ROUNDING_ERROR = 1e-15


class NeumannSeries:
    """Iterates while the error about halves per round, and otherwise calls `create_fallback`."""

    def __init__(
        self, rows: SparseRows, gamma: float, create_fallback: Callable[[], Solver]
    ) -> None:
        self._rows, self._gamma, self._create_fallback = rows, gamma, create_fallback
        self._fallback: Solver | None = None

    def solve_panel(self, b: Floats, panels: Panels) -> Floats:
        if not self._fallback and (x := self._sum_series(b, panels)) is not None:
            return x
        self._fallback = self._fallback or self._create_fallback()
        return self._fallback(b)

    def _sum_series(self, b: Floats, panels: Panels) -> Floats | None:
        workspace, norms = panels.zeros(5, len(b)), panels.zeros(3)
        workspace[0], (residual_norm, b_norm, x_norm), errors = b, norms, [np.inf] * 3
        arrays = [panels.for_kernel(array) for array in (b, *workspace, norms)]
        while True:
            _add_terms(self._rows, self._gamma, *arrays)
            errors.append((residual_norm / (b_norm + x_norm + TINY)).max())
            tolerance = BACKWARD_ERROR * b_norm + ROUNDING_ERROR * x_norm
            if (residual_norm <= tolerance).all() or not errors[-1] < max(errors[-4:-1]) / 8:
                x: Floats = workspace[-1]
                return x if errors[-1] <= BACKWARD_ERROR and np.isfinite(x).all() else None


@helper
def _dot_row(rows: SparseRows, i: int, x: Numbers) -> Number:
    total: Number = 0.0
    for entry in get_entry_range(rows, i):
        total += rows.probabilities[entry] * x[rows.columns[entry]]
    return total


@helper
def _scatter_row(rows: SparseRows, i: int, factor: Number, x: Numbers) -> None:
    for entry in get_entry_range(rows, i):
        x[rows.columns[entry]] += rows.probabilities[entry] * factor


@kernel
def _add_terms(
    rows: SparseRows,
    gamma: float,
    b: Numbers,
    pending: Numbers,
    term: Numbers,
    total: Numbers,
    residual: Numbers,
    x: Numbers,
    norms: Numbers,
) -> None:
    """Add terms to `total`, and extrapolate `x`, whose `residual` is b − (I − γP)x.

    A state gathers its next term from its successors. With P transposed, it instead scatters its
    term to their `pending` sums, which start as b. `norms` gets the ∞-norms of residual, b and x.
    """
    for k in range(TERMS_PER_ROUND):
        numerator: Number = 0.0
        denominator: Number = 0.0
        for i in range(len(b)):
            new_term: Number = 0.0
            if rows.is_transposed or k == 0:
                new_term, pending[i] = pending[i], 0.0
            if rows.is_transposed:
                _scatter_row(rows, i, gamma * new_term, pending)
            else:
                new_term += gamma * _dot_row(rows, i, term)
            old_term, term[i], total[i] = term[i], new_term, total[i] + new_term
            numerator += old_term * new_term
            denominator += old_term * (old_term - new_term)
    # ρ/(1 − ρ), where ρ is the ratio of consecutive terms.
    tail_factor = numerator / (denominator + TINY)
    for i in range(len(b)):
        x[i] = total[i] + tail_factor * term[i]
        residual[i] = b[i] - x[i]
    for i in range(len(b)):
        if rows.is_transposed:
            _scatter_row(rows, i, gamma * x[i], residual)
        else:
            residual[i] += gamma * _dot_row(rows, i, x)
    residual_norm = b_norm = x_norm = 0.0 * tail_factor
    for i in range(len(b)):
        residual_norm = max(residual_norm, abs(residual[i]))
        b_norm, x_norm = max(b_norm, abs(b[i])), max(x_norm, abs(x[i]))
    norms[0], norms[1], norms[2] = residual_norm, b_norm, x_norm
