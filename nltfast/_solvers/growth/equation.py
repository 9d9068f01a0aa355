"""The rounds in which a raw model finds the fewest monomials that the rows support."""

import math
from typing import NamedTuple

import numpy as np

from nltfast._algebra.orthonormal import Polynomials
from nltfast._solvers.growth import terms as tables
from nltfast._solvers.growth.candidates import Limits, shortlist
from nltfast._solvers.growth.sample import Sample
from nltfast._solvers.growth.subsets import LEAST_PROGRESS, Search, Subset
from nltfast._support.arrays import Array

# A pool takes this many terms from each of its sources. Its QR costs the square of their sum.
SOURCE_TERMS = 64
# Forward selection goes this far past the present terms, for those that only help together.
LOOK_AHEAD = 12
# Backward elimination starts with terms for at most this share of the rows, to leave a residual.
FULLEST = 2 / 3
# Each round reaches one input or two degrees further, so these reach any term that can be read.
MOST_ROUNDS = 12
# The sizes tried beyond the best, which show the held-out error levelling off.
EXTRA_SIZES = 3


class Equations(NamedTuple):
    """Column i of `w` is the best fit with i terms; column 0 is the constant's.

    Column `best` has the least information criterion.
    """

    terms: Array
    w: Array
    best: int


def equations(sample: Sample, orthonormal: Polynomials, limits: Limits) -> Equations:
    """The sample's polynomials are powers. The `orthonormal` ones score the candidates."""
    terms = tables.constant(limits.inputs)
    search, scale = search_on(sample, terms, sample.triangle(terms))
    best = search.fit(np.arange(1))
    for _ in range(MOST_ROUNDS):
        residual = sample.residual(terms, _weights(best, scale))
        pool = pool_of(sample, orthonormal, residual, terms, limits)
        search, scale = search_on(sample, pool, sample.triangle(pool))
        before = search.fit(tables.places(terms, pool))
        best = best_subset(search, before.columns, limits.terms)
        terms = pool[best.columns]
        if not best.criterion < before.criterion - LEAST_PROGRESS:
            break
    return _every_size(search, scale, pool, best, limits.terms)


def best_subset(search: Search, present: Array, most: int, fewest: int = 1) -> Subset:
    """Single moves get stuck, so they also start from what is left of two larger subsets."""
    room = max(1, int(FULLEST * search.n))
    ahead = search.forward(present, min(2 * len(present) + LOOK_AHEAD, room))
    simplest = search.forward(present[:0], room, simplest=True)
    starts = present, search.backward(ahead), search.backward(simplest)
    fits = [search.descend(start, fewest, most) for start in starts if len(start) >= fewest]
    return min(fits, key=lambda fit: fit.criterion)


def pool_of(
    sample: Sample, orthonormal: Polynomials, residual: Array, terms: Array, limits: Limits
) -> Array:
    """The constant, the terms, and those that might join or replace them."""
    constant = tables.constant(limits.inputs)
    chosen = tables.distinct(constant, terms)
    scorer = sample._replace(polynomials=orthonormal)
    # A skewed input has fewer orthonormal polynomials than powers.
    inputs, degrees = np.divmod(chosen, tables.STRIDE)
    parents = chosen - np.maximum(degrees - orthonormal.degree[inputs], 0).astype(np.int32)
    new = shortlist(scorer, residual, tables.distinct(parents), limits, SOURCE_TERMS, explore=True)
    # A monomial of inputs far from 0 looks like its divisors, and they like their multiples.
    divisors = tables.with_divisors(
        np.vstack([chosen, new[:LOOK_AHEAD]]), len(chosen) + LOOK_AHEAD + SOURCE_TERMS
    )
    used = np.flatnonzero(tables.highest_degrees(chosen, len(orthonormal.degree)))
    multiples = tables.raised(tables.distinct(chosen, tables.lowered(chosen, 1)), used)
    inputs, degrees = np.divmod(multiples, tables.STRIDE)
    allowed = (degrees <= sample.polynomials.degree[inputs]).all(axis=1)
    allowed &= sample.levels.allow(multiples)
    multiples = multiples[allowed & (degrees.sum(axis=1) <= limits.degree)]
    multiples = multiples[np.argsort(tables.complexity(multiples), kind="stable")]
    known = tables.distinct(chosen, divisors, new)
    return tables.distinct(known, multiples)[: len(known) + SOURCE_TERMS]


def search_on(sample: Sample, pool: Array, R: Array) -> tuple[Search, Array]:
    """On the pool's triangle R with columns of length 1, and what takes its weights back."""
    lengths = np.linalg.norm(R, axis=0)
    lengths[lengths == 0] = 1
    R = R / lengths
    search = Search(R[:, :-1], R[:, -1], penalties(sample, pool), len(sample.rows))
    return search, lengths[-1] / lengths[:-1]


def penalties(sample: Sample, terms: Array) -> Array:
    n, d = len(sample.rows), int(np.count_nonzero(sample.polynomials.degree))
    sizes = np.column_stack([np.count_nonzero(terms, axis=1), tables.total_degree(terms)]).tolist()
    return np.array([_penalty(n, d, inputs, degree) for inputs, degree in sizes])


def _penalty(n: int, d: int, inputs: int, degree: int) -> float:
    """The extended Bayesian information criterion's: it grows with the number of like terms."""
    alike = math.comb(d, inputs) * math.comb(degree - 1, inputs - 1) if inputs else 1
    return math.log(n) + 2 * math.log(alike * (1 + degree))


def _weights(subset: Subset, scale: Array) -> Array:
    return subset.w * scale[subset.columns]


def _every_size(search: Search, scale: Array, pool: Array, best: Subset, most: int) -> Equations:
    fits = [best]
    for size in range(len(best.columns) - 1, 0, -1):
        fits.insert(0, search.descend(fits[0].columns, size, size))
    longest = search.forward(best.columns, min(len(best.columns) + EXTRA_SIZES, most))
    fits += [search.fit(longest[: k + 1]) for k in range(len(best.columns), len(longest))]
    w = np.zeros((len(pool), 1 + len(fits)))
    for size, fit in enumerate([search.fit(np.arange(1)), *fits]):
        w[fit.columns, size] = _weights(fit, scale)
    used = w.any(axis=1) | ~pool.any(axis=1)
    return Equations(pool[used], w[used], len(best.columns))
