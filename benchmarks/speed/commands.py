"""Whole commands as processes, from start to exit, and the report."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

import valuecast as vc
from benchmarks.speed.harness import Comparison, Runner, Scaling, TimeLimit, assert_close

SMALL, LARGE = 5_000, 100_000
VALUECAST = Path(sys.executable).with_name("valuecast")
SCRIPT = Path(__file__).parents[1] / "peers/pandas_script.py"
TARGET = {"signal": "x0", "time": "time", "gamma": 0.9}
OPTIONS = [f"--{name}={value}" for name, value in TARGET.items()]


def simulate_plant(n: int, seed: int = 0) -> pl.DataFrame:
    """Eight drifting readings, every ten minutes. The first follows two others and the hour."""
    rng, minutes = np.random.default_rng(seed), 10 * np.arange(n)
    x = lfilter([0.3], [1, -0.95], rng.normal(size=(8, n)))
    x[0] += lfilter([0.1], [1, -0.9], x[1] + np.tanh(2 * x[2])) + np.sin(2 * np.pi * minutes / 1440)
    time = pl.from_epoch(pl.Series(1_700_000_000 + 60 * minutes)).dt.strftime("%F %T")
    return pl.DataFrame({"time": time} | {f"x{j}": (20 + x[j]).round(3) for j in range(8)})


def run_command(*command: object, **variables: str) -> bytes:
    arguments = [*map(str, command)]
    return subprocess.run(
        arguments, env=os.environ | variables, capture_output=True, check=True
    ).stdout


def assert_as_accurate(ours: bytes, theirs: bytes) -> None:
    """The models differ, so ours must be no worse."""
    assert json.loads(ours)["rmse"] <= 1.05 * json.loads(theirs)["rmse"]


def assert_similar_values(ours: bytes, theirs: bytes) -> None:
    our_averages, peer_averages = (pl.read_csv(text)["average"] - 20 for text in (ours, theirs))
    assert_close(our_averages, peer_averages, 0.6)


def assert_same_row_count(ours: bytes, theirs: bytes) -> None:
    assert json.loads(ours)["n_rows"] == json.loads(theirs)["n_rows"]


def generate_cases() -> Iterator[TimeLimit | Comparison | Scaling]:
    yield TimeLimit("`--help`", partial(run_command, VALUECAST, "--help"), 0.3)
    with tempfile.TemporaryDirectory() as directory:
        yield from _compare_commands(Path(directory))
        yield from _scale_report(Path(directory, "page.html"))


def _compare_commands(directory: Path) -> Iterator[TimeLimit | Comparison]:
    log, later, model, peer_model = (
        directory / name for name in ("a.csv", "b.csv", "ours", "theirs")
    )
    fit = partial(run_command, VALUECAST, "fit", log, *OPTIONS, "-o", model, "--json")
    script = partial(partial, run_command, sys.executable, SCRIPT)
    peer = "pandas, scikit-learn"
    simulate_plant(SMALL).write_csv(log)
    first = partial(fit, NUMBA_CACHE_DIR=str(directory / "empty"))
    yield TimeLimit(f"The first `fit` after installing, {SMALL:,} rows", first, 20, warm=False)
    for n in SMALL, LARGE:
        simulate_plant(n).write_csv(log)
        simulate_plant(n, seed=1).write_csv(later)
        yield Comparison(
            f"`fit`, {n:,} rows", fit, {peer: script("fit", log, peer_model)}, assert_as_accurate
        )
        if not (model.exists() and peer_model.exists()):  # If that row was left out.
            fit(), script("fit", log, peer_model)()
        predict = partial(run_command, VALUECAST, "predict", model, later)
        evaluate = partial(run_command, VALUECAST, "evaluate", model, later, "--json")
        if n == SMALL:
            yield TimeLimit("`predict`, a small log", predict, 1.5)
        peers = {peer: script("predict", later, peer_model)}
        yield Comparison(f"`predict`, {n:,} rows", predict, peers, assert_similar_values)
        if n == SMALL:
            report = partial(evaluate, "--report", directory / "page.html")
            yield TimeLimit(f"`evaluate --report`, {n:,} rows", report, 1.5)
        else:
            peers = {peer: script("evaluate", later, peer_model)}
            yield Comparison(f"`evaluate`, {n:,} rows", evaluate, peers, assert_as_accurate)
        inspect = partial(run_command, VALUECAST, "inspect", log, "--json")
        yield Comparison(
            f"`inspect`, {n:,} rows",
            inspect,
            {"pandas": script("inspect", log)},
            assert_same_row_count,
        )


def _scale_report(page: Path) -> Iterator[Scaling]:
    model = cache(lambda: vc.fit_table(simulate_plant(SMALL), **TARGET))

    def prepare_report(n: int) -> Runner:
        return partial(model().evaluate(simulate_plant(n, seed=1)).report, page)

    yield Scaling("The report alone, rows", prepare_report, 20_000)
