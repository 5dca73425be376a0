"""The page as laid out by a browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.report.examples import UNSAFE_TEXTS, build_episodes, build_stream, build_with_text
from valuecast.report import render_report

WIDTHS = [320, 380, 800, 1400]
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking"
FLAGS += " disable-component-update disable-sync dump-dom"
MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const axes = [...page.querySelectorAll(".x")].map(axis =>
      [...axis.children].map(label => label.getBoundingClientRect()).filter(box => box.width));
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      unlabelled: axes.filter(boxes => !boxes.length).length,
      collisions: axes.flatMap(row => row.filter((box, i) => box.left < row[i - 1]?.right)).length,
      drawn: axes.length > 20,
    };
  }))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_report_has_no_overflow_or_label_collision(tmp_path):
    page = html.escape(
        render_report(
            [build_stream(), build_episodes(3000, 5), *map(build_with_text, UNSAFE_TEXTS[-3:])]
        )
    )
    frames = "".join(f'<iframe width="{width}" srcdoc="{page}"></iframe>' for width in WIDTHS)
    path = tmp_path / "frames.html"
    path.write_text(f'<meta charset="utf-8">{MEASURE}{frames}', encoding="utf-8")
    flags = [*FLAGS.split(), f"user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    command = ["chromium", *(f"--{flag}" for flag in flags), path.as_uri()]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    expected = {"overflow": 0, "unlabelled": 0, "collisions": 0, "drawn": True}
    assert json.loads(re.search("<body>(.*)</body>", output)[1]) == [expected] * len(WIDTHS)
