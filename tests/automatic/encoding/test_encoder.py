import numpy as np

from tests.automatic.logs import create_fleet_log, create_signal_log
from tests.errors import raises_code
from valuecast.automatic import Log
from valuecast.automatic.encoding.encoder import Encoder
from valuecast.automatic.timing import Timing
from valuecast.errors import DataError


def test_calendar_encoder_requires_clock(shop_log, shop_model):
    with raises_code(DataError, "clock.missing"):
        shop_model.predict(Log(shop_log.data))


def test_encoder_gives_same_totals_for_dropped_rows_as_for_held_readings():
    log = create_fleet_log(8, seed=0)
    encoder, is_last = Encoder.from_log(log, 1.0), log.data.ends != 0
    is_kept = (np.arange(len(is_last)) % 3 == 0) | is_last | np.roll(is_last, 1)
    rows = np.flatnonzero(is_kept)
    states = log.data.states[rows][np.cumsum(is_kept) - 1]
    expected = encoder.transform(states, is_last, None, encoder.create_memory())[rows]
    timing = Timing(np.diff(rows, prepend=-1).astype(float))
    encoded = encoder.transform(states[rows], is_last[rows], None, encoder.create_memory(), timing)
    assert len(encoder.cumulative_columns) == 4
    np.testing.assert_allclose(encoded, expected, atol=1e-8)


def test_encoder_rejects_wrong_width_and_mismatched_memory(shop_log, shop_model):
    with raises_code(DataError, "log.wrong_width", n_inputs=4, width=2):
        shop_model.predict(create_signal_log(shop_log.data.states[:, :2], clock=shop_log.clock))
    other = Encoder.from_log(create_signal_log(np.arange(9.0)), 0.5)
    with raises_code(DataError, "memory.mismatch"):
        shop_model.encoder.encode_log(shop_log, other.create_memory())
