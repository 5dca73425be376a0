"""The exact error of a model while it learns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from valuecast.errors import DivergenceError, SettingError
from valuecast.exact.mrp import MRP, Weighting
from valuecast.exact.sampling import create_generator
from valuecast.exact.source import SampledSource
from valuecast.experiments.engine import Experiment
from valuecast.experiments.packing import create_variant, has_lane_kernel
from valuecast.experiments.runs import clone_for_run
from valuecast.experiments.source import FeatureTable
from valuecast.features import as_feature_map
from valuecast.models.base import ValueModel
from valuecast.models.linear import LinearValue
from valuecast.trajectories import Trajectories
from valuecast.validation import Floats, check_integer, check_number

MAX_BATCH_FLOATS = 2**21
MAX_POINTS = 10**9


def learning_curve(
    model: Any,
    mrp: MRP,
    n_episodes: int,
    runs: int = 1,
    every: int = 1,
    weighting: Weighting = "on-policy",
    seed: int | None = 0,
    *,
    max_length: int | None = None,
    n_jobs: int = -1,
) -> Floats:
    """√VE at intervals of `every` episodes, as copies of `model` learn. `model` is not modified.

    Args:
        model: any model with one γ. Each run starts from its settings, not from what it learned.
            A model with a `seed` gets that plus r in run r.
        mrp: the task.
        n_episodes: the number of episodes in a run.
        runs: the number of runs.
        every: the number of episodes between two points of the curve.
        weighting: "on-policy", "uniform", or a weight for each state.
        seed: run r learns from the episodes of `mrp.sample(n_episodes, seed=[seed, r])`.
        max_length: truncate episodes after this many steps. A continuing task needs this.
        n_jobs: the number of workers, or -1 for all. The results are the same.

    Returns:
        An array of shape (runs, n_episodes // every), whose column j is the error after
        (j + 1)·`every` episodes. A run that diverges has an infinite error throughout.
    """
    options: dict[str, Any] = {"max_length": max_length, "n_jobs": n_jobs}
    curves = learning_curves([model], mrp, n_episodes, runs, every, weighting, seed, **options)
    return curves.reshape(curves.shape[1:])


def learning_curves(
    models: Sequence[Any],
    mrp: MRP,
    n_episodes: int,
    runs: int = 1,
    every: int = 1,
    weighting: Weighting = "on-policy",
    seed: int | None = 0,
    *,
    max_length: int | None = None,
    n_jobs: int = -1,
) -> Floats:
    """`learning_curve` for several models, which learn from the same episodes, sampled once.

    The other arguments are those of `learning_curve`.

    Returns:
        An array of shape (len(models), runs, n_episodes // every).
    """
    if not isinstance(mrp, MRP):
        raise SettingError(
            t"An exact error needs an MRP, not {mrp!r}. On data, use evaluate.",
            code="mrp.wrong_type",
        )
    episode_count = check_integer(n_episodes, "n_episodes")
    point_count = episode_count // check_integer(every, "every", 1, episode_count)
    shape = check_integer(runs, "runs"), point_count, len(models)
    check_integer(len(models) * runs * point_count, "The number of errors asked for", 1, MAX_POINTS)
    base_seed = (
        create_generator(None).integers(2**63) if seed is None else check_integer(seed, "seed", 0)
    )
    variants, separate_models = [], []
    for i, model in enumerate(models):
        if not isinstance(model, ValueModel):
            raise SettingError(
                t"Expected a model, such as LinearValue, not {model!r}.", code="model.wrong_type"
            )
        check_number(model.gamma, "gamma", 0, 1)
        # A worker needs the settings, and not what a model has learned.
        separate_models.append(clone_for_run(model, 0) if model._training else model)
        if has_lane_kernel(model, model.learner):
            variants.append(create_variant(model, model.learner, i))
    limits = mrp._parse_limits(every, None, max_length)
    source = SampledSource(mrp, int(base_seed), limits, mrp.shares(weighting), point_count)
    fit_separately = _SeparateCurves(separate_models, source).compute_curves
    errors = np.full(shape, np.nan)
    Experiment(source, variants, fit_separately, min_width=1).fill_errors(errors, n_jobs)
    return np.ascontiguousarray(errors.transpose(2, 0, 1))


@dataclass(frozen=True)
class _SeparateCurves:
    """The curves of models that cannot use lanes."""

    models: list[Any]
    source: SampledSource

    def compute_curves(self, jobs: Iterable[tuple[int, int]]) -> Iterator[Floats]:
        for run, index in jobs:
            model = clone_for_run(self.models[index], run)
            record = self._record_weights if isinstance(model, LinearValue) else self._record_values
            try:
                yield np.sqrt(np.concatenate([*record(model, self._generate_data(run))]))
            except DivergenceError:
                yield np.full(self.source.point_count, np.inf)

    def _generate_data(self, run: int) -> Iterator[Trajectories]:
        for batch in self.source.generate_batches(np.array([run])):
            states = self.source.states[batch.indices]
            yield Trajectories.from_validated(states, batch.rewards, batch.ends, batch.discounts)

    def _record_values(self, model: Any, batches: Iterable[Trajectories]) -> Iterator[list[float]]:
        """VE for any model: learn up to each point of the curve, and predict every state."""
        mrp, state_weights = self.source.mrp, self.source.state_weights
        for data in batches:
            parts = _split_episodes(data, self.source.limits.episode_count)
            yield [mrp.value_error(model.partial_fit(part), state_weights) for part in parts]

    def _record_weights(self, model: Any, batches: Iterable[Trajectories]) -> Iterator[Floats]:
        """VE for a linear model, from the weights at many points at once."""
        source, every = self.source, self.source.limits.episode_count
        features = as_feature_map(model.features).prepare(source.states)
        targets = source.create_targets(FeatureTable(features, source.states), model.gamma)
        block_order = slice(None) if features.positions is None else features.positions
        floats_per_point = max(features.n_features, len(targets.values))
        for data in batches:
            for part in _split_episodes(data, every * (MAX_BATCH_FLOATS // floats_per_point + 1)):
                weights = model.weights_by_episode(part, every).T[block_order]
                errors = targets.dense @ weights[: features.n_dense] - targets.values[:, None]
                for indices in targets.active.T:
                    errors += weights[indices]
                yield targets.residual + targets.weights @ np.square(errors)


def _split_episodes(data: Trajectories, episode_count: int) -> Iterator[Trajectories]:
    stops = [*data.stops[episode_count - 1 : -1 : episode_count], len(data)]
    return (data[start:stop] for start, stop in pairwise([0, *stops]))
