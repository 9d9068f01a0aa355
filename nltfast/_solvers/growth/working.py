"""The least-squares problem that stands in for another loss near the present scores.

Each row's loss is replaced by a parabola of the same slope. Half its curvature is the row's working
weight, and its lowest point the working target.
"""

from typing import NamedTuple

import numpy as np

from nltfast._losses import Loss
from nltfast._solvers.growth.families import derivatives
from nltfast._solvers.growth.sample import Sample
from nltfast._support.arrays import Array

# A loss is rounded by about this share of its size, so no noise is smaller.
LOSS_ROUNDING = 1e-14
# A row is saturated if it has less than this share of the mean curvature and slope.
SATURATED = 0.03
# The doublings and the halvings that a step may take.
MOST_DOUBLINGS, MOST_HALVINGS = 4, 60


class Working(NamedTuple):
    """`sample` has the working weights and targets, and `steps` lead from its scores to those."""

    sample: Sample
    steps: Array
    noise: float
    loss: Loss
    y: Array
    weight: Array
    scores: Array
    offset: Array | float

    @classmethod
    def at(cls, sample: Sample, scores: Array, terms: int, offset: Array | float = 0) -> "Working":
        """The loss sees the scores, which so many terms give, less the offset."""
        y, weight = sample.y[sample.rows], sample.row_weight()
        loss = sample.family.smooth(y, scores, weight, terms)
        value, slope, curvature = derivatives(loss, y, scores - offset)
        noise = sample.family.noise(slope, curvature, weight, terms)
        noise = max(noise, LOSS_ROUNDING * np.abs(value).mean(), 1e-300)
        targets, weights = np.zeros((2, len(sample.y)))
        targets[sample.rows] = scores - slope / curvature
        weights[sample.rows] = weight * curvature / 2
        working = sample._replace(y=targets, weight=weights)
        return cls(working, -slope / curvature, noise, loss, y, weight, scores, offset)

    def without_saturated(self) -> "Working":
        """Its sample loses the rows that have next to no slope and no curvature."""
        size = self.sample.row_weight() * (1 + np.abs(self.steps))
        active = size >= SATURATED * size.mean()
        return self._replace(sample=self.sample.take(active), steps=self.steps[active])

    def residual(self) -> Array:
        return self.steps * self.sample.root_weight()

    def total(self, scores: Array) -> float:
        """The true sum of the losses at other scores."""
        with np.errstate(over="ignore", invalid="ignore"):
            total = self.loss.value(self.y, scores - self.offset) @ self.weight
        return float(total) if np.isfinite(total) else np.inf

    def towards(self, w: Array, goal: Array, scores: Array, ridge: Array) -> tuple[Array, Array]:
        """Weights and their scores on the line from w, the present ones, to `goal` and `scores`."""
        step, change = goal - w, scores - self.scores

        def objective(length: float) -> float:
            return self.total(self.scores + length * change) + ridge @ (w + length * step) ** 2

        start, length, least = objective(0), 1.0, objective(1)
        factor, tries = (2.0, MOST_DOUBLINGS) if least <= start else (0.5, MOST_HALVINGS)
        # A gain that rounding could give is no reason to leave Newton's own step.
        rounding = LOSS_ROUNDING * abs(start) * len(self.y) ** 0.5
        for _ in range(tries if abs(least - start) > rounding else 0):
            if not (value := objective(length * factor)) < least and least <= start:
                break
            length, least = length * factor, value
        length *= least <= start + rounding
        return (w + length * step, self.scores + length * change) if length else (w, self.scores)
