"""One least-squares solution, with an estimate of its error and the steps that reduce it.

Errors are those of the fitted values, as a share of y's spread.
"""

import math
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.factor import Factor
from nltfast._algebra.rank import Resolution, raw_zero_correction
from nltfast._algebra.reduction import NO_FOLD, Reduction
from nltfast._algebra.systems import System
from nltfast._passes.residuals import Residuals
from nltfast._support.arrays import EPS, Array
from nltfast._support.pairs import add_pairs, as_pair

# An error above this is reported.
TOLERATED = 1e-10
# With a worse condition of Z, rounding decides which terms count as dependent.
_CLEAR_RANK = 1e7
_SAFE_EVALUATION = 3e-12
_MOST_STEPS = 10


class Task(NamedTuple):
    degree: int
    alpha: float
    fold: int = NO_FOLD
    """The fold that is held out."""


class Equations(NamedTuple):
    """What the solutions of all degrees share, for one alpha and one fold."""

    reduction: Reduction
    system: System
    factor: Factor
    projections: Array
    penalty: Array | None
    resolution: Resolution
    rows: int
    weight: float

    def weights(self, degree: int) -> Array:
        """The (targets, D) solution for the centred targets."""
        basis = self.basis(degree)
        weights = self.factor.weights(self.projections[: basis.terms.D])
        return (weights + raw_zero_correction(basis, self.factor, weights)).T

    def basis(self, degree: int) -> Basis:
        return self.reduction.basis.over(self.reduction.basis.terms.up_to(degree))


class Solution:
    def __init__(self, task: Task, equations: Equations, weights: Array, training: Array) -> None:
        self.task, self.equations, self.reduction = task, equations, equations.reduction
        self.centred, self.D = as_pair(weights), weights.shape[1]
        # Summed squared errors, and whether rounding may have spoilt them.
        self.training, self.held_out, self.unmeasured = training, np.zeros(len(training)), False
        self.steps, self.stalled, self.exhausted, self._last_step = 0, False, False, math.inf

        factor, unit = equations.factor, equations.resolution.arithmetic
        self.kept, self.amplification = factor.kept[: self.D], factor.amplification(self.D)
        self.rank = int(np.count_nonzero(self.kept))
        self.basis = equations.basis(task.degree)
        size = np.sqrt(np.maximum(equations.system.squares, training))
        self._size = np.where(size > 0, size, np.inf)
        length = self._length(weights * factor.norms[: self.D])
        residual = self._share(np.sqrt(training)) * min(1.0, (self.D / equations.rows) ** 0.5)
        norms = equations.system.column_norms()[: self.D]
        self.evaluation_error = unit * self._length(weights * norms)
        # Whether evaluation may lose digits, which only double-double residuals can show.
        self.delicate = self.reduction.triangular or self.evaluation_error > _SAFE_EVALUATION
        # What refinement cannot beat without double-double residuals.
        self.floor = unit * (length + self.amplification * residual)
        self._contraction = 8 * unit * self.amplification
        self.error = self.floor
        if not self.reduction.triangular:
            self._contraction += 8 * EPS * self.amplification**2
            self.error += EPS * self.amplification * (length + 1)

    def _length(self, rows: Array) -> float:
        return self._share(np.sqrt((rows * rows).sum(axis=1)))

    def _share(self, norms: Array) -> float:
        return float((norms / self._size).max())

    @property
    def weights(self) -> Array:
        """As a pair, for the targets as they are."""
        weights = self.centred.copy()
        weights[:, :, 0] = add_pairs(weights[:, :, 0], as_pair(self.reduction.y_centre))
        return weights

    def release(self) -> None:
        """A fold's factor is not needed again, and a sweep has many."""
        if self.task.fold != NO_FOLD:
            del self.equations

    def penalty(self, weights: Array | None = None) -> Array | float:
        """The penalty on these weights or on ours, for each target."""
        if (P := self.equations.penalty) is None:
            return 0.0
        weights = self.weights[0].T if weights is None else weights
        return np.sum((P[: self.D, : self.D] @ weights) ** 2, axis=0)

    def correct(self, residuals: Residuals, precise: bool) -> None:
        """One step of refinement, from the residuals of the present weights."""
        factor, P = self.equations.factor, self.equations.penalty
        pull = gradient = residuals.gradient.sum(axis=0).T[: self.D]
        if P is not None:
            pull = gradient - P[: self.D, : self.D].T @ (P[: self.D, : self.D] @ self.weights[0].T)
        projections = factor.project(pull)
        step = self._length(projections.T)
        self.training, self.held_out = residuals.training, residuals.held_out
        if step < self._last_step:
            change = factor.weights(projections)
            self.centred = add_pairs(self.centred, as_pair(change.T))
            gain = (2 * change * gradient - projections**2).sum(axis=0) + self.penalty(change)
            self.training = np.maximum(self.training - gain, 0.0)
        stalled = not step < self._last_step / 4
        self.steps, self.unmeasured = self.steps + 1, False
        self.stalled |= stalled
        self.exhausted = (stalled and precise) or self.steps >= _MOST_STEPS
        self._last_step = math.inf if stalled else step
        # A fold's error was measured before the step, so the step must be small itself.
        trusted = not stalled and self.task.fold == NO_FOLD
        self.error = step * min(1.0, self._contraction) if trusted else step
        if self.delicate:
            self.evaluation_error = self._share(residuals.rounding * self.equations.weight**0.5)
        if not precise:
            self.error = max(self.error, self.floor)

    def doubts(self, remedy: str) -> list[str]:
        """What the user should be told."""
        doubts = []
        if not (error := max(self.error, self.evaluation_error)) <= TOLERATED:
            digits = max(0, int(-math.log10(error))) if error < 1 else 0
            doubts.append(
                f"At degree {self.task.degree} the terms are so nearly dependent that some fitted "
                f"values keep only about {digits} correct digits. {remedy}"
            )
        return doubts + self.rank_doubts(remedy)

    def rank_doubts(self, remedy: str) -> list[str]:
        doubts, rows, lost = [], self.equations.rows, self.D - self.rank
        if lost and self.task.alpha:
            doubts.append(
                f"The penalty is lost in rounding, so {lost} term(s) "
                "got weight 0. Raise alpha or lower Q, and keep standardize=True."
            )
        elif lost and rows < self.D:
            doubts.append(
                f"{rows} row(s) cannot determine {self.D} terms, so {lost} got weight 0 "
                "(see report.dropped). Use a lower Q, or an alpha above 0."
            )
        elif blurred := [term - 1 for term in self.equations.factor.blurred if term < self.D]:
            doubts.append(
                f"Column(s) {blurred} of X got weight 0: they differ from what earlier ones give "
                "only in their last digits, which were taken for rounding. Leave them out, or pass "
                "the difference as a column."
            )
        elif lost and self.amplification > _CLEAR_RANK:
            doubts.append(
                f"At degree {self.task.degree} rounding blurs which terms depend on others. {lost} "
                "got weight 0 (see report.dropped), and if they matter the fit may keep no correct "
                f"digits. {remedy}"
            )
        return doubts
