"""Cheap steps that spare Newton's method most of its Hessians.

A fit still ends on an exact Newton step. See "Fewer passes" in docs/numerics.md.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.systems import Factorization
from nltfast._design.design import Design
from nltfast._design.leverage_sample import SampleByLeverage
from nltfast._passes.runner import Execution, running
from nltfast._solvers.descent import Move, Objective, Point, Step, descend
from nltfast._solvers.hessian import NewtonObjective, NewtonPoint
from nltfast._solvers.lbfgs import LBFGS
from nltfast._solvers.objective import Operator, TotalLoss
from nltfast._solvers.solver import Stop
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array, may_overflow

# Below this many multiply-adds for a Hessian, or this many gradients, Newton's own steps are best.
_LEAST_WORK, _LEAST_PRICE = 1e8, 1.5
# Progress is the number of leading zeros in the decrement, as a share of the objective.
# The steps aim a margin beyond `tol`, so that the next Hessian is the last.
_MOST_DIGITS, _MARGIN, _SAMPLE_DIGITS = 12.0, 2.0, 3.5
# From this progress on, the last step is taken unchecked.
_SMALL_STEP = 3.0
_MOST_STEPS, _MOST_SAMPLE_HESSIANS = 30, 6
# A sample has this share of the rows, within these limits for each unknown, and these cells.
_SHARE, _FEWEST_EACH, _MOST_EACH, _MOST_CELLS = 1 / 16, 50, 2000, 1 << 20
_PROBES = 2
# A sample has misled if all rows would gain this share of the objective by one more step.
_MISLED = 0.1


@dataclass(frozen=True, eq=False)
class _BySlopes(Objective):
    """Each value is estimated from the one before, by the trapezoid rule on the two gradients."""

    exact: TotalLoss

    @may_overflow
    def at(self, w: Array, origin: Point | None = None) -> Point:
        assert origin is not None
        gradient = self.exact.gradient(w)
        rise = float(np.vdot(origin.gradient + gradient, w - origin.w)) / 2
        return Point(self, w, origin.value + rise, gradient)

    def values(self, many: Array, origin: Point) -> Array:
        exact = self.exact.values(np.concatenate([origin.w[None], many]), origin)
        return origin.value + exact[1:] - exact[0]


class _WhileCheaper(LBFGS):
    """Goes on while a gradient gains more for its cost than a new Hessian would."""

    def __init__(
        self, start: Point, inverse: Operator, goal: float, price: float, rescale: bool
    ) -> None:
        super().__init__(inverse, 0.0, rescale)
        self.scale, self.goal, self.price = start.scale, goal, price
        self.progress: list[float] = []

    def propose(self, point: Point) -> Move | Stop:
        move = super().propose(point)
        if isinstance(move, Stop) or not (move.gain > 0 and self.scale > 0):
            return Stop.NO_PROGRESS
        digits = math.log10(self.scale) - math.log10(move.gain)
        self.progress.append(digits)
        recent = self.progress[-4:]
        rate = (max(recent[1:], default=digits) - recent[0]) / max(len(recent) - 1, 1)
        # A Newton step about doubles the digits, but far from the minimum it gains less.
        needed = min(max(digits, 1.0) / 2, self.goal - _MARGIN - digits)
        slow = len(self.progress) > 2 and rate * self.price < max(needed, 0.0)
        if not slow and digits + rate < self.goal:
            return move
        return move._replace(negligible=math.inf) if digits > _SMALL_STEP else Stop.NO_PROGRESS


class _OnSample(Step[NewtonPoint]):
    """Towards a sample's minimum, as far as its few rows make that worthwhile."""

    def propose(self, point: NewtonPoint) -> Move | Stop:
        if not point.has_sound_hessian or point.separates:
            return Stop.ILL_CONDITIONED
        return Move(point.step, point.decrement, 10.0**-_SAMPLE_DIGITS * point.scale)

    def advance(self, point: NewtonPoint, move: Move) -> NewtonPoint:
        objective = point.objective
        return objective.measure(_steps(objective, point, point.inverse(), _SAMPLE_DIGITS + 1))


def approach(
    objective: NewtonObjective, w: Array, gram: Factorization, tol: float, warm: bool
) -> Array:
    """Towards the minimum from any w, with a sample's Hessian, or else with ZᵀZ for one."""
    if not _is_worthwhile(objective):
        return w
    sampled = None if warm else _from_sample(objective, w, gram, _digits_for(tol))
    if sampled is not None:
        return sampled
    if _gradients_are_cheaper(objective):
        return _steps_by_gram(objective, w, gram, _digits_for(tol))
    return w


def advance(point: NewtonPoint, tol: float) -> NewtonPoint | None:
    """By Newton's step, and those that its Hessian is still good for. None unless that gains."""
    objective = point.objective
    if not (
        point.has_sound_hessian and _is_worthwhile(objective) and _gradients_are_cheaper(objective)
    ):
        return None
    w = _steps(objective, point, point.inverse(), _digits_for(tol))
    far = point if w is point.w else objective.at(w, point)
    return far if far.value < point.value else None


def _is_worthwhile(objective: NewtonObjective) -> bool:
    if objective.bounds:  # Only Newton's own steps keep within them.
        return False
    design = objective.design
    work = design.marginals.rows * objective.costs[1]
    return work >= _LEAST_WORK and not isinstance(design.basis, DoubleDoubleBasis)


def _from_sample(
    objective: NewtonObjective, w: Array, gram: Factorization, digits: float
) -> Array | None:
    """By way of a sample's minimum. None if no sample will do."""
    design = objective.design
    size = _sample_size(design, len(objective.to_unknowns(w)))
    if not (objective.sums_hessian and size):
        return None
    D, weight = design.terms.D, design.marginals.weight
    directions = np.random.default_rng(0).normal(size=(_PROBES, D)) * math.sqrt(weight / D)
    probes = directions @ gram.cholesky.orthonormal(D).T
    rows = design.runner.run(SampleByLeverage(size / weight, design.basis, probes))
    if len(rows.X) < D:
        return None
    reader = open_labelled(rows.X, rows.y, rows.weight, offset=rows.extras.get("offset"))
    with running(reader, Execution(threads=1, progress=False)) as runner:
        sample = replace(objective, design=replace(design, runner=runner))
        first = sample.measure(_steps_by_gram(sample, w, gram, _SAMPLE_DIGITS))
        descent = descend(_OnSample(), first, _MOST_SAMPLE_HESSIANS - 1)
    if descent.stop is not Stop.CONVERGED:
        return None
    point = descent.point
    w, inverse = point.w + point.step, point.inverse()
    start = Point(objective, w, point.value, objective.gradient(w))
    step = inverse(start.gradient)
    if not np.vdot(start.gradient, step) / 2 < _MISLED * point.scale:
        return None
    if _gradients_are_cheaper(objective):
        return _steps(objective, start, inverse, digits)
    return w - step


def _digits_for(tol: float) -> float:
    return min(_MOST_DIGITS, _MARGIN - math.log10(tol or 1e-300))


def _gradients_are_cheaper(objective: NewtonObjective) -> bool:
    gradient, hessian = objective.costs
    return hessian >= _LEAST_PRICE * gradient


def _sample_size(design: Design, unknowns: int) -> int:
    width = design.terms.d + design.runner.targets + 1
    size = min(int(_SHARE * design.marginals.rows), _MOST_EACH * unknowns, _MOST_CELLS // width)
    return size if size >= _FEWEST_EACH * unknowns else 0


def _steps_by_gram(objective: NewtonObjective, w: Array, gram: Factorization, goal: float) -> Array:
    start = TotalLoss.at(objective, w)  # With no Hessian.
    return _steps(objective, start, objective.gram_inverse(gram), goal, rescale=True)


def _steps(
    objective: NewtonObjective, start: Point, inverse: Operator, goal: float, rescale: bool = False
) -> Array:
    """The start's value only sets the scale of the gains, so an estimate will do."""
    gradient_cost, hessian_cost = objective.costs
    step = _WhileCheaper(start, inverse, goal, hessian_cost / gradient_cost, rescale)
    estimated = Point(_BySlopes(objective), start.w, start.value, start.gradient)
    descent = descend(step, estimated, _MOST_STEPS)
    return descent.w + descent.last.direction if descent.last else descent.w
