"""Fits with bounds on their raw weights. See "Bounds" in docs/numerics.md."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._solvers.bounds import Bounds
from nltfast._solvers.hessian import NewtonObjective, NewtonPoint
from nltfast._solvers.newton import Newton
from nltfast._solvers.solver import Solution
from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class BoundedNewton(Newton):
    limits: Bounds = field(kw_only=True)

    def objective(self, design: Design, loss: Loss, ridge: Solution) -> NewtonObjective:
        return _BoundedObjective(**vars(super().objective(design, loss, ridge)), bounds=self.limits)


@dataclass(frozen=True, eq=False, kw_only=True)
class _BoundedObjective(NewtonObjective):
    """Each step goes to the quadratic's minimum within the bounds."""

    bounds: Bounds

    longest_step = 1.0

    def start(self, w: Array) -> NewtonPoint:
        return self.at(self.bounds.nearest(self.design.basis, self.gram.cholesky, w[0]).w[None])

    def measure(self, w: Array) -> NewtonPoint:
        point, basis = super().measure(w), self.design.basis
        if not math.isfinite(point.value):
            return point
        cholesky, projections = point.factorization.cholesky, point.factorization.projections
        nearest = self.bounds.nearest(basis, cholesky, (w + point.step)[0])
        return replace(
            point,
            step=nearest.w - w,
            decrement=float(np.sum((projections[:, 0] + nearest.change) ** 2)),  # At least.
            separates=point.separates and self.bounds.admit_multiples(basis, w[0]),
        )

    def completed(self, solution: Solution, point: NewtonPoint) -> Solution:
        solution, factorization = super().completed(solution, point), point.factorization
        if not math.isfinite(point.value):
            return solution
        free = point.w[0] + factorization.cholesky.backward(factorization.projections)[:, 0]
        ends = self.bounds.nearest(solution.basis, factorization.cholesky, free).ends
        held = self.bounds.holding(solution.basis, factorization, ends)
        return replace(solution, factorization=held, bounds=ends)
