"""Findings as a page of HTML."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jinja2

from valuecast.files import FilePath, open_atomically
from valuecast.report.breakdown import build_breakdown_section
from valuecast.report.calibration import build_calibration_section
from valuecast.report.charts import VIEWBOX_SIZE
from valuecast.report.effects import build_effects_section
from valuecast.report.findings import Findings
from valuecast.report.formatting import (
    abbreviate_text,
    format_column_name,
    format_number,
    format_percent,
    format_range,
)
from valuecast.report.ranges import build_ranges_section
from valuecast.report.series import ScoredSeries
from valuecast.report.timeline import build_timeline_section

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("valuecast.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(
    format_number=format_number, format_percent=format_percent, abbreviate_text=abbreviate_text
)
TEMPLATES.globals.update(VIEWBOX_SIZE=VIEWBOX_SIZE, format_range=format_range)


def render_report(findings: Sequence[Findings]) -> str:
    """The HTML page, with one part for each element of `findings`."""
    return TEMPLATES.get_template("report.html").render(parts=[*map(_build_part, findings)])


def write_report(path: FilePath, findings: Sequence[Findings]) -> None:
    """Write the page atomically: a failure leaves an existing file unchanged."""
    page = render_report(findings).encode(errors="replace")  # A file name may not be Unicode.
    with open_atomically(path) as file:
        file.write(page)


def _build_part(findings: Findings) -> dict[str, Any]:
    if findings.rows is None or not len(findings.rows.values):
        return {"findings": findings, "timeline": None}
    series = ScoredSeries.from_rows(findings.rows, findings.scale)
    inputs = [replace(column, name=format_column_name(column.name)) for column in findings.inputs]
    unit = format_column_name(findings.unit)
    return {
        "findings": replace(findings, inputs=inputs, unit=unit),
        "timeline": build_timeline_section(series, unit),
        "calibration": build_calibration_section(series, unit),
        "breakdown": build_breakdown_section(series, unit),
        "effects": build_effects_section(inputs, findings.sample, findings.scale),
        "ranges": build_ranges_section(inputs, series.errors),
    }
