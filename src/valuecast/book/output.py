"""Output of each figure's image and data, and of the index page."""

import csv
import inspect
import io
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from valuecast.book.registry import FigureSpec, select_figures
from valuecast.errors import ValuecastError
from valuecast.files import FilePath, open_atomically
from valuecast.parallel.jobs import count_workers, run_calls
from valuecast.progress import show_progress
from valuecast.report.page import TEMPLATES

RESOURCES = files("valuecast.book")


def write(folder: FilePath, names: Sequence[str] = (), *, n_jobs: int = -1) -> Path:
    """Draw figures, each as a PNG and a CSV file, with a page that shows them and their code.

    Args:
        folder: the output directory, which is created if necessary.
        names: such as "9.1" or "xor". By default, all of them.
        n_jobs: the number of processes, or -1 for one per core.

    Returns:
        The path of the page.
    """
    specs = select_figures([names] if isinstance(names, str) else names)
    output_directory, worker_count = Path(folder).absolute(), count_workers(n_jobs)
    jobs = [partial(_write_figure, spec, output_directory) for spec in specs]
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as cause:
        raise ValuecastError(
            t"Cannot make the folder {folder}: {cause.strerror}.", code="directory.create_failed"
        ) from cause
    with show_progress(len(specs), "Drawing") as advance:
        # Processes, because Matplotlib and the setup of small fits hold the GIL.
        for _ in run_calls(jobs, min(worker_count, len(specs)), "processes"):
            advance(1)
    page = Path(folder) / "index.html"
    with open_atomically(page) as file:
        file.write(_render_page(specs).encode())
    return page


def _write_figure(spec: FigureSpec, output_directory: Path) -> None:
    with matplotlib.style.context(["default", str(RESOURCES / "figures.mplstyle")]):
        figure = Figure(spec.size_inches, layout="constrained")
        table = spec.draw(figure)
        with open_atomically(output_directory / f"figure-{spec.name}.png") as file:
            figure.savefig(file, format="png")
    with open_atomically(output_directory / f"figure-{spec.name}.csv") as file:
        file.write(_format_csv(table).encode("utf-8-sig"))  # Without a BOM, spreadsheets misread λ.


def _format_csv(table: dict[str, Any]) -> str:
    text = io.StringIO()
    rows = np.char.mod("%.8g", np.column_stack(list(table.values())))
    csv.writer(text, lineterminator="\n").writerows([table, *rows])
    return text.getvalue()


def _render_page(specs: list[FigureSpec]) -> str:
    source = (RESOURCES / "page.html").read_text(encoding="utf-8")
    template = TEMPLATES.from_string(source)
    return template.render(specs=specs, get_caption=inspect.getdoc, get_source=_get_source)


def _get_source(function: Any) -> str:
    """The source of a figure's function, and of the functions in this package that it calls."""
    objects = inspect.getclosurevars(function).globals.values()
    called = [f for f in objects if inspect.isfunction(f) and f.__module__.startswith(__package__)]
    return "\n\n".join(map(inspect.getsource, [function, *called]))
