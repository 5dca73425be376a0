import numpy as np
import pytest

from valuecast.automatic.trees import kernels


@pytest.mark.parametrize("seed", range(4))
def test_grow_trees_matches_exhaustive_split_search(seed):
    rng = np.random.default_rng(seed)
    row_count, depth = rng.integers(100, 900), 2 + seed
    bins = rng.integers([[2], [9], [64]], size=(3, row_count)).astype(np.uint8)
    targets = (bins[0] * np.sin(bins[2] / 9) + rng.standard_t(2, row_count)) * 10.0 ** (
        3 * seed - 6
    )
    sample, columns = (
        rng.integers(row_count, size=(1, row_count), dtype=np.uint32),
        np.uint32([[2, 0, 1]]),
    )
    tree, residuals = kernels.Trees.allocate(1, depth), targets.copy()
    kernels.grow_trees(
        bins,
        residuals,
        sample,
        columns,
        tree,
        kernels.TreeBuffers.allocate(row_count, row_count, 3, 2**depth - 1),
    )

    def compute_score(rows):
        return targets[rows].sum() ** 2 / (len(rows) + kernels.L2_PENALTY)

    def compute_gain(rows, column, threshold):
        sides = rows[bins[column, rows] <= threshold], rows[bins[column, rows] > threshold]
        return (sum(map(compute_score, sides)) - compute_score(rows)) * (
            min(map(len, sides)) >= kernels.MIN_LEAF_SIZE
        )

    nodes = np.zeros(row_count, int)
    for node, (column, threshold) in enumerate(
        zip(tree.splits[0], tree.thresholds[0], strict=True)
    ):
        rows = sample[0][nodes[sample[0]] == node]
        best_gain = max(compute_gain(rows, j, b) for j in range(3) for b in range(64))
        np.testing.assert_allclose(
            [compute_gain(rows, column, threshold), tree.gains[0, node]], best_gain, rtol=1e-4
        )
        nodes = np.where(nodes == node, 2 * node + 1 + (bins[column] > threshold), nodes)
    np.testing.assert_allclose(targets - residuals, tree.weights[0, nodes + 1 - 2**depth])
