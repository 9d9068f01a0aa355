"""A sweep of any learner, which is fitted anew for each degree, penalty and fold."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from nltfast._algebra.fold_systems import NO_FOLD
from nltfast._algebra.terms import Terms, all_terms
from nltfast._design.design import Design
from nltfast._design.losses import LossSums, SumLosses
from nltfast._learn.driver import conclude, solve
from nltfast._learn.learners import Learner
from nltfast._learn.sweep.validation import (
    Candidate,
    Estimate,
    Holdout,
    filled_folds,
    measures,
    short_folds,
)
from nltfast._passes.runner import Runner
from nltfast._solvers.solver import Solution
from nltfast._sources.folds import MOST_FOLDS, ConsecutiveFolds, Subset
from nltfast._support.errors import Overflow
from nltfast._support.memory import TooLarge


class Refits:
    noise = 0.0

    def __init__(
        self, runner: Runner, learner: Learner, alphas: Sequence[float], holdout: Holdout
    ) -> None:
        self._runner, self._learner, self._alphas = runner, learner, alphas
        self._lower: dict[tuple[float, int], Solution] = {}
        self._validation, self._folds = holdout.rows, holdout.folds
        if holdout == Holdout():
            if (rows := runner.rows()) > MOST_FOLDS:
                raise ValueError(
                    f"Leave-one-out would refit this learner {rows} times for each degree, and the "
                    f"limit is {MOST_FOLDS}. Use a count of folds, such as cv=10."
                )
            self._folds = ConsecutiveFolds(rows, rows)
        self.doubtful_folds = self._folds
        constant = all_terms(runner.reader.width, 0)
        self._filled = filled_folds(Design.of(runner, constant, self._folds)) if self._folds else []

    def require_suitable(self, terms: Terms) -> None:
        self._learner.require_suitable(self._runner.reader, terms)

    def score(self, degrees: dict[int, Terms]) -> list[Candidate]:
        return [self._score(Q, terms, a) for Q, terms in degrees.items() for a in self._alphas]

    def _score(self, Q: int, terms: Terms, alpha: float) -> Candidate:
        try:
            design, solution = self._solve(self._runner, terms, alpha, NO_FOLD)
            outcome = conclude(self._learner, design, solution)
            estimates = self._estimate(solution, alpha)
        except (Overflow, TooLarge) as error:
            return Candidate(Q, alpha, terms.D, problem=str(error))
        fits = {number: self._lower[alpha, fold] for number, fold in enumerate(self._filled)}
        candidate = Candidate.scored(Q, alpha, outcome, design, estimates)
        return candidate._replace(short_folds=short_folds(solution, fits))

    def _solve(
        self, runner: Runner, terms: Terms, alpha: float, fold: int
    ) -> tuple[Design, Solution]:
        learner = self._learner.with_options(alpha=alpha) if alpha else self._learner
        design, solution = solve(learner, runner, terms, self._lower.get((alpha, fold)))
        self._lower[alpha, fold] = dataclasses.replace(solution, factorization=None)
        return design, solution

    def _estimate(self, solution: Solution, alpha: float) -> list[Estimate]:
        if self._folds is None:
            assert self._validation is not None
            return [Estimate.of_fit(sums, 0) for sums in self._measure(self._validation, solution)]
        results = []
        for fold in self._filled:
            outside, inside = (
                self._runner.with_spec(subset=Subset(self._folds, fold, held))
                for held in (False, True)
            )
            part = self._solve(outside, solution.basis.terms, alpha, fold)[1]
            results.append([(e.total.mean(), e.weight[0]) for e in self._measure(inside, part)])
        return [Estimate.from_folds(*each) for each in np.transpose(results, (1, 2, 0))]

    def _measure(self, runner: Runner, solution: Solution) -> list[LossSums]:
        basis, w = solution.basis, solution.w[None]
        return [runner.run(SumLosses(basis, w, loss)) for loss in measures(self._learner.loss)]
