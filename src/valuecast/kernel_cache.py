"""The disk cache of compiled kernels, in the directory that Numba selects.

Numba's own storage has two faults. It hashes only the kernel's file, although helpers and constants
from other files are compiled in. And it numbers code files in an index without a lock, so
concurrent processes can map one signature to another's code.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from valuecast.errors import ValuecastError
from valuecast.files import open_atomically


def _hash_package() -> bytes:
    digest = hashlib.sha256(f"{numba.__version__} {np.__version__}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        with suppress(FileNotFoundError):  # An editor's lock file is a dangling link.
            digest.update(path.read_bytes())
    return digest.digest()


# Computed on import: after an upgrade, a running process must not label old code as new.
_PACKAGE_HASH = _hash_package()


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, with `KernelFiles` as its storage. An I/O error counts as a cache miss."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_hash = _PACKAGE_HASH + repr(self._impl.locator.get_source_stamp()).encode()
        self._cache_file = KernelFiles(Path(self.cache_path, self._impl.filename_base), source_hash)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Numba would first import its whole compiler and SciPy, which takes 0.3 s.

        Compiled code needs only the runtime's symbols.
        """
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)
        return None

    def _guard_against_spurious_io_errors(self) -> suppress:
        return suppress(OSError, ValuecastError)


class KernelFiles:
    """One file for each signature and target of a kernel: a checksum, and then the code.

    The checksum also covers `source_hash`, so a stale file is ignored like a damaged one.
    """

    def __init__(self, path_prefix: Path, source_hash: bytes) -> None:
        self._path_prefix, self._source_hash = path_prefix, source_hash

    def load(self, key: Any) -> Any:
        checksum, _, code = self._get_path(key).read_bytes().partition(b"\n")
        return pickle.loads(code) if checksum == self._compute_checksum(code) else None

    def save(self, key: Any, compiled: Any) -> None:
        code = dumps(compiled)
        with open_atomically(self._get_path(key)) as file:
            file.writelines([self._compute_checksum(code), b"\n", code])

    def _get_path(self, key: Any) -> Path:
        key_hash = hashlib.sha256(repr((key, numba.config.BOUNDSCHECK)).encode()).hexdigest()
        return Path(f"{self._path_prefix}.{key_hash[:32]}.nbc")

    def _compute_checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._source_hash + code).hexdigest().encode()
