import numpy as np
import pytest

import valuecast as vc
from tests.tables.logs import WEAR, wearing
from valuecast.tables.fit import prepare_training
from valuecast.tables.sweep import TableSweep


def has_censoring_note(model):
    return any(notice.code == "episode.censored" for notice in model.verdict.notices)


def test_learner_estimates_censored_episodes():
    (censored, _), (later, left) = wearing(0, seen=40), wearing(1)
    model = vc.fit_table(censored, features="linear", **WEAR)
    assert has_censoring_note(model)
    assert np.sqrt(np.mean((model.predict(later) - left) ** 2)) < 0.8 * left.std()


def test_linear_model_clips_time_to_end_at_zero(tmp_path):
    vc.fit_table(wearing(0)[0], features="linear", **WEAR).save(tmp_path / "life.vcast")
    model, later = vc.load(tmp_path / "life.vcast"), wearing(1)[0]
    values, stream = model.predict(later), model.stream()
    assert values.min() == 0 < np.median(values)
    assert [stream.push(row) for row in later.iter_rows(named=True)] == pytest.approx(values)
    assert vc.fit_table(later, features="linear", **WEAR).predict(later).min() == 0


def test_sweep_estimates_censored_episodes(caplog):
    training = prepare_training(wearing(0, seen=40)[0], **WEAR)
    sweep = TableSweep.parse(training, ["linear"], [], [], None, [])
    result = sweep.run_sweep(n_jobs=1)
    assert "learner alone" in caplog.text
    assert has_censoring_note(sweep.fit_best_model(result))
    assert caplog.text.count("learner alone") == 1


@pytest.mark.parametrize(
    ("seen", "question"), [(90, {}), (40, {"time_to_end": False, "reward": "cost", "gamma": 0.99})]
)
def test_learner_bootstraps_from_few_or_discounted_truncations(seen, question):
    log = wearing(0, seen)[0].with_columns(cost=1.0)
    assert 0 < log["failed"].sum() < 80
    assert not has_censoring_note(vc.fit_table(log, features="linear", **WEAR | question))
