import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from valuecast.report.axes import Axis, Tick, create_number_axis, create_time_axis

NUMBERS = st.floats(-1e100, 1e100).filter(lambda x: x == 0 or abs(x) > 1e-100)
DAY = 86400


@given(NUMBERS, st.sampled_from([0, 1e-16, 1e-13, 1e-11, 1e-6, 0.3, -5, 1e6]))
def test_number_axis_covers_values_with_accurate_labels(x, growth):
    ends = np.array([x, x + growth * x])
    axis = create_number_axis(ends)
    assert ((axis.normalize_value(ends) >= 0) & (axis.normalize_value(ends) <= 1)).all()
    assert 2 <= len(axis.ticks) <= 8
    for position, label in axis.ticks:
        formatted = float(label.replace(",", "").replace("−", "-"))
        assert axis.normalize_value(formatted) == pytest.approx(
            axis.normalize_value(position), abs=0.01
        )


@pytest.mark.parametrize(
    ("start", "stop", "labels"),
    [
        (10, 10.25, ["0", "0.05", "0.1", "0.15", "0.2", "0.25"]),
        (DAY - 7000, DAY + 7200, ["22:30", "23:00", "23:30", "2 Jan", "00:30", "01:00", "01:30"]),
        (DAY / 2, 3.9 * DAY, ["12:00", "2 Jan", "12:00", "3 Jan", "12:00", "4 Jan", "12:00"]),
        (-10 * DAY, 140 * DAY, ["Jan 1970", "Feb 1970", "Mar 1970", "Apr 1970", "May 1970"]),
        (DAY, 8000 * DAY, ["1975", "1980", "1985", "1990"]),
    ],
)
def test_time_axis_has_round_dates(start, stop, labels):
    assert [tick.label for tick in create_time_axis(start, stop, True, "").ticks][:7] == labels


def test_select_ticks_counts_wide_characters_twice():
    latin, japanese = (Axis(0, 10, [Tick(i + 0.5, t) for i in range(10)]) for t in ("ab", "温度"))
    assert (len(latin.select_ticks(40)), len(japanese.select_ticks(40))) == (10, 5)
