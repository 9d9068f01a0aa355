"""The disk cache of compiled kernels.

Numba's own misses changes to a callee in another file, raises when it is damaged, and shares one
index among processes. Here a kernel is one checksummed file, named after all kernel sources.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from nltfast._kernels.target import LANES
from nltfast._support.atomic import atomic_write


@functools.cache
def _sources_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def cache_folder() -> Path:
    """Never beside the package: pip would leave the folder behind, to shadow the next install."""
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(chosen or os.path.expanduser("~/.cache"), "nltfast")  # noqa: PTH111


class KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name, self._folder = function.__name__, cache_folder()

    def _path(self, codegen: Any) -> Path:
        settings = (numba.config.BOUNDSCHECK, numba.config.OPT, LANES)
        key = repr((_sources_digest(), numba.__version__, codegen.magic_tuple(), settings))
        digest = hashlib.sha256(key.encode()).hexdigest()[:20]
        return Path(self._folder, f"{self._name}.{digest}.py{sys.version_info.minor}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        # Kernels never allocate, so Numba's runtime and its slow registries can stay unloaded.
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        payload = serialize.dumps(result._reduce())
        with contextlib.suppress(OSError):  # With nowhere to write, every process compiles.
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path(result.codegen)) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
