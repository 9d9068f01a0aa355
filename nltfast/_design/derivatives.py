"""The passes that sum the derivatives of a loss. See "Newton's method" in docs/numerics.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.gram import SumProducts, Triangularize, transposed_product
from nltfast._losses import Loss
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


class GradientSums(NamedTuple):
    loss: Array
    gradient: Array


@dataclass(frozen=True, eq=False)
class SumGradient(Job[GradientSums]):
    basis: Basis
    w: Array
    loss: Loss

    result, label, outputs = GradientSums, "gradient", 8

    @property
    def cost(self) -> int:
        return 8 * len(self.w)

    def step(self, block: Block) -> GradientSums:
        score = self.basis.evaluate(block.X, self.w[None])
        value, slope, _ = self.loss.derivatives(block.y.T, score)
        gradient = transposed_product(self.basis, block, slope)
        return GradientSums(value[0] @ block.weight_or_ones(), gradient[0])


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

    result, label, outputs = NewtonSums, "Newton step", 8

    @property
    def cost(self) -> int:
        return self.reduce.cost

    def step(self, block: Block) -> NewtonSums:
        y, score = block.y[:, 0], self.reduce.basis.evaluate(block.X, self.w[None])[0]
        value, slope, curvature = self.loss.derivatives(y, score)
        # The floor keeps a row with a slope and no curvature from swamping the targets' digits.
        curvature = np.maximum(curvature, 1e-8 * np.abs(slope) + 1e-300)
        targets = (-slope / curvature)[:, None]
        curvature *= 0.5 if block.weight is None else block.weight / 2
        system = self.reduce.step(block._replace(y=targets, weight=curvature))
        total = value.sum() if block.weight is None else value @ block.weight
        return NewtonSums(system, total, np.asarray(np.count_nonzero(y * score <= 0)))

    def merge(self, a: NewtonSums, b: NewtonSums) -> NewtonSums:
        system = self.reduce.merge(a.system, b.system)
        return NewtonSums(system, a.loss + b.loss, a.unseparated + b.unseparated)
