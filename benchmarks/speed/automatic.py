"""Fitting, predicting and judging on tables, beside scikit-learn and a NumPy ridge regression.

The models differ, so each row checks that our error on another log is no worse.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import polars as pl
from scipy.signal import lfilter

import valuecast as vc
from benchmarks.peers.tables import GAMMA, Boosting, Pipeline, Ridge, compute_rms_error
from benchmarks.speed.harness import Comparison, ParallelSpeedup, Runner, Scaling, assert_close

SHAPES = {
    "3,000 x 5": (3_000, 5, 1),
    "120,000 x 9": (120_000, 9, 1),
    "4,000 x 80": (4_000, 80, 1),
    "100,000 x 6 in 1,000 episodes": (100_000, 6, 1_000),
}
SMALL, LARGE, *_ = SHAPES
PEERS = {"boosting": Boosting, "ridge": Ridge}
PUSH_COUNT = 200


@cache
def simulate_plant(n: int, width: int, n_episodes: int, seed: int = 0) -> pl.DataFrame:
    """Drifting readings. The first follows three others, two of them jointly."""
    rng = np.random.default_rng(seed)
    x = lfilter([0.3], [1, -0.95], rng.normal(size=(width, n)))
    x[0] = lfilter([0.1], [1, -0.9], x[1] + np.tanh(2 * x[2]) * x[3] + rng.normal(size=n))
    columns = {f"x{j}": column for j, column in enumerate(x)}
    return pl.DataFrame({"unit": np.arange(n) * n_episodes // n} | columns)


def fit_signal(log: pl.DataFrame) -> vc.TableModel:
    return vc.fit_table(log, signal="x0", episode="unit", gamma=GAMMA)


@cache
def get_fitted_model(shape: str, peer: str | None = None) -> vc.TableModel | Pipeline:
    log = simulate_plant(*SHAPES[shape])
    return PEERS[peer]().fit(log) if peer else fit_signal(log)


def assert_no_worse(ours: float, theirs: float) -> None:
    assert ours <= 1.02 * theirs, f"Our error is {ours / theirs - 1:.0%} more than the peer's."


def assert_as_accurate(log: pl.DataFrame, ours: np.ndarray, theirs: np.ndarray) -> None:
    assert_no_worse(compute_rms_error(ours, log), compute_rms_error(theirs, log))


def generate_cases() -> Iterator[Comparison | Scaling]:
    for shape in SHAPES:
        yield _compare_fit(shape, "boosting")
    for shape in SMALL, LARGE:
        yield _compare_fit(shape, "ridge")
    for shape in SHAPES:
        yield from _compare_predictions(shape, "boosting")
    yield from _compare_predictions(LARGE, "ridge")
    yield Scaling(
        "`fit_table`, rows", lambda n: partial(fit_signal, simulate_plant(n, 5, 1)), 10_000
    )
    yield Scaling(
        "`fit_table`, columns", lambda n: partial(fit_signal, simulate_plant(2_000, n, 1)), 15
    )
    yield Scaling(
        "`fit_table`, episodes", lambda n: partial(fit_signal, simulate_plant(30 * n, 5, n)), 100
    )
    yield Scaling("`predict`, rows", partial(_prepare_method, "predict"), 20_000)
    yield Scaling("`evaluate`, rows", partial(_prepare_method, "evaluate"), 20_000)
    yield Scaling("`push`, rows, learning on", _prepare_push, 500, memory=1)


def generate_parallel_cases() -> Iterator[ParallelSpeedup]:
    later = simulate_plant(*SHAPES[LARGE], seed=1)
    yield ParallelSpeedup(
        f"A table's `predict`, {LARGE}", lambda: get_fitted_model(LARGE).predict(later)
    )


def _compare_fit(shape: str, peer: str) -> Comparison:
    """Each side fits once to be scored and once to be kept."""
    log, later = simulate_plant(*SHAPES[shape]), simulate_plant(*SHAPES[shape], seed=1)

    def check_result(*models: vc.TableModel | Pipeline) -> None:
        assert_as_accurate(later, *(model.predict(later) for model in models))

    peers = {peer: lambda: PEERS[peer]().fit_twice(log)}
    return Comparison(f"`fit_table`, {shape}", partial(fit_signal, log), peers, check_result)


def _compare_predictions(shape: str, peer: str) -> Iterator[Comparison]:
    later = simulate_plant(*SHAPES[shape], seed=1)
    records = later.head(PUSH_COUNT).to_dicts()

    def compare_operation(
        description: str, operation: Callable, check_result: Callable, call_count: int = 1
    ) -> Comparison:
        ours, theirs = (
            lambda side=side: operation(get_fitted_model(shape, side)) for side in (None, peer)
        )
        return Comparison(
            f"{description}, {shape}", ours, {peer: theirs}, check_result, call_count=call_count
        )

    def compute_rmse(model: vc.TableModel | Pipeline) -> float:
        return model.evaluate(later).rmse

    def push_records(model: vc.TableModel | Pipeline) -> np.ndarray:
        return np.array([*map(model.stream().push, records)])

    def assert_matches_predict(*pushed: np.ndarray) -> None:
        for values, side in zip(pushed, (None, peer), strict=True):
            assert_close(values, get_fitted_model(shape, side).predict(later)[:PUSH_COUNT])

    yield compare_operation(
        "`predict`", lambda model: model.predict(later), partial(assert_as_accurate, later)
    )
    yield compare_operation("`evaluate`", compute_rmse, assert_no_worse)
    yield compare_operation("`push`", push_records, assert_matches_predict, PUSH_COUNT)


def _prepare_method(method: str, n: int) -> Runner:
    return partial(getattr(get_fitted_model(SMALL), method), simulate_plant(n, 5, 1, seed=1))


def _prepare_push(n: int) -> Runner:
    model, records = get_fitted_model(SMALL), simulate_plant(n, 5, 1, seed=1).to_dicts()

    def run() -> None:
        stream = model.stream(keep_learning=True)
        for record in records:
            stream.push(record)

    return run
