import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.tables.logs import PUMP, engines, pumps

FIT = "fit log.csv --signal flow --time time --episode unit --horizon 5h -o m.vcast"
PYTHON = [sys.executable, "-c", "from valuecast.cli import main; main()"]


@pytest.fixture(scope="module")
def model_bytes(tmp_path_factory):
    vc.fit_table(pumps(), **PUMP).save(path := tmp_path_factory.mktemp("model") / "m.vcast")
    return path.read_bytes()


def snapshot_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}


def test_fit_predict_and_evaluate_match_library(run_cli):
    model = vc.fit_table("log.csv", **PUMP)
    status, stdout, stderr = run_cli(FIT)
    assert status == 0
    assert "180 rows in 3 episodes" in stdout
    assert stderr == 'Note: Filled missing values from the past: "aux".\n'

    assert run_cli("predict m.vcast log.csv log.csv -o out.csv")[0] == 0
    written = pl.read_csv("out.csv", schema_overrides={"unit": pl.String}, try_parse_dates=True)
    assert written.columns == ["unit", "time", "value", "average"]
    assert written["unit", "time"][:180].equals(pumps()["unit", "time"])
    np.testing.assert_allclose(written["value"], np.tile(model.predict("log.csv"), 2))
    assert run_cli("predict m.vcast log.csv log.csv")[1] == Path("out.csv").read_text("utf-8")
    run_cli("predict m.vcast log.csv -o out.parquet")
    assert pl.read_parquet("out.parquet")["value"].equals(written["value"][:180])

    rmse = model.evaluate("log.csv").rmse
    assert json.loads(run_cli("evaluate m.vcast log.csv --json")[1])["rmse"] == pytest.approx(rmse)
    assert str(model.evaluate("log.csv")) in run_cli("evaluate m.vcast log.csv")[1]
    assert str(model.verdict) in stdout

    learned = pl.read_csv(run_cli("predict m.vcast log.csv --keep-learning")[1].encode())["value"]
    np.testing.assert_allclose(learned, model.predict("log.csv", keep_learning=True))
    run_cli("predict m.vcast log.csv --save new.vcast -o out.csv")
    assert pl.read_csv("out.csv")["value"].equals(learned)
    updated = model.learn_on("log.csv")[1].predict("log.csv")
    np.testing.assert_allclose(vc.load("new.vcast").predict("log.csv"), updated)


def test_report_covers_multiple_targets(run_cli):
    result = json.loads(run_cli(f"{FIT} --horizon 2h,3h --report fit.html --json")[1])
    assert run_cli("evaluate m.vcast log.csv --report new.html")[0] == 0
    for score, hours in zip(result["scores"], ("or 2h", "or 3h"), strict=True):
        assert hours in score["question"]
        assert hours in Path("fit.html").read_text()
    assert "flatters" in Path("new.html").read_text()


def test_fit_prints_json(run_cli):
    result = json.loads(run_cli(f"{FIT} --json --ignore on,count --missing -200 --missing x")[1])
    assert result["inputs"] == ["flow", "Größe", "mode", "aux"]
    assert (result["gamma"], result["n_rows"]) == (pytest.approx(0.8), 180)


def test_predict_escapes_spreadsheet_formulas(run_cli):
    units = np.repeat(["=1+1", "@A1", "-5", "+cmd", "-x", "value"], 30)
    pumps().with_columns(unit=units).rename({"unit": "=unit"}).write_csv("log.csv")
    run_cli(FIT.replace("unit", "=unit"))
    lines = run_cli("predict m.vcast log.csv")[1].splitlines()
    first_cells = [line.split(",")[0] for line in [lines[0], *lines[1::30]]]
    assert first_cells == ["'=unit", "'=1+1", "'@A1", "-5", "'+cmd", "'-x", "value"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (FIT.replace("m.vcast", "./log.csv"), "would overwrite an input"),
        (FIT.replace("m.vcast", "link.csv"), "would overwrite an input"),
        (FIT.replace("m.vcast", "hard.csv"), "would overwrite an input"),
        (FIT.replace("m.vcast", "here/here/log.csv"), "would overwrite an input"),
        (FIT.replace("log.csv", "link.csv").replace("m.vcast", "log.csv"), "overwrite an input"),
        (FIT.replace("m.vcast", "loop"), "leads back to itself"),
        (FIT.replace("log.csv", "loop"), "leads back to itself"),
        ("predict m.vcast -o copy.csv log.csv", "is not a table of predictions"),
        ("predict m.vcast log.csv -o log.csv", "would overwrite an input"),
        ("predict m.vcast log.csv --save m.vcast", "would overwrite an input"),
        ("predict m.vcast log.csv -o m.vcast", "would overwrite an input"),
        (f"{FIT} --report link.csv", "would overwrite an input"),
        ("evaluate m.vcast log.csv --report m.vcast", "would overwrite an input"),
        (FIT.replace("m.vcast", "new --report ./new"), "would overwrite another output"),
        (f"{FIT} --report .", "it is a directory"),
        (f"{FIT} --network wide", "such as 64,64"),
        (f"{FIT} --passes 3", "add a --learner"),
        (FIT.replace("m.vcast", "nowhere/m.vcast"), "no such directory"),
        (FIT.replace("flow", "flwo"), 'Did you mean "flow"'),
        (FIT.replace("log.csv", "gone.csv"), "No such file"),
        (f"{FIT} --learner td(5)", "step"),
        ("predict log.csv m.vcast", "not a valuecast model"),
        ("evaluate arrays.vcast log.csv", "knows no columns"),
    ],
)
def test_error_is_one_line_and_changes_no_file(line, message, run_cli, model_bytes):
    Path("m.vcast").write_bytes(model_bytes)
    for name, target in {"link.csv": "log.csv", "here": ".", "loop": "loop"}.items():
        Path(name).symlink_to(target)
    Path("hard.csv").hardlink_to("log.csv")
    pumps(seed=1).write_csv("copy.csv")
    vc.LinearValue(vc.features.OneHot(2), gamma=0.5).save("arrays.vcast")
    before = snapshot_files()
    error_text, stdout, _ = run_cli(line)
    assert message in error_text
    assert "\n" not in error_text
    assert not stdout
    assert snapshot_files() == before


def test_inspect_describes_log_and_suggests_valid_command(run_cli):
    log = pumps().with_columns(
        pl.col("time").dt.strftime("%H.%M.%S"),
        pl.when(pl.int_range(pl.len()) < 9).then(-9999).otherwise("count").alias("count"),
        date=pl.col("time").dt.strftime("%d/%m/%Y"),
    )
    log = pl.concat([log[:20], log[40:]]).select("date", pl.exclude("date"))
    log.write_csv("my log.csv", separator=";", decimal_comma=True)
    stdout = run_cli("inspect 'my log.csv'")[1]
    for expected in ("semicolons", "160 rows", "step of 1h, with 1 gap", "code -9999 in 9", "idle"):
        assert expected in stdout
    command = json.loads(run_cli("inspect 'my log.csv' --json")[1])["command"]
    assert "--episode unit --time date,time" in command
    assert run_cli(command.removeprefix("valuecast"))[0] == 0


def test_inspect_detects_episodes_without_header(run_cli):
    engines()[0].write_csv("engines.txt", separator=" ", include_header=False)
    assert json.loads(run_cli("inspect engines.txt --json")[1])["n_episodes"] == 6


def test_inspect_reports_errors_and_continues(run_cli):
    Path("log.csv").write_text("day,x,y\n03/04/2024,1,2\n04/04/2024,1O,3\n05/04/2024,3,5\n")
    status, stdout, _ = run_cli("inspect log.csv")
    assert status == 0
    assert "--dates day-first" in stdout
    assert 'line 3, column "x": "1O"' in stdout


def test_keyboard_interrupt_prints_nothing(run_cli, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("valuecast.tables.fit_table", interrupt)
    status, stdout, stderr = run_cli(FIT)
    assert (status, stdout, stderr.strip()) == (130, "", "")


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_signal_during_write_leaves_files_unchanged(
    signal_number, run_cli, model_bytes, monkeypatch
):
    Path("m.vcast").write_bytes(model_bytes)
    Path("out.csv").write_text("earlier")
    before = snapshot_files()
    monkeypatch.setattr(os, "fsync", lambda file: signal.raise_signal(signal_number))
    previous_handler = signal.signal(signal_number, signal.default_int_handler)  # If ignored.
    try:
        assert run_cli("predict m.vcast log.csv -o out.csv --force")[0] == 128 + signal_number
    finally:
        signal.signal(signal_number, previous_handler)
    assert snapshot_files() == before


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_report_is_finite_at_extreme_scales(unit, run_cli):
    pumps().with_columns(pl.col("flow") * unit).write_csv("log.csv")
    assert run_cli(f"{FIT} --report page.html")[0] == 0
    page = Path("page.html").read_text("utf-8")
    assert "The columns that matter" in page
    assert not re.search(r"\b(nan|inf)\b", page)


def test_closed_pipe_prints_nothing(run_cli):
    run_cli(f"{FIT} --ignore aux")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        command = [*PYTHON, "predict", "m.vcast", "log.csv"]
        process = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE)
    assert [line for line in process.stderr.splitlines() if b"Compiling" not in line] == []


def test_help_imports_no_heavy_dependency():
    command = [sys.executable, "-X", "importtime", *PYTHON[1:], "fit", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--time-to-end" in process.stdout
    assert not {"numpy", "numba", "polars", "rich"} & set(process.stderr.split())


def test_inspect_detects_concurrent_episodes_and_terminations(run_cli):
    shutil.copy(Path(__file__).parents[2] / "examples/pumps.csv", "log.csv")
    command = json.loads(run_cli("inspect log.csv --json")[1])["command"]
    assert "--time-to-end --episode pump --time time --terminated failed" in command
