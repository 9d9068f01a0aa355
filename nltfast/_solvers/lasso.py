"""The lasso, by Newton steps on a working set of terms. See "The lasso" in docs/wide.md."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.bounded import solve_rows
from nltfast._algebra.cholesky import factorize
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.systems import System, Triangle
from nltfast._algebra.terms import ListedTerms
from nltfast._design.design import Design, require_gram_memory
from nltfast._losses import Loss
from nltfast._solvers.class_systems import contrasts, in_unknowns
from nltfast._solvers.descent import Move, Point, Step, descend, line_search
from nltfast._solvers.objective import TotalLoss, separate_targets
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
_REMEDY = "Those are the terms in use, so raise l1."


class Quadratic(NamedTuple):
    """‖A·change - b‖² and a constant, for each column of b. Weights of classes go term by term."""

    A: Array
    b: Array
    sound: bool
    """False if rounding may have hidden a direction."""

    @classmethod
    def of(cls, system: System, basis: Basis, stated: Basis, scores: int = 1) -> "Quadratic":
        """From a system in `basis`, for weights in `stated`, which is that of the penalty."""
        terms, C = stated.terms, contrasts(scores)
        size, sound = terms.D * C.shape[1], True
        if isinstance(system, Triangle):
            A, b = system.R[:size, :size], system.R[:size, size:]
        else:
            cholesky = factorize(system.gram())
            A, b = cholesky.least_squares_form(system.projections)
            # Some levels are known to depend on earlier ones, so no rounding hides those.
            known = terms.redundant.repeat(C.shape[1]) if isinstance(terms, ListedTerms) else False
            sound = all(cholesky.kept | known) and cholesky.inverse_norm(size) <= _GRAM_LIMIT
        if basis is not stated or scores > 1:
            A = A @ np.kron(stated.change_to(basis), C.T)
        return cls(A, b, sound)


@dataclass(frozen=True, eq=False)
class Lasso(SmoothSolver):
    whole: bool = False
    """Whether all terms are few enough to be the working set."""

    @property
    def uses_gram(self) -> bool:
        return self.whole

    def minimize(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        if self.whole and loss.is_quadratic:
            return self._from_sums(design, loss)
        stated, descents = design.in_basis(self.penalty.basis(design.terms, design.marginals)), []
        for target in separate_targets(design, loss):
            objective = _LassoLoss(stated, loss, target=target, solver=self)
            start, step = self.starts(objective, lower)[1], _LassoStep(objective, design)
            descents.append(descend(step, start, self.max_iter).finished())
        return joined(stated, descents, "lasso, newton" if self.whole else "lasso, working set")

    def _from_sums(self, design: Design, loss: Loss) -> Solution:
        solution, sound = self.from_systems(design.gram(), design.marginals)
        if not sound:
            solution = self.from_systems(design.qr(), design.marginals)[0]
        # A loss from sums has cancelled if it is far below y's spread.
        spread = design.marginals.weight * (design.statistics.y_high - design.statistics.y_low) ** 2
        assert solution.training_loss is not None
        if (solution.training_loss > 1e-7 * spread).all():
            return solution
        losses = design.in_basis(solution.basis).losses(loss, solution.w)
        objective = solution.objective + float(np.mean(losses - solution.training_loss))
        return replace(solution, objective=objective, training_loss=losses)

    def from_systems(self, systems: FoldSystems, marginals: Marginals) -> tuple[Solution, bool]:
        """Least squares with no pass, and whether the systems were good enough."""
        stated, origins = self.penalty.basis(systems.basis.terms, marginals), systems.origin().T
        A, b, sound = Quadratic.of(systems.training(), systems.basis, stated)
        minima = [self.minimum(A, *each, stated) for each in zip(b.T, origins, strict=True)]
        w, reached = map(np.array, zip(*minima, strict=True))
        misfit = np.sum((A @ (w - origins).T - b) ** 2, axis=0)
        losses = np.maximum(systems.training().squares - np.sum(b**2, axis=0), 0.0) + misfit
        objective = float(losses.sum() + self.penalty_of(w, stated)) / len(w)
        stop = Stop.CONVERGED if reached.all() else Stop.ILL_CONDITIONED
        progress = Progress(f"lasso, {systems.method}")
        return Solution(stated, w, objective, stop, progress, training_loss=losses), sound

    def minimum(self, A: Array, b: Array, origin: Array, stated: Basis) -> tuple[Array, bool]:
        """Of ‖A·(w - origin) - b‖² and the penalties, and whether it was reached."""
        b = b + A @ origin
        w = origin.copy()
        reached = True
        # A is triangular, so only its first rows hold the free intercepts, which can meet them.
        rows, free = (
            np.array(A.shape) // stated.terms.D * self.penalty.frees_intercept(stated.terms)
        )
        rest, rest_b, covered = A[rows:, free:], b[rows:], len(w) - free
        if self.alpha:
            rest = np.vstack([rest, self.alpha**0.5 * np.eye(covered)])
            rest_b = np.pad(rest_b, (0, covered))
        if covered:
            w[free:], reached = solve_rows(rest, rest_b, w[free:], self.l1)
        if free:  # Those of several classes get the sum 0.
            w[:free] = np.linalg.lstsq(A[:rows, :free], b[:rows] - A[:rows, free:] @ w[free:])[0]
        return w, reached


@dataclass(frozen=True, eq=False)
class _LassoLoss(TotalLoss):
    """In the basis of the penalties, which its gradient leaves out."""

    solver: Lasso = field(kw_only=True)

    def penalty(self, w: Array) -> float:
        return self.solver.penalty_of(w, self.design.basis)


class _LassoStep(Step[Point]):
    """To the minimum of the penalties and the loss's quadratic model, on a working set of terms."""

    def __init__(self, objective: _LassoLoss, design: Design) -> None:
        """The design has the basis of the first pass, in which all terms are summed quickest."""
        self.objective, self.solver, self.design = objective, objective.solver, design
        self._complete = self._reached = False

    def propose(self, point: Point) -> Move:
        w, penalty = point.w, self.objective.penalty
        working, self._complete = self._working_set(w, point.gradient)
        origin = w[:, working].T.ravel()
        (A, b, _), stated = self._model(w, working)
        best, self._reached = self.solver.minimum(A, b[:, 0], origin, stated)
        step = np.zeros(w.shape)
        step[:, working] = (best - origin).reshape(-1, len(w)).T
        rise = float(np.vdot(point.gradient, step) + np.sum((A @ (best - origin)) ** 2))
        is_rounding = (np.abs(step) <= 16 * EPS * np.abs(w)).all()
        gain = 0.0 if is_rounding else max(penalty(w) - penalty(w + step) - rise, 0.0)
        return Move(step, gain, max(self.solver.tol, 1e-15) * point.scale)

    def verdict(self, point: Point) -> Stop | None:
        if not self._complete:
            return None
        return Stop.CONVERGED if self._reached else Stop.ILL_CONDITIONED

    def advance(self, point: Point, move: Move) -> Point | Stop:
        return line_search(point, move) or Stop.ILL_CONDITIONED

    def _working_set(self, w: Array, gradient: Array) -> tuple[Array, bool]:
        """The terms in use and those that most want in, and whether that is all who do."""
        if self.solver.whole:
            return np.arange(w.shape[1]), True
        in_use = w.any(axis=0)
        pull = np.abs(gradient).max(axis=0)
        wanting = np.flatnonzero(~in_use & (pull > self.solver.l1 * (1 + _SLACK)))
        used = np.union1d(0, np.flatnonzero(in_use))
        strongest = wanting[np.argsort(-pull[wanting])[: max(len(used), _FEWEST_NEW)]]
        return np.union1d(used, strongest), len(strongest) == len(wanting)

    def _model(self, w: Array, working: Array) -> tuple[Quadratic, Basis]:
        """The loss near w, on the working set, and the basis of that set."""
        design, stated = self.design, self.objective.design.basis
        if self.solver.whole:
            w = converted(w, stated, design.basis)
        else:
            w, stated = w[:, working], replace(stated, terms=stated.terms.subset(working))
            require_gram_memory(stated.terms, remedy=_REMEDY)
            design = design.in_basis(stated)
        if len(w) > 1:
            require_memory(80 * w.size**2, len(working), "the lasso of all classes", _REMEDY)
        for by_qr in (False, True):
            systems = replace(self.objective, design=design).newton_sums(w, by_qr).systems
            system = in_unknowns(design.basis, systems, len(w))
            model = Quadratic.of(system, design.basis, stated, len(w))
            if model.sound:
                break
        return model, stated
