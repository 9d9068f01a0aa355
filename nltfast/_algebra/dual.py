"""The factor of ZZᵀ and a diagonal. See "The dual form" in docs/wide.md."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import cholesky_factor, invert
from nltfast._algebra.terms import AllTerms, ListedTerms, Terms
from nltfast._support.arrays import Array

# Three squares of this size stay in the second-level cache.
_TILE = 192

Map = Callable[[Callable[[slice], None], list[slice]], Iterable[None]]


@functools.lru_cache(maxsize=4)
def factored(terms: Terms) -> tuple[list[int], Terms]:
    """The inputs that multiply every term below the top degree, and the terms without those.

    Each term is then one of the latter, times any monomial of the former that keeps within Q.
    """
    if isinstance(terms, AllTerms):
        return list(range(terms.d)), terms.up_to(0)
    assert isinstance(terms, ListedTerms)
    uses = collections.Counter(j for product in terms.products for j in set(product))
    free = {j for j in uses if terms.closed and uses[j] == terms.count(terms.Q - 1)}
    return sorted(free), terms.subset(np.flatnonzero(list(map(free.isdisjoint, terms.products))))


def inner_products(left: list[Array], right: list[Array]) -> list[Array | float]:
    """Φ_q(a)·Φ_q(b) for q up to Q and all rows, from their powers 1 to Q by Newton's identities."""
    P = [a @ b.T for a, b in zip(left, right, strict=True)]
    H = list[Array]()
    for q in range(1, len(P) + 1):
        layer = P[q - 1].copy()
        for k in range(1, q):
            layer += P[k - 1] * H[q - k - 1]
        H.append(np.multiply(layer, 1 / q, out=layer))
    return list(itertools.accumulate(H, initial=1.0))


class DualFactor:
    """LLᵀ = ZZᵀ + diag(shift). Of Z it builds only the terms that `factored` leaves."""

    def __init__(self, basis: Basis, X: Array) -> None:
        free, others = factored(basis.terms)
        U = ((X - basis.centre) * basis.gain)[:, free]
        self._powers = list(np.cumprod(np.broadcast_to(U, (basis.terms.Q, *U.shape)), axis=0))
        Z = replace(basis, terms=others).expand(X)
        self._by_degree = np.split(Z, list(map(others.count, range(others.Q))), axis=1)
        self._tiles = [slice(first, first + _TILE) for first in range(0, len(X), _TILE)]
        # Each tile of rows holds only what is left of the diagonal.
        self._L = {rows.start: np.empty((len(X[rows]), rows.start)) for rows in self._tiles}
        self._inverses: list[Array] = []

    @classmethod
    def of(cls, basis: Basis, X: Array, shift: Array, each: Map) -> "DualFactor | None":
        """None where rounding leaves the matrix indefinite. `each` may run tiles on any threads."""
        factor = cls(basis, X)
        for n, columns in enumerate(factor._tiles):
            R = cholesky_factor(factor._schur(columns, columns) + np.diag(shift[columns]))
            if R is None:
                return None
            factor._inverses.append(invert(R))
            list(each(factor._next_column, factor._tiles[n + 1 :]))
        return factor

    def _schur(self, rows: slice, columns: slice) -> Array:
        left, right = ([each[at] for each in self._powers] for at in (rows, columns))
        tile = -(self._L[rows.start][:, : columns.start] @ self._L[columns.start].T)
        for Z, of_free in zip(self._by_degree, inner_products(left, right)[::-1], strict=False):
            tile += (Z[rows] @ Z[columns].T) * of_free
        return tile

    def _next_column(self, rows: slice) -> None:
        columns = self._tiles[len(self._inverses) - 1]
        self._L[rows.start][:, columns] = self._schur(rows, columns) @ self._inverses[-1]

    def solve(self, B: Array) -> Array:
        X = B.copy()
        for rows, inverse in zip(self._tiles, self._inverses, strict=True):
            X[rows] = inverse.T @ (X[rows] - self._L[rows.start] @ X[: rows.start])
        for rows, inverse in zip(self._tiles[::-1], self._inverses[::-1], strict=True):
            X[rows] = inverse @ X[rows]
            X[: rows.start] -= self._L[rows.start].T @ X[rows]
        return X
