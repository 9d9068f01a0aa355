"""Newton's method, for any convex loss with derivatives. docs/numerics.md derives it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.rank import zeroing_of_dropped
from nltfast._algebra.systems import Factorization, Triangle
from nltfast._design.design import Design
from nltfast._losses import Loss, Pearson
from nltfast._solvers import quasi_newton
from nltfast._solvers.doubts import REMEDY, few_digits
from nltfast._solvers.least_squares import Accuracy, solve_one
from nltfast._solvers.objective import Objective, Point, typical_curvature
from nltfast._solvers.smooth import SmoothSolver, weights_of
from nltfast._solvers.softmax import (
    HessianFreeObjective,
    SoftmaxObjective,
    class_roots,
    hessian_is_worthwhile,
)
from nltfast._solvers.solver import TOL, Solution, Stop
from nltfast._support.arrays import Array

# Above this condition, a Hessian no longer shows whether the optimum is reached.
_MOST_CONDITION = 1e11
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


class Newton(SmoothSolver):
    uses_gram = True

    def minimize(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        # A ridge fit settles the basis and the rank.
        alpha = 2 * self.alpha / typical_curvature(design, loss)
        ridge = solve_one(design, alpha, self.penalty, Accuracy.START)
        objective = self._objective(design.in_basis(ridge.basis), loss, ridge)
        w, point, history, stop = self._best_descent(objective, ridge, lower)
        objective, pearson = point.objective, None
        factorization: Factorization | None = point.factorization
        basis, w = objective.design.basis, np.atleast_2d(w)
        if loss.joint:  # The terms' aliases are in the ridge fit's factor.
            factorization = ridge.factorization if basis is ridge.basis else None
        if factorization and math.isfinite(point.condition):
            w = w + zeroing_of_dropped(basis, factorization.cholesky, w.T).T
        if loss.is_likelihood and not (loss.knows_dispersion or loss.is_quadratic):
            spread = replace(objective, loss=Pearson(loss)).measure(w[0])
            factorization = spread.factorization
            pearson = np.array([spread.value - objective.penalty(w)])
        return Solution(
            basis,
            w,
            history[-1],
            stop,
            f"newton, {point.method}",
            len(history) - 1,
            tuple(history),
            ridge.doubts or _score_doubts(objective.design, w, loss),
            kept=ridge.kept,
            factorization=factorization,
            training_loss=_training_loss(objective, w, history[-1]),
            pearson=pearson,
            class_roots=class_roots(point, factorization) if loss.joint else None,
        )

    def _objective(self, design: Design, loss: Loss, ridge: Solution) -> Objective:
        def penalty_in(basis: Basis) -> Array | None:
            return self.penalty.matrix(self.alpha, basis, design.marginals)

        assert ridge.factorization is not None and ridge.kept is not None
        by_qr = isinstance(ridge.factorization.system, Triangle)
        kind = Objective
        if loss.joint:
            kind = (
                SoftmaxObjective if hessian_is_worthwhile(design, by_qr) else HessianFreeObjective
            )
        return kind(design, loss, penalty_in(design.basis), ridge.kept, penalty_in, by_qr)

    def _best_descent(
        self, objective: Objective, ridge: Solution, lower: Solution | None
    ) -> _Descent:
        """From a neighbour's minimum if that leads to one, and otherwise from our own start."""
        design, loss, warm = objective.design, objective.loss, None
        if lower and lower.stop is Stop.CONVERGED:
            w = self._approach(objective, weights_of(lower, design, loss), ridge, warm=True)
            warm = self._descend(objective.at(w))
            if warm.stop is Stop.CONVERGED:
                return warm
        # Near a parabola, the ridge fit is the first step from 0.
        w = (
            loss.parabola[1] * ridge.w[0]
            if loss.parabola
            else design.constant_start(loss, self.penalty)
        )
        descent = self._descend(objective.at(self._approach(objective, w, ridge, warm=False)))
        # Where there is no minimum, a start from the degree below keeps the losses in order.
        if lower and not self.alpha and descent.history[-1] > lower.objective * (1 + 1e-9):
            warm = warm or self._descend(objective.at(weights_of(lower, design, loss)))
            if descent.stop is not Stop.CONVERGED or warm.stop is Stop.CONVERGED:
                descent = min(descent, warm, key=lambda each: each.history[-1])
        return descent

    def _approach(self, objective: Objective, w: Array, ridge: Solution, warm: bool) -> Array:
        if (gram := ridge.factorization) is None or not quasi_newton.is_worthwhile(objective):
            return w
        digits = quasi_newton.digits_for(self.tol)
        sampled = None if warm else quasi_newton.from_sample(objective, w, gram, digits)
        return quasi_newton.from_gram(objective, w, gram, digits) if sampled is None else sampled

    def _step(self, point: Point) -> Point | None:
        if point.decrement > TOL * point.magnitude:  # Then values can show the gain.
            if point.has_sound_hessian and quasi_newton.is_worthwhile(point.objective):
                w = quasi_newton.from_hessian(point, quasi_newton.digits_for(self.tol))
                if (
                    w is not point.w
                    and (far := point.objective.at(w, point.value)).value < point.value
                ):
                    return far
            if better := point.line_search_by_values():
                return better
        return point.line_search_by_slopes()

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
            if (better := self._step(point)) is None:
                return _Descent(point.w, point, history, Stop.NO_PROGRESS)
            point = better
            history.append(point.value)

    def _reason_to_stop(self, point: Point, first_value: float) -> Stop | None:
        loss, scale = point.objective.loss, point.scale
        if not math.isfinite(point.value):
            return Stop.NO_PROGRESS
        if point.separates and not self.alpha:
            return Stop.SEPARABLE
        if not loss.classifies:
            # Where the minimum is 0, no decrement is a small share of it.
            squared_scores = np.sum((point.w * point.factorization.cholesky.norms) ** 2)
            first_scale = point.objective.design.scale(loss, first_value)
            if point.decrement <= _NOISE * max(squared_scores, first_scale):
                return Stop.CONVERGED
        if not point.decrement <= max(self.tol, 1e-15) * scale:
            return None
        if point.decrement > TOL * scale:  # A looser `tol` asks for no proof.
            return Stop.CONVERGED
        # A small decrement proves nothing while far, light or separated rows are still moving.
        if point.condition <= _MOST_CONDITION and point.is_settled():
            return Stop.CONVERGED
        if point.is_unbounded():
            return Stop.UNBOUNDED if loss.classifies else Stop.VANISHING
        hidden = point.condition > _MOST_CONDITION or point.decrement <= _NOISE * scale
        return Stop.NO_PROGRESS if hidden else None


def _training_loss(objective: Objective, w: Array, value: float) -> Array | None:
    if objective.loss.is_quadratic:  # It may be far smaller than the value's rounding.
        return objective.design.totals(objective.loss, w)
    if objective.loss.is_likelihood and not objective.loss.classifies:
        return np.array([value - objective.penalty(w)])
    return None


def _score_doubts(design: Design, w: Array, loss: Loss) -> tuple[str, ...]:
    if not isinstance(basis := design.basis, DoubleDoubleBasis):
        return ()
    X = design.sample(4096)
    sizes = np.maximum(np.abs(basis.evaluate(X, w)), loss.unit)
    error = float(np.max([basis.precise_rounding(X, row) for row in w] / sizes))
    return () if error <= _SCORE_ERROR else (few_digits(design.terms.Q, error, REMEDY),)


def _last_step(point: Point, history: list[float]) -> _Descent:
    w, value = point.w + point.step, point.value - point.decrement
    # A shorter step gains its decrement to the last digit.
    if point.decrement > TOL * point.scale:
        value = float(point.objective.values(w[None])[0])
    if not value <= point.value:
        w, value = point.w, point.value
    return _Descent(w, point, [*history, value], Stop.CONVERGED)
