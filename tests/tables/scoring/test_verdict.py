import json

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import PUMP, engines, hours, pumps

LOAD = {"signal": "load", "time": "time", "gamma": 0.5}
LIFE = {"time_to_end": True, "episode": "unit", "time": "cycle"}
FLEET_LENGTHS = tuple(np.random.default_rng(0).integers(30, 60, 16))


def create_plant_log(row_count=800, seed=0):
    """The load is linear in the absolute value of the previous row's valve position."""
    rng = np.random.default_rng(seed)
    valve = rng.normal(size=row_count)
    load = 20 + 5 * abs(np.roll(valve, 1)) + rng.normal(0, 0.1, row_count)
    return pl.DataFrame({"time": hours(row_count), "valve": valve, "load": load})


def compute_rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture(scope="module")
def model():
    return vc.fit_table(create_plant_log(), **LOAD)


@pytest.mark.parametrize("estimator_options", [{}, {"features": "tiles(valve)"}])
def test_holdout_score_matches_fit_on_earlier_rows(estimator_options):
    log, load = create_plant_log(), create_plant_log()["load"].to_numpy()
    (score,) = vc.fit_table(log, **LOAD, **estimator_options).verdict.scores
    values = vc.fit_table(log[:600], **LOAD, **estimator_options).predict(log)
    returns = np.full(800, values[-1])
    for t in reversed(range(799)):
        returns[t] = load[t + 1] + 0.5 * returns[t + 1]
    rows = slice(600, 793)  # 0.5 ** 7 is the first power below 1%.
    assert (score.n_scored, score.n_cut_off, score.n_missing) == (193, 7, 0)
    assert score.rmse == pytest.approx(compute_rms((values - returns)[rows]))
    assert score.interval[0] < score.rmse < score.interval[1]
    assert score.rivals["persistence"] == pytest.approx(compute_rms((2 * load - returns)[rows]))
    assert score.rivals["mean"] == pytest.approx(
        compute_rms(returns[:590].mean() - returns[rows]), 0.01
    )
    assert score.conclusion == "The model beats the mean, persistence and ridge."


def test_holdout_rows_do_not_leak_sentinels_labels_or_medians():
    rng, t = np.random.default_rng(0), np.arange(800)
    log = create_plant_log().with_columns(
        valve=np.where(
            (t >= 600) & (t % 5 == 0), -200, 90 * abs(create_plant_log()["valve"].to_numpy())
        ),
        mode=pl.Series(np.where(t >= 600, "new", rng.choice(["a", "b", "b"], 800))),
        aux=np.where(t < 200, np.nan, rng.normal(size=800) + 5 * (t >= 600)),
    )
    options = LOAD | {"features": "linear"}
    model, early = vc.fit_table(log, **options), vc.fit_table(log[:600], **options)
    assert model.inputs.columns[0].codes == [-200]
    (trial,) = model.verdict.trials()
    np.testing.assert_allclose(
        trial.rows.predictions["model"], early.predict(log)[trial.rows.indices]
    )


@pytest.mark.parametrize("is_concatenated", [False, True])
def test_overlapping_files_do_not_leak_test_rows(is_concatenated):
    log = create_plant_log(1200).drop("time")
    files = [log[:1000], log[500:]]
    model = vc.fit_table(pl.concat(files) if is_concatenated else files, signal="load", gamma=0.5)
    (trial,) = model.verdict.trials()
    rows = np.append(np.arange(1000), np.arange(500, 1200))
    assert set(rows[trial.training_mask]) == set(range(775))
    assert "with 225 more where the log repeats them" in model.verdict.test


@pytest.mark.parametrize("row_count", [11, 300])
def test_fully_duplicated_log_still_fits(row_count):
    log = create_plant_log(row_count).drop("time")
    model = vc.fit_table([log] * (2 if row_count == 11 else 4), signal="load", gamma=0.5)
    assert row_count == 11 or "no row is left to fit on" in str(model.verdict)
    assert np.isfinite(model.predict(log)).all()


def test_episode_shared_by_two_files_is_held_out_of_both():
    log, _ = engines((90, 100, 110, 120) * 3)
    older = log.filter(pl.col("unit") >= 6, pl.col("cycle") <= 95)
    failed = pl.col("cycle") == 90 + 10 * (pl.col("unit") % 4)
    files = [frame.with_columns(failed=failed) for frame in (log, older)]
    (trial,) = vc.fit_table(files, terminated="failed", **LIFE | {"time": None}).verdict.trials()
    units = pl.concat(files)["unit"].to_numpy()
    assert trial.training_mask.any()
    assert not set(units[trial.training_mask]) & set(units[~trial.training_mask])


@pytest.mark.parametrize("load", [np.resize(np.arange(7.0), 3000), np.arange(3000) // 170 % 2])
def test_periodic_signal_is_not_detected_as_overlap(load):
    verdict = vc.fit_table({"load": load}, signal="load", gamma=0.5, features="linear").verdict
    assert verdict.test.startswith("The last 750 rows, held out")


def test_saved_model_is_fitted_on_all_rows(model):
    assert model.evaluate(create_plant_log()).share_fitted == 1
    assert not np.allclose(
        model.predict(create_plant_log()),
        vc.fit_table(create_plant_log()[:600], **LOAD).predict(create_plant_log()),
    )


def test_verdict_reports_loss_to_baseline():
    walk = {
        "load": np.random.default_rng(0).normal(size=800).cumsum(),
        "noise": create_plant_log()["valve"],
    }
    verdict = vc.fit_table(walk, signal="load", gamma=0.5, features="linear(noise)").verdict
    assert verdict.scores[0].beats_rivals is False
    assert "does not beat" in str(verdict)
    assert "in the signal's own units" in str(verdict)


def test_episode_holdout_reports_censoring_bias():
    log, remaining_life = engines(FLEET_LENGTHS)
    fleet = log.with_columns(failed=remaining_life == 0).filter(
        (pl.col("unit") % 2 == 0) | (remaining_life > 9)
    )
    verdict = vc.fit_table(fleet, terminated="failed", **LIFE).verdict
    (score,) = verdict.scores
    assert "4 whole episodes" in verdict.test
    assert score.n_scored == FLEET_LENGTHS[12] + FLEET_LENGTHS[14]
    assert score.n_cut_off == FLEET_LENGTHS[13] + FLEET_LENGTHS[15] - 20
    assert [*score.rivals] == ["mean", "ridge"]
    assert "biased toward episodes that end early" in score.cautions[0]
    assert "biased" not in str(vc.fit_table(log, ends="terminal", **LIFE).verdict)


def test_censored_fleet_skips_comparison_and_needs_three_terminations():
    def create_censored_log(failure_count):
        log, remaining_life = engines([20] * failure_count + [50] * 16)
        return log.with_columns(failed=remaining_life == 0).filter(pl.col("cycle") <= 25)

    (score,) = vc.fit_table(create_censored_log(3), terminated="failed", **LIFE).verdict.scores
    assert score.beats_rivals is None
    assert "No comparison is fair" in score.conclusion
    for learner in (None, "lstd"):
        with raises_code(
            vc.DataError, "episode.too_few_terminations", termination_count=2, episode_count=18
        ):
            vc.fit_table(create_censored_log(2), terminated="failed", learner=learner, **LIFE)
    assert vc.fit_table(create_censored_log(2), terminated="failed", horizon=5, **LIFE).gamma == 0.8


@pytest.mark.parametrize("row_count", [2, 3, 5, 40])
def test_unscorable_short_log_still_fits(row_count, tmp_path):
    model = vc.fit_table(create_plant_log()[:row_count], **LOAD | {"gamma": 0.9})
    assert model.verdict.rmse is None
    assert "Not scored" in str(model.verdict)
    assert json.loads(json.dumps(model.verdict.as_dict()))["n_scored"] == 0
    assert np.isfinite(model.predict(create_plant_log())).all()
    model.report(tmp_path / "page.html")
    assert "Not scored" in (tmp_path / "page.html").read_text()


def test_evaluate_warns_of_training_rows(model):
    assert "fitted on about 50%" in str(
        model.evaluate(pl.concat([create_plant_log(), shift_times(create_plant_log(seed=1))]))
    )
    assert "flatters" not in str(model.evaluate(create_plant_log(seed=1)))


def shift_times(log):
    return log.with_columns(pl.col("time") + pl.duration(hours=len(log)))


def test_fingerprint_ignores_recurring_states():
    def sample_states(seed):
        return {"s": np.random.default_rng(seed).integers(3, size=2000)}

    model = vc.fit_table(sample_states(0), signal="s", gamma=0.5, features="linear")
    assert model.evaluate(sample_states(0)).share_fitted == 1
    assert "flatters" not in str(model.evaluate(sample_states(1)))


def test_baselines_are_saved_and_not_refitted(model, tmp_path):
    model.save(tmp_path / "m.vcast")
    shifted = create_plant_log(seed=1).with_columns(pl.col("load") + 100)
    verdict = vc.load(tmp_path / "m.vcast").evaluate(shifted)
    assert verdict == model.evaluate(shifted)
    assert verdict.scores[0].rivals["mean"] == pytest.approx(200, rel=0.01)


def test_multiple_targets_match_separate_fits(tmp_path):
    options = PUMP | {"signal": ["flow", "aux"], "horizon": "2h,3"}
    vc.fit_table(pumps(), **options).save(tmp_path / "m.vcast")
    model, single_target = (
        vc.load(tmp_path / "m.vcast"),
        vc.fit_table(pumps(), **PUMP | {"signal": "aux", "horizon": 2}),
    )
    np.testing.assert_allclose(model.gamma, [1 / 2, 2 / 3] * 2)
    np.testing.assert_allclose(model.predict(pumps())[:, 2], single_target.predict(pumps()))
    assert model.verdict.rmse[2] == pytest.approx(single_target.verdict.rmse)
    assert model.evaluate(pumps()).rmse.shape == (4,)
    assert model.predict_table(pumps()).columns[2:5] == [
        "value_flow_2h",
        "average_flow_2h",
        "value_flow_3",
    ]


def test_signal_name_may_contain_comma():
    model = vc.fit_table(
        create_plant_log().rename({"load": "load, kW"}), **LOAD | {"signal": "load, kW"}
    )
    assert model.gamma == 0.5


def test_network_beats_ridge_and_survives_saving(tmp_path):
    model = vc.fit_table(create_plant_log(), network="16,16", learner="td(lam=0.5)", **LOAD)
    assert model.verdict.rmse < 0.7 * model.verdict.scores[0].rivals["ridge"]
    model.save(tmp_path / "m.vcast")
    np.testing.assert_array_equal(
        vc.load(tmp_path / "m.vcast").predict(create_plant_log()), model.predict(create_plant_log())
    )


def test_calendar_uses_local_time():
    """People start at 8 whatever the offset, which changes in the middle of this log."""
    times = pl.Series(hours(1000)).dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    log = create_plant_log(1000).with_columns(
        time=times, load=(times.dt.hour() == 8) + pl.col("valve") / 99
    )
    model = vc.fit_table(log, **LOAD)
    values = model.predict(log)
    assert (values[times.dt.hour() == 7][2:] > 0.8).all()
    as_text = log.with_columns(times.dt.strftime("%F %T%:z").alias("time"))
    np.testing.assert_array_equal(model.predict(as_text), values)
    in_utc = log.with_columns(pl.col("time").dt.convert_time_zone("UTC"))
    np.testing.assert_array_equal(model.predict(in_utc)[:400], values[:400])


def test_report_escapes_html(tmp_path):
    log = pumps(600).rename({"Größe": "<script>x"}).with_columns(pl.col("mode") + "<img src=x>")
    model, page = vc.fit_table(log, **PUMP), tmp_path / "page.html"
    model.report(page)
    assert model.verdict.scores[0].conclusion in page.read_text()
    assert "<script>x" not in page.read_text()
    assert "<img src=x>" not in page.read_text()


def test_loaded_model_report_requires_log_and_html_path(model, tmp_path):
    model.save(tmp_path / "m.vcast")
    loaded, page = vc.load(tmp_path / "m.vcast"), tmp_path / "page.html"
    with raises_code(vc.SettingError, "report.needs_log"):
        loaded.report(page)
    with raises_code(vc.SettingError, "report.invalid_path"):
        loaded.report(tmp_path / "log.csv")
    loaded.report(page, create_plant_log())
    assert "flatters" in page.read_text()
