"""A loss with an option that the rows settle, as θ is. The fit and that option take turns."""

from dataclasses import replace

import numpy as np

from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._solvers.robust import ROUGH, Minimize
from nltfast._solvers.solver import IterativeSolver, Solution, Stop

# The option has settled once it moves the variance of an average row by less than this share.
_SETTLED = 1e-7


def solve(
    solver: IterativeSolver, minimize: Minimize, design: Design, loss: Loss, lower: Solution | None
) -> Solution:
    y_mean, iterations = design.statistics.y_mean, 0
    fit = minimize(max(solver.tol, ROUGH), loss, lower)

    def total(measure: Loss) -> float:
        return float(design.in_basis(fit.basis).totals(measure, fit.w)[0])

    for _ in range(solver.max_iter):
        iterations += fit.progress.iterations
        better = loss.settled(total, float(y_mean[0]))
        is_same = np.allclose(better.variance(y_mean), loss.variance(y_mean), _SETTLED, 0)
        if loss.is_settled and (is_same or fit.stop is Stop.MAX_ITER):
            return replace(fit, loss=loss).with_progress(iterations=iterations)
        loss = better
        fit = minimize(solver.tol, loss, fit)
    return replace(fit, loss=loss, stop=Stop.MAX_ITER).with_progress(iterations=solver.max_iter)
