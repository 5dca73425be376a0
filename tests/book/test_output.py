import csv
import re

import matplotlib.image
import typer
from typer.testing import CliRunner

import valuecast as vc
from tests.errors import raises_code
from valuecast.book import FIGURES, write
from valuecast.book.registry import select_figures
from valuecast.cli.book import run_book


def test_write_links_each_image_and_csv(tmp_path):
    page = write(tmp_path / "new" / "directory", ["xor", "9.9"], n_jobs=2)
    text = page.read_text(encoding="utf-8")
    linked = set(re.findall(r'(?:src|href)="([^"#]+)"', text))
    assert linked == {
        f"figure-{name}.{suffix}" for name in ("9.9", "xor") for suffix in ("png", "csv")
    }
    assert {path.name for path in page.parent.iterdir()} == linked | {"index.html"}
    assert "def draw_four_tilings" in text
    assert "def predict_after_update" in text
    assert "drawn by valuecast" in text
    assert matplotlib.image.imread(page.parent / "figure-9.9.png").std() > 0.1
    with (page.parent / "figure-9.9.csv").open(encoding="utf-8-sig") as file:
        assert max(float(row["value"]) for row in csv.DictReader(file)) == 1


def test_book_command_prints_page_and_restores_rc_params(tmp_path):
    app, before = typer.Typer(), matplotlib.rcParams.copy()
    app.command()(run_book)
    result = CliRunner().invoke(app, ["9.9", "-o", str(tmp_path)])
    assert result.output == f"Wrote {tmp_path / 'index.html'}\n"
    assert matplotlib.rcParams == before


def test_select_figures_matches_name_parts():
    assert select_figures([]) == FIGURES
    names = [spec.name for spec in select_figures(["9.7", "9.2", "9.1", "9.6"])]
    assert names == ["9.1", "9.2-left", "9.2-right", "9.6-9.7"]


def test_write_rejects_unknown_figure_before_writing(tmp_path):
    with raises_code(vc.SettingError, "figure.unknown", name="9.3") as raised:
        write(tmp_path / "book", ["9.9", "9.3"])
    assert "9.10" in raised.value.parameters["choices"]
    assert not list(tmp_path.iterdir())


def test_write_preserves_file_at_directory_path(tmp_path):
    (tmp_path / "book").write_text("mine")
    with raises_code(vc.ValuecastError, "directory.create_failed"):
        write(tmp_path / "book", ["9.9"])
    assert (tmp_path / "book").read_text() == "mine"
