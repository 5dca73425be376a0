"""Connecting joblib to a Dask cluster."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from joblib import ParallelBackendBase, parallel_config

from valuecast.errors import ValuecastError
from valuecast.extras import import_extra
from valuecast.validation import check_integer, check_number

MAX_POLL_INTERVAL = 1.0
"""Seconds between two queries for the scheduler's workers."""


@contextmanager
def cluster(address: str, workers: int = 1, timeout: float = 30.0) -> Iterator[None]:
    """Inside this block, `sweep` and `fit_parts` run on the Dask scheduler at `address`.

    Args:
        address: such as "tcp://10.0.0.5:8786".
        workers: how many to wait for. Tasks are dispatched for the workers present at the start.
        timeout: how many seconds to wait for the scheduler, and then for the workers. Tasks fail
            once they have waited this long with no worker left.
    """
    check_integer(workers, "workers")
    check_number(timeout, "timeout", minimum=0.1)
    distributed, dask = import_extra("distributed", "dask"), import_extra("dask", "dask")
    try:
        client = distributed.Client(str(address), timeout=timeout, set_as_default=False)
    except (OSError, ValueError) as cause:
        raise ValuecastError(
            t"Cannot reach a Dask scheduler at {address}: {cause}. Start one with "
            t"`dask scheduler`, and give the address that it prints.",
            code="cluster.unreachable",
        ) from None
    # Dask's warning advises scattering large data to a worker, where it could be lost.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        try:
            client.wait_for_workers(workers, timeout)
        except TimeoutError:
            worker_count = len(client.nthreads())
            raise ValuecastError(
                t"The scheduler at {address} has {worker_count} of {workers} workers "
                t"after {timeout:g} s. Start more with `dask worker {address}`.",
                code="cluster.too_few_workers",
            ) from None
        backend = _DaskBackend(client, timeout)
        with backend.monitor_workers(), parallel_config(backend=backend):
            yield


class _DaskBackend(ParallelBackendBase):  # type: ignore[misc]
    """Raises an error for a task that Dask abandons, where joblib's Dask backend hangs."""

    supports_retrieve_callback = True

    def __init__(self, client: Any, timeout: float) -> None:
        super().__init__()
        self._client, self._executor = client, client.get_executor(pure=False)
        self._address, self._timeout = client.scheduler.address, timeout
        self._pending: set[Future[Any]] = set()
        self._timed_out: set[Future[Any]] = set()

    @contextmanager
    def monitor_workers(self) -> Iterator[None]:
        """Dask queues tasks indefinitely for workers that may join, so a thread times them out."""
        stop_event = threading.Event()
        threading.Thread(target=self._poll_workers, args=[stop_event], daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()

    def _poll_workers(self, stop_event: threading.Event) -> None:
        deadline = time.monotonic() + self._timeout
        while not stop_event.wait(min(self._timeout / 4, MAX_POLL_INTERVAL)):
            # A client that loses its scheduler raises various types, and cancels its own futures.
            with suppress(Exception):
                if not self._pending or self._client.nthreads():
                    deadline = time.monotonic() + self._timeout
                elif time.monotonic() >= deadline:
                    self._timed_out = self._pending.copy()
                    for future in self._timed_out:
                        future.cancel()
                    deadline = time.monotonic() + self._timeout

    def effective_n_jobs(self, n_jobs: int) -> int:
        """At least 2, since joblib runs n_jobs=1 in this process."""
        return max(2, int(sum(self._client.nthreads().values())))

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        future = self._executor.submit(func)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        if future.cancelled() and future in self._timed_out:
            raise ValuecastError(
                t"The scheduler at {self._address} has had no worker for {self._timeout:g} s. "
                t"Start one with `dask worker {self._address}`.",
                code="cluster.no_workers",
            )
        if future.cancelled():
            raise ValuecastError(
                t"The connection to the Dask scheduler was lost. Start it again.",
                code="cluster.connection_lost",
            )
        return future.result()
