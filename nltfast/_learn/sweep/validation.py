"""How a sweep holds rows out, and how their errors become E_val and its standard error."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nltfast._design.design import Design
from nltfast._design.losses import LossSums
from nltfast._learn.driver import Outcome
from nltfast._losses import Loss
from nltfast._model.fitted import Schema
from nltfast._passes.runner import Runner
from nltfast._solvers.solver import Solution
from nltfast._sources.folds import MOST_FOLDS, ConsecutiveFolds, Folds, GivenFolds, SeededFolds
from nltfast._sources.reader import Reader
from nltfast._sources.source import Source, open_labelled
from nltfast._support.arrays import Array
from nltfast._support.errors import one_of, whole_number


def _scatter(means: Array) -> float:
    return float(np.std(means, ddof=1) / np.sqrt(len(means)))


class Estimate(NamedTuple):
    mean: float = np.nan
    standard_error: float = np.nan
    by_fold: tuple[float, ...] = ()
    """NaN for a fold that does not count."""
    fold_weight: tuple[float, ...] = ()

    @classmethod
    def from_folds(cls, totals: Array, weight: Array) -> "Estimate":
        """The error pooled over all rows, and the scatter of the folds' own errors."""
        counts = weight > 0
        means = np.where(counts, totals / np.where(counts, weight, 1.0), np.nan)
        mean = float(totals[counts].sum() / weight.sum())
        return cls(mean, _scatter(means[counts]), tuple(means.tolist()), tuple(weight.tolist()))

    def without(self, folds: Sequence[int]) -> "Estimate":
        weight = np.array(self.fold_weight)
        weight[list(folds)] = 0.0
        return self.from_folds(weight * self.by_fold, weight)

    def paired_error(self, other: "Estimate") -> float:
        """The standard error of the difference, without what a hard fold adds to both."""
        differences = np.subtract(self.by_fold, other.by_fold)
        differences = differences[~np.isnan(differences)]
        return _scatter(differences) if len(differences) > 1 else other.standard_error

    @classmethod
    def from_rows(cls, total: float, squares: float, weight: float, rows: int) -> "Estimate":
        mean = total / weight
        return cls(
            float(mean), float(np.sqrt(max(squares / weight - mean**2, 0) / max(rows - 1, 1)))
        )

    @classmethod
    def of_fit(cls, sums: LossSums, fit: int) -> "Estimate":
        total, squares = sums.total[fit].mean(), sums.squares[fit]
        return cls.from_rows(total, squares, sums.weight[0], int(sums.rows))


class Candidate(NamedTuple):
    """One row of a sweep's table."""

    Q: int
    alpha: float
    D: int
    outcome: Outcome | None = None
    error: Estimate = Estimate()
    loss: Estimate = Estimate()
    """For a classifier, the mean loss that it minimises. Otherwise it is the error."""
    problem: str = ""
    """Why there is no estimate."""
    one_class: bool = False
    """Whether it is no better on the training rows than the commoner class for all."""
    l1: float = 0.0
    short_folds: tuple[int, ...] = ()
    """Those whose fit has a lower rank than that on all rows."""
    note: str = ""

    @property
    def penalized(self) -> bool:
        return bool(self.alpha or self.l1)

    @classmethod
    def scored(
        cls, Q: int, alpha: float, outcome: Outcome, design: Design, estimates: Sequence[Estimate]
    ) -> "Candidate":
        """`estimates` are those of the `measures`."""
        fitted, rarer = outcome.fitted, (1 - abs(design.statistics.y_mean[0])) / 2
        one_class = fitted.classes is not None and bool(fitted.E_in[0] >= rarer * (1 - 1e-9))
        D = fitted.basis.terms.D
        return cls(Q, alpha, D, outcome, estimates[0], estimates[-1], one_class=one_class)

    def passed_over(self, problem: str) -> "Candidate":
        return self._replace(error=Estimate(), loss=Estimate(), problem=problem)


def short_folds(whole: Solution, by_fold: Mapping[int, Solution]) -> tuple[int, ...]:
    return tuple(fold for fold, each in by_fold.items() if each.rank < whole.rank)


def measures(loss: Loss) -> list[Loss]:
    """What is measured on held-out rows."""
    return list(dict.fromkeys([loss.error, loss]))


class Holdout(NamedTuple):
    """Folds, or separate rows, or with neither, leave-one-out."""

    folds: Folds | None = None
    rows: Runner | None = None

    def __str__(self) -> str:
        if self.folds is not None:
            return f"{self.folds.count}-fold cross-validation"
        return "leave-one-out" if self.rows is None else "the validation rows"


SATURATED = "A row decides its own fit, so it cannot be left out. Use a lower Q, or an alpha."


def open_validation(validation: Any, training: Reader) -> Reader | None:
    if validation is None:
        return None
    if isinstance(validation, Source):
        validation = (validation, None)
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise ValueError("validation must be a pair (X, y), or a Source from nltfast.scan.")
    return Schema.of(training).matched(open_labelled(*validation), with_target=True)


def checked_cv(cv: Any) -> int | str | Array:
    """A count of folds, "loo", or each row's fold numbered from 0."""
    if isinstance(cv, str):
        return one_of("cv", cv, ("loo",))
    if np.ndim(cv) == 0:
        count = cv = whole_number("cv", cv, 2)
    else:
        given = np.asarray(cv)
        if given.ndim != 1 or (given != given).any():
            raise ValueError("cv must hold one fold number for each row, with none missing.")
        labels, numbers = np.unique(given, return_inverse=True)
        count, cv = len(labels), numbers.astype(np.min_scalar_type(max(len(labels) - 1, 0)))
    if not 2 <= count <= MOST_FOLDS:
        raise ValueError(
            f"cv gives {count} fold(s), and a sweep takes 2 to {MOST_FOLDS}. Group the rows into "
            "that many, or for one fold a row pass cv='loo'."
        )
    return cv


def choose_folds(runner: Runner, cv: int | str | Array, shuffle: bool, seed: int) -> Folds | None:
    if isinstance(cv, str):
        return None
    if isinstance(cv, int):
        return SeededFolds(cv, seed) if shuffle else ConsecutiveFolds(cv, runner.rows())
    if len(cv) != runner.rows():
        raise ValueError(
            f"cv has {len(cv)} fold numbers, but the data has {runner.rows()} complete rows. "
            "Give one for each."
        )
    return GivenFolds(int(cv.max()) + 1, cv)


def filled_folds(design: Design) -> list[int]:
    """The folds that have rows of some weight."""
    if design.folds is None:
        return []
    filled, rows = np.flatnonzero(design.statistics.fold_rows).tolist(), design.runner.rows()
    if rows < design.folds.count or len(filled) < 2:
        raise ValueError(
            f"{rows} row(s), in {len(filled)} fold(s), are too few for {design.folds.count}-fold "
            "cross-validation. Use a lower cv, or more rows."
        )
    return filled
