"""A sweep of least squares, in which all degrees, penalties and folds share their passes."""

import collections
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from nltfast._algebra.fold_systems import NO_FOLD
from nltfast._algebra.terms import Terms
from nltfast._design.design import Design, require_gram_memory
from nltfast._design.losses import LossSums, SumLosses
from nltfast._design.residuals import LeaveOneOut
from nltfast._design.statistics import Statistics
from nltfast._learn.learners import Learner
from nltfast._learn.outcome import conclude
from nltfast._learn.sweep.holdout import Holdout, filled_folds
from nltfast._learn.sweep.validation import (
    FEW_ROWS,
    FULL_LEVERAGE,
    Candidate,
    Estimate,
    Measures,
    rank_deficient_folds,
)
from nltfast._losses import Loss
from nltfast._passes.runner import Runner
from nltfast._solvers.easy_folds import easy_folds
from nltfast._solvers.iterate import Subproblem
from nltfast._solvers.least_squares import Accuracy, LeastSquares, climb
from nltfast._solvers.solver import Solution
from nltfast._sources.folds import Folds
from nltfast._support.arrays import EPS, Array
from nltfast._support.errors import Overflow
from nltfast._support.memory import TooLarge

Rung = dict[Subproblem, Solution]
"""Solutions in the same coordinates, by rising degree. One pass can measure them all."""


class SharedPasses:
    def __init__(
        self,
        runner: Runner,
        learner: Learner,
        alphas: Sequence[float],
        holdout: Holdout,
        measures: Measures,
    ) -> None:
        assert isinstance(learner.solver, LeastSquares)
        self._runner, self._learner, self._alphas, self._holdout = runner, learner, alphas, holdout
        self._penalty, self._measures = learner.solver.penalty, measures
        self.folds_to_check: Folds | None = None
        """The folds, once one has dropped a term, and so may have too few distinct rows."""
        self.tie_tolerance = 0.0
        """Errors that differ by less than this differ by rounding."""

    def require_suitable(self, terms: Terms) -> None:
        folds = self._holdout.folds
        require_gram_memory(terms, self._runner.targets, folds.count if folds else 1)

    def score(self, degrees: dict[int, Terms]) -> list[Candidate]:
        """Each set of terms begins with the one before it."""
        degrees, failed = dict(degrees), list[Candidate]()
        design = Design.of(self._runner, degrees[max(degrees)], self._holdout.folds, for_gram=True)
        folds = NO_FOLD, *filled_folds(design)
        if not self._learner.loss.classifies:
            design.statistics.require_moderate_targets(1e70)
            self.tie_tolerance = _rounding(design.statistics)
        # Leverages need an accurate inverse.
        accuracy = Accuracy.FULL if self._holdout.leaves_one_out else Accuracy.SWEEP
        while degrees:
            tops = [terms.Q for terms in degrees.values()]
            problems = list(map(Subproblem._make, itertools.product(tops, self._alphas, folds)))
            try:
                top = design.up_to(max(tops))
                easy = easy_folds(top, tops, self._alphas, folds[1:], self._penalty)
                problems = [each for each in problems if each not in easy]
                rungs = [easy, *climb(top, problems, self._penalty, accuracy)]
            except (Overflow, TooLarge) as error:
                Q, terms = degrees.popitem()
                failed += [Candidate(Q, a, terms.D, problem=str(error)) for a in self._alphas]
            else:
                return self._candidates(design, degrees, rungs) + failed
        return failed

    def _candidates(
        self, design: Design, degrees: dict[int, Terms], rungs: list[Rung]
    ) -> list[Candidate]:
        wholes, parts, loss = (
            _on_all_rows(rungs, True),
            _on_all_rows(rungs, False),
            self._learner.loss,
        )
        by_fold = collections.ChainMap(*parts)
        if any(each.rank < each.basis.terms.D for each in by_fold.values()):
            self.folds_to_check = design.folds
        errors = dict[Subproblem, Array]()
        for rung in wholes if loss.classifies else ():
            errors.update(
                zip(rung, _measure(self._runner, rung, loss.error).total[:, 0], strict=True)
            )
        solved, candidates = collections.ChainMap(*wholes), []
        if self._holdout.splits:
            estimates, too_few = self._on_splits(design.terms, solved)
        else:
            losses, too_few = self._measures.losses, {}
            estimates = [self._estimate(design, wholes, parts, each) for each in losses]
        for (Q, terms), alpha in itertools.product(degrees.items(), self._alphas):
            problem = Subproblem(terms.Q, alpha)
            outcome = conclude(self._learner, design, solved[problem], errors.get(problem))
            own = [each.get(problem, Estimate()) for each in estimates]
            candidate = Candidate.scored(Q, alpha, outcome, design, own)
            if self._measures.shown != loss.error:
                total = float(np.asarray(solved[problem].training_loss).mean())
                candidate = candidate._replace(training_loss=total / design.marginals.weight)
            if problem in too_few:
                candidate = candidate.passed_over(FEW_ROWS.format(too_few[problem]))
            if self.folds_to_check:
                fits = {p.fold: each for p, each in by_fold.items() if p[:2] == problem[:2]}
                candidate = candidate._replace(
                    rank_deficient_folds=rank_deficient_folds(solved[problem], fits)
                )
            candidates.append(
                candidate if problem in estimates[0] else candidate.passed_over(FULL_LEVERAGE)
            )
        return candidates

    def _on_splits(
        self, terms: Terms, solved: Mapping[Subproblem, Solution]
    ) -> tuple[list[dict[Subproblem, Estimate]], dict[Subproblem, int]]:
        """The estimates for each loss, and the rows of a split that has too few for a problem."""
        losses, problems, too_few = self._measures.losses, sorted(solved), dict[Subproblem, int]()
        results = [{problem: list[tuple[LossSums, int]]() for problem in problems} for _ in losses]
        for split in self._holdout.splits:
            train, test = (self._runner.with_spec(subset=side) for side in split)
            design = Design.of(train, terms.up_to(problems[-1].degree), for_gram=True)
            rows, rungs = (
                design.marginals.rows,
                climb(design, problems, self._penalty, Accuracy.SWEEP),
            )
            too_few |= {p: rows for p in problems if not p.alpha and rows < solved[p].rank}
            for rung in _on_all_rows(rungs, True):
                for loss, result in zip(losses, results, strict=True):
                    sums = _measure(test, rung, loss)
                    for number, problem in enumerate(rung):
                        result[problem].append((sums, number))
        return [{p: Estimate.of_splits(each[p]) for p in problems} for each in results], too_few

    def _estimate(
        self, design: Design, wholes: list[Rung], parts: list[Rung], loss: Loss
    ) -> dict[Subproblem, Estimate]:
        if self._holdout.folds is not None:
            return self._cross_validate(design, parts, loss)
        if self._holdout.rows is None:
            return self._leave_one_out(design, wholes, loss)
        return {
            problem: Estimate.of_fit(sums, number)
            for rung in wholes
            for sums in [_measure(self._holdout.rows, rung, loss)]
            for number, problem in enumerate(rung)
        }

    def _cross_validate(
        self, design: Design, rungs: list[Rung], loss: Loss
    ) -> dict[Subproblem, Estimate]:
        weight = design.statistics.fold_weight
        totals = collections.defaultdict[Subproblem, Array](lambda: np.zeros(len(weight)))
        for rung in rungs:
            wholes = [problem._replace(fold=NO_FOLD) for problem in rung]
            folds = [problem.fold for problem in rung]
            errors = np.array([each.held_out_loss for each in rung.values()]).mean(axis=1)
            if loss != self._learner.loss:
                numbers = {whole: number for number, whole in enumerate(dict.fromkeys(wholes))}
                places = [numbers[whole] for whole in wholes], folds
                w = np.zeros((len(numbers), len(weight), *_top(rung).w.shape))
                w[places] = _stacked(rung)
                errors = design.in_basis(_top(rung).basis).losses(loss, w).total[places][:, 0]
            for whole, fold, error in zip(wholes, folds, errors, strict=True):
                totals[whole][fold] = error
        return {whole: Estimate.from_folds(each, weight) for whole, each in totals.items()}

    def _leave_one_out(
        self, design: Design, rungs: list[Rung], loss: Loss
    ) -> dict[Subproblem, Estimate]:
        estimates, size = {}, (design.marginals.weight, design.marginals.rows)
        for rung, alpha in itertools.product(rungs, self._alphas):
            if nested := {
                problem: each for problem, each in rung.items() if problem.alpha == alpha
            }:
                top, sizes = _top(nested), np.array([e.basis.terms.D for e in nested.values()])
                assert top.factorization is not None
                orthonormal = top.factorization.cholesky.orthonormal(top.basis.terms.D)
                job = LeaveOneOut(top.basis, orthonormal, _stacked(nested), sizes, loss)
                for problem, *sums, undefined in zip(nested, *self._runner.run(job), strict=True):
                    if not undefined:
                        estimates[problem] = Estimate.from_rows(sums[0], sums[1], *size)
        return estimates


def _measure(runner: Runner, rung: Rung, loss: Loss) -> LossSums:
    return runner.run(SumLosses(_top(rung).basis, _stacked(rung), loss))


def _rounding(statistics: Statistics) -> float:
    """The mean squared error that an exact fit may be left with."""
    low, high = statistics.y_low, statistics.y_high
    return float(np.mean((1e-11 * (high - low) + 8 * EPS * np.maximum(-low, high)) ** 2))


def _on_all_rows(rungs: Iterable[Rung], wanted: bool) -> list[Rung]:
    """The solutions that are on all rows, or those that are not."""
    picked = ({p: rung[p] for p in sorted(rung) if (p.fold == NO_FOLD) == wanted} for rung in rungs)
    return list(filter(None, picked))


def _top(rung: Rung) -> Solution:
    return rung[max(rung)]


def _stacked(rung: Rung) -> Array:
    """The (fits, targets, D) weights, all in the basis of the top degree."""
    D = _top(rung).basis.terms.D
    return np.array([np.pad(e.w, ((0, 0), (0, D - e.basis.terms.D))) for e in rung.values()])
