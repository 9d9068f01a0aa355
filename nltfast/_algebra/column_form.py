"""A model's scores with one factor for each column in a term, so that columns can be averaged."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.functions import Functions
from nltfast._algebra.product_form import ProductForm, distinct_rows, factor_tables, runs
from nltfast._algebra.term_matrix import TermMatrix
from nltfast._features.composed import Composed
from nltfast._features.feature import Feature
from nltfast._features.powers import Powers
from nltfast._features.products import Products
from nltfast._kernels.arguments import Factors
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property


@dataclasses.dataclass(frozen=True, eq=False)
class ColumnForm:
    """Factor i is of column `owners[i]`, and multiplies the functions in `products[i]`.

    Those are functions of the d inputs, numbered as in `by_input`. In each table, -1 is none.
    """

    by_input: ProductForm
    d: int
    owners: Array
    products: Array
    terms: Array
    """A row for each term, with its factors."""

    def __getstate__(self) -> dict[str, object]:
        """Without the kernels' tables, which a pickle may not keep read-only."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    @classmethod
    def of(cls, form: ProductForm, columns: Array) -> "ColumnForm":
        """`columns` has that of each input."""
        assert form.mix is None
        term, place = np.nonzero(form.factors >= 0)
        if not len(term):
            nothing = np.empty((0, 1), int)
            return cls(form, len(columns), nothing[:, 0], nothing, form.factors[:, :1])
        function = form.factors[term, place]
        column = columns[form.owners[function]]
        order = np.lexsort((function, column, term))
        term, column, function = term[order], column[order], function[order]
        # A row for each term and column: the column, and then its functions, counted from 1.
        group, member, heads = runs(term * (column.max() + 1) + column)
        table = np.zeros((len(heads), 2 + member.max()), int)
        table[:, 0], table[group, 1 + member] = column[heads], function + 1
        distinct, numbers = distinct_rows(table)
        slot = runs(term[heads])[1]
        terms = np.full((len(form.factors), slot.max() + 1), -1)
        terms[term[heads], slot] = numbers
        return cls(form, len(columns), distinct[:, 0], distinct[:, 1:] - 1, terms)

    @property
    def w(self) -> Array:
        return self.by_input.w

    def factors_of(self, column: int) -> slice:
        return slice(*np.searchsorted(self.owners, [column, column + 1]).tolist())

    @cached_property
    def _firsts(self) -> Array:
        """The function at which each feature of the inputs begins."""
        return np.cumsum([0, *(each.width for each in self.by_input.features)])

    def feature(self, column: int, sources: Sequence[tuple[int, Feature, int]]) -> Feature:
        """The factors of a column that has some, as functions of its raw values.

        `sources` has for each input its column, and the feature and the function that make it.
        """
        table = self.products[self.factors_of(column)].copy()
        held = table >= 0
        owners = np.searchsorted(self._firsts, table[held], "right") - 1
        own, places = np.unique(owners, return_inverse=True)
        parts = []
        for i in own.tolist():
            _, inner, place = sources[self.by_input.reads[i]]
            parts.append(Composed(inner, self.by_input.features[i], place))
        own_firsts = np.cumsum([0, *(part.width for part in parts)])
        table[held] += own_firsts[places] - self._firsts[owners]
        return Products(tuple(parts), tuple(map(tuple, table.tolist())))

    @cached_property
    def functions(self) -> Functions:
        return Functions(self.d, self.by_input.features, self.by_input.reads)

    @cached_property
    def kernel_factors(self) -> Factors:
        return self.functions.factors(self.products + 1)

    def sums(self, X: Array, weight: Array) -> Array:
        """Of each factor, over some rows of the inputs."""
        rows = np.arange(len(X), dtype=np.int32)
        matrix = TermMatrix(self.functions.columns_of(X), rows, self.kernel_factors)
        return matrix.transposed(weight)

    @property
    def needs_two_moments(self) -> bool:
        """Whether the factors' means follow from those of the inputs, and their deviations."""
        features = self.by_input.features
        if not all(isinstance(each, Powers) for each in features):
            return False
        degrees = np.concatenate([[], *(np.arange(each.width) + 1 for each in features)])
        return self.products.shape[1] == 1 and bool((degrees[self.products] <= 2).all())

    def means_from_terms(self, basis: Basis, term_means: Array) -> Array:
        """For factors that are `Powers`, given the means of closed terms that include them."""
        inputs, degrees = factor_tables(basis.terms, np.arange(basis.terms.D))
        # Only the terms of as few inputs as a factor has can be asked for.
        short = ~degrees[:, self.products.shape[1] :].any(axis=1)
        means = term_means[short]
        if basis.mix is not None:
            # Each power of the unmixed inputs is a polynomial in the mixed ones.
            zeros, ones = np.zeros(self.d), np.ones(self.d)
            unmixed = Basis(basis.terms, zeros, ones, np.tril(np.linalg.inv(basis.mix)))
            chosen = np.arange(len(degrees))[:, None] == np.flatnonzero(short)
            means = term_means @ unmixed.to_monomials(chosen, zeros, ones)
        keys = map(_powers_key, inputs[short].tolist(), degrees[short].tolist())
        known = dict(zip(keys, means.tolist(), strict=True))
        polynomials = [
            (j, coefficients)
            for feature, j in zip(self.by_input.features, self.by_input.reads, strict=True)
            for coefficients in _coefficients(feature, basis.centre[j], basis.gain[j])
        ]
        means = np.zeros(len(self.products))
        for i, row in enumerate(self.products.tolist()):
            reads, parts = zip(*(polynomials[k] for k in row if k >= 0), strict=True)
            for choice in itertools.product(*map(enumerate, parts)):
                powers, weights = zip(*choice, strict=True)
                means[i] += math.prod(weights) * known[_powers_key(reads, powers)]
        return means

    def term_means(self, means: Array, without: Sequence[int] = ()) -> Array:
        """Where the columns are independent, and those `without` are left out of the products."""
        means = np.where(np.isin(self.owners, without), 1.0, means)
        return np.append(means, 1.0)[self.terms].prod(axis=1)

    def factor_in_terms(self, column: int) -> Array:
        """For each term, the place of its factor among the column's own, or -1."""
        own = self.factors_of(column)
        is_own = (own.start <= self.terms) & (self.terms < own.stop)
        return np.where(is_own, self.terms - own.start, -1).max(axis=1)


def _powers_key(inputs: Sequence[int], degrees: Sequence[int]) -> frozenset[tuple[int, int]]:
    return frozenset((j, k) for j, k in zip(inputs, degrees, strict=True) if k)


def _coefficients(feature: Feature, centre: float, gain: float) -> list[list[float]]:
    """Of each function, in rising powers of (x - centre)·gain."""
    assert isinstance(feature, Powers)
    slope, shift = feature.gain / gain, (centre - feature.centre) * feature.gain
    factors: list[Any] = [[shift - node, slope] for node in feature.nodes]
    return [np.asarray(each).tolist() for each in itertools.accumulate(factors, np.convolve)]
