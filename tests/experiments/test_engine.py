"""Packed settings are compared with separate fits, which a `score` forces."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.experience import MAPS, generate_transitions
from valuecast.experiments import engine, lane_runner, packing, source
from valuecast.features import Aggregation, Fourier, OneHot, Tiles
from valuecast.learners import LSTD, TD, Decay, MonteCarlo, NStepTD, TrueOnlineTD
from valuecast.sweeps.trials import Sampled

pytestmark = pytest.mark.slow

WALK = vc.tasks.random_walk(60, max_jump=8)
MODEL = vc.LinearValue(Tiles(1, 60, 4, 3), TD(), gamma=1.0)
WALK_SOURCE = Sampled(WALK, 0, 1, None, "uniform").create_source()
RECORDED = generate_transitions(600, ending=0.01).data()
ALPHA, LAMBDA = "learner__step_size", "learner__lam"


@pytest.fixture(params=[1, pytest.param(4, marks=pytest.mark.slow)], ids="width {}".format)
def each_width(request, monkeypatch):
    monkeypatch.setattr(packing, "WIDTHS", (request.param,))


def score_separately(model, truth):
    if isinstance(truth, vc.MRP):
        return math.sqrt(truth.value_error(model))
    return math.sqrt(np.mean(np.square(model.evaluate(truth).rmse)))


def assert_matches_separate_fits(*arguments, **options):
    errors = vc.sweep(*arguments, n_jobs=1, **options).errors
    expected = vc.sweep(*arguments, n_jobs=1, score=score_separately, **options).errors
    assert_allclose(errors, expected, rtol=1e-9)
    return errors


@pytest.mark.parametrize(
    "grid",
    [
        {ALPHA: [0, 0.01, "auto", 0.1, 3, Decay(0.1, 9)], LAMBDA: [0.9, 0, 0.3, 1, 0.995]},
        {"learner": [NStepTD(n=3), MonteCarlo(), NStepTD(n=50)], ALPHA: [0.01, 0.03, 2]},
        {ALPHA: [Decay(1, 50, 0.75)], f"{ALPHA}__initial": [0.01, 0.1], "gamma": [0.5, 1]},
        {"learner": [TD(0.1, 0.5, "replacing"), LSTD(), TD(0.1)], "initial_weights": [None, 0.2]},
        {ALPHA: [0.01, 0.05], "features": [OneHot(61), Aggregation(1, 60, 4), OneHot(61)]},
        {LAMBDA: [0.2, 0.99, 0.7], "features__size": [300, 5000]},
    ],
    ids=["traces", "returns", "decay", "learners", "features", "hashed"],
)
def test_sweep_on_mrp_matches_separate_fits(grid, each_width):
    errors = assert_matches_separate_fits(MODEL, grid, WALK, 3, n_steps=300, passes=2)
    assert np.isfinite(errors).any()


@pytest.mark.parametrize("learner", [TD(lam=0.6), NStepTD(n=7), MonteCarlo()], ids=repr)
@pytest.mark.parametrize("is_windowed", [False, True])
def test_sweep_on_trajectories_matches_separate_fits(learner, is_windowed, each_width, monkeypatch):
    if is_windowed:
        monkeypatch.setattr(source, "MAX_TABLE_ENTRIES", 0)
        monkeypatch.setattr(lane_runner, "MAX_BLOCK_ROWS", 40)
        monkeypatch.setattr(lane_runner, "MAX_WINDOW_ROWS", 100)
    model = vc.LinearValue(MAPS["tiles"], learner, gamma=0.9)
    grid = {ALPHA: [0.001, 0.02, "auto"], "gamma": [0.2, 0.6]}
    errors = assert_matches_separate_fits(model, grid, RECORDED, 9, passes=2)
    assert np.isfinite(errors).all()


def test_long_runs_diverge_as_separate_fits_do(monkeypatch):
    monkeypatch.setattr(packing, "WIDTHS", (4,))
    grid = {ALPHA: np.linspace(0.15, 0.45, 24), LAMBDA: [0.9]}
    errors = assert_matches_separate_fits(MODEL, grid, WALK, 2, n_steps=20_000)
    assert 0.1 < np.isinf(errors).mean() < 0.9


def assert_independent_of_packing(model, step_sizes, width, monkeypatch):
    monkeypatch.setattr(packing, "WIDTHS", (4,))
    grid = {ALPHA: [0.003, 1e6, *step_sizes], LAMBDA: [0.1, 0.995, 0.8, 1, 0.5]}
    result = vc.sweep(model, grid, WALK, 3, n_steps=3000, n_jobs=1)
    assert np.isinf(result.errors).sum(axis=1).tolist() == [5] * 3
    for setting, errors in zip(result.settings, result.errors.T, strict=True):
        alone = vc.sweep(model, {name: [setting[name]] for name in grid}, WALK, 3, n_steps=3000)
        assert_array_equal(alone.errors[:, 0], errors)
    monkeypatch.setattr(engine, "JOB_SECONDS", 1e-9)
    monkeypatch.setattr(packing, "WIDTHS", (width,))
    assert_array_equal(vc.sweep(model, grid, WALK, 3, n_jobs=2, n_steps=3000).errors, result.errors)


def test_errors_are_independent_of_other_lanes_and_workers(monkeypatch):
    assert_independent_of_packing(MODEL, [0.02], 4, monkeypatch)


@pytest.mark.parametrize(
    ("features", "learner"), [(Tiles(1, 60, 20, 8), TrueOnlineTD()), (Fourier(1, 60, 9), TD())]
)
def test_errors_are_independent_of_panel_width(features, learner, monkeypatch):
    monkeypatch.setattr(packing, "WIDTHS", (4,))
    model = vc.LinearValue(features, learner, gamma=1.0)
    assert_matches_separate_fits(model, {ALPHA: [0.003, "auto"], LAMBDA: [0.5, 1]}, WALK, 2, 30)
    assert_independent_of_packing(model, [0.02, "auto"], 32, monkeypatch)


def test_packed_sweep_fits_no_model(monkeypatch):
    monkeypatch.setattr(vc.LinearValue, "fit", pytest.fail)
    grid = {ALPHA: [0.01, 0.1], "features__tiles": [2, 4]}
    assert np.isfinite(vc.sweep(MODEL, grid, WALK, 2, 5).errors).all()


def create_groups(models):
    variants = [packing.create_variant(model, model.learner, i) for i, model in enumerate(models)]
    return packing.create_groups(variants, WALK_SOURCE)


def test_equal_feature_maps_share_one_group():
    models = [MODEL.replace(learner__step_size=alpha) for alpha in (0.1, 0.2)]
    groups = create_groups([*models, models[0].replace(features__tiles=5)])
    assert [group.indices.tolist() for group in groups] == [[0, 1], [2]]


@pytest.mark.parametrize("setting_count", [1, 5, 33, 48, 70, 1500])
@pytest.mark.parametrize("worker_count", [1, 3])
def test_shards_hold_each_setting_once(setting_count, worker_count, monkeypatch):
    monkeypatch.setattr(packing, "WIDTHS", (4, 8, 16, 32))
    (group,) = create_groups([MODEL] * setting_count)
    groups = [packing.select_width(group, 4, 1, worker_count)]
    shards = packing.split_shards(groups, worker_count, WALK_SOURCE)
    indices = [[index for group in shard for index in group.indices] for shard in shards]
    assert sorted(index for shard in indices for index in shard) == [*range(setting_count)]
    assert max(map(len, indices)) <= packing.MAX_SHARD_LANES
    assert len(shards) >= min(worker_count, setting_count // 32)


def test_sweep_is_unaffected_by_later_change_of_model():
    model = vc.LinearValue(Tiles(1, 60, 4, 3), TD(Decay(0.1)), gamma=1.0)
    result, expected = vc.sweep(model, {}, WALK, n_episodes=3), repr(model)
    model.features.tiles, model.learner.step_size.initial = 9, 0.5
    assert repr(result.best_model) == expected


@pytest.mark.parametrize(
    ("gamma", "code"), [(1.0, "return.unbounded"), (0.999, "evaluation.nothing_scored")]
)
def test_packed_sweep_rejects_unscorable_trajectories(gamma, code):
    data = vc.tasks.random_chain(5).sample(n_steps=200, seed=0)
    with raises_code(vc.DataError, code):
        vc.sweep(vc.LinearValue(OneHot(5), TD(), gamma=gamma), {ALPHA: [0.1, 0.2]}, data)


@pytest.mark.parametrize("value", [-1, math.nan, math.inf, True, None])
def test_sweep_rejects_invalid_step_size_among_valid_ones(value):
    with raises_code(vc.SettingError, "number.invalid", name="step_size"):
        vc.sweep(MODEL, {ALPHA: [0.1, value, 0.2]}, WALK, n_episodes=1)
