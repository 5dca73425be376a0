import os
import threading
import time

import joblib
import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

from valuecast.parallel import scheduling
from valuecast.parallel.scheduling import BatchScheduler, map_batches


def test_batches_cover_each_job_once_and_shrink_at_end():
    scheduler, spans = BatchScheduler(10_000, 2), []
    for batch in scheduler.generate_batches(0.5):
        spans.append(range(10_000)[batch])
        scheduler.record_batch(len(spans[-1]), 0.001 * len(spans[-1]), 0.0)
    assert [job for span in spans for job in span] == list(range(10_000))
    assert len(spans[0]) == 1
    assert len(spans[-2]) < 100
    assert max(map(len, spans)) == pytest.approx(0.5 / 0.001, rel=0.01)


@pytest.mark.parametrize("backend", [None, "threading"])
def test_idle_threads_switch_to_processes_unless_backend_is_explicit(backend, monkeypatch):
    monkeypatch.setattr(scheduling, "MEASUREMENT_SECONDS", 0.0)
    monkeypatch.setattr(scheduling, "PROCESS_STARTUP_SECONDS", 0.0)

    def run_jobs(jobs):
        return [time.sleep(0.01) or os.getpid() for _ in jobs]

    with joblib.parallel_config(**{"backend": backend} if backend else {}):
        pairs = [pair for batch in map_batches(run_jobs, range(80), 2) for pair in batch]
    assert sorted(job for job, _ in pairs) == list(range(80))
    assert pairs[0][1] == os.getpid()
    assert (pairs[-1][1] == os.getpid()) == bool(backend)


def test_compiled_jobs_stay_in_idle_threads(monkeypatch):
    monkeypatch.setattr(scheduling, "MEASUREMENT_SECONDS", 0.0)
    monkeypatch.setattr(scheduling, "PROCESS_STARTUP_SECONDS", 0.0)

    def run_jobs(jobs):
        return [time.sleep(0.002) or os.getpid() for _ in jobs]

    batches = map_batches(run_jobs, range(40), 2, is_compiled=True)
    assert dict(pair for batch in batches for pair in batch) == dict.fromkeys(
        range(40), os.getpid()
    )


@pytest.mark.parametrize("threshold", [0.0, 10.0])
def test_only_short_jobs_continue_in_calling_thread(threshold, monkeypatch):
    monkeypatch.setattr(scheduling, "SHORT_JOB_SECONDS", threshold)
    monkeypatch.setattr(scheduling, "PROCESS_STARTUP_SECONDS", float("inf"))

    def run_jobs(jobs):
        return [time.sleep(0.005) or threading.get_ident() for _ in jobs]

    threads = dict(pair for batch in map_batches(run_jobs, range(80), 2) for pair in batch)
    assert sorted(threads) == list(range(80))
    assert (threads[79] == threading.get_ident()) == bool(threshold)


@pytest.mark.parametrize(("backend", "n_jobs"), [("threading", 1), ("threading", 2), ("loky", 2)])
def test_blas_is_limited_to_one_thread_and_restored(backend, n_jobs):
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2), joblib.parallel_config(backend):
        results = [
            *map_batches(lambda jobs: [get_thread_counts() for _ in jobs], range(20), n_jobs)
        ]
        assert all(counts == {1} for batch in results for _, counts in batch)
        assert get_thread_counts() == {2}
