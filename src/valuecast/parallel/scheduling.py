"""Scheduling many jobs of unknown duration: the batch size, and threads or processes."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from valuecast.parallel.blas import limit_blas_threads
from valuecast.parallel.jobs import count_workers, has_explicit_backend, run_calls

PROCESS_BATCH_SECONDS, THREAD_BATCH_SECONDS = 0.5, 0.02
"""Batch durations that amortize a dispatch to another process or machine, and to a thread."""
SHORT_JOB_SECONDS = 0.0005
"""Shorter jobs are mostly Python code, so threads would only contend for the GIL."""
MEASUREMENT_SECONDS = 0.2
"""How long CPU utilization is measured before processes are considered."""
PROCESS_STARTUP_SECONDS = 1.5
"""About how long a new process takes to import this package and load its kernels."""


def map_batches[Job, Result](
    function: Callable[[Sequence[Job]], Iterable[Result]],
    jobs: Sequence[Job],
    n_jobs: int,
    is_compiled: bool = False,
) -> Iterator[list[tuple[Job, Result]]]:
    """Yield batches of (job, result) as they finish. `function` yields a result for each job.

    Unless a backend was chosen, jobs start in threads, which have no startup cost and run kernels
    without the GIL. Short jobs continue in the calling thread. Either stage switches to processes
    if the projected idle time of the cores exceeds `PROCESS_STARTUP_SECONDS`. If `is_compiled`,
    jobs stay in threads: idle time then means that other programs are using the cores.
    """
    is_backend_explicit = has_explicit_backend()
    worker_count = count_workers(n_jobs) if len(jobs) > 1 or is_backend_explicit else 1
    if worker_count == 1:
        with limit_blas_threads():
            yield from ([pair] for pair in zip(jobs, function(jobs), strict=True))
        return
    scheduler = BatchScheduler(len(jobs), worker_count)

    def run_stage(
        n_jobs: int, prefer: str, *stop_conditions: Callable[[], bool]
    ) -> Iterator[list[tuple[Job, Result]]]:
        seconds = THREAD_BATCH_SECONDS if prefer == "threads" else PROCESS_BATCH_SECONDS
        if scheduler.dispatched_count >= len(jobs):
            return
        batches = scheduler.generate_batches(seconds, *stop_conditions)
        calls = (partial(_run_timed, function, jobs[batch]) for batch in batches)
        for pairs, *durations in run_calls(calls, n_jobs, prefer):
            scheduler.record_batch(len(pairs), *durations)
            yield pairs

    if is_compiled and not is_backend_explicit:
        yield from run_stage(n_jobs, "threads")
    elif not is_backend_explicit:
        yield from run_stage(
            n_jobs, "threads", scheduler.should_start_processes, scheduler.has_short_jobs
        )
        yield from run_stage(1, "threads", scheduler.should_start_processes)
    yield from run_stage(n_jobs, "processes")


class BatchScheduler:
    """Measures the duration of jobs, to choose batch sizes and when to start processes."""

    def __init__(self, job_count: int, worker_count: int) -> None:
        self.job_count, self.worker_count = job_count, worker_count
        self.dispatched_count = self.finished_count = self._timed_count = 0
        self._wall_seconds = self._cpu_seconds = self._wall_start = self._cpu_start = 0.0
        self._needs_processes = False

    def record_batch(self, batch_size: int, wall_seconds: float, cpu_seconds: float) -> None:
        if self.finished_count:
            self._wall_seconds += wall_seconds
            self._cpu_seconds += cpu_seconds
            self._timed_count += batch_size
        else:  # The first batch includes loading the kernels, so it is not timed.
            self._wall_start, self._cpu_start = time.perf_counter(), time.process_time()
        self.finished_count += batch_size

    def generate_batches(
        self, seconds: float, *stop_conditions: Callable[[], bool]
    ) -> Iterator[slice]:
        """Slices of about `seconds` of work, until one of `stop_conditions` is true.

        They grow gradually, and shrink at the end so that the workers finish together.
        """
        while (remaining_count := self.job_count - self.dispatched_count) > 0:
            if any(should_stop() for should_stop in stop_conditions):
                return
            target_size = seconds * self.finished_count / (self._wall_seconds + 1e-9)
            tail_size = max(remaining_count / (2 * self.worker_count), target_size / 16)
            growth_limit = 8 * self.finished_count / self.worker_count
            batch_size = max(1, int(min(target_size, tail_size, growth_limit)))
            self.dispatched_count += batch_size
            yield slice(self.dispatched_count - batch_size, self.dispatched_count)

    def has_short_jobs(self) -> bool:
        return self._cpu_seconds < SHORT_JOB_SECONDS * self._timed_count

    def should_start_processes(self) -> bool:
        """Whether the projected idle time of the cores exceeds the startup time of processes."""
        elapsed = time.perf_counter() - self._wall_start
        if self._timed_count and elapsed > MEASUREMENT_SECONDS:
            utilization = (time.process_time() - self._cpu_start) / elapsed / self.worker_count
            remaining_count = self.job_count - self.dispatched_count
            idle_seconds = (1 - utilization) * elapsed * remaining_count / self._timed_count
            self._needs_processes |= idle_seconds > PROCESS_STARTUP_SECONDS
        return self._needs_processes


def _run_timed(
    function: Callable[[Any], Iterable[Any]], jobs: Sequence[Any]
) -> tuple[list[Any], float, float]:
    """The (job, result) pairs, the wall-clock seconds, and this thread's CPU seconds."""
    wall_start, cpu_start = time.perf_counter(), time.thread_time()
    pairs = list(zip(jobs, function(jobs), strict=True))
    return pairs, time.perf_counter() - wall_start, time.thread_time() - cpu_start
