"""How widely and how finely residuals are spread, in flat memory."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._design.design import Design
from nltfast._design.scores import ScoringJob, scores_of
from nltfast._passes.sample import SampleRows
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

_BINS = 1024
# A median that is near a known one is first sought within this factor of it.
_NEAR = 1.01
# These bins are even in asinh(r / typical): fine near 0, and logarithmic far from it.
_SIGNED_BINS, _REACH = 4096, 16.0
_SAMPLE = 4096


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


def median_residual(design: Design, w: Array, near: float = 0.0, digits: int = 12) -> float:
    """The weighted median of |y - Z·w|, by histograms that close in on it from one `near` it.

    Where the weight parts evenly, it is the middle of the gap.
    """
    low, high = (near / _NEAR, near * _NEAR) if near else (0.0, np.inf)
    while True:
        weight, least, largest = design.runner.run(CountResiduals(design.basis, w, low, high))
        below = np.cumsum(weight)
        # The margin finds an even split whatever the order in which the weights were added.
        lower, upper = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
        if lower < upper:
            return float(largest[lower] + least[upper]) / 2
        low, high = float(least[lower]), float(largest[lower])
        if not high - low > 10.0**-digits * low:
            return (low + high) / 2


@dataclass(frozen=True, eq=False)
class CountSignedResiduals(ScoringJob[Array]):
    typical: float

    label, outputs = "quartiles", 4

    def step(self, block: Block) -> Array:
        residuals = block.y[:, 0] - scores_of(self.basis, block, self.w)
        places = (np.arcsinh(residuals / self.typical) / _REACH + 1) / 2 * _SIGNED_BINS
        bins = np.clip(places, 0, _SIGNED_BINS - 1).astype(int)
        return np.bincount(bins, block.weight, _SIGNED_BINS).astype(float)


def interquartile_range(design: Design, w: Array) -> float:
    """Of y - Z·w, to about 1%. It is taken as 0 if most residuals are."""
    typical = median_residual(design, w, digits=0)
    if not typical:
        return 0.0
    below = np.r_[0.0, design.runner.run(CountSignedResiduals(design.basis, w, typical)).cumsum()]
    edges = typical * np.sinh(np.linspace(-_REACH, _REACH, _SIGNED_BINS + 1))
    return float(np.ptp(np.interp([0.25, 0.75], below / below[-1], edges)))


def step_of_ties(design: Design, w: Array) -> float:
    """The usual gap between the tied values of y near the fit, as far as the fit snaps to them."""
    sample = design.runner.run(SampleRows(_SAMPLE / design.marginals.rows, 0))
    y = sample.y[:, 0]
    values, which, counts = np.unique(y, return_inverse=True, return_counts=True)
    if not 1 < len(values) < len(y):
        return 0.0
    score = design.basis.evaluate(sample.X, w[None])[0]
    # A value that many rows share, as 0 can be among amounts, is as far from its neighbours as
    # it takes to find a quarter as many rows.
    ordered, ends = np.r_[-np.inf, np.sort(y), np.inf], counts.cumsum()
    above = np.where(ends < len(y), np.minimum(ends + 1 + counts // 4, len(y)), -1)
    below = np.where(ends > counts, np.maximum(ends - counts - counts // 4, 1), 0)
    steps = np.minimum(ordered[above] - values, values - ordered[below]) * (counts > 1)
    distance = np.abs(y - score)
    step = float(steps[which][distance <= np.quantile(distance, 0.2)].mean())
    if step == 0 or score.std() <= step:
        return step
    # A fit that passes smoothly through many steps averages their errors away.
    phases = np.exp(2j * np.pi * score / step)
    return step * float(max(step / score.std(), abs(phases.mean()), abs((phases**2).mean())))
