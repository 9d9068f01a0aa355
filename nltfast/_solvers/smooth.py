"""Solvers for losses with derivatives, which reach any other loss through a series of those."""

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.design import Design
from nltfast._losses import Huber, Logistic, Loss, Poisson, Quantile, Softmax
from nltfast._solvers import robust
from nltfast._solvers.solver import TOL, IterativeSolver, Solution, Stop
from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class SmoothSolver(IterativeSolver):
    @abstractmethod
    def minimize(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        """As `solve`, for a loss that has derivatives and all its options."""

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        if isinstance(loss, Logistic) and design.runner.targets > 2:
            return dataclasses.replace(self.minimize(design, Softmax(), lower), loss=Softmax())
        if isinstance(loss, Huber):
            return robust.solve_huber(self, design, loss, lower)
        if isinstance(loss, Quantile):
            return robust.solve_quantile(self, design, loss, lower)
        if isinstance(loss, Poisson) and self._falls_for_ever(design):
            w, total = np.eye(1, design.terms.D) * np.log(TOL), TOL * design.marginals.weight
            return Solution(design.basis, w, total, Stop.VANISHING, "none")
        return self.minimize(design, loss, lower)

    def _falls_for_ever(self, design: Design) -> bool:
        """Whether all counts are 0, and no penalty holds the constant."""
        held = self.penalize_intercept and self.is_penalized
        return design.terms.has_constant and not held and not design.statistics.y_high.any()

    def penalty_of(self, w: Array, stated: Basis) -> float:
        """For weights in the basis in which the penalties are stated."""
        covered = w[..., int(self.penalty.frees_intercept(stated.terms)) :]
        return float(self.alpha * np.vdot(covered, covered) + self.l1 * np.abs(covered).sum())


def converted(w: Array, source: Basis, basis: Basis) -> Array:
    """`Basis.convert`, for weights that may have a row for each class."""
    rows = [basis.convert(row, source) for row in np.atleast_2d(w)]
    return np.reshape(rows, (*w.shape[:-1], -1))


def weights_of(solution: Solution, design: Design, loss: Loss) -> Array:
    """As a start for the design's own target, in its basis."""
    w = solution.w if loss.joint else solution.w[design.target]
    return converted(w, solution.basis, design.basis)
