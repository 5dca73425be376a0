"""Conversion of a block to a sparse matrix, or to lists of active indices."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from valuecast.jit import kernel
from valuecast.validation import Floats, Indices, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type IntArray = NDArray[np.signedinteger[Any]]

DENSE_START, DENSE_STOP, FIRST, ACTIVE_START, ACTIVE_STOP, SHIFT = range(6)
"""The columns of `segments`, which has a row for each part of a map: its dense columns in the
block, the index of its first feature, its active columns, and the offset of their indices."""


def as_sparse(dense: Floats, active: Indices, segments: Ints, n_features: int) -> "csr_array":
    """The CSR matrix, which may share memory with `active`."""
    from scipy.sparse import csr_array

    # Several of scikit-learn's estimators reject 64-bit indices.
    index_dtype: Any = np.int32 if max(dense.size + active.size, n_features) < 2**31 else np.int64
    if dense.shape[1]:
        csr_arrays = _build_csr_arrays(dense, active, segments, index_dtype)
    else:
        row_starts = np.arange(0, active.size + 1, active.shape[1], dtype=index_dtype)
        features = active.view(np.int32).ravel().astype(index_dtype, copy=False)
        csr_arrays = np.ones(active.size), features, row_starts
    return csr_array(csr_arrays, (len(active), n_features))


def as_lists(dense: Floats, active: Indices, segments: Ints) -> list[IntArray]:
    """For each row, the features that are not 0."""
    _, features, row_starts = _build_csr_arrays(dense, active, segments, np.int64)
    compact = features.copy()  # A view would keep the whole buffer alive.
    return [compact[start:stop] for start, stop in pairwise(row_starts.tolist())]


def as_positions(segments: Ints, n_features: int) -> Ints | None:
    """For each feature index of a block, its column in the matrix. None if they are equal."""
    counts = segments[:, DENSE_STOP] - segments[:, DENSE_START]
    shifts = np.repeat(segments[:, FIRST] - segments[:, DENSE_START], counts)
    if not shifts.any():
        return None
    dense = np.arange(len(shifts)) + shifts
    return np.concatenate([dense, np.delete(np.arange(n_features), dense)])


def _build_csr_arrays(
    dense: Floats, active: Indices, segments: Ints, index_dtype: Any
) -> tuple[Floats, IntArray, IntArray]:
    size = dense.size + active.size
    values, features = np.empty(size), np.empty(size, index_dtype)
    row_starts = np.zeros(len(dense) + 1, index_dtype)
    _compress_rows(dense, active, segments, values, features, row_starts)
    return values[: row_starts[-1]], features[: row_starts[-1]], row_starts


@kernel
def _compress_rows(
    dense: Floats,
    active: Indices,
    segments: Ints,
    values: Floats,
    features: IntArray,
    row_starts: IntArray,
) -> None:
    entry_count = np.uint64(0)
    for i in range(len(dense)):
        for part in range(len(segments)):
            segment = segments[part]
            dense_values = dense[i, segment[DENSE_START] : segment[DENSE_STOP]]
            first = segment[FIRST]
            active_indices = active[i, segment[ACTIVE_START] : segment[ACTIVE_STOP]]
            shift = segment[SHIFT]
            for k in range(len(dense_values)):
                values[entry_count], features[entry_count] = dense_values[k], first + k
                entry_count += np.uint64(dense_values[k] != 0)
            for k in range(len(active_indices)):
                values[entry_count], features[entry_count] = 1.0, active_indices[k] + shift
                entry_count += np.uint64(1)
        row_starts[i + 1] = entry_count
