import pickle

import numpy as np

from valuecast import DataError
from valuecast.diagnostics import Diagnostic, format_option


def test_diagnostic_names_options_for_each_interface():
    cell, line = "n.a. --x", 1234
    options = [format_option("missing", cell), format_option("time_to_end", True)]
    message = Diagnostic(t"Line {line:,}: {cell:q}. {options[0]}; {options[1]}", "cell.text")
    assert message == """Line 1,234: "n.a. --x". missing='n.a. --x'; time_to_end=True"""
    assert message.command_text == """Line 1,234: "n.a. --x". --missing 'n.a. --x'; --time-to-end"""
    assert (message.code, message.parameters) == ("cell.text", {"line": 1234, "cell": cell})


def test_quoted_text_is_short_and_printable():
    name = "\x1b[2J" + "x" * 100
    assert Diagnostic(t"{name:q}") == '"\\x1b[2J' + "x" * 53 + '..."'


def test_nested_error_keeps_both_texts_through_pickling():
    states, function = np.zeros(3), lambda: None
    cause = DataError(t"Add {format_option('decimal')}.", code="inner")
    error = DataError(t"{states.shape} {function!r:.9}: {cause}", code="outer")
    restored = pickle.loads(pickle.dumps(error))
    assert (restored.code, restored.parameters["shape"]) == ("outer", "(3,)")
    assert str(restored) == "(3,) <function: Add decimal=."
    assert restored.diagnostic.command_text == "(3,) <function: Add --decimal."


def test_error_takes_plain_text():
    error = DataError("My own {message}.")
    assert (str(error), error.code, error.parameters) == ("My own {message}.", "", {})
