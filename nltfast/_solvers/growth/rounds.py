"""The rounds in which an orthonormal model grows: shortlist, select forward, eliminate."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from nltfast._solvers.growth import terms as tables
from nltfast._solvers.growth.candidates import DEGREE_STEP, Limits, shortlist
from nltfast._solvers.growth.sample import Sample
from nltfast._solvers.growth.selection import backward, forward, inverse_factor
from nltfast._support.arrays import Array

# A round adds this share of the terms, so that all rounds together cost a few times the last.
GROWTH = 0.3
# But no more than this share of the rows that the terms leave free, where chance fits abound.
FREE_SHARE = 0.2
# A smaller batch would not pay for the pass that finds it.
LEAST_BATCH = 4
# The shortlist holds several batches, since its scores overlook what the terms have in common.
SHORTLIST_BATCHES, SHORTLIST_EXTRA = 2, 100
# Products of unused inputs cost the most to score, and their scores change slowly.
EXPLORE_EVERY = 3
# A term goes once it is worth less than this share of the last one to come.
USELESS = 0.5
# This share of a term's own square keeps the Cholesky factorisation clear of rounding.
LEAST_RIDGE = 1e-12
# A mean squared error that is rounding, for a target of variance 1 and that ridge.
EXACT = 1e-20
# A model at its most terms goes on exchanging them while its error falls to this share.
WORTH_EXCHANGING = 0.9
# A weight's prior variance is 1 / (RIDGE·complexity²): for a single input, 1/18 of the target's.
RIDGE = 2.0
# The factor on a term's price for each missing divisor: weights fall with the degree as a rule.
MISSING_PRICE = 2.0
# The best of some thousand useless terms gains about this many times the noise. While real terms
# gain more, they need no help from their divisors, and that factor shrinks towards 1.
CHANCE_GAIN = 8.0


class Fit(NamedTuple):
    """`noise` estimates the residual's variance."""

    terms: Array
    w: Array
    noise: float


def ridge(terms: Array, noise: float, squares: Array) -> Array:
    """The noise over each weight's prior variance, and so none on exact data or on the constant."""
    ridges = RIDGE * noise * tables.complexity(terms) ** 2 + LEAST_RIDGE * squares
    return np.where(terms.any(axis=1), ridges, 0)


def rounds(sample: Sample, limits: Limits, start: Fit | None = None) -> Iterator[Fit]:
    """The start or the constant, and then each round's fit, of a target whose variance is 1."""
    terms = tables.constant(limits.inputs) if start is None else start.terms
    gram, moment = sample.gram(terms, np.empty((0, 0)))
    w = moment / gram[0] if start is None else start.w
    n, before, batch = len(sample.rows), np.inf, 0
    for number in count():
        residual, k = sample.residual(terms, w), len(terms)
        noise = residual @ residual / max(n - k, 1)
        yield Fit(terms, w, noise)
        if noise <= EXACT or (k >= limits.terms and noise > WORTH_EXCHANGING * before):
            return
        last_gain = (1 - noise / before) * (n - k) / batch if batch else 0
        missing_price = MISSING_PRICE ** (CHANCE_GAIN / max(CHANCE_GAIN, last_gain))
        batch = max(LEAST_BATCH, int(min(GROWTH * k, FREE_SHARE * (n - k))))
        length, explore = SHORTLIST_BATCHES * batch + SHORTLIST_EXTRA, number % EXPLORE_EVERY == 0
        new = shortlist(sample, residual, terms, limits, length, explore, missing_price)
        pool = np.vstack([terms, new])
        gram, moment = sample.gram(pool, gram)
        ridged = gram + np.diag(ridge(pool, noise, gram.diagonal()))
        missing = tables.missing_divisors(pool, terms, DEGREE_STEP)
        price = tables.complexity(pool) * missing_price**missing
        stay, w = _select(ridged, moment, k, price, batch, limits.terms)
        terms, gram, before = pool[stay], gram[np.ix_(stay, stay)], noise


def _select(
    gram: Array, moment: Array, k: int, price: Array, batch: int, most: int
) -> tuple[Array, Array]:
    taken, last = forward(gram, moment, k, price, batch)
    grown = np.concatenate([np.arange(k), taken])
    factor = inverse_factor(gram[np.ix_(grown, grown)])
    inverse, w = factor.T @ factor, (factor @ moment[grown]) @ factor
    stay, w = backward(inverse, w, price[grown], USELESS * last, min(k + 1, most), most)
    return grown[stay], w


def leave_one_out_error(sample: Sample, fit: Fit) -> float:
    """With the correction of Chapelle, Vapnik and Bengio (2002) for many terms on few rows."""
    Z = np.vstack([Z for _, Z in sample.blocks(fit.terms)])
    (n, k), gram = Z.shape, Z.T @ Z
    factor = inverse_factor(gram + np.diag(ridge(fit.terms, fit.noise, gram.diagonal())))
    leverage = np.sum((Z @ factor.T) ** 2, axis=1)
    error = np.mean(((sample.target() - Z @ fit.w) / (1 - leverage)) ** 2)
    return error * n / (n - k) * (1 + np.sum(factor**2))
