"""Type inference, holdout leakage, reward alignment and sentinels, through both interfaces."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from valuecast.features import Tiles
from valuecast.learners import LSTD

TABULAR_OPTIONS = {"categorical": "s", "features": "linear", "learner": "lstd(ridge=0)"}
LATE_FRACTION = {
    "log.csv": "s,r\n" + "a,0\n" * 30_000 + "b,0.4\n" * 2,
    "semicolons.csv": "s;r\n" + "a;0\n" * 30_000 + "b;0,4\n" * 2,
    "log.csv.gz": "s,r\n" + "a,0\n" * 30_000 + "b,4e-1\n" * 2,
    "log.jsonl": '{"s":"a","r":0}\n' * 30_000 + '{"s":"b","r":0.4}\n' * 2,
    "log.json": "[" + '{"s":"a","r":0},' * 30_000 + '{"s":"b","r":0.4},{"s":"b","r":0.4}]',
}


@pytest.mark.parametrize("name", LATE_FRACTION)
def test_column_type_is_inferred_from_all_rows(name, logs):
    content = LATE_FRACTION[name].encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    logs.fit(name, reward="r", gamma=0, ends="terminal", **TABULAR_OPTIONS)
    assert_allclose(logs.predict({"s": ["a", "b"]}), [0, 0.4], atol=1e-9)


def create_switching_data(row_count=600):
    """A slow input and an independently switching reward, related only through adjacent rows."""
    rng = np.random.default_rng(0)
    x = np.arange(row_count) + rng.random(row_count)
    return x, (-1) ** (np.arange(row_count) // 30) + rng.normal(0, 0.01, row_count)


@pytest.mark.parametrize("model_options", [{}, {"features": "tiles(tiles=100)"}], ids=str)
def test_holdout_score_does_not_leak_through_adjacent_rows(model_options, logs):
    """Rows held out at random would score under 0.3."""
    x, r = create_switching_data()
    verdict = logs.fit(
        {"x": x, "r": r}, reward="r", gamma=0, ends="cut", state="x", **model_options
    )
    assert verdict["rmse"] > 0.8


def test_sweep_score_does_not_leak_through_adjacent_rows():
    x, r = create_switching_data()
    model = vc.LinearValue(Tiles(0, 600, 100), LSTD(), gamma=0)
    stream = vc.Trajectories(x, r, np.zeros(len(x)))
    for data in (stream, vc.Trajectories.from_examples(x, r)):
        assert vc.sweep(model, {"learner__lam": [0]}, data, n_jobs=1).rows[0]["error"] > 0.8


@pytest.mark.parametrize(
    "model_options", [{"categorical": "s"}, TABULAR_OPTIONS], ids=["automatic", "lstd"]
)
def test_return_starts_at_current_reward_or_next_signal(model_options, logs):
    s = np.arange(300) % 3
    rewards = np.array([1.0, 10, 4])
    log, options = {"s": s, "c": rewards[s]}, {"gamma": 0.5, "ignore": "c", **model_options}
    current, following, third = (rewards[(s + offset) % 3] / (1 - 0.5**3) for offset in range(3))
    values = logs.values(log, signal="c", **options)
    assert_allclose(values, following + third / 2 + current / 4, rtol=0.1)
    values = logs.values(log, reward="c", ends="cut", **model_options, gamma=0.5)
    assert_allclose(values, current + following / 2 + third / 4, rtol=0.1)


@pytest.mark.parametrize(
    ("names", "unit"), [(("next_obs", "done"), 1), (("a", "b"), 2.5)], ids=["named", "disguised"]
)
def test_inputs_exclude_future_columns(names, unit, logs):
    rng, row = np.random.default_rng(0), np.arange(300)
    path, episode = rng.normal(size=301), np.cumsum(rng.random(300) < 0.1)
    last = np.append(np.diff(episode), 1)
    log = {"episode": episode, "obs": path[row], "r": rng.normal(size=300)}
    following = unit * np.where(last, rng.normal(size=300), path[row + 1])
    log |= dict(zip(names, [following.round(4), last], strict=True))
    options = {"reward": "r", "gamma": 0.9, "episode": "episode", "ends": "terminal"}
    assert logs.fit(log, learner="lstd", **options)["inputs"] == ["obs"]


@pytest.mark.parametrize("code", [-200, 9999])
def test_sentinel_is_treated_as_missing(code, logs):
    rng = np.random.default_rng(0)
    readings, is_missing = 50 + rng.normal(size=(3, 400)).cumsum(axis=1), rng.random(400) < 0.1
    blank, coded = (
        dict(zip("abc", np.where(is_missing, marker, readings), strict=True))
        for marker in (np.nan, code)
    )
    options = {"signal": "a", "horizon": 5, "features": "linear"}
    assert any(str(code) in notice for notice in logs.fit(coded, **options)["notices"])
    assert_array_equal(logs.predict(coded), logs.values(blank, **options))
