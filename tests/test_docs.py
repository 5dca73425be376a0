"""The manual's examples run, its links lead somewhere, and its API reference is current."""

import re
import runpy
import shlex
import shutil
import sys
from operator import attrgetter
from pathlib import Path

import pytest

import valuecast as vc
from docs import make_api
from valuecast.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.slow
@every_page
def test_page_examples_run(page, tmp_path, monkeypatch):
    """A block fenced as `py` or `console` needs the reader's own files, and is left out."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, text = {}, page.read_text("utf-8")
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.M | re.S):
        if language == "sh":
            run_commands(block)
            continue
        if "torch" in block:
            pytest.importorskip("torch")
        exec(block, names)


def run_commands(block):
    for line in re.findall(r"^valuecast (.*)", block.replace("\\\n", " "), re.M):
        assert "--cluster" not in line, "Fence a command that needs a server as console."
        with pytest.raises(SystemExit) as raised:
            main(shlex.split(line, comments=True))
        assert not raised.value.code, line


def test_api_reference_is_current():
    assert make_api.PAGE.read_text("utf-8") == make_api.render_page(), "Run make api."


def test_api_reference_describes_every_public_name():
    entries = dict(re.findall(r"^## (\S+)\n\n.*\n\n(.*)", make_api.render_page(), re.M))
    described = [attrgetter(title)(vc) for title, text in entries.items() if text[0] not in "#*"]
    for package, names in make_api.list_public_names().items():
        for item in (getattr(package, name) for name in names):
            assert item in described or not callable(item), f"{item} needs a docstring."


@every_page
def test_page_imports_only_names_of_api_reference(page):
    public = {package.__name__: names for package, names in make_api.list_public_names().items()}
    for package, names in re.findall(
        r"^from (valuecast\S*) import (.*)", page.read_text("utf-8"), re.M
    ):
        assert set(names.split(", ")) <= set(public[package])


@every_page
def test_page_links_resolve(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


@pytest.mark.slow
def test_nexting_example_beats_mean(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["nexting.py"])
    scores = runpy.run_path(str(ROOT / "examples/nexting.py"))["scores"]
    assert "32 predictions" in capsys.readouterr().out
    assert (scores.rmse < 0.5 * scores.spread).all()
