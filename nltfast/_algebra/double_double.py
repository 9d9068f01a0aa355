"""A basis for terms that float64 cannot tell apart. See "The last stage" in docs/numerics.md."""

import dataclasses
from typing import Any

import numpy as np

from nltfast import _kernels
from nltfast._algebra.basis import Basis, IndirectBasis
from nltfast._algebra.cholesky import substitute
from nltfast._algebra.terms import Terms
from nltfast._support.arrays import EPS, Array
from nltfast._support.double_double import add_dd, as_dd, matmul_dd
from nltfast._support.work import tiles

_ROUNDS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class DoubleDoubleBasis(IndirectBasis):
    """Each polynomial of `inner`, less its projection on those before, taken in double-double."""

    inner: Basis = dataclasses.field(kw_only=True)
    transform: Array = dataclasses.field(kw_only=True)
    """Double-double, (2, D, D), unit upper triangular. Its columns are weights in `inner`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return DoubleDoubleBasis.of, (self.inner, self.transform)

    @classmethod
    def of(cls, basis: Basis, transform: Array) -> "DoubleDoubleBasis":
        """The polynomials whose weights in `basis` are the columns of `transform`."""
        if isinstance(basis, DoubleDoubleBasis):
            return cls.of(basis.inner, matmul_dd(basis.transform, transform))
        frame = basis.terms, basis.centre, basis.gain, basis.mix, basis.nodes
        return cls(*frame, inner=basis, transform=transform)

    def over(self, terms: Terms) -> "DoubleDoubleBasis":
        transform = as_dd(np.eye(terms.D))
        shared = min(terms.D, self.terms.D)
        transform[:, :shared, :shared] = self.transform[:, :shared, :shared]
        return self.of(self.inner.over(terms), transform)

    def _values(self, X: Array, inner_w: Array) -> Array:
        by_row = inner_w.transpose(0, 2, 1)
        return _kernels.precise_values(X, self.inner.coordinates, self.inner.tree, by_row)

    def _in_inner(self, columns: Array) -> Array:
        return matmul_dd(self.transform, columns)

    def evaluate(self, X: Array, w: Array) -> Array:
        return self._values(X, self._in_inner(as_dd(w.T)))

    def expand(self, X: Array, out: Array | None = None) -> Array:
        out = np.empty((len(X), self.terms.D), order="F") if out is None else out
        out[:] = self._values(X, self.transform).T
        return out

    def differentiate(self, X: Array, w: Array) -> Array:
        return self.inner.differentiate(X, self._in_inner(as_dd(w[:, None]))[0, :, 0])

    def precise_residuals(self, X: Array, y: Array, weight: Array, w: Array) -> tuple[Array, Array]:
        inner_w = self._in_inner(w[:, :, None])[:, :, 0]
        residuals, gradient = self.inner.precise_residuals(X, y, weight, inner_w.copy())
        transposed = self.transform.transpose(0, 2, 1)
        return residuals, matmul_dd(transposed, gradient[:, :, None])[:, :, 0]

    def precise_rounding(self, X: Array, w: Array) -> Array:
        sizes = np.abs(self.transform[0]) @ np.abs(w)
        parts = tiles(len(X), len(w), len(w))
        return EPS**2 * np.concatenate([np.abs(self.inner.expand(X[p])) @ sizes for p in parts])

    def to_monomials(self, w: Array, centre: Array, scale: Array) -> Array:
        return self.to_monomials_exactly(as_dd(w), centre, scale)

    def to_monomials_exactly(self, w_dd: Array, centre: Array, scale: Array) -> Array:
        return self.inner.to_monomials_exactly(self._in_inner(w_dd), centre, scale)

    def to_raw_decimals(self, w_dd: Array) -> Array:
        return self.inner.to_raw_decimals(self._in_inner(w_dd))


def substitute_dd(T: Array, columns: Array) -> Array:
    """T⁻¹ times double-double columns. Each round gains the digits that T's condition leaves."""
    result = np.zeros(columns.shape)
    for _ in range(_ROUNDS):
        rest = add_dd(columns, -matmul_dd(as_dd(T), result))
        result = add_dd(result, as_dd(substitute(T, rest[0])))
    return result
