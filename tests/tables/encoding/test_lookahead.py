"""Columns that are known ahead."""

import numpy as np
import pandas as pd
import pytest

import valuecast as vc
from tests.errors import raises_code
from valuecast.errors import DataError, SettingError
from valuecast.tables.fit import prepare_training

SIGNAL = {"signal": "y", "time": "t", "horizon": 3, "known_ahead": "plan"}
FLEET = {"episode": "unit", "time": "t", "terminated": "done", "known_ahead": "plan"}
LINEAR = {"features": "linear"}


def simulate_heater(row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    plan = pd.Series(rng.choice([40.0, 60, 80, 100], row_count // 6).repeat(6))
    y, x = plan.ewm(alpha=0.5).mean() + rng.normal(0, 0.5, row_count), rng.normal(size=row_count)
    return pd.DataFrame({"t": np.arange(row_count), "plan": plan, "y": y, "x": x})


def simulate_fleet(create_plan, unit_count=200, seed=0):
    """A unit fails with probability 0.05 per step, whatever its plan."""
    rng = np.random.default_rng(seed)
    lengths = rng.geometric(0.05, unit_count) + 1
    t, life = np.concatenate([np.arange(n) for n in lengths]), np.repeat(lengths, lengths)
    unit, plan = np.repeat(np.arange(unit_count), lengths), create_plan(rng, t)
    columns = {"plan": plan, "x": rng.normal(size=len(t)), "done": t == life - 1}
    return pd.DataFrame({"unit": unit, "t": t, **columns})


def create_mixed_log(spacing):
    """Three units, with gaps, a missing plan value, and labels that are mostly empty."""
    rng, log = np.random.default_rng(1), simulate_heater(240)
    steps = rng.exponential(size=240) if spacing == "irregular" else rng.choice([1] * 9 + [4], 240)
    log = log.assign(t=steps.cumsum(), unit=np.arange(240) // 80, done=np.arange(240) % 80 == 79)
    log.loc[[0, 50, 51], "plan"] = np.nan
    return log.assign(day=rng.choice([None, "fair", "strike"], 240, p=[0.8, 0.1, 0.1]))


def encode_lookahead(log, **options):
    data = prepare_training(log, **options)
    names = [column.name for column in data.schema.inputs.columns]
    states = data.sample.timeline.drop_silent_rows(data.sample.inputs.data.states)
    return pd.DataFrame(states, columns=names)


@pytest.fixture(scope="module")
def heater_model():
    return vc.fit_table(simulate_heater(), **SIGNAL)


def test_plan_removes_most_of_holdout_error(heater_model):
    assert heater_model.verdict.scores[0].rmse < 4
    assert heater_model.evaluate(simulate_heater(seed=1)).scores[0].rmse < 4


def test_saved_model_predicts_same_values(heater_model, tmp_path):
    heater_model.save(tmp_path / "model.vcast")
    log = simulate_heater(60, seed=1)
    assert (vc.load(tmp_path / "model.vcast").predict(log) == heater_model.predict(log)).all()


def test_report_names_lookahead_columns(heater_model, tmp_path):
    heater_model.report(tmp_path / "page.html")
    assert "plan.next_3" in (tmp_path / "page.html").read_text("utf-8")


def test_mean_on_regular_log_holds_value_through_gaps():
    log = create_mixed_log("regular").dropna(subset="plan")
    means = encode_lookahead(log, **SIGNAL | {"horizon": 4}, spacing="regular")["plan.next_4"]
    grid = log.set_index("t")["plan"].reindex(range(log["t"].max() + 1)).ffill().to_numpy()
    expected = [grid[t + 1 : t + 101] @ 0.75 ** np.arange(100) / 4 for t in log["t"][:100]]
    np.testing.assert_allclose(means[:100], expected)


def test_mean_on_irregular_log_integrates_over_time():
    log = create_mixed_log("irregular").dropna(subset="plan")
    options = SIGNAL | {"spacing": "irregular"}
    step = prepare_training(log, **options).schema.time_base.step
    times, plan = log["t"].to_numpy() / step, log["plan"].to_numpy()
    expected = [-np.diff(np.exp((times[k] - times[k:]) / 3)) @ plan[k:-1] for k in range(100)]
    np.testing.assert_allclose(encode_lookahead(log, **options)["plan.next_3"][:100], expected)


def test_empty_label_does_not_repeat_earlier_label():
    log = create_mixed_log("regular").assign(t=np.arange(240))
    states, expected = (
        encode_lookahead(log, **SIGNAL | {"known_ahead": "day"}),
        log["day"] == "fair",
    )
    np.testing.assert_allclose(states["day.fair.now"], expected, atol=1e-12)
    np.testing.assert_allclose(states["day.fair.next"][:-1], expected[1:])


@pytest.mark.parametrize("seed", range(3))
def test_value_ignores_later_rows_of_other_columns(heater_model, seed):
    rng, log = np.random.default_rng(seed), simulate_heater(120, seed + 1)
    stop, changed = rng.integers(1, 110), log.copy()
    changed.loc[stop:, ["x", "y"]] = rng.permutation(log.loc[stop:, ["x", "y"]])
    values = heater_model.predict(log)
    np.testing.assert_allclose(heater_model.predict(changed)[:stop], values[:stop], rtol=1e-12)
    changed.loc[stop:, "plan"] += 10
    assert heater_model.predict(changed)[stop - 1] > values[stop - 1] + 10


def test_rows_with_only_plan_give_no_warning(heater_model, caplog):
    log = simulate_heater(120, seed=1)
    expected = heater_model.predict(log)
    log.loc[100:, ["x", "y"]] = np.nan
    caplog.clear()
    np.testing.assert_allclose(heater_model.predict(log)[:100], expected[:100])
    assert not caplog.records
    as_of = heater_model.predict(log, as_of=99)
    np.testing.assert_allclose(as_of, expected[99:100])


@pytest.mark.parametrize("target", [{"reward": "y"}, {"time_to_end": True}])
def test_rows_with_only_plan_are_not_learned(target, caplog):
    log = create_mixed_log("regular").assign(t=np.arange(240)).fillna({"plan": 40})
    options = FLEET | {"known_ahead": "plan,day", "learner": "td", **LINEAR}
    model = vc.fit_table(log, **target, **options, horizon=5)
    planned = log[:70].copy()
    planned.loc[1:, ["x", "y"]] = np.nan
    caplog.clear()
    _, learned = model.learn_on(planned)
    assert not caplog.records
    np.testing.assert_allclose(learned.predict(log), model.predict(log))


def test_row_without_later_plan_matches_model_without_plan(heater_model):
    log = simulate_heater(120, seed=1)
    plain = vc.fit_table(simulate_heater(), **SIGNAL | {"known_ahead": None}, **LINEAR)
    last_values = [heater_model.predict(log[:stop])[-1] for stop in range(111, 121, 3)]
    np.testing.assert_allclose(last_values, plain.predict(log)[110::3], rtol=0.1)


@pytest.mark.parametrize(
    "create_plan",
    [
        lambda rng, t: rng.integers(2, size=len(t)),
        lambda rng, t: rng.normal(size=len(t)),
        lambda rng, t: 100 + 2 * t,
    ],
    ids=["binary", "normal", "counter"],
)
def test_training_plan_does_not_reveal_termination(create_plan):
    log = simulate_fleet(create_plan, unit_count=1000)
    states = encode_lookahead(log, time_to_end=True, horizon=8, **FLEET)
    for name in "plan.next", "plan.next_8":
        changes = (states[name] - states["plan"]).to_numpy()
        for statistic in np.mean, np.std:
            final, other = statistic(changes[log["done"]]), statistic(changes[~log["done"]])
            assert abs(final - other) <= 0.2 * changes.std() + 1e-6


def test_training_plan_keeps_its_cycle_after_termination():
    log = simulate_fleet(lambda rng, t: 1.0 * (t % 7 > 4))
    states = encode_lookahead(log, time_to_end=True, horizon=8, **FLEET)
    assert np.isclose(states["plan.next"], (log["t"] + 1) % 7 > 4)[log["done"]].mean() > 0.95


def test_leak_detection_keeps_column_that_is_known_ahead():
    log = simulate_heater(300)
    log["forecast"] = log["y"].shift(-1).ffill()
    options = SIGNAL | {"known_ahead": None}
    assert "forecast" in prepare_training(log, **options).schema.inputs.left_out
    assert "forecast.next" in encode_lookahead(log, **SIGNAL | {"known_ahead": "forecast"})


@pytest.mark.parametrize("name", ["y", "t", "x"])
def test_column_that_is_no_input_is_refused(name):
    with raises_code(SettingError, "known_ahead.not_an_input"):
        prepare_training(simulate_heater(60), **SIGNAL | {"known_ahead": name}, ignore="x")


@pytest.mark.parametrize("horizon", [3, 300])
def test_large_log_predicts_as_in_memory(horizon, small_chunks, tmp_path):
    model = vc.fit_table(simulate_heater(), **SIGNAL | {"horizon": horizon}, **LINEAR)
    simulate_heater(1500, seed=1).to_csv(path := tmp_path / "log.csv", index=False)
    expected = model.predict(path)
    with small_chunks():
        np.testing.assert_allclose(model.predict(path), expected, rtol=1e-9)


def test_large_log_is_fitted_with_plan(small_chunks, tmp_path):
    simulate_heater(1500).to_csv(path := tmp_path / "log.csv", index=False)
    with small_chunks():
        model = vc.fit_table(path, **SIGNAL, **LINEAR)
    assert model.evaluate(simulate_heater(seed=1)).scores[0].rmse < 4


@pytest.mark.parametrize(
    ("spacing", "target"),
    [
        ("regular", {"signal": "y"}),
        ("irregular", {"signal": "y"}),
        ("regular", {"time_to_end": True, **LINEAR}),
        ("irregular", {"reward": "y", **LINEAR}),
    ],
)
def test_stream_with_plan_equals_batch(spacing, target):
    log, options = create_mixed_log(spacing), FLEET | {"known_ahead": "plan,day"}
    model = vc.fit_table(log, **target, **options, horizon="2,5", spacing=spacing)
    rows = log[60:100].to_dict("records")
    for keep_learning in False, True:
        stream = model.stream(keep_learning)
        values = [stream.push(row, plan=rows) for row in rows]
        expected = model.predict(log[60:100], keep_learning=keep_learning)
        np.testing.assert_allclose(values, expected, rtol=1e-6)


def test_saved_stream_continues_with_plan_as_table(heater_model, tmp_path):
    log, stream = simulate_heater(12, seed=1), heater_model.stream(keep_learning=True)
    first, second = log[:2].to_dict("records")
    stream.push(first, plan=log[["t", "plan"]])
    stream.save(tmp_path / "stream.vcast")
    value = vc.load_stream(tmp_path / "stream.vcast").push(second, plan=log[["t", "plan"]])
    assert value == pytest.approx(heater_model.predict(log, keep_learning=True)[1])


def test_stream_refuses_missing_or_unordered_plan(heater_model):
    row, *later_rows = simulate_heater(6).to_dict("records")
    with raises_code(DataError, "stream.plan_missing"):
        heater_model.stream().push(row)
    with raises_code(DataError, "stream.plan_unordered"):
        heater_model.stream().push(row, plan=later_rows[::-1])
