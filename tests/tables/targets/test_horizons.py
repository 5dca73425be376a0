import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.errors import raises_code
from valuecast import SettingError
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.targets.horizons import parse_discounts
from valuecast.tables.targets.signal import SignalTarget

MINUTES = TimeBase(60, 60, 60, True, None)
STEPS_PER_UNIT = {"": 1, "m": 1, " h": 60, "d": 1440, "w": 10_080}


@given(st.integers(1, 10_000), st.sampled_from([*STEPS_PER_UNIT]))
def test_parse_discounts_converts_horizon_to_gamma(count, unit):
    (discount,) = parse_discounts(None, f"{count}{unit}", SignalTarget).values()
    assert discount.resolve_gamma(MINUTES) == (
        pytest.approx(1 - 1 / (count * STEPS_PER_UNIT[unit])),
        "step",
    )


@pytest.mark.parametrize(
    ("gamma", "horizon", "code"),
    [
        (None, None, "discount.missing"),
        (0.5, 2, "discount.conflict"),
        (1, None, "gamma.undiscounted_signal"),
        *((text, None, "gamma.invalid") for text in ("nan", "-0.1", "1.1", "x", "1e999")),
        *((None, text, "horizon.invalid") for text in ("-1", "nan", "5q", "h", "1..2")),
        *((None, text, "horizon.out_of_range") for text in ("0", "0.5", "1e13", "1e999w")),
        (None, "30s", "horizon.below_step"),
        pytest.param(None, "x" * 200_000, "names.invalid", id="long"),
    ],
)
def test_parse_discounts_rejects_invalid_value(gamma, horizon, code):
    with raises_code(SettingError, code):
        [d.resolve_gamma(MINUTES) for d in parse_discounts(gamma, horizon, SignalTarget).values()]
