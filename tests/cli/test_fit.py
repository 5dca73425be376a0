import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.tables.logs import engines, hours

OPTIONS = {"time_to_end": True, "episode": "unit", "ends": "terminal", "features": "linear"}
FIT = "fit engines.csv --time-to-end --episode unit --ends terminal --features linear -o m.vcast"


@pytest.fixture(autouse=True)
def _write_log(run_cli):
    log, _ = engines()
    noise = log["noise"].scatter(range(3, 200, 9), 1500)  # Its notice names an option.
    log.with_columns(noise, serviced=pl.Series(hours(len(log)))).write_csv("engines.csv")


def test_fit_with_one_job_matches_default(run_cli):
    assert run_cli(f"{FIT} --jobs 1")[0] == 0
    expected = vc.fit_table("engines.csv", **OPTIONS).predict("engines.csv")
    np.testing.assert_array_equal(vc.load("m.vcast").predict("engines.csv"), expected)


def test_fit_rejects_zero_jobs(run_cli):
    status, stdout, _ = run_cli(f"{FIT} --jobs 0")
    assert status.startswith("Error: ")
    assert "jobs cannot be 0" in status
    assert not stdout
    assert not Path("m.vcast").exists()


def test_fit_names_flags_where_python_names_keywords(run_cli):
    result = json.loads(run_cli(f"{FIT} --json --report page.html")[1])
    python_text = " ".join(vc.fit_table("engines.csv", **OPTIONS).verdict.notices)
    assert "missing=" in python_text
    assert "--missing" not in python_text
    for text in " ".join(result["notices"]), Path("page.html").read_text("utf-8"):
        assert "--missing" in text
        assert "missing=" not in text
    assert result["left_out"]["serviced"].endswith("--time")


def test_evaluate_names_flags_where_python_names_keywords(run_cli):
    run_cli(FIT)
    result = json.loads(run_cli("evaluate m.vcast engines.csv --json --report page.html")[1])
    assert "ends='cut'" in " ".join(vc.load("m.vcast").evaluate("engines.csv").notices)
    for text in " ".join(result["notices"]), Path("page.html").read_text("utf-8"):
        assert "--ends cut" in text
        assert "ends=" not in text
