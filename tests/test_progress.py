import io
import sys

import pytest

from valuecast import progress


@pytest.mark.parametrize(
    ("terminal", "patience", "shown"), [(True, 0, True), (True, 60, False), (False, 0, False)]
)
def test_progress_shows_only_outermost_long_task_on_terminal(
    terminal, patience, shown, monkeypatch
):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DISPLAY_DELAY", patience - 1)
    monkeypatch.setenv("TERM", "xterm")
    with progress.show_progress(10, "Outer") as outer, progress.show_progress(10, "Inner") as inner:
        inner(1)
        outer(1)
    assert ("Outer" in screen.getvalue()) == shown
    assert "Inner" not in screen.getvalue()
