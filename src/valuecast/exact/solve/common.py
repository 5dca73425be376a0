"""Shared by the solvers: CSR arrays for kernels, and panels of right-hand sides."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from valuecast.jit import helper
from valuecast.lanes import Panels
from valuecast.validation import Floats, Indices, Ints

type SparseMatrix = csr_array | csc_array
type Solver = Callable[[Floats], Floats]

BACKWARD_ERROR = 1e-13
"""The tolerance of iterative solvers on the residual b − (I − γP)x, relative to b and x."""
LANES = 8
"""This many columns fill a cache line, and cost little more than one."""


class SparseRows(NamedTuple):
    """P or its transpose, in CSR format: row i has entries `indptr[i]` to `indptr[i + 1] - 1`."""

    indptr: Ints
    columns: Indices
    probabilities: Floats
    is_transposed: bool


def as_sparse_rows(moves: SparseMatrix) -> SparseRows:
    columns = moves.indices.astype(np.int32, copy=False).view(np.uint32)
    # An MRP's arrays are read-only, and Numba would compile another variant for writable ones.
    probabilities = moves.data.view()
    probabilities.flags.writeable = False
    return SparseRows(moves.indptr.astype(np.int64), columns, probabilities, moves.format == "csc")


@helper
def get_entry_range(rows: SparseRows, i: int) -> range:
    return range(np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1]))


def solve_panels(solve_panel: Callable[[Floats, Panels], Floats], b: Floats) -> Floats:
    """Solve for any number of columns of `b`. `solve_panel` may overwrite its argument."""
    columns, x = b.reshape(len(b), -1), np.empty((len(b), b.size // len(b)))
    panels = Panels(x.shape[1], 1 if x.shape[1] == 1 else LANES)
    for start in range(0, x.shape[1], panels.width):
        batch, panel = columns[:, start : start + panels.width], panels.zeros(len(b))
        panel[:, : batch.shape[1]] = batch
        x[:, start : start + panels.width] = solve_panel(panel, panels)[:, : batch.shape[1]]
    return x.reshape(b.shape)
