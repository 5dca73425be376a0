"""Atomic replacement of files, and temporary directories."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import BinaryIO

from valuecast.errors import ValuecastError

type FilePath = str | os.PathLike[str]


@contextmanager
def open_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """A file that replaces `path` once it is complete and on disk.

    Until then it is NAME.<random>.partial. Only a kill leaves that behind, and it is not hidden,
    since it may be large.
    """
    target = Path(path).resolve()
    temporary_path = target.with_name(f"{target.name[:56]}.{os.urandom(4).hex()}.partial")
    try:
        _check_replaceable(path, target)
        try:
            with temporary_path.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary_path)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as cause:
        reason = cause.strerror or cause
        raise ValuecastError(t"Cannot write {path}: {reason}.", code="file.write_failed") from cause


@contextmanager
def create_temporary_directory() -> Iterator[str]:
    """A private directory for rows that are spilled to disk. It is removed afterwards."""
    try:
        with TemporaryDirectory(prefix="valuecast-") as directory:
            yield directory
    except OSError as cause:
        parent, reason = gettempdir(), cause.strerror or cause
        raise ValuecastError(
            t"Cannot write temporary files in {parent}: {reason}. Set TMPDIR to a directory "
            t"with space for the uncompressed log.",
            code="file.temporary_write_failed",
        ) from None


def _check_replaceable(path: FilePath, target: Path) -> None:
    """Renaming would replace even what could not, or should not, be written over."""
    # /dev/stdout resolves to the file that standard output is redirected to.
    is_stream = Path(path).parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")
    # After resolving, only a loop of links is still a link.
    if is_stream or (target.exists(follow_symlinks=False) and not target.is_file()):
        raise ValuecastError(
            t"Cannot write {path}: it is not a plain file. Choose another name.",
            code="file.not_regular",
        )
    if target.exists() and not target.stat().st_mode & 0o222:
        raise ValuecastError(
            t"Cannot write {path}: it is read-only. Choose another name.", code="file.read_only"
        )
