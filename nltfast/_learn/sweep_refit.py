"""A sweep of a classifier that must be fitted anew for each degree, penalty and fold."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nltfast._algebra.reduction import NO_FOLD
from nltfast._algebra.terms import Terms, all_terms
from nltfast._learn.survey import take_survey
from nltfast._learn.validation import Candidate, Estimate, Holdout, require_filled
from nltfast._model.fitted import Fitted
from nltfast._passes.errors import Errors, SumErrors
from nltfast._passes.runner import Runner
from nltfast._sources.folds import MOST_FOLDS, ConsecutiveFolds, Subset
from nltfast._sources.reader import Reader
from nltfast._support.errors import Overflow
from nltfast._support.memory import TooLarge


class Classifier(Protocol):
    def require_suitable(self, reader: Reader, terms: Terms) -> None:
        """Refuse, before any pass, what cannot be fitted."""

    def train(self, runner: Runner, terms: Terms, alpha: float, below: Fitted | None) -> Fitted:
        """`below` is the fit of the degree before, on the same rows."""


class Refits:
    noise = 0.0

    def __init__(
        self, runner: Runner, learner: Classifier, alphas: Sequence[float], holdout: Holdout
    ) -> None:
        self._runner, self._learner, self._alphas = runner, learner, alphas
        self._below: dict[tuple[float, int], Fitted] = {}
        self._validation, self._folds = holdout.rows, holdout.folds
        if holdout == Holdout():
            if (rows := runner.rows()) > MOST_FOLDS:
                raise ValueError(
                    f"Leave-one-out would refit this learner {rows} times for each degree, and the "
                    f"limit is {MOST_FOLDS}. Use a count of folds, such as cv=10."
                )
            self._folds = ConsecutiveFolds(rows, rows)
        self._filled: list[int] = []
        if self._folds is not None:
            survey = take_survey(runner, all_terms(runner.reader.width, 1), self._folds)
            self._filled = np.flatnonzero(survey.moments.rows).tolist()
            require_filled(self._folds, runner.rows(), len(self._filled))

    def require_suitable(self, terms: Terms) -> None:
        self._learner.require_suitable(self._runner.reader, terms)

    def score(self, degrees: dict[int, Terms]) -> list[Candidate]:
        candidates = []
        for Q, terms in degrees.items():
            for alpha in self._alphas:
                try:
                    fitted = self._train(self._runner, terms, alpha, NO_FOLD)
                    estimate = self._estimate(fitted, alpha)
                except (Overflow, TooLarge) as error:
                    candidates.append(Candidate(Q, alpha, terms.D, problem=str(error)))
                else:
                    candidates.append(Candidate(Q, alpha, terms.D, fitted, estimate))
        return candidates

    def _train(self, runner: Runner, terms: Terms, alpha: float, fold: int) -> Fitted:
        below = self._below.get((alpha, fold))
        fitted = self._learner.train(runner, terms, alpha, below)
        # The sets nest, so a search that stopped short can always fall back on the degree below.
        if below is not None and not alpha and fitted.report.loss > below.report.loss:
            report = dataclasses.replace(fitted.report, loss=below.report.loss)
            if fitted.report.converged and fitted.report.loss <= below.report.loss * (1 + 1e-9):
                fitted = dataclasses.replace(fitted, report=report)
            else:
                fitted = dataclasses.replace(below.padded(terms), report=report)
        self._below[alpha, fold] = dataclasses.replace(fitted, uncertainty=None)
        return fitted

    def _estimate(self, fitted: Fitted, alpha: float) -> Estimate:
        if self._folds is None:
            assert self._validation is not None
            errors = _mistakes(self._validation, fitted)
            total, weight = errors.total.sum(), errors.weight.sum()
            return Estimate.from_rows(total, errors.squares[0], weight, int(errors.rows))
        results = []
        for fold in self._filled:
            outside, inside = (
                self._runner.viewing(subset=Subset(self._folds, fold, held))
                for held in (False, True)
            )
            errors = _mistakes(inside, self._train(outside, fitted.basis.terms, alpha, fold))
            results.append((errors.total.sum(), errors.weight.sum()))
        return Estimate.from_folds(*np.transpose(results))


def _mistakes(runner: Runner, fitted: Fitted) -> Errors:
    return runner.run(SumErrors(fitted.basis, fitted.weights[:1], "mistakes"))
