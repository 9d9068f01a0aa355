"""The fewest monomials under a loss other than squares.

The search for squares proposes terms on the working problem. That problem holds only near the
present scores, so each proposal is fitted by Newton's method, and judged by its true loss.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nltfast._algebra.orthonormal import Polynomials
from nltfast._solvers.growth import terms as tables
from nltfast._solvers.growth.candidates import Limits
from nltfast._solvers.growth.equation import (
    MOST_ROUNDS,
    Equations,
    best_subset,
    penalties,
    pool_of,
    search_on,
)
from nltfast._solvers.growth.sample import Sample
from nltfast._solvers.growth.subsets import LEAST_LENGTH, LEAST_PROGRESS, Search
from nltfast._solvers.growth.working import Working
from nltfast._support.arrays import Array

# The last step is one that gains less than this share of the noise.
SETTLED = 1e-3
MOST_STEPS = 20
# The noise of a poor fit hides what further terms would gain, so this many are always tried.
LEAST_PROPOSED = 4


class Equation(NamedTuple):
    terms: Array
    w: Array
    working: Working


def reweighted_equations(sample: Sample, orthonormal: Polynomials, limits: Limits) -> Equations:
    """The sample's polynomials are powers. The `orthonormal` ones score the candidates."""
    start = sample.family.start(sample.y[sample.rows], sample.row_weight())
    best = constant = _fitted(sample, tables.constant(limits.inputs), np.atleast_1d(start))
    for _ in range(MOST_ROUNDS):
        working = best.working
        pool = pool_of(working.sample, orthonormal, working.residual(), best.terms, limits)
        search, scale = _search(working, pool)
        present = tables.places(best.terms, pool)
        subset = best_subset(search, present, limits.terms, fewest=len(present))
        subset = search.fit(
            search.forward(subset.columns, min(len(present) + LEAST_PROPOSED, limits.terms))
        )
        proposal = _fitted(sample, pool[subset.columns], subset.w * scale[subset.columns])
        proposal = _pruned(sample, proposal)
        if not _is_better(proposal, best):
            break
        best = proposal
    fits = [constant, *reversed(list(_ever_fewer(sample, best))), best]
    terms = tables.distinct(*(fit.terms for fit in fits))
    w = np.zeros((len(terms), len(fits)))
    for column, fit in zip(w.T, fits, strict=True):
        column[tables.places(fit.terms, terms)] = fit.w
    return Equations(terms, w, len(best.w))


def _search(working: Working, pool: Array) -> tuple[Search, Array]:
    """Outliers and saturated rows distort the working problem's error, so the noise stands in."""
    R = working.sample.triangle(pool)
    if len(R) > len(pool):
        R[-1, -1] = np.sqrt((len(working.y) - len(pool)) * working.noise)
    return search_on(working.sample, pool, R)


def _is_better(new: Equation, old: Equation) -> bool:
    """By the information criterion, with the loss and the noise of the closer fit."""
    judge = min(new.working, old.working, key=lambda working: working.noise)
    losses = [judge.total(each.working.scores) / judge.noise for each in (new, old)]
    prices = [penalties(judge.sample, each.terms).sum() for each in (new, old)]
    return bool(losses[0] + prices[0] < losses[1] + prices[1] - LEAST_PROGRESS)


def _pruned(sample: Sample, best: Equation) -> Equation:
    for smaller in _ever_fewer(sample, best):
        if not _is_better(smaller, best):
            break
        best = smaller
    return best


def _ever_fewer(sample: Sample, fit: Equation) -> Iterator[Equation]:
    """Backward elimination, down to one term."""
    for size in range(len(fit.w) - 1, 0, -1):
        R = fit.working.sample.triangle(fit.terms)[:, :-1]
        lengths = np.linalg.norm(R, axis=0) + 1e-300
        inverse = np.linalg.pinv(R / lengths, LEAST_LENGTH**2)
        inverse, w = inverse @ inverse.T, fit.w * lengths
        worst = np.argmin(w**2 / inverse.diagonal() / penalties(sample, fit.terms))
        w = (w - inverse[worst] * w[worst] / inverse[worst, worst]) / lengths
        stay = np.arange(size + 1) != worst
        yield (fit := _fitted(sample, fit.terms[stay], w[stay]))


def _fitted(sample: Sample, terms: Array, guess: Array) -> Equation:
    """Newton's method, with a QR for each step, from the guess or a safer multiple of it."""
    k, none = len(terms), np.zeros(len(terms))
    working = Working.at(sample, np.zeros(len(sample.rows)), k)
    w, scores = working.towards(none, guess, sample.scores(terms, guess), none)
    for _ in range(MOST_STEPS):
        working = Working.at(sample, scores, k)
        R = working.sample.triangle(terms)[:k]
        lengths = np.linalg.norm(R[:, :k], axis=0) + 1e-300
        goal = np.linalg.lstsq(R[:, :k] / lengths, R[:, k], LEAST_LENGTH**2)[0] / lengths
        gain = np.sum((R[:, :k] @ (goal - w)) ** 2)
        w, scores = working.towards(w, goal, sample.scores(terms, goal), none)
        if gain <= SETTLED * working.noise:
            break
    return Equation(terms, w, Working.at(sample, scores, k))
