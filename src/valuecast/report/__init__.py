"""A self-contained HTML report on a model's accuracy."""

from valuecast.report.findings import Findings, Input, Score, ScoredRows
from valuecast.report.page import render_report, write_report

__all__ = ["Findings", "Input", "Score", "ScoredRows", "render_report", "write_report"]
