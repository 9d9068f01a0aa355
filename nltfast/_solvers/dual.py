"""Ridge on fewer rows than terms, with one unknown for each row. See docs/wide.md.

With w = Zᵀa, it solves (ZZᵀ + alpha / weight)·a = y, less a free intercept, for which a sums to 0.
"""

import math

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.dual import DualFactor
from nltfast._design.by_row import ListScores, OutlineRows, RowOutline, SumTransposed
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._passes.sample import Rows, SampleRows
from nltfast._solvers.conjugate_gradients import (
    GOOD_ENOUGH,
    TOLERATED_IN_WEIGHTS,
    conjugate_gradients,
    weak_penalty,
)
from nltfast._solvers.descent import Point
from nltfast._solvers.doubts import TOLERATED, few_digits
from nltfast._solvers.objective import TotalLoss, separate_targets
from nltfast._solvers.solver import TOL, PenalizedSolver, Progress, Solution, Stop
from nltfast._support.arrays import Array

_MOST_STEPS = 6
_REMEDY = "Raise alpha, and keep standardize=True."
# Conjugate gradients give way to the primal after so many. That wins if many rows are much alike.
_MOST_PRODUCTS = 300


class Dual(PenalizedSolver):
    """By a factor, and refinement."""

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        basis = self.penalty.basis(design.terms, design.marginals)
        rows = design.runner.run(SampleRows(1.0, 0))
        free = self.penalty.frees_intercept(design.terms)
        factor = DualFactor.of(basis, rows.X, self.alpha / rows.weight, design.runner.each)
        y_centre = design.statistics.y_mean * free
        y = rows.y - y_centre
        w, losses, error, steps = self._refined(factor, basis, rows, y)
        covered, doubts = w[:, int(free) :], list[str]()
        if not error <= TOLERATED:
            doubts.append(few_digits(basis.terms.Q, error, _REMEDY))
        elif steps > 1:
            # Refinement mends only what the fitted rows show. A third of y rounds differently.
            third = self._refined(factor, basis, rows, y / 3)[0][:, int(free) :]
            sizes = np.linalg.norm(covered, axis=1) + 1e-300
            change = float((np.linalg.norm(covered - 3 * third, axis=1) / sizes).max())
            if change > TOLERATED_IN_WEIGHTS:
                doubts.append(weak_penalty(change))
        w[:, 0] += y_centre
        return Solution(
            basis,
            w,
            float(np.mean(losses + self.alpha * np.vecdot(covered, covered))),
            Stop.INACCURATE if doubts else Stop.CONVERGED,
            Progress("dual + refinement" if steps > 1 else "dual", max(steps - 1, 0)),
            doubts=tuple(doubts),
            training_loss=losses,
            rows=rows,
        )

    def _refined(
        self, factor: DualFactor | None, basis: Basis, rows: Rows, y: Array
    ) -> tuple[Array, Array, float, int]:
        """w, its losses, its error, and the steps taken."""
        X, weight, free = rows.X, rows.weight, self.penalty.frees_intercept(basis.terms)
        w, a = np.zeros((y.shape[1], basis.terms.D)), np.zeros(y.shape)
        y_norm = np.sqrt(weight @ y**2) + 1e-300
        residuals, defect, error, steps = y, y, math.inf, 0
        while factor and steps < _MOST_STEPS and not error <= TOLERATED / 10:
            solved = factor.solve(np.c_[defect, np.ones(len(y))])
            # A free intercept takes up the multiple of ones that makes the dual weights sum to 0.
            intercept = free * (a + solved[:, :-1]).sum(axis=0) / solved[:, -1].sum()
            change = solved[:, :-1] - intercept * solved[:, -1:]
            a += change
            w += basis.transposed(X, np.ascontiguousarray(change.T))
            w[:, 0] += intercept
            residuals = y - basis.evaluate(X, w).T
            defect, steps = residuals - (self.alpha / weight)[:, None] * a, steps + 1
            error = float((np.sqrt(weight @ defect**2) / y_norm).max())
        return w, weight @ residuals**2, error, steps


class DualGradients(PenalizedSolver):
    """By conjugate gradients, for a sparse X.

    The diagonal is a good preconditioner here, whereas in the primal it spreads out the D - N
    eigenvalues that equal alpha.
    """

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        design = design.in_basis(Basis.raw(design.terms))
        rows = design.runner.run(OutlineRows(design.basis))
        pull = self.penalty.operator(self.alpha, design.basis, design.marginals)[0]
        objectives = (TotalLoss(design, loss, pull, t) for t in separate_targets(design, loss))
        ends, shares, products = zip(*(self._run(each, rows) for each in objectives), strict=True)
        good = max(products) < _MOST_PRODUCTS and np.max(shares) <= GOOD_ENOUGH
        return Solution(
            design.basis,
            np.vstack([end.w for end in ends]),
            float(np.mean([end.value for end in ends])),
            Stop.CONVERGED if good else Stop.ILL_CONDITIONED,
            Progress("dual, conjugate gradients", max(products), relative_gradient=max(shares)),
            training_loss=np.array([end.loss for end in ends]),
        )

    def _run(self, objective: TotalLoss, rows: RowOutline) -> tuple[Point, float, int]:
        """The minimum, what is left there of the gradient, and the products used."""
        run, basis = objective.design.runner.run, objective.design.basis
        free = self.penalty.frees_intercept(basis.terms)
        shift, start = self.alpha / rows.weight, objective.constant_start(self.penalty)
        inverse = 1 / (rows.squares + shift)

        def combine(a: Array) -> Array:
            return run(SumTransposed(basis, np.bincount(rows.ordinals, a)))

        def level(r: Array) -> float:
            """What the intercept takes of r, so that the preconditioned rest sums to 0."""
            return free * float(inverse @ r / inverse.sum())

        def image(a: Array) -> Array:
            return run(ListScores(basis, combine(a))) + shift * a

        def product(a: Array) -> Array:
            r = image(a)
            return r - level(r)

        y = rows.y[:, objective.target] - start[0, 0]
        b = y - level(y)
        goal = TOL * float(b @ (inverse * b)) ** 0.5
        a, products = conjugate_gradients(product, inverse.__mul__, b, goal, _MOST_PRODUCTS)
        w = start + combine(a)
        w[0, 0] += level(y - image(a))
        first = np.linalg.norm(objective.at(start).gradient)
        end = objective.at(w)
        share = float(np.linalg.norm(end.gradient) / first) if first and b.any() else 0.0
        return end, share, products
