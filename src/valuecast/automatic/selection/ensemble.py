"""Ensemble weights for the candidates. An average has lower variance than the best one alone."""

import numpy as np

from valuecast.validation import Floats

_SEGMENT_COUNT, _BOOTSTRAP_COUNT, _SELECTION_COUNT = 16, 32, 100
_INDIVIDUAL_ERROR_WEIGHT = 0.2
"""The weight of each candidate's own squared error, relative to that of the ensemble. Large errors
that cancel by chance on the validation rows seldom cancel on other rows."""


def fit_ensemble_weights(errors: Floats) -> Floats:
    """Weights that sum to 1, from the (rows, candidates) `errors` in time order.

    Greedy forward selection with replacement adds the candidate that most improves the average.
    Errors are autocorrelated, so it is repeated with random weights on contiguous segments.
    """
    segments = np.array_split(errors, _SEGMENT_COUNT)
    weights = np.random.default_rng(0).exponential(size=(_BOOTSTRAP_COUNT, _SEGMENT_COUNT))
    gram_matrices = np.tensordot(weights, [segment.T @ segment for segment in segments], axes=1)
    replicates, selection_counts = np.arange(_BOOTSTRAP_COUNT), np.zeros(errors.shape[1])
    squared_errors = gram_matrices.diagonal(axis1=1, axis2=2)
    # The increase in the squared norm of the summed errors, if each candidate were added.
    costs = squared_errors.copy()
    for _ in range(_SELECTION_COUNT):
        costs += _INDIVIDUAL_ERROR_WEIGHT * squared_errors
        best = costs.argmin(axis=1)
        costs += 2 * gram_matrices[replicates, best]
        np.add.at(selection_counts, best, 1)
    return selection_counts / (_BOOTSTRAP_COUNT * _SELECTION_COUNT)


def select_best_candidate(errors: Floats) -> Floats:
    """One-hot weights for the candidate with the smallest squared error."""
    return np.eye(1, errors.shape[1], int((errors**2).sum(axis=0).argmin())).ravel()
