"""The lasso, by Newton steps on a working set of terms. See "The lasso" in docs/wide.md."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import factorize
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.lasso import solve_lasso
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.systems import Triangle
from nltfast._design.design import Design, require_gram_memory
from nltfast._losses import Loss, Squared
from nltfast._solvers.solver import IterativeSolver, Solution, Stop
from nltfast._support.arrays import Array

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
        system, basis, D = systems.training(), systems.basis, stated.terms.D
        if isinstance(system, Triangle):
            A, b, sound = system.R[:D, :D], system.R[:D, D:], True
        else:
            cholesky = factorize(system.gram())
            A, b = cholesky.least_squares_form(system.projections)
            sound = bool(cholesky.kept.all()) and cholesky.inverse_norm(D) <= _GRAM_LIMIT
        if basis is not stated:
            A = A @ stated.to_monomials(np.eye(D), basis.centre, 1 / basis.gain)
        return cls(A, b, origin, sound)


@dataclass(frozen=True, eq=False)
class Lasso(IterativeSolver):
    whole: bool = False
    """Whether all terms are few enough to be the working set."""

    @property
    def uses_gram(self) -> bool:
        return self.whole

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        stated = self.penalty.basis(design.terms, design.marginals)
        if self.whole and isinstance(loss, Squared):
            solution, sound = self.from_systems(design.gram(), design.marginals)
            if not sound:
                solution = self.from_systems(design.qr(), design.marginals)[0]
            return self._measured(solution, design, loss)
        runs = [self._descend(own, loss, stated) for own in design.by_target()]
        w, stops, histories = zip(*runs, strict=True)
        stop = next((each for each in stops if each is not Stop.CONVERGED), Stop.CONVERGED)
        objective, history = (
            float(np.mean([each[-1] for each in histories])),
            max(histories, key=len),
        )
        method = "lasso, " + ("newton" if self.whole else "working set")
        return Solution(stated, np.array(w), objective, stop, method, len(history) - 1, history)

    def from_systems(self, systems: FoldSystems, marginals: Marginals) -> tuple[Solution, bool]:
        """Least squares with no pass, and whether the systems were good enough."""
        stated = self.penalty.basis(systems.basis.terms, marginals)
        A, b, origin, sound = model = Quadratic.of(systems, stated, systems.offset().T)
        w, reached = zip(
            *(self._minimum(model, t, stated) for t in range(len(origin))), strict=True
        )
        misfit = np.sum((A @ (w - origin).T - b) ** 2, axis=0)
        losses = np.maximum(systems.training().squares - np.sum(b**2, axis=0), 0.0) + misfit
        objective = float(np.mean(losses + [self._penalty(each, stated) for each in w]))
        stop = Stop.CONVERGED if all(reached) else Stop.ILL_CONDITIONED
        method = f"lasso, {systems.method}"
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

    def _penalty(self, w: Array, stated: Basis) -> float:
        covered = w[_free(self.penalty, stated) :]
        return float(self.alpha * covered @ covered + self.l1 * np.abs(covered).sum())

    def _minimum(self, model: Quadratic, target: int, stated: Basis) -> tuple[Array, bool]:
        (A, b, origin, _), free = model, _free(self.penalty, stated)
        b, start, D = b[:, target] + A @ origin[target], origin[target], len(A)
        # A is triangular, so only its first row holds a free intercept, which can always meet it.
        rest, rest_b = A[free:, free:], b[free:]
        if self.alpha:
            ridge = self.alpha**0.5 * np.eye(D - free)
            rest, rest_b = np.vstack([rest, ridge]), np.pad(rest_b, (0, D - free))
        w, reached = start.copy(), True
        if free < D:
            w[free:], reached = solve_lasso(rest, rest_b, np.full(D - free, self.l1), start[free:])
        if free:
            w[0] = (b[0] - A[0, 1:] @ w[1:]) / A[0, 0]
        return w, reached

    def _descend(
        self, design: Design, loss: Loss, stated: Basis
    ) -> tuple[Array, Stop, tuple[float, ...]]:
        in_stated, w = design.in_basis(stated), design.constant_start(loss, self.penalty)
        total, gradient = in_stated.gradient(loss, w)
        history = [total + self._penalty(w, stated)]
        for _ in range(self.max_iter):
            working, complete = self._working_set(w, gradient, stated)
            model, basis = self._model(design, loss, stated, w, working)
            best, reached = self._minimum(model, 0, basis)
            step = np.zeros(len(w))
            step[working] = best - w[working]
            gain = self._penalty(w, stated) - self._penalty(w + step, stated) - gradient @ step
            small = gain <= max(self.tol, 1e-15) * abs(history[-1])
            for length in 0.5 ** np.arange(30):
                total, slopes = in_stated.gradient(loss, trial := w + length * step)
                value = total + self._penalty(trial, stated)
                if small or value <= history[-1] - 1e-4 * length * gain:
                    w, gradient = trial, slopes
                    break
            else:
                return w, Stop.ILL_CONDITIONED, tuple(history)
            history.append(value)
            if small and complete:
                return w, Stop.CONVERGED if reached else Stop.ILL_CONDITIONED, tuple(history)
        return w, Stop.MAX_ITER, tuple(history)

    def _working_set(self, w: Array, gradient: Array, stated: Basis) -> tuple[Array, bool]:
        """The terms in use and those that most want in, and whether that is all who do."""
        if self.whole:
            return np.arange(len(w)), True
        wanting = np.flatnonzero((w == 0) & (np.abs(gradient) > self.l1 * (1 + _SLACK)))
        used = np.union1d(0, np.flatnonzero(w))
        strongest = wanting[np.argsort(-np.abs(gradient[wanting]))[: max(len(used), _FEWEST_NEW)]]
        return np.union1d(used, strongest), len(strongest) == len(wanting)

    def _model(
        self, design: Design, loss: Loss, stated: Basis, w: Array, working: Array
    ) -> tuple[Quadratic, Basis]:
        """The loss near w, on the working set, and the basis of that set."""
        if self.whole:
            basis, start = stated, design.basis.convert(w, stated)
        else:
            basis = dataclasses.replace(stated, terms=stated.terms.subset(working))
            require_gram_memory(basis.terms, remedy="Those are the terms in use, so raise l1.")
            design, start = design.in_basis(basis), w[working]
        for by_qr in (False, True):
            model = Quadratic.of(
                design.newton_system(loss, start, by_qr)[0], basis, w[None, working]
            )
            if model.sound:
                break
        return model, basis


def _free(penalty: Penalty, basis: Basis) -> int:
    return int(penalty.frees_intercept(basis.terms))
