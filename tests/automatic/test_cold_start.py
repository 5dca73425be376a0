from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import valuecast as vc

OPTIONS = {"time_to_end": True, "episode": "unit", "time": "age", "ends": "terminal"}


def simulate_bearings(seed):
    """A table and its remaining lives. Load and age predict best, as wear shows only late."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(80, 120, 30)
    life, age = np.repeat(lengths, lengths), np.concatenate([*map(np.arange, lengths)])
    load, noise = (x + rng.normal(0, 0.03, len(age)) for x in (100 / life, (age / life) ** 4))
    columns = {"unit": np.repeat(np.arange(30), lengths), "age": age, "load": load, "noise": noise}
    return pl.DataFrame(columns), life - 1 - age


TEST_TABLE, REMAINING_LIFE = simulate_bearings(1)


@pytest.fixture(scope="module")
def model():
    return vc.fit_table(simulate_bearings(0)[0], **OPTIONS)


def remove_cold_start(model):
    (forecast,) = model.forecasts
    predictor = replace(forecast.predictor, cold_start=None)
    return replace(model, forecasts=[replace(forecast, predictor=predictor)])


def compute_rmse(model, rows):
    """The rows are numbered from 0 again, so that their true age is unknown."""
    table = TEST_TABLE.filter(pl.Series(rows)).with_columns(age=pl.int_range(pl.len()).over("unit"))
    return np.sqrt(np.mean((model.predict(table) - REMAINING_LIFE[rows]) ** 2))


@pytest.mark.parametrize("row_count", [1, 5])
def test_cold_start_detects_worn_machine_without_history(model, row_count):
    assert compute_rmse(model, row_count > REMAINING_LIFE) < 5
    assert compute_rmse(remove_cold_start(model), row_count > REMAINING_LIFE) > 20


def test_cold_start_rarely_changes_complete_episodes(model):
    assert (
        np.mean(model.predict(TEST_TABLE) != remove_cold_start(model).predict(TEST_TABLE)) < 0.005
    )


def test_cold_start_of_loaded_stream_matches_predict(model, tmp_path):
    recent = TEST_TABLE.filter(pl.Series(REMAINING_LIFE < 5))
    model.save(tmp_path / "life.vcast")
    stream = vc.load(tmp_path / "life.vcast").stream()
    np.testing.assert_allclose([*map(stream.push, recent.to_dicts())], model.predict(recent))
