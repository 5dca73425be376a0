import numpy as np
import pytest

from tests.automatic.logs import create_signal_log, push_log, sample_ar1
from tests.errors import raises_code
from valuecast.automatic import AutomaticValue, Log, fit_automatic
from valuecast.automatic.encoding.encoder import Encoder
from valuecast.automatic.encoding.regimes import Regimes
from valuecast.errors import SettingError
from valuecast.trajectories import Trajectories


def create_regime_log(regime_count, row_count=800):
    """Lives of 40 rows. The regime moves four sensors a hundred times as much as wear does."""
    rng = np.random.default_rng(regime_count)
    ages, labels = np.arange(row_count) % 40, rng.integers(regime_count, size=row_count)
    sensors = 100 * rng.normal(size=(regime_count, 4))[labels] + ages[:, None] / 40
    sensors += 0.05 * rng.normal(size=sensors.shape)
    return Log(Trajectories(sensors, np.ones(row_count), ages == 39)), ages


@pytest.mark.parametrize("regime_count", [2, 5, 9])
def test_encoder_finds_regime_count_and_reveals_wear(regime_count):
    log, ages = create_regime_log(regime_count)
    encoder = Encoder.from_log(log, 1.0)
    assert encoder.regimes.count == regime_count
    assert np.corrcoef(encoder.encode_log(log).states[:, 0], ages)[0, 1] > 0.95


@pytest.mark.parametrize("autocorrelation", [0.0, 0.99])
def test_encoder_finds_no_regimes_in_unclustered_columns(autocorrelation):
    rng = np.random.default_rng(0)
    states = np.column_stack([sample_ar1(rng, 2000, autocorrelation) for _ in range(5)])
    assert Encoder.from_log(create_signal_log(states), 0.9).regimes is None


def test_stored_model_with_regimes_streams_its_batch_values():
    log, _ = create_regime_log(3, row_count=240)
    model = fit_automatic(log, 1.0)
    stream = AutomaticValue.from_tree(model.to_tree()).stream()
    assert model.encoder.regimes
    np.testing.assert_allclose(push_log(stream, log), model.predict(log), atol=1e-9)


def test_regimes_reject_mismatched_shapes():
    with raises_code(SettingError, "regimes.invalid"):
        Regimes([0, 1], np.zeros((3, 2)), np.ones((3, 1)))
