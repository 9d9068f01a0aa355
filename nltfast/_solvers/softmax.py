"""The objective of three or more classes. See "Softmax" in docs/numerics.md."""

import functools
import math
from dataclasses import replace

import numpy as np

from nltfast._algebra.cholesky import factorize
from nltfast._algebra.plans import entry_count, uses_moments
from nltfast._algebra.rank import (
    CHEAP_FACTOR_TERMS,
    Rounding,
    clear_columns,
    equal_rows,
    with_dropped_zeroed,
)
from nltfast._algebra.systems import Factorization, System
from nltfast._algebra.terms import Terms, all_terms
from nltfast._design.derivatives import SumDiagonalBlocks
from nltfast._losses import SATURATED
from nltfast._solvers.class_systems import contrasts, pooled
from nltfast._solvers.conjugate_gradients import conjugate_gradients, preconditioned_size
from nltfast._solvers.hessian import NewtonObjective, NewtonPoint
from nltfast._solvers.objective import Operator, TotalLoss
from nltfast._solvers.solver import Solution
from nltfast._support.arrays import Array
from nltfast._support.memory import memory_limit

# A step by conjugate gradients is charged as this many gradients, and may take that many products.
_EXPECTED_GRADIENTS, _MOST_PRODUCTS = 40, 1000
# A Hessian of up to this many multiply-adds takes a fraction of a second, and gives sure digits.
_ALWAYS_DIRECT = 2e9


def hessian_is_worthwhile(objective: NewtonObjective) -> bool:
    direct = SoftmaxObjective(**vars(objective))
    free = HessianFreeObjective(**vars(objective))
    classes, design = direct.classes, direct.design
    needed = 64 * ((classes - 1) * design.terms.D) ** 2
    needed += math.comb(classes, 2) * direct.system_bytes
    affordable = max(_ALWAYS_DIRECT / design.marginals.rows, free.step_cost)
    return needed <= memory_limit() // 2 and direct.step_cost <= affordable


class SoftmaxObjective(NewtonObjective):
    """w has a row for each class, and the rows sum to 0."""

    @property
    def classes(self) -> int:
        return self.design.runner.targets

    @property
    def step_cost(self) -> float:
        return self.gradient_cost + self.system_cost(math.comb(self.classes, 2), self.classes - 1)

    @property
    def system_bytes(self) -> int:
        """With the copies that a pass holds while it merges."""
        terms, basis = self.design.terms, self.design.basis
        return 128 * (terms.D**2 if self.by_qr else entry_count(terms, uses_moments(basis)))

    def gram_inverse(self) -> Operator:
        # A rare class has less curvature, unless a penalty makes up for it.
        shares = np.maximum(self.classes * (self.design.statistics.y_mean[:, None] + 1) / 2, 0.01)
        typical = super().gram_inverse()
        return lambda gradient: _centred(typical(gradient) / shares)

    def factor(self, system: System, unknowns: Array) -> Factorization:
        m, d = self.classes - 1, self.design.terms.d
        # The terms' rank is settled, and the unknowns are not terms.
        arithmetic = Rounding.of(self.design.basis, self.design.marginals).arithmetic
        rounding = Rounding(all_terms(d, 0), arithmetic, np.zeros(d))
        P = None if self.P is None else np.kron(self.P, np.eye(m))
        return system.factorize(P, unknowns[:, None], rounding, ~self.kept.repeat(m))

    def lacks_rank(self, w: Array, saturated: Array, others: Array, terms: Terms) -> bool:
        """A row holds the differences among those classes that it leaves some probability."""
        if not super().lacks_rank(w, saturated, others, terms):
            return False
        few = terms.within(max(4 * CHEAP_FACTOR_TERMS // len(w), 1))
        if not few:
            return False
        X = np.vstack([others, saturated])
        C = contrasts(len(w))
        Z = equal_rows(X, few)
        possible = self.loss.inverse_link(self.design.basis.evaluate(X, w)) >= SATURATED
        counts = possible.sum(axis=0)
        sums = ((C.T @ possible).T[:, None] * Z[:, :, None]).reshape(len(Z), -1)
        gram = -sums.T @ sums
        for own, rows in zip(C, possible, strict=True):
            gram += np.kron((Z[rows].T * counts[rows]) @ Z[rows], np.outer(own, own))
        # Each direction is measured against all that these rows could hold of it.
        whole = np.kron(Z.T @ Z, np.eye(len(w) - 1))
        shares = factorize(whole, ~clear_columns(whole.copy())).orthonormal(len(whole))
        held = np.linalg.eigvalsh(shares.T @ gram @ shares + np.diag(~shares.any(axis=0)))
        return bool(held[0] < 1e-9)

    def completed(self, solution: Solution, point: NewtonPoint) -> Solution:
        """The terms' aliases are in the ridge fit's factor, while that has the same basis."""
        basis = solution.basis
        classes, D = solution.w.shape
        aliases = self.gram if basis is self.design.basis else None
        if not math.isfinite(point.condition):
            return replace(solution, factorization=aliases)

        def zeroed(columns: Array) -> Array:
            return with_dropped_zeroed(basis, aliases.cholesky, columns) if aliases else columns

        solution = replace(solution, w=zeroed(solution.w.T).T, factorization=aliases)
        if self.P is not None or not self.sums_hessian:
            return solution
        by_term = zeroed(point.factorization.cholesky.orthonormal(D * (classes - 1)).reshape(D, -1))
        roots = np.tensordot(contrasts(classes), by_term.reshape(D, classes - 1, -1), (1, 1))
        return replace(solution, class_roots=roots)


class HessianFreeObjective(SoftmaxObjective):
    """Steps are by conjugate gradients, preconditioned by the Hessian's block for each class."""

    sums_hessian = False

    @property
    def blocks(self) -> int:
        """One for each class, unless those would fill memory or take most of the time."""
        by_memory = memory_limit() // 4 // (self.system_bytes + 16 * self.design.terms.D**2)
        by_cost = int(_EXPECTED_GRADIENTS * self.gradient_cost / self.system_cost())
        return max(min(self.classes, by_memory, by_cost), 1)

    @property
    def step_cost(self) -> float:
        return _EXPECTED_GRADIENTS * self.gradient_cost + self.blocks * self.system_cost()

    def measure(self, w: Array) -> NewtonPoint:
        basis, D = self.design.basis, w.shape[1]
        sums = self.run(SumDiagonalBlocks, w, self.design.newton_reduction(self.by_qr), self.blocks)
        roots, condition = [], 0.0
        for block in sums.systems:
            system = pooled(basis, block[None]).training()
            factorization = NewtonObjective.factor(self, system, np.zeros(D))
            roots.append(factorization.cholesky.orthonormal(D))
            condition = max(condition, self.condition(factorization))

        def precondition(residual: Array) -> Array:
            groups = zip(np.array_split(residual, len(roots)), roots, strict=True)
            return _centred(np.vstack([group @ root @ root.T for group, root in groups]) / 2)

        point = TotalLoss.at(self, w)
        size = preconditioned_size(point.gradient, precondition)
        # Far from the optimum a rough step does as well as an exact one.
        goal = size * max(min(0.1, size / math.sqrt(point.value or 1.0)), 1e-4)
        product = functools.partial(self.hessian_product, w)
        step, used = conjugate_gradients(
            product, precondition, -point.gradient, goal, _MOST_PRODUCTS
        )
        return NewtonPoint(
            **vars(point),
            step=step,
            decrement=-float(np.vdot(point.gradient, step)) / 2,
            condition=condition if used < _MOST_PRODUCTS else math.inf,
            separates=not sums.mistakes,
            factorization=factorization,
            systems=pooled(basis, sums.systems),
        )


def _centred(w: Array) -> Array:
    return w - w.mean(axis=0)
