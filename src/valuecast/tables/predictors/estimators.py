"""The two estimators: the automatic one, and the user's own features, learner or network."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from valuecast.automatic import AutomaticValue
from valuecast.automatic.dataset import get_partition_job_count
from valuecast.automatic.fit import fit_automatic_and_ridge, fit_ridge_with_censoring
from valuecast.automatic.log import select_rows
from valuecast.diagnostics import format_option
from valuecast.errors import DataError, SettingError
from valuecast.learners import LSTD, Learner
from valuecast.models.base import ValueModel
from valuecast.models.distributed import fit_parts
from valuecast.models.finite_sum import expects_termination
from valuecast.models.linear import LinearValue
from valuecast.parallel.jobs import has_explicit_backend
from valuecast.tables.arguments import parse_names
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.types import Column, NumericColumn
from valuecast.tables.predictors.protocols import Estimator, Predictor, TrainingSet
from valuecast.tables.predictors.spec_parser import (
    Term,
    build_features,
    parse_features,
    parse_learner,
)
from valuecast.tables.predictors.standardized import StandardizedPredictor
from valuecast.tables.predictors.unseen_labels import LabelFrequencies
from valuecast.trajectories import Trajectories
from valuecast.trajectories.numbering import compute_episode_indices
from valuecast.validation import Floats, check_integer

type Network = int | str | Iterable[int] | None

DEFAULT_LINEAR_LEARNER = "lstd(lam=0.9, ridge=0.001)"
DEFAULT_NETWORK_LEARNER = "td(lam=0.8)"
_MAX_TILED_COLUMNS = 32
_NETWORK_UPDATE_COUNT, _MAX_NETWORK_PASSES = 200_000, 100
_CLUSTER_PART_COUNT = 16
"""Rows in memory are split into this many tasks, however many workers there are."""


class AutomaticEstimator:
    has_additive_statistics = True

    def report_diagnostics(
        self, training_set: TrainingSet, diagnostics: DiagnosticCollector
    ) -> None:
        """It needs no note."""

    def fit_predictors(self, training_set: TrainingSet) -> tuple[Predictor, AutomaticValue]:
        gamma = training_set.target.learner_gamma
        return fit_automatic_and_ridge(training_set.sample, gamma, training_set.dataset)


@dataclass(frozen=True)
class LearnerEstimator:
    learner: Learner
    terms: list[Term] | None
    custom_features: Any
    """A feature map or a function, which takes unscaled states."""
    hidden: tuple[int, ...] | None
    passes: int | None

    @property
    def has_additive_statistics(self) -> bool:
        return isinstance(self.learner, LSTD)

    def report_diagnostics(
        self, training_set: TrainingSet, diagnostics: DiagnosticCollector
    ) -> None:
        if training_set.is_censored:
            diagnostics.add_note(
                t"So many episodes are cut off that the learner alone could give wild values. "
                t"What remains of each is estimated as for the automatic model, and the learner "
                t"learns from that.",
                code="episode.censored",
            )

    def fit_predictors(self, training_set: TrainingSet) -> tuple[Predictor, AutomaticValue]:
        sample, dataset = training_set.sample, training_set.dataset
        ridge, censoring = fit_ridge_with_censoring(
            sample, training_set.target.learner_gamma, dataset
        )
        predictor = self.create_predictor(training_set)
        load = partial(predictor.create_experience, censoring if training_set.is_censored else None)
        model, pass_count = predictor.value, self.passes or 1
        lstd = model if isinstance(model, LinearValue) and self.has_additive_statistics else None
        if dataset is None:
            (data,) = load([sample])
            if lstd and has_explicit_backend():
                fit_parts(lstd, _split_episodes(data) * pass_count, None, get_partition_job_count())
            else:
                model.fit(data, self.compute_pass_count(len(data)))
        elif lstd:
            fit_parts(lstd, [*dataset.partitions] * pass_count, load, get_partition_job_count())
        else:
            with expects_termination.set(True):  # With gamma=1, the sample has one.
                for data in chain.from_iterable(map(load, [*dataset.partitions] * pass_count)):
                    model.partial_fit(data)
        return predictor, ridge

    def compute_pass_count(self, transition_count: int) -> int:
        """`passes`. By default 1, or for a network enough for `_NETWORK_UPDATE_COUNT` updates."""
        default = math.ceil(_NETWORK_UPDATE_COUNT / max(transition_count, 1)) if self.hidden else 1
        return self.passes or min(default, _MAX_NETWORK_PASSES)

    def create_predictor(self, training_set: TrainingSet) -> StandardizedPredictor:
        """An unfitted predictor, with scales and ranges from the sample."""
        target, columns = training_set.target, training_set.columns
        if not columns:
            raise DataError(
                t"No column is left to predict from. Only the automatic model can learn from the "
                t"times of the rows alone.",
                code="state.empty",
            )
        states, features = training_set.sample.data.states, self.custom_features
        center, scale = np.zeros(len(columns)), np.ones(len(columns))
        if features is None:
            center, scale = _compute_scaling(states, columns)
            terms = self.terms or create_default_terms(columns, with_tiles=self.hidden is None)
            features = build_features(terms, columns, (states - center) / scale, scale)
        model: ValueModel
        if self.hidden is None:
            model = LinearValue(features, self.learner, target.learner_gamma)
        else:
            from valuecast.models.neural import NeuralValue

            model = NeuralValue(self.hidden, self.learner, target.learner_gamma, features=features)
        labels = LabelFrequencies.count(states, columns)
        return StandardizedPredictor(model, center, scale, labels, target.lower_bound)


def parse_estimator(
    features: Any, learner: Learner | str | None, network: Network, passes: int | None
) -> Estimator:
    if not (features is learner is network is None):
        return parse_learner_estimator(features, learner, network, passes)
    if passes not in (None, 1):
        raise SettingError(
            t"{format_option('passes', passes)} is invalid: the automatic model is not trained "
            t"iteratively. Leave out {format_option('passes')}, or add a "
            t"{format_option('learner')}.",
            code="passes.needs_learner",
        )
    return AutomaticEstimator()


def parse_learner_estimator(
    features: Any, learner: Learner | str | None, network: Network, passes: int | None
) -> LearnerEstimator:
    hidden = None if network is None else _parse_widths(network)
    if learner is None:
        learner = DEFAULT_LINEAR_LEARNER if hidden is None else DEFAULT_NETWORK_LEARNER
    is_expression = isinstance(features, str)
    return LearnerEstimator(
        parse_learner(learner) if isinstance(learner, str) else learner,
        parse_features(features) if is_expression else None,
        None if is_expression else features,
        hidden,
        None if passes is None else check_integer(passes, "passes"),
    )


def create_default_terms(columns: Sequence[Column], with_tiles: bool) -> list[Term]:
    """Linear terms, and tiles: over up to three numeric columns jointly, or else over each."""
    names = [column.name for column in columns if with_tiles and isinstance(column, NumericColumn)]
    groups = [names] if 0 < len(names) <= 3 else [[name] for name in names[:_MAX_TILED_COLUMNS]]
    tiles = [Term("tiles", group, {"tiles": 6, "tilings": 4}) for group in groups]
    return [Term("linear", [], {}), *tiles]


def _parse_widths(network: int | str | Iterable[int]) -> tuple[int, ...]:
    try:
        return tuple(map(int, parse_names(network)))
    except ValueError:
        raise SettingError(
            t"{format_option('network')} takes the width of each hidden layer, such as 64,64, "
            t"not {network!r}.",
            code="network.invalid",
        ) from None


def _compute_scaling(states: Floats, columns: Sequence[Column]) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each numeric column that varies; 0 and 1 for others."""
    ranges = np.ptp(states, axis=0) * [isinstance(column, NumericColumn) for column in columns]
    varies = ranges > 0
    normalized = states / np.where(varies, ranges, 1)  # So that no square overflows or underflows.
    return normalized.mean(axis=0) * ranges, np.where(varies, normalized.std(axis=0) * ranges, 1.0)


def _split_episodes(data: Trajectories) -> list[Trajectories]:
    episodes = compute_episode_indices(data.ends)
    parts = episodes * _CLUSTER_PART_COUNT // (episodes[-1] + 1)
    return [select_rows(data, parts == part) for part in np.unique(parts)]
