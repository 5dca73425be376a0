import numpy as np

from valuecast.automatic.trees import boosting, kernels


def test_fit_forest_stump_finds_threshold_and_leaf_weights():
    states = np.random.default_rng(0).integers(10, size=(500, 3)).astype(float)
    is_above = states[:, 1] >= 7
    forest = boosting.Booster(states).fit_forest(
        np.arange(500), 2.0 * is_above - 1, tree_count=1, depth=1
    )
    assert (forest.features.splits.item(), forest.features.edges.item()) == (1, 6.5)
    counts = np.bincount(is_above)
    expected = kernels.STEP_SIZE * counts * [-1, 1] / (counts + kernels.L2_PENALTY)
    np.testing.assert_allclose(forest.weights, expected)


def test_fit_forest_learns_interaction_from_given_rows():
    states = np.random.default_rng(0).normal(size=(4000, 8))
    targets = 1.0 * (states[:, 2] > 0.5) * (states[:, 5] < 0)
    rows = np.arange(0, 4000, 2)
    forest = boosting.Booster(states).fit_forest(rows, targets[rows], tree_count=80, depth=3)
    errors = forest.features.transform(states) @ forest.weights - targets
    assert errors[1::2].std() < 0.25 * targets.std()
    assert set(np.argsort(forest.gains)[-2:]) == {2, 5}
