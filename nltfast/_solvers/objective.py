"""A smooth objective over a Design, and the steps that Newton's method takes on it.

See "Newton's method" in docs/numerics.md.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import substitute
from nltfast._algebra.rank import CHEAP_FACTOR_TERMS, Rounding, independent_on
from nltfast._algebra.systems import Factorization, Triangle
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._solvers.least_squares import CHOLESKY_LIMIT
from nltfast._support.arrays import EPS, Array

# Above this condition of the weighted Z, scores in float64 lose their ninth digit.
_QR_LIMIT = 1e7
_LENGTHS = 2.0 ** np.arange(-12, 13)


class Objective(NamedTuple):
    """Σ weight·loss + ‖Pw‖², over the kept terms."""

    design: Design
    loss: Loss
    P: Array | None
    kept: Array
    penalty_in: Callable[[Basis], Array | None]
    """Gives P for another basis."""
    by_qr: bool

    def penalty(self, w: Array) -> Array:
        return np.sum(np.square(0 * w if self.P is None else w @ self.P.T), axis=-1)

    def values(self, w: Array) -> Array:
        """For each row of w, in one pass."""
        losses = self.design.losses(self.loss, w[:, None]).total.reshape(-1)
        return np.nan_to_num(losses + self.penalty(w), nan=np.inf)

    def at(self, w: Array, ceiling: float = math.inf) -> "Point":
        """One pass, and more where a point below the ceiling needs a QR or a better basis."""
        point = self._measure(w)
        if not (self.by_qr or point.condition <= CHOLESKY_LIMIT) and point.value <= ceiling:
            point = self._replace(by_qr=True)._measure(w)
        for _ in range(3 if self.design.affords_double_double else 0):
            # Double-double is slow, so it waits until rounding could hide the gain that is left.
            hidden = max(1e-9, 100 * EPS * point.condition) * abs(point.value)
            good_enough = point.condition <= _QR_LIMIT or point.decrement > hidden
            if good_enough or not point.value <= ceiling or point.is_unbounded():
                break
            point = point.orthogonalized()
        return point

    def _measure(self, w: Array) -> "Point":
        systems, sums = self.design.newton_system(self.loss, w, self.by_qr)
        rounding = Rounding.of(self.design.basis, self.design.marginals)
        factorization = systems.training().factorize(self.P, w[:, None], rounding, ~self.kept)
        cholesky, projections = factorization.cholesky, factorization.projections
        full_rank = cholesky.kept.sum() == self.kept.sum()
        return Point(
            objective=self,
            w=w,
            value=float(sums.loss + self.penalty(w)),
            step=cholesky.backward(projections)[:, 0],
            decrement=float(np.sum(projections**2)),
            condition=cholesky.inverse_norm(len(w)) if full_rank else math.inf,
            separates=self.loss.distribution == "bernoulli" and not sums.unseparated,
            factorization=factorization,
            method=systems.method,
        )


class Point(NamedTuple):
    objective: Objective
    w: Array
    value: float
    step: Array
    decrement: float
    """What the step would gain if the objective were quadratic."""
    condition: float
    separates: bool
    factorization: Factorization
    method: str

    def orthogonalized(self) -> "Point":
        """The same polynomial, in a basis that suits the rows that now have curvature."""
        objective, system = self.objective, self.factorization.system
        assert isinstance(system, Triangle)
        T = system.gram_schmidt(objective.P, objective.kept, objective.design.terms)[0]
        design = objective.design.transformed(T)
        objective = objective._replace(design=design, P=objective.penalty_in(design.basis))
        return objective._measure(substitute(T, self.w))

    def is_unbounded(self) -> bool:
        """Whether some direction is held only by saturated rows, which gain by going further."""
        design, loss = self.objective[:2]
        if self.objective.P is not None or not (terms := design.terms.within(CHEAP_FACTOR_TERMS)):
            return False
        saturated, others = design.sample_by_saturation(loss, self.w, 4096)
        if not len(saturated) or not len(others):
            return bool(len(saturated))
        rank = independent_on(others, terms).sum()
        return bool(rank < independent_on(np.vstack([others, saturated]), terms).sum())

    def is_settled(self) -> bool:
        """Whether the quadratic model holds on every row, however far or light, over the step."""
        design, loss = self.objective[:2]
        basis, marginals = design.basis, design.marginals
        if basis.is_plain and not design.runner.reader.weighted:
            reach = np.maximum(marginals.high - basis.centre, basis.centre - marginals.low)
            if np.abs(self.step) @ basis.terms.values_at(reach * basis.gain) < 0.1:
                return True
        return not design.along(loss, self.w, self.step, np.empty(0)).unsettled

    def line_search_by_values(self) -> "Point | None":
        """The full step if it gains, or else the best of ever shorter ones."""
        trial = self.objective.at(self.w + self.step, self.value)
        if trial.value <= self.value + 1e-14 * abs(self.value) - 1e-4 * self.decrement:
            return trial
        for halvings in np.arange(1, 129).reshape(-1, 8):
            values = self.objective.values(w := self.w + np.outer(0.5**halvings, self.step))
            if values.min() < self.value:
                return self.objective.at(w[values.argmin()])
        return None

    def line_search_by_slopes(self) -> "Point | None":
        """For gains too small to see in the value: the longest step that still goes downhill."""
        design, loss, P = self.objective[:3]
        slopes = design.along(loss, self.w, self.step, _LENGTHS).slopes
        if P is not None:
            slopes += 2 * (self.w + np.outer(_LENGTHS, self.step)) @ P.T @ (P @ self.step)
        # The slope starts at twice the decrement. A little uphill lets the full step through.
        downhill = slopes <= np.where(_LENGTHS == 1, 0.2 * self.decrement, 0.0)
        if not downhill.any():
            return None
        return self.objective.at(self.w + _LENGTHS[downhill][-1] * self.step)
