import pickle

import numpy as np
import pytest

from tests.automatic.logs import (
    create_examples_log,
    create_fleet_log,
    create_signal_log,
    push_log,
    sample_ar1,
)
from valuecast import load_stream
from valuecast.automatic import (
    Log,
    Trends,
    fit_automatic,
    fit_ridge,
)
from valuecast.errors import DataError
from valuecast.evaluation import score_prediction
from valuecast.features import Concat
from valuecast.trajectories import Trajectories


def test_stream_of_interleaved_episodes_matches_predict(shop_log, shop_model):
    stream, rows = shop_model.stream(), np.add.outer(np.arange(200), [0, 1500]).ravel()
    values = [
        stream.push(shop_log.data.states[t], shop_log.clock[t], episode=t // 1500) for t in rows
    ]
    np.testing.assert_allclose(values, shop_model.predict(shop_log)[rows], rtol=1e-12)
    stream.end(0)
    assert stream.push(shop_log.data.states[0], shop_log.clock[0], episode=0) == values[0]


def test_stream_resets_memory_after_termination():
    log = create_fleet_log(8, seed=0)
    model = fit_automatic(log, 0.95)
    np.testing.assert_allclose(push_log(model.stream(), log), model.predict(log), rtol=1e-12)


def test_stream_is_unchanged_by_invalid_input(shop_log, shop_model):
    stream, states = shop_model.stream(keep_learning=True), shop_log.data.states
    stream.push(states[0], 0)
    for state, clock in [(states[1] * np.nan, 0), (states[1, :2], 0), (states[1], None)]:
        with pytest.raises(DataError):
            stream.push(state, clock)
    assert stream.push(states[1], 3600) == pytest.approx(shop_model.predict(shop_log)[1], rel=1e-12)


def test_learning_stream_adapts_to_changed_dynamics():
    rng = np.random.default_rng(0)

    def simulate_plant(sign):
        driver = sample_ar1(rng, 1200)
        return create_signal_log(np.c_[sign * np.roll(driver, 3) + rng.normal(size=1200), driver])

    model, test_log = fit_automatic(simulate_plant(1), 0.7), simulate_plant(-1)
    fixed, learning = model.predict(test_log), push_log(model.stream(keep_learning=True), test_log)
    assert (
        score_prediction(learning, test_log.data, 0.7).rmse
        < 0.7 * score_prediction(fixed, test_log.data, 0.7).rmse
    )
    np.testing.assert_array_equal(model.predict(test_log), fixed)


def test_learning_stream_reads_reward_after_prediction():
    x = np.random.default_rng(0).normal(size=320)
    model = fit_automatic(create_examples_log(x, x), 1.0)
    values = push_log(model.stream(keep_learning=True), create_examples_log(x, x + 5))
    assert (values - x)[-50:].mean() > 3
    changed_last_reward = create_examples_log(x, np.append(x[:-1] + 5, 1000))
    np.testing.assert_array_equal(
        push_log(model.stream(keep_learning=True), changed_last_reward), values
    )


@pytest.mark.parametrize("time", [-1e300, -0.25, 5e-324, 2.0**63, 1e300])
def test_stream_accepts_any_finite_time(shop_log, shop_model, time):
    assert np.isfinite(shop_model.stream().push(shop_log.data.states[0], time))


def test_stream_of_arrays_continues_after_saving_and_pickling(tmp_path):
    rng, names = np.random.default_rng(0), [None, 3, ("site", 1), "unit"]
    data = Trajectories(rng.random((200, 2)), rng.random(200), np.arange(200) % 20 == 19)
    stream = fit_ridge(Log(data), 0.9).stream(keep_learning=True)

    def push_rows(stream, rows):
        return [stream.push(data.states[t], episode=names[t % 4], reward=1.0) for t in rows]

    push_rows(stream, range(50))
    stream.save(tmp_path / "stream")
    restored = pickle.loads(pickle.dumps(load_stream(tmp_path / "stream")))
    rows = range(50, 120)
    assert push_rows(restored, rows) == pytest.approx(push_rows(stream, rows))


def test_stream_rebuilds_nothing_after_unrelated_settings_change(shop_log, shop_model, monkeypatch):
    stream, states = shop_model.stream(keep_learning=True), shop_log.data.states
    stream.push(states[0], 0)
    Trends().set_params(spans=[2])
    monkeypatch.setattr(Concat, "prepare", lambda *_: pytest.fail("A function was rebuilt."))
    assert np.isfinite(stream.push(states[1], 3600))
