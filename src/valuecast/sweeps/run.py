"""Running a sweep."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from valuecast.errors import SettingError
from valuecast.exact.mrp import MRP, Weighting
from valuecast.experiments.engine import Experiment
from valuecast.experiments.runs import copy_settings
from valuecast.files import FilePath
from valuecast.models.base import ValueModel
from valuecast.sweeps.checkpoint import CheckpointFile
from valuecast.sweeps.grid import as_grid, is_learner_axis, list_variants
from valuecast.sweeps.result import SweepResult
from valuecast.sweeps.study import Study
from valuecast.sweeps.trials import Recorded, Sampled, Trial
from valuecast.trajectories import Trajectories
from valuecast.validation import check_integer

MAX_SETTINGS, MAX_FITS = 10**5, 10**7


def sweep(
    model: ValueModel,
    grid: Mapping[str, Iterable[Any]],
    source: MRP | Trajectories,
    runs: int = 1,
    n_episodes: int | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    *,
    score: Callable[..., float] | None = None,
    resume: FilePath | None = None,
    n_steps: int | None = None,
    weighting: Weighting = "on-policy",
    held_out: float = 0.2,
    passes: int = 1,
) -> SweepResult:
    """Fit a fresh copy of `model` for each combination of settings and each run, and score it.

    A run that diverges has an infinite error. `model` itself is not modified.

    Args:
        model: any model. One with a `seed` gets that plus r in run r.
        grid: the values to try for each setting, named as in `model.get_params()`.
        source: with an `MRP`, run r learns from `mrp.sample(n_episodes, n_steps, [seed, r])`, and
            its error is exact √VE. With `Trajectories`, each run holds out a contiguous segment,
            and its error is the RMSE there.
        runs: how many times each setting is tried. Within a run, all get the same experience.
        n_episodes: at most how many episodes of an `MRP` a run learns from.
        seed: determines the sampled episodes, or the holdout segments.
        n_jobs: how many workers, or -1 for all. joblib's active backend decides where they are.
        score: another error, `score(model)` or `score(model, truth)`, where the truth is the
            `MRP` or the held-out experience. Lower is better.
        resume: a checkpoint file that records finished runs, which are not run again.
        n_steps: at most how many steps of an `MRP` a run learns from.
        weighting: of an `MRP`'s states in √VE: "on-policy", "uniform", or a weight for each.
        held_out: the fraction of the `Trajectories` that a run holds out.
        passes: how many times each fit iterates over its experience.

    Returns:
        The error of every run, and the best settings and model.
    """
    if not isinstance(model, ValueModel):
        raise SettingError(
            t"Expected a model, such as LinearValue, not {model!r}.", code="sweep.invalid_model"
        )
    if not (score is None or callable(score)):
        raise SettingError(
            t"score must be a function of the fitted model, not {score!r}.",
            code="score.not_callable",
        )
    seed = check_integer(seed, "seed", 0)
    trial: Trial
    if isinstance(source, MRP):
        trial = Sampled(source, seed, n_episodes, n_steps, weighting)
    elif not isinstance(source, Trajectories):
        raise SettingError(
            t"The source must be an MRP or Trajectories, not {source!r:.200}.",
            code="sweep.invalid_source",
        )
    elif n_episodes is None and n_steps is None:
        trial = Recorded(source, seed, held_out)
    else:
        raise SettingError(
            t"n_episodes and n_steps are for an MRP. Slice Trajectories: data[:n].",
            code="sweep.length_with_trajectories",
        )

    study = Study(
        copy_settings(model), as_grid(grid), trial, score, check_integer(passes, "passes")
    )
    check_integer(study.setting_count, "The number of settings", maximum=MAX_SETTINGS)
    check_integer(
        study.setting_count * check_integer(runs, "runs"), "Settings × runs", maximum=MAX_FITS
    )
    variants = list_variants(study.model, study.grid)
    experiment = Experiment(
        trial.create_source(),
        [] if score else variants,  # A score needs each fitted model.
        study.fit_separately,
        min_width=4 if any(map(is_learner_axis, study.grid)) else 1,
        passes=study.passes,
    )
    errors = np.full((runs, study.setting_count), math.nan)
    checkpoint = None if resume is None else CheckpointFile(resume, study)
    if checkpoint:
        checkpoint.load_errors(errors)
    experiment.fill_errors(
        errors[:, None], n_jobs, checkpoint.append_errors if checkpoint else None
    )
    return SweepResult(copy.copy(study), errors)
