import math
import os
from dataclasses import dataclass

import joblib
import numpy as np
import pytest
from matplotlib.figure import Figure

import valuecast as vc
from tests.errors import raises_code
from valuecast.experiments import engine
from valuecast.features import Aggregation, OneHot
from valuecast.learners import LSTD, TD

pytestmark = pytest.mark.slow

WALK = vc.tasks.random_walk(19, max_jump=1)
DATA = WALK.sample(3, seed=0)
MODEL = vc.LinearValue(OneHot(20), TD(0.1), gamma=1.0)
GRID = {"learner__lam": [0.0, 0.8], "learner__step_size": np.array([0.001, 0.1, 5.0])}


@pytest.fixture(scope="module")
def result():
    return vc.sweep(MODEL, GRID, WALK, runs=4, n_episodes=10, seed=7, n_jobs=1)


def test_rows_equal_plain_fits_on_episodes_of_each_run(result):
    assert len(result.rows) == 24
    for row in result.rows:
        assert list(row) == [*GRID, "run", "error"]
        if row["learner__step_size"] < 1:
            model = MODEL.replace(**{name: row[name] for name in GRID})
            model.fit(WALK.sample(10, seed=[7, row["run"]]))
            assert row["error"] == pytest.approx(math.sqrt(WALK.value_error(model)), rel=1e-13)
        else:
            assert row["error"] == math.inf
    assert not MODEL.weights_.any()


def test_best_settings_have_lowest_mean_error(result):
    curves = vc.learning_curve(result.best_model, WALK, 10, runs=4, seed=7)[:, -1]
    assert result.best_settings["learner__step_size"] == 0.1
    assert result.summary[0]["error"] == pytest.approx(curves.mean())
    assert result.summary[0]["error"] == result.errors.mean(axis=0).min()
    assert result.summary[0]["standard_error"] == pytest.approx(curves.std(ddof=1) / 2)
    assert math.sqrt(WALK.value_error(result.best_model)) == pytest.approx(curves[0])
    assert [row["diverged"] for row in result.summary] == [0, 0, 0, 0, 4, 4]
    assert "6 settings × 4 runs, 8 diverged" in repr(result)


def test_settings_are_ranked_within_each_gamma():
    grid = {"learner__step_size": [0.001, 0.1], "gamma": [1, 0.1, 0.5]}
    result = vc.sweep(MODEL, grid, WALK, runs=3, n_episodes=10)
    assert result.settings[result.errors.mean(axis=0).argmin()]["gamma"] == 0.1
    assert result.best_settings == {"learner__step_size": 0.1, "gamma": 1}
    ranked = [(row["gamma"], row["learner__step_size"]) for row in result.summary]
    assert ranked == [(gamma, size) for gamma in (0.1, 0.5, 1) for size in (0.1, 0.001)]


def test_best_model_of_other_gammas_requires_score():
    def find_best_gamma(gammas, **options):
        return vc.sweep(MODEL, {"gamma": gammas}, WALK, n_episodes=50, **options).best_model.gamma

    assert find_best_gamma([0.5]) == 0.5
    assert (
        find_best_gamma([0.1, 0.99], score=lambda model: WALK.value_error(model, gamma=1)) == 0.99
    )
    with raises_code(vc.SettingError, "sweep.incomparable_gammas"):
        find_best_gamma([0.1, 0.99])


def test_sweep_forwards_passes_to_fit():
    result = vc.sweep(MODEL, {}, WALK, n_episodes=5, passes=3)
    model = MODEL.replace().fit(WALK.sample(5, seed=[0, 0]), passes=3)
    assert result.errors.item() == pytest.approx(math.sqrt(WALK.value_error(model)), rel=1e-13)
    np.testing.assert_array_equal(result.best_model.weights_, model.weights_)


def test_best_model_raises_if_every_setting_diverged():
    result = vc.sweep(MODEL, {"learner__step_size": [5.0]}, WALK, n_episodes=10)
    assert result.rows == [{"learner__step_size": 5.0, "run": 0, "error": math.inf}]
    with raises_code(vc.DivergenceError, "sweep.all_diverged"):
        _ = result.best_model


@pytest.mark.parametrize("backend", [None, "threading", "loky", "multiprocessing"])
def test_result_is_equal_on_every_backend(result, backend, monkeypatch):
    monkeypatch.setattr(engine, "JOB_SECONDS", 1e-9)
    with joblib.parallel_config(**{"backend": backend} if backend else {}):
        assert vc.sweep(MODEL, GRID, WALK, 4, 10, seed=7, n_jobs=2).rows == result.rows


def test_sweep_runs_on_active_backend():
    data = WALK.sample(n_steps=200_000, seed=0)  # Large enough to be shared through a file.
    with joblib.parallel_config(backend="loky"):
        pids = vc.sweep(MODEL, {}, data, runs=3, n_jobs=2, score=lambda model: os.getpid())
    assert os.getpid() not in pids.errors


def test_trajectories_are_scored_on_holdout_segment():
    steps = np.arange(100)
    data = vc.Trajectories.from_transitions(steps, steps + 1, steps + 1, steps % 10 == 9)
    model, holdout_states = vc.LinearValue(OneHot(101), TD(1.0), gamma=0.0), []

    def score(model, held_out):
        holdout_states.append(held_out.states[held_out.transition_rows, 0])
        assert np.flatnonzero(model.predict(steps) == 0).tolist() == holdout_states[-1].tolist()
        return 0

    vc.sweep(model, {}, data, runs=20, score=score, n_jobs=1)
    assert holdout_states[0].tolist() == list(range(80, 100))
    assert {(rows[0] % 10, len(rows)) for rows in holdout_states} == {(0, 20)}
    assert len({rows[0] for rows in holdout_states}) > 5
    result = vc.sweep(model, {}, data)
    assert result.rows[0]["error"] == pytest.approx(np.sqrt(np.mean((steps[80:] + 1) ** 2)))
    assert result.best_model.predict(steps).all()


def test_sweep_accepts_one_episode_with_many_predictions():
    states = np.arange(2001) % 4
    rewards = np.column_stack([states[1:], -states[1:]])
    data = vc.Trajectories.from_episodes([states], [rewards], False)
    model = vc.LinearValue(OneHot(4), LSTD(), gamma=0.5)
    result = vc.sweep(model, {"features": [Aggregation(0, 3, 1), OneHot(4)]}, data, runs=3)
    assert result.errors[:, 1].max() < 1e-9 < 0.1 < result.errors[:, 0].min()
    assert result.table()["features"][-1] == repr(OneHot(4))


def test_sweep_applies_n_steps_weighting_and_score():
    options = {"n_steps": 500, "n_jobs": 1}
    uniform = vc.sweep(MODEL, {}, WALK, weighting="uniform", **options)
    squared = vc.sweep(MODEL, {}, WALK, score=lambda m, t: t.value_error(m, "uniform"), **options)
    assert uniform.errors**2 == pytest.approx(squared.errors)
    assert vc.sweep(MODEL, {}, WALK, score=lambda m: np.nan, **options).errors == math.inf


def test_model_seed_is_offset_by_run():
    @dataclass(eq=False, repr=False)
    class Seeded(vc.LinearValue):
        seed: int = 0

    model = Seeded(OneHot(20), gamma=1.0, seed=5)
    assert vc.sweep(model, {}, WALK, 3, 1, score=lambda m: m.seed).errors.T.tolist() == [[5, 6, 7]]


def test_table_and_plot_show_mean_errors():
    grid = {"learner__step_size": [0.2, "auto", 0.001, 5.0], "learner__lam": [0, 0.5]}
    result = vc.sweep(MODEL, grid, WALK, runs=3, n_episodes=10)
    assert result.table().shape == (24, 4)
    assert result.table(summary=True)["learner__lam"].unique().sort().to_list() == [0, 0.5]
    ax = vc.plots.sweep_study(result, ax=Figure().subplots())
    means = result.errors.mean(axis=0).reshape(4, 2)
    for j, label in enumerate(["lam = 0", "lam = 0.5"]):
        assert ax.lines[j].get_label() == label
        expected = [[0.001, means[2, j]], [0.2, means[0, j]], [5, np.nan]]
        np.testing.assert_allclose(ax.lines[j].get_xydata(), expected)
        assert ax.lines[2 + j].get_ydata()[0] == means[1, j]
    assert ax.get_xscale() == "log"
    with raises_code(
        vc.SettingError, "plot.setting_not_numeric", choices="learner__step_size, learner__lam"
    ):
        vc.plots.sweep_study(result, "gamma")


@pytest.mark.parametrize(
    ("changes", "code", "parameters"),
    [
        ({"model": TD()}, "sweep.invalid_model", {}),
        ({"grid": [0.1]}, "grid.not_mapping", {}),
        ({"grid": {"gamma": 0.5}}, "grid.no_values", {"name": "gamma"}),
        ({"grid": {"learner__step_size": "auto"}}, "grid.no_values", {"values": "auto"}),
        ({"grid": {"gamma": []}}, "grid.no_values", {"name": "gamma"}),
        ({"grid": {"alpha": [1]}}, "setting.unknown", {"name": "alpha"}),
        (
            {"grid": {"learner__lam": [0.5, 2]}, "score": pytest.fail},
            "number.invalid",
            {"value": 2},
        ),
        ({"grid": dict.fromkeys("abcdef", range(100))}, "integer.invalid", {"value": 100**6}),
        ({"runs": 10**9}, "integer.invalid", {"name": "Settings × runs"}),
        ({"n_episodes": None}, "sweep.no_run_length", {}),
        ({"source": DATA}, "sweep.length_with_trajectories", {}),
        ({"source": "walk.csv"}, "sweep.invalid_source", {"source": "walk.csv"}),
        ({"source": DATA, "n_episodes": None, "held_out": 1}, "held_out.out_of_range", {}),
        ({"n_jobs": 0}, "n_jobs.zero", {}),
        ({"seed": -1}, "integer.invalid", {"name": "seed"}),
        ({"score": "rmse"}, "score.not_callable", {"score": "rmse"}),
        ({"score": lambda model: model.weights_}, "score.not_scalar", {}),
    ],
)
def test_sweep_rejects_invalid_arguments(changes, code, parameters):
    arguments = {"model": MODEL, "grid": {}, "source": WALK, "n_episodes": 2} | changes
    with raises_code(vc.SettingError, code, **parameters):
        vc.sweep(**arguments)


def test_sweep_rejects_mostly_truncated_returns(caplog):
    walk = vc.tasks.random_walk(19, max_jump=1)
    data = walk.sample(300, seed=0, max_length=30)
    model = vc.LinearValue(vc.features.OneHot(20), gamma=1.0)
    assert model.evaluate(walk.sample(300, seed=0)).is_fair
    assert not model.evaluate(data).is_fair
    assert "Most returns are cut off" in caplog.text
    with raises_code(vc.DataError, "sweep.truncated_returns"):
        vc.sweep(model, {"learner__lam": [0, 0.9]}, data)


def test_sweep_ignores_unscorable_gamma():
    data = vc.tasks.random_chain(5).sample(n_steps=400, seed=0)
    model = vc.LinearValue(vc.features.OneHot(5), gamma=[0.5, 0.999]).fit(data)
    evaluation = model.evaluate(data)
    single_gamma = model.replace(gamma=0.5).fit(data).evaluate(data)
    np.testing.assert_allclose(evaluation.rmse, [single_gamma.rmse, np.nan])
    assert evaluation.n_scored.tolist() == [single_gamma.n_scored, 0]
    assert np.isfinite(vc.sweep(model, {}, data).errors).all()
