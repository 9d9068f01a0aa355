"""A model's scores with one factor for each column in a term, so that columns can be averaged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.feature_basis import FeatureTerms
from nltfast._algebra.product_form import ProductForm, distinct_rows, runs
from nltfast._features.composed import Composed
from nltfast._features.feature import Feature
from nltfast._support.arrays import Array


class ColumnFactors(NamedTuple):
    """Those of one column, as functions of its raw values. Its members are those of a Feature."""

    parts: list[Feature]
    products: Array
    """A row for each factor, which numbers the functions of all parts in turn. -1 is none."""

    @property
    def width(self) -> int:
        return len(self.products)

    def values(self, x: Array) -> Array:
        functions = np.column_stack([*(part.values(x) for part in self.parts), np.ones(len(x))])
        return functions[:, self.products].prod(axis=2)

    def breaks(self, low: float, high: float) -> Array:
        return np.unique(np.concatenate([part.breaks(low, high) for part in self.parts]))

    @property
    def degree(self) -> int | None:
        degrees = [part.degree for part in self.parts for _ in range(part.width)]
        return None if None in degrees else np.array([*degrees, 0])[self.products].sum(axis=1).max()


class ColumnForm(NamedTuple):
    factors: FeatureTerms
    """Each multiplies functions of the inputs of one column."""
    owners: Array
    """That column, in rising order."""
    terms: Array
    """A row for each term, with its factors. -1 is none."""
    w: Array

    @classmethod
    def of(cls, form: ProductForm, columns: Array) -> "ColumnForm":
        """`columns` has that of each input."""
        assert form.mix is None
        by_input = form.terms
        term, place = np.nonzero(by_input.factors >= 0)
        function = by_input.factors[term, place]
        column = columns[by_input.input_of[function]]
        order = np.lexsort((function, column, term))
        term, column, function = term[order], column[order], function[order]
        # A row for each term and column: the column, and then its functions, counted from 1.
        group, member, heads = runs(term * (columns.max() + 1) + column)
        table = np.zeros((len(heads), 2 + member.max(initial=0)), int)
        table[:, 0], table[group, 1 + member] = column[heads], function + 1
        distinct, numbers = distinct_rows(table)
        slot = runs(term[heads])[1]
        terms = np.full((by_input.D, slot.max(initial=0) + 1), -1)
        terms[term[heads], slot] = numbers
        factors = FeatureTerms(by_input.d, by_input.features, by_input.reads, distinct[:, 1:] - 1)
        return cls(factors, distinct[:, 0], terms, form.w)

    def factors_of(self, column: int) -> slice:
        return slice(*np.searchsorted(self.owners, [column, column + 1]).tolist())

    def feature(self, column: int, sources: Sequence[tuple[int, Feature, int]]) -> ColumnFactors:
        """For a column that has some factors.

        `sources` has for each input its column, and the feature and the function that make it.
        """
        table, feature_of = self.factors.factors[self.factors_of(column)], self.factors.feature_of
        own, parts = np.unique(feature_of[table[table >= 0]]), list[Feature]()
        for i in own.tolist():
            outer, j = self.factors.parts[i]
            _, inner, place = sources[j]
            parts.append(Composed(inner, outer, place))
        functions = np.flatnonzero(np.isin(feature_of, own))
        return ColumnFactors(parts, np.where(table >= 0, np.searchsorted(functions, table), -1))

    def sums(self, X: Array, weight: Array) -> Array:
        """Of each factor, over some rows of the inputs."""
        return self.factors.matrix(X).transposed(weight)

    @property
    def are_powers(self) -> bool:
        return all(each.newton_form for each in self.factors.features)

    @property
    def needs_two_moments(self) -> bool:
        """Whether the factors' means follow from those of the inputs, and their deviations."""
        return self.are_powers and self.factors.factors.shape[1] == 1 and self.factors.Q <= 2

    def means_from_terms(self, basis: Basis, means: Array) -> Array:
        """For factors that are powers, given the means of closed terms that include them."""
        terms, d = basis.terms, basis.terms.d
        if basis.mix is not None:
            unmixed = Basis(terms, np.zeros(d), np.ones(d), np.tril(np.linalg.inv(basis.mix)))
            means = unmixed.to_raw_transposed(means)
        # The factors are some terms of a basis, whose raw inputs are those of the given means.
        centre, gain, nodes = np.zeros(d), np.ones(d), np.zeros((d, terms.Q))
        for feature, j in self.factors.parts:
            own = feature.newton_form
            assert own is not None
            centre[j] = (own.centre - basis.centre[j]) * basis.gain[j]
            gain[j] = own.gain / basis.gain[j]
            nodes[j, : feature.width] = own.nodes
        means = Basis(terms, centre, gain, None, nodes).to_raw_transposed(means)
        return means[[terms.numbers[product] for product in self.factors.in_variables]]

    def term_means(self, means: Array, without: Sequence[int] = ()) -> Array:
        """Where the columns are independent, and those `without` are left out of the products."""
        means = np.where(np.isin(self.owners, without), 1.0, means)
        return np.append(means, 1.0)[self.terms].prod(axis=1)

    def factor_in_terms(self, column: int) -> Array:
        """For each term, the place of its factor among the column's own, or -1."""
        own = self.factors_of(column)
        is_own = (own.start <= self.terms) & (self.terms < own.stop)
        return np.where(is_own, self.terms - own.start, -1).max(axis=1)
