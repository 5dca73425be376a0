"""`valuecast evaluate`."""

from typing import Any

from valuecast.cli import options
from valuecast.cli.common import convert_to_command_text, load_table_model, print_result
from valuecast.cli.outputs import REPORT, check_outputs


@options.add_read_options
def run_evaluate(
    model: options.Model,
    logs: options.Logs,
    report: options.Report = None,
    ends: options.Ends = None,
    force: options.Force = False,
    as_json: options.Json = False,
    **read_options: Any,
) -> None:
    """Compare a model's values with the realized returns in logs.

    For an unbiased error, use logs that the model has not learned from.
    """
    check_outputs([(report, REPORT)], [model, *logs], force)

    from valuecast.tables.scoring.verdict import format_verdict_lines

    verdict = load_table_model(model).evaluate(logs, ends=ends, **read_options)
    verdict = convert_to_command_text(verdict)
    lines = [*format_verdict_lines(verdict)]
    if report:
        verdict.report(report)
        lines.append(("Report", str(report)))
    print_result(verdict.as_dict(), lines, as_json)
