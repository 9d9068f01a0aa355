"""The objective of three or more classes. See "Softmax" in docs/numerics.md."""

import math
from dataclasses import dataclass

import numpy as np

from nltfast._algebra.cholesky import factorize
from nltfast._algebra.pair_systems import contrasts, to_classes, to_unknowns
from nltfast._algebra.plans import entry_count, uses_moments
from nltfast._algebra.rank import CHEAP_FACTOR_TERMS, Rounding, clear_columns, equal_rows
from nltfast._algebra.systems import Factorization
from nltfast._algebra.terms import Terms, all_terms
from nltfast._design.design import Design
from nltfast._losses import SATURATED
from nltfast._solvers.conjugate_gradients import conjugate_gradients
from nltfast._solvers.objective import ROW_COST, Objective, Point
from nltfast._support.arrays import Array
from nltfast._support.memory import memory_limit

# A step by conjugate gradients is charged as this many gradients, and may take that many products.
_EXPECTED_GRADIENTS, _MOST_PRODUCTS = 60, 1000
# A Hessian of up to this many multiply-adds takes a fraction of a second, and gives sure digits.
_ALWAYS_DIRECT = 2e9


def _costs(design: Design, by_qr: bool) -> tuple[float, float]:
    classes, D = design.runner.targets, design.terms.D
    system = design.newton_reduction(by_qr).cost + 6 * D + ROW_COST / 2
    factor = ((classes - 1) * D) ** 3 / design.marginals.rows
    gradient = classes * (3 * D + ROW_COST)
    return gradient, gradient + math.comb(classes, 2) * system + factor


def hessian_is_worthwhile(design: Design, by_qr: bool) -> bool:
    classes, terms = design.runner.targets, design.terms
    entries = terms.D**2 if by_qr else entry_count(terms, uses_moments(design.basis))
    floats = 8 * ((classes - 1) * terms.D) ** 2 + 16 * math.comb(classes, 2) * entries
    gradient, hessian = _costs(design, by_qr)
    affordable = max(_ALWAYS_DIRECT / design.marginals.rows, _EXPECTED_GRADIENTS * gradient)
    return 8 * floats <= memory_limit() // 2 and hessian <= affordable


class SoftmaxObjective(Objective):
    """w has a row for each class, and the rows sum to 0."""

    @property
    def costs(self) -> tuple[float, float]:
        return _costs(self.design, self.by_qr)

    def measure(self, w: Array) -> Point:
        systems, sums = self.design.pair_systems(self.loss, w, self.by_qr)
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
        if not (few := terms.within(max(4 * CHEAP_FACTOR_TERMS // len(w), 1))):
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


@dataclass(frozen=True, eq=False)
class HessianFreeObjective(SoftmaxObjective):
    """Steps are by conjugate gradients, which ZᵀZ preconditions."""

    gram: Factorization

    sums_hessian = False

    @property
    def costs(self) -> tuple[float, float]:
        return (gradient := super().costs[0]), _EXPECTED_GRADIENTS * gradient

    def at(self, w: Array, ceiling: float = math.inf) -> Point:
        design, loss = self.design, self.loss
        total, gradient = design.gradient(loss, w)
        value, gradient = total + self.penalty(w), gradient + 2 * self.pull(w)
        step, used, cholesky = np.zeros(w.shape), 0, self.gram.cholesky
        if value <= ceiling:
            precondition = self.gram_inverse(self.gram)
            size = math.sqrt(max(float(np.vdot(gradient, precondition(gradient))), 0.0))
            # Far from the optimum a rough step does as well as an exact one.
            share = max(min(0.1, size / math.sqrt(value)), 1e-4)
            step, used = conjugate_gradients(
                lambda v: design.hessian_product(loss, w, v) + 2 * self.pull(v),
                precondition,
                -gradient,
                share * size,
                _MOST_PRODUCTS,
            )
        return Point(
            objective=self,
            w=w,
            value=value,
            step=step,
            decrement=-float(np.vdot(gradient, step)) / 2,
            condition=cholesky.inverse_norm(w.shape[1]) if used < _MOST_PRODUCTS else math.inf,
            separates=self.P is None and not design.losses(loss.error, w[None]).total.any(),
            factorization=self.gram,
            system=self.gram.system,
            method="conjugate gradients",
        )
