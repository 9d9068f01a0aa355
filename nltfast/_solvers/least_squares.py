"""Least squares: Cholesky from moments, then whitened, then a QR, then that in double-double.

Many problems share each pass, and each takes only the stages that its condition demands.
"The stages" in docs/numerics.md gives the reason for each limit.
"""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis, substitute_dd
from nltfast._algebra.fold_systems import NO_FOLD, FoldSystems
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.systems import Triangle
from nltfast._algebra.terms import Terms
from nltfast._design.conditioning import MOST_SWEEPS, affords_double_double, transformed
from nltfast._design.design import Design
from nltfast._design.long_tails import SOUND_CONDITION, best_qr, is_slow_qr
from nltfast._design.whitening import whitened, whitened_design
from nltfast._losses import Loss
from nltfast._passes.runner import Runner
from nltfast._solvers.doubts import REMEDY, TOLERATED, doubts_of
from nltfast._solvers.iterate import Iterate, Subproblem, first_iterates
from nltfast._solvers.refinement import RankCheck, refined
from nltfast._solvers.solver import PenalizedSolver, Progress, Solution, Stop
from nltfast._support.arrays import EPS, Array
from nltfast._support.caching import cached_property

# The conditions of Z up to which Cholesky is used: where refinement still gains four digits a
# pass; where whitening is the cheaper cure; and where each standard error has ten digits.
CHOLESKY_LIMIT, _WHITENING_LIMIT, INVERSE_LIMIT = 1e6, 3e4, 500.0
# Up to these values of N·D² and N·D, a QR and double-double residuals take milliseconds.
_CHEAP_QR, _CHEAP_RESIDUALS = 2e7, 2e6
_FOLD_GOAL, _RIDGE_GOAL, LAST_DIGIT = 1e-9, 1e-14, 1e-25
# A fit with a larger error than this is wrong, and not just short of digits.
_WRONG = 1e-6


class Accuracy(enum.Enum):
    """The error to aim for."""

    START = 1e-4
    """For the first weights of another solver."""
    SWEEP = 3e-11
    FULL = 1e-11
    """And the last digit of every weight, where that is cheap."""


@dataclass(frozen=True, eq=False)
class StagedSolution(Solution):
    estimated_error: float = np.nan
    """Of the fitted values, as a share of y's spread."""
    held_out_loss: Array | None = None
    """Σ weight·loss for each target, on the fold that was left out."""


Stage = dict[Subproblem, StagedSolution]
"""Solutions in the same coordinates."""


class LeastSquares(PenalizedSolver):
    several_targets = uses_gram = True

    def first_pass(self, runner: Runner, terms: Terms) -> Design:
        return whitened_design(runner, terms) or super().first_pass(runner, terms)

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        assert loss.is_quadratic, "Other losses need another solver, such as Newton."
        return solve_one(design, self.alpha, self.penalty, Accuracy.FULL)


def solve_one(design: Design, alpha: float, penalty: Penalty, accuracy: Accuracy) -> Solution:
    problem = Subproblem(design.terms.Q, alpha)
    return next(filter(None, solve_in_stages(design, [problem], penalty, accuracy)))[problem]


def solve_in_stages(
    design: Design, problems: Sequence[Subproblem], penalty: Penalty, accuracy: Accuracy
) -> Iterator[Stage]:
    design.statistics.require_finite_powers(design.terms)
    stage = _Stage(design, design.gram(), penalty, accuracy, RankCheck(design))
    solved = stage.solve(problems)
    yield solved

    problems = [each for each in problems if each not in solved]
    if problems and stage.whitened:
        design = design.in_basis(stage.whitened).up_to(max(problems).degree)
        stage = replace(stage, design=design, systems=design.gram())
        solved = stage.solve(problems)
        yield solved

    problems = [each for each in problems if each not in solved]
    if problems:
        design, systems = best_qr(design.up_to(max(problems).degree), stage.systems.training())
        stage = replace(stage, design=design, systems=systems)
        solved = stage.solve(problems)
        for alpha in dict.fromkeys(each.alpha for each in problems):
            improved = stage.in_double_double(solved, alpha)
            yield improved
            solved = {problem: each for problem, each in solved.items() if problem not in improved}
        yield solved


@dataclass(frozen=True)
class _Stage:
    design: Design
    systems: FoldSystems
    penalty: Penalty
    accuracy: Accuracy
    rank_check: RankCheck
    kept: Array | None = None
    """The rank, if it is settled."""

    @cached_property
    def whitened(self) -> Basis | None:
        return whitened(self.design.basis, self.design.marginals, self.systems.training())

    def solve(self, problems: Sequence[Subproblem]) -> Stage:
        """The problems that these systems are good enough for. A QR answers all, well or not."""
        solved, unfinished, statistics = Stage(), [], self.design.statistics
        for iterate in first_iterates(statistics, self.systems, problems, self.penalty, self.kept):
            self._judge(iterate)
            if not self._is_usable(iterate):
                continue
            if iterate.needs_refinement or not iterate.kept.all():
                unfinished.append(iterate)
            else:
                solved[iterate.problem] = as_solution(iterate)
        for iterate in refined(self.design, unfinished):
            if len(problems) == 1 and self._only_evaluation_fails(iterate):
                iterate = self._evaluated_in_double_double(iterate)
            # Only the last stage evaluates better, so without it the others are of no use.
            affordable = self._affords_double_double(iterate.problem, iterate.total_error)
            error = iterate.total_error if affordable else iterate.error
            if self.systems.triangular or error <= max(iterate.goal, TOLERATED):
                solved[iterate.problem] = as_solution(iterate)
        return solved

    def _judge(self, iterate: Iterate) -> None:
        alpha, cells = iterate.problem.alpha, iterate.marginals.rows * iterate.w[0].size
        iterate.goal = self.accuracy.value if iterate.is_whole else _FOLD_GOAL
        if iterate.is_whole and self.accuracy is Accuracy.FULL and cells <= _CHEAP_RESIDUALS:
            iterate.goal = _RIDGE_GOAL if alpha else LAST_DIGIT
        # A start's loss is never reported. That of a model whose terms cancel must be measured.
        iterate.losses_noisy |= iterate.cancels and iterate.is_whole
        iterate.losses_noisy &= self.accuracy is not Accuracy.START
        if alpha:  # With a penalty, every term is independent.
            iterate.lost_rank = not iterate.kept.all()
        elif iterate.is_whole:
            iterate.lost_rank = self.rank_check.contradicts(iterate.kept)

    def _is_usable(self, iterate: Iterate) -> bool:
        if self.systems.triangular:
            return True
        limit = CHOLESKY_LIMIT
        if (
            self.accuracy is Accuracy.FULL
            and self.design.marginals.rows * iterate.D**2 <= _CHEAP_QR
        ):
            limit = INVERSE_LIMIT
        elif iterate.condition > _WHITENING_LIMIT and self.whitened:
            return False
        return iterate.condition <= limit and not iterate.lost_rank

    def _affords_double_double(self, problem: Subproblem, error: float) -> bool:
        """A sweep compares degrees by their folds, which have no such stage."""
        essential = error > _WRONG and self.accuracy is not Accuracy.SWEEP
        return affords_double_double(self.design.up_to(problem.degree), essential)

    def _only_evaluation_fails(self, iterate: Iterate) -> bool:
        return (
            self.systems.triangular
            and not isinstance(iterate.basis, DoubleDoubleBasis)
            and iterate.error <= iterate.goal <= TOLERATED < iterate.evaluation_error
            and iterate.condition <= SOUND_CONDITION
            and bool(iterate.kept.all())
            and not iterate.marginals.has_light_far_row
            and is_slow_qr(self.design)
            and affords_double_double(self.design, essential=True)
        )

    def _evaluated_in_double_double(self, iterate: Iterate) -> Iterate:
        """The last stage with no pass: the same polynomial in the basis Z·T, whose R is R·T."""
        system, P, *_ = iterate.factorization
        D = iterate.D
        design = self.design
        assert isinstance(system, Triangle)
        T = system.leading(D).gram_schmidt(P, iterate.kept, design.terms)[0]
        R = np.hstack([system.R[:, :D] @ T, system.R[:, D:]])
        systems = FoldSystems(transformed(design, T).basis, self.systems.y_centre, R[None])
        [moved] = first_iterates(
            design.statistics, systems, [iterate.problem], self.penalty, iterate.kept
        )
        return replace(
            iterate,
            systems=systems,
            factorization=moved.factorization,
            basis=systems.basis,
            w=substitute_dd(T, iterate.w.transpose(0, 2, 1)).transpose(0, 2, 1),
            # No row has more than all of a column's length.
            evaluation_error=moved.evaluation_error * design.marginals.rows**0.5
            + EPS * iterate.evaluation_error,
        )

    def in_double_double(self, by_qr: Stage, alpha: float) -> Stage:
        """The last stage: better solutions, where those of the QR are inaccurate."""
        problems = [
            problem
            for problem, solution in sorted(by_qr.items())
            if problem[1:] == (alpha, NO_FOLD) and solution.stop is Stop.INACCURATE
            if self._affords_double_double(problem, solution.estimated_error)
        ]
        if not problems:
            return {}
        top = by_qr[problems[-1]]
        assert top.factorization is not None and top.kept is not None
        design = replace(self.design.up_to(problems[-1].degree), folds=None)
        kept = np.ones(len(top.kept), bool) if alpha else self.rank_check.mended(top.kept)
        system = top.factorization.system
        for _ in range(MOST_SWEEPS):
            assert isinstance(system, Triangle)
            P = self.penalty.matrix(alpha, design.basis, design.marginals)
            T, condition = system.leading(len(kept)).gram_schmidt(P, kept, design.terms)
            if condition <= INVERSE_LIMIT and isinstance(design.basis, DoubleDoubleBasis):
                break
            design = transformed(design, T)
            systems = design.qr()
            system = systems.training()
        solved = replace(self, design=design, systems=systems, kept=kept).solve(problems)
        return {
            p: each for p, each in solved.items() if each.estimated_error < by_qr[p].estimated_error
        }


def as_solution(iterate: Iterate, remedy: str = REMEDY) -> StagedSolution:
    w, residue = iterate.w
    method = iterate.systems.method
    whole = iterate.is_whole
    return StagedSolution(
        iterate.basis,
        w,
        float((iterate.training_loss + iterate.factorization.penalty(w)).sum()) / len(w),
        Stop.CONVERGED if iterate.total_error <= max(iterate.goal, TOLERATED) else Stop.INACCURATE,
        Progress(f"{method} + refinement" if iterate.steps else method, iterate.steps),
        doubts=doubts_of(iterate, remedy),
        estimated_error=iterate.total_error,
        w_residue=residue,
        kept=iterate.kept,
        training_loss=iterate.training_loss,
        held_out_loss=None if whole else iterate.held_out_loss,
        # A fold's factor is not needed again, and a sweep has many.
        factorization=iterate.factorization if whole else None,
    )
