"""A model's scores in one form, whatever the basis of its fit."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.feature_basis import FeatureBasis, FeatureTerms
from nltfast._algebra.terms import ListedTerms, Terms
from nltfast._expr.nodes import Expr, total
from nltfast._features.polynomials import Powers
from nltfast._support.arrays import Array
from nltfast._support.double_double import matmul_dd
from nltfast._support.memory import TooLarge

# Centring turns a term into all its divisors. It runs in decimals, a microsecond each.
_MOST_DIVISORS = 100_000


class ProductForm(NamedTuple):
    """Weighted sums of products of Features' functions."""

    terms: FeatureTerms
    w: Array
    """Of shape (targets, terms)."""
    mix: tuple[Array, Array, Array] | None = None
    """With this (centre, gain, matrix), the Features read matrix @ ((inputs - centre)·gain)."""

    @classmethod
    def of(cls, basis: Basis, w_dd: Array) -> "ProductForm":
        """In the basis's own coordinates. `w_dd` is the (2, targets, D) weights."""
        if isinstance(basis, DoubleDoubleBasis):
            inner = matmul_dd(basis.transform, w_dd.transpose(0, 2, 1))
            return cls.of(basis.inner, inner.transpose(0, 2, 1))
        # The terms with a weight, or the first if all weights are 0.
        used = np.flatnonzero(w_dd[0].any(axis=0)) if w_dd[0].any() else np.zeros(1, int)
        if isinstance(basis, FeatureBasis):
            return cls(basis.terms.subset(used), w_dd[0][:, used])
        centre, gain, mix = basis.centre, basis.gain, None
        if basis.mix is not None:
            mix = centre, gain, basis.mix
            centre, gain = np.zeros_like(centre), np.ones_like(gain)
        inputs, degrees = _factor_tables(basis.terms, used)
        top = np.zeros(basis.terms.d, int)
        np.maximum.at(top, inputs, degrees)
        reads, features = np.flatnonzero(top).tolist(), []
        for j in reads:
            nodes = np.zeros(top[j]) if basis.nodes is None else basis.nodes[j, : top[j]]
            features.append(Powers.of(nodes.tolist(), float(centre[j]), float(gain[j])))
        factors = np.where(degrees > 0, (top.cumsum() - top)[inputs] + degrees - 1, -1)
        return cls(FeatureTerms(len(top), features, reads, factors), w_dd[0][:, used], mix)

    @classmethod
    def in_powers(cls, basis: Basis, w_dd: Array, low: Array, high: Array) -> "ProductForm":
        """In plain powers of inputs that run from -1 to 1, with each weight rounded only once."""
        w_dd = w_dd.transpose(0, 2, 1)
        if isinstance(basis, FeatureBasis):
            basis = Basis.raw(basis.terms.monomials)
            w_dd = basis.terms.from_listed(w_dd, axis=1)
        if isinstance(basis, DoubleDoubleBasis):
            w_dd, basis = matmul_dd(basis.transform, w_dd), basis.inner
        if isinstance(basis.terms, ListedTerms) and not basis.terms.closed:
            whole = basis.terms.closure(_MOST_DIVISORS)
            if whole is None:
                raise TooLarge(
                    f"Centred, these terms would become over {_MOST_DIVISORS:,}. Centre the "
                    "columns yourself, and fit again."
                )
            basis, w_dd = dataclasses.replace(basis, terms=whole), whole.from_listed(w_dd, axis=1)
        # A power of 2, so that the gain is its exact inverse.
        centre, scale = low / 2 + high / 2, np.ldexp(1.0, np.frexp(high / 2 - low / 2)[1])
        w = basis.to_monomials_exactly(w_dd, centre, scale)
        return cls.of(Basis(basis.terms, centre, 1 / scale), w.T[None])

    def exprs(self, variables: Sequence[Expr]) -> list[Expr]:
        """Each function's formula, given those of the inputs or the columns."""
        if self.mix is not None:
            centre, gain, matrix = (each.tolist() for each in self.mix)
            scaled = [(x - centre[j]) * gain[j] for j, x in enumerate(variables)]
            variables = [total(a * u for a, u in zip(row, scaled, strict=True)) for row in matrix]
        return [each for feature, j in self.terms.parts for each in feature.exprs(variables[j])]

    def term_sizes(self, low: Array, high: Array) -> Array:
        """For each target, the sum of the largest sizes that its terms take on these ranges."""
        middle, radius = low / 2 + high / 2, high / 2 - low / 2
        if self.mix is not None:
            centre, gain, matrix = self.mix
            middle, radius = matrix @ ((middle - centre) * gain), np.abs(matrix) @ (radius * gain)
        grid = middle + np.outer(np.linspace(-1, 1, 65), radius)
        sizes = [np.abs(each.values(grid[:, j])).max(axis=0) for each, j in self.terms.parts]
        return np.abs(self.w) @ np.concatenate([*sizes, [1.0]])[self.terms.factors].prod(axis=1)


def runs(keys: Array) -> tuple[Array, Array, Array]:
    """For sorted keys: each one's run of equals, its place in that, and where the runs begin."""
    begins = np.ones(len(keys), bool)
    begins[1:] = keys[1:] != keys[:-1]
    run, heads = begins.cumsum() - 1, np.flatnonzero(begins)
    return run, np.arange(len(keys)) - heads[run], heads


def distinct_rows(table: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, which is many times slower along an axis."""
    # Narrow integers get a radix sort.
    order = np.lexsort(table.T[::-1].astype(np.min_scalar_type(table.max(initial=0))))
    table = table[order]
    begins, numbers = np.ones(len(table), bool), np.empty(len(table), int)
    begins[1:] = (table[1:] != table[:-1]).any(axis=1)
    numbers[order] = begins.cumsum() - 1
    return table[begins], numbers


def _factor_tables(terms: Terms, numbers: Array) -> tuple[Array, Array]:
    """`Terms.factors_of` for many terms at once, as tables of the inputs and of their degrees."""
    parent, first, run, partials = terms.ancestry
    without_first = parent.copy()
    for layer in terms.by_degree:
        without_first[layer] = np.where(run[layer] > 1, without_first[parent[layer]], parent[layer])
    by_place = [partials[numbers]]
    while without_first[by_place[-1]].any():
        by_place.append(without_first[by_place[-1]])
    table = np.column_stack(by_place)
    return np.where(table > 0, first[table], 0), run[table]
