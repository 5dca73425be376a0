import numpy as np
import pytest

from tests.automatic.logs import create_shop_log, push_log
from valuecast import modelfile
from valuecast.automatic import AutomaticValue, Log, fit_automatic
from valuecast.trajectories import Trajectories


def test_predict_uses_only_earlier_rows_of_episode(shop_log, shop_model):
    values, rows = shop_model.predict(shop_log), np.arange(3000)
    for mask in (rows < 700, rows >= 1500):
        np.testing.assert_allclose(
            shop_model.predict(shop_log.select(mask)), values[mask], rtol=1e-12
        )


def test_predict_keeps_memory_between_chunks(shop_model, monkeypatch):
    log = create_shop_log(5000)
    values = shop_model.predict(log)
    monkeypatch.setattr("valuecast.automatic.encoding.encoder._CHUNK_SIZE", 5000)
    np.testing.assert_allclose(shop_model.predict(log), values, rtol=1e-12)


def test_loaded_model_predicts_and_learns_identically(shop_log, shop_model, tmp_path):
    modelfile.write(tmp_path / "shop_log", shop_model.to_tree())
    loaded = AutomaticValue.from_tree(modelfile.read(tmp_path / "shop_log"))
    np.testing.assert_array_equal(loaded.predict(shop_log), shop_model.predict(shop_log))
    start = shop_log.select(np.arange(3000) < 150)
    np.testing.assert_array_equal(
        *(push_log(model.stream(True), start) for model in (loaded, shop_model))
    )


@pytest.mark.parametrize("name", ["weights", "limits", "typical"])
def test_from_tree_rejects_wrong_array_shape(shop_model, name):
    with pytest.raises(ValueError, match=name):
        AutomaticValue.from_tree(shop_model.to_tree() | {name: np.zeros(1)})


def test_predict_is_robust_to_unseen_category(shop_log, shop_model):
    unseen = shop_log.select(np.ones(3000, bool))
    unseen.data.states[:, 2] = 99
    values = shop_model.predict(shop_log)
    assert (shop_model.predict(unseen) - values).std() < 0.1 * values.std()


def test_explain_rows_attributes_value_to_informative_inputs(shop_log, shop_model):
    contributions = shop_model.explain_rows(shop_log, np.arange(2999, 0, -3))
    _, weather, noise, constant, clock, age = contributions.std(axis=0)
    assert min(weather, clock) > 10 * noise
    assert constant == age == 0
    assert np.corrcoef(contributions[:, 1], shop_log.data.states[2999:0:-3, 1])[0, 1] > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_batch_chunked_and_streamed_predictions_match(seed):
    rng = np.random.default_rng(seed)
    row_count, width = rng.integers(150, 300), rng.integers(1, 6)
    states = rng.normal(size=(row_count, width)).cumsum(axis=0).round(rng.integers(3))
    ends = np.append(rng.choice(3, row_count - 1, p=[0.98, 0.01, 0.01]), 2)
    options = {"signal": 0 if seed % 2 else None, "categorical": [*range(1, width)][:1]}
    clock = 3600.0 * rng.integers(1, 3, row_count).cumsum()

    def slice_log(rows, is_open=False):
        chunk_ends = np.append(ends[rows][:-1], 0) if is_open else ends[rows]
        data = Trajectories(states[rows], np.roll(states[:, 0], -1)[rows], chunk_ends)
        return Log(data, clock=clock[rows], **options)

    log, boundary = slice_log(slice(None)), rng.integers(1, row_count - 1)
    model = fit_automatic(log, rng.choice([0.5, 0.99]))
    values, predict_chunk = model.predict(log), model.create_chunk_predictor()
    chunks = (
        predict_chunk(slice_log(slice(boundary + 1), is_open=True))[0, :-1],
        predict_chunk(slice_log(slice(boundary, None)))[0],
    )
    np.testing.assert_allclose(np.concatenate(chunks), values, atol=1e-9)
    np.testing.assert_allclose(push_log(model.stream(), log), values, atol=1e-9)
