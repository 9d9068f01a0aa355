"""A model's scores in one form, whatever the basis of its fit."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.feature_basis import FeatureBasis
from nltfast._algebra.terms import ChosenTerms, Terms
from nltfast._expr.nodes import Expr, total
from nltfast._features.composed import Composed
from nltfast._features.feature import Feature
from nltfast._features.powers import Powers
from nltfast._features.products import Products
from nltfast._support.arrays import Array
from nltfast._support.double_double import matmul_dd

# Centring turns a term into all its divisors. It runs in decimals, a microsecond each.
_MOST_DIVISORS = 100_000


class Mix(NamedTuple):
    """The variables matrix @ ((inputs - centre)·gain)."""

    centre: Array
    gain: Array
    matrix: Array


class ProductForm(NamedTuple):
    """Weighted sums of products. Feature i reads variable `reads[i]`.

    The variables are a model's inputs, or their `mix`; after `by_column`, they are its columns.
    """

    features: tuple[Feature, ...]
    reads: tuple[int, ...]
    factors: Array
    """A row for each term, which numbers the functions of all features in turn. -1 is none."""
    w: Array
    """Of shape (targets, terms)."""
    mix: Mix | None = None

    @classmethod
    def of(cls, basis: Basis, pair: Array) -> "ProductForm":
        """In the basis's own coordinates. `pair` is the (2, targets, D) weights."""
        if isinstance(basis, DoubleDoubleBasis):
            inner = matmul_dd(basis.transform, pair.transpose(0, 2, 1))
            return cls.of(basis.inner, inner.transpose(0, 2, 1))
        if isinstance(basis, FeatureBasis):
            terms = basis.terms
            return cls(terms.features, terms.reads, terms.factors, pair[0]).pruned()
        used = _used(pair[0])
        inputs, degrees = _factors(basis.terms, used)
        top = np.zeros(basis.terms.d, int)
        np.maximum.at(top, inputs, degrees)
        centre, gain, mix = basis.centre, basis.gain, None
        if basis.mix is not None:
            centre, gain, mix = 0 * centre, np.ones_like(gain), Mix(centre, gain, basis.mix)
        reads, features = np.flatnonzero(top).tolist(), []
        for j in reads:
            nodes = np.zeros(top[j]) if basis.nodes is None else basis.nodes[j, : top[j]]
            features.append(Powers(float(centre[j]), float(gain[j]), tuple(nodes.tolist())))
        factors = np.where(degrees > 0, (top.cumsum() - top)[inputs] + degrees - 1, -1)
        return cls(tuple(features), tuple(reads), factors, pair[0][:, used], mix)

    @classmethod
    def in_powers(cls, basis: Basis, pair: Array, low: Array, high: Array) -> "ProductForm":
        """In plain powers of inputs that run from -1 to 1, with each weight rounded only once."""
        pair = pair.transpose(0, 2, 1)
        if isinstance(basis, FeatureBasis):
            basis, by_term = basis.as_monomials(pair.swapaxes(0, 1))
            pair = by_term.swapaxes(0, 1)
        if isinstance(basis, DoubleDoubleBasis):
            pair, basis = matmul_dd(basis.transform, pair), basis.inner
        if isinstance(basis.terms, ChosenTerms) and not basis.terms.closed:
            whole = basis.terms.closure(_MOST_DIVISORS)
            if whole is None:
                raise ValueError(
                    f"Centred, these terms would become over {_MOST_DIVISORS:,}. Centre the "
                    "columns yourself, and fit again."
                )
            places = {product: k for k, product in enumerate(whole.products)}
            spread = np.zeros((2, whole.D, pair.shape[2]))
            spread[:, [places[product] for product in basis.terms.products]] = pair
            basis, pair = dataclasses.replace(basis, terms=whole), spread
        # A power of 2, so that the gain is its exact inverse.
        centre, scale = low / 2 + high / 2, np.ldexp(1.0, np.frexp(high / 2 - low / 2)[1])
        w = basis.to_monomials_exactly(pair, centre, scale)
        return cls.of(Basis(basis.terms, centre, 1 / scale), w.T[None])

    @property
    def owners(self) -> Array:
        """The variable of each function."""
        return np.repeat(np.array(self.reads, int), [each.width for each in self.features])

    def pruned(self) -> "ProductForm":
        used = _used(self.w)
        return self._replace(factors=self.factors[used], w=self.w[:, used])

    def exprs(self, variables: Sequence[Expr]) -> list[Expr]:
        """Each function's formula, given those of the inputs or the columns."""
        if self.mix is not None:
            centre, gain, matrix = (each.tolist() for each in self.mix)
            scaled = [(x - centre[j]) * gain[j] for j, x in enumerate(variables)]
            variables = [total(a * u for a, u in zip(row, scaled, strict=True)) for row in matrix]
        pairs = zip(self.features, self.reads, strict=True)
        return [each for feature, j in pairs for each in feature.exprs(variables[j])]

    def term_sizes(self, low: Array, high: Array) -> Array:
        """For each target, the sum of the largest sizes that its terms take on these ranges."""
        middle, radius = low / 2 + high / 2, high / 2 - low / 2
        if self.mix is not None:
            centre, gain, matrix = self.mix
            middle, radius = matrix @ ((middle - centre) * gain), np.abs(matrix) @ (radius * gain)
        sizes = [
            np.abs(feature.values(middle[j] + radius[j] * np.linspace(-1, 1, 65))).max(axis=0)
            for feature, j in zip(self.features, self.reads, strict=True)
        ]
        return np.abs(self.w) @ np.concatenate([*sizes, [1.0]])[self.factors].prod(axis=1)

    def by_column(self, sources: Sequence[tuple[int, Feature, int]]) -> "ProductForm":
        """With one feature for each column that is used, and at most one factor of it in a term.

        `sources` has for each input its column, and the feature and the function that make it.
        """
        assert self.mix is None
        term, place = np.nonzero(self.factors >= 0)
        if not len(term):
            return ProductForm((), (), np.full((len(self.factors), 1), -1), self.w)
        function = self.factors[term, place]
        column = np.array([each[0] for each in sources])[self.owners[function]]
        order = np.lexsort((function, column, term))
        term, column, function = term[order], column[order], function[order]
        # A row for each term and column: the column, and then its functions, counted from 1.
        group, member, heads = runs(term * (column.max() + 1) + column)
        table = np.zeros((len(heads), 2 + member.max()), int)
        table[:, 0], table[group, 1 + member] = column[heads], function + 1
        distinct, numbers = distinct_rows(table)
        slot = runs(term[heads])[1]
        factors = np.full((len(self.factors), slot.max() + 1), -1)
        factors[term[heads], slot] = numbers
        starts = runs(distinct[:, 0])[2].tolist()
        firsts = np.cumsum([0, *(each.width for each in self.features)])
        features = [
            self._of_column(distinct[start:stop, 1:] - 1, firsts, sources)
            for start, stop in itertools.pairwise([*starts, len(distinct)])
        ]
        return ProductForm(tuple(features), tuple(distinct[starts, 0].tolist()), factors, self.w)

    def _of_column(
        self, table: Array, firsts: Array, sources: Sequence[tuple[int, Feature, int]]
    ) -> Feature:
        """The products in the rows of `table`. Feature i begins at function firsts[i]."""
        held = table >= 0
        owners = np.searchsorted(firsts, table[held], "right") - 1
        own, places = np.unique(owners, return_inverse=True)
        parts = []
        for i in own.tolist():
            _, inner, place = sources[self.reads[i]]
            parts.append(Composed(inner, self.features[i], place))
        own_firsts = np.cumsum([0, *(part.width for part in parts)])
        table[held] += own_firsts[places] - firsts[owners]
        return Products(tuple(parts), tuple(map(tuple, table.tolist())))


def runs(keys: Array) -> tuple[Array, Array, Array]:
    """For sorted keys: each one's run of equals, its place in that, and where the runs begin."""
    begins = np.ones(len(keys), bool)
    begins[1:] = keys[1:] != keys[:-1]
    run, heads = begins.cumsum() - 1, np.flatnonzero(begins)
    return run, np.arange(len(keys)) - heads[run], heads


def distinct_rows(table: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, which is many times slower along an axis."""
    # Narrow integers get a radix sort.
    order = np.lexsort(table.T[::-1].astype(np.min_scalar_type(table.max())))
    table, begins, numbers = table[order], np.ones(len(table), bool), np.empty(len(table), int)
    begins[1:] = (table[1:] != table[:-1]).any(axis=1)
    numbers[order] = begins.cumsum() - 1
    return table[begins], numbers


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
