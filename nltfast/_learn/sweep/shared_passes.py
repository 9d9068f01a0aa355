"""A sweep of least squares, in which all degrees, penalties and folds share their passes."""

import collections
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from nltfast._algebra.fold_systems import NO_FOLD
from nltfast._algebra.penalty import Penalty
from nltfast._algebra.terms import Terms
from nltfast._design.design import Design, require_gram_memory
from nltfast._design.losses import LossSums, SumLosses
from nltfast._design.residuals import LeaveOneOut
from nltfast._design.statistics import Statistics
from nltfast._learn.outcome import conclude
from nltfast._learn.sweep.holdout import filled_folds
from nltfast._learn.sweep.scorer import Scorer, rank_deficient_folds, scored
from nltfast._learn.sweep.validation import (
    FEW_ROWS,
    FULL_LEVERAGE,
    Candidate,
    Estimate,
)
from nltfast._losses import Loss
from nltfast._passes.runner import Runner
from nltfast._passes.splits import Split
from nltfast._solvers.easy_folds import easy_folds
from nltfast._solvers.iterate import Subproblem
from nltfast._solvers.least_squares import Accuracy, LeastSquares, solve_in_stages
from nltfast._solvers.solver import Solution
from nltfast._support.arrays import EPS, Array
from nltfast._support.errors import Overflow
from nltfast._support.memory import TooLarge

Stage = dict[Subproblem, Solution]
"""Solutions in the same coordinates, by rising degree. One pass can measure them all."""
Estimates = dict[Subproblem, Estimate]


class SharedPasses(Scorer):
    @property
    def _penalty(self) -> Penalty:
        assert isinstance(self.learner.solver, LeastSquares)
        return self.learner.solver.penalty

    def require_suitable(self, terms: Terms) -> None:
        folds = self.holdout.folds
        require_gram_memory(terms, self.runner.targets, folds.count if folds else 1)

    def score(self, degrees: dict[int, Terms]) -> list[Candidate]:
        degrees, failed = dict(degrees), list[Candidate]()
        design = Design.of(self.runner, degrees[max(degrees)], self.holdout.folds, for_gram=True)
        folds = NO_FOLD, *filled_folds(design)
        if not self.learner.loss.classifies:
            design.statistics.require_moderate_targets(1e70)
            self.tie_tolerance = _rounding(design.statistics)
        # Leverages need an accurate inverse.
        accuracy = Accuracy.FULL if self.holdout.leaves_one_out else Accuracy.SWEEP
        while degrees:
            tops = [terms.Q for terms in degrees.values()]
            problems = list(map(Subproblem._make, itertools.product(tops, self.alphas, folds)))
            try:
                top = design.up_to(max(tops))
                easy = easy_folds(top, tops, self.alphas, folds[1:], self._penalty)
                problems = [each for each in problems if each not in easy]
                stages = [easy, *solve_in_stages(top, problems, self._penalty, accuracy)]
            except (Overflow, TooLarge) as error:
                Q, terms = degrees.popitem()
                failed += self.unscored(Q, terms.D, str(error))
            else:
                return self._candidates(design, degrees, stages) + failed
        return failed

    def _candidates(
        self, design: Design, degrees: dict[int, Terms], stages: list[Stage]
    ) -> list[Candidate]:
        wholes, parts = _on_all_rows(stages, True), _on_all_rows(stages, False)
        solved, by_fold = collections.ChainMap(*wholes), collections.ChainMap(*parts)
        if any(each.rank < each.basis.terms.D for each in by_fold.values()):
            self.folds_to_check = design.folds
        loss, errors = self.learner.loss, dict[Subproblem, Array]()
        for stage in wholes if loss.classifies else ():
            totals = _measure(self.runner, stage, loss.error).total[:, 0]
            errors.update(zip(stage, totals, strict=True))
        estimates, unscored = self._estimates(design, wholes, parts)
        candidates = []
        for (Q, terms), alpha in itertools.product(degrees.items(), self.alphas):
            problem = Subproblem(terms.Q, alpha)
            whole = solved[problem]
            outcome = conclude(self.learner, design, whole, errors.get(problem))
            own = [each.get(problem, Estimate()) for each in estimates]
            candidate = scored(Q, alpha, outcome, design, own)
            if self.measures.shown != loss.error:
                total = float(np.asarray(whole.training_loss).mean())
                candidate = candidate._replace(training_loss=total / design.marginals.weight)
            if self.folds_to_check:
                fits = {p.fold: each for p, each in by_fold.items() if p[:2] == problem[:2]}
                short = rank_deficient_folds(whole, fits)
                candidate = candidate._replace(rank_deficient_folds=short)
            if problem in unscored:
                candidate = candidate.passed_over(unscored[problem])
            candidates.append(candidate)
        return candidates

    def _estimates(
        self, design: Design, wholes: list[Stage], parts: list[Stage]
    ) -> tuple[list[Estimates], dict[Subproblem, str]]:
        """Those of each loss, and why some problems have none that counts."""
        losses, solved = self.measures.losses, collections.ChainMap(*wholes)
        if self.holdout.folds:
            return [self._cross_validate(design, parts, loss) for loss in losses], {}
        if self.holdout.rows:
            return _on_test_rows([(self.holdout.rows, wholes)], losses), {}
        if self.holdout.leaves_one_out:
            estimates = [self._leave_one_out(design, wholes, loss) for loss in losses]
            return estimates, dict.fromkeys(solved.keys() - estimates[0].keys(), FULL_LEVERAGE)
        problems, unscored = sorted(solved), dict[Subproblem, str]()

        def fit(split: Split) -> tuple[Runner, list[Stage]]:
            train, test = (self.runner.with_spec(subset=side) for side in split)
            own = Design.of(train, design.terms.up_to(problems[-1].degree), for_gram=True)
            for problem in problems:
                if not problem.alpha and own.marginals.rows < solved[problem].rank:
                    unscored[problem] = FEW_ROWS.format(own.marginals.rows)
            return test, _on_all_rows(
                solve_in_stages(own, problems, self._penalty, Accuracy.SWEEP), True
            )

        return _on_test_rows(map(fit, self.holdout.splits), losses), unscored

    def _cross_validate(self, design: Design, stages: list[Stage], loss: Loss) -> Estimates:
        weight = design.statistics.fold_weight
        totals = collections.defaultdict[Subproblem, Array](lambda: np.zeros(len(weight)))
        for stage in stages:
            wholes = [problem._replace(fold=NO_FOLD) for problem in stage]
            folds = [problem.fold for problem in stage]
            errors = np.array([each.held_out_loss for each in stage.values()]).mean(axis=1)
            if loss != self.learner.loss:
                numbers = {whole: number for number, whole in enumerate(dict.fromkeys(wholes))}
                places = [numbers[whole] for whole in wholes], folds
                w = np.zeros((len(numbers), len(weight), *_top(stage).w.shape))
                w[places] = _stacked(stage)
                errors = design.in_basis(_top(stage).basis).losses(loss, w).total[places][:, 0]
            for whole, fold, error in zip(wholes, folds, errors, strict=True):
                totals[whole][fold] = error
        return {whole: Estimate.from_folds(each, weight) for whole, each in totals.items()}

    def _leave_one_out(self, design: Design, stages: list[Stage], loss: Loss) -> Estimates:
        estimates, size = {}, (design.marginals.weight, design.marginals.rows)
        for stage, alpha in itertools.product(stages, self.alphas):
            nested = {problem: each for problem, each in stage.items() if problem.alpha == alpha}
            if not nested:
                continue
            top, sizes = _top(nested), np.array([e.basis.terms.D for e in nested.values()])
            assert top.factorization is not None
            orthonormal = top.factorization.cholesky.orthonormal(top.basis.terms.D)
            job = LeaveOneOut(top.basis, orthonormal, _stacked(nested), sizes, loss)
            for problem, total, squares, undefined in zip(
                nested, *self.runner.run(job), strict=True
            ):
                if not undefined:
                    estimates[problem] = Estimate.from_rows(total, squares, *size)
        return estimates


def _on_test_rows(
    splits: Iterable[tuple[Runner, list[Stage]]], losses: Sequence[Loss]
) -> list[Estimates]:
    """For each loss, from the test rows of each split and the fits that go with them."""
    results = [collections.defaultdict(list) for _ in losses]  # type: ignore[var-annotated]
    for test, stages in splits:
        for stage, (loss, result) in itertools.product(stages, zip(losses, results, strict=True)):
            sums = _measure(test, stage, loss)
            for number, problem in enumerate(stage):
                result[problem].append((sums, number))
    return [{p: Estimate.of_splits(sums) for p, sums in each.items()} for each in results]


def _measure(runner: Runner, stage: Stage, loss: Loss) -> LossSums:
    return runner.run(SumLosses(_top(stage).basis, _stacked(stage), loss))


def _rounding(statistics: Statistics) -> float:
    """The mean squared error that an exact fit may be left with."""
    low, high = statistics.y_low, statistics.y_high
    return float(np.mean((1e-11 * (high - low) + 8 * EPS * np.maximum(-low, high)) ** 2))


def _on_all_rows(stages: Iterable[Stage], wanted: bool) -> list[Stage]:
    """The solutions that are on all rows, or those that are not."""
    picked = (
        {p: stage[p] for p in sorted(stage) if (p.fold == NO_FOLD) == wanted} for stage in stages
    )
    return list(filter(None, picked))


def _top(stage: Stage) -> Solution:
    return stage[max(stage)]


def _stacked(stage: Stage) -> Array:
    """The (fits, targets, D) weights, all in the basis of the top degree."""
    D = _top(stage).basis.terms.D
    return np.array([np.pad(e.w, ((0, 0), (0, D - e.basis.terms.D))) for e in stage.values()])
