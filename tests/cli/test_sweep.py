import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from valuecast.experiments import engine

pytestmark = pytest.mark.slow

TARGET = "walk.csv --reward reward --terminated done --gamma 1 --state x"
GRID = "--features aggregation --learner td --vary bins=2,10 --vary step_size=0.01,0.1,5"
SWEEP = f"sweep {TARGET} {GRID} --runs 3 --jobs 1"
DATA = vc.tasks.random_walk(100, max_jump=10).sample(200, seed=0)


@pytest.fixture(autouse=True)
def _write_walk_log(run_cli):
    columns = {"x": DATA.states[:, 0], "reward": DATA.rewards, "done": DATA.ends}
    pl.DataFrame(columns).write_csv("walk.csv")


def test_sweep_matches_library_and_best_model_matches_fit(run_cli):
    status, stdout, stderr = run_cli(f"{SWEEP} --table runs.csv --plot study.png -o best.vcast")
    assert (status, stderr) == (0, "")
    assert "6 settings, 3 runs of each. 6 runs diverged." in stdout
    assert Path("study.png").read_bytes().startswith(b"\x89PNG")

    maps = [vc.features.Aggregation.from_data(DATA.states, bins=bins) for bins in (2, 10)]
    model = vc.LinearValue(maps[0], vc.learners.TD(), gamma=1.0)
    expected = vc.sweep(model, {"features": maps, "learner__step_size": [0.01, 0.1, 5]}, DATA, 3)
    table = pl.read_csv("runs.csv")
    assert table.columns == ["features", "bins", "learner", "step_size", "run", "error", "diverged"]
    assert table["diverged"].equals(table["step_size"] == 5)
    np.testing.assert_allclose(table["error"].fill_null(np.inf), expected.table()["error"], 0.01)

    best = json.loads(run_cli(f"{SWEEP} --json")[1], parse_constant=pytest.fail)["best"]
    method = f"--features aggregation(bins={best['bins']}) --learner td({best['step_size']})"
    run_cli(f"fit {TARGET} {method} -o fit.vcast")
    assert run_cli("predict best.vcast walk.csv") == run_cli("predict fit.vcast walk.csv")
    assert "chosen on this log" in str(vc.load("best.vcast").verdict)


def test_sweep_applies_options_to_terms_that_accept_them(run_cli):
    learners = "--learner n-step-td --learner lstd --learner td(lam=0.5)"
    varied = "--vary step_size=0.001..0.1:3 --vary tiles=2,4"
    features = "--features 'tiles(x, tilings=1) + linear' --features linear"
    assert run_cli(f"sweep {TARGET} {features} {learners} {varied} --table runs.csv")[0] == 0
    table = pl.read_csv("runs.csv")
    assert table["step_size"].unique().sort().to_list() == [0.001, 0.01, 0.1]
    distinct = table.group_by("features", "learner", maintain_order=True).n_unique()["error"]
    assert distinct.to_list() == [6, 2, 6, 3, 1, 3]


@pytest.mark.parametrize("passes", ["", "--passes 2"])
def test_sweep_best_network_matches_fit(run_cli, passes):
    status, stdout, _ = run_cli(f"sweep {TARGET} --network 2 --network 4,3 {passes} -o best --json")
    result = json.loads(stdout)
    assert status == 0
    assert len({row["error"] for row in result["summary"]}) == 2
    run_cli(f"fit {TARGET} --network {result['best']['network']} {passes} -o fit")
    assert run_cli("predict best walk.csv") == run_cli("predict fit walk.csv")


def test_sweep_passes_reduce_error_of_small_step_size(run_cli):
    sweep = f"sweep {TARGET} --learner td(0.0005) --json --passes"
    one_pass, ten_passes = (
        json.loads(run_cli(f"{sweep} {n}")[1])["summary"][0]["error"] for n in (1, 10)
    )
    assert ten_passes < one_pass


def test_sweep_table_escapes_spreadsheet_formulas(run_cli):
    run_cli(f"sweep {TARGET} --features '\tlinear' --table runs.csv")
    assert pl.read_csv("runs.csv")["features"].to_list() == ["'\tlinear"]


def test_sweep_resumes_after_interrupt(run_cli, monkeypatch):
    done, compute_lane_errors = [], engine.compute_lane_errors

    def record_runs(source, passes, groups, runs):
        if done == [0] and not Path("stopped").exists():
            Path("stopped").touch()
            raise KeyboardInterrupt
        done.extend(runs)
        return compute_lane_errors(source, passes, groups, runs)

    run_cli(f"{SWEEP} --table whole.csv")
    monkeypatch.setattr(engine, "compute_lane_errors", record_runs)
    monkeypatch.setattr(engine, "JOB_SECONDS", 1e-9)
    assert run_cli(f"{SWEEP} --resume notes --table runs.csv")[0] != 0
    assert run_cli(f"{SWEEP} --resume notes --table runs.csv")[0] == 0
    assert done == [0, 1, 2]
    assert Path("runs.csv").read_text() == Path("whole.csv").read_text()
    assert "other experience" in run_cli(f"{SWEEP} --resume notes --seed 1")[0]


def test_sweep_writes_table_if_every_run_diverges(run_cli):
    status, *_ = run_cli(f"sweep {TARGET} --learner td --vary step_size=50,90 --table runs.csv")
    assert "Every setting diverged" in status
    assert pl.read_csv("runs.csv")["diverged"].to_list() == [True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary step_size=1", "no --features or --learner here can take. They take .*ridge"),
        ("--vary lam", "Cannot read --vary"),
        ("--vary lam=0..1:5", "Cannot read --vary"),
        ("--vary lam=__import__('os')", "Cannot read --vary"),
        ("--vary lam=0 --vary lam=1", "twice"),
        ("--vary lam=2", "lam"),
        ("--vary lam=0.1..1:999 --vary ridge=1..2:999", "number of settings"),
        ("--vary tiles=a", "tiles"),
        ("--gamma 0.5,0.9", "one question"),
        ("--plot study.png", "needs numbers"),
        ("--vary lam=0 --plot study.txt", "ends in .png"),
        ("--table walk.csv", "overwrite an input"),
        ("--table runs.xlsx", "ends in .csv"),
        ("--runs 0", "runs"),
        ("--passes 0", "passes"),
        ("--network wide", "width of each"),
        ("--network 4 --learner lstd", "LSTD"),
    ],
)
def test_sweep_rejects_invalid_options(options, message, run_cli):
    status, stdout, _ = run_cli(f"sweep {TARGET} {options}")
    assert pl.Series([status]).str.contains(f"^Error: .*{message}").item()
    assert not stdout
