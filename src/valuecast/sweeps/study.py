"""The runs of a sweep. Each is a pure function of its setting and its run index."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np

from valuecast.errors import DivergenceError, SettingError
from valuecast.experiments.runs import clone_for_run
from valuecast.sweeps.grid import SettingGrid
from valuecast.sweeps.trials import Trial
from valuecast.trajectories import Trajectories


@dataclass(frozen=True)
class Study:
    """Everything that a worker needs."""

    model: Any
    grid: SettingGrid
    trial: Trial
    score: Callable[..., float] | None
    passes: int

    @property
    def setting_count(self) -> int:
        return math.prod(map(len, self.grid.values()))

    def list_settings(self) -> list[dict[str, Any]]:
        """Every combination, with the last name changing fastest."""
        combinations = itertools.product(*self.grid.values())
        return [dict(zip(self.grid, values, strict=True)) for values in combinations]

    def fit_separately(self, jobs: Iterable[tuple[int, int]]) -> Iterator[float]:
        """The error of each (run, setting index), from a model of its own."""
        score: Any = _adapt_score(self.score) if self.score else self.trial.compute_error
        for run, setting_index in jobs:
            data, truth = self._get_split(run)
            try:
                model = clone_for_run(self._get_model(setting_index), run).fit(data, self.passes)
                error = score(model, truth)
            except DivergenceError:
                error = math.inf
            if not isinstance(np.asarray(error)[()], Real):
                raise SettingError(
                    t"score must give one number, not {error!r:.200}.", code="score.not_scalar"
                )
            yield float(error)

    @cached_property
    def _get_model(self) -> Callable[[int], Any]:
        # Capturing self would make a reference cycle, which keeps memory-mapped files open.
        model = self.model
        settings = self.list_settings()
        return cache(lambda setting_index: model.replace(**settings[setting_index]))

    @cached_property
    def _get_split(self) -> Callable[[int], tuple[Trajectories, Any]]:
        """Cached, since consecutive jobs belong to one run and use the same experience."""
        return lru_cache(2)(self.trial.split_data)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles omit the cached models and experience."""
        return Study, (self.model, self.grid, self.trial, self.score, self.passes)


def _adapt_score(score: Callable[..., float]) -> Callable[[Any, Any], float]:
    """Adapt `score(model)` to the signature `score(model, truth)`."""
    try:
        inspect.signature(score).bind(None)
    except TypeError:
        return score
    return lambda model, truth: score(model)
