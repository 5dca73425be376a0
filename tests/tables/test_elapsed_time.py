"""Values in elapsed time: their right answers, and what must not change them."""

import pickle
from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.errors import raises_code
from tests.tables.timed_logs import (
    FLEET,
    HEATER,
    PLANT,
    PURCHASES,
    VISITS,
    drop_rows,
    simulate_fleet,
    simulate_heater,
    simulate_plant,
    simulate_purchases,
    simulate_visits,
)
from valuecast.returns import compute_realised_returns
from valuecast.tables.fit import prepare_training


def add_outages(simulate):
    return lambda seed=0: (log := simulate(seed)).filter(~drop_rows(log, seed))


CASES = {
    "plant": (add_outages(simulate_plant), PLANT),
    "fleet": (add_outages(simulate_fleet), FLEET),
    "purchases": (simulate_purchases, PURCHASES),
    "visits": (simulate_visits, VISITS),
    "heater": (simulate_heater, HEATER),
}
every_case = pytest.mark.parametrize("case", CASES)
INDEX = pl.int_range(pl.len()).over("unit")


@cache
def fit_case(case):
    simulate, options = CASES[case]
    return vc.fit_table(simulate(), **options)


def simulate_test_log(case):
    log = CASES[case][0](1).sort("time", maintain_order=True)
    return log.head(400)


def compute_returns(log, **options):
    (training_set,) = prepare_training(log, **options).training_sets
    sample, gamma = training_set.sample, training_set.target.learner_gamma
    returns = compute_realised_returns(sample.data, gamma).reward_sum
    return returns if sample.silent_mask is None else returns[~sample.silent_mask]


def test_prepare_training_matches_reference_returns_on_irregular_log():
    rng = np.random.default_rng(0)
    times, x = np.cumsum(rng.exponential(3, 50)), rng.normal(size=50)
    log, step = {"t": times, "x": x, "y": rng.normal(size=50)}, np.median(np.diff(times))
    weights = np.triu(np.exp((times[:, None] - times) / (8 * step)))
    options = {"time": "t", "horizon": 8}
    assert_allclose(compute_returns(log, reward="x", ends="terminal", **options), weights @ x)
    integrals = np.triu(-8 * np.diff(weights)) @ x[:-1]
    assert_allclose(compute_returns(log, signal="x", **options), integrals, atol=1e-7)
    remaining = compute_returns(log, time="t", time_to_end=True, ends="terminal")
    assert_allclose(remaining * step, times[-1] - times, atol=1e-7)
    by_rows = np.triu(0.5 ** (np.arange(50) - np.arange(50)[:, None])) @ x
    assert_allclose(compute_returns(log, reward="x", ends="terminal", time="t", gamma=0.5), by_rows)


@pytest.mark.parametrize(
    ("case", "simulate", "readings"),
    [("plant", simulate_plant, ["load", "heat"]), ("fleet", simulate_fleet, ["wear"])],
)
def test_dropping_rows_equals_blanking_their_readings(case, simulate, readings):
    log = simulate(1)
    is_dropped = drop_rows(log, 1)
    blanked = log.with_columns(pl.when(~is_dropped).then(pl.col(readings)))
    dropped, is_kept, model = log.filter(~is_dropped), ~is_dropped.to_numpy(), fit_case(case)
    assert_allclose(model.predict(dropped), model.predict(blanked)[is_kept], rtol=1e-9)
    options = CASES[case][1]
    assert_allclose(
        compute_returns(dropped, **options), compute_returns(blanked, **options)[is_kept]
    )


def test_prepare_training_invents_no_reward_for_gap():
    log = {"t": np.r_[0:20, 23:40, 100:120], "x": np.arange(57.0) % 5, "r": np.ones(57)}
    (training_set,) = prepare_training(
        log, reward="r", time="t", gamma=0.9, ends="cut"
    ).training_sets
    sample = training_set.sample
    assert np.flatnonzero(sample.imputed_reward_mask).tolist() == [19, 36]
    assert np.flatnonzero(sample.compute_training_ends()).tolist() == [36, 56]
    assert sample.data.rewards[19] == pytest.approx(1 + 0.9 + 0.9**2 + 0.9**3)


@every_case
@pytest.mark.parametrize("keep_learning", [False, True])
def test_stream_equals_batch_across_save(case, keep_learning):
    model, log = fit_case(case), simulate_test_log(case)
    log = log.filter(pl.col("unit") < 8) if case == "visits" else log
    stream, rows = model.stream(keep_learning), log.to_dicts()
    values = [*map(stream.push, rows[:50])]
    values += map(pickle.loads(pickle.dumps(stream)).push, rows[50:])
    assert_allclose(values, model.predict(log, keep_learning=keep_learning), rtol=1e-7, atol=1e-7)


@every_case
@pytest.mark.parametrize("keep_learning", [False, True])
def test_predict_does_not_depend_on_later_rows(case, keep_learning):
    model, log = fit_case(case), simulate_test_log(case)
    if case == "visits":  # A stop that is still to come is not in the earlier log.
        log = log.with_columns(
            died=False, stop=pl.col("time").shift(-1).over("unit").fill_null(pl.col("stop"))
        )
    whole, part = (model.predict(rows, keep_learning=keep_learning) for rows in (log, log[:250]))
    assert_allclose(part, whole[:250], rtol=1e-9)


@pytest.mark.slow
@every_case
def test_predict_and_evaluate_in_chunks_equal_in_memory(case, small_chunks):
    model, log = fit_case(case), CASES[case][0](1)
    as_of = log["time"].median()
    values, latest, verdict = (
        model.predict(log),
        model.predict(log, as_of=as_of),
        model.evaluate(log),
    )
    with small_chunks(50):
        assert_allclose(model.predict(log), values, rtol=1e-9)
        assert_allclose(np.sort(model.predict(log, as_of=as_of)), np.sort(latest), rtol=1e-9)
        chunked = model.evaluate(log)
    assert (chunked.n_scored, chunked.rmse) == (verdict.n_scored, pytest.approx(verdict.rmse))


@pytest.mark.parametrize("case", ["fleet", "purchases"])
def test_fit_table_is_invariant_to_shift_and_unit_of_time(case):
    simulate, options = CASES[case]
    log = simulate().filter(pl.col("unit") < 10).with_columns(pl.col("time").dt.epoch("d") - 19_000)
    options = options | {"horizon": 5} if case == "purchases" else options
    logs = log, log.with_columns(time=pl.col("time") * 0.3 - 77.7)
    before, after = (vc.fit_table(rows, **options).predict(rows) for rows in logs)
    assert_allclose(after, before, rtol=1e-6)


def test_fit_table_is_invariant_to_shift_of_dates_by_whole_weeks():
    days = np.arange(800)
    heat = np.sin(days * 2 * np.pi / 365) + np.random.default_rng(0).normal(0, 0.1, 800)
    logs = ({"time": (days + shift).astype("M8[D]"), "heat": heat} for shift in (18_000, 18_091))
    before, after = (
        vc.fit_table(log, signal="heat", time="time", horizon=5).predict(log) for log in logs
    )
    assert_allclose(after, before, atol=1e-6)


def test_predict_keeps_age_through_outage():
    log, model = simulate_fleet(1), fit_case("fleet")
    log = log.with_columns(age=INDEX, expected=model.predict(log)).filter(~INDEX.is_between(15, 29))
    after = log.with_columns(value=model.predict(log)).filter(age=30)
    assert after["value"].mean() == pytest.approx(after["expected"].mean(), abs=2)


@pytest.mark.parametrize("options", [{"time": "cycle", "ignore": "time"}, {"age": "cycle"}])
def test_predict_knows_age_of_unit_first_seen_in_mid_life(options):
    log, later = (simulate_fleet(seed).with_columns(cycle=INDEX + 1) for seed in (0, 1))
    model, tail = vc.fit_table(log, **FLEET | options), later.filter(pl.col("cycle") > 30)
    values = model.predict(tail)
    assert values[tail["cycle"] == 31].mean() == pytest.approx(39, abs=5)
    assert_allclose([*map(model.stream().push, tail[:60].to_dicts())], values[:60])


def test_predict_table_gives_end_time_by_elapsed_time_not_visits():
    model, log = fit_case("visits"), simulate_visits(1)
    first = model.predict_table(log).group_by("unit").first()
    days = (first["end_time"] - first["time"].dt.date()).dt.total_days()
    assert days.filter(first["unit"] % 2 == 1).mean() == pytest.approx(100, rel=0.1)
    assert days.filter(first["unit"] % 2 == 0).mean() == pytest.approx(300, rel=0.1)
    assert [column.name for column in model.inputs.columns] == ["marker"]
    assert_allclose(model.predict(log.select("unit", "time", "marker")), model.predict(log))
    assert "in days" in str(model.verdict)


def test_living_patient_needs_no_stop():
    model, log = fit_case("visits"), simulate_visits(1).filter(pl.col("unit") < 6)
    log = log.with_columns(stop=pl.when("died").then("stop"))
    assert_allclose([*map(model.stream().push, log.to_dicts())], model.predict(log))
    table = model.predict_table(log, as_of=date(2030, 1, 1)).filter(unit=1)
    assert table["end_time"][0] == log.filter(unit=1)["stop"][0].date()


def test_fit_table_rejects_episodes_of_one_row_without_stop():
    log = simulate_visits().group_by("unit").first().drop("stop", "status")
    with raises_code(vc.DataError, "episode.no_duration"):
        vc.fit_table(log, **VISITS | {"stop": None})


def test_fit_table_reads_start_and_stop_rows_as_follow_up_times():
    stop = pl.col("time").shift(-1).over("unit")
    log = simulate_visits().with_columns(
        died=pl.col("died") & stop.is_null(), stop=stop.fill_null(pl.col("stop"))
    )
    assert_allclose(
        compute_returns(log.drop("status"), **VISITS), compute_returns(simulate_visits(), **VISITS)
    )
    with raises_code(vc.DataError, "stop.before_time"):
        vc.fit_table(log.with_columns(stop=pl.col("time").min()), **VISITS)


@pytest.mark.parametrize("method", [{}, {"learner": "lstd"}])
def test_fit_table_discounts_purchases_by_elapsed_time(method):
    log = simulate_purchases()
    model = vc.fit_table(log, **PURCHASES, **method) if method else fit_case("purchases")
    means = [model.predict(log)[log["plan"] == plan].mean() for plan in "ab"]
    assert_allclose(means, [10 + 10 * 29.5 / 5, 10 + 10 * 29.5 / 20], rtol=0.06)
    assert model.verdict.rmse < model.verdict.scores[0].rivals["mean"]


def test_predict_as_of_tells_lapsed_customers_from_times_alone(tmp_path):
    log = simulate_purchases(lapse_probability=0.05, unit_count=200).drop("plan")
    vc.fit_table(log, **PURCHASES).save(tmp_path / "model.vcast")
    model, as_of = vc.load(tmp_path / "model.vcast"), datetime(2024, 10, 1, 12)
    table, past = model.predict_table(log, as_of=as_of), log.filter(pl.col("time") <= as_of)
    assert table.equals(model.predict_table(past, as_of=as_of))
    table = table.join(past.group_by("unit").agg(silence=as_of - pl.col("time").max()), "unit")
    assert len(table) == past["unit"].n_unique()
    assert table.filter(pl.col("silence") > timedelta(120))["value"].mean() < 2
    assert table.filter(pl.col("silence") < timedelta(5))["value"].mean() > 10


def test_predict_as_of_values_big_spenders_by_past_amounts():
    log = (
        simulate_purchases().drop("plan").with_columns(amount=10.0 + 90 * (pl.col("unit") % 4 > 1))
    )
    model = vc.fit_table(log, **PURCHASES)
    table = model.predict_table(log, as_of="2025-01-01T12:00")
    small, big = (table.filter(pl.col("unit") % 4 == k)["value"].mean() for k in (0, 2))
    assert (small, big) == pytest.approx((60, 600), rel=0.3)
    rows = log.filter(pl.col("unit") < 4)
    assert_allclose([*map(model.stream().push, rows.to_dicts())], model.predict(rows))
    first = INDEX == 0
    assert_allclose(
        model.predict(rows.filter(first).drop("amount")), model.predict(rows.filter(first))
    )


def test_predict_as_of_reads_time_without_zone_as_local():
    times = pl.col("time").dt.offset_by("86d").dt.replace_time_zone("UTC")
    log = simulate_plant().with_columns(times.dt.convert_time_zone("Europe/Berlin"))
    model = vc.fit_table(log, **PLANT, features="linear")
    for row in (5, 200):
        as_of = log["time"][row].replace(tzinfo=None)
        assert model.predict(log, as_of=as_of)[0] == pytest.approx(model.predict(log)[row])


def test_predict_as_of_takes_duration_for_elapsed_times():
    log = simulate_plant().with_columns(pl.col("time") - pl.col("time").min())
    model = vc.fit_table(log, **PLANT, features="linear")
    for as_of in ("50h", timedelta(hours=50)):
        assert model.predict(log, as_of=as_of)[0] == pytest.approx(model.predict(log)[50])


def test_prepare_training_counts_outage_of_scheduled_log():
    days = np.busday_offset("2024-01-01", np.r_[0:100, 160:200]).astype("M8[us]")
    log = {"time": days, "x": np.arange(140.0) % 7}
    remaining = compute_returns(log, time="time", time_to_end=True, ends="terminal", state="x")
    assert remaining[0] == pytest.approx(199, abs=2)


def test_predict_as_of_equals_blank_row_of_regular_log():
    model, log = fit_case("fleet"), simulate_fleet(1).filter(unit=0)[:40]
    blanked = log.with_columns(wear=pl.when(INDEX < 30).then("wear"))
    for row in (29, 39):
        value = model.predict(log[:30], as_of=log["time"][row])
        assert_allclose(value, model.predict(blanked)[row])
    ended = model.predict_table(simulate_fleet(1), as_of=date(2030, 1, 1))
    assert ended["value"].to_list() == [0] * 16


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"as_of": "soon"}, "as_of.invalid"),
        ({"as_of": 17}, "as_of.invalid"),
        ({"as_of": "2024-03-01", "keep_learning": True}, "as_of.with_learning"),
    ],
)
def test_predict_rejects_invalid_as_of(options, code):
    with raises_code(vc.SettingError, code):
        fit_case("purchases").predict(simulate_purchases(), **options)


def test_predict_table_gives_time_weighted_average_of_report_on_change():
    log = simulate_heater(1)
    averages = fit_case("heater").predict_table(log)["average"]
    assert averages.mean() == pytest.approx(2000 / 6, rel=0.03)
    assert 260 < averages.min() < averages.max() < 410


@pytest.mark.parametrize("case", ["plant", "heater"])
def test_ten_year_gap_adds_few_rows_and_keeps_average_in_range(case):
    (simulate, options), index = CASES[case], pl.int_range(pl.len())
    log = simulate().with_columns(pl.col("time") + pl.duration(days=(index > 400) * 3652))
    (training_set,) = prepare_training(log, **options).training_sets
    assert len(training_set.sample.filled) < 4 * len(log)
    averages, signal = fit_case(case).predict_table(log)["average"], log[options["signal"]]
    assert signal.min() - 1 < averages.min() < averages.max() < signal.max() + 1


def test_fit_table_skips_closed_time_of_scheduled_log():
    log = simulate_plant().filter(unit="a")
    days = np.busday_offset("2024-01-01", np.arange(240) // 8).astype("M8[us]")
    scheduled = log.with_columns(time=days + (9 + np.arange(240) % 8).astype("m8[h]"))
    assert_allclose(compute_returns(scheduled, **PLANT), compute_returns(log, **PLANT))


@pytest.mark.slow
def test_keep_learning_learns_from_silence_of_lapsed_customers():
    """Learning only from the purchases that came would miss that most customers have left."""
    log = simulate_purchases(1, lapse_probability=0.25, unit_count=200)
    model = fit_case("purchases")
    _, learned = model.learn_on(log)
    assert learned.predict(log).mean() < 0.9 * model.predict(log).mean()
