"""The pass that sums a loss over the scores of some polynomials."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._design.scores import ScoringJob, scores_of
from nltfast._losses import Loss
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array, may_overflow


def require_domain(loss: Loss, block: Block) -> None:
    if not loss.y_domain:
        return
    admitted = loss.admits(block.y).all(axis=1)
    if not admitted.all():
        row = int(admitted.argmin())
        raise ValueError(
            f"y is {block.y[row].min():g} in row {block.positions()[row]}, but the "
            f"{loss.name} loss needs a y that is {loss.y_domain}. Correct it, or use another loss."
        )


@dataclass(frozen=True, eq=False)
class RequireDomain(Job[Array]):
    loss: Loss

    label, cost, takes_csr, uses_positions = "checking y", 1, True, True

    def step(self, block: Block) -> Array:
        require_domain(self.loss, block)
        return np.zeros(1)


class LossSums(NamedTuple):
    """Σ weight·loss for each fit, fold and target; Σ weight·loss² for each fit; and the rows."""

    total: Array
    squares: Array
    weight: Array
    rows: Array


@dataclass(frozen=True, eq=False)
class SumLosses(ScoringJob[LossSums]):
    """`w` is (fits, targets, D), or (fits, folds, targets, D) where each fold has its own."""

    loss: Loss
    folds: Folds | None = None

    result, label = LossSums, "losses"
    version = 2

    @property
    def cost(self) -> int:
        return 4 * self.outputs * self.basis.terms.D

    @property
    def outputs(self) -> int:
        return 2 * len(self.w) * self.w.shape[-2]

    @property
    def takes_csr(self) -> bool:
        return self.basis.is_raw

    def step(self, block: Block) -> LossSums:
        require_domain(self.loss, block)
        if self.folds is None:
            parts = [self._sums(self.w, block)]
        else:
            by_fold = enumerate(block.rows_by_fold(self.folds))
            parts = [self._sums(self.w[:, fold], block.take(rows)) for fold, rows in by_fold]
        total, squares, fold_weight = zip(*parts, strict=True)
        rows = np.asarray(len(block.X))
        return LossSums(
            np.stack(total, axis=1), np.sum(squares, axis=0), np.array(fold_weight), rows
        )

    @may_overflow
    def _sums(self, w: Array, block: Block) -> tuple[Array, Array, float]:
        losses = self.loss.value(block.y.T, scores_of(self.basis, block, w))
        weight = block.weight_or_ones()
        return losses @ weight, np.square(losses.mean(axis=1)) @ weight, weight.sum()
