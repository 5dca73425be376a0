import numpy as np
import pytest

from tests.errors import raises_code
from valuecast.automatic import Seasons, Trends
from valuecast.errors import DataError, SettingError


def compute_moving_average(values, span):
    return np.average(values, axis=0, weights=(1 - 1 / span) ** np.arange(len(values))[::-1])


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return rng.normal(size=(80, 2)), np.isin(np.arange(80), [0, 30, 31])


def find_episode_start(t, ends):
    return max([0, *(np.flatnonzero(ends[:t]) + 1)])


def test_trends_match_differences_of_episode_averages(rows):
    states, ends = rows
    trends = Trends([2, 5, 40]).transform(states, ends)
    for t in range(len(states)):
        levels = [
            compute_moving_average(states[find_episode_start(t, ends) : t + 1], span)
            for span in (1, 2, 5, 40)
        ]
        np.testing.assert_allclose(trends[t], -np.diff(levels, axis=0).ravel(), atol=1e-12)


def test_seasons_average_each_slot_of_irregular_clock(rows):
    signal, ends = rows[0][:, 0], rows[1]
    ticks = np.cumsum(np.random.default_rng(1).integers(1, 3, len(signal))) - 20
    averages = Seasons(50, 5, span=3, discount=0.6).transform(signal, 10 * ticks - 0.1, ends)

    def compute_slot_average(tick, start, stop):
        slot_values = signal[start:stop][ticks[start:stop] % 5 == tick % 5]
        return compute_moving_average(slot_values, 3) if len(slot_values) else 0

    for t, tick in enumerate(ticks):
        start = find_episode_start(t, ends)
        upcoming = [compute_slot_average(tick + k, start, t + 1) for k in range(1, 6)]
        expected = (
            compute_slot_average(tick, start, t),
            np.average(upcoming, weights=0.6 ** np.arange(5)),
        )
        np.testing.assert_allclose(averages[t], expected, atol=1e-12)


def test_chunked_transform_matches_single_call(rows):
    states, ends = rows
    chunks, clock = np.split(np.arange(80), [1, 1, 17, 31, 60]), np.arange(80)
    trends, seasons = Trends(), Seasons(7, 7)
    memory = trends.blank(2)
    chunked = np.vstack([trends.transform(states[chunk], ends[chunk], memory) for chunk in chunks])
    np.testing.assert_array_equal(chunked, trends.transform(states, ends))
    memory = seasons.blank()
    chunked = np.vstack(
        [seasons.transform(states[chunk, 0], clock[chunk], ends[chunk], memory) for chunk in chunks]
    )
    np.testing.assert_array_equal(chunked, seasons.transform(states[:, 0], clock, ends))


@pytest.mark.parametrize("memory", [np.zeros((3, 2)), np.zeros((3, 3), int), [[0.0] * 3] * 3])
def test_trends_reject_mismatched_memory(rows, memory):
    with raises_code(DataError, "memory.mismatch"):
        Trends().transform(*rows, memory)


@pytest.mark.parametrize(
    ("cls", "arguments", "code"),
    [
        (Trends, [[0.5]], "spans.invalid"),
        (Trends, [4], "spans.invalid"),
        (Seasons, [0, 4], "number.invalid"),
        (Seasons, [1, 0], "integer.invalid"),
    ],
)
def test_history_features_reject_invalid_settings(cls, arguments, code):
    with raises_code(SettingError, code):
        cls(*arguments)
