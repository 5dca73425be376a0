"""Running jobs on joblib's active backend."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from valuecast.errors import SettingError
from valuecast.parallel.blas import limit_blas_threads
from valuecast.progress import show_progress
from valuecast.validation import check_integer


def check_job_count(n_jobs: int) -> int:
    if not check_integer(n_jobs, "n_jobs", -(2**16), 2**16):
        raise SettingError(
            t"The number of jobs cannot be 0. Use 1 for this process alone, or -1 for all cores.",
            code="n_jobs.zero",
        )
    return n_jobs


def count_workers(n_jobs: int) -> int:
    """joblib reads the process's limits from files, which takes as long as a short sweep."""
    return int(effective_n_jobs(check_job_count(n_jobs)))


def run_calls[Result](
    calls: Iterable[Callable[[], Result]], n_jobs: int, prefer: str, ordered: bool = False
) -> Iterator[Result]:
    """Yield the results of `calls`, in order of completion unless `ordered`.

    `prefer` is "threads" or "processes", and applies unless a backend was chosen. Each call holds
    its own arguments: joblib would scatter large ones to a Dask worker, and lose them if it died.
    """
    return_as = "generator" if ordered else "generator_unordered"
    if not get_active_backend(prefer)[0].supports_return_generator:
        return_as = "list"
    # Kernels are compiled for writable arrays, so large ones are shared copy-on-write.
    parallel = Parallel(n_jobs, return_as=return_as, prefer=prefer, batch_size=1, mmap_mode="c")
    with limit_blas_threads():
        yield from parallel(delayed(_call_with_one_blas_thread)(call) for call in calls)


def map_jobs[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], label: str, n_jobs: int | None = None
) -> Iterator[Result]:
    """Yield `function(job)` in order. `n_jobs` defaults to 1, or to -1 if a backend was chosen."""
    if n_jobs is None:
        n_jobs = -1 if has_explicit_backend() else 1
    calls = [partial(function, job) for job in jobs]
    # A single job displays its own progress bar.
    with show_progress(len(jobs), label) if len(jobs) > 1 else nullcontext(int) as advance:
        for result in run_calls(calls, n_jobs, "threads", ordered=True):
            yield result
            advance(1)


def has_explicit_backend() -> bool:
    """Whether a joblib backend, such as a cluster, was selected explicitly."""
    return type(get_active_backend("threads")[0]) is type(get_active_backend("processes")[0])


def _call_with_one_blas_thread[Result](call: Callable[[], Result]) -> Result:
    with limit_blas_threads():
        return call()
