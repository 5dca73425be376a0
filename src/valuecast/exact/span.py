"""The value functions that a feature map can represent on the states of a task."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from valuecast.errors import SettingError
from valuecast.features import Identity, as_feature_map
from valuecast.linalg import RANK_TOLERANCE
from valuecast.validation import Floats, as_states

type Matrix = Floats | csr_array

MAX_FEATURES = 5000
"""Counts only the features that the states use. A has the square of this many entries."""


def to_dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray(), np.float64)


def scale_rows(matrix: Matrix, factors: Floats) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return factors[:, None] * matrix
    scaled = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return csr_array((scaled, matrix.indices, matrix.indptr), matrix.shape)


class FeatureSpan:
    """The feature matrix X, without the features that are 0 wherever `distribution` is not."""

    def __init__(self, features: Any, states: Floats, distribution: Floats) -> None:
        if isinstance(features, np.ndarray | list):
            row_count, state_count = len(features), len(states)
            if row_count != state_count:
                raise SettingError(
                    t"features has {row_count} rows, but there are {state_count} states.",
                    code="feature_matrix.wrong_length",
                )
            features, states = Identity(), as_states(features, name="features")
        full_matrix = as_feature_map(features).transform(states)
        visited_rows: Any = scale_rows(full_matrix, np.sign(distribution))
        scales = to_dense(abs(visited_rows).max(axis=0))
        used = np.flatnonzero(scales)
        if (feature_count := len(used)) > MAX_FEATURES:
            raise SettingError(
                t"The states use {feature_count:,} features, and exact analysis takes at most "
                t"{MAX_FEATURES:,}. Use fewer, or learn a model and call value_error.",
                code="analysis.too_many_features",
            )
        self.X: Matrix = full_matrix if feature_count == len(scales) else full_matrix[:, used]
        self._distribution, self._scales = distribution, scales[used]
        self._used, self._full_count = used, len(scales)

    @cached_property
    def whitening(self) -> Floats:
        """T such that XT is orthonormal under μ, and Tu is the minimum-norm w with its values.

        Features are rescaled first, so that a small one does not fall below the rank tolerance.
        """
        weighted = scale_rows(self.X, np.sqrt(self._distribution))
        if isinstance(weighted, csr_array):
            gram = to_dense(weighted.T @ weighted) / np.outer(self._scales, self._scales)
            eigenvalues, directions = np.linalg.eigh(gram)
            in_span = eigenvalues > RANK_TOLERANCE * eigenvalues.max(initial=0)
            singular_values = np.sqrt(eigenvalues[in_span])
        else:
            _, spectrum, Vh = np.linalg.svd(np.linalg.qr(weighted / self._scales, mode="r"))
            singular_values = spectrum[spectrum > RANK_TOLERANCE * spectrum.max(initial=0)]
            directions, in_span = Vh.T, np.arange(len(Vh)) < len(singular_values)
        directions = directions / self._scales[:, None]
        whitening = directions[:, in_span] / singular_values
        null_basis = np.linalg.qr(directions[:, ~in_span]).Q
        return np.asarray(whitening - null_basis @ (null_basis.T @ whitening), np.float64)

    def project_values(self, values: Floats) -> Floats:
        """The least-squares weights for `values` under μ, with iterative refinement."""
        T, weights = self.whitening, np.zeros(len(self._scales))
        for _ in range(3):
            weights += T @ (T.T @ (self.X.T @ (self._distribution * (values - self.X @ weights))))
        return weights

    def expand_vector(self, vector: Floats) -> Floats:
        """Insert a 0 for each unused feature."""
        return np.bincount(self._used, vector, self._full_count).astype(float)

    def expand_matrix(self, matrix: Floats) -> Matrix:
        """Insert a row and a column of 0 for each unused feature."""
        rows, columns = matrix.nonzero()
        entries = matrix[rows, columns], (self._used[rows], self._used[columns])
        expanded = coo_array(entries, (self._full_count, self._full_count))
        return expanded.tocsr() if self._full_count > MAX_FEATURES else expanded.toarray()
