"""A sweep of any learner, which is fitted anew for each degree, penalty and split."""

import dataclasses
from typing import NamedTuple

from nltfast._algebra.fold_systems import NO_FOLD
from nltfast._algebra.terms import Terms, all_terms
from nltfast._design.design import Design
from nltfast._design.losses import LossSums, SumLosses
from nltfast._learn.driver import solve
from nltfast._learn.outcome import Outcome, conclude
from nltfast._learn.sweep.holdout import filled_folds
from nltfast._learn.sweep.nearby_folds import NearbyFolds
from nltfast._learn.sweep.scorer import Scorer, rank_deficient_folds, scored
from nltfast._learn.sweep.validation import (
    FEW_ROWS,
    Candidate,
    Estimate,
    by_parts,
)
from nltfast._losses import Loss
from nltfast._passes.runner import Runner
from nltfast._passes.splits import Split
from nltfast._solvers.solver import IterativeSolver, Solution, Solver, Stop
from nltfast._sources.folds import MOST_FOLDS, ConsecutiveFolds, Folds
from nltfast._support.errors import Overflow
from nltfast._support.memory import TooLarge


class _Fits(NamedTuple):
    """Of one degree and penalty."""

    design: Design
    whole: Solution
    outcome: Outcome
    parts: list[Solution]
    """On the training rows of each split."""
    fewest_rows: int
    """That one of those had."""
    estimates: list[Estimate] | None = None
    """In the place of the parts, if the folds could share their passes."""


@dataclasses.dataclass
class Refits(Scorer):
    def __post_init__(self) -> None:
        self._lower: dict[tuple[float, int], Solution] = {}
        self._fits: dict[tuple[int, float], _Fits] = {}
        self._by_fold, self._splits = None, list(self.holdout.splits)
        folds = _one_fold_a_row(self.runner) if self.holdout.leaves_one_out else self.holdout.folds
        if folds:
            self.folds_to_check = folds
            self._by_fold = Design.of(self.runner, all_terms(self.runner.reader.width, 0), folds)
            self._splits = [Split.of_fold(folds, fold) for fold in filled_folds(self._by_fold)]

    def require_suitable(self, terms: Terms) -> None:
        self.learner.require_suitable(self.runner.reader, terms)

    def score(self, degrees: dict[int, Terms]) -> list[Candidate]:
        """A degree that was scored before is only measured again."""
        fitted, failed = dict[tuple[int, float], _Fits](), list[Candidate]()
        for Q, terms in degrees.items():
            for alpha in self.alphas:
                try:
                    fitted[Q, alpha] = self._fits.get((Q, alpha)) or self._fit(terms, alpha)
                except (Overflow, TooLarge) as error:
                    failed.append(Candidate(Q, alpha, terms.D, problem=str(error)))
        self._fits |= fitted
        if fitted:
            (Q, _), last = [*fitted.items()][-1]
            self.measures.adopt(last.outcome.fitted.loss, Q)
        candidates = [self._candidate(*row, fits) for row, fits in fitted.items()] + failed
        return sorted(candidates, key=lambda each: (each.Q, self.alphas.index(each.alpha)))

    def _fit(self, terms: Terms, alpha: float) -> _Fits:
        learner = self.learner.with_options(alpha=alpha) if alpha else self.learner
        design, whole = solve(learner, self.runner, terms, self._lower.get((alpha, NO_FOLD)))
        outcome = conclude(learner, design, whole)
        parts, fewest = [], design.marginals.rows
        estimates = self._nearby(learner.solver, outcome.fitted.loss, whole)
        whole = self._lower[alpha, NO_FOLD] = _lean(whole)
        # A minimum does not depend on its start. Any other search must not see held-out rows.
        is_minimum = isinstance(learner.solver, IterativeSolver) and whole.stop is Stop.CONVERGED
        for number, split in enumerate([] if estimates else self._splits):
            train = self.runner.with_spec(subset=split.train)
            lower = self._lower.get((alpha, number))
            own, part = solve(learner, train, terms, whole if is_minimum else lower)
            if is_minimum and (part.stop is not Stop.CONVERGED or part.rank < whole.rank):
                own, part = solve(learner, train, terms, lower)
            parts.append(_lean(part))
            self._lower[alpha, number] = parts[-1]
            fewest = min(fewest, own.marginals.rows)
        return _Fits(design.in_basis(whole.basis), whole, outcome, parts, fewest, estimates)

    def _nearby(self, solver: Solver, loss: Loss, whole: Solution) -> list[Estimate] | None:
        if not (self._by_fold and isinstance(solver, IterativeSolver)):
            return None
        folds = NearbyFolds(self._by_fold.in_basis(whole.basis), solver, loss, whole)
        return folds.estimates(self.measures.losses)

    def _candidate(self, Q: int, alpha: float, fits: _Fits) -> Candidate:
        estimates = fits.estimates or [self._estimate(fits, loss) for loss in self.measures.losses]
        candidate = scored(Q, alpha, fits.outcome, fits.design, estimates)
        if self.measures.shown != fits.outcome.fitted.loss.error:
            sums = _measure(self.runner, fits.whole, self.measures.shown)
            candidate = candidate._replace(training_loss=Estimate.of_fit(sums, 0).mean)
        short = rank_deficient_folds(fits.whole, dict(enumerate(fits.parts)))
        if short and not self.folds_to_check and fits.fewest_rows < fits.whole.rank:
            return candidate.passed_over(FEW_ROWS.format(fits.fewest_rows))
        return candidate._replace(rank_deficient_folds=short)

    def _estimate(self, fits: _Fits, loss: Loss) -> Estimate:
        if self.holdout.rows:
            tests, parts = [self.holdout.rows], [fits.whole]
        else:
            tests = [self.runner.with_spec(subset=split.test) for split in self._splits]
            parts = fits.parts
        if len(tests) == 1:
            return by_parts(tests[0], parts[0].basis, parts[0].w, loss)
        sums = [_measure(test, part, loss) for test, part in zip(tests, parts, strict=True)]
        return Estimate.of_splits([(each, 0) for each in sums])


def _one_fold_a_row(runner: Runner) -> Folds:
    rows = runner.rows()
    if rows > MOST_FOLDS:
        raise ValueError(
            f"Leave-one-out would refit this learner {rows} times for each degree, and the "
            f"limit is {MOST_FOLDS}. Use a count of folds, such as cv=10."
        )
    return ConsecutiveFolds(rows, rows)


def _lean(solution: Solution) -> Solution:
    """A sweep keeps many, and needs none of their factors again."""
    return dataclasses.replace(solution, factorization=None, class_roots=None)


def _measure(runner: Runner, solution: Solution, loss: Loss) -> LossSums:
    return runner.run(SumLosses(solution.basis, solution.w[None], loss))
