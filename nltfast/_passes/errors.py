"""The pass that measures the error of fitted polynomials."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import Array

Loss = Literal["squared", "mistakes", "logistic"]


def logistic_loss(margins: Array) -> Array:
    return np.maximum(-margins, 0.0) + np.log1p(np.exp(-np.abs(margins)))


class Errors(NamedTuple):
    """Σ weight·loss for each fit, fold and target; Σ weight·loss² for each fit; and the rows."""

    total: Array
    squares: Array
    weight: Array
    rows: Array
    low: Array
    high: Array

    def mean(self) -> Array:
        return self.total.sum(axis=1) / self.weight.sum()


@dataclass(frozen=True, eq=False)
class SumErrors(Job[Errors]):
    """`weights` is (fits, targets, D), or (fits, folds, targets, D) where each fold has its own."""

    basis: Basis
    weights: Array
    loss: Loss
    folds: Folds | None = None

    result, label = Errors, "errors"

    @property
    def cost(self) -> int:
        return 4 * self.outputs * self.basis.terms.D

    @property
    def outputs(self) -> int:
        return 2 * len(self.weights) * self.weights.shape[-2]

    def step(self, block: Block) -> Errors:
        weight = block.weights()
        if self.folds is None:
            parts = [self._sums(self.weights, block.X, block.y, weight)]
        else:
            parts = [
                self._sums(self.weights[:, fold], block.X[rows], block.y[rows], weight[rows])
                for fold, rows in enumerate(block.rows_by_fold(self.folds))
            ]
        total, squares, fold_weights = zip(*parts, strict=True)
        rows = np.asarray(len(block.X))
        return Errors(
            np.stack(total, axis=1),
            np.sum(squares, axis=0),
            np.array(fold_weights),
            rows,
            *block.ranges[1:],
        )

    def _sums(
        self, weights: Array, X: Array, y: Array, weight: Array
    ) -> tuple[Array, Array, float]:
        fits, targets, D = weights.shape
        values = self.basis.evaluate(X, weights.reshape(-1, D)).reshape(fits, targets, len(X))
        if self.loss == "squared":
            losses = np.square(values - y.T)
        elif self.loss == "logistic":
            losses = logistic_loss(values * y.T)
        else:
            losses = np.where(np.isnan(values), np.nan, (values > 0) != (y.T > 0))
        return losses @ weight, np.square(losses.mean(axis=1)) @ weight, weight.sum()

    def merge(self, a: Errors, b: Errors) -> Errors:
        low, high = np.minimum(a.low, b.low), np.maximum(a.high, b.high)
        return super().merge(a, b)._replace(low=low, high=high)
