"""`valuecast fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from valuecast.cli import options
from valuecast.cli.common import convert_to_command_text, print_result
from valuecast.cli.options import create_option
from valuecast.cli.outputs import MODEL, REPORT, check_outputs
from valuecast.cli.target_options import add_target_options


@add_target_options
def run_fit(
    logs: options.Logs,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="Save it here.")],
    features: Annotated[
        str | None, create_option("SPEC", "Such as 'tiles(x, v) + linear'.")
    ] = None,
    learner: Annotated[
        str | None, create_option("SPEC", "Such as 'true-online-td(lam=0.9)'.")
    ] = None,
    network: Annotated[str | None, create_option("N,N", "Fit a network with these layers.")] = None,
    passes: Annotated[int | None, create_option("N", "The number of passes over the log.")] = None,
    jobs: options.Jobs = -1,
    cluster: options.Cluster = None,
    report: options.Report = None,
    force: options.Force = False,
    as_json: options.Json = False,
    **table_options: Any,
) -> None:
    """Fit a model to logs, report its holdout error, and save it.

    Choose one target: --signal, --reward or --time-to-end. For example:

    valuecast fit pump.csv --signal flow --time date --horizon 10h -o pump.vcast
    """
    check_outputs([(output, MODEL), (report, REPORT)], logs, force)

    from valuecast.tables import fit_table
    from valuecast.tables.formatting import format_names
    from valuecast.tables.scoring.verdict import format_verdict_lines

    model = fit_table(
        logs,
        features=features,
        learner=learner,
        network=network,
        passes=passes,
        cluster=cluster,
        n_jobs=jobs,
        **table_options,
    )
    model.save(output)

    verdict, left_out = convert_to_command_text((model.verdict, model.inputs.left_out))
    inputs = [column.name for column in model.inputs.columns]
    lines = [
        ("Inputs", f"{format_names(inputs) or 'the times of the rows'}."),
        *format_verdict_lines(verdict),
    ]
    lines.append(("Saved", str(output)))
    if report:
        verdict.report(report)
        lines.append(("Report", str(report)))
    model_summary = {"model": str(output), "inputs": inputs, "left_out": left_out}
    print_result(verdict.as_dict() | model_summary, lines, as_json)
