import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import valuecast as vc
from tests.errors import raises_code
from valuecast import plots
from valuecast.features import RBF, Aggregation, Coarse, Fourier, Tiles

WALK = vc.tasks.random_walk(20, 2)
MODEL = vc.LinearValue(Aggregation(1, 20, 2), gamma=1, initial_weights=[-1, 1])
TILES = Tiles([0, 0], [1, 1], 2, 4)


@pytest.fixture
def ax():
    figure = Figure((2, 2))
    yield figure.subplots()
    figure.draw_without_rendering()


def test_values_draws_true_values_estimates_and_distribution(ax):
    assert plots.values(MODEL, WALK, ax=ax) is ax
    true, learned = (line.get_ydata() for line in ax.lines)
    np.testing.assert_array_equal(true, WALK.values(1))
    assert learned.tolist() == [-1] * 10 + [1] * 10
    shaded = ax.figure.axes[1].collections[0].get_paths()[0].vertices
    assert shaded[:, 1].max() == WALK.distribution().max()


def test_plots_create_axes_by_default():
    ax = plots.learning_curves([3, 2, 1])
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


def test_learning_curves_show_mean_and_two_standard_errors(ax):
    plots.learning_curves({"a": [[4, 1], [6, 1]], "b": [[1, 1], [np.inf] * 2]}, every=10, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[10, 5], [20, 1]]
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {1, 3, 7}
    assert ax.get_legend_handles_labels()[1] == ["a", "b (1 of 2 runs diverged)"]


def test_parameter_study_marks_best_setting(ax):
    plots.parameter_study([0.1, 0.2, 0.4], [[3, 1, np.inf], [3, 2, 0]], ax=ax)
    assert ax.collections[-1].get_offsets().tolist() == [[0.2, 1.5]]


def test_surface_maps_first_dimension_to_x(ax):
    plots.surface(lambda s: s[:, 0] + 10 * s[:, 1], [0, 0], [2, 4], resolution=2, ax=ax)
    assert ax.collections[0].get_array().tolist() == [[10.5, 11.5], [30.5, 31.5]]


def test_surface_supports_one_dimension_and_3d_axes(ax):
    line = plots.surface(MODEL, 1, 20, resolution=4, ax=ax).lines[0]
    assert line.get_ydata().tolist() == [-1, -1, 1, 1]
    ax_3d = Figure().add_subplot(projection="3d")
    plots.surface(lambda s: 100 + s[:, 0], [0, 0], [1, 1], resolution=4, ax=ax_3d)
    assert 100 < np.mean(ax_3d.get_zlim()) < 101


def test_generalization_equals_fraction_of_shared_tiles(ax):
    plots.generalization(TILES, [0.4, 0.6], [0, 0], [1, 1], resolution=16, ax=ax)
    assert set(ax.collections[0].get_array().ravel()) == {0, 0.25, 0.5, 0.75, 1}


def test_generalization_of_dense_features_is_one_at_state(ax):
    plots.generalization(Fourier(0, 1, 3), 0.25, 0, 1, resolution=2, ax=ax)
    assert ax.lines[0].get_ydata()[0] == pytest.approx(1)


@pytest.mark.parametrize("state", [[0.3, 0.6], [1, 1], [0, 0]])
def test_receptive_fields_fills_one_tile_per_tiling(ax, state):
    plots.receptive_fields(TILES, state, ax=ax)
    assert [tile.get_bbox().contains(*state) for tile in ax.patches] == [True] * 4


def test_receptive_fields_draws_one_row_per_1d_tiling(ax):
    plots.receptive_fields(Tiles(0, 1, 2, 3), 0.3, ax=ax)
    assert [tile.get_center()[1] for tile in ax.patches] == pytest.approx([0, 1, 2])


@pytest.mark.parametrize("map_class", [Coarse, RBF])
@pytest.mark.parametrize(("state", "counts"), [([0.1, 0], [1, 2]), (None, [3, 0])])
def test_receptive_fields_highlights_active_fields(ax, map_class, state, counts):
    plots.receptive_fields(map_class([[0, 0], [0.3, 0], [2, 2]], 0.5), state, ax=ax)
    assert [len(group.get_paths()) for group in ax.collections] == counts


def test_receptive_fields_draws_one_row_per_interval(ax):
    plots.receptive_fields(Coarse([0, 1], 0.5), 0.2, ax=ax)
    assert ax.collections[0].get_segments()[1].tolist() == [[0.5, 1], [1.5, 1]]


@pytest.mark.parametrize(
    ("draw", "code", "parameters"),
    [
        (
            lambda: plots.values({"a": MODEL, "b": MODEL.replace(gamma=0.5)}, WALK),
            "gamma.ambiguous",
            {},
        ),
        (lambda: plots.values(WALK, MODEL), "mrp.wrong_type", {}),
        (lambda: plots.surface(MODEL, [0] * 3, [1] * 3), "plot.invalid_region", {}),
        (lambda: plots.receptive_fields(Fourier(0, 1, 2)), "plot.no_fields", {}),
        (
            lambda: plots.receptive_fields(Tiles([0] * 3, [1] * 3)),
            "plot.too_many_dimensions",
            {"width": 3},
        ),
        (lambda: plots.generalization(Coarse([0], 0.1), 0.5, 0, 1), "plot.no_active_features", {}),
    ],
)
def test_plots_reject_invalid_arguments(draw, code, parameters):
    with raises_code(vc.ValuecastError, code, **parameters):
        draw()


def test_values_accepts_arrays_and_functions(ax):
    plots.values({"Mine": np.arange(20), "Half": lambda s: s / 2}, WALK, gamma=1, ax=ax)
    assert [line.get_ydata()[-1] for line in ax.lines[1:]] == [19, 10]
    with raises_code(vc.SettingError, "gamma.ambiguous"):
        plots.values(np.zeros(20), WALK)
    with raises_code(vc.SettingError, "model.wrong_type"):
        plots.surface(np.zeros((4, 4)), [0, 0], [1, 1])


def test_learning_curves_clip_outlying_curve(ax):
    plots.learning_curves(np.ones((3, 2, 5)) * [[[1]], [[0.8]], [[500]]], ax=ax)
    assert (len(ax.lines), ax.get_ylim()) == (3, (0, 2))
