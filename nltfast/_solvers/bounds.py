"""Fits with bounds on their raw weights. See "Bounds" in docs/numerics.md."""

import difflib
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.bounded import solve_rows
from nltfast._algebra.cholesky import Cholesky, substitute_transposed
from nltfast._algebra.rank import with_dropped_zeroed
from nltfast._algebra.terms import Terms
from nltfast._design.design import Design
from nltfast._losses import Loss
from nltfast._solvers.hessian import NewtonObjective, NewtonPoint
from nltfast._solvers.least_squares import LeastSquares
from nltfast._solvers.newton import Newton
from nltfast._solvers.solver import PenalizedSolver, Solution, Solver
from nltfast._support.arrays import Array

# In an alias, a term this far below the largest is rounding.
_ROUNDING = 1e-9


class Nearest(NamedTuple):
    w: Array
    change: Array
    """From the weights that were given, in the factor's orthonormal coordinates."""
    ends: Array
    """The (2, D) bounds. Both ends of a weight that is held are the one that holds it."""


class Bounds(NamedTuple):
    names: tuple[str, ...]
    ends: Array
    """Of shape (2, D): the lowest and the highest raw weight of each term."""

    @classmethod
    def of(
        cls, solver: PenalizedSolver, terms: Terms, inputs: tuple[str, ...] | None, scores: int
    ) -> "Bounds | None":
        if not solver.bounds:
            return None
        if solver.l1:
            raise ValueError("bounds do not go with l1. Leave out one of them, or use an alpha.")
        if scores > 1:
            raise ValueError("bounds are for one target, or two classes. Fit each score alone.")
        inputs = inputs or tuple(f"x{j}" for j in range(terms.d))
        names = tuple(terms.name(term, inputs) for term in range(terms.D))
        ends = np.outer([-np.inf, np.inf], np.ones(terms.D))
        for name, own in solver.bounds.items():
            if name not in names:
                near = difflib.get_close_matches(str(name), names, 8, 0.0)
                raise ValueError(
                    f"bounds names the term {name!r}, which this fit lacks. Use the names of "
                    f"Model.term_names, such as {', '.join(map(repr, near))}."
                )
            ends[:, names.index(name)] = own
        return cls(names, ends)

    def solver_for(self, free: Solver) -> Solver:
        kind = _BoundedSquares if isinstance(free, LeastSquares) else _BoundedNewton
        return kind(**vars(free), limits=self)

    def nearest(self, basis: Basis, cholesky: Cholesky, w: Array) -> Nearest:
        """The minimum within the bounds of the factor's quadratic, whose free minimum is w."""
        root, ends = cholesky.orthonormal(basis.terms.D), self.ends.copy()
        raw = _raw_weights(basis, cholesky, np.column_stack([w, root]))
        bounded = np.flatnonzero(np.isfinite(ends).any(axis=0) & cholesky.kept)
        at, moves = raw[bounded, 0], raw[bounded, 1:]
        # The shortest change that takes those weights to u has the length ‖A·(u - at)‖.
        A = substitute_transposed(np.asarray(np.linalg.qr(moves.T, "r")), np.eye(len(at)))
        best = solve_rows(A, A @ at, at, 0.0, *ends[:, bounded])[0]
        held = (best == ends[:, bounded]).any(axis=0)
        ends[:, bounded[held]] = best[held]
        # The shortest change that meets those bounds is as accurate as a QR of their rows.
        Q, R = np.linalg.qr(moves[held].T)
        change = Q @ substitute_transposed(R, (best - at)[held])
        return Nearest(w + root @ change, change, ends)

    def least_squares(self, free: Solution) -> Solution:
        """The minimum within the bounds follows from the free one's factor, with no pass."""
        assert free.factorization is not None
        w, change, ends = self.nearest(free.basis, free.factorization.cholesky, free.w[0])
        solution = self.holding(free, ends)
        if not change.any():
            return solution
        objective = free.objective + float(change @ change)
        loss = np.maximum([objective - free.factorization.penalty(w)], 0.0)
        return replace(solution, w=w[None], w_residue=None, objective=objective, training_loss=loss)

    def holding(self, solution: Solution, ends: Array) -> Solution:
        """With a factor for standard errors, which take the weights at their bounds as given."""
        assert solution.factorization is not None
        basis, cholesky = solution.basis, solution.factorization.cholesky
        self._require_determined(basis, cholesky, ends)
        raw = _raw_weights(basis, cholesky, np.eye(basis.terms.D))
        cholesky = cholesky.holding(raw[(ends[0] == ends[1]) & cholesky.kept])
        factorization = solution.factorization._replace(cholesky=cholesky)
        return replace(solution, factorization=factorization, bounds=ends)

    def _require_determined(self, basis: Basis, cholesky: Cholesky, ends: Array) -> None:
        """A dropped term has the weight 0, which is wrong if it could stand in for a held one."""
        if not len(cholesky.dropped):
            return
        aliases = cholesky.null_vectors(basis.terms.D)
        scaled = basis.to_monomials(aliases, np.zeros(basis.terms.d), 1 / basis.gain)
        is_aliased = (np.abs(scaled) > _ROUNDING * np.abs(scaled).max(axis=0)).any(axis=1)
        binds = np.where(cholesky.kept, ends[0] == ends[1], (ends[0] > 0) | (ends[1] < 0))
        if (binds & is_aliased).any():
            term = (binds & is_aliased).argmax()
            raise ValueError(
                f"The data cannot tell the term {self.names[term]!r} from others, so it is unclear "
                "what its bound is to hold. Leave out terms that others give, or use an alpha."
            )


def _raw_weights(basis: Basis, cholesky: Cholesky, columns: Array) -> Array:
    return basis.to_raw(with_dropped_zeroed(basis, cholesky, columns))


@dataclass(frozen=True, eq=False)
class _BoundedSquares(LeastSquares):
    limits: Bounds = field(kw_only=True)

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        return self.limits.least_squares(super().solve(design, loss, lower))


@dataclass(frozen=True, eq=False)
class _BoundedNewton(Newton):
    limits: Bounds = field(kw_only=True)

    def objective(self, design: Design, loss: Loss, ridge: Solution) -> NewtonObjective:
        return _BoundedObjective(**vars(super().objective(design, loss, ridge)), bounds=self.limits)


@dataclass(frozen=True, eq=False, kw_only=True)
class _BoundedObjective(NewtonObjective):
    """Each step goes to the quadratic's minimum within the bounds."""

    bounds: Bounds

    longest_step = 1.0

    def start(self, w: Array) -> NewtonPoint:
        return self.at(self.bounds.nearest(self.design.basis, self.gram.cholesky, w[0]).w[None])

    def measure(self, w: Array) -> NewtonPoint:
        point, basis = super().measure(w), self.design.basis
        if not math.isfinite(point.value):
            return point
        cholesky, projections = point.factorization.cholesky, point.factorization.projections
        nearest = self.bounds.nearest(basis, cholesky, (w + point.step)[0])
        least_gain = float(np.sum((projections[:, 0] + nearest.change) ** 2))
        # A polynomial that separates the classes grows without end only if no bound stops it.
        ahead = np.choose(_raw_weights(basis, cholesky, w.T)[:, 0] > 0, self.bounds.ends)
        separates = point.separates and bool(np.isinf(ahead).all())
        return replace(point, step=nearest.w - w, decrement=least_gain, separates=separates)

    def completed(self, solution: Solution, point: NewtonPoint) -> Solution:
        solution, factorization = super().completed(solution, point), point.factorization
        if not math.isfinite(point.value):
            return solution
        free = point.w[0] + factorization.cholesky.backward(factorization.projections)[:, 0]
        ends = self.bounds.nearest(solution.basis, factorization.cholesky, free).ends
        return self.bounds.holding(solution, ends)
