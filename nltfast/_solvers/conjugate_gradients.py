"""Newton's method with conjugate gradients for its steps, in O(D) of memory. See docs/wide.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.penalty import PenaltyOperator
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._solvers.doubts import TOLERATED_IN_WEIGHTS, weak_penalty
from nltfast._solvers.line_search import backtracked
from nltfast._solvers.smooth import SmoothSolver, weights_of
from nltfast._solvers.solver import TOL, Solution, Stop
from nltfast._support.arrays import Array

# Passes for one target. Well-conditioned problems take some tens.
_MOST_PRODUCTS = 2000
# A gradient that fell this far is taken for converged if it can get no nearer to `tol`.
GOOD_ENOUGH = 1e-8
# Below this share of its first size, a gradient is rounding.
_LEAST_SHARE = 1e-15

Operator = Callable[[Array], Array]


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
        if not (curvature := float(np.vdot(direction, image))) > 0:
            return x, used + 1
        x += square / curvature * direction
        residual -= square / curvature * image
        before, square = square, float(np.vdot(residual, scaled := precondition(residual)))
        direction = scaled + square / before * direction
    return x, most


class _Slope(NamedTuple):
    w: Array
    loss: float
    value: float
    gradient: Array


class _Run(NamedTuple):
    w: Array
    loss: float
    history: list[float]
    relative_gradient: float
    weight_error: float
    stop: Stop


@dataclass(frozen=True, eq=False)
class ConjugateGradients(SmoothSolver):
    """It ends once the gradient has fallen to `tol` of its first size.

    With fewer rows than terms, some changes of w move no fitted value, and only the penalty
    decides them. The gradient must then be small beside the penalty's own gradient too.
    """

    @property
    def _tolerated_in_weights(self) -> float:
        return TOLERATED_IN_WEIGHTS * max(self.tol / TOL, 1)

    def minimize(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        # Centring would fill in the zeros of a sparse X.
        raw = design.runner.reader.sparse and not self.standardize
        design = design.in_basis(Basis.raw(design.terms)) if raw else design.standardized()
        penalty = self.penalty.operator(self.alpha, design.basis, design.marginals)
        runs = [self._run(own, loss, penalty, lower) for own in design.by_fit(loss)]
        worst = max(runs, key=lambda run: run.relative_gradient)
        error = max(run.weight_error for run in runs)
        return Solution(
            design.basis,
            np.vstack([run.w for run in runs]),
            float(np.mean([run.history[-1] for run in runs])),
            worst.stop,
            "conjugate gradients" if loss.is_quadratic else "newton, conjugate gradients",
            len(worst.history) - 1,
            tuple(worst.history),
            doubts=(weak_penalty(error),) if error > self._tolerated_in_weights else (),
            training_loss=np.array([run.loss for run in runs]),
            relative_gradient=worst.relative_gradient,
            deferred_penalty=(self.alpha, self.penalty),
        )

    def _run(
        self, design: Design, loss: Loss, penalty: PenaltyOperator, lower: Solution | None
    ) -> _Run:
        def pull(w: Array) -> Array:
            return np.array([penalty(row) for row in np.atleast_2d(w)]).reshape(w.shape)

        def measure(w: Array) -> _Slope:
            (total, gradient), pulled = design.gradient(loss, w), pull(w)
            return _Slope(w, total, total + float(np.vdot(w, pulled)), gradient + 2 * pulled)

        def values(many: Array) -> Array:
            return design.totals(loss, many) + [np.vdot(w, pull(w)) for w in many]

        quadratic, few_rows = loss.is_quadratic, design.marginals.rows < design.terms.D
        cold = here = measure(design.constant_start(loss, self.penalty))
        if lower and not quadratic:
            here = min(cold, measure(weights_of(lower, design, loss)), key=lambda each: each.value)
        history, products, first, before = [here.value], 0, math.nan, math.inf
        while True:
            w, total, value, gradient = here
            # A quadratic has the same Hessian everywhere, and at 0 it needs no scores.
            at = 0 * w if quadratic else w
            if not quadratic or len(history) == 1:
                precondition = _preconditioner(design, loss, at, penalty)
            size = _size(gradient, precondition)
            first = _size(cold.gradient, precondition) if len(history) == 1 else first
            share = size / first if first else 0.0
            stalled = (
                value >= history[-2:][0] and share > before / 2
            ) or products >= _MOST_PRODUCTS
            tol, weight_error = max(self.tol, 1e-14), 0.0
            if few_rows and first and (pull_size := _size(2 * pull(w), precondition)):
                weight_error = size / pull_size
                tol = min(tol, max(self._tolerated_in_weights * pull_size / first, _LEAST_SHARE))
            if share <= tol or (stalled and share <= GOOD_ENOUGH):
                return _Run(w, total, history, share, weight_error, Stop.CONVERGED)
            if len(history) > self.max_iter:
                return _Run(w, total, history, share, weight_error, Stop.MAX_ITER)
            if stalled:
                return _Run(w, total, history, share, weight_error, Stop.ILL_CONDITIONED)

            def product(v: Array, at: Array = at) -> Array:
                return design.hessian_product(loss, at, v) + 2 * pull(v)

            # Far from the optimum a rough step does as well as an exact one.
            goal = max(tol * first / 2, 0.0 if quadratic else min(0.2, share**0.5) * size)
            most = _MOST_PRODUCTS - products
            step, used = conjugate_gradients(product, precondition, -gradient, goal, most)
            products, before = products + used, share
            gain, scale = -float(np.vdot(gradient, step)), design.scale(loss, value)
            slack = 1e-13 * max(abs(value), scale)
            here = backtracked(measure, values, here, step, gain, slack) or here
            history.append(here.value)


def _size(gradient: Array, precondition: Operator) -> float:
    return math.sqrt(max(float(np.vdot(gradient, precondition(gradient))), 0.0))


def _preconditioner(design: Design, loss: Loss, w: Array, penalty: PenaltyOperator) -> Operator:
    """The inverse of the Hessian, were the terms uncorrelated once their means are taken out."""
    border, diagonal = design.hessian_outline(loss, w)
    diagonal = diagonal + 2 * penalty.diagonal
    means = border / diagonal[..., :1] if design.terms.has_constant else 0 * border
    means[..., 0] = 0.0
    variances = np.maximum(diagonal - means * border, 1e-12 * diagonal + 1e-300)
    if design.basis.is_raw and (rows := design.marginals.rows) < design.terms.D:
        # D - N eigenvalues then equal alpha. Scaling terms that few rows hold would spread them.
        variances = np.maximum(variances, 4 * variances.sum(axis=-1, keepdims=True) / rows)

    def precondition(residual: Array) -> Array:
        result = (residual - means * residual[..., :1]) / variances
        result[..., 0] -= np.vecdot(means, result)
        # What all classes share changes no probability.
        return result - result.mean(axis=0) if loss.joint else result

    return precondition
