import numpy as np

from valuecast.automatic.selection.ensemble import fit_ensemble_weights, select_best_candidate


def test_ensemble_weights_cancel_anticorrelated_errors():
    noise, other = np.random.default_rng(0).normal(size=(2, 800))
    errors = np.column_stack([noise, -3 * noise, 5 * other])
    # A weight s on the second costs (1 - 4s)² + 0.2 (1 + 8s), which is minimal at s = 0.2.
    np.testing.assert_allclose(fit_ensemble_weights(errors), [0.8, 0.2, 0], atol=0.02)
    np.testing.assert_array_equal(select_best_candidate(errors), [1, 0, 0])
