"""`valuecast inspect`."""

from dataclasses import asdict, replace
from typing import Any

from valuecast.cli import options
from valuecast.cli.common import print_result
from valuecast.diagnostics import format_printable, get_command_text

_MAX_LISTED_FILES = 10


@options.add_read_options
def run_inspect(
    logs: options.Logs,
    episode: options.Episode = None,
    time: options.Time = None,
    pivot: options.Pivot = None,
    every: options.Every = None,
    as_json: options.Json = False,
    **read_options: Any,
) -> None:
    """Show how logs are parsed, and a fit command to start from."""
    from valuecast.tables.episodes.time_base import format_spacing
    from valuecast.tables.formatting import format_count
    from valuecast.tables.inspection import inspect_table

    inspection = inspect_table(logs, episode, time, pivot=pivot, every=every, **read_options)
    inspection = replace(
        inspection,
        columns=[
            replace(column, remark=get_command_text(column.remark)) for column in inspection.columns
        ],
        notices=[*map(get_command_text, inspection.notices)],
    )

    rows = [("Name", "Type", "Missing", "Values", "")]
    rows += [
        (
            format_printable(column.name),
            column.type,
            f"{column.n_missing:,}" * (column.n_missing > 0),
            column.values,
            column.remark,
        )
        for column in inspection.columns
    ]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    time_text = "none, so rows are taken in the order given"
    if inspection.spacing:
        gaps = f", with {format_count(inspection.n_gaps, 'gap')}" * (inspection.n_gaps > 0)
        time_text = format_spacing(inspection.spacing, f"{inspection.time_step}{gaps}")
    files = [f"{f['name']}: {f['format']}, {f['rows']:,} rows" for f in inspection.files]
    if len(files) > _MAX_LISTED_FILES:
        files[_MAX_LISTED_FILES - 1 :] = [f"and {len(files) - _MAX_LISTED_FILES + 1:,} more"]
    lines = {
        "Files": "\n".join(files),
        "Episodes": f"{inspection.n_episodes:,}",
        "Time": time_text,
        "Columns": "\n".join(table),
        "Notes": "\n".join(inspection.notices) or "none",
        "Try": inspection.command,
    }
    print_result(asdict(inspection), lines.items(), as_json)
