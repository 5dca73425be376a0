"""Feature expressions in fits to a table, through `fit_table` and through the command line."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import valuecast as vc
from tests.faults import conftest

logs = conftest.logs

EXAMPLES = {"reward": "r", "gamma": 0, "ends": "cut"}
X = np.random.default_rng(0).uniform(0, 20, 200)


def test_infinite_cell_is_rejected(logs):
    with pytest.raises(vc.ValuecastError, match='line 202, column "x"'):
        logs.fit({"x": [*X, np.inf], "r": [*X, 0]}, features="tiles", **EXAMPLES)


@pytest.mark.parametrize("bound", [3.4028235e38, -3.4028235e38])
def test_float32_max_does_not_set_range(bound, logs):
    logs.fit({"x": [*X, bound], "r": [*X, 0]}, features="tiles", **EXAMPLES)
    assert_allclose(logs.predict({"x": X}), X, atol=1)


@pytest.mark.parametrize("features", ["tiles", "aggregation(bins=20)", "fourier(order=5)"])
def test_outside_row_gets_boundary_value(features, logs):
    logs.fit({"x": X, "r": X}, features=features, **EXAMPLES)
    values = logs.predict({"x": [X.max(), 20.1, 25, X.min(), -0.1, -5]})
    assert_allclose(values, np.repeat([20, 0], 3), atol=1)


def test_integer_and_float_columns_give_equal_values(logs):
    integer_table, float_table = (
        {"x": X.astype(int).astype(dtype), "r": X} for dtype in (int, float)
    )
    expected = logs.values(float_table, features="tiles", **EXAMPLES)
    assert_array_equal(logs.values(integer_table, features="tiles", **EXAMPLES), expected)


def test_wrap_requires_explicit_period(logs):
    """Hours run from 0 to 23, and 23 is not 0."""
    hours = np.arange(240) % 24
    log = {"hour": hours, "r": hours}
    with pytest.raises(vc.ValuecastError, match="period"):
        logs.fit(log, features="tiles(wrap=true)", **EXAMPLES)
    logs.fit(log, features="tiles(period=24, tiles=17, tilings=5)", state="hour", **EXAMPLES)
    assert_allclose(logs.predict({"hour": [0, 23, 24, 29, -2]}), [0, 23, 0, 5, 22], atol=0.5)


def test_fit_reports_cell_count_over_limit(logs):
    columns = dict(zip("abcdefghijklr", np.random.default_rng(0).random((13, 30)), strict=True))
    with pytest.raises(vc.ValuecastError, match=r"25,107,427,013,768.*size="):
        logs.fit(columns, features="tiles(tiles=10)", **EXAMPLES)
