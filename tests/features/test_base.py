"""Pickling and copying of `BuiltInMap`."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

from tests.features.pickled_maps import STATES, create_maps
from tests.features.reference import as_dense
from valuecast.features import Tiles, as_feature_map, base


def load_released_maps(_):
    return pickle.loads(Path(__file__).with_name("maps-0.1.0.pickle").read_bytes())


def round_trip_pickle(maps):
    return pickle.loads(pickle.dumps(maps))


def round_trip_between_releases(maps):
    content = pickle.dumps(maps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base, "_get_release", lambda: "a later release")
        return pickle.loads(content)


@pytest.mark.parametrize(
    "restore", [load_released_maps, round_trip_pickle, round_trip_between_releases, copy.deepcopy]
)
def test_restored_maps_equal_originals(restore):
    originals = create_maps()
    for restored, original in zip(restore(originals), originals, strict=True):
        assert type(restored) is type(original)
        for name in "n_features", "n_inputs", "label":
            assert getattr(restored, name, None) == getattr(original, name, None)
        np.testing.assert_array_equal(
            as_dense(as_feature_map(restored).transform(STATES)),
            as_dense(as_feature_map(original).transform(STATES)),
        )


@pytest.mark.parametrize("restore", [round_trip_pickle, copy.deepcopy])
def test_copy_within_release_does_not_rebuild(restore, monkeypatch):
    tiles = Tiles([0, 0], 1)
    monkeypatch.setattr(Tiles, "__post_init__", lambda self: pytest.fail("rebuilt"))
    np.testing.assert_array_equal(restore(tiles).indices(STATES), tiles.indices(STATES))
