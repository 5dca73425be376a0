"""The checkpoint file from which a sweep resumes.

    valuecast sweep 1 5d41402a...     the format, and a fingerprint of the experience and the score
    9f86d081... 3 0.0412;             a fingerprint of a model's settings, a run, and its error

The file is append-only. A line truncated by a crash lacks its semicolon, and is skipped.
"""

import re
from importlib.metadata import version
from pathlib import Path

from valuecast.errors import DataError, ValuecastError
from valuecast.experiments.engine import Result
from valuecast.files import FilePath, open_atomically
from valuecast.sweeps.fingerprint import compute_fingerprint
from valuecast.sweeps.study import Study
from valuecast.validation import Floats

_FORMAT_PREFIX = b"valuecast sweep 1 "
_LINE_PATTERN = re.compile(rb"^(\w+) (\d+) (-?(?:inf|\d+\.?\d*(?:e[-+]\d+)?));$", re.MULTILINE)


class CheckpointFile:
    """Runs are keyed by all their model's settings, so the grid may change between calls."""

    def __init__(self, path: FilePath, study: Study) -> None:
        self.path = Path(path)
        invariants = version("valuecast"), study.trial, study.score, study.passes
        self._header = _FORMAT_PREFIX + compute_fingerprint(invariants).encode()
        self._keys = [
            compute_fingerprint(study.model.replace(**setting)) for setting in study.list_settings()
        ]

    def load_errors(self, errors: Floats) -> None:
        """Copy the stored errors into `errors`, or create the file if it is missing or empty."""
        try:
            content = self.path.read_bytes() if self.path.exists() else b""
        except OSError as cause:
            raise DataError(
                t"Cannot read {self.path}: {cause.strerror}.", code="checkpoint.unreadable"
            ) from None
        if not content:
            with open_atomically(self.path) as file:
                file.write(self._header)
        elif not content.startswith(_FORMAT_PREFIX):
            raise DataError(
                t"{self.path} is not a sweep's file. Resume from another name.",
                code="checkpoint.wrong_format",
            )
        elif not content.startswith(self._header):
            raise DataError(
                t"{self.path} holds runs of a sweep with other experience, or another seed, "
                t"score, release or number of passes. Call it as it was called then, or resume "
                t"from another name.",
                code="checkpoint.different_sweep",
            )
        indices_by_key: dict[bytes, list[int]] = {}
        for setting_index, key in enumerate(self._keys):
            indices_by_key.setdefault(key.encode(), []).append(setting_index)
        for key, run, error in _LINE_PATTERN.findall(content):
            if key in indices_by_key and int(run) < len(errors):
                errors[int(run), indices_by_key[key]] = float(error)

    def append_errors(self, result: Result) -> None:
        runs, settings, errors = result
        keys = [self._keys[setting] for setting in settings]
        lines = [
            f"\n{key} {run} {error!r};"
            for run, run_errors in zip(runs, errors[:, -1].tolist(), strict=True)
            for key, error in zip(keys, run_errors, strict=True)
        ]
        try:
            with self.path.open("ab") as file:
                file.write("".join(lines).encode())
        except OSError as cause:
            raise ValuecastError(
                t"Cannot write {self.path}: {cause.strerror}.", code="checkpoint.unwritable"
            ) from None
