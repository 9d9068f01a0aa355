"""Newton's method, for any convex loss with derivatives. docs/numerics.md derives it."""

import math
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.rank import zeroing_of_dropped
from nltfast._algebra.systems import Triangle
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._solvers.doubts import REMEDY, few_digits
from nltfast._solvers.least_squares import Accuracy, solve_one
from nltfast._solvers.objective import Objective, Point
from nltfast._solvers.solver import TOL, IterativeSolver, Solution, Stop
from nltfast._support.arrays import Array

# Above this condition, a Hessian no longer shows whether the optimum is reached.
_BLIND = 1e11
# A decrement below this share of the objective is rounding.
_NOISE = 1e-29
# A larger error in the scores is reported. The default `tol` leaves about this much.
_SCORE_ERROR = 1e-8


class _Descent(NamedTuple):
    w: Array
    point: Point
    """The last that was measured. It has the basis of w."""
    history: list[float]
    stop: Stop


class Newton(IterativeSolver):
    uses_gram = True

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        # A ridge fit settles the basis and the rank.
        alpha = self.alpha / loss.parabola[0] if loss.parabola else self.alpha
        start = solve_one(design, alpha, self.penalty, Accuracy.START)
        objective, w = self._objective(design, loss, start), np.zeros(design.terms.D)
        if loss.parabola:  # Then it is also the first step from 0.
            w = loss.parabola[1] * start.w[0]
        elif design.terms.has_constant and not loss.classifies:
            w[0] = loss.link(design.statistics.y_mean)[0]
        descent = self._descend(objective.at(w))
        # Where there is no minimum, a start from the degree below keeps the losses in order.
        if lower and not self.alpha and descent.history[-1] > lower.objective * (1 + 1e-9):
            again = self._descend(objective.at(start.basis.convert(lower.w[0], lower.basis)))
            descent = min(descent, again, key=lambda each: each.history[-1])
        w, point, history, stop = descent
        basis = point.objective.design.basis
        if math.isfinite(point.condition):
            w = w + zeroing_of_dropped(basis, point.factorization.cholesky, w[:, None])[:, 0]
        return Solution(
            basis,
            w[None],
            history[-1],
            stop,
            f"newton, {point.method}",
            len(history) - 1,
            tuple(history),
            start.doubts or _score_doubts(point.objective.design, w),
            kept=start.kept,
            factorization=point.factorization,
        )

    def _objective(self, design: Design, loss: Loss, start: Solution) -> Objective:
        def penalty_in(basis: Basis) -> Array | None:
            return self.penalty.matrix(self.alpha, basis, design.marginals)

        assert start.factorization is not None and start.kept is not None
        by_qr = isinstance(start.factorization.system, Triangle)
        P = penalty_in(start.basis)
        return Objective(design.in_basis(start.basis), loss, P, start.kept, penalty_in, by_qr)

    def _descend(self, point: Point) -> _Descent:
        history = [point.value]
        while True:
            stop = self._reason_to_stop(point, history[0])
            if stop is Stop.CONVERGED:
                return _last_step(point, history)
            if stop is None and len(history) > self.max_iter:
                stop = Stop.MAX_ITER
            if stop is not None:
                return _Descent(point.w, point, history, stop)
            visible = point.decrement > TOL * abs(point.value)
            better = point.line_search_by_values() if visible else None
            if (better := better or point.line_search_by_slopes()) is None:
                return _Descent(point.w, point, history, Stop.NO_PROGRESS)
            point = better
            history.append(point.value)

    def _reason_to_stop(self, point: Point, first_value: float) -> Stop | None:
        if point.separates and not self.alpha:
            return Stop.SEPARABLE
        if point.objective.loss.distribution != "bernoulli":
            # Where the minimum is 0, no decrement is a small share of it.
            squared_scores = np.sum((point.w * point.factorization.cholesky.norms) ** 2)
            if point.decrement <= _NOISE * max(squared_scores, abs(first_value)):
                return Stop.CONVERGED
        if not point.decrement <= max(self.tol, 1e-15) * abs(point.value):
            return None
        if point.decrement > TOL * abs(point.value):  # A looser `tol` asks for no proof.
            return Stop.CONVERGED
        # A small decrement proves nothing while far, light or separated rows are still moving.
        if point.condition <= _BLIND and point.is_settled():
            return Stop.CONVERGED
        if point.is_unbounded():
            return Stop.UNBOUNDED
        hidden = point.condition > _BLIND or point.decrement <= _NOISE * abs(point.value)
        return Stop.NO_PROGRESS if hidden else None


def _score_doubts(design: Design, w: Array) -> tuple[str, ...]:
    if not isinstance(design.basis, DoubleDoubleBasis):
        return ()
    X = design.sample(4096)
    sizes = np.maximum(np.abs(design.basis.evaluate(X, w[None])[0]), 1.0)
    error = float((design.basis.precise_rounding(X, w) / sizes).max())
    return () if error <= _SCORE_ERROR else (few_digits(design.terms.Q, error, REMEDY),)


def _last_step(point: Point, history: list[float]) -> _Descent:
    w, value = point.w + point.step, point.value - point.decrement
    # A shorter step gains its decrement to the last digit.
    if point.decrement > TOL * abs(point.value):
        value = float(point.objective.values(w[None])[0])
    if value > point.value:
        w, value = point.w, point.value
    return _Descent(w, point, [*history, value], Stop.CONVERGED)
