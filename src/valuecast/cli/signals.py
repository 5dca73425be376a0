"""Exit silently on a termination signal, after temporary files have been removed."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGHUP", "SIGINT", "SIGTERM")]
_RETRY_SECONDS = 0.05


class _SignalExit(SystemExit):
    """Unwinds the stack, so that every `finally` block runs."""


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Exit with status 128 + the signal's number, unless the signal is ignored, as under nohup."""
    received: list[int] = []
    previous_hook = sys.unraisablehook

    def handle_signal(number: int, frame: object) -> None:
        received.append(number)
        # A closing terminal sends SIGHUP twice. The second must not interrupt the clean-up.
        if number == signal.SIGINT or not isinstance(sys.exception(), _SignalExit):
            raise _SignalExit(128 + number)

    def handle_unraisable(event: "sys.UnraisableHookArgs") -> None:
        """Python discards exceptions from finalizers and from LLVM's callbacks. Signal again."""
        if not received:
            previous_hook(event)
        elif event.exc_type is _SignalExit:
            timer = threading.Timer(_RETRY_SECONDS, signal.raise_signal, received[:1])
            cleanup.callback(timer.cancel)
            timer.start()

    with ExitStack() as cleanup:
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                cleanup.callback(signal.signal, number, signal.signal(number, handle_signal))
        cleanup.callback(setattr, sys, "unraisablehook", previous_hook)
        sys.unraisablehook = handle_unraisable
        try:
            yield
        finally:
            if received:  # A library may have converted the exception, as to an ImportError.
                sys.exit(128 + received[0])
