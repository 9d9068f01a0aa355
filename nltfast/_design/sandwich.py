"""The pass behind standard errors that allow for unequal noise. See docs/inference.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array
from nltfast._support.work import tiles

# Below this, 1 - leverage is rounding: the row alone decides its own fit.
_FREE_SHARE = 1e-10


class Meat(NamedTuple):
    products: Array
    """Of shape (targets, D, D)."""
    decisive_rows: Array
    """The number with a leverage of 1, whose residuals say nothing of their noise."""


@dataclass(frozen=True, eq=False)
class SumMeat(Job[Meat]):
    """Σ weight·r²·qqᵀ for each target, where q = orthonormalᵀz and r is the residual of w."""

    basis: Basis
    orthonormal: Array
    w: Array
    repeats: bool
    """Whether a weight counts repeats of its row. Otherwise it scales the one row."""
    leave_one_out: bool
    """Whether r is divided by 1 - leverage."""

    result, label = Meat, "robust errors"

    @property
    def cost(self) -> int:
        return self.orthonormal.size * (1 + len(self.w))

    def step(self, block: Block) -> Meat:
        (targets, D), all_weight, decisive = self.w.shape, block.weight_or_ones(), 0
        products = np.zeros((targets, D, D))
        for part in tiles(len(block.X), D, self.cost):
            X, weight = block.X[part], all_weight[part]
            q = self.basis.expand(X) @ self.orthonormal
            free = 1 - np.einsum("ij,ij->i", q, q) * (1.0 if self.repeats else weight)
            scale = np.sqrt(weight) if self.repeats else weight
            if self.leave_one_out:
                scale = scale / np.where(free > _FREE_SHARE, free, np.inf)
            decisive += int((free <= _FREE_SHARE).sum())
            residuals = (block.y[part].T - self.basis.evaluate(X, self.w)) * scale
            for total, r in zip(products, residuals, strict=True):
                scaled = q * r[:, None]
                total += scaled.T @ scaled
        return Meat(products, np.asarray(decisive))
