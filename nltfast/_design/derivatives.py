"""The passes that sum the derivatives of a loss. See "Newton's method" in docs/numerics.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.gram import SumProducts, Triangularize
from nltfast._losses import Loss
from nltfast._passes.job import Job
from nltfast._passes.sample import thinned
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

# A row has settled if a step changes its curvature by less than this share.
_SETTLED = 1e-3
# A row is saturated if its loss has less curvature than this.
_SATURATED = 1e-6
# Gives a row with no slope and no curvature the target 0, and not 0 / 0.
_TINY = 1e-300


class NewtonSums(NamedTuple):
    system: Array
    loss: Array
    unseparated: Array
    """The rows whose score does not have the sign of y."""


@dataclass(frozen=True, eq=False)
class SumNewtonSystem(Job[NewtonSums]):
    """`reduce` sums rows of weight curvature / 2, with the targets -slope / curvature."""

    reduce: SumProducts | Triangularize
    w: Array
    loss: Loss
    target: int

    result, label, outputs = NewtonSums, "Newton step", 8

    @property
    def cost(self) -> int:
        return self.reduce.cost

    @property
    def takes_csr(self) -> bool:
        return self.reduce.takes_csr

    def step(self, block: Block) -> NewtonSums:
        y, score = block.y[:, self.target], self.reduce.basis.evaluate(block.X, self.w[None])[0]
        value, slope, curvature = self.loss.derivatives(y, score)
        # The floor keeps a row with a slope and no curvature from swamping the targets' digits.
        curvature = np.maximum(curvature, 1e-8 * np.abs(slope))
        targets = (slope / (-_TINY - curvature))[:, None]
        curvature *= 0.5 if block.weight is None else block.weight / 2
        system = self.reduce.step(block._replace(y=targets, weight=curvature))
        total = value.sum() if block.weight is None else value @ block.weight
        return NewtonSums(system, total, np.asarray(np.count_nonzero(y * score <= 0)))

    def merge(self, a: NewtonSums, b: NewtonSums) -> NewtonSums:
        system = self.reduce.merge(a.system, b.system)
        return NewtonSums(system, a.loss + b.loss, a.unseparated + b.unseparated)


class LineSums(NamedTuple):
    slopes: Array
    unsettled: Array
    """The rows whose curvature changes over one whole step, whatever their weight."""


@dataclass(frozen=True, eq=False)
class SumAlongLine(Job[LineSums]):
    """A slope shows gains that are far too small to change the sum of the losses."""

    basis: Basis
    w: Array
    direction: Array
    lengths: Array
    loss: Loss

    result, label, outputs = LineSums, "line search", 8

    @property
    def cost(self) -> int:
        return 8 * len(self.w) + 200 * len(self.lengths)

    def step(self, block: Block) -> LineSums:
        y = block.y[:, 0]
        score, change = self.basis.evaluate(block.X, np.array([self.w, self.direction]))
        weighted = change * block.weight_or_ones()
        slopes = [self.loss.derivatives(y, score + t * change)[1] @ weighted for t in self.lengths]
        (_, slope, before), (_, new_slope, after) = (
            self.loss.derivatives(y, each) for each in (score, score + change)
        )
        # A row that only crosses a kink is no sign of trouble. One that leaves a flat part is.
        kink = ((before == 0) | (after == 0)) & (before + after >= _SATURATED)
        moved = (np.abs(after - before) > _SETTLED * before) & ~kink
        moved |= (before == 0) & (slope == 0) & (new_slope != 0) & ~kink
        return LineSums(np.array(slopes), np.asarray(np.count_nonzero(moved)))


class Saturation(NamedTuple):
    """Samples of X."""

    saturated: Array
    others: Array


@dataclass(frozen=True, eq=False)
class SampleBySaturation(Job[Saturation]):
    basis: Basis
    w: Array
    loss: Loss
    size: int

    result, label, outputs = Saturation, "sample", 8

    @property
    def cost(self) -> int:
        return 4 * len(self.w)

    def step(self, block: Block) -> Saturation:
        score = self.basis.evaluate(block.X, self.w[None])[0]
        flat = self.loss.derivatives(block.y[:, 0], score)[2] < _SATURATED
        return Saturation(thinned(block.X[flat], self.size), thinned(block.X[~flat], self.size))

    def merge(self, a: Saturation, b: Saturation) -> Saturation:
        return Saturation(*(thinned(np.vstack(both), self.size) for both in zip(a, b, strict=True)))
