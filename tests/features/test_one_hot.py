import numpy as np
import pytest

from tests.errors import raises_code
from valuecast import DataError
from valuecast.features import OneHot


def test_one_hot_gives_identity_matrix():
    np.testing.assert_array_equal(OneHot(4).transform(range(4)).toarray(), np.eye(4))
    assert OneHot(4, start=1).indices(4).tolist() == [3]


@pytest.mark.parametrize("state", [-1, 4, 1.5, 1e300])
def test_one_hot_rejects_unknown_state(state):
    with raises_code(DataError, "one_hot.unknown_state", state=state, first=0, last=3):
        OneHot(4).transform([0, state])
