"""Solvers for losses with derivatives, which reach any other loss through a series of those."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._solvers import robust, settling
from nltfast._solvers.descent import Descent, Point
from nltfast._solvers.objective import TotalLoss, constant_start
from nltfast._solvers.solver import TOL, IterativeSolver, Progress, Solution, Stop
from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class SmoothSolver(IterativeSolver):
    @abstractmethod
    def minimize(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        """As `solve`, for a loss that has derivatives and all its options."""

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        loss = loss.for_targets(design.runner.targets)

        def minimize_to(tol: float, smooth: Loss, start: Solution | None) -> Solution:
            return replace(self, tol=tol).minimize(design, smooth, start)

        if loss.smoothing:
            return robust.solve(robust.Series(self, minimize_to, design, lower), loss)
        solution = self._without_minimum(design, loss)
        if not (solution or loss.is_settled):
            return settling.solve(self, minimize_to, design, loss, lower)
        return replace(solution or self.minimize(design, loss, lower), loss=loss)

    def starts(self, objective: TotalLoss, lower: Solution | None) -> tuple[Point, Point]:
        """The constant, and the better of that and a neighbour's minimum."""
        design, loss = objective.design, objective.loss
        cold = objective.at(constant_start(design, loss, self.penalty))
        if not lower or loss.is_quadratic:
            return cold, cold
        warm = objective.at(weights_of(lower, design, loss))
        return cold, warm if warm.value < cold.value else cold

    def _without_minimum(self, design: Design, loss: Loss) -> Solution | None:
        """Where every y needs an infinite score, as counts of 0 do, and the constant is free."""
        held = self.bounds or (self.penalize_intercept and self.is_penalized)
        if held or loss.classifies or not design.terms.has_constant:
            return None
        low, high = design.statistics.y_low, design.statistics.y_high
        perfect = loss.link(low)
        if (low != high).any() or np.isfinite(perfect).any():
            return None
        w = np.eye(1, design.terms.D) * np.copysign(np.log(TOL), perfect)
        stop = Stop.UNBOUNDED if low.any() else Stop.VANISHING
        return Solution(design.basis, w, TOL * design.marginals.weight, stop, Progress("none"))


def joined(design: Design, descents: Sequence[Descent[Point]], method: str) -> Solution:
    """Of a descent for each target. The worst, or else the longest, tells how the fit went."""
    worst = max(descents, key=lambda each: (each.stop is not Stop.CONVERGED, len(each.history)))
    w = np.vstack([each.w for each in descents])
    objective = float(np.mean([each.history[-1] for each in descents]))
    history = tuple(each / design.marginals.weight for each in worst.history)
    return Solution(
        design.basis, w, objective, worst.stop, Progress(method, len(history) - 1, history)
    )


def converted(w: Array, source: Basis, basis: Basis) -> Array:
    """`Basis.convert`, for weights that may have a row for each class."""
    rows = [basis.convert(row, source) for row in np.atleast_2d(w)]
    return np.reshape(rows, (*w.shape[:-1], -1))


def weights_of(solution: Solution, design: Design, loss: Loss) -> Array:
    """As a start for the design's own target, in its basis."""
    w = solution.w if loss.joint else solution.w[design.target]
    return converted(w, solution.basis, design.basis)
