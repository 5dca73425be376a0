"""Model loading and result printing, which several commands share."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import valuecast
from valuecast.diagnostics import get_command_text
from valuecast.errors import ModelFileError

if TYPE_CHECKING:
    from valuecast.tables import TableModel


def load_table_model(path: Path) -> "TableModel":
    model = valuecast.load(path)
    if not isinstance(model, valuecast.TableModel):
        raise ModelFileError(
            t"{path} was fitted on arrays, so it knows no columns. Open it in Python with "
            t"valuecast.load, or create a model with valuecast fit.",
            code="model_file.not_table_model",
        )
    return model


def convert_to_command_text[Value](value: Value) -> Value:
    """A copy of a verdict, or other nested data, whose messages name flags instead of keywords."""
    from valuecast.tables.formatting import map_strings

    converted: Value = map_strings(value, get_command_text)
    return converted


def print_result(result: dict[str, Any], lines: Iterable[tuple[str, str]], as_json: bool) -> None:
    """Print `result` as JSON if `as_json`, and otherwise the (label, text) pairs in `lines`."""
    from valuecast.tables.formatting import format_labelled_lines

    print(
        json.dumps(result, indent=2)
        if as_json
        else escape_control_characters(format_labelled_lines(lines))
    )


def escape_control_characters(text: str) -> str:
    """Prevent terminal escape injection by file and column names. Line breaks are kept."""
    return re.sub(r"[\0-\t\v-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)
