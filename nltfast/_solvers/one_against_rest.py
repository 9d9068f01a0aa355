"""Three or more classes for a solver that knows two: one fit for each, against all others."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._passes.classes import each_against_rest
from nltfast._solvers.solver import Progress, Solution, Solver, Stop


def one_against_rest(
    solvers: Sequence[Solver], design: Design, loss: Loss, lower: Solution | None
) -> Solution:
    """With a solver for each class. The objective and its history are means over the classes."""
    fits = []
    for k, (solver, runner) in enumerate(
        zip(solvers, each_against_rest(design.runner), strict=True)
    ):
        own = Design.of(runner, design.terms, for_gram=solver.uses_gram)
        fits.append(solver.solve(own, loss, lower and dataclasses.replace(lower, w=lower.w[[k]])))
    basis, steps = fits[0].basis, max(len(fit.progress.history) for fit in fits)
    histories = [
        np.pad(fit.progress.history, (0, steps - len(fit.progress.history)), "edge") for fit in fits
    ]
    return Solution(
        basis,
        np.array([basis.convert(fit.w[0], fit.basis) for fit in fits]),
        float(np.mean([fit.objective for fit in fits])),
        next((fit.stop for fit in fits if fit.stop is not Stop.CONVERGED), Stop.CONVERGED),
        Progress(
            f"{fits[0].progress.solver}, one against the rest",
            steps - 1,
            tuple(np.mean(histories, axis=0).tolist()),
        ),
    )
