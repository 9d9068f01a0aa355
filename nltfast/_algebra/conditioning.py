"""What the low moments say of the inputs, and better coordinates where they are needed."""

import dataclasses
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.factor import cholesky
from nltfast._algebra.moments import Moments
from nltfast._algebra.plans import gram_index
from nltfast._algebra.rank import Resolution
from nltfast._algebra.terms import AllTerms, Terms, all_terms
from nltfast._support.arrays import EPS, Array

# An input is whitened when earlier ones leave less than this share of its variance.
_CORRELATED = 0.7
# The lowest such share that second moments can resolve.
_RESOLVED = 1e-13
# The condition of one input's powers beyond which they give way to Newton's form.
_ALIKE = 1e4


class Spread(NamedTuple):
    """The inputs' weighted mean, standard deviation, correlation and range, in raw units."""

    mean: Array
    deviation: Array
    correlation: Array
    low: Array
    high: Array
    mean_residue: Array
    """What rounding took from the mean, which shows where an offset dwarfs the spread."""

    def standardized(self, terms: Terms) -> Basis:
        centre = self.mean if terms.closed else np.zeros(terms.d)
        return Basis(terms, centre, 1 / np.where(self.deviation > 0, self.deviation, 1.0))

    def resolution(self, basis: Basis) -> Resolution:
        size = np.maximum(np.abs(self.low), np.abs(self.high))
        inputs = EPS * size / np.where(self.deviation > 0, self.deviation, np.inf)
        cancellation = 1.0
        if basis.mix is not None:
            cancellation = max(1.0, (np.abs(basis.mix) @ (self.deviation * basis.gain)).max())
        return Resolution(basis.terms, EPS * cancellation, inputs)


def spread_of(moments: Moments, sums: Array, d: int) -> Spread:
    """From one vector of sums that reaches degree 2."""
    second = sums[gram_index(all_terms(d, 1), moments=True)] / sums[0]
    mean = second[0, 1:]
    covariance = second[1:, 1:] - np.outer(mean, mean)
    # A column that is constant on these rows alone is left with rounding noise.
    varies = np.diagonal(covariance) > 64 * EPS * mean**2
    deviation = np.sqrt(np.where(varies, np.diagonal(covariance), 1.0))
    gain, scale = varies / deviation, moments.scale[:d]
    raw_mean = moments.centre[:d] + mean * scale
    return Spread(
        raw_mean,
        varies * deviation * scale,
        covariance * np.outer(gain, gain),
        moments.extent.low[:d],
        moments.extent.high[:d],
        mean * scale - (raw_mean - moments.centre[:d]),
    )


def whitened(basis: Basis, spread: Spread) -> Basis | None:
    """Coordinates with correlated inputs set apart and all centred, or None if ours are those."""
    if not isinstance(basis.terms, AllTerms) or basis.terms.Q == 0:
        return None
    # Mixing in a two-valued column would only hide its exact dependencies.
    widest = np.sqrt(spread.high - spread.mean) * np.sqrt(spread.mean - spread.low)
    two_valued = spread.deviation >= (1 - 1e-6) * widest
    factor = cholesky(spread.correlation.copy(), two_valued, _RESOLVED)
    mix = factor.orthonormal(basis.terms.d).T
    correlated = np.diagonal(mix) ** 2 > 1 / _CORRELATED
    off_centre = (np.abs(spread.mean - basis.centre) > spread.deviation) & (spread.deviation > 0)
    if not (correlated.any() or off_centre.any()):
        return None
    centre = np.where(off_centre, spread.mean, basis.centre)
    if not correlated.any():
        return dataclasses.replace(basis, centre=centre)
    deviation = np.where(spread.deviation > 0, spread.deviation, 1.0)
    mix = np.where(correlated[:, None], mix / (deviation * basis.gain), np.eye(len(mix)))
    centre = np.where(mix[correlated].any(axis=0), spread.mean, centre)
    return dataclasses.replace(basis, centre=centre, mix=mix)


def ill_conditioned_inputs(terms: Terms, gram: Array) -> Array:
    """Marks the inputs whose own powers are too much alike, whatever the other inputs do."""
    degrees = terms.table.sum(axis=1)
    marks = np.zeros(terms.d, bool)
    for j in range(terms.d):
        own = np.flatnonzero(terms.table[:, j] == degrees)
        factor = cholesky(gram[np.ix_(own, own)])
        marks[j] = len(own) > 2 and (
            len(factor.dropped) > 0 or factor.amplification(len(own)) > _ALIKE
        )
    return marks


def before_nodes(basis: Basis, chosen: Array) -> Basis:
    """Nodes do their own centring, and exactly; a centre would only round the inputs."""
    if basis.mix is not None:
        chosen = chosen & (np.count_nonzero(basis.mix, 0) + np.count_nonzero(basis.mix, 1) == 2)
    return dataclasses.replace(basis, centre=np.where(chosen, 0.0, basis.centre))


def with_nodes(basis: Basis, chosen: Array, points: Array) -> Basis:
    """Newton's form for the chosen inputs, on a range near 4, where products keep their size."""
    stretch = np.where(chosen, np.ldexp(4.0, -np.frexp(np.ptp(points, axis=1) * 0.7)[1]), 1.0)
    nodes = (points * (stretch * chosen)[:, None])[:, : basis.terms.Q]
    if basis.mix is None:
        return dataclasses.replace(basis, gain=basis.gain * stretch, nodes=nodes)
    return dataclasses.replace(basis, mix=basis.mix * stretch[:, None], nodes=nodes)


def leja_points(values: Array, middle: Array, count: int) -> Array:
    """For each row, its value nearest the middle, then each next the furthest from those before.

    Newton's form on these is as well conditioned on the values as an orthogonal basis, within
    a modest factor, and unlike one it is exactly zero past their number.
    """
    rows = np.arange(len(values))
    points = np.empty((len(values), count))
    distance, choice = np.ones_like(values), np.abs(values - middle[:, None]).argmin(axis=1)
    for k in range(count):
        points[:, k] = values[rows, choice]
        distance *= np.abs(values - points[:, k, None])
        choice = distance.argmax(axis=1)
        furthest = distance[rows, choice, None]
        distance /= np.where(furthest > 0, furthest, 1.0)
    return points
