"""The objective of three or more classes. See "Softmax" in docs/numerics.md."""

import functools
import math

import numpy as np

from nltfast._algebra.cholesky import factorize
from nltfast._algebra.pair_systems import contrasts, pooled, to_classes, to_unknowns
from nltfast._algebra.plans import entry_count, uses_moments
from nltfast._algebra.rank import (
    CHEAP_FACTOR_TERMS,
    Rounding,
    clear_columns,
    equal_rows,
    zeroing_of_dropped,
)
from nltfast._algebra.systems import Factorization
from nltfast._algebra.terms import Terms, all_terms
from nltfast._design.derivatives import SumDiagonalBlocks
from nltfast._design.design import Design
from nltfast._losses import SATURATED
from nltfast._solvers.conjugate_gradients import conjugate_gradients
from nltfast._solvers.hessian import ROW_COST, NewtonObjective, NewtonPoint
from nltfast._solvers.objective import TotalLoss
from nltfast._support.arrays import Array
from nltfast._support.memory import memory_limit

# A step by conjugate gradients is charged as this many gradients, and may take that many products.
_EXPECTED_GRADIENTS, _MOST_PRODUCTS = 40, 1000
# A Hessian of up to this many multiply-adds takes a fraction of a second, and gives sure digits.
_ALWAYS_DIRECT = 2e9


def _costs(design: Design, by_qr: bool, direct: bool) -> tuple[float, float]:
    """Of a gradient and of a Newton step, in multiply-adds for each row."""
    classes, gradient = design.runner.targets, _gradient_cost(design)
    if direct:
        step = _hessian_cost(design, by_qr, math.comb(classes, 2), classes - 1)
        return gradient, gradient + step
    blocks = _block_count(design, by_qr) * _hessian_cost(design, by_qr)
    return gradient, _EXPECTED_GRADIENTS * gradient + blocks


def _gradient_cost(design: Design) -> float:
    return design.runner.targets * (3 * design.terms.D + ROW_COST)


def _hessian_cost(design: Design, by_qr: bool, systems: int = 1, blocks: int = 1) -> float:
    """Of summing that many systems, and factoring a matrix that is `blocks`·D wide."""
    D = design.terms.D
    summing = design.newton_reduction(by_qr).cost + 6 * D + ROW_COST / 2
    return systems * summing + (blocks * D) ** 3 / design.marginals.rows


def _block_count(design: Design, by_qr: bool) -> int:
    """A block for each class, unless those would fill memory or take most of the time."""
    by_memory = memory_limit() // 4 // (_system_bytes(design, by_qr) + 16 * design.terms.D**2)
    by_cost = int(_EXPECTED_GRADIENTS * _gradient_cost(design) / _hessian_cost(design, by_qr))
    return max(min(design.runner.targets, by_memory, by_cost), 1)


def _system_bytes(design: Design, by_qr: bool) -> int:
    """With the copies that a pass holds while it merges."""
    terms = design.terms
    return 128 * (terms.D**2 if by_qr else entry_count(terms, uses_moments(design.basis)))


def hessian_is_worthwhile(design: Design, by_qr: bool) -> bool:
    classes = design.runner.targets
    needed = 64 * ((classes - 1) * design.terms.D) ** 2
    needed += math.comb(classes, 2) * _system_bytes(design, by_qr)
    direct, iterative = (_costs(design, by_qr, each)[1] for each in (True, False))
    affordable = max(_ALWAYS_DIRECT / design.marginals.rows, iterative)
    return needed <= memory_limit() // 2 and direct <= affordable


def class_roots(point: NewtonPoint, aliases: Factorization | None) -> Array | None:
    """Of shape (classes, D, unknowns). None unless the last Newton step has all but given them."""
    objective, (classes, D) = point.objective, point.w.shape
    if not (objective.sums_hessian and objective.P is None and math.isfinite(point.condition)):
        return None
    by_term = point.factorization.cholesky.orthonormal(D * (classes - 1)).reshape(D, -1)
    if aliases:
        by_term += zeroing_of_dropped(objective.design.basis, aliases.cholesky, by_term)
    return np.tensordot(contrasts(classes), by_term.reshape(D, classes - 1, -1), (1, 1))


class SoftmaxObjective(NewtonObjective):
    """w has a row for each class, and the rows sum to 0."""

    @property
    def costs(self) -> tuple[float, float]:
        return _costs(self.design, self.by_qr, self.sums_hessian)

    def measure(self, w: Array) -> NewtonPoint:
        systems, sums = self.design.class_systems(self.loss, w, self.by_qr)
        m, d = len(w) - 1, self.design.terms.d
        # The terms' rank is settled, and the unknowns are not terms.
        arithmetic = Rounding.of(self.design.basis, self.design.marginals).arithmetic
        factorization = systems.training().factorize(
            None if self.P is None else np.kron(self.P, np.eye(m)),
            to_unknowns(w)[:, None],
            Rounding(all_terms(d, 0), arithmetic, np.zeros(d)),
            ~self.kept.repeat(m),
        )
        return self._point(w, sums, factorization, systems.pooled, self.kept.sum() * m)

    def to_unknowns(self, w: Array) -> Array:
        return to_unknowns(w)

    def from_unknowns(self, unknowns: Array) -> Array:
        return to_classes(unknowns, self.design.runner.targets)

    def lacks_rank(self, w: Array, saturated: Array, others: Array, terms: Terms) -> bool:
        """A row holds the differences among those classes that it leaves some probability."""
        if len(others) and not super().lacks_rank(w, saturated, others, terms):
            return False
        few = terms.within(max(4 * CHEAP_FACTOR_TERMS // len(w), 1))
        if not few:
            return False
        X, C = np.vstack([others, saturated]), contrasts(len(w))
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


class HessianFreeObjective(SoftmaxObjective):
    """Steps are by conjugate gradients, preconditioned by the Hessian's block for each class."""

    sums_hessian = False

    def measure(self, w: Array) -> NewtonPoint:
        design, loss, D = self.design, self.loss, w.shape[1]
        reduce, blocks = design.newton_reduction(self.by_qr), _block_count(design, self.by_qr)
        sums = design.runner.run(SumDiagonalBlocks(reduce, w, loss, 0, blocks))
        rounding, roots, condition = Rounding.of(design.basis, design.marginals), [], 0.0
        for block in sums.system:
            system = pooled(design.basis, block[None]).training()
            factorization = system.factorize(self.P, np.zeros((D, 1)), rounding, ~self.kept)
            cholesky = factorization.cholesky
            roots.append(cholesky.orthonormal(D))
            full_rank = cholesky.kept.sum() == self.kept.sum()
            condition = max(condition, cholesky.inverse_norm(D) if full_rank else math.inf)

        def precondition(residual: Array) -> Array:
            groups = zip(np.array_split(residual, len(roots)), roots, strict=True)
            result = np.vstack([group @ root @ root.T for group, root in groups]) / 2
            return result - result.mean(axis=0)

        first_order = TotalLoss.at(self, w)
        value, descent = first_order.value, -first_order.gradient
        size = math.sqrt(max(float(np.vdot(descent, precondition(descent))), 0.0))
        # Far from the optimum a rough step does as well as an exact one.
        goal = size * max(min(0.1, size / math.sqrt(value or 1.0)), 1e-4)
        product = functools.partial(self.hessian_product, w)
        step, used = conjugate_gradients(product, precondition, descent, goal, _MOST_PRODUCTS)
        return NewtonPoint(
            objective=self,
            w=w,
            value=value,
            gradient=first_order.gradient,
            step=step,
            decrement=float(np.vdot(descent, step)) / 2,
            condition=condition if used < _MOST_PRODUCTS else math.inf,
            separates=not sums.unseparated,
            factorization=factorization,
            system=pooled(design.basis, sums.system).training(),
            method="conjugate gradients",
        )
