"""The basis of a sparse fit: products of each mapped input's own polynomials."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from nltfast._algebra.basis import Basis, IndirectBasis
from nltfast._algebra.maps import Maps
from nltfast._algebra.orthonormal import Polynomials
from nltfast._algebra.terms import ChosenTerms, Terms, product_name
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property
from nltfast._support.work import tiles


@dataclasses.dataclass(frozen=True, eq=False)
class RecurrenceBasis(IndirectBasis):
    """In each term, x_j^k stands for polynomial k of input j, after that input's map."""

    maps: Maps = dataclasses.field(kw_only=True)
    polynomials: Polynomials = dataclasses.field(kw_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return RecurrenceBasis.of, (self.terms, self.maps, self.polynomials)

    @classmethod
    def of(cls, terms: Terms, maps: Maps, polynomials: Polynomials) -> "RecurrenceBasis":
        return cls(terms, polynomials.centre, polynomials.gain, maps=maps, polynomials=polynomials)

    @cached_property
    def are_powers(self) -> bool:
        """Whether the polynomials are plain powers of the mapped inputs."""
        A, others = np.split(self.polynomials.recurrence, [1], axis=2)
        unscaled = np.isin(A, (0, 1)).all() and (self.gain == 1).all()
        return bool(unscaled and not others.any() and not self.centre.any())

    def name(self, term: int, inputs: Sequence[str]) -> str:
        if self.are_powers:
            return self.terms.name(term, inputs)
        return product_name(
            {j: f"P{k}({inputs[j]})" for j, k in self.terms.factors_of(term)}, inputs
        )

    @cached_property
    def _factored(self) -> tuple[Array, Basis]:
        """The distinct (input, degree) pairs, and our terms as products of those."""
        factors = list(map(self.terms.factors_of, range(self.terms.D)))
        pairs = sorted({pair for own in factors for pair in own}) or [(0, 0)]
        number = {pair: k for k, pair in enumerate(pairs)}
        products = ChosenTerms(len(pairs), [tuple(map(number.__getitem__, f)) for f in factors])
        return np.array(pairs), Basis.raw(products)

    def _tiles(self, X: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Some rows, their mapped inputs, and the values of the pairs."""
        pairs = self._factored[0]
        for rows in tiles(len(X), max(len(pairs), X.shape[1]) // 4 + 1, 8 * self.terms.D):
            U = self.maps.apply(X[rows])
            yield rows, U, self.polynomials.values(U, pairs)

    def _for_products(self, w: Array) -> Array:
        reordered = np.empty(w.shape)
        reordered[..., self._factored[1].terms.listed] = w
        return reordered

    def evaluate(self, X: Array, w: Array) -> Array:
        out, w = np.empty((len(w), len(X))), self._for_products(w)
        for rows, _, values in self._tiles(X):
            out[:, rows] = self._factored[1].evaluate(values, w)
        return out

    def expand(self, X: Array, out: Array | None = None) -> Array:
        out = np.empty((len(X), self.terms.D), order="F") if out is None else out
        products = self._factored[1]
        for rows, _, values in self._tiles(X):
            out[rows] = products.expand(values)[:, products.terms.listed]
        return out

    def differentiate(self, X: Array, w: Array) -> Array:
        (pairs, products), slopes, w = self._factored, np.zeros(X.shape), self._for_products(w)
        inputs, starts = np.unique(pairs[:, 0], return_index=True)
        for rows, U, values in self._tiles(X):
            by_pair = products.differentiate(values, w) * self.polynomials.derivatives(U, pairs)
            slopes[rows, inputs] = np.add.reduceat(by_pair, starts, axis=1)
        return slopes * self.maps.slope(X)

    def to_monomials(self, w: Array, centre: Array, scale: Array) -> Array:
        return self._as_plain().to_monomials(w, centre, scale)

    def to_monomials_exactly(self, pair: Array, centre: Array, scale: Array) -> Array:
        return self._as_plain().to_monomials_exactly(pair, centre, scale)

    def _as_plain(self) -> Basis:
        if not self.are_powers or self.maps.kind.any():
            refuse_monomials()
        return Basis.raw(self.terms)


def refuse_monomials() -> NoReturn:
    raise ValueError(
        "This needs plain monomials of the inputs, and the model has maps or orthonormal "
        'polynomials. Fit one with basis="raw" and no maps, or with fit_linreg.'
    )
