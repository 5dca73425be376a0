"""Running every setting on every run: in lanes where possible, and otherwise as separate fits."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from valuecast.experiments.lane_runner import compute_lane_errors
from valuecast.experiments.packing import (
    LaneGroup,
    Variant,
    create_groups,
    estimate_step_seconds,
    select_width,
    split_shards,
)
from valuecast.experiments.source import Source, get_row_size
from valuecast.parallel.jobs import check_job_count, count_workers
from valuecast.parallel.scheduling import map_batches
from valuecast.progress import show_progress
from valuecast.validation import Flags, Floats, Ints

type SeparateFits = Callable[[Iterable[tuple[int, int]]], Iterable[Floats | float]]
"""From (run, setting) pairs to the errors of each."""
type Result = tuple[Ints, Ints, Floats]
"""Runs, settings, and their errors: (runs, points, settings)."""

JOB_SECONDS = 0.04
"""The duration of a job of packed settings that amortizes its Python code."""
SETUP_SECONDS = 0.002
"""A job whose setup takes longer than this is lengthened in proportion."""
SAMPLING_SECONDS = 5e-9
MIN_RUNS_PER_WORKER = 8
"""With fewer, the settings are divided among the workers as well as the runs."""


@dataclass(frozen=True)
class Experiment:
    """The settings of `variants` may use lanes, and `fit_separately` must handle any setting.

    `min_width` is 1 or 4. A sum over dense features is rounded differently at width 1.
    """

    source: Source
    variants: Sequence[Variant]
    fit_separately: SeparateFits
    min_width: int
    passes: int = 1

    def fill_errors(
        self, errors: Floats, n_jobs: int, on_result: Callable[[Result], None] | None = None
    ) -> None:
        """Replace each NaN of `errors`, which is (runs, points, settings).

        A run that diverges has an infinite error at every point.
        """
        pending = np.isnan(errors[:, 0])
        with show_progress(int(pending.sum()), "Runs") as advance:
            for runs, settings, new_errors in self._generate_results(pending, n_jobs):
                has_diverged = np.isnan(new_errors[:, -1:])
                new_errors = np.where(has_diverged, np.inf, new_errors)
                errors[runs[:, None], :, settings] = new_errors.swapaxes(1, 2)
                if on_result:
                    on_result((runs, settings, new_errors))
                advance(has_diverged.size)

    def _generate_results(self, pending: Flags, n_jobs: int) -> Iterator[Result]:
        check_job_count(n_jobs)
        groups = create_groups(self.variants, self.source)
        for runs, pending_groups in _select_pending(groups, pending):
            yield from self._run_packed(pending_groups, runs, n_jobs)
        for group in groups:
            pending[:, group.indices] = False
        if pending.any():
            yield from self._run_separately(pending, n_jobs)

    def _run_packed(self, groups: list[LaneGroup], runs: Ints, n_jobs: int) -> Iterator[Result]:
        shards, jobs = self._plan_jobs(groups, runs, n_jobs)
        run_jobs = partial(_run_lane_jobs, self.source, self.passes, shards)
        is_compiled = not any(group.features.runs_users_code for group in groups)
        for finished in map_batches(run_jobs, jobs, n_jobs, is_compiled):
            for (shard, job_runs), errors in finished:
                yield job_runs, np.concatenate([group.indices for group in shards[shard]]), errors

    def _run_separately(self, pending: Flags, n_jobs: int) -> Iterator[Result]:
        run_jobs = partial(_run_separate_jobs, self.fit_separately, pending.shape[1])
        for finished in map_batches(run_jobs, np.flatnonzero(pending).tolist(), n_jobs):
            for job, errors in finished:
                run, setting = divmod(job, pending.shape[1])
                yield np.array([run]), np.array([setting]), np.reshape(errors, (1, -1, 1))

    def _plan_jobs(
        self, groups: list[LaneGroup], runs: Ints, n_jobs: int
    ) -> tuple[list[list[LaneGroup]], list[tuple[int, Ints]]]:
        """Shards of the groups, and (shard, runs) jobs of about equal duration."""
        source, step_count = self.source, self.source.step_count * self.passes
        packed = [select_width(group, self.min_width, len(runs), 1) for group in groups]
        is_short = len(runs) * step_count * estimate_step_seconds(packed) < JOB_SECONDS
        worker_count = 1 if is_short else count_workers(n_jobs)
        has_few_runs = len(runs) < MIN_RUNS_PER_WORKER * worker_count
        shard_count = worker_count // math.gcd(worker_count, len(runs)) if has_few_runs else 1
        if shard_count > 1:
            packed = [select_width(g, self.min_width, len(runs), worker_count) for g in groups]
        shards, jobs = split_shards(packed, shard_count, source), []
        for i, shard in enumerate(shards):
            run_seconds = step_count * (estimate_step_seconds(shard) + SAMPLING_SECONDS)
            job_seconds = JOB_SECONDS * max(
                1, _estimate_setup_seconds(shard, source) / SETUP_SECONDS
            )
            round_count = math.ceil(len(runs) * run_seconds / job_seconds / worker_count)
            job_count = min(round_count * worker_count, len(runs))
            stops = [len(runs) * j // job_count for j in range(job_count + 1)]
            jobs += [(i, runs[start:stop]) for start, stop in pairwise(stops)]
        return shards, jobs


def _estimate_setup_seconds(groups: list[LaneGroup], source: Source) -> float:
    """The time in which a job allocates its estimates, and computes its features and targets."""
    row_sizes = {id(group.features): get_row_size(group.features) for group in groups}
    return 1e-4 * len(groups) + 5e-9 * source.scored_row_count * sum(row_sizes.values())


def _select_pending(
    groups: list[LaneGroup], pending: Flags
) -> Iterator[tuple[Ints, list[LaneGroup]]]:
    """Sets of runs, each with the settings that all of them lack."""
    if groups and pending.all():
        yield np.arange(len(pending)), groups
    elif groups:
        runs_by_mask: dict[bytes, list[int]] = {}
        for run, mask in enumerate(pending):
            runs_by_mask.setdefault(mask.tobytes(), []).append(run)
        for runs in runs_by_mask.values():
            subsets = [group.select_settings(pending[runs[0], group.indices]) for group in groups]
            if subsets := [group for group in subsets if len(group.indices)]:
                yield np.array(runs), subsets


def _run_lane_jobs(
    source: Source, passes: int, shards: list[list[LaneGroup]], jobs: Iterable[tuple[int, Ints]]
) -> Iterator[Floats]:
    return (compute_lane_errors(source, passes, shards[shard], runs) for shard, runs in jobs)


def _run_separate_jobs(
    fit_separately: SeparateFits, setting_count: int, jobs: Iterable[int]
) -> Iterable[Floats | float]:
    return fit_separately(divmod(job, setting_count) for job in jobs)
