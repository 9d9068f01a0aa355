"""The objective that sums a loss over the rows of a Design."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nltfast._algebra.penalty import Penalty
from nltfast._design.derivatives import NewtonSums, SumGradient, SumHessianProduct, SumNewtonSystems
from nltfast._design.design import Design
from nltfast._design.offsets import typical_offset
from nltfast._losses import Loss
from nltfast._passes.job import Job, State
from nltfast._solvers.descent import Objective, Point
from nltfast._support.arrays import Array

Operator = Callable[[Array], Array]
"""The product with a matrix."""


@dataclass(frozen=True, eq=False)
class TotalLoss(Objective):
    """Σ weight·loss and a penalty. w has one row, or for a joint loss one for each class."""

    design: Design
    loss: Loss
    pull: Operator = np.zeros_like
    """Half the gradient of a quadratic penalty."""
    target: int = 0

    @property
    def scores(self) -> slice:
        """Those that it fits, among the columns of y."""
        return slice(None) if self.loss.joint else slice(self.target, self.target + 1)

    def penalty(self, w: Array) -> float:
        return float(np.vdot(w, self.pull(w)))

    def scale(self, value: float) -> float:
        weight, y_mean = self.design.marginals.weight, self.design.statistics.y_mean[self.target]
        return weight * self.loss.scale(value / weight, float(y_mean))

    def run(self, job: Callable[..., Job[State]], w: Array, *more: object) -> State:
        """One of the passes of `derivatives`."""
        return self.design.runner.run(job(self.design.basis, w, self.loss, self.target, *more))

    def at(self, w: Array, origin: Point | None = None) -> Point:
        total, gradient = self.run(SumGradient, w)
        value = float(total) + self.penalty(w)
        return Point(self, w, value, gradient + 2 * self.pull(w), float(total))

    def values(self, many: Array, origin: Point) -> Array:
        shape = len(many), len(self.design.statistics.y_mean), many.shape[-1]
        totals = self.design.losses(self.loss, np.broadcast_to(many, shape))
        return totals[:, self.target] + list(map(self.penalty, many))

    def hessian_product(self, w: Array, direction: Array) -> Array:
        return self.run(SumHessianProduct, w, direction) + 2 * self.pull(direction)

    def newton_sums(self, w: Array, by_qr: bool) -> NewtonSums:
        return self.run(SumNewtonSystems, w, self.design.newton_reduction(by_qr))

    def constant_start(self, penalty: Penalty) -> Array:
        """The w of the mean of y, or 0 where the constant term cannot or need not take it."""
        design, loss = self.design, self.loss
        means = design.statistics.y_mean[self.scores]
        w = np.zeros((len(means), design.terms.D))
        # A quadratic is as easy from 0, which suits a penalised constant better.
        if not design.terms.has_constant or (loss.parabola and penalty.penalize_intercept):
            return w
        if loss.joint or not loss.classifies:
            w[:, 0] = np.nan_to_num(loss.link(means), posinf=0.0, neginf=0.0)
        w[:, 0] -= typical_offset(design.runner, loss)
        return w


def separate_targets(design: Design, loss: Loss) -> range:
    """Those that need a fit of their own."""
    return range(1 if loss.joint else len(design.statistics.y_mean))
