"""Set up the process for a command: output streams, logging, and error messages."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

from valuecast.cli.app import app
from valuecast.cli.common import escape_control_characters
from valuecast.diagnostics import Diagnostic, get_command_text
from valuecast.errors import ValuecastError


class _NoteFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.msg if isinstance(record.msg, Diagnostic) else record.getMessage()
        return escape_control_characters(f"Note: {get_command_text(message)}")


def run_command(arguments: Sequence[str] | None) -> None:
    """Run a command and exit. A failure is one message on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Line buffering reports a closed pipe while Typer can still handle it.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # Imports create nearly this many long-lived objects, which collection would scan needlessly.
    gc.set_threshold(250_000)
    atexit.register(gc.freeze)
    logger, handler = logging.getLogger("valuecast"), logging.StreamHandler()
    handler.setFormatter(_NoteFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # With a handler at the root, Dask adds none of its own, and its tracebacks are not printed.
    logging.basicConfig(handlers=[logging.NullHandler()])
    try:
        app(arguments, prog_name="valuecast")
    except ValuecastError as error:
        sys.exit(escape_control_characters(f"Error: {error.diagnostic.command_text}"))
    except MemoryError:
        sys.exit("Error: there is not enough memory. Use fewer rows, columns or features.")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Discards buffered output.
        sys.exit(f"Error: {error}")
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
