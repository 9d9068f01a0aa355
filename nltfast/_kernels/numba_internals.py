"""All that we use of Numba's private interfaces. Each only saves time, and may fail.

Numba's own cache misses changes to a callee in another file, raises when it is damaged, and shares
one index among processes. In ours a kernel is one checksummed file, named after the source of its
module and of all that this imports from the package.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir

from nltfast._kernels.target import LANES
from nltfast._support.atomic import atomic_write

_IMPORT = re.compile(r"(?:from|import) (nltfast[\w.]*)")


def private_options() -> dict[str, bool]:
    """Kernels never allocate and are never called from C, so Numba can leave out both."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    wanted = {"_nrt": False, "no_cfunc_wrapper": True}
    return {name: value for name, value in wanted.items() if hasattr(CPUTargetOptions, name)}


def part_options() -> dict[str, Any]:
    """A part is only ever inlined, so it needs neither optimising nor machine code of its own."""
    try:
        from numba.core.codegen import JITCodeLibrary
        from numba.core.compiler import Compiler
    except ImportError:
        return {}
    if not hasattr(JITCodeLibrary, "_finalize_final_module"):
        return {}

    class Unoptimized(JITCodeLibrary):
        _final_module: Any

        def _optimize_functions(self, module: Any) -> None:
            pass

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            whole, self._final_module = self._final_module, self._final_module.clone()
            for function in self._final_module.functions:
                if not function.is_declaration:
                    function.linkage = "available_externally"
            super()._finalize_final_module()
            self._final_module = whole

    class PartCompiler(Compiler):
        def compile_extra(self, function: Any) -> Any:
            self.state.library = Unoptimized(self.state.targetctx.codegen(), function.__name__)
            return super().compile_extra(function)

    return {"pipeline_class": PartCompiler}


def compile_with_cache(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """False if anything fails. The caller then compiles in the public way, and sees real errors."""
    try:
        dispatcher._cache = _Cache(dispatcher.__module__, dispatcher.__name__)
        dispatcher.compile(signature)
    except Exception:
        return False
    return True


def machine_code(module: str, key: Any, emit: Callable[[], ir.Module]) -> tuple[Any, int] | None:
    """The function "main" for Numba's CPU: what keeps it in memory, and its address."""
    try:
        from numba.core.registry import cpu_target

        codegen = cpu_target.target_context.codegen()
        triple, cpu, features = codegen.magic_tuple()
        cache = _Cache(module, "main", key)
    except Exception:
        return None
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features, jit=True)
    code = cache.load(codegen)
    if code is None:
        code = machine.emit_object(binding.parse_assembly(str(emit())))
        cache.save(codegen, code)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine, engine.get_function_address("main")


@functools.cache
def _sources_digest(module: str) -> str:
    """Of a module and its imports, at any depth. A package counts as all of its files."""
    names, sources = [module], {}
    while names:
        place = Path(__file__).parents[2].joinpath(*names.pop().split("."))
        for path in place.rglob("*.py") if place.is_dir() else [place.with_suffix(".py")]:
            if path not in sources:
                sources[path] = path.read_text("utf-8")
                names += _IMPORT.findall(sources[path])
    return hashlib.sha256("".join(sorted(sources.values())).encode()).hexdigest()


class _Cache:
    def __init__(self, module: str, function: str, key: Any = None) -> None:
        # Never beside the package: pip would leave the folder behind, to shadow the next install.
        chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
        self._folder = Path(chosen or Path.home() / ".cache", "nltfast")
        self._name = f"{module.rpartition('.')[2]}.{function}"
        self._key = _sources_digest(module), key

    def _path(self, codegen: Any) -> Path:
        settings = (numba.config.BOUNDSCHECK, numba.config.OPT, LANES)
        key = repr((self._key, numba.__version__, codegen.magic_tuple(), settings))
        digest = hashlib.sha256(key.encode()).hexdigest()[:20]
        return self._folder / f"{self._name}.{digest}.py{sys.version_info.minor}.nbc"

    def load(self, codegen: Any) -> bytes | None:
        try:
            stored = self._path(codegen).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        return payload if hashlib.sha256(payload).digest() == checksum else None

    def save(self, codegen: Any, payload: bytes) -> None:
        with contextlib.suppress(OSError):  # With nowhere to write, every process compiles.
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path(codegen)) as file:
                file.write(hashlib.sha256(payload).digest() + payload)

    def load_overload(self, signature: Any, context: Any) -> Any:
        from numba.core.compiler import CompileResult

        payload = self.load(context.codegen())
        return payload and CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        from numba.core.serialize import dumps

        self.save(result.codegen, dumps(result._reduce()))
