"""The value of a silence in a log of events, such as purchases, by Poisson regression.

As a silence grows, its value decays toward 0, in proportion to the episode's rate of events. A
log-linear model extrapolates that, whereas a linear one would overvalue every lapsed episode.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.automatic.encoding.encoder import ColumnGroup, Encoder
from valuecast.automatic.log import sample_rows
from valuecast.returns import compute_realised_returns
from valuecast.settings import Settings
from valuecast.trajectories import End, Trajectories
from valuecast.validation import Floats, as_vector, check_number

_MAX_ROW_COUNT = 20_000
_NEWTON_STEP_COUNT, _BACKUP_COUNT = 6, 8
_PENALTY = 50.0
_LIMIT_QUANTILE = 0.98


@dataclass(eq=False, repr=False)
class IntensityModel(Settings):
    """exp(`weights` · state + `intercept`), for encoded states.

    Args:
        weights, intercept: of the exponent.
        limit: above this exponent the value grows only linearly, which bounds the extrapolation.
    """

    weights: ArrayLike
    intercept: float
    limit: float

    def __post_init__(self) -> None:
        self.slopes = as_vector(self.weights, np.size(self.weights), "weights")
        check_number(self.intercept, "intercept", minimum=-np.inf)
        check_number(self.limit, "limit", minimum=-700, maximum=700)

    @classmethod
    def fit(cls, data: Trajectories, encoder: Encoder) -> Self | None:
        """From the silent rows of encoded `data`, or None unless their rewards are mostly gains."""
        observed, discounts, last_rows = compute_realised_returns(data, 1.0)
        rows = np.flatnonzero(data.states[:, encoder.silence_column] * (data.ends == End.NONE))
        rows = rows[sample_rows(len(rows), _MAX_ROW_COUNT)]
        observed, discounts = observed[rows], discounts[rows]
        if not observed.sum() > abs(observed).sum() / 2:
            return None
        columns = np.append(np.flatnonzero(encoder.groups == ColumnGroup.LEVEL), encoder.age_column)
        states, last_states = (data.states[np.ix_(r, columns)] for r in (rows, last_rows[rows]))
        means, scales = states.mean(axis=0), np.maximum(states.std(axis=0), 1e-3)
        x, last_x = (np.insert((s - means) / scales, 0, 1, axis=1) for s in (states, last_states))

        # At first, the rate of rewards after each truncation is taken to be the same as before it.
        unit = observed.sum() / (1 - discounts).sum()
        weights = _fit_poisson(x, observed / unit, 1 - discounts, np.zeros(x.shape[1]))
        for _ in range(_BACKUP_COUNT):
            last_values = _exponentiate(last_x @ weights, np.quantile(x @ weights, _LIMIT_QUANTILE))
            weights = _fit_poisson(x, observed / unit + discounts * last_values, 1.0, weights)
        weights[0] += np.log(unit)
        slopes = np.zeros(len(encoder.groups))
        slopes[columns] = weights[1:] / scales
        intercept = weights[0] - means @ slopes[columns]
        return cls(slopes, float(intercept), float(np.quantile(x @ weights, _LIMIT_QUANTILE)))

    def predict(self, states: Floats) -> Floats:
        return _exponentiate(states @ self.slopes + self.intercept, self.limit)


def _exponentiate(exponents: Floats, limit: float) -> Floats:
    return np.asarray(np.exp(np.minimum(exponents, limit)) * (1 + np.maximum(exponents - limit, 0)))


def _fit_poisson(x: Floats, targets: Floats, exposures: Floats | float, weights: Floats) -> Floats:
    """Newton's method from `weights`. No step multiplies a row's prediction by more than e²."""
    ridge = np.diag(np.append(1e-9, np.full(len(weights) - 1, _PENALTY)))
    for _ in range(_NEWTON_STEP_COUNT):
        means = exposures * np.exp(x @ weights)
        step = np.linalg.solve((x.T * means) @ x + ridge, (targets - means) @ x - ridge @ weights)
        weights = weights + step / max(1, (x @ step).max() / 2)
    return weights
