"""The pass of one Newton step for logistic regression."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._passes.job import Job
from nltfast._passes.sums import ByFold, SumProducts, Triangularize
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


class Curvature(NamedTuple):
    reduced: ByFold
    loss: Array
    unseparated: Array
    """The rows that are not strictly on their own side."""


@dataclass(frozen=True, eq=False)
class NewtonStep(Job[Curvature]):
    """The step is a least-squares fit with weights p(1 - p), which `reduction` sums."""

    reduction: SumProducts | Triangularize
    w: Array

    result, label = Curvature, "Newton step"

    @property
    def cost(self) -> int:
        return self.reduction.cost

    @property
    def outputs(self) -> int:
        return 8

    def step(self, block: Block) -> Curvature:
        signs = block.y[:, 0]
        margins = self.reduction.basis.evaluate(block.X, self.w[None])[0]
        margins *= signs
        odds = np.exp(-np.minimum(np.abs(margins), 600.0))
        likelier = 1 / (1 + odds)
        wrong = np.where(margins > 0, odds * likelier, likelier)
        # The floor keeps a row that is far on the wrong side from swamping the targets' digits.
        curvature = np.maximum(odds * likelier**2, 1e-8 * wrong)
        targets = (signs * wrong / curvature)[:, None]
        losses = np.maximum(-margins, 0.0) + np.log1p(odds)
        if block.weight is not None:
            curvature *= block.weight
            losses *= block.weight
        reduced = self.reduction.step(block._replace(y=targets, weight=curvature))
        return Curvature(reduced, losses.sum(), np.asarray(np.count_nonzero(margins <= 0)))

    def merge(self, a: Curvature, b: Curvature) -> Curvature:
        reduced = self.reduction.merge(a.reduced, b.reduced)
        return Curvature(reduced, a.loss + b.loss, a.unseparated + b.unseparated)
