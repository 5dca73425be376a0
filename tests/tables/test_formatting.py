"""The syntax of durations."""

from datetime import timedelta

import pytest

from valuecast.tables.formatting import format_duration, parse_duration

DAY = 86400


@pytest.mark.parametrize(
    "text", ["365d", "10d", "14d", "36500d", "25h", "90m", "6h", "1.234s", "250ms", "3mo", "2y"]
)
def test_format_duration_inverts_parse_duration(text):
    assert format_duration(*parse_duration(text)) == text


@pytest.mark.parametrize(
    ("duration", "expected"),
    [
        ("2w", (14 * DAY, True)),
        ("12mo", (365.25 * DAY, True)),
        ("1.5 h", (5400, True)),
        (timedelta(days=2), (2 * DAY, True)),
        (50, (50, False)),
        *((invalid, None) for invalid in ("", "-1d", "3 parsecs", "d", timedelta(-1))),
    ],
)
def test_parse_duration_returns_length_and_whether_it_is_in_seconds(duration, expected):
    assert parse_duration(duration) == expected


def test_format_duration_rounds_in_days_at_most():
    assert format_duration(88.1234 * DAY) == "88.12d"
