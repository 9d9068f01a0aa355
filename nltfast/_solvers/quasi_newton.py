"""Cheap steps that spare Newton's method most of its Hessians.

A fit still ends on an exact Newton step. See "Fewer passes" in docs/numerics.md.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.systems import Factorization
from nltfast._design.design import Design
from nltfast._design.leverage_sample import SampleByLeverage
from nltfast._passes.runner import Execution, running
from nltfast._solvers.objective import Inverse, Objective, Point
from nltfast._sources.source import open_labelled
from nltfast._support.arrays import Array

# Below this many multiply-adds for a Hessian, or this many gradients, Newton's own steps are best.
_LEAST_WORK, _LEAST_PRICE = 1e8, 1.5
# Progress is the number of leading zeros in the decrement, as a share of the objective.
# The steps aim a margin beyond `tol`, so that the next Hessian is the last.
_MOST_DIGITS, _MARGIN, _SAMPLE_DIGITS = 12.0, 2.0, 3.5
# From this progress on, the last step is taken unchecked.
_SMALL_STEP = 3.0
# A step is too long if it ends on a slope above this share of that which it went down.
_UPHILL = 0.9
_MOST_STEPS, _MOST_SAMPLE_HESSIANS = 30, 6
# A sample has this share of the rows, within these limits for each unknown, and these cells.
_SHARE, _FEWEST_EACH, _MOST_EACH, _MOST_CELLS = 1 / 16, 50, 2000, 1 << 20
_PROBES = 2
# A sample has misled if all rows would gain this share of the objective by one more step.
_MISLED = 0.1


class _Start(NamedTuple):
    w: Array
    value: float
    """Of the objective. It only sets the scale of the gains, so an estimate will do."""
    gradient: Array

    @classmethod
    def at(cls, objective: Objective, w: Array) -> "_Start":
        total, gradient = objective.design.gradient(objective.loss, w)
        return cls(
            w, total + objective.penalty(w), gradient + 2 * objective.half_penalty_gradient(w)
        )

    @classmethod
    def of(cls, point: Point) -> "_Start":
        return cls(point.w, point.value, point.gradient())


def is_worthwhile(objective: Objective) -> bool:
    design = objective.design
    work = design.marginals.rows * objective.costs[1]
    return work >= _LEAST_WORK and not isinstance(design.basis, DoubleDoubleBasis)


def from_gram(objective: Objective, w: Array, gram: Factorization, digits: float) -> Array:
    """Towards the minimum from any w, with ZᵀZ for a Hessian."""
    if not _gradients_are_cheaper(objective):
        return w
    return _steps(objective, _Start.at(objective, w), objective.gram_inverse(gram), digits, True)


def from_hessian(point: Point, digits: float) -> Array:
    """Newton's step from a point, and those that its Hessian is still good for."""
    if not _gradients_are_cheaper(point.objective):
        return point.w
    return _steps(point.objective, _Start.of(point), point.inverse(), digits, False)


def from_sample(objective: Objective, w: Array, gram: Factorization, digits: float) -> Array | None:
    """As `from_gram`, by way of a sample's minimum and Hessian. None if no sample will do."""
    design = objective.design
    if not (
        objective.sums_hessian and (size := _sample_size(design, len(objective.to_unknowns(w))))
    ):
        return None
    D, weight = design.terms.D, design.marginals.weight
    directions = np.random.default_rng(0).normal(size=(_PROBES, D)) * math.sqrt(weight / D)
    probes = directions @ gram.cholesky.orthonormal(D).T
    rows = design.runner.run(SampleByLeverage(size / weight, design.basis, probes))
    if len(rows.X) < D:
        return None
    reader = open_labelled(rows.X, rows.y, rows.weight)
    with running(reader, Execution(threads=1, progress=False)) as runner:
        point = _minimum(replace(objective, design=replace(design, runner=runner)), w, gram)
    if point is None:
        return None
    w, inverse = point.w + point.step, point.inverse()
    start = _Start(w, point.value, objective.gradient(w))
    if not np.vdot(start.gradient, step := inverse(start.gradient)) / 2 < _MISLED * point.scale:
        return None
    return (
        _steps(objective, start, inverse, digits, False)
        if _gradients_are_cheaper(objective)
        else start.w - step
    )


def digits_for(tol: float) -> float:
    return min(_MOST_DIGITS, _MARGIN - math.log10(tol or 1e-300))


def _gradients_are_cheaper(objective: Objective) -> bool:
    gradient, hessian = objective.costs
    return hessian >= _LEAST_PRICE * gradient


def _sample_size(design: Design, unknowns: int) -> int:
    width = design.terms.d + design.runner.targets + 1
    size = min(int(_SHARE * design.marginals.rows), _MOST_EACH * unknowns, _MOST_CELLS // width)
    return size if size >= _FEWEST_EACH * unknowns else 0


def _minimum(objective: Objective, w: Array, gram: Factorization) -> Point | None:
    """Of a sample, as far as its few rows make that worthwhile."""
    w = _steps(
        objective, _Start.at(objective, w), objective.gram_inverse(gram), _SAMPLE_DIGITS, True
    )
    for _ in range(_MOST_SAMPLE_HESSIANS):
        if not (point := objective.measure(w)).has_sound_hessian or point.separates:
            break
        if point.decrement <= 10.0**-_SAMPLE_DIGITS * point.scale:
            return point
        w = _steps(objective, _Start.of(point), point.inverse(), _SAMPLE_DIGITS + 1, False)
    return None


def _steps(
    objective: Objective, start: _Start, inverse: Inverse, goal: float, rescale: bool
) -> Array:
    """L-BFGS, while a gradient gains more for its cost than a new Hessian would.

    `inverse` is that of a first Hessian. With `rescale`, each step corrects its size.
    """
    (w, value, gradient), design, loss = start, objective.design, objective.loss
    price, scale = objective.costs[1] / objective.costs[0], design.scale(loss, value)
    memory, progress, length = list[tuple[Array, Array]](), list[float](), 1.0
    for _ in range(_MOST_STEPS):
        step = -_lbfgs_product(inverse, memory, gradient, rescale)
        if not 0 < (descent := -float(np.vdot(gradient, step))) < math.inf or not scale > 0:
            break
        progress.append(digits := math.log10(scale) - math.log10(descent / 2))
        recent = progress[-4:]
        rate = (max(recent[1:], default=digits) - recent[0]) / max(len(recent) - 1, 1)
        # A Newton step about doubles the digits, but far from the minimum it gains less.
        needed = min(max(digits, 1.0) / 2, goal - _MARGIN - digits)
        slow = len(progress) > 2 and rate * price < max(needed, 0.0)
        if slow or digits + rate >= goal:
            return w + length * step if digits > _SMALL_STEP else w
        trial = w + length * step
        new_gradient = objective.gradient(trial)
        # By convexity, the objective has risen by less than the slope at the step's end.
        if not (uphill := float(np.vdot(new_gradient, step))) <= _UPHILL * descent:
            length *= np.fmax(descent / (descent + uphill), 0.1)
            continue
        if uphill > -descent:
            memory.append((trial - w, new_gradient - gradient))
        w, gradient, length = trial, new_gradient, 1.0
    return w


def _lbfgs_product(
    inverse: Inverse, memory: list[tuple[Array, Array]], gradient: Array, rescale: bool
) -> Array:
    """L-BFGS's inverse Hessian times the gradient, by its two loops.

    `memory` has each step, and the change of the gradient over it.
    """
    shares = []
    for step, change in reversed(memory):
        shares.append(np.vdot(step, gradient) / np.vdot(step, change))
        gradient = gradient - shares[-1] * change
    result = inverse(gradient)
    if rescale and memory:
        step, change = memory[-1]
        result = result * (np.vdot(step, change) / np.vdot(change, inverse(change)))
    for (step, change), share in zip(memory, reversed(shares), strict=True):
        result = result + step * (share - np.vdot(change, result) / np.vdot(step, change))
    return result
