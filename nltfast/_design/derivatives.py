"""The passes that sum the derivatives of a loss. See "Newton's method" in docs/numerics.md."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._design.gram import SumProducts, Triangularize
from nltfast._design.scores import ScoringJob, product, scores_of, targets_of
from nltfast._losses import SATURATED, Loss
from nltfast._passes.job import Job
from nltfast._passes.sample import thinned
from nltfast._sources.blocks import Block
from nltfast._support.arrays import EPS, Array, may_overflow

# A row has settled if a step changes its curvature by less than this share.
_SETTLED = 1e-3
# Gives a row with no slope and no curvature the target 0, and not 0 / 0.
_TINY = 1e-300


class NewtonSums(NamedTuple):
    system: Array
    loss: Array
    unseparated: Array
    """The rows whose scores do not name their class."""


@dataclass(frozen=True, eq=False)
class SumNewtonSystem(Job[NewtonSums]):
    """`reduce` sums rows of weight curvature / 2, with the targets -slope / curvature."""

    reduce: SumProducts | Triangularize
    w: Array
    loss: Loss
    target: int

    result, label, outputs, version = NewtonSums, "Newton step", 24, 2

    @property
    def cost(self) -> int:
        return self.reduce.cost

    @property
    def takes_csr(self) -> bool:
        return self.reduce.takes_csr

    @may_overflow
    def step(self, block: Block) -> NewtonSums:
        y = targets_of(block, self.w, self.target)
        score = scores_of(self.reduce.basis, block, self.w)
        value, slope, curvature = self.loss.derivatives(y, score)
        total = value.sum() if block.weight is None else value @ block.weight
        # Only the polynomial can grow without end, so it must separate the classes by itself.
        unseparated = np.asarray(np.count_nonzero(y * score <= y * block.offset))
        return NewtonSums(self._system(block, slope, curvature), total, unseparated)

    def _system(self, block: Block, slope: Array, curvature: Array) -> Array:
        # The floor keeps a row with a slope and no curvature from swamping the targets' digits.
        weight = np.abs(slope)
        weight *= 1e-8 / self.loss.unit
        np.maximum(curvature, weight, out=weight)
        targets = -_TINY - weight
        np.divide(slope, targets, out=targets)
        weight *= 0.5 if block.weight is None else block.weight / 2
        return self.reduce.step(block._replace(y=targets[:, None], weight=weight))

    @may_overflow
    def merge(self, a: NewtonSums, b: NewtonSums) -> NewtonSums:
        system = self.reduce.merge(a.system, b.system)
        return NewtonSums(system, a.loss + b.loss, a.unseparated + b.unseparated)


class SumPairSystems(SumNewtonSystem):
    """For the softmax loss: such a system for each pair of classes, in the place of the folds."""

    @property
    def cost(self) -> int:
        return len(self.w) * (len(self.w) - 1) // 2 * self.reduce.cost

    @property
    def outputs(self) -> int:  # type: ignore[override]
        return 24 * len(self.w)

    def step(self, block: Block) -> NewtonSums:
        y, score = targets_of(block, self.w), scores_of(self.reduce.basis, block, self.w)
        p, own = self.loss.inverse_link(score), y > 0
        systems = [self._system(block, *each) for each in self._parts(p, own)]
        total = self.loss.value(y, score)[0] @ block.weight_or_ones()
        unseparated = np.where(own, -np.inf, score).max(axis=0) >= np.sum(score * own, axis=0)
        return NewtonSums(np.concatenate(systems), total, np.asarray(unseparated.sum()))

    def _parts(self, p: Array, own: Array) -> Iterator[tuple[Array, Array]]:
        """The slope and the curvature of each system."""
        for j, k in itertools.combinations(range(len(p)), 2):
            yield own[k] * p[j] - own[j] * p[k], p[j] * p[k]


@dataclass(frozen=True, eq=False)
class SumDiagonalBlocks(SumPairSystems):
    """Only the Hessian's block of each class with itself, as a mean over each group of classes."""

    groups: int

    @property
    def cost(self) -> int:
        return self.groups * self.reduce.cost

    def _parts(self, p: Array, own: Array) -> Iterator[tuple[Array, Array]]:
        # The floor stands for what 1 - p loses to rounding.
        for curvatures in np.array_split(p * np.maximum(1 - p, EPS), self.groups):
            yield np.zeros(p.shape[1]), curvatures.mean(axis=0)


class Slopes(NamedTuple):
    slopes: Array
    unsettled: Array
    """The rows whose curvature changes over one whole step, whatever their weight."""


@dataclass(frozen=True, eq=False)
class SumSlopesAlong(ScoringJob[Slopes]):
    """A slope shows gains that are far too small to change the sum of the losses."""

    direction: Array
    lengths: Array
    loss: Loss

    result, label, outputs, version = Slopes, "line search", 8, 2

    @property
    def cost(self) -> int:
        return 8 * self.w.size + 200 * len(self.lengths)

    @may_overflow
    def step(self, block: Block) -> Slopes:
        y = targets_of(block, self.w)
        score = scores_of(self.basis, block, self.w)
        change = product(self.basis, block, self.direction)
        weighted = change * block.weight_or_ones()
        slopes = [
            np.vdot(self.loss.derivatives(y, score + t * change)[1], weighted) for t in self.lengths
        ]
        (_, slope, before), (_, new_slope, after) = (
            self.loss.derivatives(y, each) for each in (score, score + change)
        )
        # A row that only crosses a kink is no sign of trouble. One that leaves a flat part is.
        kink = ((before == 0) | (after == 0)) & (before + after >= SATURATED)
        moved = (np.abs(after - before) > _SETTLED * before) & ~kink
        moved |= (before == 0) & (slope == 0) & (new_slope != 0) & ~kink
        return Slopes(np.array(slopes), np.asarray(np.count_nonzero(moved)))


class Saturation(NamedTuple):
    """Samples of X."""

    saturated: Array
    others: Array


@dataclass(frozen=True, eq=False)
class SampleBySaturation(ScoringJob[Saturation]):
    loss: Loss
    y_mean: float
    size: int

    result, label, outputs, version = Saturation, "sample", 8, 2

    def step(self, block: Block) -> Saturation:
        score = scores_of(self.basis, block, self.w)
        flat = self.loss.saturated(targets_of(block, self.w), score, self.y_mean)
        return Saturation(thinned(block.X[flat], self.size), thinned(block.X[~flat], self.size))

    def merge(self, a: Saturation, b: Saturation) -> Saturation:
        return Saturation(*(thinned(np.vstack(both), self.size) for both in zip(a, b, strict=True)))
