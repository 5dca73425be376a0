import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from tests.errors import raises_code
from tests.report.examples import (
    UNSAFE_TEXTS,
    build_constant,
    build_episodes,
    build_stream,
    build_with_text,
)
from valuecast import ValuecastError
from valuecast.report import Findings, Score, render_report, write_report


class ParsedPage(HTMLParser):
    def __init__(self, *findings):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(render_report(findings))
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        if self.tags[-1:] != ["style"]:
            self.texts.append(data)


def replace_rows(findings, **changes):
    return replace(findings, rows=replace(findings.rows, **changes))


EDGE_CASES = {
    "one row": build_stream(1),
    "two rows": build_stream(2),
    "seven rows": build_stream(7),
    "zeros": build_constant(0),
    "constant": build_constant(-7.1),
    "milliseconds": build_stream(50, step=0.001),
    "centuries": build_stream(50, step=4e8),
    "equal times": build_stream(50, step=0),
    "one-row episodes": build_episodes(500, 1),
    "one episode": build_episodes(1),
    "times out of order": replace_rows(build_stream(50), times=np.arange(50.0) % 7),
    "tiny": replace(build_stream(), scale=1e-30),
    "huge": replace(build_stream(), scale=1e100),
    "no contributions": replace(build_stream(), sample=None),
    "no inputs": build_stream(input_count=0),
}


def test_report_orders_verdict_before_sections():
    text = ParsedPage(replace(build_stream(), notices=["Filled some gaps."])).text
    expected = [
        "The model beats its rivals.",
        "Scored 3,000 rows.",
        "model 0.3 3 persistence 0.6 6 mean 3.6 36",
        "0.25 to 0.35",
        "Filled some gaps.",
        "What was predicted, and what happened",
        "Calibration",
        "Error by period",
        "The prediction leans most on x3.",
        "Outside the training range",
    ]
    positions = [text.index(phrase) for phrase in expected]
    assert positions == sorted(positions)


@pytest.mark.parametrize(
    ("baseline_rmses", "expected"),
    [
        ([36, 6], "0.3, 50% less than that of the best simple rival (ridge)."),
        ([2, 6], "0.3, 50% more than that of the best simple rival (mean)."),
        ([4, 3.001], "0.3, the same as that of the best simple rival (ridge)."),
        ([0], "0.3."),
        ([], "0.3."),
    ],
)
def test_report_compares_model_with_best_baseline(baseline_rmses, expected):
    scores = [Score("model", 3), *map(Score, ["mean", "ridge"], baseline_rmses, strict=False)]
    assert (
        f"Its typical miss was {expected}"
        in ParsedPage(replace(build_stream(20), scores=scores)).text
    )


def test_report_prefixes_numeric_column_names():
    assert "leans most on column 14." in ParsedPage(build_with_text("14")).text


def test_report_is_self_contained():
    page = ParsedPage(build_stream(), build_episodes())
    assert not {"script", "link", "img", "iframe", "object"} & {*page.tags}
    links = [value for name, value in page.attributes if name in ("href", "src")]
    assert links == ["#question-1", "#question-2"]
    assert {("id", link[1:]) for link in links} <= {*page.attributes}
    assert not re.search(r"url\(|@import|https?:", render_report([build_stream()]))


@pytest.mark.parametrize("text", UNSAFE_TEXTS, ids=range(len(UNSAFE_TEXTS)))
def test_report_escapes_log_text(text):
    page, plain = ParsedPage(build_with_text(text)), ParsedPage(build_with_text("plain"))
    assert page.tags == plain.tags
    assert [name for name, _ in page.attributes] == [name for name, _ in plain.attributes]
    assert not any(text[:8] in value for _, value in page.attributes)
    assert text in page.text


@pytest.mark.parametrize("findings", EDGE_CASES.values(), ids=EDGE_CASES)
def test_report_keeps_edge_cases_inside_viewbox(findings):
    page = ParsedPage(findings)
    assert not re.search(r"\b(nan|inf)\b", page.text + str(page.attributes), re.IGNORECASE)
    paths = " ".join(value for name, value in page.attributes if name == "d")
    positions = np.array(re.findall(r"-?\d+", paths), int)
    assert positions.min() >= 0
    assert positions.max() <= 2000


def test_report_without_scored_rows_has_only_verdict():
    page = ParsedPage(Findings("The sum of heat", ["Too few rows."], notices=["Dropped a column."]))
    assert "Too few rows. Worth knowing Dropped a column. No row could be scored" in page.text
    assert "svg" not in page.tags


@pytest.mark.parametrize(
    "build_findings",
    [
        lambda: build_stream(10**6),
        lambda: build_episodes(20_000, 10),
        lambda: build_stream(input_count=500),
    ],
)
def test_report_size_is_bounded(build_findings):
    assert len(render_report([build_findings()])) < 100_000


def test_write_report_replaces_surrogates_and_reports_failure(tmp_path):
    findings = replace(build_stream(), source="température\udcff.csv")
    write_report(tmp_path / "page.html", [findings])
    assert "température?.csv" in (tmp_path / "page.html").read_text(encoding="utf-8")
    with raises_code(ValuecastError, "file.write_failed"):
        write_report(tmp_path / "absent" / "page.html", [findings])


@pytest.mark.parametrize(("scale", "expected"), [(1e200, "3e+200"), (1e-200, "3e−200")])
def test_report_handles_values_whose_squares_overflow(scale, expected):
    text = ParsedPage(replace(build_stream(), scale=scale)).text
    assert f"typical miss was {expected}" in text
    assert "leans most on x3" in text
    assert not re.search(r"\b(nan|inf)\b", text)
