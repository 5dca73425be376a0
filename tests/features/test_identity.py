import numpy as np
import pytest

from tests.errors import raises_code
from valuecast import DataError, SettingError
from valuecast.features import Identity

STATES = np.arange(6.0).reshape(2, 3)


def test_identity_copies_columns():
    features = Identity().transform(STATES)
    np.testing.assert_array_equal(features, STATES)
    assert not np.shares_memory(features, STATES)
    selecting = Identity(columns=[2, 0], intercept=True)
    assert selecting.transform(STATES).tolist() == [[2, 0, 1], [5, 3, 1]]
    assert (selecting.n_features, Identity(3).n_features) == (3, 3)


def test_identity_prepare_infers_width_without_mutation():
    features = Identity(intercept=True)
    prepared = features.prepare(STATES)
    assert (prepared.n_inputs, prepared.n_features) == (3, 4)
    with pytest.raises(AttributeError, match=r"prepare\(states\)"):
        _ = features.n_features
    with raises_code(DataError, "states.wrong_width", n_inputs=3):
        prepared.prepare(STATES.T)


def test_identity_rejects_column_beyond_width():
    with raises_code(SettingError, "columns.out_of_range", width=2):
        Identity(2, columns=[2])
