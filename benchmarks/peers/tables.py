"""Peers of `fit_table`: regression on the returns of column x0."""

from types import SimpleNamespace
from typing import Self

import numpy as np
import polars as pl
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor

GAMMA = 0.9
SPANS = np.array([4, 16, 64])
_TRUNCATED_ROW_COUNT = 44
"""An episode's last rows, which have over 1% of their return past its end."""


def split_by_episode(log: pl.DataFrame) -> np.ndarray:
    """(columns, episodes, rows). The episodes are equally long, which spares a loop over them."""
    return log.drop("unit").to_numpy().T.reshape(log.width - 1, log["unit"][-1] + 1, -1)


def compute_returns(log: pl.DataFrame) -> np.ndarray:
    backward = split_by_episode(log.select("unit", "x0"))[0, :, ::-1]
    sums = lfilter([0, 1], [1, -GAMMA], backward)
    sums[:, :_TRUNCATED_ROW_COUNT] = np.nan
    return sums[:, ::-1].ravel()


def compute_rms_error(values: np.ndarray, log: pl.DataFrame) -> float:
    return np.nanmean((values - compute_returns(log)) ** 2) ** 0.5


def compute_features(log: pl.DataFrame) -> np.ndarray:
    """Each column and its moving averages, as (rows, features)."""
    x = split_by_episode(log)
    averages = [lfilter([1 / s], [1, 1 / s - 1], x, zi=(1 - 1 / s) * x[..., :1])[0] for s in SPANS]
    return np.concatenate([x, *averages]).reshape(-1, len(log)).T


class Pipeline:
    def fit_arrays(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        raise NotImplementedError

    def predict_arrays(self, inputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, log: pl.DataFrame) -> Self:
        self.fit_arrays(*_create_examples(log))
        return self

    def fit_twice(self, log: pl.DataFrame) -> Self:
        inputs, targets = _create_examples(log)
        split = len(targets) * 3 // 4
        self.fit_arrays(inputs[:split], targets[:split])
        self.held_out_rmse = (
            np.mean((self.predict_arrays(inputs[split:]) - targets[split:]) ** 2) ** 0.5
        )
        self.fit_arrays(inputs, targets)
        return self

    def predict(self, log: pl.DataFrame) -> np.ndarray:
        return self.predict_arrays(compute_features(log))

    def evaluate(self, log: pl.DataFrame) -> SimpleNamespace:
        return SimpleNamespace(rmse=compute_rms_error(self.predict(log), log))

    def stream(self) -> Stream:
        return Stream(self)


class Boosting(Pipeline):
    """scikit-learn's defaults, with nothing tuned."""

    def fit_arrays(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        self.model = HistGradientBoostingRegressor(random_state=0).fit(inputs, targets)

    def predict_arrays(self, inputs: np.ndarray) -> np.ndarray:
        return self.model.predict(inputs)


class Ridge(Pipeline):
    """The penalty is chosen on the last quarter of the rows."""

    def fit_arrays(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        centre, mean, split = inputs.mean(axis=0), targets.mean(), len(targets) * 3 // 4
        x, y = inputs - centre, targets - mean
        A, b = x[:split].T @ x[:split], y[:split] @ x[:split]
        late_A, late_b = x[split:].T @ x[split:], y[split:] @ x[split:]
        ridges = [size * np.diag(A.diagonal()) for size in 10.0 ** np.arange(-4, 2)]
        candidates = [np.linalg.solve(A + ridge, b) for ridge in ridges]
        best = np.argmin([w @ late_A @ w - 2 * w @ late_b for w in candidates])
        self.weights = np.linalg.solve(A + late_A + ridges[best], b + late_b)
        self.intercept = mean - centre @ self.weights

    def predict_arrays(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weights + self.intercept


class Stream:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.unit = pipeline, None
        self.rates = 1 / np.append(1, SPANS)[:, None]

    def push(self, row: dict[str, float]) -> float:
        unit, *readings = row.values()
        if unit != self.unit:
            self.unit, self.averages = unit, np.tile(readings, (len(self.rates), 1))
        self.averages += self.rates * (readings - self.averages)
        return self.pipeline.predict_arrays(self.averages.reshape(1, -1))[0]


def _create_examples(log: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    targets = compute_returns(log)
    known = ~np.isnan(targets)
    return compute_features(log)[known], targets[known]
