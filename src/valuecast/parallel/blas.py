"""Limiting BLAS to one thread. Its rounding depends on the thread count, which varies by worker."""

from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController


def limit_blas_threads() -> AbstractContextManager[Any]:
    """The limit is process-wide, so set it before starting threads, not in each thread."""
    limit: AbstractContextManager[Any] = _get_controller().limit(limits=1, user_api="blas")
    return limit


@cache
def _get_controller() -> Any:
    import_module("scipy.linalg")  # Its own BLAS is detected only once it is loaded.
    return ThreadpoolController()
