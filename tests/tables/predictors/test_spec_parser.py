import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.tables.logs import PUMP, pumps
from valuecast.learners import LSTD, TD, Decay, MonteCarlo, NStepTD, TrueOnlineTD
from valuecast.tables.predictors.spec_parser import parse_learner

TILES_OPTIONS = "tiles, tilings, period, size, offsets"


@pytest.mark.parametrize(
    ("text", "learner"),
    [
        ("lstd", LSTD()),
        ("true-online-td(lam=0.9)", TrueOnlineTD(lam=0.9)),
        ("TrueOnlineTD(1e-3)", TrueOnlineTD(0.001)),
        ("n-step-td(step_size=auto, n=4)", NStepTD(n=4)),
        ("td(traces=replacing)", TD(traces="replacing")),
        ("monte-carlo(step_size=decay(0.1, halved_after=50))", MonteCarlo(Decay(0.1, 50))),
        ("monte-carlo(decay(0.1, 50))", MonteCarlo(Decay(0.1, 50))),
    ],
)
def test_parse_learner_returns_expected_settings(text, learner):
    assert repr(parse_learner(text)) == repr(learner)


@pytest.mark.parametrize(
    ("text", "feature_count"),
    [
        ("linear", 6 + 3),
        ("tiles(FLOW, größe, tiles=8, tilings=8) + linear(flow)", 8 * 81 + 2),
        ('tiles("flow", mode, tiles=3, tilings=2, period=[24, 0])', 2 * 3 * 3),
        ("aggregation(flow, bins=5) + polynomial(flow, aux, order=2)", 5 + 9),
        ("fourier(flow, order=4) + rbf(aux, counts=3) + coarse(flow, layout=random, n=7)", 15),
    ],
)
def test_feature_expression_has_expected_size(text, feature_count):
    model = vc.fit_table(pumps(), features=text, **PUMP)
    assert len(model.forecasts[0].predictor.value.weights_) == feature_count
    assert np.isfinite(model.predict(pumps(seed=1))).all()


@pytest.mark.parametrize(
    ("text", "code", "parameters"),
    [
        ("tile(flow)", "expression.unknown_name", {"hint": " Did you mean tiles?"}),
        ("tiles(flow", "expression.invalid_syntax", {}),
        ("", "expression.invalid_syntax", {}),
        ("__import__('os').getcwd()", "expression.invalid_syntax", {}),
        ("tiles(flow, tiles=2**3)", "expression.invalid_syntax", {}),
        ("tiles(speed)", "features.unknown_column", {"name": "speed"}),
        ("tiles(flow, bins=3)", "expression.unknown_option", {"choices": TILES_OPTIONS}),
        ("tiles(flow, wrap=true)", "expression.unknown_option", {"option_name": "wrap"}),
        ("tiles(flow, tiles=many)", "array.not_numeric", {"name": "tiles"}),
        ("fourier(mode)", "features.categorical_column", {"column_names": '"mode"'}),
        ("rbf(flow, n=3)", "features.invalid_options", {"name": "rbf"}),
        ("tiles(flow, aux, period=[24])", "features.invalid_periods", {}),
    ],
)
def test_fit_table_rejects_invalid_feature_expression(text, code, parameters):
    with raises_code(vc.SettingError, code, **parameters):
        vc.fit_table(pumps(), **PUMP, features=text)


@pytest.mark.parametrize(
    ("text", "code", "parameters"),
    [
        ("sarsa", "expression.unknown_name", {"name": "sarsa"}),
        ("td(lambda=0.9)", "expression.invalid_syntax", {"example": "true-online-td(lam=0.9)"}),
        ("td(alpha=0.1)", "expression.unknown_option", {"choices": "step_size, lam, traces"}),
        ("td(0.1, step_size=0.1)", "expression.invalid_arguments", {"name": "td"}),
        ("td(lam=-1)", "number.invalid", {"name": "lam", "value": -1}),
        ("td + lstd", "learner.multiple", {"text": "td + lstd"}),
    ],
)
def test_fit_table_rejects_invalid_learner_expression(text, code, parameters):
    with raises_code(vc.SettingError, code, **parameters):
        vc.fit_table(pumps(), **PUMP, learner=text)


def test_syntax_error_names_keyword_or_flag():
    with raises_code(vc.SettingError, "expression.invalid_syntax") as raised:
        parse_learner("td(")
    assert str(raised.value).startswith("Cannot read learner='td('.")
    assert raised.value.diagnostic.command_text.startswith("Cannot read --learner 'td('.")


def test_tiles_period_is_in_column_units():
    hour = np.arange(240) % 24
    log = {"hour": hour, "r": (hour == 23) * 1.0}
    features = "tiles(hour, period=24, tiles=48, tilings=1)"
    model = vc.fit_table(log, reward="r", gamma=0, ends="cut", features=features)
    np.testing.assert_allclose(
        model.predict({"hour": [0, 23, 24.1, -0.9]}), [0, 1, 0, 1], atol=0.01
    )


@pytest.mark.parametrize("features", ["tiles(x)", "rbf(x)"])
def test_fit_table_error_is_barely_changed_by_outlier(features):
    inputs = np.random.default_rng(0).uniform(-1, 1, 1000)
    log = pl.DataFrame({"x": inputs, "y": np.roll(3 * inputs, 1)})
    with_outlier = log.with_columns(x=log["x"].scatter([300, 500], [321.5, 432.1]))
    model = vc.fit_table(with_outlier, signal="y", state="x", gamma=0, features=features)
    assert model.evaluate(log).rmse < 0.2  # The best constant has 1.7.
