"""Where the kernel of levels sums each entry of ZᵀZ. See "Levels" in docs/numerics.md.

A term is a cell, which is a product of levels, times a monomial of the other inputs. So two cells
need only the sums of the monomials over the rows that lie in both.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from nltfast._algebra.terms import ListedTerms
from nltfast._kernels.arguments import LEVEL_RUN, LevelLayout
from nltfast._support.arrays import Array, frozen


class LevelPlan(NamedTuple):
    layout: LevelLayout
    products: Array
    """The slot of each entry of the lower triangle of ZᵀZ."""
    projections: Array
    """That of each entry of Zᵀy."""
    cost: int

    def without_products(self) -> "LevelPlan":
        layout, used = self.layout, int(self.layout.lengths.max())
        layout = layout._replace(parent=layout.parent[:used], pair_starts=layout.pair_starts[:1])
        return self._replace(layout=layout, products=self.products[:0])


@functools.lru_cache(maxsize=4)
def level_plan(terms: ListedTerms) -> LevelPlan:
    """For terms that have all their divisors."""
    is_level = np.isin(np.arange(terms.d), terms.indicators)
    cells, monomials = (
        ListedTerms(terms.d, [tuple(j for j in each if marks[j]) for each in terms.products])
        for marks in (is_level, ~is_level)
    )
    cell, monomial = np.asarray(cells.listed), np.asarray(monomials.listed)
    two = itertools.product(monomials.products, repeat=2)
    squared = ListedTerms(terms.d, [tuple(sorted(a + b)) for a, b in two])
    parent, factor = squared.ancestry[:2]
    times = np.reshape(np.asarray(squared.listed), (monomials.D, -1))
    lengths = np.zeros(cells.D, np.int64)
    np.maximum.at(lengths, cell, times[0, monomial] + 1)
    starts = _starts(lengths)

    def entries(k: int) -> tuple[Array, Array]:
        """The pair of cells and the monomial, for each entry in row k of the triangle."""
        high, low = np.maximum(cell[: k + 1], cell[k]), np.minimum(cell[: k + 1], cell[k])
        return high * (high + 1) // 2 + low, times[monomial[k], monomial[: k + 1]]

    pair_lengths, occurs = np.zeros(cells.D * (cells.D + 1) // 2, np.int64), _meet(cells, terms)
    for pairs, products in map(entries, range(terms.D)):
        np.maximum.at(pair_lengths, pairs, (products + 1) * occurs[pairs])
    pair_starts = _starts(pair_lengths)
    slots = [
        np.where(occurs[pairs], pair_starts[pairs] + products, pair_starts[-1])
        for pairs, products in map(entries, range(terms.D))
    ]

    children = np.full((max(cells.count(cells.Q - 1), 1), terms.d), -1)
    children[cells.ancestry.parent[1:], cells.ancestry.first[1:]] = np.arange(1, cells.D)
    tables = (frozen(each, np.int32) for each in (terms.indicators, children, parent, factor))
    layout = LevelLayout(*tables, *map(frozen, (np.diff(starts), starts, pair_starts), 3 * [int]))
    cost = 10 * len(parent) + terms.most_nonzero**2
    return LevelPlan(layout, np.concatenate(slots), starts[cell] + times[0, monomial], cost)


def _starts(lengths: Array) -> Array:
    """Of runs of those lengths. All but single sums are padded to whole vectors."""
    padded = np.where(lengths > 1, -(-lengths // LEVEL_RUN) * LEVEL_RUN, lengths)
    return np.r_[0, padded.cumsum()]


def _meet(cells: ListedTerms, terms: ListedTerms) -> Array:
    """For each pair of cells, in a lower triangle: whether a row can lie in both."""
    levels = np.full((cells.D, max(terms.owners) + 1), -1)
    for row, product in zip(levels, cells.products, strict=True):
        row[[terms.owners[j] for j in product]] = product
    by_row = []
    for k, row in enumerate(levels):
        others = levels[: k + 1, row >= 0]
        by_row.append(((others < 0) | (others == row[row >= 0])).all(axis=1))
    return np.concatenate(by_row)
