"""When a term counts as depending on earlier ones."""

from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.factor import Factor
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._support.arrays import Array

_MARGIN = 32
# Inputs that differ only by their own rounding count as dependent: with no remark where it is
# this fine against their spread, with a warning where it is this coarse, and beyond that, never.
_FINE, _COARSE = 1e-13, 1e-10


class Resolution(NamedTuple):
    """The relative rounding in each term of a basis, and in each raw input against its spread."""

    terms: Terms
    arithmetic: float
    inputs: Array

    def tolerance(self, term: int, null_vector: Array, coarse: bool = False) -> float:
        """How far from its likeness rounding alone can put a term; all are equilibrated."""
        tolerance = _MARGIN * self.arithmetic * float(np.linalg.norm(null_vector))
        if isinstance(self.terms, AllTerms) and 0 < term <= self.terms.d:
            # A column computed from others, like °F from °C, also carries its own rounding.
            rounding = np.minimum(self.inputs[:term], _COARSE if coarse else _FINE)
            tolerance += 4 * float(np.abs(null_vector[1 : term + 1]) @ rounding)
        return tolerance

    def multiples(self, term: int) -> Array:
        """Terms that depend on earlier ones because this one does."""
        if isinstance(self.terms, AllTerms) and term < len(self.terms.times):
            return self.terms.times[term]
        return np.empty(0, int)


def doubtful_drops(factor: Factor, D: int, resolution: Resolution, zero: Array) -> Array:
    """Marks the dropped terms that are neither `zero` on every row nor multiples of others."""
    dropped = factor.dropped[factor.dropped < D]
    implied = np.concatenate([np.flatnonzero(zero), *map(resolution.multiples, dropped)])
    return ~np.isin(dropped, implied)


def probe(factor: Factor, D: int, resolution: Resolution, zero: Array) -> Array | None:
    """A polynomial within distance 1 of the kept terms' span only if the dropped ones lie in it.

    A Gram matrix sees distances down to 1e-6 or so; one pass with this sees them to rounding.
    """
    dropped = factor.dropped[factor.dropped < D]
    if not len(dropped):
        return None
    doubtful = np.flatnonzero(doubtful_drops(factor, D, resolution, zero))
    if not len(doubtful):
        return None
    vectors = factor.null_vectors(D)[:, doubtful]
    tolerances = [
        resolution.tolerance(term, vector * factor.norms[:D])
        for term, vector in zip(dropped[doubtful], vectors.T, strict=True)
    ]
    # Unrelated multipliers keep two near misses from cancelling.
    multipliers = np.random.default_rng(0).uniform(0.5, 1.0, len(doubtful))
    return vectors @ (multipliers / tolerances) / np.sqrt(len(doubtful))


def raw_zero_correction(basis: Basis, factor: Factor, weights: Array) -> Array:
    """What to add to each column of weights so that dropped terms get raw weight 0 too.

    It is a sum of polynomials that vanish on the data. Shifts keep those zeros in Φ_Q, but a
    mix of the inputs or a chosen table may not.
    """
    terms = basis.terms
    plain = isinstance(terms, AllTerms) and basis.mix is None
    if plain or not terms.closed or not len(dropped := factor.dropped[factor.dropped < terms.D]):
        return np.zeros(weights.shape)
    centre = basis.centre if isinstance(terms, AllTerms) else np.zeros(terms.d)
    vectors = factor.null_vectors(terms.D)
    converted = basis.to_monomials(np.hstack([vectors, weights]), centre, 1 / basis.gain)[dropped]
    return -vectors @ np.linalg.solve(converted[:, : len(dropped)], converted[:, len(dropped) :])
