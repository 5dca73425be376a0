"""What a practitioner would build: LightGBM and ridge on engineered features, and their blend.

Every choice is made on validation rows, which are among the training rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import lightgbm
import numpy as np
from sklearn.linear_model import Ridge

from benchmarks.accuracy.cases import Case
from benchmarks.accuracy.features import build_design

PENALTIES = np.geomspace(1e-5, 100, 15)
BOOSTING_OPTIONS = {
    "objective": "l2",
    "learning_rate": 0.05,
    "colsample_bytree": 0.3,
    "subsample": 0.8,
    "subsample_freq": 1,
    "reg_lambda": 10,
    "max_bin": 63,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}
SMALL_TREES = {"num_leaves": 6, "min_child_samples": 60}
LARGE_TREES = {"num_leaves": 24, "min_child_samples": 30}
MAX_ROUNDS, EARLY_STOPPING_ROUNDS, REFIT_ROUND_FACTOR = 600, 30, 1.15


class Trial(NamedTuple):
    validation_values: np.ndarray
    offset: np.ndarray
    shape: dict[str, int]
    round_count: int


class Predictions(NamedTuple):
    validation_values: np.ndarray
    values: np.ndarray


def predict_baselines(case: Case) -> dict[str, np.ndarray]:
    """Each baseline's value for every row of `case.log`."""
    design, returns = build_design(case), case.training_returns
    rows = np.flatnonzero(~np.isnan(returns))
    tuner = Tuner(rows, returns[rows], case.weights[rows], create_folds(case, rows))
    offsets = [*design.offsets.values()]
    trees = tuner.tune_lightgbm(design.tree_inputs, offsets)
    ridge = tuner.tune_ridge(design.linear_inputs, offsets)
    values = {
        "blend": tuner.blend_predictions(trees, ridge),
        "LightGBM": trees.values,
        "ridge": ridge.values,
    }
    if returns[rows].min() >= 0:
        values = {name: part.clip(0) for name, part in values.items()}
    if "persistence" in design.offsets:
        values["persistence"] = design.offsets["persistence"]
    return values | {
        "mean": np.full(len(returns), np.average(tuner.returns, weights=tuner.weights))
    }


def create_folds(case: Case, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and validation indices into `rows`, split as the test rows are."""
    episodes = np.unique(case.episodes[rows], return_inverse=True)[1]
    if not np.isin(case.episodes[case.test_mask], case.episodes[rows]).any():
        masks = [(episodes % 4 != k, episodes % 4 == k) for k in range(4)]
    else:
        ages = np.arange(len(rows)) - episodes.searchsorted(episodes)
        lengths = np.bincount(episodes)[episodes]
        # The returns of the last training rows would overlap the validation rows.
        purged_count = 3 / (1 - case.options["gamma"])
        masks = [(ages + purged_count < k * lengths / 5, 5 * ages // lengths == k) for k in (3, 4)]
    return [
        (np.flatnonzero(training), np.flatnonzero(validation)) for training, validation in masks
    ]


@dataclass
class Tuner:
    rows: np.ndarray
    """The rows of the log to which `returns` and `weights` belong."""
    returns: np.ndarray
    weights: np.ndarray
    folds: list[tuple[np.ndarray, np.ndarray]]

    def compute_loss(self, validation_values: np.ndarray) -> float:
        indices = np.concatenate([validation for _, validation in self.folds])
        return self.weights[indices] @ (validation_values - self.returns[indices]) ** 2

    def select_trial(self, trials: list[Trial]) -> Trial:
        return min(trials, key=lambda trial: self.compute_loss(trial.validation_values))

    def blend_predictions(self, first: Predictions, second: Predictions) -> np.ndarray:
        difference = first.validation_values - second.validation_values
        weight = min(
            np.linspace(0, 1, 11),
            key=lambda weight: self.compute_loss(second.validation_values + weight * difference),
        )
        return weight * first.values + (1 - weight) * second.values

    def tune_ridge(self, inputs: np.ndarray, offsets: list[np.ndarray]) -> Predictions:
        """Each pair of an offset and a penalty is one output of a single regression."""
        starts = np.repeat(np.column_stack(offsets), len(PENALTIES), axis=1)
        penalties, targets = (
            np.tile(PENALTIES, len(offsets)),
            self.returns[:, None] - starts[self.rows],
        )

        def fit_and_predict(indices: np.ndarray | slice, rows: np.ndarray | slice) -> np.ndarray:
            weights = self.weights[indices] / self.weights[indices].sum()
            model = Ridge(penalties).fit(inputs[self.rows[indices]], targets[indices], weights)
            return starts[rows] + model.predict(inputs[rows])

        paths = np.vstack([fit_and_predict(fit, self.rows[test]) for fit, test in self.folds])
        best = np.argmin([self.compute_loss(values) for values in paths.T])
        return Predictions(paths[:, best], fit_and_predict(slice(None), slice(None))[:, best])

    def tune_lightgbm(self, inputs: np.ndarray, offsets: list[np.ndarray]) -> Predictions:
        """Choose the offset with small trees, and then try large ones."""
        training = inputs[self.rows]

        def create_dataset(offset: np.ndarray) -> lightgbm.Dataset:
            targets = self.returns - offset[self.rows]
            return lightgbm.Dataset(training, targets, weight=self.weights, params=BOOSTING_OPTIONS)

        def run_trial(offset: np.ndarray, shape: dict[str, int]) -> Trial:
            boosters = lightgbm.cv(
                BOOSTING_OPTIONS | shape,
                create_dataset(offset),
                MAX_ROUNDS,
                self.folds,
                callbacks=[lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)],
                return_cvbooster=True,
            )["cvbooster"]
            round_count = boosters.best_iteration
            values = [
                offset[self.rows[test]]
                + booster.predict(training[test], 0, round_count, num_threads=1)
                for booster, (_, test) in zip(boosters.boosters, self.folds, strict=True)
            ]
            return Trial(np.concatenate(values), offset, shape, round_count)

        best = self.select_trial([run_trial(offset, SMALL_TREES) for offset in offsets])
        best = self.select_trial([best, run_trial(best.offset, LARGE_TREES)])
        round_count = round(REFIT_ROUND_FACTOR * best.round_count)
        booster = lightgbm.train(
            BOOSTING_OPTIONS | best.shape, create_dataset(best.offset), round_count
        )
        return Predictions(
            best.validation_values, best.offset + booster.predict(inputs, num_threads=1)
        )
