"""Newton's method with conjugate gradients for its steps, in O(D) of memory. See docs/wide.md."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.derivatives import SumHessianOutline
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._passes.sample import SampleRows
from nltfast._solvers.descent import Move, Point, Step, descend, line_search
from nltfast._solvers.objective import Operator, TotalLoss, separate_targets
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


def preconditioned_size(gradient: Array, precondition: Operator) -> float:
    return math.sqrt(max(float(np.vdot(gradient, precondition(gradient))), 0.0))


class _ConjugateStep(Step[Point]):
    """A gain is negligible once the gradient has fallen to `tol` of its size at the cold start.

    With fewer rows than terms, some changes of w move no fitted value, and only the penalty
    decides them. The gradient must then be small beside the penalty's own gradient too.
    """

    def __init__(
        self, objective: TotalLoss, ridge_diagonal: Array, cold: Point, start: Point, tol: float
    ) -> None:
        self.objective, self.ridge_diagonal, self.tol = objective, ridge_diagonal, max(tol, 1e-14)
        self.tolerated = TOLERATED_IN_WEIGHTS * max(tol / TOL, 1)
        # A quadratic has the same Hessian everywhere, and at 0 it needs no scores.
        self._take_hessian_at(0 * start.w if objective.loss.is_quadratic else start.w)
        self.first_size = preconditioned_size(cold.gradient, self._precondition)
        self.products, self.relative_gradient, self.weight_error = 0, 0.0, 0.0
        self._value_before, self._gradient_before = math.inf, math.inf

    def _take_hessian_at(self, w: Array) -> None:
        design = self.objective.design
        border, diagonal = self.objective.run(SumHessianOutline, w)
        diagonal = diagonal + 2 * self.ridge_diagonal
        means = border / diagonal[:, :1] if design.terms.has_constant else 0 * border
        means[:, 0] = 0.0
        variances = np.maximum(diagonal - means * border, 1e-12 * diagonal + 1e-300)
        rows = design.marginals.rows
        if design.basis.is_raw and rows < design.terms.D:
            # D - N eigenvalues equal alpha. Scaling terms that few rows hold would spread them.
            variances = np.maximum(variances, 4 * variances.sum(axis=1, keepdims=True) / rows)
        self._w, self._means, self._variances = w, means, variances

    def _precondition(self, residual: Array) -> Array:
        """The inverse of the Hessian, were the terms uncorrelated once their means are out."""
        result = (residual - self._means * residual[:, :1]) / self._variances
        result[:, 0] -= np.vecdot(self._means, result)
        # What all classes share changes no probability.
        return result - result.mean(axis=0) if self.objective.loss.joint else result

    def propose(self, point: Point) -> Move:
        """The preconditioned gradient, which tells about how much is left to gain."""
        objective, design = self.objective, self.objective.design
        if not objective.loss.is_quadratic and point.w is not self._w:
            self._take_hessian_at(point.w)
        size = preconditioned_size(point.gradient, self._precondition)
        goal = self.tol * self.first_size
        self.relative_gradient = size / self.first_size if self.first_size else 0.0
        if design.marginals.rows < design.terms.D and self.first_size:
            pull_size = preconditioned_size(2 * objective.pull(point.w), self._precondition)
            if pull_size:
                self.weight_error = size / pull_size
                goal = min(goal, max(self.tolerated * pull_size, _LEAST_SHARE * self.first_size))
        return Move(-self._precondition(point.gradient), size**2 / 2, goal**2 / 2)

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
        product = functools.partial(self.objective.hessian_product, self._w)
        most = MOST_PRODUCTS - self.products
        step, used = conjugate_gradients(product, self._precondition, -point.gradient, goal, most)
        self.products += used
        gain = -float(np.vdot(point.gradient, step)) / 2
        return line_search(point, move._replace(direction=step, gain=gain)) or stop


@dataclass(frozen=True, eq=False)
class ConjugateGradients(SmoothSolver):
    holds_rows: bool = False
    """Whether they are so few that the model should have them for its standard errors."""

    def minimize(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        # Centring would fill in the zeros of a sparse X.
        raw = design.runner.reader.sparse and not self.standardize
        design = design.in_basis(Basis.raw(design.terms)) if raw else design.standardized()
        pull, diagonal = self.penalty.operator(self.alpha, design.basis, design.marginals)
        steps, descents = [], []
        for target in separate_targets(design, loss):
            objective = TotalLoss(design, loss, pull, target)
            cold, start = self.starts(objective, lower)
            steps.append(_ConjugateStep(objective, diagonal, cold, start, self.tol))
            descents.append(descend(steps[-1], start, self.max_iter))
        method = "conjugate gradients" if loss.is_quadratic else "newton, conjugate gradients"
        error = max(step.weight_error for step in steps)
        return replace(
            joined(design, descents, method),
            doubts=(weak_penalty(error),) if error > steps[0].tolerated else (),
            training_loss=np.array([descent.point.loss for descent in descents]),
            rows=design.runner.run(SampleRows(1.0, 0)) if self.holds_rows else None,
        ).with_progress(relative_gradient=max(step.relative_gradient for step in steps))
