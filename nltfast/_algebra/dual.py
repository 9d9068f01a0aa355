"""The factor of ZZᵀ and a diagonal. See "The dual form" in docs/wide.md."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import cholesky_factor, invert
from nltfast._algebra.terms import AllTerms, ListedTerms, Product, Terms
from nltfast._support.arrays import Array

# Three squares of this size stay in the second-level cache.
_TILE = 192
# NumPy's arithmetic on a cell takes as long as this many multiply-adds of BLAS.
_BY_CELL = 40

Map = Callable[[Callable[[slice], None], list[slice]], Iterable[None]]


@functools.lru_cache(maxsize=4)
def factored(terms: Terms) -> tuple[list[int], list[Terms]]:
    """The inputs that multiply every term below the top degree, and sets of terms without those.

    The terms are all products, within Q, of a monomial of those inputs and a term of each set.
    """
    if isinstance(terms, AllTerms):
        return list(range(terms.d)), [terms.up_to(0)]
    assert isinstance(terms, ListedTerms)
    uses = collections.Counter(j for product in terms.products for j in set(product))
    free = {j for j in uses if terms.closed and uses[j] == terms.count(terms.Q - 1)}
    others = terms.subset(np.flatnonzero(list(map(free.isdisjoint, terms.products))))
    ways = [others], _by_column(others, terms) or [others]
    return sorted(free), min(ways, key=lambda sets: entry_cost(sets, terms.Q))


def _by_column(others: Terms, terms: ListedTerms) -> list[Terms] | None:
    """Those in each column alone, if the `others` are all of their products."""
    if not (terms.owners and terms.closed):
        return None
    own = collections.defaultdict[int, list[Product]](lambda: [()])
    for product in others.products[1:]:
        if terms.owners[product[0]] == terms.owners[product[-1]]:
            own[terms.owners[product[0]]].append(product)
    counts = np.ones(1)
    for products in own.values():
        counts = np.convolve(counts, np.bincount(list(map(len, products))))[: terms.Q + 1]
    if counts.sum() != others.D:
        return None
    return [ListedTerms(terms.d, products) for products in own.values()]


def entry_cost(sets: list[Terms], Q: int) -> int:
    """The multiply-adds that these sets add to an entry of ZZᵀ."""
    return sum(each.D for each in sets) + _BY_CELL * Q**2 * (len(sets) - 1)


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
        free, sets = factored(basis.terms)
        U = ((X - basis.centre) * basis.gain)[:, free]
        self._powers = list(np.cumprod(np.broadcast_to(U, (basis.terms.Q, *U.shape)), axis=0))
        self._sets = [
            np.split(replace(basis, terms=each).expand(X), list(map(each.count, range(each.Q))), 1)
            for each in sets
        ]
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
        up_to = inner_products(left, right)
        for by_degree in self._sets:
            own = [Z[rows] @ Z[columns].T for Z in by_degree]
            first = len(up_to) - 1 if by_degree is self._sets[-1] else 0
            up_to = [sum(map(np.multiply, own, up_to[q::-1])) for q in range(first, len(up_to))]
        return up_to[-1] - self._L[rows.start][:, : columns.start] @ self._L[columns.start].T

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
