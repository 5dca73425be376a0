"""A progress bar for long-running work."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

DISPLAY_DELAY = 1.0
"""Seconds before the bar appears."""

_terminal_lock = threading.Lock()


@contextmanager
def show_progress(total: int, label: str) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of work done.

    The bar is drawn only on a terminal, and only for the outermost piece of work.
    """
    if not (sys.stderr and sys.stderr.isatty() and _terminal_lock.acquire(blocking=False)):
        yield lambda amount: None
        return
    start_time, completed = time.monotonic(), 0
    bar: Any = None

    def advance_bar(amount: int) -> None:
        nonlocal bar, completed
        completed += amount
        if bar is None and completed < total and time.monotonic() - start_time > DISPLAY_DELAY:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            cleanup.enter_context(bar).add_task(label, total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=completed)

    with ExitStack() as cleanup:
        cleanup.callback(_terminal_lock.release)
        yield advance_bar
