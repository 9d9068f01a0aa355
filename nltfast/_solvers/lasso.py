"""The lasso, by Newton steps on a working set of terms. See "The lasso" in docs/wide.md."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.bounded import solve_rows
from nltfast._algebra.cholesky import factorize
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.pair_systems import PairSystems, contrasts
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.systems import System, Triangle
from nltfast._algebra.terms import LevelTerms
from nltfast._design.design import Design, require_gram_memory
from nltfast._losses import Loss
from nltfast._solvers.descent import Move, Point, Step, descend, line_search
from nltfast._solvers.objective import TotalLoss, separate_fits
from nltfast._solvers.smooth import SmoothSolver, converted, joined
from nltfast._solvers.solver import Progress, Solution, Stop
from nltfast._support.arrays import EPS, Array
from nltfast._support.memory import require_memory

# Terms join the working set at least this many at a time.
_FEWEST_NEW = 64
# A zero is optimal if its term's slope exceeds l1 by less than this share.
_SLACK = 1e-7
# Above this condition, a Gram matrix has too few digits left, and the rows give a QR instead.
_GRAM_LIMIT = 1e5


class Quadratic(NamedTuple):
    """‖A·(w - origin) - b‖² and a constant, for each column of b and row of the origin."""

    A: Array
    b: Array
    origin: Array
    sound: bool
    """False if rounding may have hidden a direction."""

    @classmethod
    def of(cls, systems: FoldSystems, stated: Basis, origin: Array) -> "Quadratic":
        """In the basis `stated`, which is that of the penalty."""
        terms = stated.terms
        redundant = terms.redundant if isinstance(terms, LevelTerms) else None
        A, b, sound = _triangular_form(systems.training(), terms.D, redundant)
        if systems.basis is not stated:
            A = A @ _change(stated, systems.basis)
        return cls(A, b, origin, sound)

    @classmethod
    def of_classes(cls, systems: PairSystems, stated: Basis, origin: Array) -> "Quadratic":
        """In the weights of all classes, term by term. The origin has a row for each class."""
        (classes, D), basis = origin.shape, systems.basis
        A, b, sound = _triangular_form(systems.training(), (classes - 1) * D)
        change = np.eye(D) if basis is stated else _change(stated, basis)
        return cls(A @ np.kron(change, contrasts(classes).T), b, origin.T.reshape(1, -1), sound)


def _triangular_form(
    system: System, size: int, redundant: Array | None = None
) -> tuple[Array, Array, bool]:
    """The `redundant` terms are known to depend on earlier ones, so no rounding hides them."""
    if isinstance(system, Triangle):
        return system.R[:size, :size], system.R[:size, size:], True
    cholesky = factorize(system.gram())
    explained = cholesky.kept if redundant is None else cholesky.kept | redundant
    sound = bool(explained.all()) and cholesky.inverse_norm(size) <= _GRAM_LIMIT
    return *cholesky.least_squares_form(system.projections), sound


def _change(stated: Basis, basis: Basis) -> Array:
    return stated.to_monomials(np.eye(stated.terms.D), basis.centre, 1 / basis.gain)


@dataclass(frozen=True, eq=False)
class _LassoLoss(TotalLoss):
    """In the basis of the penalties, which its gradient leaves out."""

    solver: "Lasso"

    def penalty(self, w: Array) -> float:
        return self.solver.penalty_of(w, self.design.basis)


@dataclass(frozen=True, eq=False)
class Lasso(SmoothSolver):
    whole: bool = False
    """Whether all terms are few enough to be the working set."""

    @property
    def uses_gram(self) -> bool:
        return self.whole

    def minimize(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        stated = self.penalty.basis(design.terms, design.marginals)
        if self.whole and loss.is_quadratic:
            solution, sound = self.from_systems(design.gram(), design.marginals)
            if not sound:
                solution = self.from_systems(design.qr(), design.marginals)[0]
            return self._measured(solution, design, loss)
        descents = []
        for own in separate_fits(design, loss):
            start = self.starts(_LassoLoss(own.in_basis(stated), loss, self), lower)[1]
            step = _LassoStep(self, own, loss, stated)
            descents.append(descend(step, start, self.max_iter).finished())
        return joined(
            design.in_basis(stated),
            descents,
            "lasso, newton" if self.whole else "lasso, working set",
        )

    def from_systems(self, systems: FoldSystems, marginals: Marginals) -> tuple[Solution, bool]:
        """Least squares with no pass, and whether the systems were good enough."""
        stated = self.penalty.basis(systems.basis.terms, marginals)
        A, b, origin, sound = model = Quadratic.of(systems, stated, systems.offset().T)
        w, reached = zip(*(self.minimum(model, t, stated) for t in range(len(origin))), strict=True)
        misfit = np.sum((A @ (w - origin).T - b) ** 2, axis=0)
        losses = np.maximum(systems.training().squares - np.sum(b**2, axis=0), 0.0) + misfit
        objective = float(np.mean(losses + [self.penalty_of(each, stated) for each in w]))
        stop = Stop.CONVERGED if all(reached) else Stop.ILL_CONDITIONED
        method = Progress(f"lasso, {systems.method}")
        return Solution(stated, np.array(w), objective, stop, method, training_loss=losses), sound

    def _measured(self, solution: Solution, design: Design, loss: Loss) -> Solution:
        """A loss from sums has cancelled if it is far below y's spread."""
        spread = design.marginals.weight * (design.statistics.y_high - design.statistics.y_low) ** 2
        assert solution.training_loss is not None
        if (solution.training_loss > 1e-7 * spread).all():
            return solution
        losses = design.in_basis(solution.basis).losses(loss, solution.w[None]).total[0, 0]
        objective = solution.objective + float(np.mean(losses - solution.training_loss))
        return dataclasses.replace(solution, objective=objective, training_loss=losses)

    def minimum(self, model: Quadratic, target: int, stated: Basis) -> tuple[Array, bool]:
        A, b, origin, _ = model
        b, start, size = b[:, target] + A @ origin[target], origin[target], A.shape[1]
        # A is triangular, so only its first rows hold the free intercepts, which can meet them.
        rows, free = (each // stated.terms.D * _free(self.penalty, stated) for each in A.shape)
        rest, rest_b = A[rows:, free:], b[rows:]
        if self.alpha:
            ridge = self.alpha**0.5 * np.eye(size - free)
            rest, rest_b = np.vstack([rest, ridge]), np.pad(rest_b, (0, size - free))
        w, reached = start.copy(), True
        if free < size:
            w[free:], reached = solve_rows(rest, rest_b, start[free:], self.l1)
        if free:  # Those of several classes get the sum 0.
            w[:free] = np.linalg.lstsq(A[:rows, :free], b[:rows] - A[:rows, free:] @ w[free:])[0]
        return w, reached


class _LassoStep(Step[Point]):
    """To the minimum of the penalties and the loss's quadratic model, on a working set of terms."""

    def __init__(self, solver: Lasso, design: Design, loss: Loss, stated: Basis) -> None:
        self.solver, self.design, self.loss, self.stated = solver, design, loss, stated
        self._complete = self._reached = False

    def propose(self, point: Point) -> Move:
        solver, w = self.solver, point.w
        working, self._complete = self._working_set(w, point.gradient)
        model, basis = self._model(w, working)
        best, self._reached = solver.minimum(model, 0, basis)
        step = np.zeros(w.shape)
        step[..., working] = best.reshape(len(working), *w.shape[:-1]).T - w[..., working]
        gain = solver.penalty_of(w, self.stated) - solver.penalty_of(w + step, self.stated)
        gain -= float(np.vdot(point.gradient, step))
        gain -= float(np.sum((model.A @ (best - model.origin[0])) ** 2))
        is_rounding = (np.abs(step) <= 16 * EPS * np.abs(w)).all()
        return Move(
            step, 0.0 if is_rounding else max(gain, 0.0), max(solver.tol, 1e-15) * point.scale
        )

    def verdict(self, point: Point) -> Stop | None:
        if not self._complete:
            return None
        return Stop.CONVERGED if self._reached else Stop.ILL_CONDITIONED

    def advance(self, point: Point, move: Move) -> Point | Stop:
        return line_search(point, move) or Stop.ILL_CONDITIONED

    def _working_set(self, w: Array, gradient: Array) -> tuple[Array, bool]:
        """The terms in use and those that most want in, and whether that is all who do."""
        if self.solver.whole:
            return np.arange(w.shape[-1]), True
        in_use, pull = np.atleast_2d(w).any(axis=0), np.abs(np.atleast_2d(gradient)).max(axis=0)
        wanting = np.flatnonzero(~in_use & (pull > self.solver.l1 * (1 + _SLACK)))
        used = np.union1d(0, np.flatnonzero(in_use))
        strongest = wanting[np.argsort(-pull[wanting])[: max(len(used), _FEWEST_NEW)]]
        return np.union1d(used, strongest), len(strongest) == len(wanting)

    def _model(self, w: Array, working: Array) -> tuple[Quadratic, Basis]:
        """The loss near w, on the working set, and the basis of that set."""
        design, loss, stated = self.design, self.loss, self.stated
        origin, remedy = w[..., working], "Those are the terms in use, so raise l1."
        if self.solver.whole:
            basis, start = stated, converted(w, stated, design.basis)
        else:
            basis = dataclasses.replace(stated, terms=stated.terms.subset(working))
            require_gram_memory(basis.terms, remedy=remedy)
            design, start = design.in_basis(basis), origin
        if loss.joint:
            require_memory(80 * origin.size**2, len(working), "the lasso of all classes", remedy)
        for by_qr in (False, True):
            if loss.joint:
                systems = design.class_systems(loss, start, by_qr)[0]
                model = Quadratic.of_classes(systems, basis, origin)
            else:
                model = Quadratic.of(
                    design.newton_system(loss, start, by_qr)[0], basis, origin[None]
                )
            if model.sound:
                break
        return model, basis


def _free(penalty: Penalty, basis: Basis) -> int:
    return int(penalty.frees_intercept(basis.terms))
