"""How the errors on held-out rows become E_val and its standard error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.losses import LossSums, SumLosses
from nltfast._learn.outcome import Outcome
from nltfast._losses import Loss
from nltfast._passes.runner import Runner
from nltfast._sources.folds import SeededFolds
from nltfast._support.arrays import Array, may_overflow

FULL_LEVERAGE = "A row decides its own fit, so it cannot be left out. Use a lower Q, or an alpha."
FEW_ROWS = (
    "A fold has more terms than distinct rows to fit them to ({}). Use a lower Q, or an alpha."
)
_PARTS = SeededFolds(10, 0)


@may_overflow  # An infinite error has no standard error, and is never chosen.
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

    @may_overflow
    def without(self, folds: Sequence[int]) -> "Estimate":
        weight = np.array(self.fold_weight)
        weight[list(folds)] = 0.0
        return self.from_folds(weight * self.by_fold, weight)

    @may_overflow
    def paired_error(self, other: "Estimate") -> float:
        """The standard error of the difference, without what a hard fold adds to both."""
        differences = np.subtract(self.by_fold, other.by_fold)
        differences = differences[~np.isnan(differences)]
        return _scatter(differences) if len(differences) > 1 else other.standard_error

    @classmethod
    @may_overflow
    def from_rows(cls, total: float, squares: float, weight: float, rows: int) -> "Estimate":
        mean = total / weight
        return cls(
            float(mean), float(np.sqrt(max(squares / weight - mean**2, 0) / max(rows - 1, 1)))
        )

    @classmethod
    def of_fit(cls, sums: LossSums, fit: int) -> "Estimate":
        total, squares = sums.total[fit].mean(), sums.squares[fit]
        return cls.from_rows(total, squares, sums.weight[0], int(sums.rows))

    @classmethod
    def of_splits(cls, splits: Sequence[tuple[LossSums, int]]) -> "Estimate":
        """From the sums on each split's test rows, with the fit's number among them."""
        if len(splits) == 1:
            return cls.of_fit(*splits[0])
        totals = [sums.total[fit].mean() for sums, fit in splits]
        return cls.from_folds(np.array(totals), np.array([sums.weight[0] for sums, _ in splits]))


class Candidate(NamedTuple):
    """One row of a sweep's table."""

    Q: int
    alpha: float
    D: int
    outcome: Outcome | None = None
    error: Estimate = Estimate()
    """Of what the table shows."""
    loss: Estimate = Estimate()
    """For a classifier without a `metric`, of the loss that it minimises. Otherwise the same."""
    problem: str = ""
    """Why there is no estimate."""
    one_class: bool = False
    """Whether it is no better on the training rows than the commonest class for all."""
    l1: float = 0.0
    rank_deficient_folds: tuple[int, ...] = ()
    """Those whose fit has a lower rank than that on all rows."""
    note: str = ""
    training_loss: float | None = None
    """E_in, where the table shows another measure than the model's own."""

    @property
    def penalized(self) -> bool:
        return bool(self.alpha or self.l1)

    def passed_over(self, problem: str) -> "Candidate":
        return self._replace(error=Estimate(), loss=Estimate(), problem=problem)


def by_parts(runner: Runner, basis: Basis, w: Array, loss: Loss) -> Estimate:
    """Of one fit on one set of rows. They are dealt into parts, on which two fits can be paired."""
    for_each = np.broadcast_to(w, (1, _PARTS.count, *w.shape))
    sums = runner.run(SumLosses(basis, for_each, loss, _PARTS))
    totals, weight = sums.total[0].mean(axis=1), sums.weight
    means = np.divide(totals, weight, out=np.full(len(weight), np.nan), where=weight > 0)
    estimate = Estimate.from_rows(totals.sum(), sums.squares[0], weight.sum(), int(sums.rows))
    return estimate._replace(by_fold=tuple(means.tolist()))


class Measures:
    """What is measured on held-out rows. It is the same for all of a sweep's candidates."""

    def __init__(self, loss: Loss, metric: str | None) -> None:
        self.loss, self.metric, self._highest_Q = loss, metric, -1

    def adopt(self, fitted: Loss, Q: int) -> None:
        """Each fit may find its own loss, as Huber's finds a threshold. The top degree's counts."""
        if self._highest_Q < Q:
            self.loss, self._highest_Q = fitted, Q

    @property
    def losses(self) -> list[Loss]:
        """The error and then the loss, unless they are one or `metric` asks for one alone."""
        both = [self.loss.error, self.loss]
        return list(dict.fromkeys(both)) if self.metric is None else [self.shown]

    @property
    def shown(self) -> Loss:
        """That of E_in and E_val."""
        return self.loss if self.metric == "loss" else self.loss.error
