"""Newton's method, for any convex loss with derivatives. docs/numerics.md derives it."""

import math

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.rank import zeroing_of_dropped
from nltfast._algebra.systems import Factorization, Triangle
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._losses.links import LOG
from nltfast._solvers import quasi_newton
from nltfast._solvers.descent import VISIBLE, Descent, Move, Step, descend, line_search
from nltfast._solvers.doubts import REMEDY, few_digits
from nltfast._solvers.hessian import MOST_CONDITION, NewtonObjective, NewtonPoint, typical_curvature
from nltfast._solvers.least_squares import Accuracy, solve_one
from nltfast._solvers.objective import constant_start
from nltfast._solvers.smooth import SmoothSolver, weights_of
from nltfast._solvers.softmax import (
    HessianFreeObjective,
    SoftmaxObjective,
    class_roots,
    hessian_is_worthwhile,
)
from nltfast._solvers.solver import Progress, Solution, Stop
from nltfast._support.arrays import Array

# A decrement below this share of the objective is rounding.
_NOISE = 1e-29
# A larger error in the scores is reported. The default `tol` leaves about this much.
_SCORE_ERROR = 1e-8
# The lengths of a step that one pass tries by their slopes.
_LENGTHS = 2.0 ** np.arange(-12, 13)


class NewtonStep(Step[NewtonPoint]):
    def __init__(self, start: NewtonPoint, tol: float) -> None:
        self.tol, self.first_scale = max(tol, 1e-15), start.scale

    def propose(self, point: NewtonPoint) -> Move | Stop:
        if point.separates and point.objective.P is None:
            return Stop.SEPARABLE
        return Move(point.step, point.decrement, max(self.tol * point.scale, self._noise(point)))

    def _noise(self, point: NewtonPoint) -> float:
        """Where the minimum is 0, no decrement is a small share of it, but this is rounding."""
        if point.objective.loss.classifies:
            return -math.inf
        squared_scores = float(np.sum((point.w * point.factorization.cholesky.norms) ** 2))
        return _NOISE * max(squared_scores, self.first_scale)

    def verdict(self, point: NewtonPoint) -> Stop | None:
        # Rounding needs no proof, and a loose `tol` asks for none.
        if point.decrement <= self._noise(point) or point.decrement > VISIBLE * point.scale:
            return Stop.CONVERGED
        # A small decrement proves nothing while far, light or separated rows are still moving.
        if point.condition <= MOST_CONDITION and point.is_settled():
            return Stop.CONVERGED
        if point.is_unbounded():
            return Stop.VANISHING if point.objective.loss.link is LOG else Stop.UNBOUNDED
        hidden = point.condition > MOST_CONDITION or point.decrement <= _NOISE * point.scale
        return Stop.NO_PROGRESS if hidden else None

    def advance(self, point: NewtonPoint, move: Move) -> NewtonPoint | Stop:
        better = None
        if move.gain > point.rounding:
            better = quasi_newton.advance(point, self.tol) or line_search(point, move)
        return better or _longest_downhill(point) or Stop.NO_PROGRESS


def _longest_downhill(point: NewtonPoint) -> NewtonPoint | None:
    """Where values show no gain, slopes still do."""
    # A step that only the floor of the curvature bounds can be far too long.
    for lengths in (_LENGTHS, _LENGTHS / 2.0**25):
        lengths = lengths[lengths <= 1] if point.objective.bounds else lengths
        # The slope starts at twice the decrement. A little uphill lets the whole step through.
        allowed = np.where(lengths == 1, 0.2 * point.decrement, 0.0)
        downhill = lengths[point.along(lengths).slopes <= allowed]
        if len(downhill):
            return point.objective.at(point.w + downhill[-1] * point.step)
    return None


class Newton(SmoothSolver):
    uses_gram = True

    def minimize(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        # A ridge fit settles the basis and the rank.
        alpha = 2 * self.alpha / typical_curvature(design, loss)
        ridge = solve_one(design, alpha, self.penalty, Accuracy.START)
        objective = self._objective(design.in_basis(ridge.basis), loss, ridge)
        descent = self._best_descent(objective, ridge, lower)
        w, point, history = descent.w, descent.point, descent.history
        objective = point.objective
        factorization: Factorization | None = point.factorization
        basis, w = objective.design.basis, np.atleast_2d(w)
        if loss.joint:  # The terms' aliases are in the ridge fit's factor.
            factorization = ridge.factorization if basis is ridge.basis else None
        if factorization and math.isfinite(point.condition):
            w = w + zeroing_of_dropped(basis, factorization.cholesky, w.T).T
        if objective.bounds and point.ends is not None:
            factorization = objective.bounds.holding(basis, point.factorization, point.ends)
        return Solution(
            basis,
            w,
            history[-1],
            descent.stop,
            Progress(
                f"newton, {point.method}",
                len(history) - 1,
                tuple(each / design.marginals.weight for each in history),
            ),
            ridge.doubts or _score_doubts(objective.design, w, loss),
            kept=ridge.kept,
            factorization=factorization,
            training_loss=_training_loss(objective, w, history[-1]),
            class_roots=class_roots(point, factorization) if loss.joint else None,
            bounds=point.ends,
        )

    def _objective(self, design: Design, loss: Loss, ridge: Solution) -> NewtonObjective:
        def penalty_in(basis: Basis) -> Array | None:
            return self.penalty.matrix(self.alpha, basis, design.marginals)

        assert ridge.factorization is not None and ridge.kept is not None
        by_qr = isinstance(ridge.factorization.system, Triangle)
        kind = NewtonObjective
        if loss.joint and hessian_is_worthwhile(design, by_qr):
            kind = SoftmaxObjective
        elif loss.joint:
            kind = HessianFreeObjective
        bounds = self.bounds_on(design.terms, design.runner.reader.names, design.runner.targets)
        return kind(design, loss, penalty_in(design.basis), ridge.kept, penalty_in, by_qr, bounds)

    def _best_descent(
        self, objective: NewtonObjective, ridge: Solution, lower: Solution | None
    ) -> Descent[NewtonPoint]:
        """From a neighbour's minimum if that leads to one, and otherwise from our own start."""
        design, loss, warm = objective.design, objective.loss, None
        gram = ridge.factorization
        assert gram is not None

        def descent_from(w: Array) -> Descent[NewtonPoint]:
            if objective.bounds:
                w = objective.bounds.nearest(design.basis, gram.cholesky, w).w
            start = objective.at(w)
            return descend(NewtonStep(start, self.tol), start, self.max_iter).finished()

        if lower and lower.stop is Stop.CONVERGED:
            w = weights_of(lower, design, loss)
            w = quasi_newton.approach(objective, w, gram, self.tol, warm=True)
            warm = descent_from(w)
            if warm.stop is Stop.CONVERGED:
                return warm
        w = constant_start(design, loss, self.penalty)
        if loss.parabola and not design.runner.has_offsets:  # The ridge fit is the step from 0.
            w = loss.parabola[1] * ridge.w[0]
        w = quasi_newton.approach(objective, w, gram, self.tol, warm=False)
        descent = descent_from(w)
        # Where there is no minimum, a start from the degree below keeps the losses in order.
        if lower and not self.alpha and descent.history[-1] > lower.objective * (1 + 1e-9):
            warm = warm or descent_from(weights_of(lower, design, loss))
            if descent.stop is not Stop.CONVERGED or warm.stop is Stop.CONVERGED:
                descent = min(descent, warm, key=lambda each: each.history[-1])
        return descent


def _training_loss(objective: NewtonObjective, w: Array, value: float) -> Array | None:
    if objective.loss.is_quadratic:  # It may be far smaller than the value's rounding.
        return objective.design.totals(objective.loss, w)
    if objective.loss.is_likelihood and not objective.loss.classifies:
        return np.array([value - objective.penalty(w)])
    return None


def _score_doubts(design: Design, w: Array, loss: Loss) -> tuple[str, ...]:
    basis = design.basis
    if not isinstance(basis, DoubleDoubleBasis):
        return ()
    X = design.sample(4096)
    sizes = np.maximum(np.abs(basis.evaluate(X, w)), loss.unit)
    error = float(np.max([basis.precise_rounding(X, row) for row in w] / sizes))
    return () if error <= _SCORE_ERROR else (few_digits(design.terms.Q, error, REMEDY),)
