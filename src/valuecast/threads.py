"""The package's threads. Kernels, NumPy and Polars release the GIL, so threads are enough."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

import numba

from valuecast.progress import show_progress

MIN_THREADED_ROWS = 50_000
"""On a table with fewer rows, threads would mostly wait for the GIL."""
_POLL_SECONDS = 0.2

type _Inbox = SimpleQueue[Callable[[], None]]

_job_limit = ContextVar("n_jobs", default=-1)


@contextmanager
def limit_jobs(n_jobs: int) -> Iterator[None]:
    """Use at most `n_jobs` cores inside the block. As in joblib, -1 is all, and -2 all but one."""
    with _job_limit.set(n_jobs):
        yield


def get_job_limit() -> int:
    return _job_limit.get()


def get_thread_count() -> int:
    """One thread per core that this process may use, up to `NUMBA_NUM_THREADS` and the job limit.

    joblib sets that variable in its workers. A caller outside the main thread gets 1, because
    whoever started its thread is already distributing the cores.
    """
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():
        return 1
    core_count: int = min(numba.config.NUMBA_NUM_THREADS, os.process_cpu_count() or 1)
    n_jobs = _job_limit.get()
    return min(n_jobs, core_count) if n_jobs > 0 else max(core_count + 1 + n_jobs, 1)


def map_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    in_threads: bool = True,
    progress_label: str | None = None,
) -> list[Result]:
    """Call `function` on each item. After an error or Ctrl-C, no other call starts.

    Args:
        function, items: the calls, which may run in any order.
        in_threads: if false, the calls run one at a time.
        progress_label: for long calls. The calling thread then runs none of them, so that it can
            draw a progress bar and respond to Ctrl-C at once.

    Returns:
        The results, in the order of `items`. If several calls fail, the earliest item's error is
        raised.
    """
    items = [*items]
    thread_count = min(get_thread_count() if in_threads else 1, len(items))
    if thread_count < 2 and progress_label is None:
        return [*map(function, items)]
    pending, exits = enumerate(items), SimpleQueue[None]()
    results: dict[int, Any] = {}
    errors: dict[int, BaseException] = {}

    def run_pending(caught: type[BaseException] = BaseException) -> None:
        for index, item in pending:
            try:
                results[index] = function(item)
            except caught as error:
                errors[index] = error
                deque(pending, maxlen=0)

    worker_count = thread_count - (progress_label is None)
    try:
        for _ in range(worker_count):
            _submit_task(run_pending, exits)
        if progress_label is None:
            run_pending(Exception)  # Ctrl-C does not wait for the workers.
            for _ in range(worker_count):
                exits.get()
        else:
            with show_progress(len(items), progress_label) as advance:
                _poll_workers(exits, worker_count, results, advance)
    finally:
        deque(pending, maxlen=0)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def split_range(start: int, stop: int, part_count: int) -> list[slice]:
    """Up to `part_count` consecutive slices of about equal length."""
    length = -(-(stop - start) // part_count)
    return [slice(first, min(first + length, stop)) for first in range(start, stop, length)]


def _poll_workers(
    exits: SimpleQueue[None],
    worker_count: int,
    results: dict[int, Any],
    advance: Callable[[int], None],
) -> None:
    reported_count = 0
    while worker_count:
        try:
            exits.get(timeout=_POLL_SECONDS)
        except Empty:
            advance(new_count := len(results) - reported_count)
            reported_count += new_count
        else:
            worker_count -= 1


def _submit_task(task: Callable[[], None], exits: SimpleQueue[None]) -> None:
    """Run `task` in an idle worker, or else in a new one, and then put an item in `exits`.

    Workers are daemons, unlike those of an executor, so that exit does not wait for a task.
    """
    idle_workers = _get_idle_workers(os.getpid())
    try:
        inbox = idle_workers.get_nowait()
    except Empty:
        inbox = SimpleQueue()
        threading.Thread(target=_serve_tasks, args=[inbox], name="valuecast", daemon=True).start()

    def run_task() -> None:
        task()
        idle_workers.put(inbox)
        exits.put(None)

    inbox.put(run_task)


def _serve_tasks(inbox: _Inbox) -> None:
    while True:
        inbox.get()()


@cache
def _get_idle_workers(process_id: int) -> SimpleQueue[_Inbox]:
    """A forked process has none of its parent's threads, so each process has its own workers."""
    return SimpleQueue()
