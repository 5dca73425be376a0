"""Validate a command's output paths before it does any work.

A shell expands `-o *.csv` to an output and inputs, so an existing output may be a log.
"""

import csv
import errno
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError

if TYPE_CHECKING:
    from valuecast.tables import TableModel

_SNIFFED_BYTES = 2**20


@dataclass(frozen=True)
class OutputKind:
    description: str
    is_match: Callable[[Path], bool]
    """Whether an existing file is an earlier output of this kind."""


def check_outputs(
    outputs: Iterable[tuple[Path | None, OutputKind]], inputs: Sequence[Path], force: bool
) -> None:
    """Reject an output that is unwritable, in use, or (unless `force`) a file of another kind."""
    roles = dict.fromkeys(inputs, "an input")
    for path, kind in outputs:
        if path:
            _check_writable(path)
            _check_unused(path, roles)
            if not force:
                check_output_kind(path, kind)
            roles[path] = "another output"


def check_output_kind(path: Path, kind: OutputKind) -> None:
    if path.is_file() and path.stat().st_size and not kind.is_match(path):
        raise SettingError(
            t"{path} exists and is not {kind.description}. "
            t"Choose another name, or add {format_option('force', True)} to replace it.",
            code="output.wrong_kind",
        )


def _check_writable(path: Path) -> None:
    directory = _resolve_path(path).parent
    if not directory.is_dir():
        raise SettingError(
            t"Cannot write {path}: there is no such directory. Create it first.",
            code="output.missing_directory",
        )
    if path.is_dir():
        raise SettingError(
            t"Cannot write {path}: it is a directory. Name a file.", code="output.is_directory"
        )
    if not os.access(directory, os.W_OK):
        raise SettingError(
            t"Cannot write {path}: its directory is read-only. Choose another.",
            code="output.read_only",
        )


def _check_unused(output: Path, roles: Mapping[Path, str]) -> None:
    for path, role in roles.items():
        if output.exists() and path.exists():
            overlaps = output.samefile(path) or output.resolve().is_relative_to(path.resolve())
        else:
            overlaps = _resolve_path(output) == _resolve_path(path)
        if overlaps:
            raise SettingError(
                t"{output} would overwrite {role}. Choose another name.", code="output.in_use"
            )


def _resolve_path(path: Path) -> Path:
    try:
        return path.resolve(strict=True)
    except OSError as cause:
        if cause.errno == errno.ELOOP:
            raise SettingError(
                t"{path} is a link that leads back to itself. Remove it.", code="path.symlink_loop"
            ) from None
        return path.resolve()


def _create_content_matcher(pattern: bytes) -> Callable[[Path], bool]:
    def is_match(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(_SNIFFED_BYTES), re.DOTALL))

    return is_match


def _read_column_names(path: Path) -> list[str]:
    """The columns of a file in a format that `write_table` writes, or else none."""
    import polars as pl

    with suppress(pl.exceptions.PolarsError, csv.Error), path.open("rb") as file:
        if path.suffix.lower() == ".parquet":
            return [*pl.read_parquet_schema(file)]
        text = file.read(_SNIFFED_BYTES).decode(errors="replace")
        return next(csv.reader(text.splitlines(keepends=True)))
    return []


def create_predictions_kind(model: "TableModel") -> OutputKind:
    """Tables of the model's key columns and of values, unless they could be logs for `model`."""
    from valuecast.tables.io.raw_table import normalize_name

    keys = {normalize_name(name) for name in model.structure.keys}
    log_columns = {*(column.name for column in model.inputs.columns), *model.inputs.left_out}

    def is_match(path: Path) -> bool:
        names = {
            name.removeprefix("'").removesuffix(" (input)") for name in _read_column_names(path)
        }
        value_columns = {
            name
            for name in names
            if re.fullmatch("(value|average|end_time)(_.*)?", name, re.DOTALL)
        }
        has_new_value = not {*map(normalize_name, value_columns)} <= {
            *map(normalize_name, log_columns)
        }
        return has_new_value and {*map(normalize_name, names - value_columns)} == keys

    return OutputKind("a table of predictions with this model's episode and time columns", is_match)


MODEL = OutputKind("a model file", _create_content_matcher(rb"valuecast model \d"))
REPORT = OutputKind(
    "a report", _create_content_matcher(rb'<!doctype html>.*class="source">valuecast report')
)
BOOK_PAGE = OutputKind(
    "a page of figures", _create_content_matcher(rb"<!doctype html>.*drawn by valuecast")
)
PLOT = OutputKind(
    "a Matplotlib plot", _create_content_matcher(rb"(\x89PNG|<\?xml|%PDF).*Matplotlib v")
)
RESUME_FILE = OutputKind("a resume file", lambda path: True)
"""It is only appended to, and the sweep itself rejects any other file."""
RUNS_TABLE = OutputKind(
    "a table of runs", lambda path: _read_column_names(path)[-3:] == ["run", "error", "diverged"]
)
