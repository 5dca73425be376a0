"""Curves are compared with the value error after a fit on each prefix of a sample."""

import numpy as np
import pytest

import valuecast as vc
from tests.errors import raises_code
from valuecast.exact import learning_curves, source
from valuecast.experiments import engine
from valuecast.features import Aggregation, Fourier, OneHot, Tiles
from valuecast.learners import LSTD, TD, MonteCarlo

WALK = vc.tasks.random_walk(60, max_jump=8)
MODEL = vc.LinearValue(Aggregation(1, 60, 6), TD(0.1), gamma=1)


def compute_reference_curve(model, mrp, episode_counts, seed, weighting="on-policy", **options):
    fits = (model.replace().fit(mrp.sample(n, seed=seed, **options)) for n in episode_counts)
    return np.sqrt([mrp.value_error(fitted, weighting) for fitted in fits])


@pytest.mark.parametrize("weighting", ["on-policy", "uniform", np.arange(60)], ids=["μ", "1", "s"])
@pytest.mark.parametrize(
    "model",
    [
        MODEL,
        vc.LinearValue(Tiles(1, 60, 4, 4, size=4096), TD(0.02, lam=0.5), gamma=0.9),
        vc.LinearValue(Fourier(1, 60, 3), MonteCarlo(), gamma=1, initial_weights=0.5),
        vc.LinearValue(lambda s: np.hstack([s / 60, s**0]), LSTD(), gamma=1),
    ],
    ids=["groups", "hashed", "automatic", "custom"],
)
def test_learning_curve_matches_exact_errors(model, weighting):
    curve = vc.learning_curve(model, WALK, 14, runs=2, every=3, weighting=weighting, seed=5)
    expected = [
        compute_reference_curve(model, WALK, [3, 6, 9, 12], [5, run], weighting) for run in range(2)
    ]
    np.testing.assert_allclose(curve, expected, rtol=1e-7)


def test_learning_curve_offsets_network_seed_by_run():
    network = vc.NeuralValue((4,), TD(0.01), gamma=1, seed=3, features=MODEL.features)
    curve = vc.learning_curve(network, WALK, 6, runs=2, every=3)
    for run in range(2):
        expected = compute_reference_curve(network.replace(seed=3 + run), WALK, [3, 6], [0, run])
        np.testing.assert_allclose(curve[run], expected, rtol=1e-5)


def test_learning_curve_truncates_continuing_task():
    chain, model = vc.tasks.random_chain(9), vc.LinearValue(OneHot(9), TD(0.1), gamma=0.8)
    (curve,) = vc.learning_curve(model, chain, 6, every=2, max_length=20)
    np.testing.assert_allclose(
        curve, compute_reference_curve(model, chain, [2, 4, 6], 0, max_length=20)
    )


def test_learning_curves_ignore_batching_and_workers(monkeypatch):
    expected = vc.learning_curve(MODEL, WALK, 50, runs=3, n_jobs=1)
    monkeypatch.setattr(source, "BATCH_ROWS", 400)
    monkeypatch.setattr(engine, "JOB_SECONDS", 1e-9)
    for curve in learning_curves([MODEL, MODEL.replace()], WALK, 50, runs=3, n_jobs=2):
        np.testing.assert_allclose(curve, expected, rtol=1e-13)


def test_learning_curve_neither_uses_nor_modifies_fitted_weights():
    fitted = MODEL.replace().fit(WALK.sample(20, seed=9))
    before = fitted.weights_
    curve = vc.learning_curve(fitted, WALK, 5)
    np.testing.assert_array_equal(fitted.weights_, before)
    np.testing.assert_array_equal(curve, vc.learning_curve(MODEL, WALK, 5))


def test_learning_curves_isolate_diverged_model():
    unstable = MODEL.replace(learner=TD(30.0))
    diverged, converged = learning_curves([unstable, MODEL], WALK, 100, runs=2)
    assert np.isposinf(diverged).all()
    assert np.isfinite(converged).all()


@pytest.mark.parametrize(
    ("changes", "code", "parameters"),
    [
        ({"every": 11}, "integer.invalid", {"name": "every"}),
        ({"runs": 0}, "integer.invalid", {"name": "runs"}),
        ({"runs": 10**12}, "integer.invalid", {"name": "The number of errors asked for"}),
        ({"model": TD()}, "model.wrong_type", {}),
        ({"mrp": WALK.sample(1, seed=0)}, "mrp.wrong_type", {}),
        ({"model": MODEL.replace(gamma=[0.5, 0.9])}, "number.invalid", {"name": "gamma"}),
        (
            {"model": MODEL.replace(gamma=0.5), "mrp": vc.tasks.random_chain()},
            "sample.unbounded",
            {},
        ),
    ],
)
def test_learning_curve_rejects_invalid_settings(changes, code, parameters):
    with raises_code(vc.SettingError, code, **parameters):
        vc.learning_curve(**{"model": MODEL, "mrp": WALK, "n_episodes": 10} | changes)
