"""The distance between the quartiles of the residuals, to about 1%, in flat memory."""

from dataclasses import dataclass

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.design import Design
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

# The bins are even in asinh(r / typical): fine near 0, and logarithmic far from it.
_BINS, _REACH = 4096, 16.0


@dataclass(frozen=True, eq=False)
class CountSignedResiduals(Job[Array]):
    basis: Basis
    w: Array
    typical: float

    label, outputs = "quartiles", 4

    @property
    def cost(self) -> int:
        return 4 * len(self.w)

    def step(self, block: Block) -> Array:
        residuals = block.y[:, 0] - self.basis.evaluate(block.X, self.w[None])[0]
        places = (np.arcsinh(residuals / self.typical) / _REACH + 1) / 2 * _BINS
        bins = np.clip(places, 0, _BINS - 1).astype(int)
        return np.bincount(bins, block.weight, _BINS).astype(float)


def interquartile_range(design: Design, w: Array) -> float:
    """Of y - Z·w. It is taken as 0 if most residuals are."""
    if not (typical := design.median_residual(w, digits=0)):
        return 0.0
    below = np.r_[0.0, design.runner.run(CountSignedResiduals(design.basis, w, typical)).cumsum()]
    edges = typical * np.sinh(np.linspace(-_REACH, _REACH, _BINS + 1))
    return float(np.ptp(np.interp([0.25, 0.75], below / below[-1], edges)))
