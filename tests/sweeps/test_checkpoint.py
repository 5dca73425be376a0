import subprocess
import sys

import numpy as np
import pytest

import valuecast as vc
from tests.errors import raises_code
from valuecast.experiments import engine
from valuecast.features import OneHot
from valuecast.learners import TD, SwiftTD

WALK = vc.tasks.random_walk(19, max_jump=1)
MODEL = vc.LinearValue(OneHot(20), TD(0.1), gamma=1.0)
STEP_SIZES = [0.01, 0.1, 5.0]


def run_sweep(path, step_sizes=STEP_SIZES, model=MODEL, **changes):
    options = {"source": WALK, "runs": 4, "n_episodes": 5, "n_jobs": 1} | changes
    return vc.sweep(model, {"learner__step_size": step_sizes}, resume=path, **options).rows


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.txt"


@pytest.fixture(params=[TD(), SwiftTD()], ids=["lanes", "separate"])
def model(request):
    return MODEL.replace(learner=request.param)


@pytest.fixture
def fits(monkeypatch):
    """An item for each fit. If the list contains None, the seventh fit raises KeyboardInterrupt."""
    calls, fit, compute_lane_errors = [], vc.LinearValue.fit, engine.compute_lane_errors

    def record_fits(count):
        if None in calls and len(calls) == 7:
            raise KeyboardInterrupt
        calls.extend(range(count))

    def record_fit(*arguments):
        record_fits(1)
        return fit(*arguments)

    def record_lanes(source, passes, groups, runs):
        record_fits(len(runs) * sum(len(group.indices) for group in groups))
        return compute_lane_errors(source, passes, groups, runs)

    monkeypatch.setattr(vc.LinearValue, "fit", record_fit)
    monkeypatch.setattr(engine, "compute_lane_errors", record_lanes)
    monkeypatch.setattr(engine, "JOB_SECONDS", 1e-9)
    return calls


def test_resume_runs_only_unfinished_jobs(path, fits, model):
    expected = run_sweep(None, model=model)
    fits[:] = [None]
    with pytest.raises(KeyboardInterrupt):
        run_sweep(path, model=model)
    for remaining_count in 12 - 6, 0:
        fits.clear()
        assert run_sweep(path, model=model, n_jobs=2) == expected
        assert len(fits) == remaining_count


def test_resume_accepts_changed_grid_and_runs(path, fits, model):
    run_sweep(path, model=model)
    for step_sizes, runs, new_run_count in ([5.0, 0.2, 0.01], 5, 5 + 2), ([0.1, 0.1], 2, 0):
        fits.clear()
        rows = run_sweep(path, step_sizes, model, runs=runs)
        assert len(fits) == new_run_count
        assert rows == run_sweep(None, step_sizes, model, runs=runs)


def test_resume_reuses_no_run_of_another_model(path):
    functions = [lambda s, k=k: np.cos(k * s / 19) for k in (1, 2)]
    for model in MODEL, MODEL.replace(gamma=0.9), *(MODEL.replace(features=f) for f in functions):
        assert run_sweep(path, model=model) == run_sweep(None, model=model)


def test_resume_ignores_truncated_line(path):
    expected, content = run_sweep(path, runs=1), path.read_bytes()
    for stop in range(content.index(b"\n"), len(content), 3):
        path.write_bytes(content[:stop])
        assert run_sweep(path, runs=1) == run_sweep(path, runs=1) == expected


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"passes": 2},
        {"n_episodes": 6},
        {"weighting": "uniform"},
        {"score": WALK.value_error},
        {"source": vc.tasks.random_walk(19, max_jump=2)},
        {"source": WALK.sample(5, seed=0), "n_episodes": None},
    ],
)
def test_resume_rejects_another_sweep_and_keeps_file(path, change):
    run_sweep(path)
    content = path.read_bytes()
    with raises_code(vc.DataError, "checkpoint.different_sweep", path=str(path)):
        run_sweep(path, **change)
    assert path.read_bytes() == content


def test_resume_rejects_other_file_and_unwritable_path(path):
    path.write_text("user data")
    with raises_code(vc.DataError, "checkpoint.wrong_format", path=str(path)):
        run_sweep(path)
    assert path.read_text() == "user data"
    with raises_code(vc.ValuecastError, "file.write_failed"):
        run_sweep(path / "inside")


@pytest.mark.slow
def test_resume_continues_killed_process(path):
    code = """
import os, sys, valuecast as vc
walk = vc.tasks.random_walk(19, max_jump=1)
def score(model):
    print("scored", flush=True)
    if model.gamma == float(os.environ["CRASH_GAMMA"]):
        os._exit(1)
    return walk.value_error(model) + len({"a", "b", "c"})
model = vc.LinearValue(lambda states: states / 19, gamma=1.0)
vc.sweep(model, {"gamma": [0.1, 0.2, 0.3, 0.4]}, walk, 1, 3, 0, 1, score=score, resume=sys.argv[1])
"""
    for crash_gamma, status, scored_count in (0.3, 1, 3), (1, 0, 2):
        command = ["env", f"CRASH_GAMMA={crash_gamma}", sys.executable, "-c", code, path]
        process = subprocess.run(command, capture_output=True, text=True)
        assert (process.returncode, process.stdout.count("scored")) == (status, scored_count), (
            process.stderr
        )
