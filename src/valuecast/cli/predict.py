"""`valuecast predict`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from valuecast.cli import options
from valuecast.cli.common import load_table_model
from valuecast.cli.outputs import MODEL, check_outputs, create_predictions_kind


@options.add_read_options
def run_predict(
    model: options.Model,
    logs: options.Logs,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT.csv", help="Or .parquet. Default: print."),
    ] = None,
    keep_learning: Annotated[
        bool, typer.Option("--keep-learning", help="Learn from each row after predicting it.")
    ] = False,
    save: Annotated[
        Path | None,
        options.create_option("NEW", "Keep learning, and save the model that results here."),
    ] = None,
    as_of: Annotated[
        str | None, options.create_option("TIME", "Value each episode at this time, not each row.")
    ] = None,
    ends: options.Ends = None,
    force: options.Force = False,
    **read_options: Any,
) -> None:
    """Write the value of each row of logs."""
    from valuecast.tables.io.writing import write_csv, write_table

    table_model = load_table_model(model)
    outputs = [(output, create_predictions_kind(table_model)), (save, MODEL)]
    check_outputs(outputs, [model, *logs], force)
    if save and as_of is None:
        table, table_model = table_model.learn_on(logs, ends=ends, **read_options)
        chunks = iter([table])
    else:
        chunks = table_model.predict_pieces(
            logs, keep_learning=keep_learning or bool(save), as_of=as_of, ends=ends, **read_options
        )
    if output:
        write_table(chunks, output)
    else:
        write_csv(chunks, sys.stdout.buffer)
        sys.stdout.flush()
    if save:
        table_model.save(save)
