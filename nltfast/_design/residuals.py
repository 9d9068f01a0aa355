"""Passes that hold fitted weights against the rows: for refinement and for leave-one-out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import generic_vector
from nltfast._design.gram import transposed_product
from nltfast._design.scores import ScoringJob
from nltfast._losses import Loss
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._sources.folds import Folds
from nltfast._support.arrays import EPS, Array
from nltfast._support.double_double import add_dd, as_dd
from nltfast._support.work import tiles

NO_TARGET = -1


class Residuals(NamedTuple):
    """For each polynomial: Zᵀr (double-double) and rᵀr on its training rows; rᵀr on its fold."""

    gradient: Array
    training: Array
    held_out: Array
    rounding: Array
    """If asked for, the most that evaluation in float64 gets wrong on a row."""


@dataclass(frozen=True, eq=False)
class SumResiduals(ScoringJob[Residuals]):
    """Polynomial i, w[:, i] in double-double, fits y[:, target[i]] outside fold[i]."""

    y_centre: Array
    """It comes off both sides in float64, where it would cost digits."""
    target: Array
    fold: Array
    folds: Folds | None
    double_double: bool
    with_rounding: bool

    result, label, version = Residuals, "residuals", 4

    @property
    def cost(self) -> int:
        return self.w[0].size * (50 if self.double_double else 4)

    @property
    def outputs(self) -> int:
        return 2 * len(self.target)

    def step(self, block: Block) -> Residuals:
        held = None if self.folds is None else block.folds(self.folds) == self.fold[:, None]
        residuals, gradient = (self._precisely if self.double_double else self._plainly)(
            block, held
        )
        zeros = np.zeros(len(residuals))
        rounding = self._rounding(block, residuals) if self.with_rounding else zeros
        squares = np.square(residuals, out=residuals)
        if block.weight is not None:
            squares *= block.weight
        if held is None:
            return Residuals(gradient, squares.sum(axis=1), zeros, rounding)
        held_out = np.where(held, squares, 0.0).sum(axis=1)
        return Residuals(gradient, np.where(held, 0.0, squares).sum(axis=1), held_out, rounding)

    def _precisely(self, block: Block, held: Array | None) -> tuple[Array, Array]:
        residuals = np.empty((len(self.target), len(block.X)))
        gradient = np.empty_like(self.w)
        for i, target in enumerate(self.target):
            y = np.zeros(len(block.X)) if target == NO_TARGET else block.y[:, target]
            weight = block.weight_or_ones() if held is None else block.weight_or_ones() * ~held[i]
            w = self.w[:, i]
            residuals[i], gradient[:, i] = self.basis.precise_residuals(block.X, y, weight, w)
        return residuals, gradient

    def _plainly(self, block: Block, held: Array | None) -> tuple[Array, Array]:
        residuals = self._rounded_residuals(block)
        fitted = residuals if held is None else np.where(held, 0.0, residuals)
        return residuals, as_dd(transposed_product(self.basis, block, fitted))

    def _centred_w(self) -> Array:
        w, centre = self.w[0].copy(), self.y_centre[self.target] * (self.target != NO_TARGET)
        w[:, 0] = add_dd(self.w[:, :, 0], as_dd(-centre))[0]
        return w

    def _rounded_residuals(self, block: Block) -> Array:
        residuals = self.basis.evaluate(block.X, self._centred_w())
        for values, t in zip(residuals, self.target, strict=True):
            y = 0.0 if t == NO_TARGET else block.y[:, t] - self.y_centre[t]
            np.subtract(y, values, out=values)
        return residuals

    def _rounding(self, block: Block, precise: Array) -> Array:
        """That of the arithmetic, and that of the weights once a step has given them a low part."""
        w = self._centred_w()
        errors = np.abs(self._rounded_residuals(block) - precise)
        errors += np.abs(self.basis.evaluate(block.X, EPS / 4 * w * generic_vector(w.shape[1])))
        for row, own in zip(errors, w, strict=True):
            row += self.basis.precise_rounding(block.X, own)
        return errors.max(axis=1)

    def merge(self, a: Residuals, b: Residuals) -> Residuals:
        gradient, rounding = add_dd(a.gradient, b.gradient), np.maximum(a.rounding, b.rounding)
        return Residuals(gradient, a.training + b.training, a.held_out + b.held_out, rounding)


class RowLosses(NamedTuple):
    """For each model: Σ weight·loss, Σ weight·loss², and the rows where it is undefined."""

    total: Array
    squares: Array
    undefined: Array


# Below this, 1 - leverage is rounding: the row alone decides its own fit.
FREE_SHARE = 1e-10


@dataclass(frozen=True, eq=False)
class LeaveOneOut(Job[RowLosses]):
    """For the fits on the first sizes[i] terms, by r / (1 - leverage).

    `w` is (fits, targets, D), and the columns of `orthonormal` serve all of them.
    """

    basis: Basis
    orthonormal: Array
    w: Array
    sizes: Array
    loss: Loss

    result, label = RowLosses, "leave-one-out"
    version = 2

    @property
    def cost(self) -> int:
        return self.orthonormal.size

    def step(self, block: Block) -> RowLosses:
        fits, targets, D = self.w.shape
        sums, all_weight = np.zeros((3, fits)), block.weight_or_ones()
        within = (np.arange(D) < self.sizes[:, None]).astype(float)
        for part in tiles(len(block.X), D, self.cost):
            X, y, weight = block.X[part], block.y[part].T, all_weight[part]
            free = 1 - weight * (within @ np.square(self.basis.expand(X) @ self.orthonormal).T)
            fitted = self.basis.evaluate(X, self.w.reshape(-1, D)).reshape(fits, targets, -1)
            residuals = (y - fitted) / np.maximum(free, FREE_SHARE)[:, None]
            losses = self.loss.value(y, y - residuals).mean(axis=1)
            sums += [losses @ weight, losses**2 @ weight, (free <= FREE_SHARE).sum(axis=1)]
        return RowLosses(*sums)
