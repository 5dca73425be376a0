import csv
import io
import pickle
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import PUMP, engines, hours, pumps

ESTIMATOR_OPTIONS = [{}, {"learner": "td"}, {"features": "linear"}]


def push_rows(model, rows, keep_learning=False):
    stream = model.stream(keep_learning)
    return np.array([stream.push(row) for row in rows])


def create_irregular_log():
    """Interleaved pumps, with a gap, missing values, a sentinel and an unseen label."""
    row = pl.int_range(pl.len())
    log = pumps(seed=1).with_columns(
        time=pl.Series(hours(60) * 3),
        flow=pl.when(row % 7 != 0).then("flow"),
        count=pl.when(row % 11 == 0).then(-9999).otherwise("count"),
        mode=pl.when(row % 13 == 0).then(pl.lit("purge")).when(row % 5 > 0).then("mode"),
    )
    return log.filter(~row.is_between(20, 35)).sort("time", maintain_order=True)


@pytest.fixture(scope="module")
def model():
    return vc.fit_table(pumps(), **PUMP)


@pytest.mark.parametrize("keep_learning", [False, True])
@pytest.mark.parametrize(
    "options", [*ESTIMATOR_OPTIONS, {"ignore": "flow"}, {"signal": "flow,aux"}]
)
def test_stream_matches_batch_prediction(options, keep_learning):
    model, log = vc.fit_table(pumps(), **PUMP | options), create_irregular_log()
    expected = model.predict(log, keep_learning=keep_learning)
    np.testing.assert_allclose(push_rows(model, log.to_dicts(), keep_learning), expected, rtol=1e-9)


def create_csv_reader(log, **write_options):
    return csv.DictReader(io.StringIO(log.write_csv(**write_options)))


@pytest.mark.parametrize(
    "rows",
    [
        lambda log: (row for _, row in log.to_pandas().iterrows()),
        lambda log: log.rename(str.upper).to_dicts(),
        lambda log: create_csv_reader(log, null_value="NA"),
        lambda log: create_csv_reader(log, datetime_format="%d %b %Y %H:%M", decimal_comma=True),
        lambda log: log.with_columns(pl.col("time").dt.epoch("ms")).to_dicts(),
    ],
)
def test_push_accepts_row_formats(rows, model):
    np.testing.assert_allclose(
        push_rows(model, rows(create_irregular_log()[:40])),
        model.predict(create_irregular_log()[:40]),
    )


@pytest.mark.parametrize("keep_learning", [False, True])
@pytest.mark.parametrize(
    "target_options", [{"time_to_end": True}, {"reward": "noise", "gamma": 0.9}]
)
def test_stream_ends_episodes_at_flags_and_restarts(target_options, keep_learning):
    log, remaining_life = engines()
    log = log.with_columns(
        obs=pl.concat_list("wear", pl.col("wear") ** 2), over=remaining_life == 0
    )
    log = log.with_columns(pl.col("over") & (pl.col("unit") != 2)).drop("unit", "wear")
    model = vc.fit_table(log, time="cycle", terminated="over", **target_options)
    expected = model.predict(log, keep_learning=keep_learning)
    np.testing.assert_allclose(push_rows(model, log.to_dicts(), keep_learning), expected, atol=1e-9)


def test_stream_unwraps_times_past_midnight():
    log = pumps().drop("unit").with_columns(pl.col("time").dt.strftime("%H:%M"))
    model = vc.fit_table(log, signal="flow", time="time", gamma=0.5)
    np.testing.assert_allclose(push_rows(model, log[:30].to_dicts()), model.predict(log[:30]))


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"flow": "12O"}, "cell.not_number"),
        ({"flow": np.inf}, "cell.not_finite"),
        ({"flow": [1, 2]}, "cell.not_scalar"),
        ({"unit": None}, "episode.missing"),
        ({"time": None}, "time.missing"),
        ({"time": hours(2)[1]}, "stream.time_decreased"),
    ],
)
def test_invalid_row_leaves_stream_unchanged(change, code, model):
    rows, stream = pumps()[:5].to_dicts(), model.stream()
    for row in rows[:4]:
        stream.push(row)
    with raises_code(vc.DataError, code):
        stream.push(rows[4] | change)
    with raises_code(vc.DataError, "column.not_found", column="unit"):
        stream.push({})
    assert stream.push(rows[4]) == pytest.approx(model.predict(pumps())[4], rel=1e-12)


def test_stream_rejects_different_time_step(model):
    log = pumps().with_columns(time=pl.Series(hours(180, step=timedelta(minutes=10))))
    with raises_code(vc.DataError, "time.step_mismatch", step="10m"):
        push_rows(model, log.to_dicts())


@pytest.mark.parametrize("estimator_options", ESTIMATOR_OPTIONS)
def test_online_learning_adapts_without_lookahead(estimator_options):
    model = vc.fit_table(
        create_gain_log(1, 400), reward="r", ends="cut", gamma=0, **estimator_options
    )
    changed, before = create_gain_log(-1, 2000), model.predict(create_gain_log(1, 400))
    learned = model.predict(changed, keep_learning=True)
    errors = [
        abs(values - changed["r"].to_numpy())[-500:] for values in (learned, model.predict(changed))
    ]
    assert errors[0].mean() < 0.5 * errors[1].mean()
    changed_last_reward = changed[:999].with_columns(
        r=pl.concat([changed["r"][:998], pl.Series([50.0])])
    )
    np.testing.assert_array_equal(
        model.predict(changed_last_reward, keep_learning=True), learned[:999]
    )
    np.testing.assert_array_equal(model.predict(create_gain_log(1, 400)), before)


def create_gain_log(gain, row_count):
    x = np.random.default_rng(row_count).normal(size=row_count)
    return pl.DataFrame({"x": x, "r": gain * x})


@pytest.mark.parametrize("estimator_options", ESTIMATOR_OPTIONS)
def test_online_learning_accumulates_across_saves(estimator_options, tmp_path):
    model = vc.fit_table(
        create_gain_log(1, 100), reward="r", ends="terminal", gamma=0, **estimator_options
    )
    changed, test_log = create_gain_log(-1, 600), create_gain_log(-1, 50)
    before = model.evaluate(test_log).rmse
    for day in changed.iter_slices(30):
        model.learn_on(day)[1].save(tmp_path / "m.vcast")
        model = vc.load(tmp_path / "m.vcast")
    assert model.evaluate(test_log).rmse < 0.5 * before
    assert model.evaluate(changed).share_fitted == 1
    np.testing.assert_allclose(push_rows(model, test_log.to_dicts()), model.predict(test_log))


@pytest.mark.parametrize("keep_learning", [False, True])
@pytest.mark.parametrize("estimator_options", ESTIMATOR_OPTIONS)
def test_stored_stream_continues_open_episodes(estimator_options, keep_learning, tmp_path):
    model, log = vc.fit_table(pumps(), **PUMP | estimator_options), create_irregular_log()
    stream, values = model.stream(keep_learning), []
    for t, row in enumerate(log.to_dicts()):
        if t % 70 == 5:
            stream.model()
            pickle.loads(pickle.dumps(stream)).save(path := tmp_path / "stream")
            path.write_bytes(pickle.dumps(vc.load_stream(path)))
            stream = vc.load_stream(path)
        values.append(stream.push(row))
    np.testing.assert_allclose(values, model.predict(log, keep_learning=keep_learning), rtol=1e-9)
    updated = model.learn_on(log)[1] if keep_learning else model
    np.testing.assert_allclose(stream.model().predict(pumps()), updated.predict(pumps()), rtol=1e-9)
    assert stream.model().evaluate(log).share_fitted == updated.evaluate(log).share_fitted


def compute_custom_features(states):
    return np.column_stack([np.ones(len(states)), np.tanh(states / 100)])


def test_stored_stream_takes_custom_features_again(tmp_path):
    model = vc.fit_table(pumps(), **PUMP, features=compute_custom_features)
    *rows, last = pumps(seed=1)[:50].to_dicts()
    stream = model.stream(keep_learning=True)
    for row in rows:
        stream.push(row)
    stream.save(path := tmp_path / "stream")
    with raises_code(vc.ModelFileError, "setting.not_stored"):
        vc.load_stream(path)
    copies = (
        vc.load_stream(path, features=compute_custom_features),
        pickle.loads(pickle.dumps(stream)),
    )
    assert [copy.push(last) for copy in copies] == pytest.approx([stream.push(last)] * 2)


def test_load_and_load_stream_name_each_other(model, tmp_path):
    model.save(tmp_path / "model")
    model.stream().save(tmp_path / "stream")
    with raises_code(vc.ModelFileError, "model_file.is_stream"):
        vc.load(tmp_path / "stream")
    with raises_code(vc.ModelFileError, "model_file.is_model"):
        vc.load_stream(tmp_path / "model")


def test_stream_starts_episode_where_uptime_resets():
    uptime = np.r_[0:400:10, 3:300:10]
    log = pl.DataFrame({"uptime": uptime, "x": np.sin(uptime)})
    model = vc.fit_table(log, time="uptime", signal="x", gamma=0.5)
    np.testing.assert_allclose([*map(model.stream().push, log.to_dicts())], model.predict(log))
