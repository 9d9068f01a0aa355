"""The least-squares fits outside each fold, where one plain Cholesky factor is enough.

A fold needs no standard errors and no report, so it can do without the inverse of its factor, and
take all degrees in one solve. What this cannot vouch for is left to the usual stages.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import (
    cholesky_factor,
    generic_vector,
    substitute,
    substitute_transposed,
)
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.systems import NormalEquations
from nltfast._design.design import Design
from nltfast._solvers.iterate import Subproblem
from nltfast._solvers.least_squares import StagedSolution
from nltfast._solvers.solver import Progress, Stop
from nltfast._support.arrays import EPS, Array

# A larger factor takes too long for one call that Ctrl-C must wait for.
_MOST_TERMS = 1500
# The limits on the condition of Z, on the error of the fitted values, and on the share of the
# held-out loss that may be rounding.
_CONDITION, _ERROR, _NOISE = 3e4, 1e-9, 1e-8
_PROBES = 4


def easy_folds(
    design: Design,
    degrees: Sequence[int],
    alphas: Sequence[float],
    folds: Sequence[int],
    penalty: Penalty,
) -> dict[Subproblem, StagedSolution]:
    """With no pass but that of the design's Gram matrices."""
    if not folds or design.terms.D > _MOST_TERMS:
        return {}
    bases = [design.basis.over(design.terms.up_to(degree)) for degree in degrees]
    design.gram()  # Any pass that it needs must not start from the threads below.
    solve = functools.partial(_solve, design, dict(zip(degrees, bases, strict=True)), penalty)
    solved = design.runner.each(lambda each: solve(*each), list(itertools.product(alphas, folds)))
    return {problem: solution for some in solved for problem, solution in some.items()}


def _solve(
    design: Design, bases: dict[int, Basis], penalty: Penalty, alpha: float, fold: int
) -> dict[Subproblem, StagedSolution]:
    systems = design.gram()
    system, offset = systems.training(fold), systems.offset()
    assert isinstance(system, NormalEquations)
    P = penalty.matrix(alpha, design.basis, design.statistics.outside(fold)) if alpha else None
    H, right_side = system.penalized(P, offset)
    R, norms = cholesky_factor(H), np.sqrt(H.diagonal())
    if R is None:
        return {}
    sizes = np.array([basis.terms.D for basis in bases.values()])
    w, condition = _nested_solutions(R, norms, right_side, sizes)
    held_out, noise = systems.held_out(fold).squared_errors(w)
    # As under "The error of a solution" in docs/numerics.md, with a residual as large as y.
    with np.errstate(divide="ignore", invalid="ignore"):  # A constant y is left to the stages.
        length = np.linalg.norm(w * norms, axis=2) / np.sqrt(system.squares)
    errors = EPS * (condition[:, None] + 1) * (length + 2)
    easy = (condition <= _CONDITION) & ((errors <= _ERROR) & (noise <= _NOISE * held_out)).all(1)
    w += offset.T
    return {
        Subproblem(degree, alpha, fold): StagedSolution(
            basis,
            w[i, :, : sizes[i]],
            math.nan,
            Stop.CONVERGED,
            Progress("cholesky"),
            held_out_loss=held_out[i],
        )
        for i, (degree, basis) in enumerate(bases.items())
        if easy[i]
    }


def _nested_solutions(
    R: Array, norms: Array, right_side: Array, sizes: Array
) -> tuple[Array, Array]:
    """For each leading block of RᵀR: its (targets, D) solutions, and the condition of its Z.

    That is the Frobenius norm of the equilibrated R⁻¹. For a v of unrelated entries with mean
    square 1/2, as those of `generic_vector` have, ‖R⁻¹v‖² is half its square on average.
    """
    D, targets = right_side.shape
    probes = generic_vector(D * _PROBES).reshape(D, _PROBES)
    columns = np.hstack([substitute_transposed(R, right_side), probes])
    # Zeros below a column's block leave zeros there in its solution.
    leading = (np.arange(D)[:, None] < sizes)[:, :, None] * columns[:, None]
    solved = substitute(R, leading.reshape(D, -1)).reshape(leading.shape).transpose(1, 2, 0)
    condition = np.sqrt(2 / _PROBES * np.square(solved[:, targets:] * norms).sum(axis=(1, 2)))
    return np.ascontiguousarray(solved[:, :targets]), condition
