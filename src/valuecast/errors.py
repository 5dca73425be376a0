"""Errors that a user can fix. Each names the location, the value and the remedy."""

from valuecast.diagnostics import Diagnostic


class ValuecastError(Exception):
    """The base of every error that a user can fix.

    Attributes:
        code: identifies the kind of error, such as "number.invalid". Unlike the message, it
            is the same in every release.
        parameters: the values that the message names.
    """

    def __init__(self, message: object = "", *, code: str = "") -> None:
        self.diagnostic = Diagnostic(message, code)
        self.code, self.parameters = self.diagnostic.code, self.diagnostic.parameters
        super().__init__(self.diagnostic)


class DataError(ValuecastError, ValueError):
    """Experience or a log cannot be used as it is."""


class SettingError(ValuecastError, ValueError):
    """An argument or option has a value that cannot work."""


class ModelFileError(DataError):
    """A model file is missing, damaged, or not one that this release can read."""


class DivergenceError(ValuecastError):
    """The estimates grew far beyond anything that the rewards could add up to."""
