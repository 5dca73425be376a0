import numpy as np
import polars as pl

from tests.tables.logs import PUMP, pumps, write
from valuecast import threads
from valuecast.tables.columns import sentinels
from valuecast.tables.encoding import encode
from valuecast.tables.fit import prepare_training
from valuecast.tables.io import datetimes
from valuecast.tables.schema import input_selection


def test_prepare_training_is_independent_of_thread_count(tmp_path, monkeypatch):
    row = pl.int_range(pl.len())
    faulty = pl.when(row % 50 == 7).then(-9999.0).when(row % 31 > 0).then(pl.col(pl.Float64))
    path = write(tmp_path, pumps(3000).with_columns(faulty.name.keep()).write_csv())
    serial = prepare_training(path, **PUMP)
    for module in encode, input_selection, sentinels, datetimes:
        monkeypatch.setattr(module, "MIN_THREADED_ROWS", 500)
    monkeypatch.setattr(encode, "_CACHE_CELLS", 1)
    monkeypatch.setattr(threads, "get_thread_count", lambda: 3)
    threaded = prepare_training(path, **PUMP)
    states = (data.sample.inputs.data.states for data in (threaded, serial))
    np.testing.assert_array_equal(*states)
    assert threaded.schema == serial.schema
    assert [*threaded.diagnostics] == [*serial.diagnostics]
    assert "column.imputed" in [note.code for note in threaded.diagnostics]
