import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import valuecast as vc
from tests.tables.logs import PUMP, engines, pumps
from valuecast.tables.fit import prepare_training

ENGINES, REMAINING_ROWS = engines()
TIME_TO_END = {"time_to_end": True, "episode": "unit", "ends": "terminal"}
BY_UNIT = {"partition_by": "unit"}
NEXT_NOISE = pl.col("noise").shift(-1).over(**BY_UNIT).fill_null(0)
NOISE = pl.col("noise")
LINEAR = {"features": "linear"}
REWARD = {"reward": "r", "gamma": 0.9, "episode": "unit", "terminated": "done", **LINEAR}
SIGNAL = {"signal": "y", "time": "date", "horizon": "5h", **LINEAR}


def get_input_names(model):
    return [column.name for column in model.inputs.columns]


@pytest.mark.parametrize(
    "leak",
    [
        pl.col("wear").shift(-1).over(**BY_UNIT),
        pl.col("noise").shift(-1).over(**BY_UNIT).fill_null(0).cast(pl.Float32),
        pl.Series(REMAINING_ROWS == 0),
        pl.Series(np.where(REMAINING_ROWS == 0, "failed", "running")),
        pl.Series(REMAINING_ROWS),
        pl.Series(REMAINING_ROWS * 0.25 + 3),
        pl.Series(np.minimum(REMAINING_ROWS, 20)),
        pl.Series(REMAINING_ROWS < 10),
        pl.col("cycle").max().over(**BY_UNIT),
        pl.col("cycle") / pl.col("cycle").max().over(**BY_UNIT),
    ],
    ids=range(10),
)
def test_fit_table_excludes_leak_unless_state_names_it(leak):
    log = ENGINES.with_columns(x=leak)
    assert get_input_names(vc.fit_table(log, **TIME_TO_END)) == ["cycle", "wear", "noise"]
    assert get_input_names(vc.fit_table(log, state="wear,x", **TIME_TO_END)) == ["wear", "x"]


def test_fit_table_excludes_next_state_done_and_return():
    reward = ENGINES["noise"].to_numpy() ** 2
    log = ENGINES.select(
        "unit",
        obs="wear",
        next_obs=pl.col("wear") + 1,
        reward=reward,
        done=pl.Series(REMAINING_ROWS == 0),
    ).with_columns(g=pl.col("reward").cum_sum(reverse=True).over(**BY_UNIT))
    model = vc.fit_table(log, reward="reward", episode="unit", ends="terminal", gamma=0.9)
    assert get_input_names(model) == ["obs"]


def test_fit_table_keeps_lagged_and_calendar_columns():
    hour = pl.col("time").dt.hour()
    log = pumps().with_columns(
        flow_lag1=pl.col("flow").shift(),
        prev_count=pl.col("count").shift(),
        hour=hour,
        last=pl.col("aux").sqrt(),
        three=hour % 6 == 3,
        four=hour % 6 == 4,
        age=pl.int_range(pl.len()).over(**BY_UNIT),
        ahead=pl.col("flow").shift(-6),
    )
    assert vc.fit_table(log, **PUMP).inputs.left_out == {
        "ahead": 'it holds "flow" from 6 rows later'
    }


@pytest.mark.parametrize(
    ("name", "leak", "is_kept"),
    [
        ("x", NEXT_NOISE.round(2), False),
        ("x", 2.5 * NEXT_NOISE + 1, False),
        ("x", pl.col("noise").shift(-2).over(**BY_UNIT).fill_null(0), False),
        ("delta", NEXT_NOISE - pl.col("noise"), False),
        ("speed", (NEXT_NOISE - pl.col("noise")) / 0.02, True),
        ("delta", pl.col("noise").diff().over(**BY_UNIT), True),
        ("forecast", NEXT_NOISE + pl.col("wear"), True),
        ("x", 3 * pl.col("cycle") + 3, True),
    ],
    ids=range(8),
)
def test_prepare_training_excludes_rescaled_future_value(name, leak, is_kept):
    assert (
        name
        in get_input_names(
            prepare_training(ENGINES.with_columns(leak.alias(name)), **TIME_TO_END).schema
        )
    ) == is_kept


def test_prepare_training_keeps_reading_with_small_relative_variation():
    log = ENGINES.with_columns(meter=1e12 + pl.col("noise").abs().cum_sum())
    assert "meter" in get_input_names(prepare_training(log, **TIME_TO_END).schema)


@pytest.mark.parametrize(
    ("average", "is_kept"),
    [
        (NOISE.rolling_mean(5, center=True), False),
        (NOISE.rolling_mean(8, center=True, min_samples=1).round(2), False),
        (pl.col("wear").rolling_mean(3, center=True), False),
        (NOISE.rolling_mean(4).shift(-4), False),
        (NOISE.rolling_mean(4).shift(-3), False),
        (NOISE.rolling_mean(5), True),
        (NOISE.ewm_mean(span=5), True),
        (pl.col("wear").rolling_mean(2), True),
        (pl.col("cycle").clip(upper_bound=51) + 0.5, True),
    ],
    ids=range(9),
)
def test_prepare_training_drops_average_only_if_window_includes_later_rows(average, is_kept):
    log = ENGINES.with_columns(x=average.over(**BY_UNIT))
    assert (
        get_input_names(prepare_training(log, **TIME_TO_END).schema)
        == ["cycle", "wear", "noise"] + ["x"] * is_kept
    )


def test_prepare_training_keeps_label_whose_index_equals_constant_reward():
    lengths = np.array([60, 60, 90, 60, 60, 60])
    log, remaining_rows = engines(lengths)
    log = log.with_columns(
        recipe=pl.Series(np.repeat([*"BCABCB"], lengths)),
        steam=pl.col("noise").abs() * (remaining_rows > 30),
    )
    inputs = prepare_training(
        log, reward="steam", gamma=1, episode="unit", ends="terminal"
    ).schema.inputs
    assert "recipe" not in inputs.left_out


def test_keep_learning_uses_no_later_reward_in_reversed_table(fleet):
    model, log = vc.fit_table(fleet, time="t", **REWARD), fleet.sort_values(["t", "unit"])[::-1]
    before, after = (
        model.predict(log.assign(r=log.r + bonus * (log.t >= 15)), keep_learning=True)
        for bonus in (0, 100)
    )
    assert_array_equal(before[log.t < 15], after[log.t < 15])
    assert (before != after).any()


def test_fit_table_excludes_next_label_and_episode_total(fleet):
    location = np.random.default_rng(0).choice([*"BCDEF"], len(fleet) + 1)
    log = fleet.assign(
        location=location[:-1],
        arrived=np.where(fleet.done, "A", location[1:]),
        score=fleet.groupby("unit").r.transform("sum").round(6),
        distance_to_next_stop=np.random.default_rng(1).random(len(fleet)),
    )
    assert get_input_names(vc.fit_table(log, time="t", **REWARD)) == [
        "wear",
        "location",
        "distance_to_next_stop",
    ]


def test_fit_table_keeps_inputs_of_overlapping_tables(hourly):
    assert get_input_names(vc.fit_table([hourly, hourly[200:]], **SIGNAL)) == ["y", "x"]


def test_prepare_training_accepts_table_without_numeric_input():
    log = {"mode": [*"abcab"] * 20, "r": np.arange(100.0) % 7}
    assert get_input_names(prepare_training(log, reward="r", gamma=0.5, ends="cut").schema) == [
        "mode"
    ]


def test_prepare_training_keeps_rare_flag_beside_periodic_signal():
    rows, rng = np.arange(6000), np.random.default_rng(0)
    log = {"x": np.sin(rows / 7) + rng.normal(0, 0.01, 6000), "alarm": rng.random(6000) < 0.002}
    assert get_input_names(prepare_training(log, signal="x", gamma=0.5).schema) == ["x", "alarm"]
