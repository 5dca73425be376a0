import numpy as np
import pytest
from gymnasium import make, spaces

from tests.errors import raises_code
from tests.experience import compute_feature_matrix
from tests.features.reference import as_dense, count_outside_states
from valuecast import DataError, SettingError, Trajectories
from valuecast.features import RBF, Aggregation, Coarse, Fourier, OneHot, Polynomial, Tiles

BOUNDED_MAPS = [Aggregation, Tiles, Polynomial, Fourier]
for_every_ranged_map = pytest.mark.parametrize("map_class", [*BOUNDED_MAPS, Coarse, RBF])


@for_every_ranged_map
def test_from_space_equals_from_data_on_corners(map_class):
    space = make("MountainCar-v0").observation_space
    space.seed(0)
    states = [space.sample() for _ in range(20)]
    from_space = map_class.from_space(space, 4)
    from_data = map_class.from_data([space.low, space.high], 4)
    np.testing.assert_array_equal(*(as_dense(f.transform(states)) for f in (from_space, from_data)))
    assert from_space.n_inputs == 2
    assert count_outside_states(map_class.from_space(space), [*states, space.low, space.high]) == 0


@for_every_ranged_map
@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_from_space_names_unbounded_dimension(map_class, bound):
    high = np.float32([1, 2, bound])
    with raises_code(SettingError, "range.unbounded", dimension=2):
        map_class.from_space(spaces.Box(-high, high))
    with raises_code(SettingError, "range.unbounded", dimension=2):
        map_class.from_space(spaces.Box(-high, high), columns=[2, 1])
    bounded = map_class.from_space(spaces.Box(-high, high), columns=[1, 0])
    assert bounded.transform([0, 0, 9]).shape == (1, bounded.n_features)


@for_every_ranged_map
@pytest.mark.parametrize("constant", [0, -3.7, 1e25])
def test_from_data_accepts_constant_column(map_class, constant):
    states = np.column_stack([np.linspace(0, 1, 9), np.full(9, constant)])
    features = map_class.from_data(states)
    assert len(np.unique(as_dense(features.transform(states)), axis=0)) > 5
    assert count_outside_states(features, states) == 0


def test_from_data_accepts_trajectories():
    data = Trajectories.from_episodes([[[0, 5, 1], [2, 4, 1], [1, 9, 3]]], [[0, 0]], False)
    features = Tiles.from_data(data, 3, tilings=2, columns=[1, 0])
    assert (features.low, features.high, features.tiles) == ([4, 0], [9, 2], 3)
    assert RBF.from_data(data, 5, layout="random", seed=3).n_features == 5


def test_discrete_spaces_become_categories():
    for space, states in [
        (spaces.Discrete(40, start=-3), np.arange(-3, 37)),
        (spaces.MultiDiscrete([2, 1, 3], start=[1, 0, 0]), [[1, 0, 0], [2, 0, 1], [2, 0, 2]]),
        (spaces.MultiBinary(2), [[0, 0], [0, 1], [1, 0], [1, 1]]),
    ]:
        features = Tiles.from_space(space)
        indices = features.indices(states)
        assert len(np.unique(indices)) == indices.size
        assert count_outside_states(features, states) == 0


def test_nested_spaces_are_flattened_in_order():
    inner = spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 5, (1, 2))])
    features = Tiles.from_space(spaces.Dict(a=spaces.Box(-1, 1), b=inner), 4)
    assert (features.low, features.high) == ([-1, 1, 0, 0], [1, 3, 5, 5])
    assert features.integer == [False, True, False, False]
    blackjack = make("Blackjack-v1").observation_space
    assert Tiles.from_space(blackjack, tilings=1, columns=[2, 1]).n_features == 2 * 11


def test_discrete_space_can_be_grouped():
    space, states = spaces.Discrete(1000), np.arange(1000)
    assert (Aggregation.from_space(space, 10).indices(states)[:, 0] == states // 100).all()
    assert Tiles.from_space(space, tiles=5, tilings=50).n_features == 300


def test_one_hot_infers_start_and_count():
    assert repr(OneHot.from_space(spaces.Discrete(5, start=2))) == "OneHot(n=5, start=2)"
    assert repr(OneHot.from_data([[0.5, 3], [0.1, 0]], columns=1)) == "OneHot(n=4, columns=1)"
    with raises_code(DataError, "one_hot.not_integer"):
        OneHot.from_data([0.5, 1])
    with raises_code(SettingError, "one_hot.too_many_columns", column_count=2):
        OneHot.from_space(spaces.MultiDiscrete([2, 3]))


def test_range_inference_rejects_invalid_input():
    with raises_code(SettingError, "space.unsupported"):
        Tiles.from_space(spaces.Text(5))
    with raises_code(DataError, "states.empty"):
        Tiles.from_data(np.empty((0, 2)))
    with raises_code(SettingError, "columns.out_of_range", column=2):
        Tiles.from_data(np.eye(2), columns=[2])


@pytest.mark.parametrize(
    "map_class", [Aggregation, Tiles, Polynomial, Fourier, Coarse, RBF, OneHot]
)
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, np.inf, (1,), np.int64),
        spaces.Box(-np.inf, 5, (1,), np.int8),
        spaces.Box(0, np.iinfo(np.int32).max, (1,), np.int32),
        spaces.Dict(count=spaces.Box(0, np.iinfo(np.uint64).max, (1,), np.uint64)),
    ],
)
def test_from_space_rejects_unbounded_integer_box(map_class, space):
    with raises_code(SettingError, "range.unbounded", dimension=0):
        map_class.from_space(space)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.int64])
def test_from_space_keeps_bounded_integer_box(dtype):
    features = Tiles.from_space(spaces.Box(0, 255, (1,), dtype))
    assert (features.low, features.high) == ([0], [255])


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
@for_every_ranged_map
def test_range_error_names_unbounded_dimension(map_class, bound):
    space = spaces.Box(np.float32([0, -bound]), np.float32([1, bound]))
    with raises_code(SettingError, "range.unbounded", dimension=1) as raised:
        map_class.from_space(space, 2)
    assert "from_data" in str(raised.value)
    if map_class in BOUNDED_MAPS:
        with raises_code(SettingError, "range.unbounded", dimension=1):
            map_class([0, 0], [1, bound], 2)


@pytest.mark.parametrize("map_class", BOUNDED_MAPS)
def test_integer_and_float_inputs_give_equal_features(map_class):
    states = np.arange(21)
    expected = compute_feature_matrix(map_class(0.0, 20.0, 3), states.astype(float))
    for dtype in (int, np.int8, np.uint8, np.float32):
        bounds = np.array([[0], [20]], dtype)
        np.testing.assert_array_equal(
            compute_feature_matrix(map_class(*bounds, 3), states.astype(dtype)), expected
        )


@for_every_ranged_map
def test_from_data_reports_cell_count_over_limit(map_class):
    expected_count = {Tiles: 8 * 11**12, Polynomial: 11**12, Fourier: 11**12}.get(map_class, 10**12)
    with raises_code(SettingError, "features.too_many") as raised:
        map_class.from_data(np.eye(12), 10)
    assert int(raised.value.parameters["count_text"].replace(",", "")) == expected_count
    assert map_class is not Tiles or "size=" in str(raised.value)
