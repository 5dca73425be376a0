from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import PUMP, engines, pumps, write
from valuecast.features import Tiles
from valuecast.learners import LSTD, TD

STEPS = pl.DataFrame({"s": [*"abcd"], "x": [1.0, 2.0, 4.0, 8.0]})
EXACT = {"state": "s", "features": "linear", "learner": "lstd"}


@pytest.fixture(scope="module")
def model():
    return vc.fit_table(pumps(), **PUMP)


def test_return_starts_at_current_reward():
    model = vc.fit_table(STEPS, reward="x", ends="terminal", gamma=0.5, **EXACT)
    np.testing.assert_allclose(model.predict(STEPS.drop("x")), [4, 6, 8, 8])
    assert model.evaluate(STEPS).rmse == pytest.approx(0, abs=1e-9)


def test_signal_return_starts_at_next_row():
    cycle = pl.concat([STEPS] * 5)
    model = vc.fit_table(cycle, signal="x", ignore="x", gamma=0.5, **EXACT)
    sums = [np.roll(STEPS["x"], -1 - t) @ 0.5 ** np.arange(4) / (1 - 0.5**4) for t in range(4)]
    table = model.predict_table(STEPS.drop("x"))
    np.testing.assert_allclose(table["value"], sums)
    np.testing.assert_allclose(table["average"], 0.5 * table["value"])


@pytest.mark.parametrize(("gamma", "values"), [(None, [3, 2, 1, 0]), (0.5, [1.75, 1.5, 1, 0])])
def test_time_to_end_counts_later_rows(gamma, values):
    model = vc.fit_table(STEPS, time_to_end=True, ends="terminal", gamma=gamma, **EXACT)
    np.testing.assert_allclose(model.predict(STEPS), values, atol=1e-9)


def test_truncation_bootstraps_return():
    log = {"s": ["a"] * 20, "r": [1] * 20, "over": [0] * 20, "limit": [0, 0, 0, 1] * 5}
    model = vc.fit_table(log, reward="r", terminated="over", truncated="limit", gamma=0.9, **EXACT)
    np.testing.assert_allclose(model.predict({"s": ["a"]}), 10)


def test_default_model_learns_remaining_life():
    log, remaining_life = engines(seed=1)
    model = vc.fit_table(engines()[0], time_to_end=True, episode="unit", ends="terminal")
    verdict = model.evaluate(log)
    assert verdict.rmse == pytest.approx(
        np.sqrt(np.mean((model.predict(log) - remaining_life) ** 2))
    )
    assert verdict.rmse < 0.2 * verdict.spread
    assert "ends='cut'" in verdict.notices[0]
    with raises_code(vc.DataError, "score.no_rows"):
        model.evaluate(log, ends="cut")


@pytest.mark.parametrize("horizon", [5, "5", "5h", "300m", timedelta(hours=5)])
def test_horizon_accepts_rows_or_duration(horizon):
    assert vc.fit_table(pumps(), **PUMP | {"horizon": horizon}).gamma == pytest.approx(0.8)


def test_predict_does_not_use_later_rows(tmp_path):
    log = pumps().filter(~pl.int_range(pl.len()).is_between(20, 40))
    log = log.with_columns(pl.col("count") / 1000, flow=pl.col("flow").shift(2))
    text = log.write_csv(separator=";", decimal_comma=True, datetime_format="%m/%d/%Y %H:%M")
    model = vc.fit_table(write(tmp_path, text), **PUMP)
    values, lines = model.predict(tmp_path / "log.csv"), text.splitlines(keepends=True)
    for row_count in (1, 2, 3, 21, 22, 50, 100):
        prefix_path = write(tmp_path, "".join(lines[: row_count + 1]))
        np.testing.assert_allclose(model.predict(prefix_path), values[:row_count], rtol=1e-12)


def test_missing_input_is_forward_filled_or_imputed_with_median(model):
    def predict_with_aux(*aux):
        rows = pumps()[57:62].with_columns(aux=pl.Series(aux, dtype=pl.Float64))
        return model.predict(rows)

    median = pumps()["aux"].median()
    expected = predict_with_aux(median, 0.3, 0.3, median, 0.9)
    np.testing.assert_array_equal(predict_with_aux(None, 0.3, None, None, 0.9), expected)


def test_missing_signal_is_excluded_from_fit_and_score():
    x = np.tile([1.0, 3.0], 100)
    incomplete = {"s": ["a", "b"] * 100, "x": np.where(np.arange(200) // 50 == 1, np.nan, x)}
    model = vc.fit_table(incomplete, signal="x", ignore="x", gamma=0.1, **EXACT)
    np.testing.assert_allclose(model.predict(incomplete)[:2], np.array([3.1, 1.3]) / 0.99)
    verdict = model.evaluate(incomplete)
    assert 145 <= verdict.n_scored <= 148
    assert verdict.n_scored + verdict.scores[0].n_missing + verdict.scores[0].n_cut_off == 200
    assert verdict.rmse < 0.03


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_predict_is_invariant_to_input_scale(unit, model):
    log = pumps().with_columns(pl.col("Größe") * unit)
    values = vc.fit_table(log, **PUMP).predict(log)
    np.testing.assert_allclose(values, model.predict(pumps()), rtol=0.01)


def test_fit_table_locates_missing_reward():
    with raises_code(vc.DataError, "reward.missing", column="r") as raised:
        vc.fit_table({"s": [1, 5, 3], "r": [1, None, 2]}, reward="r", ends="cut", gamma=0.9)
    assert "row 2, column" in str(raised.value)


def test_loaded_model_equals_saved_model(model, tmp_path):
    model.save(tmp_path / "m.vcast")
    loaded = vc.load(tmp_path / "m.vcast")
    np.testing.assert_array_equal(loaded.predict(pumps(seed=1)), model.predict(pumps(seed=1)))
    assert (loaded.structure, loaded.clock, loaded.inputs, loaded.verdict) == (
        (model.structure, model.clock, model.inputs, model.verdict)
    )


def test_explicit_features_and_learner_match_linear_value():
    log, remaining_life = engines()
    tiles, states = Tiles([0, -3], [1, 3], 4, 4), log["wear", "noise"].to_numpy()
    options = {"time_to_end": True, "episode": "unit", "ends": "terminal", "state": "wear,noise"}
    model = vc.fit_table(log, features=tiles, learner=TD(0.05), passes=2, **options)
    reference = vc.LinearValue(tiles, TD(0.05), gamma=1)
    reference.fit(vc.Trajectories(states, remaining_life > 0, remaining_life == 0), passes=2)
    np.testing.assert_allclose(model.predict(log), reference.predict(states))


def test_load_takes_custom_features_again(tmp_path):
    def compute_features(states):
        return np.column_stack([states[:, 0], np.ones(len(states))])

    model = vc.fit_table(pumps(), features=compute_features, learner=LSTD(), **PUMP)
    model.save(tmp_path / "m.vcast")
    loaded = vc.load(tmp_path / "m.vcast", features=compute_features)
    np.testing.assert_allclose(loaded.predict(pumps()), model.predict(pumps()))


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({}, "target.not_unique"),
        ({"signal": "flow", "reward": "aux"}, "target.not_unique"),
        ({"signal": "flow"}, "discount.missing"),
        ({"signal": "flow", "gamma": 1}, "gamma.undiscounted_signal"),
        ({"signal": "flow", "gamma": 1.5}, "gamma.invalid"),
        ({"signal": "flow", "gamma": 0.5, "horizon": 2}, "discount.conflict"),
        ({"signal": "flow", "horizon": "soon"}, "horizon.invalid"),
        ({"signal": "flow", "horizon": "10h"}, "horizon.needs_time"),
        ({"signal": "flow", "horizon": "10m", "time": "time"}, "horizon.below_step"),
        ({"signal": "flow", "gamma": 0.5, "ends": "terminal"}, "ends.terminal_signal"),
        ({"signal": "flow", "gamma": 0.5, "episode": "time"}, "data.no_transitions"),
        ({"reward": "flow", "gamma": 0.5}, "ends.missing"),
        ({"time_to_end": True, "ends": "maybe"}, "ends.invalid"),
    ],
)
def test_fit_table_rejects_invalid_target_options(options, code):
    with raises_code(ValueError, code):
        vc.fit_table(pumps(), **options)


def test_fit_table_rejects_infinite_return():
    with raises_code(vc.DataError, "return.unbounded"):
        vc.fit_table(pumps(), time_to_end=True, ends="cut", episode="unit")
