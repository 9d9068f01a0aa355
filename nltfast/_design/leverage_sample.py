"""A sample whose weighted sums stand for those of all rows, the rare and the far ones included."""

from dataclasses import dataclass

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._passes.sample import PickRows, Rows
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array


@dataclass(frozen=True, eq=False)
class SampleByLeverage(PickRows):
    """A row's chance is `share` times its weight, times the mean of 1 and its leverage."""

    basis: Basis
    probes: Array
    """Random polynomials of mean square 1, whose squares on a row estimate its leverage."""

    uses_positions, version, outputs = False, 2, 16

    @property
    def cost(self) -> int:
        return self.probes.size

    def step(self, block: Block) -> Rows:
        values = self.basis.evaluate(block.X, self.probes)
        chance = np.einsum("ij,ij->j", values, values)
        chance += len(values)
        chance *= self.share / (2 * len(values)) * (1.0 if block.weight is None else block.weight)
        np.fmin(chance, 1.0, out=chance)
        # A row is taken where the sum of the chances so far passes 0.5, 1.5 and so on.
        so_far = np.cumsum(chance)
        taken = np.searchsorted(so_far, np.arange(0.5, so_far[-1]))
        weight = (1.0 if block.weight is None else block.weight[taken]) / chance[taken]
        return Rows.of(block, taken)._replace(weight=weight)
