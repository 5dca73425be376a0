"""Scoring predictions against the realised returns."""

import logging
import math
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from valuecast.errors import DataError
from valuecast.jit import kernel
from valuecast.returns import NEGLIGIBLE
from valuecast.trajectories import CUT_OFF, Ends, Trajectories
from valuecast.validation import Floats, as_vector

MAX_BOOTSTRAP_DISCOUNT = 0.01
"""A return is scored if no more than this share of its discount lies past a cut-off."""
BOOTSTRAP_BIAS_WARNING = (
    "Most returns are cut off and bootstrap from the model's own values, so the error is "
    "understated, by a different amount for each model. Use a shorter horizon, or longer episodes."
)


@dataclass(frozen=True)
class Evaluation:
    """Errors against realised returns. With K predictions, each field is an array of K.

    Truncated returns are left out, unless `is_fair` is False.
    Then the errors and `spread` cover them too, each bootstrapped from its last state's value.

    Attributes:
        rmse: the root mean square of value − return.
        bias: the mean of value − return.
        spread: the returns' standard deviation, which is the RMSE of the best constant.
        n_scored: how many transitions were scored against a realised return.
        n_unscored: how many lay too near a cut-off for 99% of their return to be known.
        is_fair: False if most did, while some episodes terminated. Most returns then bootstrap
            from the model's own values, so the errors are understated and cannot rank models.
    """

    rmse: Any
    bias: Any
    spread: Any
    n_scored: Any
    n_unscored: Any
    is_fair: Any


def is_fair(n_scored: int, n_cut_off: int, any_terminated: bool) -> bool:
    """Whether to trust a comparison. A model that expects early ends would win on those seen."""
    return not any_terminated or n_cut_off <= n_scored


def evaluate(values: Floats, data: Trajectories, gammas: Floats) -> Evaluation:
    """Score the values of every row of `data`: a vector, or a column for each γ."""
    if values.ndim == 1:
        result = _score_without_selection_bias(values, data, gammas[0], 0)
    else:
        scores = [
            _score_without_selection_bias(values[:, k], data, gamma, k)
            for k, gamma in enumerate(gammas)
        ]
        result = Evaluation(*map(np.array, zip(*map(astuple, scores), strict=True)))
    require_scored(np.count_nonzero(result.n_scored), gammas.min())
    if not np.all(result.is_fair):
        logging.getLogger("valuecast").warning(BOOTSTRAP_BIAS_WARNING)
    return result


def require_scored(scored_count: int | np.intp, gamma: float) -> None:
    if not scored_count:
        raise DataError(
            t"Nothing can be scored: with gamma={gamma:g}, no state has "
            t"{1 - MAX_BOOTSTRAP_DISCOUNT:.0%} of its return inside the data. "
            t"Give longer episodes, or some that terminate.",
            code="evaluation.nothing_scored",
        )


def _score_without_selection_bias(
    values: Floats, data: Trajectories, gamma: float, prediction: int
) -> Evaluation:
    """`score_prediction`, over every transition if the realised returns are not a fair sample.

    Near a time limit only terminating episodes have realised returns, so even the true values look
    biased against those. A bootstrapped return has the true value as its mean wherever it stops.
    """
    realised = score_prediction(values, data, gamma, prediction)
    if realised.is_fair:
        return realised
    overall = score_prediction(values, data, gamma, prediction, max_unknown_share=math.inf)
    return replace(realised, rmse=overall.rmse, bias=overall.bias, spread=overall.spread)


def score_prediction(
    values: Floats,
    data: Trajectories,
    gamma: float,
    prediction: int = 0,
    max_unknown_share: float = MAX_BOOTSTRAP_DISCOUNT,
) -> Evaluation:
    """Score one prediction's `values`, given for every row of `data`.

    A return is scored if at most `max_unknown_share` of its discount lies past a cut-off. That part
    is bootstrapped from the last state's value.
    If nothing can be scored, the errors are NaN.
    """
    values = as_vector(values, len(data.ends), "values")
    rewards = data.rewards if data.rewards.ndim == 1 else data.rewards[:, prediction].copy()
    n, errors, squared_errors, shifts, squared_shifts = _accumulate_errors(
        values, rewards, data.discounts, data.ends, float(gamma), max_unknown_share
    )
    if not n:
        return Evaluation(math.nan, math.nan, math.nan, 0, len(data), is_fair=True)
    variance = max(squared_shifts - shifts * shifts / n, 0) / n
    return Evaluation(
        rmse=math.sqrt(squared_errors / n),
        bias=errors / n,
        spread=math.sqrt(variance),
        n_scored=n,
        n_unscored=len(data) - n,
        is_fair=is_fair(n, len(data) - n, data.n_terminated > 0),
    )


def compute_root_mean_square(errors: Floats) -> float:
    unit = abs(errors).max() or 1  # So that no square overflows or vanishes.
    return float(unit * np.sqrt(np.mean((errors / unit) ** 2)))


@kernel
def _accumulate_errors(
    values: Floats,
    rewards: Floats,
    discounts: Floats,
    ends: Ends,
    gamma: float,
    max_unknown_share: float,
) -> tuple[int, float, float, float, float]:
    """Compute G[t] = R[t] + γ G[t+1] backward, and keep only sums over the scored returns.

    Returns are summed relative to the first, so that a large mean does not cancel their variance.
    """
    n, last = 0, len(ends) - 1
    total = bootstrap_discount = origin = errors = squared_errors = shifts = squared_shifts = 0.0
    for t in range(last, -1, -1):
        if ends[t] == CUT_OFF or (t == last and not ends[t]):
            total, bootstrap_discount = values[t], 1.0
            continue
        discount = gamma * discounts[t]
        total, bootstrap_discount = rewards[t] + discount * total, discount * bootstrap_discount
        if t % 64 == 0:
            total, bootstrap_discount = (
                total * (abs(total) > NEGLIGIBLE),
                bootstrap_discount * (bootstrap_discount > NEGLIGIBLE),
            )
        if bootstrap_discount <= max_unknown_share:
            origin = origin if n else total
            error, shift = values[t] - total, total - origin
            n, errors, squared_errors = n + 1, errors + error, squared_errors + error**2
            shifts, squared_shifts = shifts + shift, squared_shifts + shift**2
    return n, errors, squared_errors, shifts, squared_shifts
