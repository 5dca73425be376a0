from dataclasses import dataclass

import numpy as np
import pytest

import valuecast as vc
from tests.errors import raises_code
from valuecast.features import Concat, FeatureMap, OneHot, Tiles, as_feature_map, check_feature_map

STATES = np.array([[0.0], [2], [1], [2]])


@dataclass(eq=False, repr=False)
class Numbered(FeatureMap):
    """The state as a dense feature, and then one-hot. It assumes that the state is 0, 1 or 2."""

    n_dense, n_active, n_features = 1, 1, 4

    def fill(self, states, as_dense, active):
        as_dense[:], active[:] = states, states + 1
        return 0


def test_subclass_works_alone_and_in_concat():
    expected = np.hstack([STATES, np.eye(3)[[0, 2, 1, 2]]])
    np.testing.assert_array_equal(as_feature_map(Numbered()).transform(STATES).toarray(), expected)
    concat = Concat(OneHot(3), Numbered(), Numbered())
    np.testing.assert_array_equal(concat.transform(STATES).toarray()[:, 3:], np.tile(expected, 2))
    check_feature_map(concat, STATES)


@pytest.mark.parametrize(("state", "index"), [(3, 4), (-1, 0), (1e6, 1_000_001)])
def test_fit_rejects_out_of_range_index(state, index):
    model = vc.LinearValue(Numbered(), gamma=0.9)
    with raises_code(
        vc.DataError,
        "fill.index_out_of_range",
        _name="Numbered",
        index=index,
        n_dense=1,
        last_index=3,
    ):
        model.fit(vc.Trajectories.from_examples([0, state], [1, 1]))


@pytest.mark.parametrize(
    ("changes", "code", "parameters"),
    [
        ({"fill": lambda *_: 0}, "array.not_finite", {"element": "Broken's dense[0, 0]"}),
        ({"fill": lambda *_: 0, "n_dense": 0}, "fill.index_out_of_range", {"index": 2**31}),
        ({"n_dense": 5}, "integer.invalid", {"name": "Broken.n_dense"}),
        ({"n_active": 0}, "integer.invalid", {"name": "Broken.n_active"}),
        ({"n_features": 2**32}, "integer.invalid", {"name": "Broken.n_features"}),
        ({"step_scales": np.ones(2)}, "step_scales.invalid", {}),
        ({"positions": np.arange(4)}, "features.has_positions", {}),
    ],
)
def test_as_feature_map_rejects_invalid_subclass(changes, code, parameters):
    broken = type("Broken", (Numbered,), changes)()
    with raises_code(vc.ValuecastError, code, **parameters):
        as_feature_map(broken).transform(STATES)


def test_built_in_fill_rejects_non_contiguous_array():
    with pytest.raises(TypeError, match="C-contiguous"):
        Tiles(0, 1).fill(STATES, np.empty((4, 0)), np.empty((4, 9), np.uint32)[:, :8])
