"""SciPy's LAPACK, called through ctypes: its own wrappers copy, and hold the interpreter lock.

Fortran goes by columns, so it sees the transpose of each of our matrices.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nltfast._support.blas import cover_new_libraries


def call(routine: str, *arguments: Any) -> None:
    """Arrays are changed in place, and nothing about them is checked."""
    _routine(routine)(*map(_reference, arguments))


def succeeds(routine: str, *arguments: Any) -> bool:
    """For a routine whose last argument, which is left out here, reports a failure."""
    failure = ctypes.c_int()
    call(routine, *arguments, ctypes.byref(failure))
    return not failure.value


def _reference(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.byref(ctypes.c_int(value)) if isinstance(value, int) else value


@functools.cache
def _routine(name: str) -> Callable[..., None]:
    # This takes a tenth of a second, and brings a BLAS of its own.
    from scipy.linalg import cython_blas, cython_lapack

    cover_new_libraries()
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    label = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, label)
    return ctypes.CFUNCTYPE(None)(address)
