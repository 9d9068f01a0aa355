"""How widely and how finely the residuals of a quantile are spread, in flat memory."""

from dataclasses import dataclass

import numpy as np

from nltfast._design.design import Design
from nltfast._design.scores import ScoringJob, scores_of
from nltfast._passes.sample import SampleRows
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

# The bins are even in asinh(r / typical): fine near 0, and logarithmic far from it.
_BINS, _REACH = 4096, 16.0
_SAMPLE = 4096


@dataclass(frozen=True, eq=False)
class CountSignedResiduals(ScoringJob[Array]):
    typical: float

    label, outputs = "quartiles", 4

    def step(self, block: Block) -> Array:
        residuals = block.y[:, 0] - scores_of(self.basis, block, self.w)
        places = (np.arcsinh(residuals / self.typical) / _REACH + 1) / 2 * _BINS
        bins = np.clip(places, 0, _BINS - 1).astype(int)
        return np.bincount(bins, block.weight, _BINS).astype(float)


def interquartile_range(design: Design, w: Array) -> float:
    """Of y - Z·w, to about 1%. It is taken as 0 if most residuals are."""
    typical = design.median_residual(w, digits=0)
    if not typical:
        return 0.0
    below = np.r_[0.0, design.runner.run(CountSignedResiduals(design.basis, w, typical)).cumsum()]
    edges = typical * np.sinh(np.linspace(-_REACH, _REACH, _BINS + 1))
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
