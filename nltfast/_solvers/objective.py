"""Objectives that sum a loss over the rows of a Design, each in O(D) of memory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nltfast._algebra.penalty import Penalty, PenaltyOperator
from nltfast._design.design import Design
from nltfast._design.offsets import typical_offset
from nltfast._design.products import SumHessianProduct, SumSlopes
from nltfast._losses import Loss
from nltfast._solvers.descent import Objective, Point
from nltfast._support.arrays import Array

Operator = Callable[[Array], Array]
"""The product with a matrix."""


@dataclass(frozen=True, eq=False)
class TotalLoss(Objective):
    """Σ weight·loss, and a subclass's penalty. For a joint loss, w has a row for each class."""

    design: Design
    loss: Loss

    def pull(self, w: Array) -> Array:
        """Half the gradient of a quadratic penalty."""
        return np.zeros(w.shape)

    def penalty(self, w: Array) -> float:
        return float(np.vdot(w, self.pull(w)))

    def scale(self, value: float) -> float:
        return self.design.scale(self.loss, value)

    def at(self, w: Array, origin: Point | None = None) -> Point:
        total, gradient = self.design.gradient(self.loss, w)
        return Point(self, w, total + self.penalty(w), gradient + 2 * self.pull(w), total)

    def values(self, many: Array, origin: Point) -> Array:
        return self.design.totals(self.loss, many) + list(map(self.penalty, many))

    def gradient(self, w: Array) -> Array:
        """In a pass that leaves out the value."""
        design = self.design
        slopes = design.runner.run(SumSlopes(design.basis, w, self.loss, design.target))
        return slopes + 2 * self.pull(w)

    def hessian_product(self, w: Array, direction: Array) -> Array:
        design = self.design
        job = SumHessianProduct(design.basis, w, self.loss, design.target, direction)
        return design.runner.run(job) + 2 * self.pull(direction)


@dataclass(frozen=True, eq=False)
class RidgeLoss(TotalLoss):
    ridge: PenaltyOperator

    def pull(self, w: Array) -> Array:
        return self.ridge(w)


def separate_fits(design: Design, loss: Loss) -> list[Design]:
    """One for each target, unless the loss joins them."""
    return [design] if loss.joint else design.by_target()


def constant_start(design: Design, loss: Loss, penalty: Penalty) -> Array:
    """The w of the mean of y, or 0 where the constant term cannot or need not take it."""
    means, terms = design.statistics.y_mean, design.terms
    w = np.zeros((len(means), terms.D) if loss.joint else terms.D)
    # A quadratic is as easy from 0, which suits a penalised constant better.
    if not terms.has_constant or (loss.parabola and penalty.penalize_intercept):
        return w
    if loss.joint:
        w[:, 0] = loss.link(means)
        return w
    if not loss.classifies:
        w[0] = np.nan_to_num(loss.link(means)[design.target], posinf=0.0, neginf=0.0)
    w[0] -= typical_offset(design.runner, loss)
    return w
