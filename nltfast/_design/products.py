"""The passes that need only O(D) of memory: a gradient, a Hessian's product, and its diagonal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._losses import Loss
from nltfast._passes.job import Job, State
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class _AtPoint(Job[State]):
    """The loss of one target, at the weights w."""

    basis: Basis
    w: Array
    loss: Loss
    target: int

    outputs = 8

    @property
    def cost(self) -> int:
        return 2 * self.basis.terms.D

    @property
    def takes_csr(self) -> bool:
        return self.basis.is_raw

    def derivatives(self, block: Block) -> list[Array]:
        """Each times the sample weight. At w = 0, where curvature is often wanted, Z·w is known."""
        score = np.zeros(len(block.y))
        if self.w.any():
            score = self.basis.evaluate(block.X, self.w[None])[0]
        parts = self.loss.derivatives(block.y[:, self.target], score)
        return list(parts) if block.weight is None else [each * block.weight for each in parts]


class GradientSums(NamedTuple):
    loss: Array
    gradient: Array


class SumGradient(_AtPoint[GradientSums]):
    result, label = GradientSums, "gradient"

    def step(self, block: Block) -> GradientSums:
        value, slope, _ = self.derivatives(block)
        return GradientSums(value.sum(), self.basis.transposed(block.X, slope[None])[0])


class HessianOutline(NamedTuple):
    """Σ curvature·z, which is the Hessian's row for a constant term, and Σ curvature·z²."""

    border: Array
    diagonal: Array


class SumHessianOutline(_AtPoint[HessianOutline]):
    result, label = HessianOutline, "diagonal"

    def step(self, block: Block) -> HessianOutline:
        curvature, basis = self.derivatives(block)[2][None], self.basis
        border = basis.transposed(block.X, curvature)[0]
        return HessianOutline(border, basis.transposed_squares(block.X, curvature)[0])


@dataclass(frozen=True, eq=False)
class SumHessianProduct(_AtPoint[Array]):
    direction: Array

    label = "Hessian product"

    def step(self, block: Block) -> Array:
        change = self.basis.evaluate(block.X, self.direction[None])
        return self.basis.transposed(block.X, self.derivatives(block)[2] * change)[0]
