"""Newton's method with conjugate gradients for its steps, in O(D) of memory. See docs/wide.md."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.design import Design
from nltfast._design.products import SumHessianOutline
from nltfast._losses import Loss
from nltfast._solvers.descent import Move, Point, Step, descend, line_search
from nltfast._solvers.objective import Operator, RidgeLoss, separate_fits
from nltfast._solvers.smooth import SmoothSolver, joined
from nltfast._solvers.solver import TOL, Solution, Stop
from nltfast._support.arrays import Array
from nltfast._support.errors import digits_left

# Passes for one target. Well-conditioned problems take some tens.
MOST_PRODUCTS = 2000
# A gradient that fell this far is taken for converged if it can get no nearer to `tol`.
GOOD_ENOUGH = 1e-8
# Below this share of its first size, a gradient is rounding.
_LEAST_SHARE = 1e-15
# With fewer rows than terms, a larger error in the weights is reported. Only new rows show it.
TOLERATED_IN_WEIGHTS = 1e-6


def weak_penalty(error: float) -> str:
    return (
        "With fewer rows than terms the penalty must decide the weights, and it is too small for "
        f"that. They, and predictions for new rows, may keep only {digits_left(error)} correct "
        "digits. Raise alpha."
    )


def conjugate_gradients(
    product: Operator, precondition: Operator, b: Array, goal: float, most: int
) -> tuple[Array, int]:
    """x with product(x) ≈ b, until the preconditioned residual is `goal`; and the products used."""
    x, residual, direction = np.zeros(b.shape), b.copy(), precondition(b)
    square = float(np.vdot(residual, direction))
    for used in range(most):
        if square <= goal**2:
            return x, used
        image = product(direction)
        curvature = float(np.vdot(direction, image))
        if not curvature > 0:
            return x, used + 1
        x += square / curvature * direction
        residual -= square / curvature * image
        scaled = precondition(residual)
        before, square = square, float(np.vdot(residual, scaled))
        direction = scaled + square / before * direction
    return x, most


class _ConjugateStep(Step[Point]):
    """A gain is negligible once the gradient has fallen to `tol` of its size at the cold start.

    With fewer rows than terms, some changes of w move no fitted value, and only the penalty
    decides them. The gradient must then be small beside the penalty's own gradient too.
    """

    def __init__(self, objective: RidgeLoss, cold: Point, start: Point, tol: float) -> None:
        self.objective, self.tol = objective, max(tol, 1e-14)
        self.tolerated = TOLERATED_IN_WEIGHTS * max(tol / TOL, 1)
        # A quadratic has the same Hessian everywhere, and at 0 it needs no scores.
        self.hessian_at = 0 * start.w if objective.loss.is_quadratic else start.w
        self.precondition = _preconditioner(objective, self.hessian_at)
        self.first_size = _size(cold.gradient, self.precondition)
        self.products, self.relative_gradient, self.weight_error = 0, 0.0, 0.0
        self._value_before, self._gradient_before = math.inf, math.inf

    def propose(self, point: Point) -> Move:
        """The preconditioned gradient, which tells about how much is left to gain."""
        objective, design = self.objective, self.objective.design
        if not objective.loss.is_quadratic and point.w is not self.hessian_at:
            self.hessian_at, self.precondition = point.w, _preconditioner(objective, point.w)
        size, goal = _size(point.gradient, self.precondition), self.tol * self.first_size
        self.relative_gradient = size / self.first_size if self.first_size else 0.0
        if design.marginals.rows < design.terms.D and self.first_size:
            pull_size = _size(2 * objective.pull(point.w), self.precondition)
            if pull_size:
                self.weight_error = size / pull_size
                goal = min(goal, max(self.tolerated * pull_size, _LEAST_SHARE * self.first_size))
        return Move(-self.precondition(point.gradient), size**2 / 2, goal**2 / 2)

    def advance(self, point: Point, move: Move) -> Point | Stop:
        relative = self.relative_gradient
        stop = Stop.CONVERGED if relative <= GOOD_ENOUGH else Stop.ILL_CONDITIONED
        stalled = point.value >= self._value_before and relative > self._gradient_before / 2
        if stalled or self.products >= MOST_PRODUCTS:
            return stop
        self._value_before, self._gradient_before = point.value, relative
        goal = math.sqrt(2 * move.negligible) / 2
        if not self.objective.loss.is_quadratic:
            # Far from the optimum a rough step does as well as an exact one.
            goal = max(goal, min(0.2, relative**0.5) * relative * self.first_size)
        product = functools.partial(self.objective.hessian_product, self.hessian_at)
        most = MOST_PRODUCTS - self.products
        step, used = conjugate_gradients(product, self.precondition, -point.gradient, goal, most)
        self.products += used
        gain = -float(np.vdot(point.gradient, step)) / 2
        return line_search(point, move._replace(direction=step, gain=gain)) or stop


@dataclass(frozen=True, eq=False)
class ConjugateGradients(SmoothSolver):
    def minimize(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        # Centring would fill in the zeros of a sparse X.
        raw = design.runner.reader.sparse and not self.standardize
        design = design.in_basis(Basis.raw(design.terms)) if raw else design.standardized()
        ridge = self.penalty.operator(self.alpha, design.basis, design.marginals)
        steps, descents = [], []
        for own in separate_fits(design, loss):
            objective = RidgeLoss(own, loss, ridge)
            cold, start = self.starts(objective, lower)
            steps.append(_ConjugateStep(objective, cold, start, self.tol))
            descents.append(descend(steps[-1], start, self.max_iter))
        method = "conjugate gradients" if loss.is_quadratic else "newton, conjugate gradients"
        error = max(step.weight_error for step in steps)
        return replace(
            joined(design, descents, method).with_progress(
                relative_gradient=max(step.relative_gradient for step in steps)
            ),
            doubts=(weak_penalty(error),) if error > steps[0].tolerated else (),
            training_loss=np.array([descent.point.loss for descent in descents]),
        )


def _size(gradient: Array, precondition: Operator) -> float:
    return math.sqrt(max(float(np.vdot(gradient, precondition(gradient))), 0.0))


def _preconditioner(objective: RidgeLoss, w: Array) -> Operator:
    """The inverse of the Hessian, were the terms uncorrelated once their means are taken out."""
    design, loss = objective.design, objective.loss
    border, diagonal = design.runner.run(SumHessianOutline(design.basis, w, loss, design.target))
    diagonal = diagonal + 2 * objective.ridge.diagonal
    means = border / diagonal[..., :1] if design.terms.has_constant else 0 * border
    means[..., 0] = 0.0
    variances = np.maximum(diagonal - means * border, 1e-12 * diagonal + 1e-300)
    rows = design.marginals.rows
    if design.basis.is_raw and rows < design.terms.D:
        # D - N eigenvalues then equal alpha. Scaling terms that few rows hold would spread them.
        variances = np.maximum(variances, 4 * variances.sum(axis=-1, keepdims=True) / rows)

    def precondition(residual: Array) -> Array:
        result = (residual - means * residual[..., :1]) / variances
        result[..., 0] -= np.vecdot(means, result)
        # What all classes share changes no probability.
        return result - result.mean(axis=0) if loss.joint else result

    return precondition
