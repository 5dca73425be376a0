"""Tests on a local scheduler with two worker processes. A worker that dies is replaced."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import dask
import joblib
import numpy as np
import pytest
from distributed import Client, KilledWorker, LocalCluster

import valuecast as vc
from tests.errors import raises_code
from tests.tables.fleet_logs import create_fleet, interleave_episodes, write_files
from valuecast.cli import main
from valuecast.features import Aggregation
from valuecast.learners import LSTD, TD
from valuecast.tables.episodes import dataset

pytestmark = pytest.mark.slow

WALK = vc.tasks.random_walk(100, max_jump=10)
FEATURES = Aggregation(1, 100, 10)


def create_local_cluster(n_workers):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def address():
    settings = {
        "distributed.scheduler.allowed-failures": 1,
        # This long after a worker dies, Dask removes it permanently if it is down again.
        "distributed.deploy.lost-worker-timeout": "1h",
    }
    with dask.config.set(settings), create_local_cluster(2) as local:
        yield local.scheduler_address


@contextmanager
def connect_joblib_backend(address, workers):
    with Client(address) as client:
        client.wait_for_workers(workers, timeout=60)
        with joblib.parallel_config(backend="dask"):
            yield


def create_crash_hook(directory):
    """A function that records its process id, and exits the first time `should_crash` is true."""
    parent_pid = os.getpid()

    def record_call(should_crash):
        assert os.getpid() != parent_pid
        (directory / str(os.getpid())).touch()
        if should_crash:
            with suppress(FileExistsError):
                (directory / "died").touch(exist_ok=False)
                os._exit(1)

    return record_call


@pytest.mark.parametrize("connect", [vc.cluster, connect_joblib_backend])
def test_worker_crash_loses_and_duplicates_no_result(connect, address, tmp_path):
    for name in ("sweep", "parts"):
        (tmp_path / name).mkdir()
    sweep_hook = create_crash_hook(tmp_path / "sweep")
    parts_hook = create_crash_hook(tmp_path / "parts")
    walk = WALK
    model = vc.LinearValue(FEATURES, TD(), gamma=1.0)
    grid = {"learner__step_size": [i / 100 for i in range(1, 21)] + [9.0]}
    lstd = vc.LinearValue(FEATURES, LSTD(lam=0.5), gamma=1.0)

    def score(model):
        sweep_hook(model.learner.step_size == 0.15)
        return walk.value_error(model)

    def load(seed):
        parts_hook(seed == 12)
        return walk.sample(20, seed=seed)

    with connect(address, workers=2):
        result = vc.sweep(model, grid, WALK, 2, 10, score=score, resume=tmp_path / "runs")
    with connect(address, workers=2):
        vc.fit_parts(lstd, range(24), load)
    for name in ("sweep", "parts"):
        assert (tmp_path / name / "died").exists()
        assert len(list((tmp_path / name).iterdir())) > 2

    assert result.rows == vc.sweep(model, grid, WALK, 2, 10, score=WALK.value_error, n_jobs=1).rows
    assert (tmp_path / "runs").read_text().count(";") == 42
    parts = [WALK.sample(20, seed=seed) for seed in range(24)]
    expected = lstd.replace().fit(vc.Trajectories.concatenate(parts))
    np.testing.assert_allclose(lstd.equations_.A, expected.equations_.A, atol=1e-9, rtol=0)
    np.testing.assert_array_equal(lstd.weights_, vc.fit_parts(lstd.replace(), parts).weights_)


def test_cluster_sweep_accepts_large_source(address):
    data, model = WALK.sample(n_steps=500_000, seed=0), vc.LinearValue(FEATURES, gamma=1.0)
    with vc.cluster(address):
        rows = vc.sweep(model, {}, data, runs=2).rows
    assert rows == vc.sweep(model, {}, data, runs=2).rows


def test_cluster_raises_task_failures(address):
    model, lock = vc.LinearValue(FEATURES, LSTD(), gamma=1.0), threading.Lock()
    with vc.cluster(address):
        with raises_code(vc.DataError, "data.wrong_type", part_index=0):
            vc.fit_parts(model, [0], str)
        with pytest.raises(TypeError, match="serialize"):
            vc.fit_parts(model, [0], lambda part: lock)
        with pytest.raises(KilledWorker):
            vc.fit_parts(model, [1], os._exit)


def test_cluster_fails_without_scheduler_or_workers():
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with raises_code(vc.ValuecastError, "cluster.unreachable"):
            vc.cluster(f"127.0.0.1:{unlistening_socket.getsockname()[1]}", timeout=0.2).__enter__()
    with (
        create_local_cluster(0) as local,
        raises_code(vc.ValuecastError, "cluster.too_few_workers", worker_count=0, workers=1),
    ):
        vc.cluster(local.scheduler_address, timeout=1).__enter__()


def test_cluster_times_out_without_workers_and_recovers():
    model = vc.LinearValue(FEATURES, LSTD(), gamma=1.0)
    parts = [WALK.sample(2, seed=seed) for seed in range(2)]
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, processes=False, silence_logs=50, **options) as local,
        vc.cluster(local.scheduler_address, timeout=1),
    ):
        local.scale(0)
        local.sync(local._correct_state)
        with raises_code(vc.ValuecastError, "cluster.no_workers", _timeout=1):
            vc.sweep(model, {}, WALK, runs=4, n_episodes=2)
        local.scale(1)
        local.wait_for_workers(1, timeout=60)
        weights = vc.fit_parts(model, parts).weights_
    np.testing.assert_array_equal(weights, vc.fit_parts(model.replace(), parts).weights_)


def run_command(*arguments):
    with pytest.raises(SystemExit) as raised:
        main([*map(str, arguments)])
    return raised.value.code


@pytest.mark.parametrize("method", ["--learner=lstd", "--learner=lstd large", "--passes=1 large"])
def test_cluster_fit_distributes_files_and_equals_local_fit(method, address, tmp_path, monkeypatch):
    method, *large = method.split()
    if large:
        monkeypatch.setattr(dataset, "MAX_CHUNKS_IN_MEMORY", 0)
    monkeypatch.chdir(tmp_path)  # The workers keep their working directory.
    paths = write_files(
        tmp_path, [interleave_episodes(create_fleet([150, 90, 60], seed)) for seed in range(6)]
    )
    fit = ["fit", *(path.name for path in paths), "--signal=x", "--episode=unit", "--time=time"]
    fit += ["--horizon=5h", "--state=aux,mode", method]
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        before = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert run_command(*fit, "--cluster", address, "-o", "distributed.vcast") == 0
        after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    # A task for each file. Dask may give them all to one worker, since they are short.
    assert sum(after.values()) - sum(before.values()) >= len(paths)
    assert run_command(*fit, "-o", "local.vcast") == 0
    distributed, local = (
        vc.load(name).predict(paths) for name in ("distributed.vcast", "local.vcast")
    )
    np.testing.assert_allclose(distributed, local, atol=0 if large else 1e-7, rtol=0)


def test_cluster_commands_match_local_results_and_print_one_error(address, tmp_path):
    (path,) = write_files(tmp_path, [create_fleet()])
    target_options = [path, "--signal=x", "--episode=unit", "--horizon=5", "--state=aux"]
    for name, backend_option in ("cluster.csv", f"--cluster={address}"), ("local.csv", "--jobs=1"):
        assert (
            run_command(
                "sweep",
                *target_options,
                "--vary=lam=0,0.5,1",
                "--table",
                tmp_path / name,
                backend_option,
            )
            == 0
        )
    assert (tmp_path / "cluster.csv").read_text() == (tmp_path / "local.csv").read_text()

    fit = ["fit", *target_options, "-o", tmp_path / "m.vcast", "--cluster", address]
    assert "add up over files" in run_command(*fit, "--learner=td")
    script = "import atexit, logging; from valuecast.cli import main\n"
    script += "atexit.register(logging.getLogger('distributed.client').error, 'noise'); main()"
    arguments = [sys.executable, "-c", script, *map(str, fit), "--signal=absent"]
    process = subprocess.run(arguments, capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
