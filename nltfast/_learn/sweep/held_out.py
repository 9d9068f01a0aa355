"""Which rows a sweep holds out, and how its fits' losses there become E_val and its error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.losses import require_domain
from nltfast._design.scores import scores_of
from nltfast._losses import Loss
from nltfast._passes.job import Job
from nltfast._passes.runner import Runner
from nltfast._sources.blocks import Block
from nltfast._sources.folds import SeededFolds, Splits
from nltfast._support.arrays import Array, may_overflow

# A lone set of test rows is dealt into these parts, on which two fits can be compared.
_PARTS = SeededFolds(10, 0)

BySplit = Mapping[int, tuple[Basis, Array]]
"""For each split that has test rows, the basis and the weights that are to score them."""


@may_overflow  # An infinite error has no standard error, and is never chosen.
def _scatter(means: Array) -> float:
    return float(np.std(means, ddof=1) / np.sqrt(len(means)))


class Estimate(NamedTuple):
    mean: float = np.nan
    standard_error: float = np.nan
    totals: Array = np.empty(0)
    weight: Array = np.empty(0)
    """The loss and the weight of each split's test rows. A weight of 0 does not count."""

    @classmethod
    def by_splits(cls, totals: Array, weight: Array) -> "Estimate":
        """The error pooled over all rows, and the scatter of the splits' own errors."""
        counts = weight > 0
        mean = float(totals[counts].sum() / weight.sum())
        return cls(mean, _scatter(totals[counts] / weight[counts]), totals, weight)

    @classmethod
    @may_overflow
    def by_rows(cls, totals: Array, weight: Array, squares: float, rows: int) -> "Estimate":
        """The same, with the scatter of the rows' errors."""
        mean = totals.sum() / weight.sum()
        variance = max(squares / weight.sum() - mean**2, 0) / max(rows - 1, 1)
        return cls(float(mean), float(np.sqrt(variance)), totals, weight)

    def without(self, splits: list[int]) -> "Estimate":
        weight = self.weight.copy()
        weight[splits] = 0.0
        return self.by_splits(self.totals, weight)

    @may_overflow
    def paired_error(self, other: "Estimate") -> float:
        """The standard error of the difference, without what a hard split adds to both."""
        both = (self.weight > 0) & (other.weight > 0)
        differences = (self.totals - other.totals)[both] / self.weight[both]
        return _scatter(differences) if len(differences) > 1 else other.standard_error


class HeldOutSums(NamedTuple):
    totals: Array
    """Σ weight·loss, for each fit, loss and split."""
    squares: Array
    """Σ weight·loss², for each fit and loss."""
    weight: Array
    rows: Array


@dataclass(frozen=True, eq=False)
class SumHeldOut(Job[HeldOutSums]):
    """Without splits, all rows are the test rows of split 0."""

    fits: Sequence[BySplit]
    losses: Sequence[Loss]
    splits: Splits | None = None

    result, label, outputs, uses_positions = HeldOutSums, "held-out losses", 16, True

    @property
    def cost(self) -> int:
        return sum(4 * max(w.size for _, w in fit.values()) for fit in self.fits)

    @property
    def takes_csr(self) -> bool:
        return all(basis.is_raw for fit in self.fits for basis, _ in fit.values())

    @may_overflow
    def step(self, block: Block) -> HeldOutSums:
        require_domain(self.losses[-1], block)
        tests = self.splits.rows_of_each(block.ids) if self.splits else block.rows_by_fold(None)
        parts = _PARTS.count if len(tests) == 1 else 1
        shape = len(self.fits), len(self.losses)
        weights = np.zeros((len(tests), parts))
        squares = np.zeros(shape)
        totals = np.zeros((*shape, *weights.shape))
        for split in np.flatnonzero(list(map(len, tests))).tolist():
            held = block.take(tests[split])
            weight = held.weight_or_ones()
            by_part = weight * (_PARTS.of(held.ids) == np.c_[:parts]) if parts > 1 else weight[None]
            weights[split] = by_part.sum(axis=1)
            for i, fit in enumerate(self.fits):
                basis, w = fit[split]
                scores = scores_of(basis, held, w)
                for j, loss in enumerate(self.losses):
                    values = loss.value(held.y.T, scores)
                    values = values.mean(axis=0) if len(values) > 1 else values[0]
                    totals[i, j, split] = by_part @ values
                    squares[i, j] += weight @ np.square(values)
        rows = np.asarray(sum(map(len, tests)))
        return HeldOutSums(totals.reshape(*shape, -1), squares, weights.ravel(), rows)


class Holdout(NamedTuple):
    """The test rows: those of some splits of the training data, or all of some other data."""

    runner: Runner
    splits: Splits | None
    leaves_one_out: bool = False

    def estimates(
        self, fits: Mapping[int, BySplit], losses: Sequence[Loss]
    ) -> dict[int, dict[Loss, Estimate]]:
        """For each of the numbered fits, in one pass."""
        if not fits:
            return {}
        job = SumHeldOut(list(fits.values()), losses, self.splits)
        totals, squares, weight, rows = self.runner.run(job)

        def estimate(i: int, j: int) -> Estimate:
            if self.splits and self.splits.count > 1:
                return Estimate.by_splits(totals[i, j], weight)
            return Estimate.by_rows(totals[i, j], weight, squares[i, j], int(rows))

        return {
            number: {loss: estimate(i, j) for j, loss in enumerate(losses)}
            for i, number in enumerate(fits)
        }

    def __str__(self) -> str:
        if self.leaves_one_out:
            return "leave-one-out"
        return str(self.splits or "the validation rows")
