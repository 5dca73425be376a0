"""Matching labels to categories: spellings, and labels that training never saw."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.released.make import LOG, read_fleet
from valuecast.tables.columns.types import UNSEEN, CategoricalColumn
from valuecast.tables.fit import prepare_training
from valuecast.tables.predictors.unseen_labels import LabelFrequencies

OPTIONS = {"reward": "cost", "gamma": 0, "ends": "terminal"}
COSTS = {"day": 10.0, "night": 40.0, "spät": 70.0}


def create_log(row_count=600):
    """The cost is that of the shift plus `load`. The commonest shift is the cheapest."""
    rng = np.random.default_rng(0)
    shifts = rng.choice([*COSTS], row_count, p=[0.5, 0.25, 0.25])
    load = rng.normal(size=row_count)
    costs = [COSTS[shift] for shift in shifts] + load
    return pl.DataFrame({"shift": shifts, "load": load, "cost": costs})


def respell_shifts(log):
    shift, row = pl.col("shift"), pl.int_range(pl.len())
    upper, padded = shift.str.to_uppercase(), " " + shift.str.to_titlecase() + " "
    respelled = pl.when(row % 2 == 0).then(upper).when(row % 3 == 0).then(padded).otherwise(shift)
    return log.with_columns(shift=respelled)


@pytest.mark.parametrize("method", [{}, {"features": "linear"}])
def test_fit_and_predict_ignore_label_case_and_padding(method, caplog):
    log, respelled = create_log(), respell_shifts(create_log())
    model = vc.fit_table(log, **OPTIONS, **method)
    expected, stream = model.predict(log), model.stream()
    assert_array_equal(model.predict(respelled), expected)
    assert_allclose([stream.push(row) for row in respelled[:20].to_dicts()], expected[:20])
    assert "never saw" not in caplog.text
    assert_array_equal(vc.fit_table(respelled, **OPTIONS, **method).predict(log), expected)
    assert "Merged labels that differ only in letter case" in caplog.text


def test_prepare_training_merges_spellings_across_files():
    upper = create_log(200).with_columns(pl.col("shift").str.to_uppercase())
    column, _ = prepare_training([upper, create_log()], **OPTIONS).schema.inputs.columns
    assert column.labels == [*COSTS]


@pytest.mark.parametrize(
    ("labels", "categorical"),
    [(["LOW", "low", "high"], "shift"), (["MW", "mW", "kW"], None), (["a", "A", "A"], None)],
)
def test_prepare_training_preserves_meaningful_case(labels, categorical):
    log = create_log().with_columns(pl.col("shift").replace(["day", "night", "spät"], labels))
    column, _ = prepare_training(log, categorical=categorical, **OPTIONS).schema.inputs.columns
    assert {*column.labels} == {*labels}


def test_encode_labels_prefers_exact_spelling():
    category = CategoricalColumn("shift", 0.0, ["NIGHT", "groß", "night"])
    labels = pl.Series(["night", "NIGHT", "Night", "GROSS", "noon", None])
    assert_array_equal(category.encode_labels(labels), [2, 0, 0, 1, UNSEEN, np.nan])


def test_stream_reads_letters_of_two_flag_pairs_as_labels():
    log = create_log().with_columns(
        shift=pl.when(shift="day").then(pl.lit("N")).otherwise(pl.lit("F"))
    )
    model = vc.fit_table(log, features="linear", **OPTIONS)
    expected, stream = model.predict(log[:20]), model.stream()
    assert np.ptp(expected) > 40
    assert_allclose([stream.push(row) for row in log[:20].to_dicts()], expected)


@pytest.mark.parametrize("name", ["shift", "load"])
def test_stream_rejects_flag_word_that_predict_rejects(name):
    log = create_log().with_columns(
        shift=pl.when(shift="day").then(pl.lit("N")).otherwise(pl.lit("Y"))
    )
    model = vc.fit_table(log, features="linear", **OPTIONS)
    valid = {"shift": "N", "load": "0.5"}
    stream, invalid = model.stream(), valid | {name: "F"}
    expected = stream.push(valid)
    for read in stream.push, lambda row: model.predict(pl.DataFrame([valid, row])):
        with raises_code(vc.DataError, "cell.not_number", column=name):
            read(invalid)
    assert stream.push(valid) == expected


def test_prepare_training_reads_letters_of_two_flag_pairs_in_separate_files_as_labels():
    logs = [create_log(100).with_columns(shift=pl.lit(letter)) for letter in "NF"]
    assert prepare_training(logs, **OPTIONS).schema.inputs.columns[0].labels == ["F", "N"]


def test_stream_reads_thousands_separator_as_training_did():
    log = create_log().with_columns(
        load=(1000 + 10 * pl.col("load")).round(), cost=pl.col("cost").round()
    )
    model = vc.fit_table(log, features="linear", decimal="comma", **OPTIONS)
    values = [model.stream().push({"shift": "day", "load": cell}) for cell in ("1.004", 1004)]
    assert values[0] == values[1]


@pytest.mark.parametrize(
    "method",
    [
        {},
        {"features": "linear"},
        {"features": "linear(shift)"},
        {"features": "tiles(shift, load)"},
        {"learner": "td"},
        {"network": 16, "passes": 20},
    ],
    ids=str,
)
def test_predict_values_unseen_label_near_mean(method, caplog, tmp_path):
    log = create_log()
    vc.fit_table(log, **OPTIONS, **method).save(tmp_path / "model.vcast")
    model = vc.load(tmp_path / "model.vcast")
    unseen = log[:20].with_columns(shift=pl.lit("weekend"))
    values, stream = model.predict(unseen), model.stream()
    assert values.mean() == pytest.approx(np.mean([*COSTS.values()]), abs=3 if method else 20)
    assert_allclose([stream.push(row) for row in unseen.to_dicts()], values, rtol=1e-5)
    assert '"weekend". They match no category' in caplog.text


def test_learn_on_unseen_label_preserves_known_labels():
    log = create_log()
    model = vc.fit_table(log, features="linear", **OPTIONS)
    _, updated = model.learn_on(log.with_columns(shift=pl.lit("weekend"), cost=1000))
    assert_allclose(updated.predict(log), model.predict(log))


def test_report_lists_unseen_label(tmp_path):
    log = create_log()
    model = vc.fit_table(log, features="linear", **OPTIONS)
    model.report(tmp_path / "report.html", log.with_columns(pl.col("shift").replace("day", "noon")))
    assert "(a new label)" in (tmp_path / "report.html").read_text()


def test_marginalize_averages_labels_equally_unless_rare():
    frequencies = LabelFrequencies([0, 2], [[9000, 50], [5, 0, 45]])
    states = np.array([[1, -1, 2], [UNSEEN, -1, 2], [1, 5, UNSEEN], [UNSEEN, 0, UNSEEN]])
    values = frequencies.marginalize_unseen(lambda rows: rows @ [100, 1, 10], states)
    assert_allclose(values, [119, 69, 123, 68])


@pytest.mark.parametrize("name", ["time-to-end", "network"])
def test_released_model_averages_over_labels_for_unseen_label(name):
    model = vc.load(LOG.parent / "0.1.0" / f"table-{name}.vcast")
    high, low, unseen = (
        model.predict(read_fleet()[:5].with_columns(mode=pl.lit(label)))
        for label in ("HIGH", "low", "medium")
    )
    assert not np.allclose(high, low)
    assert_allclose(unseen, (high + low) / 2, rtol=1e-5)
