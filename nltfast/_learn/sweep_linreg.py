"""A sweep of least squares, in which all degrees, penalties and folds share their passes."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.penalty import Penalty
from nltfast._algebra.reduction import NO_FOLD
from nltfast._algebra.terms import Terms
from nltfast._learn.ladder import Care, Ladder
from nltfast._learn.results import Origin, least_squares_model
from nltfast._learn.solution import Solution, Task
from nltfast._learn.survey import Survey, require_room, take_survey
from nltfast._learn.validation import Candidate, Estimate, Holdout, require_filled
from nltfast._passes.errors import Loss, SumErrors
from nltfast._passes.residuals import LeaveOneOut
from nltfast._passes.runner import Runner
from nltfast._sources.folds import Folds
from nltfast._support.arrays import EPS, Array
from nltfast._support.errors import Overflow
from nltfast._support.memory import TooLarge

_SATURATED = "A row decides its own fit, so it cannot be left out. Use a lower Q, or an alpha."


class LeastSquares(NamedTuple):
    penalize_intercept: bool
    standardize: bool
    classify: bool

    @classmethod
    def checked(
        cls, penalize_intercept: bool = False, standardize: bool = True, classify: bool = False
    ) -> "LeastSquares":
        return cls(bool(penalize_intercept), bool(standardize), bool(classify))


class SharedPasses:
    """Scores several degrees at once."""

    def __init__(
        self, runner: Runner, learner: LeastSquares, alphas: Sequence[float], holdout: Holdout
    ) -> None:
        self._runner, self._learner, self._alphas, self._holdout = runner, learner, alphas, holdout
        self._loss: Loss = "mistakes" if learner.classify else "squared"
        self.noise = 0.0
        """Errors that differ by less than this differ by rounding."""

    def require_suitable(self, terms: Terms) -> None:
        folds = self._holdout.folds
        require_room(terms, self._runner.reader.targets, folds.count if folds else 1)

    def score(self, degrees: dict[int, Terms]) -> list[Candidate]:
        """Each set of terms begins with the one before it."""
        folds, degrees, failed = self._holdout.folds, dict(degrees), list[Candidate]()
        survey = take_survey(self._runner, degrees[max(degrees)], folds)
        filled = np.flatnonzero(survey.moments.rows).tolist() if folds else []
        if folds:
            require_filled(folds, self._runner.rows(), len(filled))
        if not self._learner.classify:
            survey.require_moderate_targets(1e70)
            self.noise = _rounding(survey)
        # Leverages need an accurate inverse, which only the full care gives.
        care = Care.FULL if self._holdout == Holdout() else Care.SWEEP
        penalty = Penalty(self._learner.penalize_intercept, self._learner.standardize)
        ladder = Ladder(self._runner, survey, penalty, care)
        while degrees:
            tasks = [
                Task(terms.Q, alpha, fold)
                for terms in degrees.values()
                for alpha in self._alphas
                for fold in (NO_FOLD, *filled)
            ]
            try:
                solved = ladder.solve(degrees[max(degrees)], tasks)
            except (Overflow, TooLarge) as error:
                Q, terms = degrees.popitem()
                failed += [Candidate(Q, a, terms.D, problem=str(error)) for a in self._alphas]
            else:
                return self._candidates(survey, degrees, solved) + failed
        return failed

    def _candidates(
        self, survey: Survey, degrees: dict[int, Terms], solved: dict[Task, Solution]
    ) -> list[Candidate]:
        whole = [each for each in solved.values() if each.task.fold == NO_FOLD]
        E_in = {each.task: each.training / survey.weight() for each in whole}
        if self._learner.classify:
            for group, errors in self._errors(self._runner, whole):
                E_in.update(zip((each.task for each in group), errors.mean(), strict=True))
        if self._holdout.folds is not None:
            estimates = self._cross_validate(survey, self._holdout.folds, solved.values())
        elif self._holdout.rows is not None:
            estimates = self._validate(self._holdout.rows, whole)
        else:
            estimates = self._leave_one_out(survey, whole)
        origin, candidates = Origin.of(self._runner, survey), []
        for Q, terms in degrees.items():
            for alpha in self._alphas:
                task = Task(terms.Q, alpha)
                fitted = least_squares_model(origin, solved[task], E_in[task])
                estimate, problem = (
                    estimates.get(task, Estimate()),
                    _SATURATED * (task not in estimates),
                )
                candidates.append(Candidate(Q, alpha, terms.D, fitted, estimate, problem))
        return candidates

    def _errors(
        self, runner: Runner, solutions: list[Solution]
    ) -> Iterable[tuple[list[Solution], Any]]:
        for group in _grouped(solutions, lambda each: each.reduction):
            yield group, runner.run(SumErrors(group[-1].basis, _stacked(group), self._loss))

    def _validate(self, rows: Runner, solutions: list[Solution]) -> dict[Task, Estimate]:
        return {
            each.task: Estimate.from_rows(total.mean(), squares, errors.weight[0], int(errors.rows))
            for group, errors in self._errors(rows, solutions)
            for each, total, squares in zip(group, errors.total, errors.squares, strict=True)
        }

    def _cross_validate(
        self, survey: Survey, folds: Folds, solutions: Iterable[Solution]
    ) -> dict[Task, Estimate]:
        totals = collections.defaultdict[Task, Array](lambda: np.zeros(folds.count))
        held = (each for each in solutions if each.task.fold != NO_FOLD)
        for group in _grouped(held, lambda each: each.reduction):
            wholes = [each.task._replace(fold=NO_FOLD) for each in group]
            fold = [each.task.fold for each in group]
            errors = np.array([each.held_out.mean() for each in group])
            if self._learner.classify:
                numbers = {task: number for number, task in enumerate(dict.fromkeys(wholes))}
                places = [numbers[task] for task in wholes], fold
                weights = np.zeros((len(numbers), folds.count, 1, group[-1].D))
                weights[places] = _stacked(group)
                job = SumErrors(group[-1].basis, weights, "mistakes", folds)
                errors = self._runner.run(job).total[places][:, 0]
            for task, its_fold, error in zip(wholes, fold, errors, strict=True):
                totals[task][its_fold] = error
        sizes = survey.moments.sums[:, 0]
        return {task: Estimate.from_folds(each, sizes) for task, each in totals.items()}

    def _leave_one_out(self, survey: Survey, solutions: list[Solution]) -> dict[Task, Estimate]:
        estimates = {}
        for group in _grouped(solutions, lambda each: each.equations.factor):
            top, sizes = group[-1], np.array([each.D for each in group])
            orthonormal, classify = top.equations.factor.orthonormal(top.D), self._learner.classify
            job = LeaveOneOut(top.basis, orthonormal, _stacked(group), sizes, classify)
            for each, total, squares, undefined in zip(group, *self._runner.run(job), strict=True):
                if not undefined:
                    estimates[each.task] = Estimate.from_rows(
                        total, squares, survey.weight(), survey.rows()
                    )
        return estimates


def _rounding(survey: Survey) -> float:
    """The mean squared error that an exact fit may be left with."""
    extent, d = survey.moments.extent, survey.terms.d
    low, high = extent.low[d:], extent.high[d:]
    return float(np.mean((1e-11 * (high - low) + 8 * EPS * np.maximum(-low, high)) ** 2))


def _grouped(
    solutions: Iterable[Solution], key: Callable[[Solution], Hashable]
) -> Iterable[list[Solution]]:
    """Each group ends with its highest degree."""
    groups = collections.defaultdict(list)
    for solution in sorted(solutions, key=lambda each: each.task):
        groups[key(solution)].append(solution)
    return groups.values()


def _stacked(group: list[Solution]) -> Array:
    """The (fits, targets, D) weights, all in the basis of the last."""
    return np.array([np.pad(e.weights[0], ((0, 0), (0, group[-1].D - e.D))) for e in group])
