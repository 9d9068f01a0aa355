"""Ridge on few rows, with one unknown for each row. See "The dual form" in docs/wide.md."""

import math
from dataclasses import dataclass

import numpy as np

from nltfast._algebra.dual import DualFactor
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._passes.sample import SampleRows
from nltfast._solvers.doubts import TOLERATED, few_digits
from nltfast._solvers.solver import RidgeSolver, Solution, Stop

_MOST_STEPS = 6
_REMEDY = "Raise alpha, and keep standardize=True."


@dataclass(frozen=True, eq=False)
class Dual(RidgeSolver):
    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        basis = self.penalty.basis(design.terms, design.marginals)
        rows = X, y, weight = design.runner.run(SampleRows(1.0, 0))
        shift, free = self.alpha / weight, not self.penalize_intercept
        w = np.zeros((y.shape[1], basis.terms.D))
        w[:, 0] = design.statistics.y_mean * free
        residuals, a, steps = y - w[:, 0], np.zeros(y.shape), 0
        y_norm = np.sqrt(weight @ residuals**2) + 1e-300
        try:
            U = (X - basis.centre) * basis.gain
            factor = DualFactor(U, basis.terms.Q, shift, design.runner.each)
        except np.linalg.LinAlgError:
            factor = None
        error, defect = math.inf, residuals
        while factor and steps < _MOST_STEPS and not error <= TOLERATED / 10:
            solved = factor.solve(np.c_[defect, np.ones(len(y))])
            # A free intercept takes up the multiple of ones that makes the dual weights sum to 0.
            intercept = free * (a + solved[:, :-1]).sum(axis=0) / solved[:, -1].sum()
            a += (change := solved[:, :-1] - intercept * solved[:, -1:])
            w += basis.transposed(X, np.ascontiguousarray(change.T))
            w[:, 0] += intercept
            residuals = y - basis.evaluate(X, w).T
            defect, steps = residuals - shift[:, None] * a, steps + 1
            error = float((np.sqrt(weight @ defect**2) / y_norm).max())
        losses, good = weight @ residuals**2, error <= TOLERATED
        penalties = self.alpha * np.einsum("ij,ij->i", w[:, int(free) :], w[:, int(free) :])
        return Solution(
            basis,
            w,
            float(np.mean(losses + penalties)),
            Stop.CONVERGED if good else Stop.INACCURATE,
            "dual" + " + refinement" * (steps > 1),
            max(steps - 1, 0),
            doubts=() if good else (few_digits(basis.terms.Q, error, _REMEDY),),
            estimated_error=error,
            training_loss=losses,
            deferred_penalty=(self.alpha, self.penalty),
            rows=rows,
        )
