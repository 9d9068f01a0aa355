"""A shortlist of polynomial terms: products of a parent and a factor that follow the residual."""

import math

import numpy as np

from nltfast._growth import degrees
from nltfast._growth import terms as tables
from nltfast._growth.degrees import STRIDE
from nltfast._growth.variables import VariableDictionary
from nltfast._growth.working import Working
from nltfast._support.arrays import Array

# A factor may exceed its variable's highest degree so far by this, since an odd or an even function
# skips every other degree.
DEGREE_STEP = 2
# Scores only make the shortlist, so this many rows serve, or this many for each parent: the gains
# that are left in a larger model are smaller.
_SCORED_ROWS, _ROWS_PER_PARENT = 4096, 32
# The scores that are held at one time: 8 MB.
_SCORED_CELLS = 1 << 21
# Products of variables that are not yet in use take factors of degree 2 while they number no more
# than this, and three variables while there are no more pairs than this.
_FEW_FACTORS, _FEW_PAIRS = 256, 1024
# The multiply-adds, about a second's, that may go into all pairs of variables.
_PAIR_WORK = 1 << 34
# A product whose mean square on the scored rows is below this is 0 there, but for rounding.
_LEAST_MEAN_SQUARE = 1e-3
# This many times the shortlist is kept of the scores: a product turns up once for each of its
# parents, and its missing divisors are not yet counted.
_SURPLUS = 12


def shortlist(
    dictionary: VariableDictionary,
    rows: Array,
    working: Working,
    chosen: Array,
    count: int,
    explore: bool,
    missing_price: float = 1.0,
) -> Array:
    """The best `count` terms that are not yet chosen, from the best down.

    They extend a chosen term or a divisor. With `explore`, they may also be any simple product.
    A score is divided by the complexity, and by `missing_price` for each missing divisor.
    """
    active = working.active()
    weight = working.weight[active]
    residual = working.weighted_residual[active] / np.sqrt(weight)
    residual /= np.abs(residual).max() or 1
    scorer = _Scorer(dictionary, rows[active], np.sqrt(weight / weight.mean()), residual)

    degree = dictionary.degree
    reach = np.minimum(degree, degrees.highest_degrees(chosen, len(degree)) + DEGREE_STEP)
    with_divisors = tables.distinct(chosen, degrees.lowered(chosen, STRIDE))
    groups = [(with_divisors, degrees.factors_up_to(reach))]
    if explore:
        groups += [(dictionary.start, degrees.factors_up_to(degree)), scorer.simple_products()]

    found, scores = [chosen[:0]], [np.empty(0, np.float32)]
    for parents, factors in groups:
        if not len(factors):
            continue
        free = (parents[:, -1] == 0) & (degrees.total_degree(parents) < dictionary.most_degree)
        parents, step = parents[free], max(1, _SCORED_CELLS // len(factors))
        for first in range(0, len(parents), step):
            some = parents[first : first + step]
            score = (scorer.gains(some, factors) * scorer.preference(some, factors)).ravel()
            best = tables.largest(score, _SURPLUS * count)
            found.append(tables.times(some[best // len(factors)], factors[best % len(factors)]))
            scores.append(score[best])
    terms = np.concatenate(found)
    missing = degrees.missing_divisors(terms, chosen, DEGREE_STEP)
    ranked = terms[np.argsort(-np.concatenate(scores) / missing_price**missing, kind="stable")]
    return tables.distinct(chosen, ranked)[len(chosen) :][:count]


class _Scorer:
    def __init__(
        self, dictionary: VariableDictionary, rows: Array, root: Array, residual: Array
    ) -> None:
        """`root` is that of each row's weight, by which its residual is multiplied already."""
        self._dictionary, self._rows, self._root, self._residual = dictionary, rows, root, residual
        self._width = dictionary.start.shape[1]

    def simple_products(self) -> tuple[Array, Array]:
        """Parents and factors for the interactions that have no main effect to lead to them."""
        dictionary = self._dictionary
        degree, is_number = dictionary.degree, ~dictionary.is_level
        # A category of many levels must not cost the numbers their share of the search.
        few = np.minimum(degree, 2)[is_number].sum() <= _FEW_FACTORS
        factors = degrees.factors_up_to(np.minimum(degree, 2 if few else 1))
        # No product has two levels of a category, so those of the widest need not be parents too.
        widest = np.bincount(dictionary.group, dictionary.is_level).argmax()
        is_parent = (is_number | (dictionary.group != widest))[factors // STRIDE]
        parents = tables.singles(factors[is_parent], self._width)
        for paired in (degree > 0, (degree > 0) & is_number):
            if self._width > 2 and math.comb(np.count_nonzero(paired), 2) <= _FEW_PAIRS:
                linear = degrees.factors_up_to(paired.astype(int))
                first, second = np.triu_indices(len(linear), 1)
                pairs = tables.times(tables.singles(linear[first], self._width), linear[second])
                parents = np.vstack([parents, pairs[dictionary.allows(pairs)]])
                break
        affordable = _PAIR_WORK // (max(len(factors), 1) * _SCORED_ROWS)
        if len(parents) > affordable:
            # An input that is part of an interaction widens the residual where it is large itself.
            excess = self._residual**2 - np.mean(self._residual**2)
            tiles = dictionary.matrix(parents, self._rows).tiles(self._root)
            widening = sum(Z**2 @ excess[part] for part, Z in tiles)
            parents = parents[np.argsort(-widening, kind="stable")[:affordable]]
        return parents, factors

    def gains(self, parents: Array, factors: Array) -> Array:
        """(z·r)² / (z·z) for each z = parent × factor: what z alone takes off the squared error."""
        n, k = len(self._rows), len(parents)
        count = min(n, max(_SCORED_ROWS, _ROWS_PER_PARENT * k))
        # The number of parents sets the start, so that each round reads other rows.
        which = (k * count + np.arange(count)) % n
        root, residual = (each[which].astype(np.float32) for each in (self._root, self._residual))
        both = np.vstack([parents, tables.singles(factors, self._width)])
        matrix = self._dictionary.matrix(both, self._rows[which])._replace(dtype=np.float32)
        inner, square = np.zeros((2, k, len(factors)), np.float32)
        for part, Z in matrix.tiles(np.ones(count), 256):
            P, F = Z[:k], Z[k:] * root[part]
            inner += P @ (F * residual[part]).T
            square += np.square(P, out=P) @ np.square(F, out=F).T
        return inner**2 / (square + np.float32(_LEAST_MEAN_SQUARE * count)) * np.float32(n / count)

    def preference(self, parents: Array, factors: Array) -> Array:
        """1 / complexity of each product, or 0 if it repeats a group or exceeds the degree."""
        group = self._dictionary.group
        variables, own_degrees = np.divmod(factors, STRIDE)
        used = np.zeros((len(parents), group.max() + 1), bool)
        rows, places = np.nonzero(parents)
        used[rows, group[parents[rows, places] // STRIDE]] = True
        room = self._dictionary.most_degree - degrees.total_degree(parents)
        allowed = ~used[:, group[variables]] & (own_degrees <= room[:, None])
        sizes = degrees.complexity(parents).astype(np.float32), (own_degrees + 1).astype(np.float32)
        return allowed / np.add.outer(*sizes)
