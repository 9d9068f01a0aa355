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
# The weights are solved for again once the noise is below this share of what their ridge assumed.
STALE_RIDGE = 0.7
# The ridge starts again from the noise without it, if that is this share of its own, and if so
# close a fit has no more than this probability by chance.
FAR_LOWER, BY_CHANCE = 0.2, 1e-3
# The factor on a term's price for each missing divisor: weights fall with the degree as a rule.
MISSING_PRICE = 2.0
# With fewer free rows than this, scores tell little, and the prior must do more: that factor is
# higher, and the shortlist, which then costs next to nothing, is longer.
SCARCE_ROWS, SCARCE_MISSING_PRICE, SCARCE_EXTRA = 100, 3.0, 200
# The best of some thousand useless terms gains about this many times the noise. While real terms
# gain more, they need no help from their divisors, and that factor shrinks towards 1.
CHANCE_GAIN = 8.0


class Fit(NamedTuple):
    """`noise` estimates the residual's variance. Three or more classes have a column of w each."""

    terms: Array
    w: Array
    noise: float

    @property
    def size(self) -> int:
        """The number of terms, or that of the class with the most."""
        return len(self.w) if self.w.ndim == 1 else 1 + np.count_nonzero(self.w[1:], axis=0).max()


class RoundLimits(NamedTuple):
    """Of a round: the terms to add, the shortlist's length, and a missing divisor's price."""

    batch: int
    length: int
    missing_price: float
    least_merit: float = 0.0
    """Of a new term: its gain over its price."""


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
        k, (w, residual, noise) = len(terms), _relax(sample, terms, gram, moment, w, before)
        yield Fit(terms, w, noise)
        if noise <= EXACT or (k >= limits.terms and noise > WORTH_EXCHANGING * before):
            return
        last_gain = (1 - noise / before) * (n - k) / batch if batch else 0
        planned, explore = plan(n, k, last_gain), number % EXPLORE_EVERY == 0
        terms, w, gram, moment = extend(
            sample, residual, terms, gram, noise, limits, planned, explore
        )
        before, batch = noise, planned.batch


def extend(
    sample: Sample,
    residual: Array,
    terms: Array,
    gram: Array,
    noise: float,
    limits: Limits,
    planned: RoundLimits,
    explore: bool,
) -> tuple[Array, Array, Array, Array]:
    """The terms after one round, with their weights, their Gram matrix and Zᵀy."""
    _, length, missing_price, _ = planned
    new = shortlist(sample, residual, terms, limits, length, explore, missing_price)
    pool = np.vstack([terms, new])
    gram, moment = sample.gram(pool, gram)
    ridged = gram + np.diag(ridge(pool, noise, gram.diagonal()))
    missing = tables.missing_divisors(pool, terms, DEGREE_STEP)
    price = tables.complexity(pool) * missing_price**missing
    stay, w = _select(ridged, moment, len(terms), price, planned, limits.terms)
    return pool[stay], w, gram[np.ix_(stay, stay)], moment[stay]


def linear_terms(sample: Sample, limits: Limits) -> Array | None:
    """The constant and every input, if the limits allow that."""
    factors = tables.factors_up_to(np.minimum(sample.polynomials.degree, 1))
    if len(factors) >= limits.terms:
        return None
    return np.vstack([tables.constant(limits.inputs), tables.singles(factors, limits.inputs)])


def least_squares_fit(sample: Sample, terms: Array) -> Fit:
    gram, moment = sample.gram(terms, np.empty((0, 0)))
    w = np.linalg.solve(gram + np.diag(ridge(terms, 1.0, gram.diagonal())), moment)
    w, _, noise = _relax(sample, terms, gram, moment, w, 1.0)
    return Fit(terms, w, noise)


def plan(n: int, k: int, last_gain: float) -> RoundLimits:
    """For n rows and k terms, the last of which each gained this multiple of the noise."""
    scarce = n - k < SCARCE_ROWS
    batch = max(1, int(min(max(LEAST_BATCH, GROWTH * k), FREE_SHARE * (n - k))))
    length = SHORTLIST_BATCHES * batch + (SCARCE_EXTRA if scarce else SHORTLIST_EXTRA)
    price = SCARCE_MISSING_PRICE if scarce else MISSING_PRICE
    return RoundLimits(batch, length, price ** (CHANCE_GAIN / max(CHANCE_GAIN, last_gain)))


def _relax(
    sample: Sample, terms: Array, gram: Array, moment: Array, w: Array, assumed: float
) -> tuple[Array, Array, float]:
    """The weights, residual and noise, once the ridge suits the noise that the fit leaves."""
    tried = False
    while True:
        residual = sample.residual(terms, w)
        noise = residual @ residual / max(len(residual) - len(terms), 1)
        if not EXACT < noise < STALE_RIDGE * assumed < np.inf:
            if tried or not 0 < len(residual) - len(terms) < SCARCE_ROWS or noise <= EXACT:
                return w, residual, noise
            # On few rows, a ridge can leave just the noise that it assumed, even on exact data.
            tried, free = True, len(residual) - len(terms)
            bare = np.linalg.solve(gram + np.diag(ridge(terms, 0.0, gram.diagonal())), moment)
            share = np.sum(sample.residual(terms, bare) ** 2) / (residual @ residual)
            if not (share < FAR_LOWER and share ** (free / 2) < BY_CHANCE):
                return w, residual, noise
            noise *= share
        ridged = gram + np.diag(ridge(terms, noise, gram.diagonal()))
        w, assumed = np.linalg.solve(ridged, moment), noise


def _select(
    gram: Array, moment: Array, k: int, price: Array, planned: RoundLimits, most: int
) -> tuple[Array, Array]:
    taken, last = forward(gram, moment, k, price, planned.batch, planned.least_merit)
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
