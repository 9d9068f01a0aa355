"""All that we use of Numba's private interfaces. Each only saves time, and may fail.

Numba's own cache misses changes to a callee in another file, raises when it is damaged, and shares
one index among processes. In ours a kernel is one checksummed file, named after all kernel sources.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numba

from nltfast._kernels.target import LANES
from nltfast._support.atomic import atomic_write


def private_options() -> dict[str, bool]:
    """Kernels never allocate and are never called from C, so Numba can leave out both."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    wanted = {"_nrt": False, "no_cfunc_wrapper": True}
    return {name: value for name, value in wanted.items() if hasattr(CPUTargetOptions, name)}


def compile_with_cache(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """False if anything fails. The caller then compiles in the public way, and sees real errors."""
    try:
        dispatcher._cache = _Cache(
            f"{dispatcher.__module__.rpartition('.')[2]}.{dispatcher.__name__}"
        )
        dispatcher.compile(signature)
    except Exception:
        return False
    return True


@functools.cache
def _sources_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


class _Cache:
    def __init__(self, name: str) -> None:
        # Never beside the package: pip would leave the folder behind, to shadow the next install.
        chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
        self._name, self._folder = name, Path(chosen or Path.home() / ".cache", "nltfast")

    def _path(self, codegen: Any) -> Path:
        settings = (numba.config.BOUNDSCHECK, numba.config.OPT, LANES)
        key = repr((_sources_digest(), numba.__version__, codegen.magic_tuple(), settings))
        digest = hashlib.sha256(key.encode()).hexdigest()[:20]
        return self._folder / f"{self._name}.{digest}.py{sys.version_info.minor}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        from numba.core.compiler import CompileResult

        try:
            stored = self._path(context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        from numba.core.serialize import dumps

        payload = dumps(result._reduce())
        with contextlib.suppress(OSError):  # With nowhere to write, every process compiles.
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path(result.codegen)) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
