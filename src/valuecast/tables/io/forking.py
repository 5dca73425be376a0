"""Detection of a forked process in which Polars would deadlock."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from valuecast.errors import ValuecastError

_PF_FORKNOEXEC = 0x40
"""The Linux process flag for a fork that no exec has followed."""


def require_polars_threads() -> None:
    """Raise if this process inherited Polars' thread pool through a fork, without its threads."""
    if _has_lost_threads(os.getpid()):
        raise ValuecastError(
            t"Cannot read a table in a process that was forked after its parent used Polars, "
            t"because Polars would deadlock. Start processes with "
            t'multiprocessing.get_context("spawn").',
            code="process.forked",
        )


@cache
def _has_lost_threads(process_id: int) -> bool:
    """Uses /proc, since the parent may have used Polars before valuecast could install a hook."""
    process = Path("/proc/self")
    try:
        flags = int((process / "stat").read_bytes().rpartition(b")")[2].split()[6])
    except OSError:
        return False
    if not flags & _PF_FORKNOEXEC:
        return False
    threads = set((process / "task").iterdir())
    pl.thread_pool_size()  # Starts the pool's threads, unless the pool already exists.
    for thread in (process / "task").iterdir():
        with suppress(OSError):  # The thread has exited.
            if thread not in threads or (thread / "comm").read_bytes().startswith(b"polars-0"):
                return False
    return True
