import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.tables.fleet_logs import create_fleet, write_files
from valuecast.tables.fit import prepare_training
from valuecast.trajectories import End

pytestmark = pytest.mark.slow

ROW = pl.int_range(pl.len())
LOG = create_fleet([6000]).select("step", "mode", x=np.random.default_rng(0).normal(size=6000))
OPTIONS = {"signal": "x", "time": "step", "horizon": 3}
UNSAMPLED = ROW.is_between(3010, 3020)
RARE_COLUMNS = {
    "flag": UNSAMPLED,
    "burst": pl.when(UNSAMPLED).then(pl.col("x")).otherwise(0),
    "surge": (ROW * 7.3).sin() + 50 * UNSAMPLED,
    "inner level": pl.when(UNSAMPLED).then(2).otherwise(1 + 2 * (ROW % 2)),
    "label": pl.when(UNSAMPLED).then(pl.lit("purge")).otherwise("mode"),
    "mostly missing": pl.when(UNSAMPLED).then(pl.col("x") ** 2),
}


def get_steps(data):
    return data.sample.table.parse_numbers("step")


def test_draw_sample_is_evenly_spaced_and_adds_one_termination(small_chunks, tmp_path):
    paths = write_files(tmp_path, [create_fleet([5000])] * 2)
    with small_chunks(400):
        data = prepare_training(paths, time_to_end=True, ends="terminal", state="x")
    table = data.sample.table
    assert 400 <= len(table) <= 600
    assert len({raw_table.name for raw_table in table.raw_tables}) == 2
    assert np.ptp(get_steps(data)) > 3000
    assert table.resumes
    assert get_steps(data)[table.ends == End.TERMINATED].tolist() == [4999]


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
@pytest.mark.parametrize("name", RARE_COLUMNS)
def test_draw_sample_covers_rare_values(name, suffix, small_chunks, tmp_path):
    paths = write_files(tmp_path, [LOG.with_columns(rare=RARE_COLUMNS[name])], suffix)
    expected = prepare_training(paths, **OPTIONS).schema.inputs
    with small_chunks(400):
        assert 3015 not in get_steps(prepare_training(paths, **OPTIONS, ignore="rare"))
        data = prepare_training(paths, **OPTIONS)
    assert 3015 in get_steps(data)
    assert len(get_steps(data)) < 700
    assert "rare" not in expected.left_out
    for column, in_memory in zip(data.schema.inputs.columns, expected.columns, strict=True):
        assert vars(column) | {"fill": 0} == vars(in_memory) | {"fill": 0}


@pytest.mark.parametrize("ignore", [None, "x"])
def test_infer_schema_imputes_sentinel_outside_uniform_sample(ignore, small_chunks):
    return_sums = []
    for cell in -9999, None:
        log = LOG.with_columns(x=pl.when(ROW == 3015).then(cell).otherwise("x"))
        with small_chunks(400):
            data = prepare_training(log, **OPTIONS, ignore=ignore)
        return_sums.append(data.statistics.return_sums)
        assert data.schema.targets[0].signal.codes == ([cell] if cell else [])
    np.testing.assert_allclose(*return_sums)


def test_draw_sample_adds_no_segment_for_slowly_changing_number(small_chunks):
    with small_chunks(400):
        data = prepare_training(LOG.with_columns(day=ROW // 30 % 31), **OPTIONS)
    assert len(data.sample.table) < 700
    assert (data.schema.inputs.columns[-1].low, data.schema.inputs.columns[-1].high) == (0, 30)


def test_infer_schema_keeps_spelling_of_categorical_numbers(small_chunks):
    log = LOG.with_columns(batch=pl.format("00{}", ROW // 200))
    with small_chunks(400):
        data = prepare_training(log, **OPTIONS, categorical="batch")
    assert data.schema.inputs.columns[-1].labels == sorted(log["batch"].unique())


def test_fit_table_learns_labels_that_exceed_sample(small_chunks):
    log = LOG.with_columns(batch=pl.format("b{}", ROW // 200), reward=ROW // 200 % 7 + pl.col("x"))
    options = {"reward": "reward", "gamma": 0, "ends": "cut", "state": "x,batch"}
    with small_chunks(400):
        model = vc.fit_table(log, features="linear", **options)
    assert len(model.inputs.columns[1].labels) == 30
    np.testing.assert_allclose(model.predict(log), log["reward"], atol=0.01)
