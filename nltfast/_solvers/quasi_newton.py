"""Cheap steps that spare Newton's method most of its Hessians.

A fit still ends on an exact Newton step. See "Fewer passes" in docs/numerics.md.
"""

import math
from dataclasses import replace

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._design.derivatives import SampleByLeverage, SumSlopes
from nltfast._passes.runner import Execution, running
from nltfast._solvers.class_systems import to_unknowns
from nltfast._solvers.descent import Move, Point, descend, shortened
from nltfast._solvers.hessian import NewtonObjective, NewtonPoint
from nltfast._solvers.lbfgs import LBFGS
from nltfast._solvers.objective import Operator, TotalLoss
from nltfast._solvers.solver import Stop
from nltfast._support.arrays import Array, may_overflow

# Below this many multiply-adds for a Hessian, Newton's own steps are best.
_LEAST_WORK = 1e8
# Progress is the number of leading zeros in the decrement, as a share of the objective.
# The steps aim a margin beyond `tol`, so that the next Hessian is the last.
_MOST_DIGITS, _MARGIN, _SAMPLE_TOL = 12.0, 1.5, 3e-4
# From this progress on, the last step is taken unchecked.
_SMALL_STEP = 3.0
_MOST_STEPS, _MOST_SAMPLE_HESSIANS = 30, 6
# Far from the minimum a Hessian is of less use, and is charged at least this many gradients.
_ROUGH_PRICE = 4
# A sample has this share of the rows, within these limits for each unknown, and these cells.
_SHARE = 1 / 16
_FEWEST_EACH = 50
_MOST_EACH = 2000
_MOST_CELLS = 1 << 20
_PROBES = 2
# A sample has misled if all rows would gain this share of the objective by one more step.
_MISLED = 0.1


class _BySlopes(TotalLoss):
    """Each value is estimated from the one before, by the trapezoid rule on the two gradients."""

    @may_overflow
    def at(self, w: Array, origin: Point | None = None) -> Point:
        if origin is None:
            return super().at(w)
        gradient = self.run(SumSlopes, w) + 2 * self.pull(w)
        rise = float(np.vdot(origin.gradient + gradient, w - origin.w)) / 2
        return Point(self, w, origin.value + rise, gradient)

    def values(self, many: Array, origin: Point) -> Array:
        exact = super().values(np.concatenate([origin.w[None], many]), origin)
        return origin.value + exact[1:] - exact[0]


class _WhileCheaper(LBFGS):
    """Goes on while gradients would reach the goal for less than they would after a new Hessian."""

    def __init__(self, start: Point, inverse: Operator, tol: float, price: float, rescale: bool):
        super().__init__(inverse, 0.0, rescale)
        self.start, self.price, self.progress = start, price, list[float]()
        self.goal = min(_MOST_DIGITS, _MARGIN - math.log10(tol or 1e-300))

    def propose(self, point: Point) -> Move | Stop:
        move = super().propose(point)
        if isinstance(move, Stop) or not (move.gain > 0 and self.start.scale > 0):
            return Stop.NO_PROGRESS
        digits = math.log10(self.start.scale) - math.log10(move.gain)
        self.progress.append(digits)
        recent = self.progress[-4:]
        rate = (max(recent[1:], default=digits) - recent[0]) / max(len(recent) - 1, 1)
        # A Newton step about doubles the digits, and each step with its Hessian adds half as many.
        after_hessian = self.price + max(2 * self.goal / max(digits, 1.0) - 4, 0.0)
        # The first steps show little of the rate, and later ones tend to raise it.
        is_known = len(self.progress) >= min(int(self.price), 5)
        slow = is_known and 1.5 * rate * after_hessian < self.goal - digits
        if not slow and digits + rate < self.goal:
            return move
        return move._replace(negligible=math.inf) if digits > _SMALL_STEP else Stop.NO_PROGRESS

    def advance(self, point: Point, move: Move) -> Point | Stop:
        """A step that overshoots corrects the next one for less than a line search would."""
        trial = point.objective.at(point.w + move.direction, point)
        if trial.value < self.start.value:
            return trial
        return shortened(point, move) or Stop.NO_PROGRESS


def approach(objective: NewtonObjective, w: Array, tol: float, warm: bool) -> Array:
    """Towards the minimum from any w, with a sample's Hessian, or else with ZᵀZ for one."""
    if not _is_worthwhile(objective):
        return w
    near = None if warm else _minimum_of_sample(objective, w)
    if near:
        start = _by_slopes(objective).at(near.w + near.step, near)
        inverse = near.inverse()
        step = inverse(start.gradient)
        if np.vdot(start.gradient, step) / 2 < _MISLED * near.scale:
            w = _steps(objective, start, inverse, tol)
            return start.w - step if w is start.w else w
    return _steps(objective, _by_slopes(objective).at(w), None, tol, _ROUGH_PRICE)


def advance(point: NewtonPoint, tol: float) -> NewtonPoint | None:
    """By Newton's step, and those that its Hessian is still good for. None unless that gains."""
    objective = point.objective
    if not (point.has_sound_hessian and _is_worthwhile(objective)):
        return None
    w = _steps(objective, point, point.inverse(), tol)
    far = point if w is point.w else objective.at(w, point)
    return far if far.value < point.value else None


def _is_worthwhile(objective: NewtonObjective) -> bool:
    design = objective.design
    if objective.longest_step < math.inf or isinstance(design.basis, DoubleDoubleBasis):
        return False
    return design.marginals.rows * objective.step_cost >= _LEAST_WORK


def _minimum_of_sample(objective: NewtonObjective, w: Array) -> NewtonPoint | None:
    """As nearly as its few rows make worthwhile. None if no sample will do."""
    design, unknowns = objective.design, len(to_unknowns(w))
    D, weight, width = design.terms.D, design.marginals.weight, design.terms.d + len(w) + 1
    size = min(int(_SHARE * design.marginals.rows), _MOST_EACH * unknowns, _MOST_CELLS // width)
    if not objective.sums_hessian or size < _FEWEST_EACH * unknowns:
        return None
    directions = np.random.default_rng(0).normal(size=(_PROBES, D)) * math.sqrt(weight / D)
    probes = directions @ objective.gram.cholesky.orthonormal(D).T
    rows = design.runner.run(SampleByLeverage(size / weight, design.basis, probes))
    if len(rows.X) < D:
        return None
    with running(rows.reader(), Execution(threads=1, progress=False)) as runner:
        sample = replace(objective, design=replace(design, runner=runner))
        w = _steps(sample, _by_slopes(sample).at(w), None, _SAMPLE_TOL, _ROUGH_PRICE)
        for _ in range(_MOST_SAMPLE_HESSIANS):
            point = sample.measure(w)
            if not point.has_sound_hessian or point.separates:
                return None
            if point.decrement <= _SAMPLE_TOL * point.scale:
                return point
            w = _steps(sample, point, point.inverse(), _SAMPLE_TOL, _ROUGH_PRICE)
    return None


def _by_slopes(objective: NewtonObjective) -> TotalLoss:
    return _BySlopes(objective.design, objective.loss, objective.pull)


def _steps(
    objective: NewtonObjective, start: Point, inverse: Operator | None, tol: float, price: float = 0
) -> Array:
    """Without an inverse Hessian, ZᵀZ stands in. `price` is the least that a Hessian is charged."""
    price = max(price, objective.step_cost / objective.gradient_cost)
    step = _WhileCheaper(start, inverse or objective.gram_inverse(), tol, price, not inverse)
    start = Point(_by_slopes(objective), start.w, start.value, start.gradient)
    descent = descend(step, start, _MOST_STEPS)
    return descent.w + descent.last.direction if descent.last else descent.w
