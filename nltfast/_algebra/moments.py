"""Moments about their own centre, which shift and add without losing digits."""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.terms import AllTerms, Terms, all_terms
from nltfast._support.arrays import Array, may_overflow

_LARGEST_EXPONENT = 1023


class Extent(NamedTuple):
    """The total weight of some rows, and each column's weighted mean, minimum and maximum."""

    weight: Array
    mean: Array
    low: Array
    high: Array

    def union(self, other: "Extent") -> "Extent":
        weight = self.weight + other.weight
        mean = self.mean + (other.mean - self.mean) * (other.weight / weight)
        return Extent(
            weight, mean, np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        )

    @may_overflow
    def frame(self) -> tuple[Array, Array]:
        """A centre near the mean, and a power of two that covers the range (0 if there is none).

        Both are coarsely rounded, so that like blocks agree on them and merge by plain addition.
        """
        mean = np.minimum(np.maximum(self.mean, self.low), self.high)
        margin = np.minimum(mean - self.low, self.high - mean)
        grid = np.frexp(margin)[1] - 5
        centre = np.where(margin > 0, np.ldexp(np.rint(np.ldexp(mean, -grid)), grid), mean)
        radius = np.maximum(self.high - centre, centre - self.low)
        exponent = np.minimum(np.frexp(radius * 0.75)[1], _LARGEST_EXPONENT)
        return centre, np.where(radius > 0, np.ldexp(1.0, exponent), 0.0)


class Moments(NamedTuple):
    """For each fold, Σ weight·u^a to degree 2Q, then Σ weight·t·u^a to Q, then Σ weight·t².

    Here u = (x - centre) / scale, and t = y - centre for each target. `extent`, `centre` and
    `scale` cover the inputs and then the targets.
    """

    extent: Extent
    centre: Array
    scale: Array
    sums: Array
    rows: Array


def frame_basis(terms: Terms, centre: Array, scale: Array) -> Basis:
    return Basis(terms, centre[: terms.d], 1 / np.where(scale > 0, scale, 1.0)[: terms.d])


def keeping_levels(terms: Terms, centre: Array, scale: Array) -> tuple[Array, Array]:
    """Levels and flags stay 0 or 1. Their zeros save work, and show an empty cell exactly."""
    centre, scale, levels = centre.copy(), scale.copy(), list(terms.indicators)
    centre[levels], scale[levels] = 0.0, 1.0
    return centre, scale


def split_sums(sums: Array, terms: Terms, targets: int) -> tuple[Array, Array, Array]:
    """Views of the entries of ZᵀZ, of Zᵀy as (..., targets, D), and of yᵀy."""
    entries = sums.shape[-1] - targets * (terms.D + 1)
    projections = sums[..., entries:-targets].reshape(*sums.shape[:-1], targets, terms.D)
    return sums[..., :entries], projections, sums[..., -targets:]


@may_overflow  # Sums that overflow are refused after the pass.
def merge_moments(a: Moments, b: Moments, terms: AllTerms) -> Moments:
    extent = a.extent.union(b.extent)
    if a.centre.tobytes() == b.centre.tobytes() and a.scale.tobytes() == b.scale.tobytes():
        return Moments(extent, a.centre, a.scale, a.sums + b.sums, a.rows + b.rows)
    centre, scale = extent.frame()
    sums = reframed(a, terms, centre, scale).sums + reframed(b, terms, centre, scale).sums
    return Moments(extent, centre, scale, sums, a.rows + b.rows)


def reframed(moments: Moments, terms: AllTerms, centre: Array, scale: Array) -> Moments:
    """The same rows' moments about another centre, in a scale that is not much smaller.

    See "Shifting moments" in docs/numerics.md.
    """
    d, unit = terms.d, np.where(scale > 0, scale, 1.0)
    ratio = np.where(scale > 0, moments.scale / unit, 1.0)[:d]
    shift = moments.centre - centre
    rescale = (ratio != 1).any()
    if not (rescale or shift.any()):
        return moments._replace(scale=scale)
    sums = moments.sums.copy()
    powers, projections, squares = split_sums(sums, terms, len(centre) - d)
    whole = all_terms(d, 2 * terms.Q)
    if rescale:
        factors = whole.values_at(ratio)
        powers *= factors
        projections *= factors[: terms.D]
    for j in np.flatnonzero(shift[:d]).tolist():
        for values, its_terms in ((powers, whole), (projections, terms)):
            lower, upper, counts = its_terms.lowering(j)
            for count in counts:
                values[..., upper[:count]] += shift[j] / unit[j] * values[..., lower[:count]]
    squares += shift[d:] * (2 * projections[..., 0] + shift[d:] * powers[:, :1])
    projections += shift[d:, None] * powers[:, None, : terms.D]
    return moments._replace(centre=centre, scale=scale, sums=sums)


def truncated(sums: Array, terms: Terms, Q: int) -> Array:
    """Those of `Moments.sums` that a lower degree needs."""
    targets = (sums.shape[1] - all_terms(terms.d, 2 * terms.Q).D) // (terms.D + 1)
    powers, projections, squares = split_sums(sums, terms, targets)
    lower = projections[..., : terms.count(Q)].reshape(len(sums), -1)
    return np.hstack([powers[:, : all_terms(terms.d, 2 * Q).D], lower, squares])
