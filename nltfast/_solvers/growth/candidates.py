"""A shortlist of new terms: those products of a parent and a factor that follow the residual."""

import math
from typing import NamedTuple

import numpy as np

from nltfast._solvers.growth import terms as tables
from nltfast._solvers.growth.sample import Sample
from nltfast._solvers.growth.terms import STRIDE
from nltfast._support.arrays import Array

# A factor may exceed its input's highest degree so far by this, since an odd or an even function
# skips every other degree.
DEGREE_STEP = 2
# Scores only make the shortlist, so this many rows serve, or this many for each parent: the gains
# that are left in a larger model are smaller.
SCORED_ROWS, ROWS_PER_PARENT = 4096, 32
# The scores that are held at one time: 8 MB.
SCORED_CELLS = 1 << 21
# Products of inputs that are not yet in use take factors of degree 2 while they number no more
# than this, and three inputs while there are no more pairs than this.
FEW_FACTORS = 256
FEW_PAIRS = 1024
# The multiply-adds, about a second's, that may go into all pairs of inputs.
PAIR_WORK = 1 << 34
# A product whose mean square on the scored rows is below this is 0 there, but for rounding.
LEAST_MEAN_SQUARE = 1e-3
# This many times the shortlist is kept of the scores: a product turns up once for each of its
# parents, and its missing divisors are not yet counted.
SURPLUS = 12


class Limits(NamedTuple):
    """The most that a term may have of total degree and of inputs, and a model of terms."""

    degree: int
    inputs: int
    terms: int


def shortlist(
    sample: Sample,
    residual: Array,
    chosen: Array,
    limits: Limits,
    count: int,
    explore: bool,
    missing_price: float = 1.0,
) -> Array:
    """The best `count` terms that are not yet chosen, from the best down.

    They extend a chosen term or a divisor. With `explore`, they may also be any simple product.
    A score is divided by the complexity, and by `missing_price` for each missing divisor.
    """
    degree, width = sample.polynomials.degree, chosen.shape[1]
    reach = np.minimum(degree, tables.highest_degrees(chosen, len(degree)) + DEGREE_STEP)
    parents = tables.distinct(chosen, tables.lowered(chosen, STRIDE))
    groups = [(parents, tables.factors_up_to(reach))]
    if explore:
        groups.append((tables.constant(width), tables.factors_up_to(degree)))
        groups.append(_simple_products(sample, residual, width))
    scaled = (residual / (np.abs(residual).max() or 1)).astype(np.float32)
    found, scores = [chosen[:0]], [np.empty(0, np.float32)]
    for parents, factors in groups:
        free = (parents[:, -1] == 0) & (tables.total_degree(parents) < limits.degree)
        parents, step = parents[free], max(1, SCORED_CELLS // max(len(factors), 1))
        for first in range(0, len(parents) if len(factors) else 0, step):
            some = parents[first : first + step]
            preference = _preference(some, factors, sample.levels.group, limits)
            score = _scores(sample, scaled, some, factors) * preference
            best = _largest(score.ravel(), SURPLUS * count)
            found.append(tables.times(some[best // len(factors)], factors[best % len(factors)]))
            scores.append(score.ravel()[best])
    terms = np.concatenate(found)
    missing = tables.missing_divisors(terms, chosen, DEGREE_STEP)
    ranked = terms[np.argsort(-np.concatenate(scores) / missing_price**missing, kind="stable")]
    return tables.distinct(chosen, ranked)[len(chosen) :][:count]


def _simple_products(sample: Sample, residual: Array, width: int) -> tuple[Array, Array]:
    """Parents and factors for the interactions that have no main effect to lead to them."""
    degree, levels = sample.polynomials.degree, sample.levels
    # A category of many levels must not cost the numbers their share of the search.
    few = np.minimum(degree, 2)[~levels.is_level].sum() <= FEW_FACTORS
    factors = tables.factors_up_to(np.minimum(degree, 2 if few else 1))
    parents = tables.singles(factors, width)
    for paired in (degree > 0, (degree > 0) & ~levels.is_level):
        if width > 2 and math.comb(np.count_nonzero(paired), 2) <= FEW_PAIRS:
            linear = tables.factors_up_to(paired.astype(int))
            first, second = np.triu_indices(len(linear), 1)
            pairs = tables.times(tables.singles(linear[first], width), linear[second])
            parents = np.vstack([parents, pairs[levels.allow(pairs)]])
            break
    affordable = PAIR_WORK // (max(len(factors), 1) * SCORED_ROWS)
    if len(parents) > affordable:
        # An input that is part of an interaction widens the residual where it is large itself.
        excess = residual**2 - np.mean(residual**2)
        widening = sum(excess[part] @ Z**2 for part, Z in sample.blocks(parents))
        parents = parents[np.argsort(-widening, kind="stable")[:affordable]]
    return parents, factors


def _scores(sample: Sample, residual: Array, parents: Array, factors: Array) -> Array:
    """(z·r)² / (z·z) for each z = parent × factor: what z alone takes off the squared error."""
    n, k = len(residual), len(parents)
    count = min(n, max(SCORED_ROWS, ROWS_PER_PARENT * k))
    # The number of parents sets the start, so that each round reads other rows.
    which = (k * count + np.arange(count)) % n
    weight, sample = sample.row_weight(), sample.take(which)
    root = np.sqrt(weight[which, None] / weight.mean()).astype(np.float32)
    residual = residual[which, None]
    both = np.vstack([parents, tables.singles(factors, parents.shape[1])])
    inner, square = np.zeros((2, k, len(factors)), np.float32)
    for part, Z in sample._replace(weight=None).blocks(both):
        P, F = Z[:, :k].astype(np.float32), Z[:, k:].astype(np.float32)
        F *= root[part]
        inner += P.T @ (F * residual[part])
        square += np.square(P, out=P).T @ np.square(F, out=F)
    return inner**2 / (square + np.float32(LEAST_MEAN_SQUARE * count)) * np.float32(n / count)


def _preference(parents: Array, factors: Array, group: Array, limits: Limits) -> Array:
    """1 / complexity of each product, or 0 if it repeats a group or exceeds the degree."""
    inputs, degrees = np.divmod(factors, STRIDE)
    used = np.zeros((len(parents), len(group)), bool)
    rows, places = np.nonzero(parents)
    used[rows, group[parents[rows, places] // STRIDE]] = True
    room = limits.degree - tables.total_degree(parents)
    allowed = ~used[:, group[inputs]] & (degrees <= room[:, None])
    sizes = tables.complexity(parents).astype(np.float32), (degrees + 1).astype(np.float32)
    return allowed / np.add.outer(*sizes)


def _largest(score: Array, count: int) -> Array:
    """The places of the `count` largest scores that are positive."""
    least = np.partition(score, -count)[-count] if count < len(score) else 0
    return np.flatnonzero((score >= least) & (score > 0))
