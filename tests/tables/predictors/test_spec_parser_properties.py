"""Valid expressions parse to their values, and invalid ones raise the expected code."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.errors import raises_code
from valuecast import SettingError
from valuecast.learners import LSTD, TD, Decay, NStepTD
from valuecast.tables.columns.types import CategoricalColumn, NumericColumn
from valuecast.tables.predictors.spec_parser import (
    Term,
    build_features,
    get_option_names,
    parse_features,
    parse_learner,
)

COLUMNS = [
    NumericColumn("x", 0, -1, 1),
    NumericColumn("oil temp", 0, -1, 1),
    CategoricalColumn("mode", 0, ["a", "b"]),
]
STATES = np.array([[-1.0, 1, 0], [1, -1, 1], [0, 0, 0]])
MAPS = ["linear", "tiles", "aggregation", "coarse", "rbf", "polynomial", "fourier"]
LEARNERS = ["lstd", "td", "true-online-td", "n-step-td", "monte-carlo", "swift-td"]

ATOMS = st.sampled_from(
    [
        *["0", "1", "3", "-1", "0.5", "1e-320", "1e308", "1e999", "1j", "1000000000000", "9" * 400],
        *["true", "None", "...", "auto", "random", "uniform", "x", "mode", "'oil temp'", "b'x'"],
        *["[]", "{}", "'\\d'", "-'a'", "~1", "*x", "x.y", "x[0]", "f'{x}'", "decay()", "2**9**9"],
    ]
)
VALUES = st.recursive(
    ATOMS,
    lambda inner: st.tuples(
        st.sampled_from(["[{}]", "decay({})"]), st.lists(inner, max_size=3)
    ).map(lambda pair: pair[0].format(", ".join(pair[1]))),
    max_leaves=4,
)
RANDOM_TEXT = st.text("tdlines()[]=,+-'\"\\ \n\0.19\ud800é", max_size=20) | st.text(max_size=20)
DEEPLY_NESTED = [
    "(" * 5000,
    "-" * 50_000 + "1",
    "td+" * 20_000 + "td",
    "td(" + "x." * 20_000 + "x)",
]
EXTENDED_SETTINGS = settings(max_examples=150)


@st.composite
def draw_term(draw, names):
    name = draw(st.sampled_from(names))
    option_names = st.sampled_from([*get_option_names(Term(name, [], {})), "other"])
    arguments = draw(st.just(["x"]) | st.lists(ATOMS, max_size=2))
    options = draw(st.dictionaries(option_names, VALUES, max_size=2))
    return f"{name}({', '.join([*arguments, *map('='.join, options.items())])})"


@given(
    st.lists(st.sampled_from(["x", "'oil temp'"]), min_size=1, unique=True),
    st.integers(1, 6),
    st.integers(1, 6),
)
def test_valid_feature_expression_gives_its_map(names, bins, order):
    columns = ", ".join(names)
    text = f"aggregation({columns}, bins={bins}) + polynomial({columns}, order={order})"
    features = build_features(parse_features(text), COLUMNS, STATES, np.ones(3))
    assert features.n_features == bins ** len(names) + (order + 1) ** len(names)


@given(st.floats(1e-6, 1), st.floats(0, 1), st.integers(1, 1000))
def test_valid_learner_expression_gives_its_settings(step_size, lam, count):
    cases = {
        f"td({step_size!r}, lam={lam!r})": TD(step_size, lam),
        f"n-step-td(decay({step_size!r}), n={count})": NStepTD(Decay(step_size), count),
        f"lstd(ridge={count}, lam={lam!r})": LSTD(lam, count),
    }
    assert {text: repr(parse_learner(text)) for text in cases} == {
        text: repr(learner) for text, learner in cases.items()
    }


@given(
    st.sampled_from(["td(lam={})", "td(0.1, {})", "lstd({})"]),
    st.sampled_from(["x", "mode", "'oil temp'"]),
)
def test_parse_learner_rejects_non_numeric_argument(template, argument):
    with raises_code(SettingError, "number.invalid", value=argument.strip("'")):
        parse_learner(template.format(argument))


@given(st.sampled_from(MAPS + LEARNERS), st.from_regex(r"x_[a-z]{1,8}", fullmatch=True))
def test_parser_rejects_unknown_name_and_option(name, identifier):
    parse = parse_features if name in MAPS else parse_learner
    with raises_code(SettingError, "expression.unknown_option", name=name, option_name=identifier):
        parse(f"{name}({identifier}=1)")
    with raises_code(SettingError, "expression.unknown_name", name=identifier.replace("_", "")):
        parse(f"{identifier}()")


@given(draw_term(MAPS) | draw_term(LEARNERS), st.sampled_from(["{} +", "({}", "{} * 2", "{}.x"]))
def test_parser_rejects_malformed_expression(text, template):
    with pytest.raises(SettingError) as raised:
        parse_features(template.format(text))
    assert raised.value.code == "expression.invalid_syntax" or "decay(" in text


@EXTENDED_SETTINGS
@given(st.lists(draw_term(MAPS), min_size=1, max_size=2).map(" + ".join) | RANDOM_TEXT)
def test_arbitrary_feature_text_gives_map_or_coded_error(text):
    try:
        assert build_features(parse_features(text), COLUMNS, STATES, np.ones(3)).n_features > 0
    except SettingError as error:
        if not error.code:
            raise


@EXTENDED_SETTINGS
@given(draw_term(LEARNERS) | RANDOM_TEXT)
def test_arbitrary_learner_text_gives_learner_or_setting_error(text):
    try:
        assert "nan" not in repr(parse_learner(text))
    except SettingError:
        assert text not in {f"{name}()" for name in LEARNERS}


@pytest.mark.parametrize("parse", [parse_features, parse_learner])
@pytest.mark.parametrize("text", DEEPLY_NESTED, ids=range(len(DEEPLY_NESTED)))
def test_parser_rejects_deep_nesting(parse, text):
    with raises_code(SettingError, "expression.invalid_syntax"):
        parse(text)


@pytest.mark.parametrize(
    "template", ["{}", "td({})", "td(lam={})", "tiles({})", "tiles(x, tiles={})"]
)
def test_parser_executes_no_code(template, monkeypatch):
    monkeypatch.setattr(sys, "calls", [], raising=False)
    text = template.format("__import__('sys').calls.append(1)")
    with pytest.raises(SettingError):
        parse_learner(text)
    with pytest.raises(SettingError):
        build_features(parse_features(text), COLUMNS, STATES, np.ones(3))
    assert sys.calls == []
