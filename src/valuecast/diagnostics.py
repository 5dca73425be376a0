"""Errors and notes with stable codes, worded for both Python and the command line.

A message is written once, as a template string:

    Diagnostic(t"{cell:q} is text. Add {format_option('missing', cell)}.", "cell.not_number")

Python callers read `missing='n.a.'`, and the command line prints `--missing n.a.`.
"""

import re
import shlex
from numbers import Real
from string.templatelib import Interpolation, Template, convert
from typing import Self

_MAX_QUOTED_LENGTH = 60
_VARIABLE = re.compile(r"(?:\w+\.)*(\w+)")


class Diagnostic(str):
    """A message as Python callers read it. A `Diagnostic` may be interpolated into another.

    The format specification `q` quotes a user's text, shortened and with escapes.

    Attributes:
        code: identifies the kind of message, such as "time.gap". A fragment has none.
        parameters: the values of the variables that the template interpolates, by name.
        command_text: the message with command-line flags in place of keyword arguments.
    """

    code: str
    parameters: dict[str, object]
    command_text: str

    def __new__(cls, message: object, code: str = "") -> Self:
        if isinstance(message, Template):
            texts = [_render_part(part) for part in message]
            parameters = _collect_parameters(message)
        else:
            texts = [message if isinstance(message, str) else str(message)]
            parameters = getattr(message, "parameters", {})
        self = super().__new__(cls, "".join(texts))
        self.code, self.parameters = code or getattr(message, "code", ""), parameters
        self.command_text = "".join(map(get_command_text, texts))
        return self


def get_command_text(message: str) -> str:
    return message.command_text if isinstance(message, Diagnostic) else message


def format_option(name: str, value: object = None) -> Diagnostic:
    """The keyword argument `name`, or its flag, with `value` if there is one."""
    flag = f"--{name.replace('_', '-')}"
    option = Diagnostic(f"{name}=" if value is None else f"{name}={value!r}")
    has_argument = value is not None and value is not True
    option.command_text = f"{flag} {shlex.quote(str(value))}" if has_argument else flag
    return option


def format_printable(text: object) -> str:
    """A user's text for one line of a message: short, and without control characters."""
    head = str(text)[: _MAX_QUOTED_LENGTH + 1]
    escaped = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in head)
    return f"{escaped[:_MAX_QUOTED_LENGTH]}..." if len(escaped) > _MAX_QUOTED_LENGTH else escaped


def _render_part(part: str | Interpolation[object]) -> str:
    if isinstance(part, str):
        return part
    if part.format_spec == "q":
        return f'"{format_printable(part.value)}"'
    value = getattr(part.value, "diagnostic", part.value)  # An error stands for its message.
    if isinstance(value, Diagnostic | Template):
        return Diagnostic(value)
    return format(convert(value, part.conversion), part.format_spec)


def _collect_parameters(template: Template) -> dict[str, object]:
    """Only scalars are kept as they are, so that an error holds no data and can be pickled."""
    return {
        match[1]: part.value if isinstance(part.value, Real | str | None) else _render_part(part)
        for part in template.interpolations
        if (match := _VARIABLE.fullmatch(part.expression))
    }
