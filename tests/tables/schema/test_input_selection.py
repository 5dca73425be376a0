import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import PUMP, pumps, write
from valuecast.tables.fit import prepare_training

LINEAR = {"features": "linear"}
SIGNAL = {"signal": "y", "time": "date", "horizon": "5h", **LINEAR}


def get_input_names(model):
    return [column.name for column in model.inputs.columns]


def test_fit_table_excludes_and_reports_uninformative_columns(caplog):
    log = pumps().with_columns(
        constant=1.5,
        empty=None,
        note=pl.format("call {} back", pl.int_range(pl.len())),
        day=pl.col("time").dt.strftime("%d.%m.%Y"),
        **{"Unnamed: 0": pl.int_range(pl.len())},
    )
    model = vc.fit_table(log, **PUMP)
    assert get_input_names(model) == ["flow", "Größe", "count", "mode", "on", "aux"]
    assert set(model.inputs.left_out) == {"constant", "empty", "note", "day", "Unnamed: 0"}
    assert 'Left out, because it is free text: "note".' in caplog.messages


def test_fit_table_excludes_column_absent_from_one_table():
    model = vc.fit_table([pumps().drop("aux"), pumps(seed=1).drop("on")], **PUMP)
    assert model.inputs.left_out == dict.fromkeys(["on", "aux"], "not every log has it")


def test_fit_table_excludes_row_numbers_of_headerless_file(tmp_path):
    text = pumps()["flow", "count"].with_row_index().write_csv(include_header=False)
    assert get_input_names(vc.fit_table(write(tmp_path, text), signal=2, gamma=0.5)) == ["2", "3"]


def test_fit_table_reads_numbers_as_labels_if_categorical():
    log = pumps().with_columns(gear=pl.Series(["1", "2", "R"] * 60))
    with raises_code(vc.DataError, "cell.not_number", cell="R") as raised:
        vc.fit_table(log, **PUMP)
    assert "categorical=" in str(raised.value)
    assert vc.fit_table(log, categorical="gear", **PUMP).inputs.columns[-1].labels == [*"12R"]


def test_fit_table_rejects_too_many_labels():
    log = {"x": np.arange(3003.0) % 7, "lot": [f"L{i // 3}" for i in range(3003)]}
    with raises_code(
        vc.DataError, "column.too_many_labels", name="lot", label_count=1001, MAX_LABELS=1000
    ):
        vc.fit_table(log, signal="x", gamma=0.5)


@pytest.mark.parametrize(
    ("options", "error_code"),
    [
        ({"ignore": "flwo"}, "column.not_found"),
        ({"state": "aux", "ignore": "aux"}, "state.not_an_input"),
        ({"signal": "mode"}, "cell.not_number"),
        ({"ignore": "flow,Größe,count,mode,on,aux"}, "state.empty"),
    ],
)
def test_fit_table_rejects_invalid_input_options(options, error_code):
    with raises_code(vc.ValuecastError, error_code):
        vc.fit_table(pumps(), **PUMP | options)


def test_prepare_training_lists_every_word_among_numbers():
    flow = pumps()["flow"].cast(pl.String).scatter([3, 5, 8], ["Bad", "Timeout", "Shutdown"])
    with raises_code(
        vc.DataError, "cell.not_number", cell="Bad", other_cells='"Timeout", "Shutdown"'
    ):
        prepare_training(pumps().with_columns(flow), **PUMP)


def test_fit_table_rejects_duplicate_file(hourly, tmp_path):
    hourly.to_csv(tmp_path / "log.csv", index=False)
    with raises_code(vc.SettingError, "source.repeated"):
        vc.fit_table([tmp_path / "log.csv", f"{tmp_path}/./log.csv"], **SIGNAL)
