"""`valuecast sweep`."""

import io
import math
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import valuecast
from valuecast.cli import options
from valuecast.cli.common import print_result
from valuecast.cli.options import create_option
from valuecast.cli.outputs import MODEL, PLOT, RESUME_FILE, RUNS_TABLE, check_outputs
from valuecast.cli.target_options import add_target_options
from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.files import open_atomically

if TYPE_CHECKING:
    from valuecast.sweeps import SweepResult

_MAX_RANKING_LENGTH = 10


@add_target_options
def run_sweep(
    logs: options.Logs,
    *,
    features: Annotated[
        list[str] | None, create_option("SPEC", "As for fit. May be repeated.")
    ] = None,
    learner: Annotated[
        list[str] | None, create_option("SPEC", "As for fit. May be repeated.")
    ] = None,
    network: Annotated[
        list[str] | None, create_option("N,N", "As for fit. May be repeated.")
    ] = None,
    passes: Annotated[int | None, create_option("N", "As for fit.")] = None,
    vary: Annotated[
        list[str] | None,
        create_option(
            "NAME=A,B", "Values for one of their options, or LOW..HIGH:COUNT. May be repeated."
        ),
    ] = None,
    runs: Annotated[int, create_option("N", "Each holds out another fifth of the log.")] = 1,
    seed: Annotated[int, create_option("N", "Selects the holdout rows.")] = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the best model.")
    ] = None,
    table: Annotated[Path | None, create_option("RUNS.csv", "Write a row for each run.")] = None,
    plot: Annotated[
        Path | None, create_option("STUDY.png", "Plot error against step size.")
    ] = None,
    resume: Annotated[
        Path | None, create_option("FILE", "Checkpoint runs here, and resume.")
    ] = None,
    jobs: options.Jobs = -1,
    cluster: options.Cluster = None,
    force: options.Force = False,
    as_json: options.Json = False,
    **question: Any,
) -> None:
    """Try features, learners and networks on logs, and keep the best.

    Every combination is tried. For example:

    \b
    valuecast sweep car.csv --reward r --terminated done --gamma 0.99 --features tiles
        --learner td --vary step_size=0.001..0.3:8 --vary lam=0,0.9 -o best.vcast
    """
    outputs = [(output, MODEL), (table, RUNS_TABLE), (plot, PLOT), (resume, RESUME_FILE)]
    check_outputs(outputs, logs, force)
    _check_suffix("table", table, ".csv", ".parquet")
    _check_suffix("plot", plot, ".png", ".svg", ".pdf")

    from valuecast.tables.fit import prepare_training
    from valuecast.tables.io.writing import write_table
    from valuecast.tables.sweep import TableSweep, create_runs_table
    from valuecast.threads import limit_jobs

    with limit_jobs(jobs):
        training = prepare_training(logs, **question)
    study = TableSweep.parse(
        training, features or [], learner or [], network or [], passes, vary or []
    )
    grid_values = chain.from_iterable(study.grid.values.values())
    if plot and not any(type(value) in (int, float) for value in grid_values):
        raise SettingError(
            t"{format_option('plot')} needs numbers for its x-axis. "
            t"Add {format_option('vary', 'step_size=0.001..1:8')}.",
            code="plot.no_numeric_axis",
        )
    with valuecast.cluster(cluster) if cluster else nullcontext():
        result = study.run_sweep(runs=runs, seed=seed, n_jobs=jobs, resume=resume)
    if table:
        write_table([create_runs_table(result)], table)
    best = result.best_settings
    if plot:
        _write_plot(result, plot)
    if output:
        with limit_jobs(jobs):
            study.fit_best_model(result).save(output)

    output_paths = {"Table": table, "Plot": plot, "Saved": output}
    lines = [
        *_format_result(result),
        *((label, str(path)) for label, path in output_paths.items() if path),
    ]
    summary = [
        {name: _convert_to_json(value) for name, value in row.items()} for row in result.summary
    ]
    json_result = {
        "best": {name: _convert_to_json(value) for name, value in best.items()},
        "summary": summary,
    }
    print_result(json_result | {"model": output and str(output)}, lines, as_json)


def _check_suffix(option: str, path: Path | None, *suffixes: str) -> None:
    """Called before the sweep, because a later error would discard its results."""
    if path and path.suffix.lower() not in suffixes:
        raise SettingError(
            t"{format_option(option)} needs a name that ends in {' or '.join(suffixes)}.",
            code="output.wrong_suffix",
        )


def _format_result(result: "SweepResult") -> list[tuple[str, str]]:
    from valuecast.diagnostics import format_printable
    from valuecast.tables.formatting import format_count, format_rounded

    def format_settings(row: dict[str, Any], names: list[str]) -> str:
        return ", ".join(f"{name} {format_printable(row[name])}" for name in names)

    (run_count, setting_count), names = result.errors.shape, [*result.grid]
    diverged_count = sum(row["diverged"] for row in result.summary)
    varied = [name for name in names if len(result.grid[name]) > 1] or names
    ranking = [
        f"{format_rounded(row['error']):<10}{format_settings(row, varied)}"
        for row in result.summary[:_MAX_RANKING_LENGTH]
        if not row["diverged"]
    ]
    tried = f"{format_count(setting_count, 'setting')}, {format_count(run_count, 'run')} of each."
    return [
        (
            "Tried",
            tried + f" {format_count(diverged_count, 'run')} diverged." * (diverged_count > 0),
        ),
        ("RMSE", "\n".join(ranking)),
        ("Best", format_settings(result.best_settings, names)),
    ]


def _convert_to_json(value: Any) -> Any:
    """Infinity, which marks divergence, becomes null."""
    if value == math.inf:
        return None
    return value if isinstance(value, str | int | float | list | None) else str(value)


def _write_plot(result: "SweepResult", path: Path) -> None:
    from matplotlib.figure import Figure

    from valuecast.plots import sweep_study

    figure, buffer = Figure(layout="constrained"), io.BytesIO()
    legend = sweep_study(result, ax=figure.subplots()).get_legend()
    for label in legend.get_texts() if legend else ():
        label.set_parse_math(False)  # A column's name may have dollar signs.
    figure.savefig(buffer, format=path.suffix[1:].lower(), dpi=150)
    with open_atomically(path) as file:
        file.write(buffer.getbuffer())
