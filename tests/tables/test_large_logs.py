"""A log gives the same results in chunks as it does in memory."""

from dataclasses import asdict

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.tables.fleet_logs import create_fleet, interleave_episodes, write_files
from tests.tables.logs import WEAR, wearing
from valuecast.automatic.aggregation import subsample_transitions
from valuecast.automatic.encoding.encoder import Encoder
from valuecast.automatic.selection.cross_validation import CrossValidationCache
from valuecast.features import Identity
from valuecast.learners import LSTD, MonteCarlo, NStepTD, TrueOnlineTD
from valuecast.returns import compute_realised_returns
from valuecast.tables.fit import prepare_training
from valuecast.tables.io.writing import write_table

pytestmark = pytest.mark.slow

KEYS = {"episode": "unit", "time": "time", "terminated": "done"}
QUESTIONS = {
    "signals": KEYS | {"signal": "x,aux", "horizon": "5h", "ignore": "reward,step"},
    "an ignored signal": KEYS | {"signal": "aux", "horizon": 3, "ignore": "aux,reward,step"},
    "reward": KEYS | {"reward": "reward", "gamma": 0.95, "ignore": "step"},
    "time to end": {"episode": "unit", "time_to_end": True, "ends": "terminal", "state": "x,aux"},
}
CUSTOM = {"reward": "reward", "gamma": 0.9, "state": "x,aux", "features": Identity(intercept=True)}


@pytest.fixture(scope="module", params=QUESTIONS)
def model(request):
    return vc.fit_table(create_fleet(seed=1), **QUESTIONS[request.param])


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_predict_and_evaluate_match_in_memory_results(
    model, suffix, small_chunks, tmp_path, monkeypatch
):
    if suffix == ".csv":
        monkeypatch.setattr("valuecast.tables.scoring.metrics.MAX_UNGROUPED_ROWS", 300)
    frames = [create_fleet(), interleave_episodes(create_fleet(seed=1)), create_fleet([40], seed=2)]
    frames[0] = frames[0].with_columns(mode=pl.col("mode").replace("idle", "new"))
    paths = write_files(tmp_path, frames, suffix)
    values, verdict = model.predict_table(paths), model.evaluate(paths)
    with small_chunks():
        chunks, chunked = [*model.predict_pieces(paths)], model.evaluate(paths)
    assert sum(map(len, chunks)) == sum(map(len, frames))
    keys = [*model.structure.keys]
    assert pl.concat(chunks)[keys].equals(values[keys])
    np.testing.assert_allclose(pl.concat(chunks).drop(keys), values.drop(keys), rtol=1e-9)

    for name in ("n_rows", "n_episodes", "n_terminated"):
        assert getattr(chunked, name) == getattr(verdict, name)
    assert sorted(chunked.notices) == sorted(verdict.notices)
    assert chunked.share_fitted == pytest.approx(verdict.share_fitted, abs=0.05)
    for actual, in_memory in zip(chunked.scores, verdict.scores, strict=True):
        for name in ("n_scored", "n_cut_off", "n_missing", "rmse", "bias", "spread", "rivals"):
            assert asdict(actual)[name] == pytest.approx(asdict(in_memory)[name], rel=1e-9)
        assert actual.interval[0] < actual.rmse < actual.interval[1]


@pytest.mark.parametrize(
    "learner", [LSTD(0.8), TrueOnlineTD(0.01, lam=0.9), NStepTD(0.01, n=5), MonteCarlo(0.001)]
)
def test_learner_receives_every_row_in_order(learner, small_chunks, tmp_path):
    frames = [create_fleet(), interleave_episodes(create_fleet(seed=1))]
    # The median, which fills an episode's first gap, would be the sample's.
    first = pl.col("aux").fill_null(pl.when(pl.col("step") == 0).then(1.0))
    paths = write_files(tmp_path, [frame.with_columns(first) for frame in frames])
    options = CUSTOM | {"episode": "unit", "terminated": "done", "learner": learner, "passes": 2}
    in_memory = vc.fit_table(paths, **options)
    with small_chunks():
        chunked = vc.fit_table(paths, **options)
    assert "sample" in chunked.verdict.test
    assert str(chunked.verdict).split("\n")[0] == str(in_memory.verdict).split("\n")[0]
    weights = (model.forecasts[0].predictor.value.weights_ for model in (chunked, in_memory))
    np.testing.assert_allclose(*weights, rtol=1e-9)


def test_automatic_model_sums_every_row_with_history(small_chunks, tmp_path):
    paths = write_files(tmp_path, [create_fleet([280]).drop("aux")])
    options = {"signal": "x", "horizon": 5, "state": "x,mode"}
    (in_memory,) = prepare_training(paths, **options).training_sets
    log, target = in_memory.sample, in_memory.target
    with small_chunks(30):
        (chunked,) = prepare_training(paths, **options).training_sets
        cache = CrossValidationCache(log, target.gamma, [0.9], chunked.dataset)
    in_memory = vc.LinearValue(cache.encoder.linear_features, LSTD(0.9), target.gamma).fit(
        cache.data
    )
    equations, size = cache.get_statistics(cache.all_blocks, 0.9)
    assert size == 279
    np.testing.assert_allclose(equations.A, in_memory.equations_.A, atol=1e-9)
    np.testing.assert_allclose(equations.b, in_memory.equations_.b, atol=1e-9)


def test_fit_table_matches_in_memory_accuracy_and_notes(small_chunks, tmp_path):
    (path,) = write_files(tmp_path, [create_fleet([24_000])])
    options = {"signal": "x", "time": "time", "horizon": 5, "state": "aux,mode"}
    in_memory, later = vc.fit_table(path, **options), create_fleet([20_000], seed=3)
    with small_chunks(8000):
        model = vc.fit_table(path, **options)
        model.report(tmp_path / "page.html", path)
    assert model.verdict.notices == in_memory.verdict.notices
    assert model.evaluate(later).rmse < 1.1 * in_memory.evaluate(later).rmse
    assert model.evaluate(path).share_fitted > 0.99
    assert "0.parquet" in (tmp_path / "page.html").read_text("utf-8")


def test_predict_locates_late_invalid_cell_and_keeps_output(small_chunks, tmp_path):
    frame = create_fleet().with_columns(pl.col("x").cast(pl.String))
    model = vc.fit_table(frame, **CUSTOM, **KEYS)
    frame[1900, "x"] = "oops"
    (path,) = write_files(tmp_path, [frame], ".csv")
    for name in ("out.csv", "out.parquet"):
        with small_chunks():
            write_table(model.predict_pieces(create_fleet()), out := tmp_path / name)
            with pytest.raises(vc.DataError, match='line 1902, column "x"'):
                write_table(model.predict_pieces(path), out)
        written = pl.read_csv(out) if name == "out.csv" else pl.read_parquet(out)
        np.testing.assert_allclose(written["value"], model.predict(create_fleet()))
    with small_chunks(), pytest.raises(vc.DataError, match="line 1902"):
        vc.fit_table(path, **CUSTOM, **KEYS)


def test_fit_table_omits_score_if_returns_exceed_sample(small_chunks):
    frame, options = create_fleet([600] * 12), QUESTIONS["time to end"]
    with small_chunks(800):
        model = vc.fit_table(frame, **options)
    assert model.verdict.rmse is None
    assert "beyond the sample" in str(model.verdict)
    assert model.forecasts[0].mean == pytest.approx(599 / 2, rel=0.15)


@pytest.mark.parametrize("gamma", [0.99, 1.0])
def test_subsample_transitions_keeps_history_and_returns(gamma, small_chunks, tmp_path):
    paths = write_files(tmp_path, [create_fleet(), create_fleet(seed=1)])
    options = {"episode": "unit", "terminated": "done", "reward": "reward", "state": "x,step"}
    log = prepare_training(paths, gamma=gamma, **options).training_sets[0].sample
    encoder = Encoder.from_log(log, gamma)
    with small_chunks():
        (chunked,) = prepare_training(paths, gamma=gamma, **options).training_sets
        subsample = subsample_transitions(chunked.dataset, encoder, gamma, 200).data
    assert 200 < len(subsample) < 400
    row_indices = {state.tobytes(): t for t, state in enumerate(encoder.encode_log(log).states)}
    kept = [row_indices[state.tobytes()] for state in subsample.states]
    assert kept == sorted(set(kept))
    actual, in_memory = (
        compute_realised_returns(subsample, gamma),
        compute_realised_returns(log.data, gamma),
    )
    np.testing.assert_allclose(actual.reward_sum, in_memory.reward_sum[kept], atol=1e-9)
    np.testing.assert_allclose(actual.bootstrap_discount, in_memory.bootstrap_discount[kept])


def test_fit_table_learns_episodes_longer_than_segment(small_chunks):
    def wearing(seed):
        rng = np.random.default_rng(seed)
        lives = rng.integers(400, 800, 20)
        wear = np.concatenate([np.arange(life) / life for life in lives])
        noisy = wear**2 + 0.1 * rng.normal(size=len(wear))
        return pl.DataFrame({"unit": np.repeat(np.arange(20), lives), "wear": noisy})

    options = {"episode": "unit", "time_to_end": True, "ends": "terminal"}
    in_memory = vc.fit_table(wearing(0), **options)
    with small_chunks(800):
        model = vc.fit_table(wearing(0), **options)
    assert model.evaluate(wearing(1)).rmse < 1.1 * in_memory.evaluate(wearing(1)).rmse


def test_learner_estimates_censored_episodes_in_every_chunk(small_chunks, tmp_path):
    (censored, _), (later, left) = wearing(0, seen=40), wearing(1)
    with small_chunks(2000):
        model = vc.fit_table(write_files(tmp_path, [censored]), features="linear", **WEAR)
    assert "sample" in model.verdict.test
    assert np.sqrt(np.mean((model.predict(later) - left) ** 2)) < 0.8 * left.std()


@pytest.mark.parametrize("question", ["signals", "reward"])
def test_episodes_that_span_files_give_in_memory_results(question, small_chunks, tmp_path):
    frame, options = interleave_episodes(create_fleet()), QUESTIONS[question] | {"learner": "lstd"}
    paths = write_files(tmp_path, [frame[1000:], frame[:1000]], ".csv")
    model = vc.fit_table(paths, **options)
    values, verdict = model.predict_table(paths), model.evaluate(paths)
    with small_chunks():
        chunked_values, chunked_verdict = model.predict_table(paths), model.evaluate(paths)
        chunked_model = vc.fit_table(paths, **options)
    assert chunked_values["unit", "time"].equals(values["unit", "time"])
    np.testing.assert_allclose(chunked_values.drop("unit", "time"), values.drop("unit", "time"))
    np.testing.assert_allclose(chunked_verdict.rmse, verdict.rmse)
    assert chunked_model.verdict.n_episodes == chunked_verdict.n_episodes == 12
    assert chunked_model.verdict.n_terminated == verdict.n_terminated


def test_online_learner_accepts_late_first_termination(small_chunks, monkeypatch):
    monkeypatch.setattr("valuecast.models.finite_sum.STEP_LIMIT", 100)
    options = QUESTIONS["time to end"] | {"features": "linear", "learner": TrueOnlineTD(1e-4)}
    with small_chunks():
        model = vc.fit_table(create_fleet([290, 50, 50]), **options)
    assert model.verdict.n_terminated == 3


def test_fit_table_learns_rare_event_as_in_memory(small_chunks):
    def create_log(start):
        rng, alarm = np.random.default_rng(start), np.zeros(30_000)
        alarm[start : start + 600] = rng.random(600) < 0.15
        heat = np.convolve(alarm, [0, *0.9 ** np.arange(60)])[:30_000] + rng.normal(0, 0.1, 30_000)
        return pl.DataFrame({"t": np.arange(30_000), "alarm": alarm, "heat": heat})

    options, later = {"signal": "heat", "time": "t", "horizon": 10}, create_log(100)[:800]
    expected = vc.fit_table(create_log(4100), **options)
    with small_chunks(4000):
        model = vc.fit_table(create_log(4100), **options)
    assert [column.name for column in model.inputs.columns] == ["alarm", "heat"]
    assert model.evaluate(later).rmse < 1.25 * expected.evaluate(later).rmse
