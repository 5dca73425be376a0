from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import PUMP, hours, pumps
from valuecast.tables.fit import prepare_training

LINEAR = {"features": "linear"}
SIGNAL = {"signal": "y", "time": "date", "horizon": "5h", **LINEAR}


@pytest.fixture(scope="module")
def model():
    return vc.fit_table(pumps(), **PUMP)


def test_prepare_training_takes_step_change_as_irregular():
    times = hours(400) + hours(200, datetime(2024, 3, 27), timedelta(minutes=15))
    log = pumps(600).with_columns(time=pl.Series(times))
    assert prepare_training(log, **PUMP).schema.time_base.spacing == "irregular"
    with raises_code(vc.DataError, "time.step_changes", min_step="15m", max_step="1h"):
        prepare_training(log, spacing="regular", **PUMP)


@pytest.mark.parametrize("time", [datetime(1970, 1, 1), hours(1)[0]])
def test_stream_rejects_reset_clock_and_continues(model, time):
    stream, rows = model.stream(), pumps()[:10].to_dicts()
    values = [*map(stream.push, rows[:-1])]
    with raises_code(vc.DataError, "stream.time_decreased"):
        stream.push(rows[-1] | {"time": time})
    np.testing.assert_allclose([*values, stream.push(rows[-1])], model.predict(pumps()[:10]))


def test_predict_rejects_different_regular_step(hourly):
    irregular_model = vc.fit_table(hourly[np.random.default_rng(0).random(400) > 0.2], **SIGNAL)
    for step in ("2h", "50min"):
        with raises_code(vc.DataError, "time.step_mismatch"):
            irregular_model.predict(
                hourly.assign(date=pd.date_range("2024", periods=400, freq=step))
            )


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("time_format", ["%d %b %Y %H:%M:%S", "%Y%m%d%H"])
def test_fit_table_reads_dates_with_spaces_or_without_separators(
    hourly, separator, time_format, tmp_path
):
    log = hourly.assign(mode=np.resize(["idle", "busy", "busy"], 400))
    log.to_csv(tmp_path / "log.txt", sep=separator, date_format=time_format, index=False)
    from_file, from_frame = (
        vc.fit_table(tmp_path / "log.txt", **SIGNAL),
        vc.fit_table(log, **SIGNAL),
    )
    assert_allclose(from_file.predict(log), from_frame.predict(log))
