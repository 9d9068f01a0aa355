"""Newton's method, for any convex loss with derivatives. docs/numerics.md derives it."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.rank import raw_zero_correction
from nltfast._algebra.systems import Factorization, Triangle
from nltfast._algebra.terms import Terms
from nltfast._design.design import Design, require_gram_memory
from nltfast._losses import Loss
from nltfast._solvers.least_squares import CHOLESKY_LIMIT, Accuracy, solve_one
from nltfast._solvers.solver import RidgeSolver, Solution, Stop
from nltfast._sources.reader import Reader
from nltfast._support.arrays import Array
from nltfast._support.errors import non_negative, whole_number
from nltfast._support.options import option

TOL, MAX_ITER = 1e-10, 100


class _Point(NamedTuple):
    w: Array
    objective: float
    step: Array
    decrement: float
    """What the step would gain if the objective were quadratic."""
    separates: bool
    factorization: Factorization
    method: str


class _Objective(NamedTuple):
    design: Design
    loss: Loss
    kept: Array
    ridge: Factorization
    """That of the least-squares start, with our own penalty."""

    def values(self, w: Array) -> Array:
        """For each row of w, in one pass."""
        losses = self.design.losses(self.loss, w[:, None]).total.reshape(-1)
        return np.nan_to_num(losses + self.ridge.penalty(w), nan=np.inf)

    def at(self, w: Array, before: Factorization, ceiling: float = math.inf) -> _Point:
        """Once the Gram matrix has failed at a point below the ceiling, we keep to the QR."""
        for by_qr in (True,) if isinstance(before.system, Triangle) else (False, True):
            systems, sums = self.design.newton_system(self.loss, w, by_qr)
            objective = float(sums.loss + self.ridge.penalty(w))
            factorization = systems.training().factorize(
                self.ridge.P, w[:, None], self.ridge.rounding, ~self.kept
            )
            cholesky, projections = factorization.cholesky, factorization.projections
            full_rank = cholesky.kept.sum() == self.kept.sum()
            sound = full_rank and cholesky.inverse_norm(len(w)) <= CHOLESKY_LIMIT
            if sound or not objective <= ceiling:
                break
        step, decrement = cholesky.backward(projections)[:, 0], float(np.sum(projections**2))
        separates = self.loss.distribution == "bernoulli" and not sums.unseparated
        return _Point(w, objective, step, decrement, separates, factorization, systems.method)

    def line_search(self, point: _Point) -> _Point | None:
        """The full step if it gains, or else the best of ever shorter ones."""
        trial = self.at(point.w + point.step, point.factorization, point.objective)
        if trial.objective <= point.objective * (1 + 1e-14) - 1e-4 * point.decrement:
            return trial
        for halvings in np.arange(1, 49).reshape(-1, 8):
            objectives = self.values(w := point.w + np.outer(0.5**halvings, point.step))
            if objectives.min() < point.objective:
                return self.at(w[objectives.argmin()], point.factorization)
        return None


class _Descent(NamedTuple):
    w: Array
    last_point: _Point
    history: list[float]
    stop: Stop


@dataclass(frozen=True, eq=False)
class Newton(RidgeSolver):
    tol: float = option(TOL, non_negative)
    max_iter: int = option(MAX_ITER, whole_number, 1)

    uses_gram = True

    def require_suitable(self, reader: Reader, terms: Terms) -> None:
        require_gram_memory(terms)

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        # A ridge fit settles the basis and the rank. For a parabola, it is the first step too.
        a, b = loss.parabola or (1.0, 0.0)
        start = solve_one(design, self.alpha / a, self.penalty, Accuracy.START)
        basis, ridge, w = start.basis, start.factorization, b * start.w[0]
        assert ridge is not None and start.kept is not None
        if not loss.parabola and not loss.classifies and basis.terms.has_constant:
            w[0] = loss.link(design.statistics.y_mean)[0]
        ridge = ridge._replace(P=None if ridge.P is None else math.sqrt(a) * ridge.P)
        objective = _Objective(design.in_basis(basis), loss, start.kept, ridge)
        descent = self._descend(objective, w)
        # Where there is no minimum, a start from the degree below keeps the losses in order.
        if lower and not self.alpha and descent.history[-1] > lower.objective * (1 + 1e-9):
            again = self._descend(objective, basis.convert(lower.w[0], lower.basis))
            descent = min(descent, again, key=lambda each: each.history[-1])
        w, point, history, stop = descent
        return Solution(
            basis,
            w + raw_zero_correction(basis, ridge.cholesky, w[:, None]).T,
            history[-1],
            stop,
            f"newton, {point.method}",
            len(history) - 1,
            tuple(history),
            start.doubts,
            kept=start.kept,
            factorization=point.factorization,
        )

    def _descend(self, objective: _Objective, w: Array) -> _Descent:
        point = objective.at(w, objective.ridge)
        history, decrements = [point.objective], [point.decrement]
        while True:
            if point.separates and not self.alpha:
                return _Descent(point.w, point, history, Stop.SEPARABLE)
            if point.decrement <= max(self.tol, 1e-15) * abs(point.objective):
                break
            if len(history) > self.max_iter:
                return _Descent(point.w, point, history, Stop.MAX_ITER)
            if (better := objective.line_search(point)) is None:
                return _Descent(point.w, point, history, Stop.NO_PROGRESS)
            point = better
            history.append(point.objective)
            decrements.append(point.decrement)
        w = point.w + point.step
        # So short a step gains its decrement to the last digit.
        near = point.decrement <= TOL * abs(point.objective)
        last = point.objective - point.decrement if near else float(objective.values(w[None])[0])
        if last > point.objective:
            w, last = point.w, point.objective
        unbounded = near and not self.alpha and _shrink_steadily(decrements)
        return _Descent(w, point, [*history, last], Stop.UNBOUNDED if unbounded else Stop.CONVERGED)


def _shrink_steadily(decrements: list[float]) -> bool:
    """Near an optimum they square; while weights run off to infinity they fall by a factor e."""
    last = decrements[-4:]
    return len(last) == 4 and all(0.15 * a < b for a, b in itertools.pairwise(last))
