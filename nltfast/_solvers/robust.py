"""Huber's loss and the pinball loss, as a series of smooth fits that each start from the last.

See "Huber's threshold" and "Quantiles" in docs/numerics.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nltfast._design.design import Design
from nltfast._losses import Loss, Smoothing, Squared
from nltfast._losses.base import MEDIAN_SIZE
from nltfast._solvers.solver import IterativeSolver, Solution, Stop
from nltfast._support.arrays import EPS, Array

# A threshold or a width shrinks by this factor from one fit to the next.
_SHRINK = 8.0
# The `tol` of a fit that only leads to another.
ROUGH = 1e-6
_THRESHOLD_TOLERANCE = 1e-8
# A threshold below this share of a typical y is as good as 0.
_COLLAPSED = 1e-8
# The smoothing ends at this bound on the excess of the objective, as a share of it,
_GAP = 1e-5
# and at this share of the median residual, since a wild y can make any excess look small.
_NARROW = 1e-2

Minimize = Callable[[float, Loss, Solution | None], Solution]
"""To a `tol`, of a smooth loss, from a start."""


class Series:
    """Fits of losses that differ only in their `unit`: the threshold, or the width."""

    def __init__(
        self, solver: IterativeSolver, minimize: Minimize, design: Design, lower: Solution | None
    ) -> None:
        self.solver, self.minimize, self.design, self.iterations = solver, minimize, design, 0
        self.last = lower or minimize(1e-3, Squared(), None)
        self.recent: list[tuple[float, Solution]] = []
        y_size = design.median_residual(np.zeros(design.terms.D), digits=0)
        self.y_size = y_size or max(-design.statistics.y_low[0], design.statistics.y_high[0]) or 1.0
        # Smaller residuals are the rounding of the scores.
        self.floor = float(1e3 * EPS * self.y_size)

    def fit(self, loss: Loss, *, rough: bool = True) -> Solution:
        tol = max(self.solver.tol, ROUGH) if rough else self.solver.tol
        self.last = self.minimize(tol, loss, self.extrapolated(loss.unit))
        self.recent = [*self.recent[-1:], (loss.unit, self.last)]
        self.iterations += self.last.progress.iterations
        return self.last

    def extrapolated(self, unit: float) -> Solution:
        """While the same rows lie within the unit, the weights move in step with it."""
        if len(self.recent) < 2:
            return self.last
        (first_unit, first), (last_unit, last) = self.recent
        if not abs(unit - last_unit) < 2 * abs(last_unit - first_unit):
            return last
        move = (last.w - last.basis.convert(first.w[0], first.basis)) * (last.w != 0)
        return replace(last, w=last.w + move * (unit - last_unit) / (last_unit - first_unit))

    def median(self, near: float = 0.0, digits: int = 0) -> float:
        return self.design.in_basis(self.last.basis).median_residual(self.last.w[0], near, digits)

    def total(self, loss: Loss, solution: Solution) -> float:
        return float(self.design.in_basis(solution.basis).totals(loss, solution.w)[0])

    def result(self, solution: Solution, finished: bool = True) -> Solution:
        if not finished or solution.stop is Stop.MAX_ITER:
            return replace(solution, stop=Stop.MAX_ITER).with_progress(
                iterations=self.solver.max_iter
            )
        return solution.with_progress(iterations=self.iterations)


def solve(series: Series, loss: Loss) -> Solution:
    smoothing = loss.smoothing
    assert smoothing is not None
    if smoothing.width is None:
        return _with_own_threshold(series, smoothing)
    if smoothing.width == 0:
        return _towards_kink(series, loss, smoothing)
    # With hardly a residual inside the threshold, Newton's method would have no curvature.
    threshold = series.median()
    while threshold > max(2 * smoothing.width, series.floor):
        series.fit(smoothing.at(threshold))
        threshold = min(threshold / _SHRINK, series.median())
    return series.result(series.fit(loss, rough=False))


def _with_own_threshold(series: Series, smoothing: Smoothing) -> Solution:
    """The secant method, on the difference between a threshold and that of its fit's residuals."""
    low, high, before, solution = 0.0, math.inf, None, None
    per_median = smoothing.per_deviation / MEDIAN_SIZE
    threshold = max(per_median * series.median(digits=3), series.floor)
    for _ in range(series.solver.max_iter):
        loss = smoothing.at(threshold)
        fit = replace(series.fit(loss, rough=False), loss=loss)
        if fit.stop is not Stop.CONVERGED:
            # Where most rows can be met exactly, the threshold falls until rounding stops it.
            if solution is None or threshold > _COLLAPSED * series.y_size:
                solution = fit
            return series.result(solution)
        solution = fit
        median = series.median(threshold / per_median, digits=10)
        own = max(per_median * median, series.floor)
        miss = own - threshold
        low, high = (threshold, high) if miss > 0 else (low, threshold)
        if min(abs(miss), high - low) <= _THRESHOLD_TOLERANCE * threshold + series.floor / 10:
            return series.result(solution)
        slope = (miss - before[1]) / (threshold - before[0]) if before else 0.0
        guess = threshold - miss / slope if slope < 0 else own
        guess, before = max(guess, threshold / _SHRINK**2, series.floor), (threshold, miss)
        # Halving comes before `own`, which may creep. It needs a finite bracket.
        threshold = next(each for each in (guess, (low + high) / 2, own) if low < each < high)
    assert solution is not None
    return series.result(solution, finished=False)


@dataclass(frozen=True)
class _DualityGap(Loss):
    """Its sum at the smoothed minimum bounds how far the true objective is above its own."""

    loss: Loss

    def value(self, y: Array, score: Array) -> Array:
        return self.loss.duality_gap(y, score)


def _towards_kink(series: Series, loss: Loss, smoothing: Smoothing) -> Solution:
    width = max(series.median(), series.floor)
    while True:
        smoothed = smoothing.at(width)
        solution = series.fit(smoothed)
        median, gap = series.median(), series.total(_DualityGap(smoothed), solution)
        exact = _with_objective(series, loss, solution)
        if width <= series.floor or (gap <= _GAP * exact.objective and width <= _NARROW * median):
            break
        width = max(min(width / _SHRINK, median), series.floor)
    limit = _with_objective(series, loss, series.extrapolated(0.0))
    # The limit may lie beyond a bound.
    best = exact if series.solver.bounds else min(exact, limit, key=lambda each: each.objective)
    return series.result(best.with_progress(solver=f"{best.progress.solver}, smoothed"))


def _with_objective(series: Series, loss: Loss, solution: Solution) -> Solution:
    solver, total, penalty = series.solver, series.total(loss, solution), 0.0
    if solver.is_penalized:
        stated = solver.penalty.basis(series.design.terms, series.design.marginals)
        penalty = solver.penalty_of(stated.convert(solution.w[0], solution.basis), stated)
    return replace(solution, objective=total + penalty, training_loss=np.array([total]))
