"""Without --force, an output replaces only an empty file or one of its own kind."""

import gzip
import shutil
from pathlib import Path

import polars as pl
import pytest

from tests.released.make import LOG

FIT = "--signal x --time date --horizon 3 --features linear --learner lstd"
SWEEP = f"sweep walk.csv {FIT} --vary lam=0,1 --jobs 1"
COMMANDS = {
    "model": f"fit walk.csv {FIT} -o {{}}",
    "new model": "predict model.vcast walk.csv --save {}",
    "predictions": "predict model.vcast walk.csv -o {}",
    "report": "evaluate model.vcast walk.csv --report {}",
    "runs": f"{SWEEP} --table {{}}",
    "plot": f"{SWEEP} --plot {{}}",
}
LOG_WRITERS = {
    "old.csv": lambda log, path: log.write_csv(path),
    "old.parquet": lambda log, path: log.write_parquet(path),
    "old.xlsx": lambda log, path: log.write_excel(path),
    "old.jsonl": lambda log, path: log.write_ndjson(path),
    "old.csv.gz": lambda log, path: path.write_bytes(gzip.compress(log.write_csv().encode())),
    "old.txt": lambda log, path: path.write_text(log.write_csv(), "utf-16"),
    "values.csv": lambda log, path: log.rename({"r": "value"}).write_csv(path),
    "series.csv": lambda log, path: log.select(value="r").write_csv(path),
    "text.parquet": lambda log, path: log.write_csv(path),
    "old.html": lambda log, path: path.write_text("<!doctype html>My notes on valuecast"),
    "old.png": lambda log, path: path.write_bytes(b"\x89PNG a photograph"),
}


@pytest.fixture(autouse=True)
def _copy_inputs(run_cli):
    shutil.copy(LOG, "walk.csv")
    shutil.copy(LOG.parent / "0.1.0/table-linear.vcast", "model.vcast")


@pytest.mark.parametrize("name", LOG_WRITERS)
def test_no_output_replaces_file_of_another_kind(name, run_cli):
    LOG_WRITERS[name](pl.read_csv(LOG), path := Path(name))
    content = path.read_bytes()
    for command in COMMANDS.values():
        assert "add --force" in run_cli(command.format(name))[0]
        assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("model", "out"),
        ("predictions", "out.csv"),
        ("predictions", "out.parquet"),
        ("report", "out.html"),
        ("runs", "out.csv"),
        ("plot", "out.png"),
        ("plot", "out.svg"),
        ("plot", "out.pdf"),
    ],
)
def test_output_replaces_empty_file_and_own_kind(kind, name, run_cli):
    Path(name).touch()
    assert [run_cli(COMMANDS[kind].format(name))[0] for _ in range(2)] == [0, 0]
    assert Path(name).stat().st_size


def test_force_replaces_any_file_except_an_input(run_cli):
    assert run_cli(f"{COMMANDS['model'].format('log.csv')} --force")[0] == 0
    assert Path("log.csv").read_bytes().startswith(b"valuecast model")
    assert "overwrite an input" in run_cli(f"{COMMANDS['model'].format('walk.csv')} --force")[0]


def test_predictions_replace_those_of_another_target(run_cli):
    Path("out.csv").write_text("date,value_x_3h,average_x_3h\n2024-01-01,3,1\n")
    assert run_cli(COMMANDS["predictions"].format("out.csv"))[0] == 0


def test_predictions_keep_log_whose_signal_is_named_value(run_cli):
    for name in "a.csv", "b.csv":
        pl.read_csv(LOG).select("date", value="x").write_csv(name)
    assert run_cli(f"fit b.csv {FIT.replace(' x ', ' value ')} -o model.vcast")[0] == 0
    assert "add --force" in run_cli("predict model.vcast -o a.csv b.csv")[0]
    assert [run_cli("predict model.vcast b.csv -o out.csv")[0] for _ in range(2)] == [0, 0]


def test_book_replaces_only_its_own_page(run_cli):
    Path("index.html").write_text("<!doctype html>My course")
    assert "add --force" in run_cli("book 9.9 -o .")[0]
    assert [run_cli(f"book 9.9 -o . {flag}")[0] for flag in ("--force", "")] == [0, 0]
