"""Least squares: Cholesky from moments, then whitened, then a QR, then that in double-double.

Many problems share each pass, and each takes only the stages that its condition demands.
"The stages" in docs/numerics.md gives the reason for each limit.
"""

import dataclasses
import enum
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.fold_systems import NO_FOLD, FoldSystems
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.systems import Triangle
from nltfast._algebra.terms import Terms
from nltfast._design import conditioning
from nltfast._design.design import Design
from nltfast._design.long_tails import qr_of_long_tails
from nltfast._design.whitening import whitened_design
from nltfast._losses import Loss
from nltfast._passes.runner import Runner
from nltfast._solvers.bounds import Bounds
from nltfast._solvers.doubts import REMEDY, TOLERATED, digit_doubts, rank_doubts
from nltfast._solvers.iterate import Iterate, Subproblem, first_iterates
from nltfast._solvers.rank_check import RankCheck
from nltfast._solvers.refinement import Probe, needs_refinement, probes_for, refine
from nltfast._solvers.solver import PenalizedSolver, Progress, Solution, Stop
from nltfast._support.arrays import Array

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


@dataclasses.dataclass(frozen=True, eq=False)
class StagedSolution(Solution):
    estimated_error: float = math.nan
    """Of the fitted values, as a share of y's spread."""
    held_out_loss: Array | None = None
    """Σ weight·loss for each target, on the fold that was left out."""


class LeastSquares(PenalizedSolver):
    several_targets = uses_gram = True

    def first_pass(self, runner: Runner, terms: Terms) -> Design:
        return whitened_design(runner, terms) or super().first_pass(runner, terms)

    def solve(self, design: Design, loss: Loss, lower: Solution | None) -> Solution:
        assert loss.is_quadratic, "Other losses need another solver, such as Newton."
        bounds = self.bounds_on(design.terms, design.runner.reader.names, design.runner.targets)
        return within(bounds, solve_one(design, self.alpha, self.penalty, Accuracy.FULL))


def within(bounds: Bounds | None, free: Solution) -> Solution:
    """The minimum within the bounds follows from the free one's factor, with no pass."""
    if bounds is None:
        return free
    assert free.factorization is not None
    w, change, ends = bounds.nearest(free.basis, free.factorization.cholesky, free.w[0])
    factorization = bounds.holding(free.basis, free.factorization, ends)
    solution = dataclasses.replace(free, factorization=factorization, bounds=ends)
    if not change.any():
        return solution
    objective = free.objective + float(change @ change)
    loss = np.maximum([objective - factorization.penalty(w)], 0.0)
    return dataclasses.replace(
        solution, w=w[None], w_residue=None, objective=objective, training_loss=loss
    )


def solve_one(design: Design, alpha: float, penalty: Penalty, accuracy: Accuracy) -> Solution:
    problem = Subproblem(design.terms.Q, alpha)
    return next(filter(None, solve_in_stages(design, [problem], penalty, accuracy)))[problem]


def solve_in_stages(
    design: Design, problems: Sequence[Subproblem], penalty: Penalty, accuracy: Accuracy
) -> Iterator[dict[Subproblem, StagedSolution]]:
    """For each stage, the solutions that it gives. They share its coordinates."""
    design.statistics.require_finite_powers(design.terms)
    stages, systems = _Stages(penalty, accuracy, RankCheck(design)), design.gram()
    whitened = functools.cache(functools.partial(conditioning.whitened, design, systems.training()))
    solved = stages.solve(design, systems, problems, whitened)
    yield solved

    problems = [each for each in problems if each not in solved]
    better = whitened() if problems else None
    if better:
        design = better.up_to(max(each.degree for each in problems))
        systems = design.gram()
        solved = stages.solve(design, systems, problems)
        yield solved

    problems = [each for each in problems if each not in solved]
    if problems:
        design = design.up_to(max(each.degree for each in problems))
        design = conditioning.with_nodes(design, systems.training())
        solved = stages.solve(design, qr_of_long_tails(design) or design.qr(), problems)
        for alpha in dict.fromkeys(each.alpha for each in problems):
            improved = stages.in_double_double(design, solved, alpha)
            yield improved
            solved = {problem: each for problem, each in solved.items() if problem not in improved}
        yield solved


class _Stages(NamedTuple):
    penalty: Penalty
    accuracy: Accuracy
    rank_check: RankCheck

    def solve(
        self,
        design: Design,
        systems: FoldSystems,
        problems: Sequence[Subproblem],
        whitened: Callable[[], Design | None] = lambda: None,
        kept: Array | None = None,
    ) -> dict[Subproblem, StagedSolution]:
        """The problems that these systems are good enough for. A QR answers all, well or not."""
        accuracy, goal = self.accuracy, functools.partial(_goal, self.accuracy)
        solved, unfinished, probes = (
            dict[Subproblem, StagedSolution](),
            list[Iterate](),
            list[Probe](),
        )
        for nested in first_iterates(design.statistics, systems, problems, self.penalty, kept):
            checked = map(self.rank_check.applied, nested)
            usable = [each for each in checked if _is_usable(each, design, accuracy, whitened)]
            needed = probes_for(usable)
            probes += needed
            for iterate in (_with_losses_judged(each, accuracy) for each in usable):
                if needed or needs_refinement(iterate, goal(iterate)):
                    unfinished.append(iterate)
                else:
                    solved[iterate.problem] = as_solution(iterate, accuracy)
        for iterate in refine(design, unfinished, probes, goal):
            solution = as_solution(iterate, accuracy)
            # Only the last stage evaluates better, so without it the others are of no use.
            solved_well = iterate.error <= max(goal(iterate), TOLERATED)
            at_best = solved_well and not self._affords_double_double(design, solution)
            if systems.triangular or at_best or solution.stop is Stop.CONVERGED:
                solved[iterate.problem] = solution
        return solved

    def _affords_double_double(self, design: Design, solution: StagedSolution) -> bool:
        """A sweep compares degrees by their folds, which have no such stage."""
        essential = solution.estimated_error > _WRONG and self.accuracy is not Accuracy.SWEEP
        return conditioning.affords_double_double(design, essential)

    def in_double_double(
        self, design: Design, by_qr: dict[Subproblem, StagedSolution], alpha: float
    ) -> dict[Subproblem, StagedSolution]:
        """The last stage: better solutions, where those of the QR are inaccurate."""
        problems = [
            problem
            for problem, solution in sorted(by_qr.items())
            if problem[1:] == (alpha, NO_FOLD) and solution.stop is Stop.INACCURATE
            if self._affords_double_double(design.up_to(problem.degree), solution)
        ]
        if not problems:
            return {}
        top = by_qr[problems[-1]]
        assert top.factorization is not None and top.kept is not None
        design = dataclasses.replace(design.up_to(problems[-1].degree), folds=None)
        kept = np.ones(len(top.kept), bool) if alpha else self.rank_check.mended(top.kept)
        system = top.factorization.system
        for _ in range(conditioning.MOST_SWEEPS):
            assert isinstance(system, Triangle)
            P = self.penalty.matrix(alpha, design.basis, design.marginals)
            T, condition = system.leading(len(kept)).gram_schmidt(P, kept, design.terms)
            if condition <= INVERSE_LIMIT and isinstance(design.basis, DoubleDoubleBasis):
                break
            design = conditioning.transformed(design, T)
            systems = design.qr()
            system = systems.training()
        solved = self.solve(design, systems, problems, kept=kept)
        return {
            p: each for p, each in solved.items() if each.estimated_error < by_qr[p].estimated_error
        }


def _is_usable(
    iterate: Iterate, design: Design, accuracy: Accuracy, whitened: Callable[[], Design | None]
) -> bool:
    if iterate.systems.triangular:
        return True
    condition, limit = iterate.sensitivity.condition, CHOLESKY_LIMIT
    if accuracy is Accuracy.FULL and design.marginals.rows * iterate.D**2 <= _CHEAP_QR:
        limit = INVERSE_LIMIT
    elif condition > _WHITENING_LIMIT and whitened() is not None:
        return False
    return condition <= limit and not iterate.lost_rank


def _with_losses_judged(iterate: Iterate, accuracy: Accuracy) -> Iterate:
    """A start's loss is never reported. That of a model whose terms cancel must be measured."""
    cancels = iterate.sensitivity.cancels and iterate.problem.fold == NO_FOLD
    noisy = accuracy is not Accuracy.START and (iterate.losses_noisy or cancels)
    return iterate._replace(losses_noisy=noisy)


def _goal(accuracy: Accuracy, iterate: Iterate) -> float:
    if iterate.problem.fold != NO_FOLD:
        return _FOLD_GOAL
    cheap = iterate.marginals.rows * iterate.centred[0].size <= _CHEAP_RESIDUALS
    if accuracy is Accuracy.FULL and cheap:
        return _RIDGE_GOAL if iterate.problem.alpha else LAST_DIGIT
    return accuracy.value


def as_solution(iterate: Iterate, accuracy: Accuracy, remedy: str = REMEDY) -> StagedSolution:
    (w, residue), whole = iterate.w, iterate.problem.fold == NO_FOLD
    error = max(iterate.error, iterate.evaluation_error if whole else 0.0)
    error = math.inf if iterate.lost_rank or math.isnan(error) else error
    good = error <= max(_goal(accuracy, iterate), TOLERATED)
    doubts = [] if accuracy is Accuracy.START else digit_doubts(iterate, remedy)
    method = iterate.systems.method
    return StagedSolution(
        iterate.basis,
        w,
        float((iterate.training_loss + iterate.factorization.penalty(w)).sum()) / len(w),
        Stop.CONVERGED if good else Stop.INACCURATE,
        Progress(f"{method} + refinement" if iterate.steps else method, iterate.steps),
        doubts=(*doubts, *rank_doubts(iterate, remedy)),
        estimated_error=error,
        w_residue=residue,
        kept=iterate.kept,
        training_loss=iterate.training_loss,
        held_out_loss=None if whole else iterate.held_out_loss,
        # A fold's factor is not needed again, and a sweep has many.
        factorization=iterate.factorization if whole else None,
    )
