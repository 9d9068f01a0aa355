"""The median size of the residuals in flat memory, by histograms that close in on it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._design.scores import ScoringJob, scores_of
from nltfast._passes.runner import Runner
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

_BINS = 1024
# A median that is near a known one is first sought within this factor of it.
_NEAR = 1.01


class Histogram(NamedTuple):
    """Of each bin. The first and the last hold all that is outside the window."""

    weight: Array
    least: Array
    largest: Array


@dataclass(frozen=True, eq=False)
class CountResiduals(ScoringJob[Histogram]):
    """The bins divide the floats from `low` to `high` evenly, so they are about logarithmic."""

    low: float
    high: float

    result, label, outputs = Histogram, "median", 8

    @property
    def takes_csr(self) -> bool:
        return self.basis.is_raw

    def step(self, block: Block) -> Histogram:
        sizes = np.abs(block.y[:, 0] - scores_of(self.basis, block, self.w))
        # The bits of positive floats, read as integers, are in the same order.
        first, last = np.array([self.low, self.high]).view(np.int64).tolist()
        shift = ((last - first) // _BINS).bit_length()
        bins = np.clip((sizes.view(np.int64) - first) >> shift, -1, _BINS) + 1
        least, largest = np.full(_BINS + 2, np.inf), np.zeros(_BINS + 2)
        np.minimum.at(least, bins, sizes)
        np.maximum.at(largest, bins, sizes)
        return Histogram(np.bincount(bins, block.weight, _BINS + 2).astype(float), least, largest)

    def merge(self, a: Histogram, b: Histogram) -> Histogram:
        ends = np.minimum(a.least, b.least), np.maximum(a.largest, b.largest)
        return Histogram(a.weight + b.weight, *ends)


def median_size(runner: Runner, basis: Basis, w: Array, near: float, tolerance: float) -> float:
    """Of y - Z·w, within that share. Where the weight parts evenly, it is the middle of the gap."""
    low, high = (near / _NEAR, near * _NEAR) if near else (0.0, np.inf)
    while True:
        weight, least, largest = runner.run(CountResiduals(basis, w, low, high))
        below = np.cumsum(weight)
        # The margin finds an even split whatever the order in which the weights were added.
        lower, upper = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
        if lower < upper:
            return float(largest[lower] + least[upper]) / 2
        low, high = float(least[lower]), float(largest[lower])
        if not high - low > tolerance * low:
            return (low + high) / 2
