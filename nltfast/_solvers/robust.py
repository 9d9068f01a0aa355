"""Huber's loss and the pinball loss, as a series of smooth fits that each start from the last.

See "Huber's threshold" and "Quantiles" in docs/numerics.md.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nltfast._design.design import Design
from nltfast._losses import Huber, Loss, Quantile, SmoothedQuantile, Squared
from nltfast._solvers.solver import Solution, Stop
from nltfast._support.arrays import EPS, Array

if TYPE_CHECKING:
    from nltfast._solvers.smooth import SmoothSolver

# 1.345 deviations keep 95% of the efficiency on normal noise, whose median size is 0.6745 of one.
THRESHOLD_PER_MEDIAN = 1.345 / 0.6744897501960817
# A threshold or a width shrinks by this factor from one fit to the next.
_SHRINK = 8.0
# The `tol` of a fit that only leads to another.
_ROUGH = 1e-6
_THRESHOLD_TOLERANCE = 1e-8
# The smoothing ends at this bound on the excess of the objective, as a share of it,
_GAP = 1e-5
# and at this share of the median residual, since a wild y can make any excess look small.
_NARROW = 1e-2


class _Series:
    def __init__(self, solver: "SmoothSolver", design: Design, lower: Solution | None) -> None:
        self.solver, self.design, self.iterations = solver, design, 0
        self.rough = replace(solver, tol=max(solver.tol, _ROUGH))
        self.last = lower or replace(solver, tol=1e-3).minimize(design, Squared(), None)
        y_size = design.median_residual(np.zeros(design.terms.D), digits=0)
        y_size = y_size or max(-design.statistics.y_low[0], design.statistics.y_high[0]) or 1.0
        # Smaller residuals are the rounding of the scores.
        self.floor = float(1e3 * EPS * y_size)

    def fit(self, loss: Loss, start: Solution | None = None, *, rough: bool = True) -> Solution:
        solver = self.rough if rough else self.solver
        self.last = solver.minimize(self.design, loss, start or self.last)
        self.iterations += self.last.iterations
        return self.last

    def median(self, near: float = 0.0, digits: int = 0) -> float:
        return self.design.in_basis(self.last.basis).median_residual(self.last.w[0], near, digits)

    def total(self, loss: Loss, solution: Solution) -> float:
        design = self.design.in_basis(solution.basis)
        return float(design.losses(loss, solution.w[None]).total[0, 0, 0])

    def result(self, solution: Solution, finished: bool = True) -> Solution:
        if not finished or solution.stop is Stop.MAX_ITER:
            return replace(solution, stop=Stop.MAX_ITER, iterations=self.solver.max_iter)
        return replace(solution, iterations=self.iterations)


def solve_huber(
    solver: "SmoothSolver", design: Design, loss: Huber, lower: Solution | None
) -> Solution:
    series = _Series(solver, design, lower)
    if loss.threshold is None:
        return _with_own_threshold(series)
    # With hardly a residual inside the threshold, Newton's method would have no curvature.
    threshold = series.median()
    while threshold > max(2 * loss.threshold, series.floor):
        series.fit(Huber(threshold))
        threshold = min(threshold / _SHRINK, series.median())
    return series.result(series.fit(loss, rough=False))


def _with_own_threshold(series: _Series) -> Solution:
    """The secant method, on the difference between a threshold and that of its fit's residuals."""
    low, high, before = 0.0, math.inf, None
    threshold = max(THRESHOLD_PER_MEDIAN * series.median(digits=3), series.floor)
    for _ in range(series.solver.max_iter):
        solution = replace(series.fit(Huber(threshold), rough=False), loss=Huber(threshold))
        median = series.median(threshold / THRESHOLD_PER_MEDIAN, digits=10)
        own = max(THRESHOLD_PER_MEDIAN * median, series.floor)
        miss = own - threshold
        low, high = (threshold, high) if miss > 0 else (low, threshold)
        if min(abs(miss), high - low) <= _THRESHOLD_TOLERANCE * threshold + series.floor / 10:
            return series.result(solution)
        guess = own
        if before and (slope := (miss - before[1]) / (threshold - before[0])) < 0:
            guess = max(threshold - miss / slope, own / _SHRINK, series.floor)
        before = threshold, miss
        threshold = next(each for each in (guess, own, (low + high) / 2) if low < each < high)
    return series.result(solution, finished=False)


@dataclass(frozen=True)
class _DualityGap(Loss):
    """Its sum at the smoothed minimum bounds how far the true objective is above its own."""

    width: float

    def value(self, y: Array, score: Array) -> Array:
        size = np.abs(y - score) / self.width
        smoothed = np.sqrt(size * size + 1)
        return self.width / 2 * size / (smoothed * (smoothed + size))


def solve_quantile(
    solver: "SmoothSolver", design: Design, loss: Quantile, lower: Solution | None
) -> Solution:
    series = _Series(solver, design, lower)
    width, start, wider = max(series.median(), series.floor), None, None
    while True:
        solution = series.fit(SmoothedQuantile(loss.quantile, width), start)
        median, gap = series.median(), series.total(_DualityGap(width), solution)
        exact = _with_objective(series, loss, solution)
        if width <= series.floor or (gap <= _GAP * exact.objective and width <= _NARROW * median):
            break
        # The weights come to move in step with the width, which foretells the next.
        narrower = max(min(width / _SHRINK, median), series.floor)
        start = wider and _extrapolated(*wider, width, solution, narrower)
        wider, width = (width, solution), narrower
    if wider:
        limit = _with_objective(series, loss, _extrapolated(*wider, width, solution, 0.0))
        exact = min(exact, limit, key=lambda each: each.objective)
    return series.result(replace(exact, method=f"{exact.method}, smoothed"))


def _extrapolated(
    first_width: float, first: Solution, width: float, second: Solution, next_width: float
) -> Solution:
    w = second.w[0]
    move = (w - second.basis.convert(first.w[0], first.basis)) * (w != 0)
    return replace(second, w=(w + move * (width - next_width) / (first_width - width))[None])


def _with_objective(series: _Series, loss: Quantile, solution: Solution) -> Solution:
    solver, total, penalty = series.solver, series.total(loss, solution), 0.0
    if solver.alpha or solver.l1:
        stated = solver.penalty.basis(series.design.terms, series.design.marginals)
        penalty = solver.penalty_of(stated.convert(solution.w[0], solution.basis), stated)
    return replace(solution, objective=total + penalty, training_loss=np.array([total]))
