"""`from_data` excludes outliers from a range, and nothing else."""

import numpy as np
import pytest

from tests.features.reference import as_dense
from valuecast.features import RBF, Aggregation, Coarse, Fourier, OneHot, Polynomial, Tiles
from valuecast.features.kernels.outliers import find_robust_range

INLIERS = np.linspace(0, 5, 2000)


@pytest.mark.parametrize(
    ("outliers", "expected"),
    [([9999], [0, 6]), ([-1e300], [-1, 5]), ([9999, 9999, -9999, 1e6, 50], [-1, 6])],
)
@pytest.mark.parametrize("map_class", [Aggregation, Tiles, Polynomial, Fourier, Coarse, RBF])
def test_from_data_excludes_outliers(map_class, outliers, expected):
    features = map_class.from_data(np.append(INLIERS, outliers))
    assert repr(features) == repr(map_class.from_data(expected))


def test_find_robust_range_excludes_outlier_of_small_sample():
    assert find_robust_range(np.c_[[0, 1, 2, 3, 4, 5, 9999.0]]).ravel().tolist() == [0, 6]


@pytest.mark.parametrize("row_count", [1, 2, 3, 30, 1000, 20_000])
def test_find_robust_range_keeps_heavy_tails_and_rare_values(row_count):
    generator = np.random.default_rng(0)
    is_rare = generator.random(row_count) < 0.001
    columns = [
        generator.normal(size=row_count),
        generator.lognormal(size=row_count),
        generator.standard_t(3, row_count),
        is_rare,
        ~is_rare,
        is_rare * generator.exponential(size=row_count),
        is_rare * generator.choice([-1, 1], row_count),
        np.where(np.arange(row_count) % 100 == 99, 1500, generator.random(row_count)),
    ]
    states = np.column_stack(columns)
    np.testing.assert_array_equal(find_robust_range(states), [states.min(0), states.max(0)])


@pytest.mark.parametrize("map_class", [Aggregation, Tiles])
def test_outliers_share_no_cell_with_inliers(map_class):
    features = map_class.from_data(np.append(INLIERS, [-9999, 9999]))
    inlier_cells = as_dense(features.transform(INLIERS)).any(axis=0)
    assert not as_dense(features.transform([-9999, 9999]))[:, inlier_cells].any()


def test_rare_flag_stays_distinguishable_beside_outlier():
    features = Tiles.from_data([0] * 2000 + [1, 1, 1, 9999])
    assert not np.intersect1d(features.indices(0), features.indices(1)).size


def test_categories_keep_outliers_and_periods_get_no_margin():
    values = np.append(np.arange(2000) % 6, 99)
    features = Tiles.from_data(np.c_[values, values, values], 8, 8, [0, 1, 0], integer=[1, 0, 0])
    assert features.high == [99, 5, 6]
    assert OneHot.from_data(values).n_features == 100
