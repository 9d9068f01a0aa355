"""A model's polynomials in one form, whatever the basis of its fit."""

import dataclasses
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.maps import Maps
from nltfast._algebra.recurrence_basis import RecurrenceBasis
from nltfast._algebra.terms import ChosenTerms, Terms
from nltfast._support.arrays import Array
from nltfast._support.pairs import multiply_pairs

# Centring turns a term into all its divisors. It runs in decimals, a microsecond each.
_MOST_DIVISORS = 100_000


class ProductForm(NamedTuple):
    """Weighted sums of products, each of one polynomial for each of a few inputs.

    Input j passes through its map, if `maps` has one, and becomes u = (that - centre[j])·gain[j].
    Then u becomes mix @ u, if there is a `mix`. With (A, B, C) = recurrence[j, k], the polynomials
    are p₀ = 1 and pₖ₊₁ = (A·u + B)·pₖ - C·pₖ₋₁.
    """

    inputs: Array
    """A row for each term, with its inputs in ascending order."""
    degrees: Array
    """The degree of each, or 0 where the term has no more."""
    w: Array
    """Of shape (targets, terms)."""
    centre: Array
    gain: Array
    recurrence: Array
    mix: Array | None = None
    maps: Maps | None = None

    @classmethod
    def of(cls, basis: Basis, pair: Array) -> "ProductForm":
        """In the basis's own coordinates. `pair` is the (2, targets, D) weights."""
        if isinstance(basis, DoubleDoubleBasis):
            inner = multiply_pairs(basis.transform, pair.transpose(0, 2, 1))
            return cls.of(basis.inner, inner.transpose(0, 2, 1))
        used = _used(pair[0])
        terms = *_factors(basis.terms, used), pair[0][:, used], basis.centre, basis.gain
        if isinstance(basis, RecurrenceBasis):
            return cls(*terms, basis.polynomials.recurrence, maps=basis.maps)
        recurrence = np.zeros((basis.terms.d, basis.terms.Q, 3))
        recurrence[:, :, 0] = 1.0
        if basis.nodes is not None:
            recurrence[:, :, 1] = -basis.nodes
        return cls(*terms, recurrence, basis.mix)

    @classmethod
    def in_powers(cls, basis: Basis, pair: Array, low: Array, high: Array) -> "ProductForm":
        """In plain powers of inputs that run from -1 to 1, with each weight rounded only once."""
        pair = pair.transpose(0, 2, 1)
        if isinstance(basis, DoubleDoubleBasis):
            pair, basis = multiply_pairs(basis.transform, pair), basis.inner
        if isinstance(terms := basis.terms, ChosenTerms) and not terms.closed:
            if (whole := terms.closure(_MOST_DIVISORS)) is None:
                raise ValueError(
                    f"Centred, these terms would become over {_MOST_DIVISORS:,}. Centre the "
                    "columns yourself, and fit again."
                )
            places = {product: k for k, product in enumerate(whole.products)}
            spread = np.zeros((2, whole.D, pair.shape[2]))
            spread[:, [places[product] for product in terms.products]] = pair
            basis, pair = dataclasses.replace(basis, terms=whole), spread
        # A power of 2, so that the gain is its exact inverse.
        centre, scale = low / 2 + high / 2, np.ldexp(1.0, np.frexp(high / 2 - low / 2)[1])
        w = basis.to_monomials_exactly(pair, centre, scale)
        return cls.of(Basis(basis.terms, centre, 1 / scale), w.T[None])

    def pruned(self) -> "ProductForm":
        used = _used(self.w)
        return self._replace(
            inputs=self.inputs[used], degrees=self.degrees[used], w=self.w[:, used]
        )

    def top_degrees(self) -> Array:
        """The highest degree of each input."""
        top = np.zeros(len(self.centre), int)
        np.maximum.at(top, self.inputs, self.degrees)
        return top

    def knots(self, j: int) -> tuple[Array, Array]:
        """Those of input j's map, and the u at each. Between them u is linear, and flat beyond."""
        knots, values = np.empty((2, 0)) if self.maps is None else self.maps.knots(j)
        return knots, (values - self.centre[j]) * self.gain[j]

    def scaled(self, j: int, origin: float, offsets: Array) -> Array:
        """u, before any mix, where input j is origin + offsets: a sum that would lose digits."""
        knots, values = self.knots(j)
        if len(knots):
            return np.interp(offsets, knots - origin, values)
        return (origin - self.centre[j] + offsets) * self.gain[j]

    def polynomials(self, j: int | Array, u: Array, top: int) -> Array:
        """The values of p₀ to p_top along a new first axis. Several inputs have a row of u each."""
        values, steps = np.ones((top + 1, *u.shape)), self.recurrence[j, :top].T[..., None]
        for k, (A, B, C) in enumerate(zip(*steps, strict=True)):
            values[k + 1] = (A * u + B) * values[k] - (C * values[k - 1] if k else 0.0)
        return values


def leading_and_roots(recurrence: Array) -> tuple[float, list[float]]:
    """Of the last polynomial that these steps reach. In that form it cancels no digits."""
    A, B, C = recurrence.T
    if not C[1:].any():
        return float(A.prod()), (-B / A + 0.0).tolist()
    jacobi = np.diag(-B / A) + np.diag(np.sqrt(C[1:] / (A[1:] * A[:-1])), -1)
    return float(A.prod()), np.linalg.eigvalsh(jacobi).tolist()


def _used(w: Array) -> Array:
    """The terms with a weight, or the first if all weights are 0."""
    return np.flatnonzero(w.any(axis=0)) if w.any() else np.zeros(1, int)


def _factors(terms: Terms, numbers: Array) -> tuple[Array, Array]:
    """`Terms.factors_of` for many terms at once, as tables of the inputs and of their degrees."""
    parent, first, run, lines = terms.ancestry
    without_first = parent.copy()
    for layer in terms.by_degree:
        without_first[layer] = np.where(run[layer] > 1, without_first[parent[layer]], parent[layer])
    by_place = [lines[numbers]]
    while (rest := without_first[by_place[-1]]).any():
        by_place.append(rest)
    table = np.column_stack(by_place)
    return np.where(table > 0, first[table], 0), run[table]
