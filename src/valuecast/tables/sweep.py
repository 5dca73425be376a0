"""Comparing features and learners on a log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from valuecast.automatic.fit import fit_ridge_with_censoring
from valuecast.diagnostics import Diagnostic
from valuecast.errors import SettingError
from valuecast.sweeps import SweepResult, sweep
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.fit import TrainingData, check_training_data, fit_model
from valuecast.tables.model import TableModel
from valuecast.tables.parameter_grid import ParameterGrid
from valuecast.tables.predictors.estimators import (
    DEFAULT_LINEAR_LEARNER,
    DEFAULT_NETWORK_LEARNER,
    LearnerEstimator,
    create_default_terms,
    parse_learner_estimator,
)
from valuecast.tables.predictors.spec_parser import build_learner, parse_features
from valuecast.tables.scoring.splitters import HoldoutSplitter

_SELECTION_BIAS = (
    "These settings were chosen on this log, so the score flatters them a little. Evaluate the "
    "model on rows that the sweep has not seen."
)


@dataclass(frozen=True)
class TableSweep:
    data: TrainingData
    grid: ParameterGrid
    estimators: dict[str, LearnerEstimator]
    """One for each network as the user wrote it, or for "" if the model is linear."""

    @classmethod
    def parse(
        cls,
        data: TrainingData,
        features: Sequence[str],
        learners: Sequence[str],
        networks: Sequence[str],
        passes: int | None,
        varied: Sequence[str],
    ) -> Self:
        """Empty `features` or `learners` stand for the defaults of `fit_table`."""
        if len(data.training_sets) > 1:
            raise SettingError(
                t"A sweep compares answers to one question. Give one signal and horizon.",
                code="sweep.several_targets",
            )
        learner = DEFAULT_NETWORK_LEARNER if networks else DEFAULT_LINEAR_LEARNER
        estimators = {
            text: parse_learner_estimator(None, learner, text, passes) for text in networks
        }
        estimators = estimators or {"": parse_learner_estimator(None, learner, None, passes)}
        check_training_data(data, next(iter(estimators.values())))
        terms = {text: parse_features(text) for text in features}
        default_terms = create_default_terms(data.schema.inputs.columns, with_tiles=not networks)
        grid = ParameterGrid.parse(
            terms or {"default": default_terms}, learners or [learner], varied
        )
        return cls(data, grid, estimators)

    def run_sweep(self, **options: Any) -> SweepResult:
        """`options` are those of `valuecast.sweep`. The result has the settings as written."""
        (training_set,), estimator = self.data.training_sets, next(iter(self.estimators.values()))
        if self.data.is_sampled:
            row_count = len(self.data.sample.table)
            message = t"Compared the settings on a sample of {row_count:,} rows."
            DiagnosticCollector([Diagnostic(message, "sweep.sampled")]).log_notes()
        predictors = [
            replace(estimator, terms=terms).create_predictor(training_set)
            for terms in self.grid.features
        ]
        maps = [predictor.value.get_params(deep=False)["features"] for predictor in predictors]
        grid, written = {"features": maps, "learner": self.grid.build_learners()}, self.grid.values
        if estimator.hidden is not None:
            grid["hidden"] = [other.hidden for other in self.estimators.values()]
            written["network"] = [*self.estimators]
        censoring = None
        if training_set.is_censored:
            _, censoring = fit_ridge_with_censoring(
                training_set.sample, training_set.target.learner_gamma
            )
        (experience,) = predictors[0].create_experience(censoring, [training_set.sample])
        passes = estimator.compute_pass_count(len(experience))
        result = sweep(predictors[0].value, grid, experience, passes=passes, **options)
        return result.relabel_grid(written)

    def fit_best_model(self, result: SweepResult) -> TableModel:
        """Fit the best setting on all rows, as `fit_table` would."""
        best = result.best_settings
        (learner,) = self.grid.learners.resolve_terms(best)
        estimator = replace(
            self.estimators[best.get("network", "")],
            terms=self.grid.features.resolve_terms(best),
            learner=build_learner(learner),
        )
        model = fit_model(self.data, estimator, HoldoutSplitter())
        scores = [replace(s, cautions=[_SELECTION_BIAS, *s.cautions]) for s in model.verdict.scores]
        return replace(model, verdict=replace(model.verdict, scores=scores))


def create_runs_table(result: SweepResult) -> pl.DataFrame:
    """A row for each setting and run. One that diverged has a null error, not "inf" as text."""
    diverged = pl.col("error").is_infinite()
    return result.table().with_columns(error=pl.when(~diverged).then("error"), diverged=diverged)
