"""A Cholesky factor that gains rows, for the thousands of factorisations of a growing model.

LAPACK works on it in place. It is called through ctypes, since SciPy's own wrappers copy their
arguments and hold the interpreter lock.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nltfast._support.arrays import Array
from nltfast._support.blas import lapack

# Shares of the diagonal, from above the rounding of doubles to far above that of singles.
_SHIFTS = (0.0, 1e-11, 1e-8, 1e-5, 1e-4, 1e-3, 1e-2)
# A diagonal block pays for its bookkeeping from this size on.
_LEAST_DIAGONAL = 128


class Triangle:
    """The lower triangle L with LLᵀ = H. What stands above its diagonal means nothing."""

    def __init__(self, L: Array) -> None:
        self._L = L

    def whitened(self, rows: Array, dtype: Any = float) -> Array:
        """L⁻¹ times a vector, or times each row of a matrix."""
        L, rows, k = (
            self._L.astype(dtype, copy=False),
            np.array(rows, dtype, order="C"),
            len(self._L),
        )
        if rows.ndim == 1:
            _call("dtrsv", b"U", b"T", b"N", k, L, k, rows, 1)
        else:
            name, one = "strsm" if dtype == np.float32 else "dtrsm", np.ones(1, dtype)
            _call(name, b"L", b"U", b"T", b"N", k, len(rows), one, L, k, rows, k)
        return rows

    def solve(self, b: Array) -> Array:
        """H⁻¹b."""
        x = self.whitened(b)
        _call("dtrsv", b"U", b"N", b"N", len(x), self._L, len(x), x, 1)
        return x

    def inverse(self) -> Array:
        """H⁻¹."""
        lower, k = self._L.copy(), len(self._L)
        _call("dpotri", b"U", k, lower, k, ctypes.byref(ctypes.c_int()))
        return np.where(np.tri(k, dtype=bool), lower, lower.T)

    def bordered(self, border: Array, corner: Array) -> "Triangle":
        """With the further rows (border, corner)."""
        k, L = len(self._L), np.empty((len(self._L) + len(corner),) * 2)
        L[:k, :k], L[:k, k:], L[k:, :k], L[k:, k:] = self._L, 0.0, border, corner
        return Triangle(L)


class _AfterDiagonal(Triangle):
    """The `disjoint` terms stand first, so that their block of L is a diagonal of `roots`.

    `border` has the other terms' rows under that block, and `rest` is their own triangle.
    """

    def __init__(self, disjoint: Array, roots: Array, border: Array, rest: Triangle) -> None:
        self._disjoint, self._roots, self._border, self._rest = disjoint, roots, border, rest

    def whitened(self, rows: Array, dtype: Any = float) -> Array:
        own = (rows[..., self._disjoint] / self._roots).astype(dtype)
        others = rows[..., ~self._disjoint] - own @ self._border.T.astype(dtype)
        return np.concatenate([own, self._rest.whitened(others, dtype)], axis=-1)

    def solve(self, b: Array) -> Array:
        x, own = np.empty(len(b)), b[self._disjoint] / self._roots
        x[~self._disjoint] = others = self._rest.solve(b[~self._disjoint] - self._border @ own)
        x[self._disjoint] = (own - others @ self._border) / self._roots
        return x

    def inverse(self) -> Array:
        root = self.whitened(np.eye(len(self._disjoint)))
        return root @ root.T

    def bordered(self, border: Array, corner: Array) -> Triangle:
        disjoint = np.pad(self._disjoint, (0, len(corner)))
        own, others = np.hsplit(border, [len(self._roots)])
        rest = self._rest.bordered(others, corner)
        return _AfterDiagonal(disjoint, self._roots, np.vstack([self._border, own]), rest)


def triangle(gram: Array, ridge: Array, disjoint: Array | None = None) -> Triangle:
    """Of gram + diag(ridge). `disjoint` marks terms of which no row has two, such as levels."""
    diagonal = gram.diagonal() + ridge
    if disjoint is None or np.count_nonzero(disjoint) < _LEAST_DIAGONAL:
        return _factor(gram, ridge, diagonal)
    roots, others = np.sqrt(diagonal[disjoint]), gram[~disjoint]
    border = others[:, disjoint] / roots
    schur = others[:, ~disjoint] - border @ border.T
    rest = _factor(schur, ridge[~disjoint], diagonal[~disjoint])
    return _AfterDiagonal(disjoint, roots, border, rest)


def _factor(matrix: Array, ridge: Array, squares: Array) -> Triangle:
    """Rounded sums of dependent terms may have none, until the ridge gains a share of `squares`."""
    failed = ctypes.c_int()
    for shift in _SHIFTS:
        L = matrix.copy()
        L.flat[:: len(L) + 1] += ridge + shift * squares
        _call("dpotrf", b"U", len(L), L, len(L), ctypes.byref(failed))
        if not failed.value:
            return Triangle(L)
    raise np.linalg.LinAlgError("The Gram matrix is not positive definite.")


def _call(name: str, *arguments: Any) -> None:
    """Fortran takes everything by reference, and sees our lower triangles as upper ones."""
    _routine(name)(*map(_reference, arguments))


def _reference(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.byref(ctypes.c_int(value)) if isinstance(value, int) else value


@functools.cache
def _routine(name: str) -> Callable[..., None]:
    lapack()
    from scipy.linalg import cython_blas, cython_lapack

    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    label = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, label)
    return ctypes.CFUNCTYPE(None)(address)
