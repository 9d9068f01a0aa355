"""The R of a QR at the price of moments, where a few far rows are all that moments cannot take.

See "Long tails" in docs/numerics.md.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import Cholesky, factorize
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.plans import entry_count
from nltfast._algebra.systems import NormalEquations, absorb
from nltfast._algebra.terms import AllTerms
from nltfast._design.design import Design
from nltfast._design.gram import SumProducts, Triangularize
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

# A row is far where an input is this many deviations from its mean.
_FAR = 2.5
# Below this N·D², a QR of all rows takes under a tenth of a second.
_LEAST_WORK = 5e8
# The most that the change of basis may add to the rounding of a column.
_MOST_CANCELLATION = 30.0


class NearAndFar(NamedTuple):
    moments: Array
    triangle: Array


@dataclass(frozen=True, eq=False)
class SplitRows(Job[NearAndFar]):
    """The moments of the rows between `low` and `high`, and the triangle of the others."""

    near: SumProducts
    far: Triangularize
    low: Array
    high: Array

    result, label = NearAndFar, "QR"

    @property
    def cost(self) -> int:
        return self.near.cost + self.far.cost // 16

    def step(self, block: Block) -> NearAndFar:
        is_far = np.zeros(len(block.X), bool)
        for column, low, high in zip(block.X.T, self.low, self.high, strict=True):
            is_far |= (column < low) | (column > high)
        near, far = (block.take(np.flatnonzero(marks)) for marks in (~is_far, is_far))
        return NearAndFar(self.near.step(near), self.far.step(far))

    def merge(self, a: NearAndFar, b: NearAndFar) -> NearAndFar:
        return NearAndFar(a.moments + b.moments, self.far.merge(a.triangle, b.triangle))


def qr_of_long_tails(design: Design) -> FoldSystems | None:
    """What `design.qr` gives, or None where this way would be no quicker, or less accurate."""
    basis, terms, marginals = design.basis, design.terms, design.marginals
    if not isinstance(terms, AllTerms) or basis.nodes is None or basis.mix is not None:
        return None
    if design.folds or marginals.rows * terms.D**2 < _LEAST_WORK or marginals.two_valued.any():
        return None
    if entry_count(terms, True) > terms.D**2 / 4:
        return None
    reach = _FAR * marginals.deviation
    plain = Basis(terms, marginals.mean, np.ldexp(1.0, -np.frexp(reach)[1]))
    y_centre = design.statistics.y_centre(terms)
    limits = marginals.mean - reach, marginals.mean + reach
    job = SplitRows(SumProducts(plain, y_centre), Triangularize(basis, y_centre), *limits)
    moments, triangle = design.runner.run(job)
    system = FoldSystems(plain, y_centre, moments).training()
    assert isinstance(system, NormalEquations)
    near = factorize(system.gram()) if np.isfinite(moments).all() else None
    if near is None or len(near.dropped):
        return None
    change = basis.to_monomials(np.eye(terms.D), plain.centre, 1 / plain.gain)
    R = absorb(triangle[0], _as_rows(system, near, change))
    as_good = _is_as_good_as_a_qr(R[: terms.D, : terms.D], near.norms[:, None] * change)
    return FoldSystems(basis, y_centre, R[None]) if as_good else None


def _as_rows(system: NormalEquations, cholesky: Cholesky, change: Array) -> Array:
    """A few rows of [Z | y] with the same sums. Those between two targets are never used."""
    A, b = cholesky.least_squares_form(system.projections)
    rest = np.sqrt(np.maximum(system.squares - np.square(b).sum(axis=0), 0.0))
    return np.block([[A @ change, b], [np.zeros((len(rest), len(A))), np.diag(rest)]])


def _is_as_good_as_a_qr(R: Array, change: Array) -> bool:
    """`change` takes the weights of R's basis to those of the equilibrated near moments."""
    norms = np.linalg.norm(R, axis=0)
    if not (np.isfinite(R).all() and R.diagonal().all()):
        return False
    whole = Cholesky(R / norms, norms, np.ones(len(R), bool))
    exposure = np.linalg.norm(change @ whole.orthonormal(len(R)))
    cancellation = (np.linalg.norm(change, axis=0) / norms).max()
    return bool(exposure**2 <= whole.inverse_norm(len(R)) and cancellation <= _MOST_CANCELLATION)
