"""The value functions that the automatic model averages. Each is linear in its features."""

import functools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from valuecast.automatic.encoding.encoder import ColumnGroup
from valuecast.automatic.network import fit_network
from valuecast.automatic.ridge import EXCLUSION_PENALTY
from valuecast.automatic.selection.cross_validation import CrossValidationCache
from valuecast.automatic.trees.boosting import Booster
from valuecast.models.frozen import FrozenLinearFunction
from valuecast.validation import Floats, Ints

LAMBDA = 0.9
PENALTIES = {
    # For the signal, seasons, calendar, levels and history.
    "all columns": (1e-3, 1e-2, 1e-2, 0.1, 0.1),
    "all columns, lightly penalised": (1e-3, 1e-2, 1e-2, 1e-2, 1e-2),
    "all columns, heavily penalised": (1e-3, 1e-2, 1e-2, 1.0, 1.0),
    "signal and seasons": (1e-3, 1e-2, 1e-2, EXCLUSION_PENALTY, EXCLUSION_PENALTY),
    "near persistence": (0.3, 0.3, 0.1, EXCLUSION_PENALTY, EXCLUSION_PENALTY),
}
REFERENCE = "all columns"
"""The candidate to use wherever a value function is needed before the ensemble is fitted."""
_REGRESSION = "regression on the returns"
_REGRESSION_PENALTIES = (1e-3,) * len(ColumnGroup)
_TREE_COUNT = 120
_RESIDUAL_LAMBDA = 0.7
"""A signal's returns are noisy, so some candidates learn the λ-returns of their linear model."""


class Candidates(NamedTuple):
    linear_weights: dict[str, Floats]
    """Each candidate's weights for the linear features. The first is the reference."""
    residual_fitters: dict[str, Callable[[], FrozenLinearFunction]]
    """Fit the nonlinear parts on the residuals. Lazy, as an ensemble weight of 0 needs no fit."""


def fit_ridge_candidates(cache: CrossValidationCache, blocks: list[int]) -> Candidates:
    """Regress on the returns, which is LSTD(1), once for each uniform penalty."""
    penalties = [1e-2, 1e-4, 1e-3, 0.1, 1.0, 10.0, 1e3]
    weights = cache.solve_weights(blocks, 1.0, [[value] * len(ColumnGroup) for value in penalties])
    return Candidates({f"ridge {value:g}": weights[:, k] for k, value in enumerate(penalties)}, {})


def fit_all_candidates(
    cache: CrossValidationCache, blocks: list[int], booster: Booster
) -> Candidates:
    """Fit the linear candidates on `blocks`, and define nonlinear ones on their residuals."""
    encoder = cache.encoder
    solutions = cache.solve_weights(blocks, LAMBDA, list(PENALTIES.values()))
    weights = dict(zip(PENALTIES, solutions.T, strict=True))
    if encoder.signal is None:
        # Bootstrapping biases the others if a latent variable persists through each episode.
        regression = cache.solve_weights(blocks, 1.0, [_REGRESSION_PENALTIES], with_totals=True)
        weights[_REGRESSION] = regression[:, 0]
    indices, returns = cache.compute_returns(blocks, weights[REFERENCE])
    weights["mean"] = returns.mean() * (np.arange(len(solutions)) == len(encoder.groups))
    states = cache.states[indices]

    @functools.cache
    def compute_residuals(base: str, lam: float) -> Floats:
        if lam < 1:
            return cache.compute_lambda_residuals(blocks, weights[base], lam)
        return returns - encoder.compute_linear_values(weights[base], states)

    # With an episode's drifts and totals, a nonlinear model would memorize its returns.
    input_columns = np.delete(np.arange(len(encoder.groups)), encoder.cumulative_columns)

    def fit_trees(
        base: str, depth: int, columns: Ints = input_columns, lam: float = 1
    ) -> FrozenLinearFunction:
        residuals = compute_residuals(base, lam)
        forest = booster.fit_forest(indices, residuals, _TREE_COUNT, depth, columns)
        return FrozenLinearFunction(forest.features, forest.weights)

    def fit_hidden_layer(base: str, weight_decay: float, lam: float = 1) -> FrozenLinearFunction:
        return fit_network(states, input_columns, compute_residuals(base, lam), weight_decay)

    # If a row is already a Markov state, history features only add variance to the trees.
    memoryless_columns = np.union1d([0], encoder.memoryless_columns)
    nonlinear: dict[str, tuple[str, Callable[[str], FrozenLinearFunction]]] = {
        "trees": ("mean", partial(fit_trees, depth=6)),
        "trees without memory": ("mean", partial(fit_trees, depth=6, columns=memoryless_columns)),
    }
    if encoder.signal is None:
        nonlinear["trees after all columns"] = REFERENCE, partial(fit_trees, depth=4)
        nonlinear["network"] = "mean", partial(fit_hidden_layer, weight_decay=0.2)
        # If most episodes are censored, later ones grow older than any in training. No validation
        # row is that old, and these two would extrapolate the furthest there.
        data = cache.solvers[LAMBDA].log.data
        if not 0 < 2 * data.n_terminated < data.n_episodes:
            nonlinear |= {
                "trees after the regression": (_REGRESSION, partial(fit_trees, depth=4)),
                "network after all columns": (
                    REFERENCE,
                    partial(fit_hidden_layer, weight_decay=0.5),
                ),
            }
    else:
        weights["persistence"] = cache.solvers[LAMBDA].persistence_weights
        # Levels may drift, and trees would then use them to tell early rows from late rows.
        stationary_columns = np.flatnonzero(encoder.groups != ColumnGroup.LEVEL)[1:]
        base, lam = "signal and seasons", _RESIDUAL_LAMBDA
        nonlinear |= {
            "trees after all columns": (REFERENCE, partial(fit_trees, depth=4, lam=lam)),
            "trees after the signal": (
                base,
                partial(fit_trees, depth=4, columns=stationary_columns),
            ),
            "network after the signal": (base, partial(fit_hidden_layer, weight_decay=1)),
            "network on λ-returns": (base, partial(fit_hidden_layer, weight_decay=1, lam=lam)),
        }
    return Candidates(
        weights | {name: weights[base] for name, (base, _) in nonlinear.items()},
        {name: partial(fitter, base) for name, (base, fitter) in nonlinear.items()},
    )
