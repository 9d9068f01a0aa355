"""The passes that need only O(D) of memory: a gradient, a Hessian's product, and its diagonal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.plans import uses_moments
from nltfast._design.gram import plan_of_levels, transposed_product
from nltfast._design.scores import ScoringJob, product, scores_of, targets_of
from nltfast._losses import Loss
from nltfast._passes.job import State
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array, may_overflow
from nltfast._support.csr import CsrRows

# Above this D, matrix products beat the kernel's plan, whose tables would also grow large.
_LARGEST_PLAN = 3000


@dataclass(frozen=True, eq=False)
class _AtPoint(ScoringJob[State]):
    """The loss of one target at the weights w, or a joint loss where w has a row for each."""

    loss: Loss
    target: int

    version = 2

    @property
    def outputs(self) -> int:
        return 24 * len(np.atleast_2d(self.w))

    @property
    def cost(self) -> int:
        return 2 * self.w.size

    @property
    def takes_csr(self) -> bool:
        return self.basis.is_raw

    def y_and_score(self, block: Block) -> tuple[Array, Array]:
        return targets_of(block, self.w, self.target), scores_of(self.basis, block, self.w)

    def transposed(self, block: Block, r: Array) -> Array:
        """Σ weight·r·z, in the shape of w."""
        basis, r = self.basis, _weighted(block, r)
        has_plan = basis.terms.D <= _LARGEST_PLAN and (uses_moments(basis) or plan_of_levels(basis))
        if isinstance(block.X, CsrRows) or not has_plan:
            return basis.transposed(block.X, r).reshape(self.w.shape)
        return transposed_product(basis, block._replace(weight=None), r).reshape(self.w.shape)


def _weighted(block: Block, values: Array) -> Array:
    return np.atleast_2d(values if block.weight is None else values * block.weight)


class GradientSums(NamedTuple):
    loss: Array
    gradient: Array


class SumGradient(_AtPoint[GradientSums]):
    result, label = GradientSums, "gradient"

    @may_overflow
    def step(self, block: Block) -> GradientSums:
        value, slope, _ = self.loss.derivatives(*self.y_and_score(block))
        return GradientSums(_weighted(block, value).sum(), self.transposed(block, slope))


class SumSlopes(_AtPoint[Array]):
    """The gradient without the loss, whose logarithms can cost as much as all else."""

    label = "gradient"

    @may_overflow
    def step(self, block: Block) -> Array:
        return self.transposed(block, self.loss.slope(*self.y_and_score(block)))


class HessianOutline(NamedTuple):
    """Σ curvature·z, which is the Hessian's row for a constant term, and Σ curvature·z²."""

    border: Array
    diagonal: Array


class SumHessianOutline(_AtPoint[HessianOutline]):
    result, label = HessianOutline, "diagonal"

    def step(self, block: Block) -> HessianOutline:
        curvature = self.loss.derivatives(*self.y_and_score(block))[2]
        squares = self.basis.transposed_squares(block.X, _weighted(block, curvature))
        return HessianOutline(self.transposed(block, curvature), squares.reshape(self.w.shape))


@dataclass(frozen=True, eq=False)
class SumHessianProduct(_AtPoint[Array]):
    direction: Array

    label = "Hessian product"

    def step(self, block: Block) -> Array:
        change = product(self.basis, block, self.direction)
        return self.transposed(block, self.loss.curvature_times(*self.y_and_score(block), change))
