"""The fits outside all folds at once, by Newton steps from the fit on all rows.

See "Folds near the whole fit" in docs/numerics.md.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nltfast._algebra.basis import IndirectBasis
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.rank import Rounding
from nltfast._algebra.systems import Factorization, NormalEquations
from nltfast._design.derivatives import SumNewtonSystems
from nltfast._design.design import Design, gram_bytes
from nltfast._design.gram import SumProducts, transposed_product
from nltfast._design.scores import ScoringJob, scores_of
from nltfast._learn.sweep.held_out import Estimate, Holdout
from nltfast._losses import Loss
from nltfast._solvers.descent import Move, Objective, Point, Step, descend
from nltfast._solvers.objective import TotalLoss
from nltfast._solvers.solver import PenalizedSolver, Solution, Stop
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array, may_overflow
from nltfast._support.memory import memory_limit

# The error that is allowed in the mean held-out loss, as a share of its scale: none to speak of
# for few rows, where more steps cost little, and otherwise far less than its standard error.
_FEW_ROWS, _TIGHT, _LOOSE = 50_000, 1e-10, 1e-5
_CONDITION = 1e5
_MOST_STEPS, _MOST_FOLDS = 20, 20


def nearby_folds(
    design: Design, solver: PenalizedSolver, loss: Loss, whole: Solution, measured: Sequence[Loss]
) -> tuple[Array, dict[Loss, Estimate]] | None:
    """Each fold's weights, and any estimates that came on the way. None if it takes refits.

    The design has the folds, and the basis of the whole fit.
    """
    basis, folds, D = design.basis, design.folds, design.terms.D
    assert folds is not None
    if (
        not loss.is_likelihood
        or loss.is_quadratic
        or loss.joint
        or isinstance(basis, IndirectBasis)
    ):
        return None
    if folds.count > _MOST_FOLDS or gram_bytes(design.terms) * folds.count > memory_limit() // 2:
        return None
    objective = TotalLoss(design, loss)
    reduce = SumProducts(basis, np.zeros(1), folds)
    sums = objective.run(SumNewtonSystems, whole.w, reduce)
    systems = FoldSystems(basis, reduce.y_centre, sums.systems)

    def factor(fold: int) -> Factorization:
        marginals = design.statistics.outside[fold]
        P = solver.penalty.matrix(solver.alpha, basis, marginals)
        left_out = None if whole.kept is None else ~whole.kept
        rounding = Rounding.of(basis, marginals)
        return systems.training(fold).factorize(P, whole.w.T, rounding, left_out)

    factors = design.runner.each(factor, range(folds.count))
    for cholesky in (each.cholesky for each in factors):
        if cholesky.kept.sum() != whole.rank or not cholesky.inverse_norm(D) <= _CONDITION:
            return None
    steps = np.array([each.cholesky.backward(each.projections)[:, 0] for each in factors])
    few = design.marginals.rows < _FEW_ROWS
    allowed = (_TIGHT if few else _LOOSE) * objective.scale(float(sums.loss))
    if not few:
        fits = {fold: (basis, whole.w + step) for fold, step in enumerate(steps)}
        losses = list(dict.fromkeys([*measured, loss]))
        estimates = Holdout(design.runner, folds).estimates({0: fits}, losses)[0]
        quadratic = sums.loss + sum(_quadratic_gain(systems, *each) for each in enumerate(steps))
        if 3 * folds.count * abs(estimates[loss].totals.sum() - quadratic) <= allowed:
            return whole.w + steps, estimates
    chords = _Chords(design, loss, factors, allowed)
    descent = descend(chords, chords.at(whole.w + steps), _MOST_STEPS)
    return (descent.w + descent.last.direction, {}) if descent.last else None


def _quadratic_gain(systems: FoldSystems, fold: int, step: Array) -> float:
    """What a step would add to the losses of a fold's own rows, were they quadratic."""
    system = systems.held_out(fold)
    assert isinstance(system, NormalEquations)
    return float(step @ (system.gram() @ step - 2 * system.projections[:, 0]))


@dataclass(frozen=True, eq=False)
class SumGradientsOutside(ScoringJob[Array]):
    """For each fold, the gradient of the losses of all other rows, at its own row of w."""

    loss: Loss
    folds: Folds

    label = "gradients of the folds"

    @property
    def outputs(self) -> int:
        return 16 + len(self.w)

    @may_overflow
    def step(self, block: Block) -> Array:
        slopes, y = scores_of(self.basis, block, self.w), np.ascontiguousarray(block.y[:, 0])
        for row, held in zip(slopes, block.rows_by_fold(self.folds), strict=True):
            row[:] = self.loss.slope(y, row)
            row[held] = 0.0
        return transposed_product(self.basis, block, slopes)


class _Chords(Objective, Step[Point]):
    """The sum of all folds' objectives, and Newton's steps on it with the first Hessians."""

    def __init__(
        self, design: Design, loss: Loss, factors: list[Factorization], allowed: float
    ) -> None:
        self._design, self._loss, self._factors, self._allowed = design, loss, factors, allowed
        first_gain = sum(np.square(each.projections).sum() for each in factors)
        self._first_gain = self._last_gain = max(float(first_gain), 1e-300)

    def at(self, w: Array, origin: Point | None = None) -> Point:
        basis, folds = self._design.basis, self._design.folds
        assert folds is not None
        gradients = self._design.runner.run(SumGradientsOutside(basis, w, self._loss, folds))
        for gradient, own_w, factor in zip(gradients, w, self._factors, strict=True):
            if factor.P is not None:
                gradient += 2 * factor.P.T @ (factor.P @ own_w)
        if origin is None:
            return Point(self, w, 0.0, gradients)
        # Over so short a step, the mean of the gradients gives the change at a third of the cost.
        change = np.vdot(origin.gradient + gradients, w - origin.w) / 2
        return Point(self, w, origin.value + float(change), gradients)

    def propose(self, point: Point) -> Move | Stop:
        direction, gain = np.empty(point.w.shape), 0.0
        for fold, factor in enumerate(self._factors):
            projections = factor.cholesky.forward(-point.gradient[fold, :, None] / 2)
            direction[fold] = factor.cholesky.backward(projections)[:, 0]
            gain += float(np.square(projections).sum())
        # The held-out loss is off by twice the product of the lengths of the first step and of the
        # next, which would be shorter than this one as this is than the last.
        negligible = self._allowed / 2 * math.sqrt(self._last_gain / self._first_gain)
        is_slow = not gain <= max(negligible, self._last_gain / 4)
        self._last_gain = gain
        return Stop.NO_PROGRESS if is_slow else Move(direction, gain, negligible)
