import numpy as np
import pytest

from tests.errors import raises_code
from valuecast.automatic import Log
from valuecast.errors import DataError, SettingError
from valuecast.trajectories import End, Trajectories


def test_log_select_truncates_episodes():
    data = Trajectories(np.arange(6), np.ones(6), [0, 0, 0, End.TERMINATED, 0, 0])
    selected = Log(data, clock=np.arange(6)).select(np.arange(6) != 2)
    assert selected.data.ends.tolist() == [0, End.CUT_OFF, End.TERMINATED, 0, End.CUT_OFF]
    assert selected.clock.tolist() == [0, 1, 3, 4, 5]
    assert data.rewards[1] == 1


@pytest.mark.parametrize(
    ("options", "error_type", "code"),
    [
        ({"signal": 1}, SettingError, "integer.invalid"),
        ({"categorical": [-1]}, SettingError, "integer.invalid"),
        ({"clock": [0]}, DataError, "vector.wrong_length"),
    ],
)
def test_log_rejects_invalid_metadata(options, error_type, code):
    with raises_code(error_type, code, name=next(iter(options))):
        Log(Trajectories([1, 2], [0, 0], [0, 0]), **options)


def test_log_rejects_vector_rewards():
    with raises_code(DataError, "log.vector_rewards", reward_count=3):
        Log(Trajectories([1, 2], np.zeros((2, 3)), [0, 0]))
