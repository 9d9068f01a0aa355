"""Ridge on a sparse X with more terms than rows: conjugate gradients on the dual form.

With w = Zᵀa, it solves (ZZᵀ + alpha / weight)·a = y, less a free intercept, for which a sums to 0.
The vectors are as long as y. And the diagonal is a good preconditioner here, whereas in the primal
it spreads out the D - N eigenvalues that equal alpha.
"""

from dataclasses import dataclass

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.by_row import ListScores, OutlineRows, RowOutline, SumTransposed
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._solvers.conjugate_gradients import GOOD_ENOUGH, conjugate_gradients
from nltfast._solvers.objective import RidgeLoss, constant_start
from nltfast._solvers.solver import IterativeSolver, Progress, Solution, Stop
from nltfast._support.arrays import Array

# It gives way to the primal after this many products. That wins if many rows are much alike.
_MOST_PRODUCTS = 300


@dataclass(frozen=True, eq=False)
class DualGradients(IterativeSolver):
    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        design = design.in_basis(Basis.raw(design.terms))
        rows = design.runner.run(OutlineRows(design.basis))
        runs = (self._run(own, loss, rows) for own in design.by_target())
        w, losses, objectives, shares, products = map(np.array, zip(*runs, strict=True))
        good = products.max() < _MOST_PRODUCTS and shares.max() <= max(self.tol, GOOD_ENOUGH)
        return Solution(
            design.basis,
            w,
            float(objectives.mean()),
            Stop.CONVERGED if good else Stop.ILL_CONDITIONED,
            Progress(
                "dual, conjugate gradients",
                int(products.max()),
                relative_gradient=float(shares.max()),
            ),
            training_loss=losses,
        )

    def _run(
        self, design: Design, loss: Loss, rows: RowOutline
    ) -> tuple[Array, float, float, float, int]:
        """w, its loss, its objective, what is left of the gradient, and the products used."""
        run, basis = design.runner.run, design.basis
        free = self.penalty.frees_intercept(design.terms)
        shift, start = self.alpha / rows.weight, constant_start(design, loss, self.penalty)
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

        y = rows.y[:, design.target] - start[0]
        b = y - level(y)
        goal = self.tol * float(b @ (inverse * b)) ** 0.5
        a, products = conjugate_gradients(product, inverse.__mul__, b, goal, _MOST_PRODUCTS)
        w = start + combine(a)
        w[0] += level(y - image(a))
        ridge = self.penalty.operator(self.alpha, basis, design.marginals)
        first = np.linalg.norm(design.gradient(loss, start)[1])
        end = RidgeLoss(design, loss, ridge).at(w)
        share = float(np.linalg.norm(end.gradient) / first) if first and b.any() else 0.0
        return w, end.loss, end.value, share, products
