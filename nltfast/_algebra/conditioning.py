"""Better coordinates, for inputs that need them. See "The stages" in docs/numerics.md."""

import dataclasses

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import factorize
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.systems import System
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._support.arrays import Array

# An input is whitened when earlier ones leave less than this share of its variance.
_CORRELATED = 0.7
# The lowest such share that second moments can resolve.
_RESOLVED = 1e-13
# The condition of one input's powers beyond which they give way to Newton's form.
_ALIKE = 1e4


def whitened(basis: Basis, marginals: Marginals, system: System) -> Basis | None:
    """Coordinates with correlated inputs set apart and all centred, or None if ours are those."""
    if not isinstance(basis.terms, AllTerms) or basis.terms.Q == 0 or basis.mix is not None:
        return None
    second = system.gram(1 + basis.terms.d) / marginals.weight
    varies = marginals.deviation > 0
    gain = varies / np.where(varies, marginals.deviation * basis.gain, 1.0)
    correlation = (second[1:, 1:] - np.outer(second[0, 1:], second[0, 1:])) * np.outer(gain, gain)
    # Mixing in a two-valued column would only hide its exact dependencies.
    mix = factorize(correlation, marginals.two_valued, _RESOLVED).orthonormal(basis.terms.d).T
    correlated = np.diagonal(mix) ** 2 > 1 / _CORRELATED
    off_centre = varies & (np.abs(marginals.mean - basis.centre) > marginals.deviation)
    if not (correlated.any() or off_centre.any()):
        return None
    centre = np.where(off_centre, marginals.mean, basis.centre)
    if not correlated.any():
        return dataclasses.replace(basis, centre=centre)
    deviation = np.where(marginals.deviation > 0, marginals.deviation, 1.0)
    mix = np.where(correlated[:, None], mix / (deviation * basis.gain), np.eye(len(mix)))
    centre = np.where(mix[correlated].any(axis=0), marginals.mean, centre)
    return dataclasses.replace(basis, centre=centre, mix=mix)


def ill_conditioned_inputs(terms: Terms, gram: Array) -> Array:
    """Marks the inputs whose own powers are too much alike, whatever the other inputs do."""
    powers: dict[int, list[int]] = {}
    for term in range(1, terms.D):
        factors = terms.factors_of(term)
        if len(factors) == 1:
            powers.setdefault(factors[0][0], [0]).append(term)
    marks = np.zeros(terms.d, bool)
    for j, own in powers.items():
        cholesky = factorize(gram[np.ix_(own, own)])
        alike = len(cholesky.dropped) > 0 or cholesky.inverse_norm(len(own)) > _ALIKE
        marks[j] = len(own) > 2 and alike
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
    points, factor = np.empty((len(values), count)), np.empty(values.shape)
    distance, choice = np.ones_like(values), np.abs(values - middle[:, None]).argmin(axis=1)
    for k in range(count):
        points[:, k] = values[rows, choice]
        distance *= np.abs(np.subtract(values, points[:, k, None], out=factor), out=factor)
        choice = distance.argmax(axis=1)
        furthest = distance[rows, choice, None]
        distance /= np.where(furthest > 0, furthest, 1.0)
    return points
