import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest

from valuecast import threads


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(threads, "get_thread_count", lambda: 2)


@pytest.mark.parametrize("progress_label", [None, "Fitting"])
def test_map_threads_returns_one_result_per_item_in_order(progress_label, two_threads):
    visited, barrier = [], threading.Barrier(2, timeout=10)

    def negate_item(item):
        if item < 2:
            barrier.wait()
        visited.append(item)
        return -item

    results = threads.map_threads(negate_item, range(100), progress_label=progress_label)
    assert results == [-item for item in range(100)]
    assert sorted(visited) == list(range(100))


def test_map_threads_starts_no_item_after_interrupt(two_threads):
    started = []

    def raise_interrupt(item):
        started.append(item)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.map_threads(raise_interrupt, range(100))
    assert len(started) <= 2


def test_map_threads_raises_error_of_earliest_item(two_threads):
    second_has_failed = threading.Event()

    def raise_error(item):
        if item == "first":
            assert second_has_failed.wait(10)
        second_has_failed.set()
        raise KeyError(item)

    with pytest.raises(KeyError) as raised:
        threads.map_threads(raise_error, ["first", "second"])
    assert raised.value.args == ("first",)


def test_map_threads_runs_long_calls_in_daemon_threads():
    (thread,) = threads.map_threads(lambda _: threading.current_thread(), [0], progress_label="Fit")
    assert thread.daemon


def test_thread_count_is_one_outside_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(threads.get_thread_count).result() == 1


@pytest.mark.parametrize(("n_jobs", "expected"), [(1, 1), (3, 3), (99, 8), (-1, 8), (-2, 7)])
def test_limit_jobs_bounds_thread_count(n_jobs, expected, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 16)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    with threads.limit_jobs(n_jobs):
        assert threads.get_thread_count() == expected
    assert threads.get_thread_count() == 8


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_map_threads_starts_new_workers_after_fork(two_threads):
    barrier = threading.Barrier(2, timeout=10)
    threads.map_threads(lambda item: barrier.wait(), range(2))
    if not (child := os.fork()):
        try:
            threads.map_threads(lambda item: barrier.wait(), range(2))
        finally:
            os._exit(barrier.broken)
    assert os.waitpid(child, 0)[1] == 0
