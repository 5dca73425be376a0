"""A log without `time` is never read in reverse."""

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import engines, pumps
from valuecast.tables.fit import prepare_training
from valuecast.tables.inspection import inspect_table

ENGINES, REMAINING_ROWS = engines()
TIME_TO_END = {"time_to_end": True, "episode": "unit", "ends": "terminal"}
IRREGULAR_TIMES = np.cumsum(np.random.default_rng(0).exponential(size=len(ENGINES)))
RUN_TIMES = {
    "smooth": 60 * np.exp(-ENGINES["cycle"].to_numpy() / 40),
    "linear": 60 - ENGINES["cycle"].to_numpy() / 2,
    "noisy": 60 - ENGINES["cycle"].to_numpy() / 2 + 0.3 * ENGINES["noise"].to_numpy(),
}


def select_input_names(log, **options):
    return [
        column.name
        for column in prepare_training(log, **TIME_TO_END | options).schema.inputs.columns
    ]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cycle", ENGINES["cycle"]),
        ("2", ENGINES["cycle"] / 10),
        ("Time (s)", IRREGULAR_TIMES),
        ("stamp", 1.7e9 + 60 * IRREGULAR_TIMES),
        ("day", pl.from_epoch(pl.int_range(len(ENGINES)) // 8, "d").dt.strftime("%d %b %Y")),
    ],
    ids=range(5),
)
def test_prepare_training_rejects_falling_counter_unless_ignored(name, values):
    log = ENGINES.drop("cycle").with_columns(**{name: values}).reverse()
    with raises_code(vc.DataError, "rows.newest_first", column=name):
        select_input_names(log)
    assert select_input_names(log, ignore=name) == ["wear", "noise"]


@pytest.mark.parametrize("shape", RUN_TIMES)
@pytest.mark.parametrize(
    ("counter", "duration"),
    [("cycle", "Run Time (s)"), ("t", "time_taken"), ("shot", "cycle_time"), ("cycle", "Time (s)")],
)
def test_prepare_training_keeps_falling_duration_beside_rising_counter(counter, duration, shape):
    log = ENGINES.rename({"cycle": counter}).with_columns(**{duration: RUN_TIMES[shape]})
    assert select_input_names(log) == [counter, "wear", "noise", duration]


@pytest.mark.parametrize(
    ("shape", "options"),
    [("noisy", {}), ("smooth", {"state": "Run Time,wear"}), ("smooth", {"terminated": "failed"})],
)
def test_prepare_training_keeps_falling_duration_without_counter(shape, options):
    log = ENGINES.drop("cycle").with_columns(
        **{"Run Time": RUN_TIMES[shape]}, failed=REMAINING_ROWS == 0
    )
    assert "Run Time" in select_input_names(log, **options)


def test_prepare_training_accepts_falling_duration_in_clock_format():
    durations = [
        f"00:{int(minutes):02}:{int(minutes % 1 * 60):02}" for minutes in RUN_TIMES["smooth"]
    ]
    assert "wear" in select_input_names(ENGINES.with_columns(duration=pl.Series(durations)))


@pytest.mark.parametrize("shape", ["smooth", "noisy"])
def test_prepare_training_rejects_falling_clock_beside_rising_duration(shape):
    log = ENGINES.with_columns(**{"Run Time (s)": RUN_TIMES[shape]}).reverse()
    with raises_code(vc.DataError, "rows.newest_first", column="cycle"):
        select_input_names(log)


@pytest.mark.parametrize("options", [{}, {"terminated": "failed"}])
def test_prepare_training_rejects_falling_time_beside_row_numbers(options):
    log = ENGINES.drop("cycle").with_columns(
        elapsed_time=IRREGULAR_TIMES, failed=REMAINING_ROWS == 0
    )
    with raises_code(vc.DataError, "rows.newest_first", column="elapsed_time"):
        select_input_names(log.reverse().with_row_index(), **options)


def test_predict_accepts_falling_duration_that_rose_in_training():
    rising, falling = (ENGINES.with_columns(run_time=s * RUN_TIMES["smooth"]) for s in (-1, 1))
    model = vc.fit_table(rising, features="linear", **TIME_TO_END)
    assert len(model.predict(falling)) == len(ENGINES)


@pytest.mark.parametrize("shape", RUN_TIMES)
def test_inspect_table_suggests_clock_rather_than_duration(shape):
    log = ENGINES.select(pl.Series("Run Time (s)", RUN_TIMES[shape]), pl.all())
    assert "--time cycle" in inspect_table(log).command


def test_prepare_training_rejects_reversed_second_table():
    with raises_code(vc.DataError, "rows.newest_first", column="cycle", source="Table 2"):
        select_input_names([ENGINES, engines(seed=1)[0].reverse()])


def test_predict_and_evaluate_reject_reversed_table(tmp_path):
    vc.fit_table(ENGINES, features="linear", state="wear", **TIME_TO_END).save(tmp_path / "m")
    model = vc.load(tmp_path / "m")
    for method in model.predict, model.evaluate:
        with raises_code(vc.DataError, "rows.newest_first"):
            method(ENGINES.reverse())
    assert len(model.predict(ENGINES.drop("cycle"))) == len(ENGINES)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"time_left": REMAINING_ROWS}, {}),
        ({"x": REMAINING_ROWS, "y": ENGINES["cycle"]}, {}),
        ({"x": REMAINING_ROWS, "over": REMAINING_ROWS == 0}, {"terminated": "over"}),
        ({"x": REMAINING_ROWS}, {"state": "x,wear"}),
        ({"T": np.exp(-ENGINES["cycle"].to_numpy() / 9)}, {}),
    ],
    ids=range(5),
)
def test_prepare_training_accepts_countdown_and_falling_reading(columns, options):
    assert "wear" in select_input_names(ENGINES.drop("cycle").with_columns(**columns), **options)


def test_fit_table_rejects_descending_dates_without_time():
    with raises_code(vc.DataError, "rows.newest_first", column="time") as raised:
        vc.fit_table(pumps().reverse(), signal="flow", gamma=0.9, state="flow")
    assert "Fit with --time time" in raised.value.diagnostic.command_text
