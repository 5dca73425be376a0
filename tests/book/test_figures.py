"""Each figure shows what Sutton and Barto's does. Expected errors are read off their plots."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from valuecast.book import aggregation, bases, bound, coarse, studies, tiles


def find_minima(table):
    """Each method's minimum error, and the step size that gives it."""
    step_sizes = table.pop("step size")
    return {label: (errors.min(), step_sizes[errors.argmin()]) for label, errors in table.items()}


def compute_covariance(table, column):
    """The covariance of x and y, weighted by a column."""
    return np.cov(table["x"], table["y"], aweights=table[column])


@pytest.fixture
def few_step_sizes(monkeypatch):
    monkeypatch.setattr(studies, "STEP_SIZES", np.array([0.05, 0.2, 0.3, 0.4, 0.6, 0.8]))


def test_monte_carlo_approaches_best_weights():
    table = aggregation.draw_monte_carlo_aggregation(Figure())
    assert table["learned"] == pytest.approx(table["best"], abs=0.04)
    assert table["learned"][[0, -1]] == pytest.approx([-0.82, 0.82], abs=0.015)


def test_td_converges_to_flatter_fixed_point():
    table = aggregation.draw_td_aggregation(Figure())
    assert table["learned"] == pytest.approx(table["fixed point"], abs=0.025)
    assert np.ptp(table["learned"]) < 1.5 < np.ptp(table["true"])


@pytest.mark.usefixtures("few_step_sizes")
def test_n_step_study_is_minimal_at_intermediate_n():
    minima = find_minima(studies.draw_n_step_study(Figure(), run_count=40))
    assert min(minima, key=minima.get) == "n = 4"
    assert minima["n = 4"] == pytest.approx((0.29, 0.4), abs=0.015)
    assert minima["n = 1"][0] == pytest.approx(0.35, abs=0.015)
    assert minima["n = 512"][0] > 0.45


@pytest.mark.usefixtures("few_step_sizes")
def test_lambda_studies_show_true_online_is_stable():
    accumulating, true_online = (
        studies.draw_td_lambda_study(Figure(), 50),
        studies.draw_true_online_study(Figure(), 50),
    )
    assert accumulating["λ = 1"][-1] == np.inf
    assert true_online["λ = 1"].max() < 1
    accumulating, true_online = find_minima(accumulating), find_minima(true_online)
    assert (
        min(accumulating, key=accumulating.get)
        == min(true_online, key=true_online.get)
        == "λ = 0.8"
    )
    assert true_online["λ = 0.8"][0] < accumulating["λ = 0.8"][0]
    assert [accumulating["λ = 0.8"][0], true_online["λ = 0.8"][0]] == pytest.approx(
        [0.26, 0.255], abs=0.02
    )


def test_fourier_has_lower_error_than_polynomials():
    table = bases.draw_basis_comparison(Figure(), run_count=3)
    for order in 5, 10, 20:
        assert table[f"Fourier, order {order}"][-500:].mean() == pytest.approx(0.055, abs=0.02)
        assert table[f"Polynomial, order {order}"][-500:].mean() == pytest.approx(0.12, abs=0.025)


def test_many_tilings_have_lower_error_than_one():
    table = bases.draw_tiling_comparison(Figure(), run_count=4)
    assert table["One tiling"][-200:].mean() == pytest.approx(0.115, abs=0.01)
    assert table["50 tilings"][-200:].mean() == pytest.approx(0.072, abs=0.015)


def test_generalization_follows_field_shape():
    table = coarse.draw_field_shapes(Figure())
    small, large, long = (
        np.diag(compute_covariance(table, name)) for name in ("small", "large", "long")
    )
    assert (large > 3 * small).all()
    assert long[1] > 5 * long[0]


def test_field_width_affects_only_early_learning():
    table = coarse.draw_field_widths(Figure())
    early, late = (
        np.std(table[f"width 0.2, {n} examples"] - table[f"width 1.0, {n} examples"])
        for n in (10, 10240)
    )
    assert early > 3 * late
    assert np.std(table["width 0.4, 10240 examples"] - table["true"]) < 0.12


def test_four_tilings_learn_in_one_update():
    assert set(tiles.draw_four_tilings(Figure())["value"]) == {0, 0.25, 0.5, 0.75, 1}


def test_uniform_offsets_generalize_along_diagonal():
    table = tiles.draw_offsets(Figure())
    uniform, asymmetric = (
        max(abs(compute_covariance(table, name)[0, 1]) for name in table if offsets in name)
        for offsets in ("(1, 1)", "(1, 3)")
    )
    assert uniform > 2 * asymmetric


def test_fixed_point_error_lies_between_minimum_and_bound():
    table = bound.draw_fixed_point_bound(Figure())
    minimum, td, upper_bound = table["best possible"], table["TD fixed point"], table["bound"]
    assert (minimum <= td + 1e-9).all()
    assert (td <= upper_bound + 1e-9).all()
    assert (td / minimum).max() > 2
    assert upper_bound[table["lambda"] == 1] == pytest.approx(minimum[table["lambda"] == 1])


def test_only_joint_tilings_learn_interaction():
    table = tiles.draw_interaction(Figure())
    assert np.std(table["separate tilings"] - table["true"]) > 0.499  # The best constant gives 0.5.
    assert np.std(table["joint tilings"] - table["true"]) < 0.1
