"""Ridge on few rows, with one unknown for each row. See "The dual form" in docs/wide.md."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.dual import DualFactor
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._passes.sample import SampleRows
from nltfast._solvers.conjugate_gradients import TOLERATED_IN_WEIGHTS, weak_penalty
from nltfast._solvers.doubts import TOLERATED, few_digits
from nltfast._solvers.solver import Progress, RidgeSolver, Solution, Stop
from nltfast._support.arrays import Array

_MOST_STEPS = 6
_REMEDY = "Raise alpha, and keep standardize=True."


class _Fit(NamedTuple):
    w: Array
    residuals: Array
    error: float
    steps: int


@dataclass(frozen=True, eq=False)
class Dual(RidgeSolver):
    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        basis = self.penalty.basis(design.terms, design.marginals)
        rows = design.runner.run(SampleRows(1.0, 0))
        X, y, weight = rows.X, rows.y, rows.weight
        free = self.penalty.frees_intercept(design.terms)
        try:
            factor = DualFactor(basis, X, self.alpha / weight, design.runner.each)
        except np.linalg.LinAlgError:
            factor = None
        y_centre = design.statistics.y_mean * free
        centred = y - y_centre
        w, residuals, error, steps = self._refined(factor, basis, X, centred, weight)
        covered, doubts = w[:, int(free) :], list[str]()
        if not error <= TOLERATED:
            doubts.append(few_digits(basis.terms.Q, error, _REMEDY))
        elif steps > 1:
            # Refinement mends only what the fitted rows show. A third of y rounds differently.
            third = self._refined(factor, basis, X, centred / 3, weight).w[:, int(free) :]
            sizes = np.linalg.norm(covered, axis=1) + 1e-300
            change = float((np.linalg.norm(covered - 3 * third, axis=1) / sizes).max())
            if change > TOLERATED_IN_WEIGHTS:
                doubts.append(weak_penalty(change))
        w[:, 0] += y_centre
        losses = weight @ residuals**2
        return Solution(
            basis,
            w,
            float(np.mean(losses + self.alpha * np.einsum("ij,ij->i", covered, covered))),
            Stop.INACCURATE if doubts else Stop.CONVERGED,
            Progress("dual + refinement" if steps > 1 else "dual", max(steps - 1, 0)),
            doubts=tuple(doubts),
            training_loss=losses,
            rows=rows,
        )

    def _refined(
        self, factor: DualFactor | None, basis: Basis, X: Array, y: Array, weight: Array
    ) -> _Fit:
        shift, free = self.alpha / weight, self.penalty.frees_intercept(basis.terms)
        w, a = np.zeros((y.shape[1], basis.terms.D)), np.zeros(y.shape)
        y_norm = np.sqrt(weight @ y**2) + 1e-300
        residuals, defect, error, steps = y, y, math.inf, 0
        while factor and steps < _MOST_STEPS and not error <= TOLERATED / 10:
            solved = factor.solve(np.c_[defect, np.ones(len(y))])
            # A free intercept takes up the multiple of ones that makes the dual weights sum to 0.
            intercept = free * (a + solved[:, :-1]).sum(axis=0) / solved[:, -1].sum()
            change = solved[:, :-1] - intercept * solved[:, -1:]
            a += change
            w += basis.transposed(X, np.ascontiguousarray(change.T))
            w[:, 0] += intercept
            residuals = y - basis.evaluate(X, w).T
            defect, steps = residuals - shift[:, None] * a, steps + 1
            error = float((np.sqrt(weight @ defect**2) / y_norm).max())
        return _Fit(w, residuals, error, steps)
