"""Cross-validate the candidates, then combine them, fitted on all rows, into one model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from valuecast.automatic.censoring import CensoredValueEstimator
from valuecast.automatic.cold_start import ColdStartModel
from valuecast.automatic.dataset import LogDataset
from valuecast.automatic.log import Log
from valuecast.automatic.model import AutomaticValue
from valuecast.automatic.online_correction import CorrectionPrior
from valuecast.automatic.selection.candidates import (
    LAMBDA,
    Candidates,
    fit_all_candidates,
    fit_ridge_candidates,
)
from valuecast.automatic.selection.cross_validation import CrossValidationCache
from valuecast.automatic.selection.ensemble import fit_ensemble_weights, select_best_candidate
from valuecast.automatic.trees.boosting import Booster
from valuecast.features import Concat
from valuecast.progress import show_progress
from valuecast.validation import Floats

type CandidateFitter = Callable[[list[int]], Candidates]
"""Fits the candidates on the blocks with these indices."""


def fit_automatic(log: Log, gamma: float) -> AutomaticValue:
    """Fit the automatic model to the returns of `log`. The result is deterministic.

    For a holdout score, take `mask = compute_holdout_mask(log)`, fit on `log.select(~mask)`,
    predict all of `log`, and compare on `mask`. On a tiny log, either part may be empty.

    Args:
        log: the training rows.
        gamma: the discount γ, from 0 to 1.

    Returns:
        The fitted model.
    """
    lams = [LAMBDA, 1.0] if log.signal is None else [LAMBDA]
    return _fit_ensemble(CrossValidationCache(log, gamma, lams))


def fit_ridge(log: Log, gamma: float) -> AutomaticValue:
    """Fit the baseline: ridge regression of the returns on the automatic model's linear features.

    Args:
        log: the training rows.
        gamma: the discount γ, from 0 to 1.

    Returns:
        The fitted model, with one penalty for all features, selected by cross-validation.
    """
    return fit_ridge_with_censoring(log, gamma)[0]


def fit_ridge_with_censoring(
    log: Log, gamma: float, dataset: LogDataset | None = None
) -> tuple[AutomaticValue, CensoredValueEstimator | None]:
    """Return the baseline and its estimator for truncated rows. `log` may sample `dataset`."""
    cache = CrossValidationCache(log, gamma, [1.0], dataset)
    return _fit_baseline(cache), cache.censoring_estimator


def fit_automatic_and_ridge(
    log: Log, gamma: float, dataset: LogDataset | None = None
) -> tuple[AutomaticValue, AutomaticValue]:
    """Fit the automatic model and the baseline with one encoder and one pass over `dataset`."""
    cache = CrossValidationCache(log, gamma, [LAMBDA, 1.0], dataset)
    return _fit_ensemble(cache), _fit_baseline(cache)


def _fit_ensemble(cache: CrossValidationCache) -> AutomaticValue:
    booster = Booster(cache.states)
    fit_candidates = partial(fit_all_candidates, cache, booster=booster)
    model = _combine_candidates(cache, LAMBDA, fit_candidates, fit_ensemble_weights)
    intensity = cache.censoring_estimator.intensity if cache.censoring_estimator else None
    return replace(model, cold_start=ColdStartModel.fit(cache, booster), intensity=intensity)


def _fit_baseline(cache: CrossValidationCache) -> AutomaticValue:
    fit_candidates = partial(fit_ridge_candidates, cache)
    return _combine_candidates(cache, 1.0, fit_candidates, select_best_candidate)


def _combine_candidates(
    cache: CrossValidationCache,
    lam: float,
    fit_candidates: CandidateFitter,
    compute_shares: Callable[[Floats], Floats],
) -> AutomaticValue:
    """`compute_shares` maps the validation errors to the candidates' ensemble weights."""
    linear_weights, residual_fitters = fit_candidates(cache.all_blocks)
    weight_matrix = np.array([*linear_weights.values()])
    if errors := _compute_validation_errors(cache, fit_candidates, weight_matrix[0]):
        error_scale = max(abs(part).max() for part in errors) or 1  # Squares must not overflow.
        share_vector = compute_shares(np.vstack(errors) / error_scale)
    else:
        # With no validation folds, assign ensemble weight 1 to the reference candidate (index 0).
        share_vector = np.eye(len(weight_matrix))[0]
    shares = dict(zip(linear_weights, share_vector.tolist(), strict=True))

    features, weights = [cache.encoder.linear_features], [share_vector @ weight_matrix]
    for name, fit_residuals in residual_fitters.items():
        if shares[name]:
            residual_model = fit_residuals()
            features.append(residual_model.features)
            weights.append(shares[name] * residual_model.weights)
    statistics = cache.get_statistics(cache.all_blocks, lam)
    return AutomaticValue(
        gamma=cache.gamma,
        encoder=cache.encoder,
        features=Concat(*features),
        weights=np.concatenate(weights),
        value_bounds=cache.value_bounds,
        column_means=cache.column_means,
        shares=shares,
        prior=CorrectionPrior.from_statistics(statistics, cache.solvers[lam]),
    )


def _compute_validation_errors(
    cache: CrossValidationCache, fit_candidates: CandidateFitter, reference_weights: Floats
) -> list[Floats]:
    """For each fold, the weighted errors on its validation rows: (rows, candidates)."""
    indices, returns = cache.compute_returns(cache.all_blocks, reference_weights)
    errors = []
    with show_progress(len(cache.folds), "Fitting") as advance:
        for fold in cache.folds:
            is_validation = cache.row_blocks[cache.sampled_rows[indices]] == fold.validation_block
            if is_validation.any():
                linear_weights, residual_fitters = fit_candidates(fold.training_blocks)
                states = cache.states[indices[is_validation]]
                weight_matrix = np.array([*linear_weights.values()])
                values = cache.encoder.compute_linear_values(weight_matrix.T, states)
                for name, fit_residuals in residual_fitters.items():
                    values[:, [*linear_weights].index(name)] += fit_residuals().predict(states)
                errors.append((values - returns[is_validation, None]) * np.sqrt(fold.weight))
            advance(1)
    return errors
