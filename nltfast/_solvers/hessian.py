"""An objective whose points come with a factor of their Hessian, and so with a Newton step.

See "Newton's method" in docs/numerics.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import substitute
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.rank import CHEAP_FACTOR_TERMS, Rounding, independent_on
from nltfast._algebra.systems import Factorization, System, Triangle
from nltfast._algebra.terms import Terms
from nltfast._design.conditioning import MOST_SWEEPS, affords_double_double, transformed
from nltfast._design.derivatives import NewtonSums, SampleBySaturation, Slopes, SumSlopesAlong
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._solvers.bounds import Bounds
from nltfast._solvers.descent import Point
from nltfast._solvers.least_squares import CHOLESKY_LIMIT
from nltfast._solvers.objective import Operator, TotalLoss
from nltfast._support.arrays import EPS, Array, may_overflow

# Above this condition of the weighted Z, scores in float64 lose their ninth digit.
_QR_LIMIT = 1e7
# A basis that is in double-double already is renewed from this one on, which costs only a pass.
_AGAIN_LIMIT = 1e4
# Above this condition, a Hessian no longer shows whether the optimum is reached.
MOST_CONDITION = 1e11
# What a loss and its derivatives cost on one row, in multiply-adds.
ROW_COST = 300
# And what it costs a map to make one input, in every pass.
_MAPPING_COST = 200


@dataclass(frozen=True, eq=False)
class NewtonObjective(TotalLoss):
    """Σ weight·loss + ‖Pw‖², over the kept terms."""

    P: Array | None
    kept: Array
    penalty_in: Callable[[Basis], Array | None]
    """Gives P for another basis."""
    by_qr: bool
    bounds: Bounds | None = None

    sums_hessian = True

    @property
    def costs(self) -> tuple[float, float]:
        """Of a gradient and of a Hessian, in multiply-adds for each row."""
        design, D = self.design, self.design.terms.D
        row = ROW_COST + (_MAPPING_COST * design.terms.d if design.runner.reader.maps else 0)
        system = design.newton_reduction(self.by_qr).cost + 6 * D
        return 4 * D + row, 2 * D + row + system + D**3 / design.marginals.rows

    def penalty(self, w: Array) -> float:
        return 0.0 if self.P is None else float(np.sum(np.square(w @ self.P.T)))

    def pull(self, w: Array) -> Array:
        return np.zeros(w.shape) if self.P is None else w @ self.P.T @ self.P

    def to_unknowns(self, w: Array) -> Array:
        """The coordinates of a factorization."""
        return w

    def from_unknowns(self, unknowns: Array) -> Array:
        return unknowns

    def gram_inverse(self, gram: Factorization) -> Operator:
        """The inverse of the Hessian, were every row's curvature the typical one."""
        root = gram.cholesky.orthonormal(self.design.terms.D)
        curvature = typical_curvature(self.design, self.loss)
        if not self.loss.joint:
            return lambda gradient: root @ (gradient @ root) / curvature
        # A rare class has less, unless a penalty makes up for it.
        shares = np.maximum((self.design.statistics.y_mean[:, None] + 1) / 2, curvature / 100)

        def inverse(gradient: Array) -> Array:
            step = gradient @ root @ root.T / shares
            return step - step.mean(axis=0)

        return inverse

    @may_overflow
    def at(self, w: Array, origin: Point | None = None) -> "NewtonPoint":
        """One pass, and more where a point below the origin needs a QR or a better basis."""
        ceiling = origin.value if origin else math.inf
        point = self.measure(w)
        if not (self.by_qr or point.condition <= CHOLESKY_LIMIT) and point.value <= ceiling:
            point = replace(self, by_qr=True).measure(w)
        for _ in range(MOST_SWEEPS):
            if not (point.value <= ceiling and point.wants_better_basis()):
                break
            point = point.orthogonalized()
        return point

    def measure(self, w: Array) -> "NewtonPoint":
        systems, sums = self.design.newton_system(self.loss, w, self.by_qr)
        rounding = Rounding.of(self.design.basis, self.design.marginals)
        factorization = systems.training().factorize(self.P, w[:, None], rounding, ~self.kept)
        point = self._point(w, sums, factorization, systems, self.kept.sum())
        return point.within(self.bounds) if self.bounds and math.isfinite(point.value) else point

    def _point(
        self,
        w: Array,
        sums: NewtonSums,
        factorization: Factorization,
        systems: FoldSystems,
        rank: int,
    ) -> "NewtonPoint":
        cholesky, projections = factorization.cholesky, factorization.projections
        full_rank = cholesky.kept.sum() == rank
        return NewtonPoint(
            objective=self,
            w=w,
            value=float(sums.loss + self.penalty(w)),
            gradient=self.from_unknowns(-2 * cholesky.root() @ projections[:, 0]),
            step=self.from_unknowns(cholesky.backward(projections)[:, 0]),
            decrement=float(np.sum(projections**2)),
            condition=cholesky.inverse_norm(len(projections)) if full_rank else math.inf,
            separates=self.loss.has_probabilities and not sums.unseparated,
            factorization=factorization,
            system=systems.training(),
            method=systems.method,
        )

    def lacks_rank(self, w: Array, saturated: Array, others: Array, terms: Terms) -> bool:
        """Whether the saturated rows hold some direction that the others do not."""
        if not len(others):
            return True
        rank = independent_on(others, terms).sum()
        return bool(rank < independent_on(np.vstack([others, saturated]), terms).sum())


def typical_curvature(design: Design, loss: Loss) -> float:
    """That of a row whose y and whose prediction are both the mean."""
    means = design.statistics.y_mean
    if loss.parabola:
        return 2 * loss.parabola[0]
    if loss.joint:
        return 1 / len(means)
    curvature = float(loss.derivatives(means, loss.link(means))[2][0])
    return curvature if 1e-200 < curvature < math.inf else 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class NewtonPoint(Point):
    objective: NewtonObjective
    step: Array
    decrement: float
    """What the step would gain if the objective were quadratic."""
    condition: float
    separates: bool
    factorization: Factorization
    system: System
    """ZᵀWZ, in D unknowns whatever the loss."""
    method: str
    ends: Array | None = None
    """As in `Nearest`, at the end of the step."""

    def within(self, bounds: Bounds) -> "NewtonPoint":
        """With the step to the quadratic's minimum within the bounds, and its least gain."""
        basis, factorization = self.objective.design.basis, self.factorization
        w, change, ends = bounds.nearest(basis, factorization.cholesky, self.w + self.step)
        decrement = float(np.sum((factorization.projections[:, 0] + change) ** 2))
        separates = self.separates and bounds.admit_multiples(basis, self.w)
        return replace(self, step=w - self.w, decrement=decrement, separates=separates, ends=ends)

    @property
    def has_sound_hessian(self) -> bool:
        """Whether it can stand in for those of other points."""
        return self.condition <= _QR_LIMIT and self.objective.sums_hessian

    def inverse(self) -> Operator:
        """That of the Hessian."""
        objective, cholesky = self.objective, self.factorization.cholesky
        root = cholesky.orthonormal(len(cholesky.kept))
        return lambda v: objective.from_unknowns(root @ (objective.to_unknowns(v) @ root)) / 2

    def wants_better_basis(self) -> bool:
        """Double-double is slow, so it waits until rounding could hide the gain that is left."""
        design = self.objective.design
        already = isinstance(design.basis, DoubleDoubleBasis)
        hidden = max(1e-9, 100 * EPS * self.condition) * self.scale
        if self.condition <= (_AGAIN_LIMIT if already else _QR_LIMIT) or self.decrement > hidden:
            return False
        essential = already or not self.condition <= MOST_CONDITION
        affordable = isinstance(self.system, Triangle) and affords_double_double(design, essential)
        return affordable and not self.is_unbounded()

    def orthogonalized(self) -> "NewtonPoint":
        """The same polynomial, in a basis that suits the rows that now have curvature."""
        objective, system = self.objective, self.system
        assert isinstance(system, Triangle)
        T = system.gram_schmidt(objective.P, objective.kept, objective.design.terms)[0]
        design = transformed(objective.design, T)
        objective = replace(objective, design=design, P=objective.penalty_in(design.basis))
        return objective.measure(substitute(T, self.w.T).T.copy())

    def is_unbounded(self) -> bool:
        """Whether some direction is held only by saturated rows, which gain by going further."""
        objective, design = self.objective, self.objective.design
        terms = design.terms.within(CHEAP_FACTOR_TERMS)
        if objective.P is not None or not terms:
            return False
        y_mean = float(design.statistics.y_mean[0])
        job = SampleBySaturation(design.basis, self.w, objective.loss, y_mean, size=4096)
        saturated, others = design.runner.run(job)
        return bool(len(saturated)) and objective.lacks_rank(self.w, saturated, others, terms)

    def is_settled(self) -> bool:
        """Whether the quadratic model holds on every row, however far or light, over the step."""
        design, loss = self.objective.design, self.objective.loss
        basis, marginals = design.basis, design.marginals
        if basis.is_plain and not design.runner.weighted:
            reach = np.maximum(marginals.high - basis.centre, basis.centre - marginals.low)
            largest = np.max(np.abs(self.step) @ basis.terms.values_at(reach * basis.gain))
            # Without a bound on the curvature, a row may be light for having a small mean.
            if largest < (0.1 if loss.classifies else 1e-3) * loss.unit:
                return True
        return not self.along(np.empty(0)).unsettled

    def along(self, lengths: Array) -> Slopes:
        """The slope of the objective along the step, at each w + length·step. One pass."""
        objective, design = self.objective, self.objective.design
        job = SumSlopesAlong(design.basis, self.w, self.step, lengths, objective.loss)
        sums, pull = design.runner.run(job), objective.pull(self.step)
        of_penalty = 2 * (np.vdot(self.w, pull) + lengths * np.vdot(self.step, pull))
        return sums._replace(slopes=sums.slopes + of_penalty)
