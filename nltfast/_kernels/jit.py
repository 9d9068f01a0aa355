"""The policy for every kernel: serial, nogil, no allocation, one signature, compiled late."""

import contextlib
import ctypes
import functools
import gc
import inspect
import typing
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from nltfast._kernels.numba_internals import compile_with_cache, part_options, private_options
from nltfast._support.arrays import Array, frozen
from nltfast._support.forks import compiling

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"fastmath": False, "error_model": "numpy", **private_options()}
_PART_OPTIONS = {"forceinline": True, **_OPTIONS, **part_options()}
_SCALARS = {int: types.intp, bool: types.boolean, float: types.float64}
_FEW_ROWS = 256


def _numba_type(annotation: Any) -> Any:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if hasattr(annotation, "_fields"):
        members = [_numba_type(member) for member in annotation.__annotations__.values()]
        return types.BaseTuple.from_types(members, annotation)
    dtype, dimensions, writable = typing.get_args(annotation)[1:]
    return types.Array(getattr(types, dtype), dimensions, "C", readonly=not writable)


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Numba makes so many objects that looking for garbage takes a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile(function: Callable[..., Any]) -> Any:
    parameters = inspect.signature(function).parameters.values()
    signature = tuple(_numba_type(each.annotation) for each in parameters)
    jit = numba.njit(nogil=True, **_OPTIONS)
    dispatcher = jit(function)
    if not compile_with_cache(dispatcher, signature):
        dispatcher = jit(function)
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def kernel(function: Function) -> Function:
    """An entry point from Python, compiled for the types in its annotations and no others."""
    if numba.config.DISABLE_JIT:
        return function

    dispatcher = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal dispatcher
        if dispatcher is None:
            with compiling, _without_collections():
                dispatcher = dispatcher or _compile(function)
        return dispatcher(*arguments)

    return cast(Function, call)


def inlined(function: Function) -> Function:
    """A part of a kernel."""
    return cast(Function, register_jitable(**_PART_OPTIONS)(function))


def scratch(size: int, rows: int = _FEW_ROWS) -> Array:
    """Uninitialised floats that start on a cache line, so that no vector straddles two.

    For a few `rows`, finding that line would take longer than it saves.
    """
    if rows < _FEW_ROWS:
        return np.empty(size)
    memory = np.empty(size + 8)
    first = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64 // 8
    return memory[first : first + size]


def row_numbers(count: int) -> Array:
    return _counting(1 << max(count - 1, 1023).bit_length())[:count]


@functools.lru_cache(maxsize=16)
def _counting(count: int) -> Array:
    return frozen(np.arange(count, dtype=np.int32))
