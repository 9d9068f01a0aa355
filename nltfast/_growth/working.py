"""The least-squares problem that stands in for a loss near the present scores.

Each row's loss is replaced by a parabola of the same slope. Half its curvature is the row's working
weight, and the way to its lowest point the working residual.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.term_matrix import TermMatrix
from nltfast._losses import Loss
from nltfast._solvers.descent import Move, Objective, Point, line_search
from nltfast._support.arrays import Array

# A loss is rounded by about this share of its size, so no noise is smaller.
_LOSS_ROUNDING = 1e-14
# A mean squared error that is rounding, for a target of size 1.
EXACT = 1e-22
# Under a robust loss, an outlier keeps this share of the mean curvature. With less, a term that
# only outliers reach would promise a vast gain.
_LEAST_CURVATURE = 0.25
# A row of a classifier is left out if it has less than this share of the mean curvature and slope.
_SATURATED = 0.03
# The constant's last step is one that gains less than this share of the noise.
_SHIFTED, _MOST_STEPS = 1e-9, 50


class Target(NamedTuple):
    """What one score is fitted to, on some rows. The loss sees the score plus the offset."""

    loss: Loss
    y: Array
    weight: Array
    offset: Array | float = 0.0

    def total(self, scores: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            total = self.loss.value(self.y, scores + self.offset) @ self.weight
        return float(total) if np.isfinite(total) else np.inf

    def start(self) -> Array:
        """The best constant of each score."""
        start = np.reshape(self.loss.start(self.y, self.weight), -1)
        if np.any(self.offset):
            start = start - np.mean(self.offset)
            start += self.best_shift(np.full(len(self.y), start))
        return start

    def best_shift(self, scores: Array) -> float:
        """What the constant lacks. With it, a Poisson fit's predictions add up to the total."""
        shift, zero = 0.0, np.zeros(1)
        for _ in range(_MOST_STEPS):
            working = self.at(scores + shift, 1)
            step = working.weighted_residual.sum() / working.weight.sum()
            shift += step * working.length(np.full(len(scores), step), zero, zero, zero)
            if step * working.weighted_residual.sum() <= _SHIFTED * working.noise:
                break
        return shift

    def at(self, scores: Array, terms: int) -> "Working":
        """Near the scores that so many terms give."""
        loss = self.loss.smoothed(self.y, scores + self.offset, self.weight, terms)
        value, slope, curvature = loss.working_derivatives(self.y, scores + self.offset)
        if self.loss.smoothing:
            curvature = np.maximum(curvature, _LEAST_CURVATURE * curvature.mean())
        weight = self.weight * curvature / 2
        weighted_residual = self.weight * slope / -2
        if loss.classifies:
            noise = 0.5  # Half the mean of χ² with one degree of freedom.
        else:
            noise = slope @ weighted_residual / (-2 * weight.sum())
            noise = noise * len(slope) / max(len(slope) - terms, 1)
        noise = max(noise, _LOSS_ROUNDING * np.abs(value).mean(), 1e-300)
        return Working(self._replace(loss=loss), scores, weight, weighted_residual, noise, terms)


class Working(NamedTuple):
    target: Target
    """With a loss that has derivatives."""
    scores: Array
    weight: Array
    weighted_residual: Array
    noise: float
    """What a useless term takes off the summed loss by chance: for squares, the variance."""
    terms: int

    def active(self) -> Array:
        """Marks the rows that count. A classifier is sure of the others, and rightly."""
        if not self.target.loss.classifies:
            return np.ones(len(self.weight), bool)
        size = self.weight + np.abs(self.weighted_residual)
        return np.asarray(size >= _SATURATED * size.mean())

    def length(self, change: Array, w: Array, step: Array, ridge: Array) -> float:
        """How much to take of a step from w, which makes this change to the scores."""
        if self.target.loss.is_quadratic:
            return 1.0
        start = _Along(self, change, w, step, ridge).at(np.zeros(1))
        gain = self.weighted_residual @ change - (ridge * w) @ step
        reached = line_search(start, Move(np.ones(1), max(gain, 0.0), 0.0))
        return float(reached.w[0]) if reached else 0.0


@dataclass(frozen=True, eq=False)
class _Along(Objective):
    """The objective along a step, as a function of its length. It needs no pass over Z."""

    working: Working
    change: Array
    origin: Array
    step: Array
    ridge: Array

    def at(self, w: Array, origin: Point | None = None) -> Point:
        total = self.working.target.total(self.working.scores + w[0] * self.change)
        return Point(self, w, total + self.ridge @ (self.origin + w[0] * self.step) ** 2, 0 * w)


@dataclass(frozen=True, eq=False)
class PenalizedLoss(Objective):
    """Σ weight·loss + Σ ridge·w², on rows in memory."""

    matrix: TermMatrix
    target: Target
    ridge: Array

    def at(self, w: Array, origin: Point | None = None) -> Point:
        loss, y, weight, offset = self.target
        with np.errstate(over="ignore", invalid="ignore"):
            value, slope, _ = loss.derivatives(y, self.matrix.times(w) + offset)
            total = float(value @ weight + self.ridge @ w**2)
            gradient = self.matrix.transposed(slope * weight) + 2 * self.ridge * w
        return Point(self, w, total, gradient)


def offset_of(scores: Array, own: int) -> Array | float:
    """What the other classes add to the score of one, to give its log odds against them."""
    if len(scores) == 1:
        return 0.0
    others = np.delete(scores, own, axis=0)
    highest = others.max(axis=0)
    return -highest - np.log(np.exp(others - highest).sum(axis=0))
