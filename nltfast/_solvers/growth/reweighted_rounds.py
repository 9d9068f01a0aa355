"""The rounds of an orthonormal model under a loss other than squares.

A round extends the terms by least squares on the working problem, and Newton's method then settles
their weights. With three or more classes each takes its turn, while the others' scores are held.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from nltfast._solvers.growth import terms as tables
from nltfast._solvers.growth.candidates import Limits
from nltfast._solvers.growth.families import offset_of
from nltfast._solvers.growth.rounds import (
    EXACT,
    EXPLORE_EVERY,
    WORTH_EXCHANGING,
    Fit,
    extend,
    plan,
    ridge,
)
from nltfast._solvers.growth.sample import Sample
from nltfast._solvers.growth.selection import eliminated
from nltfast._solvers.growth.working import Working
from nltfast._support.arrays import Array

# The weights have settled once a step would gain less than this share of the noise, for each term.
SETTLED = 0.05
# Or after this many steps. The next round goes on from there.
MOST_STEPS = 6
# Once classes are separated, a new term only relieves the ridge of others, and gains far less than
# it would by chance. It must gain this share of the noise for each unit of its price.
LEAST_MERIT = 0.02


class Line(NamedTuple):
    """The polynomial of one line of y: that of a class, or the only one."""

    terms: Array
    w: Array
    scores: Array


class Settled(NamedTuple):
    """`gram` is of the terms in the working problem. `prior` scales their ridge."""

    line: Line
    working: Working
    gram: Array
    prior: float


def reweighted_rounds(sample: Sample, limits: Limits, start: Fit | None = None) -> Iterator[Fit]:
    """The start or the constant, and then each round's fit."""
    lines = _lines_of(sample, start or constant_fit(sample, limits.inputs))
    gains, before = np.zeros(len(lines)), np.inf
    for number in count():
        states = []
        for c in range(len(lines)):
            states.append(_settle(sample, lines, c))
            lines[c] = states[c].line
        yield (fit := _joined(sample, lines, states[0].working.noise))
        error = sample.errors(_scores(lines).reshape(*sample.y.shape[:-1], -1)).mean()
        if fit.noise <= EXACT or (fit.size >= limits.terms and error > WORTH_EXCHANGING * before):
            return
        before, explore = error, number % EXPLORE_EVERY == 0
        for c, state in enumerate(states):
            state = state if len(lines) == 1 else _linearised(sample, lines, c)
            lines[c], gains[c] = _extended(sample, state, limits, explore, gains[c])


def constant_fit(sample: Sample, width: int) -> Fit:
    start = sample.family.start(sample.y[..., sample.rows], sample.row_weight())
    return Fit(tables.constant(width), np.asarray(start)[None], 1.0)


def reweighted_fit(sample: Sample, terms: Array) -> Fit:
    """Of given terms, the first of which is the constant."""
    w = np.zeros((len(terms), *sample.y.shape[:-1]))
    w[:1] = constant_fit(sample, terms.shape[1]).w
    lines = [Line(terms, each, sample.scores(terms, each)) for each in w.reshape(len(w), -1).T]
    # Each class has settled only as far as the others have.
    for c in np.tile(np.arange(len(lines)), 2):
        lines[c], working, *_ = _settle(sample, lines, c)
    return _joined(sample, lines, working.noise)


def _lines_of(sample: Sample, fit: Fit) -> list[Line]:
    """Each has the constant, and the terms to which it gives a weight."""
    lines, w = [], fit.w.reshape(len(fit.w), -1)
    for column, scores in zip(w.T, sample.scores(fit.terms, w), strict=True):
        own = (column != 0) | (np.arange(len(w)) == 0)
        lines.append(Line(fit.terms[own], column[own], scores))
    return lines


def _joined(sample: Sample, lines: list[Line], noise: float) -> Fit:
    terms = tables.distinct(*(line.terms for line in lines))
    w = np.zeros((len(terms), len(lines)))
    for column, line in zip(w.T, lines, strict=True):
        column[tables.places(line.terms, terms)] = line.w
    return Fit(terms, w.reshape(len(w), *sample.y.shape[:-1]), noise)


def _settle(sample: Sample, lines: list[Line], c: int) -> Settled:
    """Newton's method on line c. The threshold, the noise and the ridge follow each step."""
    lines = list(lines)
    for _ in range(MOST_STEPS):
        (terms, w, _), working, gram, prior = state = _linearised(sample, lines, c)
        ridges = ridge(terms, prior, gram.diagonal())
        downhill = working.sample.transposed(terms, working.residual()) - ridges * w
        step = np.linalg.solve(gram + np.diag(ridges), downhill)
        if step @ downhill <= SETTLED * len(w) * working.noise:
            return state
        goal = w + step
        lines[c] = Line(terms, *working.towards(w, goal, sample.scores(terms, goal), ridges))
    return _linearised(sample, lines, c)


def pruned(sample: Sample, fit: Fit, floor: float, most: int) -> tuple[Fit, Array]:
    """Without the terms worth less than `floor` times the noise; and the others' ridges."""
    lines, ridges = _lines_of(sample, fit), []
    for c, (terms, w, _) in enumerate(lines):
        _, working, gram, prior = _linearised(sample, lines, c)
        own = ridge(terms, prior, gram.diagonal())
        stay, w = eliminated(gram, own, w, floor * working.noise, most)
        lines[c] = Line(terms[stay], w, sample.scores(terms[stay], w))
        if len(stay) == 1 or len(terms) > most:  # Too much has gone for the parabolas to hold.
            lines[c] = _settle(sample, lines, c).line
        ridges.append(lines[c]._replace(w=own[stay]))
    return _joined(sample, lines, fit.noise), _joined(sample, ridges, fit.noise).w


def _scores(lines: list[Line]) -> Array:
    return np.array([line.scores for line in lines])


def _linearised(sample: Sample, lines: list[Line], c: int) -> Settled:
    own, scores = sample._replace(y=sample.y.reshape(len(lines), -1)[c]), _scores(lines)
    working = Working.at(own, scores[c], len(lines[c].w), offset_of(scores, c))
    working = working.without_saturated() if sample.family.loss.classifies else working
    gram, _ = working.sample.gram(lines[c].terms, np.empty((0, 0)))
    unseen = working.noise * working.weight.sum() / gram[0, 0]
    scale = sample.family.prior_scale(scores.var(axis=1).mean(), unseen, len(lines[c].w))
    return Settled(lines[c], working, gram, working.noise / scale)


def _extended(
    sample: Sample, state: Settled, limits: Limits, explore: bool, gain: float
) -> tuple[Line, float]:
    """With more terms; and what each new one gained, as a multiple of the noise."""
    (terms, w, scores), working, gram, prior = state
    planned = plan(len(scores), len(w), gain)._replace(least_merit=LEAST_MERIT * working.noise)
    grown, goal, gram, _ = extend(
        working.sample, working.residual(), terms, gram, prior, limits, planned, explore
    )
    ridges = ridge(grown, prior, gram.diagonal())
    # The parabolas hold only near the present scores, so the step starts from those that stay.
    start, stays = np.zeros(len(grown)), np.isin(tables.keys(terms), tables.keys(grown))
    start[tables.places(terms[stays], grown)] = w[stays]
    near, far = sample.scores(grown, np.column_stack([start, goal]))
    if not np.isfinite(working.total(near)):
        return state.line, 0.0
    w, new_scores = working._replace(scores=near).towards(start, goal, far, ridges)
    gain = (working.total(scores) - working.total(new_scores)) / (planned.batch * working.noise)
    return Line(grown, w, new_scores), gain
