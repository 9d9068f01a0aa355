"""The solver ladder: Cholesky from moments, then in whitened coordinates, then a streamed QR.

Many tasks share each pass, and each climbs only as far as its own condition demands.
"""

import enum
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.conditioning import (
    before_nodes,
    ill_conditioned_inputs,
    whitened,
    with_nodes,
)
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.rank import probe
from nltfast._algebra.reduction import NO_FOLD, Reduction
from nltfast._algebra.systems import NormalEquations
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._learn.refinement import Probe, refine, unsettled
from nltfast._learn.solution import TOLERATED, Equations, Solution, Task
from nltfast._learn.survey import FEWER_TERMS, Survey
from nltfast._passes.runner import Runner
from nltfast._passes.sums import ChooseNodes, SumProducts, Triangularize
from nltfast._support.memory import require_memory

# The conditions of Z, the root of the Gram's, up to which Cholesky is used: where refinement
# still gains four digits a pass; where whitening is the cheaper cure; and where the inverse,
# and so each standard error, has ten digits.
CHOLESKY_LIMIT, _WHITENING_LIMIT, _INVERSE_LIMIT = 1e6, 3e4, 500.0
# Up to these values of N·D² and N·D, a QR and double-double residuals take milliseconds.
_CHEAP_QR, _CHEAP_PAIRS = 2e7, 2e6
# A squared error from moments is measured anew if rounding may exceed this share of it.
NOISY = 1e-8


class Care(enum.Enum):
    """The error to aim for."""

    START = 1e-4
    """For the first weights of another learner."""
    SWEEP = 3e-11
    FULL = 1e-11
    """And the last digit of every weight, where that is cheap."""


_FOLD_GOAL, _RIDGE_GOAL, _LAST_DIGIT = 1e-9, 1e-14, 1e-25


def solve_all(
    survey: Survey, reduction: Reduction, tasks: Sequence[Task], penalty: Penalty
) -> Iterator[list[Solution]]:
    """With no pass: for each fold and alpha, the solutions of its degrees, lowest first."""
    basis, offset = reduction.basis, reduction.offset()
    ordered = sorted(tasks, key=lambda task: (task.fold, task.alpha, task.degree))
    for fold, in_fold in itertools.groupby(ordered, lambda task: task.fold):
        system, spread, P = reduction.training(fold), survey.spread(fold), None
        resolution = spread.resolution(basis)
        for alpha, group in itertools.groupby(in_fold, lambda task: task.alpha):
            if alpha and P is None:
                P = penalty.matrix(basis, spread)
            scaled = None if P is None else math.sqrt(alpha) * P
            factored = system.factorize(scaled, offset, resolution, None)
            size = survey.rows(fold), survey.weight(fold)
            equations = Equations(reduction, system, *factored, scaled, resolution, *size)
            yield _solutions(equations, list(group))


def _solutions(equations: Equations, tasks: list[Task]) -> list[Solution]:
    reduction, fold = equations.reduction, tasks[0].fold
    weights = [equations.weights(task.degree) for task in tasks]
    padded = np.zeros((len(tasks), len(reduction.y_centre), reduction.basis.terms.D))
    for row, each in zip(padded, weights, strict=True):
        row[:, : each.shape[1]] = each
    training, noise = equations.system.squared_errors(padded)
    solutions = list(map(Solution, tasks, itertools.repeat(equations), weights, training))
    errors = training
    if fold != NO_FOLD:
        errors, noise = reduction.held_out(fold).squared_errors(padded)
    for solution, its_errors, its_noise in zip(solutions, errors, noise, strict=True):
        solution.held_out = its_errors * (fold != NO_FOLD)
        solution.unmeasured = not (its_noise <= NOISY * its_errors).all()
    return solutions


class Ladder:
    def __init__(self, runner: Runner, survey: Survey, penalty: Penalty, care: Care) -> None:
        self._runner, self._survey, self._penalty, self._care = runner, survey, penalty, care
        # Gives better coordinates, if there are any that have not been tried.
        self._whitening: Callable[[], Basis | None] = lambda: None

    def solve(self, terms: Terms, tasks: Sequence[Task]) -> dict[Task, Solution]:
        """The tasks' degrees are those of `terms` or lower."""
        survey, solved = self._survey, dict[Task, Solution]()
        survey.require_finite_powers(terms)
        basis = survey.basis(terms)
        reduction = survey.reduction(terms) if isinstance(terms, AllTerms) else self._summed(basis)
        self._whitening = functools.cache(lambda: whitened(basis, survey.spread()))
        while True:
            solved.update(self._attempt(reduction, tasks))
            if not (tasks := [task for task in tasks if task not in solved]):
                return solved
            lower = terms.up_to(max(task.degree for task in tasks))
            if (better := self._whitening()) is not None:
                reduction, self._whitening = self._summed(better.over(lower)), lambda: None
            else:
                reduction = self._triangularized(reduction, lower)

    def _summed(self, basis: Basis) -> Reduction:
        y_centre = self._survey.y_centre(basis.terms)
        sums = self._runner.run(SumProducts(basis, y_centre, self._survey.folds))
        return Reduction(basis, y_centre, sums.values)

    def _triangularized(self, failed: Reduction, terms: Terms) -> Reduction:
        basis, folds, system = failed.basis.over(terms), self._survey.folds, failed.training()
        copies = 6 + 12 * (folds.count if folds else 1)
        require_memory(8 * copies * terms.D**2, terms.D, "a QR of these inputs", FEWER_TERMS)
        assert isinstance(system, NormalEquations)
        if terms.closed and (chosen := ill_conditioned_inputs(terms, system.gram())).any():
            uncentred = before_nodes(basis, chosen)
            middle = (basis.centre - uncentred.centre) * basis.gain
            points = self._runner.run(ChooseNodes(uncentred, middle)).points
            basis = with_nodes(uncentred, chosen, points)
        triangles = self._runner.run(Triangularize(basis, failed.y_centre, folds))
        return Reduction(basis, failed.y_centre, triangles.values)

    def _attempt(self, reduction: Reduction, tasks: Sequence[Task]) -> dict[Task, Solution]:
        done, unfinished, probes = list[Solution](), list[Solution](), list[Probe]()
        for solutions in solve_all(self._survey, reduction, tasks, self._penalty):
            fitting = [each for each in solutions if self._suits(each)]
            proof = self._proof([each for each in fitting if each.rank < each.D])
            probes += proof
            for solution in fitting:
                self._judge_measures(solution)
                if proof or unsettled(solution, self._goal(solution)):
                    unfinished.append(solution)
                else:
                    done.append(solution)
                    solution.release()
        for solution in refine(self._runner, self._survey.folds, unfinished, probes, self._goal):
            if reduction.triangular or solution.error <= max(self._goal(solution), TOLERATED):
                done.append(solution)
                solution.release()
        return {solution.task: solution for solution in done}

    def _suits(self, solution: Solution) -> bool:
        if solution.reduction.triangular:
            return True
        limit = CHOLESKY_LIMIT
        if self._care is Care.FULL and self._survey.rows() * solution.D**2 <= _CHEAP_QR:
            limit = _INVERSE_LIMIT
        elif solution.amplification > _WHITENING_LIMIT and self._whitening() is not None:
            return False
        lost_penalty = solution.task.alpha and solution.rank < solution.D
        return solution.amplification <= limit and not lost_penalty

    def _proof(self, deficient: list[Solution]) -> list[Probe]:
        if not deficient or deficient[0].reduction.triangular:
            return []
        equations, D = deficient[0].equations, deficient[-1].D
        zero = equations.system.column_norms() == 0
        weights = probe(equations.factor, D, equations.resolution, zero)
        return [] if weights is None else [Probe(weights, deficient)]

    def _judge_measures(self, solution: Solution) -> None:
        if self._care is Care.START:
            solution.unmeasured = False
        elif solution.delicate and solution.task.fold == NO_FOLD:
            solution.unmeasured = True

    def _goal(self, solution: Solution) -> float:
        if solution.task.fold != NO_FOLD:
            return _FOLD_GOAL
        cheap = self._survey.rows() * solution.centred[0].size <= _CHEAP_PAIRS
        if self._care is Care.FULL and cheap:
            return _RIDGE_GOAL if solution.task.alpha else _LAST_DIGIT
        return self._care.value
