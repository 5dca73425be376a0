"""Banded LU factorization, for a chain whose transitions all lie near the diagonal.

I − γP is diagonally dominant, so no pivoting is needed. LAPACK always pivots, and takes several
times as long on a narrow band.
"""

import numpy as np

from valuecast.exact.solve.common import SparseRows, get_entry_range
from valuecast.jit import kernel
from valuecast.lanes import Numbers, Panels
from valuecast.validation import Floats


class BandLU:
    """L and U in one array: entry (i, j) is at [i, bandwidth + j − i]. U's diagonal is inverted."""

    def __init__(self, rows: SparseRows, gamma: float, bandwidth: int) -> None:
        self._band = np.zeros((len(rows.indptr) - 1, 2 * max(bandwidth, 1) + 1))
        _fill_band(self._band, rows, gamma)
        _factorize_band(self._band)

    def solve_panel(self, b: Floats, panels: Panels) -> Floats:
        _solve_triangular(self._band, panels.for_kernel(b))
        return b


@kernel
def compute_bandwidth(rows: SparseRows, limit: int) -> int:
    """The largest |i − j| of any entry. The search stops once that exceeds `limit`."""
    bandwidth = 0
    for i in range(len(rows.indptr) - 1):
        for entry in get_entry_range(rows, i):
            bandwidth = max(bandwidth, abs(rows.columns[entry] - i))
        if bandwidth > limit:
            break
    return bandwidth


@kernel
def _fill_band(band: Floats, rows: SparseRows, gamma: float) -> None:
    bandwidth = band.shape[1] // 2
    for i in range(len(band)):
        band[i, bandwidth] = 1.0
        for entry in get_entry_range(rows, i):
            j = np.int64(rows.columns[entry])
            row, offset = (j, i - j) if rows.is_transposed else (i, j - i)
            band[np.uint64(row), np.uint64(bandwidth + offset)] -= gamma * rows.probabilities[entry]


@kernel
def _factorize_band(band: Floats) -> None:
    """Eliminate two columns in each pass over the rows below them, which halves the stores."""
    n, width, one = np.uint64(len(band)), np.uint64(band.shape[1] // 2), np.uint64(1)
    for k in range(np.uint64(0), n, one + one):
        band[k, width] = 1.0 / band[k, width]
        if k + one == n:
            break
        first, second = band[k, width:], band[k + one, width - one :]
        factor = second[0] = second[0] * first[0]
        for j in range(one, width + one):
            second[j] -= factor * first[j]
        second[1] = 1.0 / second[1]
        for offset in range(one + one, min(width + one + one, n - k)):
            row = band[k + offset, width + one - offset :]  # From column k + 1.
            factor = 0.0
            if offset <= width:
                factor = band[k + offset, width - offset] = (
                    band[k + offset, width - offset] * first[0]
                )
            second_factor = row[0] = (row[0] - factor * first[1]) * second[1]
            for j in range(one, width):
                row[j] -= factor * first[j + one] + second_factor * second[j + one]
            row[width] -= second_factor * second[width + one]


@kernel
def _solve_triangular(band: Floats, x: Numbers) -> None:
    n, bandwidth = len(band), band.shape[1] // 2
    for i in range(n):
        remainder = x[i]
        for j in range(max(i - bandwidth, 0), i):
            remainder -= band[i, np.uint64(bandwidth + j - i)] * x[np.uint64(j)]
        x[i] = remainder
    for i in range(n - 1, -1, -1):
        remainder = x[i]
        for j in range(min(i + bandwidth, n - 1), i, -1):
            remainder -= band[i, np.uint64(bandwidth + j - i)] * x[np.uint64(j)]
        x[i] = remainder * band[i, bandwidth]
