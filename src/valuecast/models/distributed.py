"""LSTD over partitioned experience, which is never loaded all at once."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from valuecast.errors import DataError, SettingError
from valuecast.learners import LSTD
from valuecast.models.linear import LinearValue
from valuecast.parallel.jobs import count_workers, map_jobs
from valuecast.returns import has_finite_sum, require_finite_sum
from valuecast.trajectories import Trajectories

type Loader = Callable[[Any], Trajectories | Iterator[Trajectories]]


def fit_parts(
    model: LinearValue, parts: Iterable[Any], load: Loader | None = None, n_jobs: int = -1
) -> LinearValue:
    """Fit an LSTD model from scratch, with each part loaded and summed by a worker.

    The result is that of `model.fit(Trajectories.concatenate(...))`, to rounding, and does not
    depend on the workers. An episode is truncated where its part ends. After an error or Ctrl-C,
    the model is unchanged.

    Args:
        model: a `LinearValue` whose learner is `LSTD`.
        parts: what `load` takes, such as paths. Without `load`, `Trajectories`.
        load: returns the `Trajectories` of one part, or yields them in chunks for `partial_fit`.
        n_jobs: how many workers, or -1 for all. They are threads, unless joblib has an active
            backend.

    Returns:
        The model.
    """
    if not (isinstance(model, LinearValue) and isinstance(model.learner, LSTD)):
        raise SettingError(
            t"Only LSTD's sums add up over parts, so this needs a LinearValue with learner=LSTD(), "
            t"not {model!r}. Other learners take one part after another, with partial_fit.",
            code="parts.unsupported_model",
        )
    if isinstance(parts, str | os.PathLike | Trajectories):
        raise SettingError(
            t"parts must be a list. Put a single part in a list of its own.", code="parts.not_list"
        )
    count_workers(n_jobs)
    fit_part, indexed_parts = partial(_fit_part, model.replace(), load), [*enumerate(parts)]

    def generate_part_models() -> Iterator[LinearValue]:
        """In the order of `parts`, so that rounding is deterministic."""
        total_transition_count, has_finite_return = 0, False
        results = map_jobs(fit_part, indexed_parts, "Learning", n_jobs)
        for part_model, transition_count, part_has_finite_return in results:
            total_transition_count += transition_count
            has_finite_return |= part_has_finite_return
            if transition_count:
                yield part_model
        if not total_transition_count:
            raise DataError(
                t"There is nothing to learn from: the parts hold no transitions.",
                code="parts.empty",
            )
        require_finite_sum(has_finite_return)

    return model._fit_sums(generate_part_models())


def _fit_part(
    template: LinearValue, load: Loader | None, indexed_part: tuple[int, Any]
) -> tuple[LinearValue, int, bool]:
    """A model with the part's sums, its transition count, and whether any return is finite."""
    part_index, part = indexed_part
    part_model, transition_count, has_finite_return = template.replace(), 0, False
    try:
        loaded = load(part) if load else part
        for data in loaded if isinstance(loaded, Iterator) else [loaded]:
            part_model.partial_fit(data)
            transition_count += len(data)
            has_finite_return |= has_finite_sum(data, np.max(template.gamma))
    except DataError as cause:
        path_suffix = f" ({part})" if isinstance(part, str | os.PathLike) else ""
        raise DataError(t"Part {part_index}{path_suffix}: {cause}", code=cause.code) from cause
    return part_model, transition_count, has_finite_return
