"""A Cholesky factor that gains columns, as a growing model gains terms."""

from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.cholesky import cholesky_factor, invert, substitute, substitute_transposed
from nltfast._support.arrays import Array

# Shares of the diagonal, from above the rounding of doubles to far above that of singles.
_SHIFTS = (0.0, 1e-11, 1e-8, 1e-5, 1e-4, 1e-3, 1e-2)
# A diagonal block pays for its bookkeeping from this size on.
_LEAST_DIAGONAL = 128


class GrowingCholesky:
    """RᵀR = H."""

    def __init__(self, R: Array) -> None:
        self._R = R

    def whitened(self, B: Array, dtype: Any = float) -> Array:
        """R⁻ᵀB."""
        return substitute_transposed(self._R.astype(dtype, copy=False), B)

    def solve(self, b: Array) -> Array:
        """H⁻¹b."""
        return substitute(self._R, self.whitened(b))

    def inverse(self) -> Array:
        root = invert(self._R)
        return root @ root.T

    def bordered(self, border: Array, corner: Array) -> "GrowingCholesky":
        """With further columns: `border` above the triangle `corner`."""
        k = len(self._R)
        R = np.empty((len(self._R) + len(corner),) * 2)
        R[:k, :k], R[:k, k:], R[k:, :k], R[k:, k:] = self._R, border, 0.0, corner
        return GrowingCholesky(R)


class AfterDiagonal(NamedTuple):
    """The same, where the `disjoint` terms stand first. Their block of R is a diagonal of `roots`.

    `border` is what stands beside that block, and `rest` is the factor of the other terms.
    """

    disjoint: Array
    roots: Array
    border: Array
    rest: GrowingCholesky

    def whitened(self, B: Array, dtype: Any = float) -> Array:
        own = (B[self.disjoint].T / self.roots).T.astype(dtype)
        others = B[~self.disjoint] - self.border.T.astype(dtype) @ own
        return np.concatenate([own, self.rest.whitened(others, dtype)])

    def solve(self, b: Array) -> Array:
        x, own = np.empty(len(b)), b[self.disjoint] / self.roots
        x[~self.disjoint] = others = self.rest.solve(b[~self.disjoint] - own @ self.border)
        x[self.disjoint] = (own - self.border @ others) / self.roots
        return x

    def inverse(self) -> Array:
        root = self.whitened(np.eye(len(self.disjoint)))
        return root.T @ root

    def bordered(self, border: Array, corner: Array) -> "AfterDiagonal":
        own, others = np.vsplit(border, [len(self.roots)])
        disjoint = np.pad(self.disjoint, (0, len(corner)))
        rest = self.rest.bordered(others, corner)
        return AfterDiagonal(disjoint, self.roots, np.hstack([self.border, own]), rest)


Factor = GrowingCholesky | AfterDiagonal


def ridged_factor(gram: Array, ridge: Array, disjoint: Array | None = None) -> Factor:
    """Of gram + diag(ridge). `disjoint` marks terms of which no row has two, such as levels."""
    diagonal = gram.diagonal() + ridge
    if disjoint is None or np.count_nonzero(disjoint) < _LEAST_DIAGONAL:
        return _shifted_factor(gram, ridge, diagonal)
    roots, others = np.sqrt(diagonal[disjoint]), gram[~disjoint]
    border = (others[:, disjoint] / roots).T
    schur = others[:, ~disjoint] - border.T @ border
    rest = _shifted_factor(schur, ridge[~disjoint], diagonal[~disjoint])
    return AfterDiagonal(disjoint, roots, border, rest)


def _shifted_factor(H: Array, ridge: Array, squares: Array) -> GrowingCholesky:
    """Rounded sums of dependent terms may have none, until the ridge gains a share of `squares`."""
    for shift in _SHIFTS:
        R = cholesky_factor(H, ridge=ridge + shift * squares)
        if R is not None:
            return GrowingCholesky(R)
    raise np.linalg.LinAlgError("The Gram matrix is not positive definite.")
