import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import engines
from valuecast.tables.fit import prepare_training

ENGINES, REMAINING_ROWS = engines()
LINEAR = {"features": "linear"}


def get_input_names(model):
    return [column.name for column in model.inputs.columns]


@pytest.mark.parametrize("spelling", [(0, 1), ("Off", "On"), (False, True)])
def test_prepare_training_keeps_switch_named_like_episode(spelling):
    rows, options = np.arange(len(ENGINES)), {"reward": "noise", "gamma": 0.5, "ends": "cut"}
    log = ENGINES.select("wear", "noise", run=np.take(spelling, rows // 20 % 2))
    assert "run" in get_input_names(prepare_training(log, **options).schema)
    for two_episodes in (rows % 2, rows // 120):
        with raises_code(vc.SettingError, "episode.column_unnamed", column="run"):
            prepare_training(log.with_columns(run=np.take(spelling, two_episodes)), **options)


@pytest.mark.parametrize("state", [None, "wear"])
def test_prepare_training_rejects_unnamed_boundary_column(state, caplog):
    options = {"time_to_end": True, "ends": "terminal", "state": state}
    with raises_code(vc.SettingError, "episode.column_unnamed", column="unit"):
        prepare_training(ENGINES, **options)
    with raises_code(vc.SettingError, "ending.column_unnamed", column="done"):
        prepare_training(ENGINES.drop("unit").with_columns(done=REMAINING_ROWS == 0), **options)
    assert prepare_training(ENGINES, time="cycle", **options).statistics.counts.episode_count == 6
    assert prepare_training(ENGINES, ignore="unit", **options).statistics.counts.episode_count == 1
    prepare_training(ENGINES, signal="wear", gamma=0.5, state=state)
    assert any("episode=" in message for message in caplog.messages)


def test_prepare_training_rejects_repeated_termination_flag():
    log, remaining_rows = engines()
    options = {"time_to_end": True, "episode": "unit", "terminated": "failed"}
    with raises_code(vc.DataError, "terminated.stays_true", location="The table, row 29"):
        prepare_training(log.with_columns(failed=remaining_rows < 3), **options)


def test_predict_needs_no_flags_that_delimited_training_episodes(fleet):
    log = fleet[["wear", "done"]]
    model = vc.fit_table(log, time_to_end=True, terminated="done")
    values, stream = model.predict(log), model.stream()
    assert_array_equal(model.predict(log[["wear"]]), values)
    assert_allclose([stream.push({"wear": wear}) for wear in log.wear[:80]], values[:80])
    assert model.verdict.rmse < 9


def test_fit_table_rejects_unnamed_ending_column_unless_ignored(fleet):
    log = fleet[["wear", "done"]]
    with raises_code(vc.SettingError, "ending.column_unnamed", column="done"):
        vc.fit_table(log, time_to_end=True, ends="terminal", **LINEAR)
    assert get_input_names(
        vc.fit_table(log, time_to_end=True, ends="terminal", ignore="done", **LINEAR)
    )
