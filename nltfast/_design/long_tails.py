"""The R of a QR at the price of moments, where a few far rows are all that moments cannot take.

See "Long tails" in docs/numerics.md.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import Cholesky, factorize
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.plans import entry_count
from nltfast._algebra.systems import NormalEquations, System, absorb
from nltfast._algebra.terms import AllTerms
from nltfast._design.conditioning import with_nodes
from nltfast._design.design import Design
from nltfast._design.gram import SumProducts, Triangularize
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

# A row is far where an input is this many deviations from its mean. A long tail has that many.
_FAR, _LONG = 2.5, 8.0
# Up to this condition, an R gives standard errors seven digits.
SOUND_CONDITION = 1e9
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

    result, label, version = NearAndFar, "QR", 2

    @property
    def cost(self) -> int:
        return self.near.cost + self.far.cost // 16

    def step(self, block: Block) -> NearAndFar:
        is_far = np.zeros(len(block.X), bool)
        for column, low, high in zip(block.X.T, self.low, self.high, strict=True):
            is_far |= (column < low) | (column > high)
        near, far = (np.flatnonzero(marks).astype(np.int32) for marks in (~is_far, is_far))
        return NearAndFar(self.near.of_rows(block, near)[None], self.far.of_rows(block, far))

    def merge(self, a: NearAndFar, b: NearAndFar) -> NearAndFar:
        return NearAndFar(a.moments + b.moments, absorb(a.triangle, b.triangle))


def is_slow_qr(design: Design) -> bool:
    return design.marginals.rows * design.terms.D**2 >= _LEAST_WORK


def best_qr(design: Design, system: System) -> tuple[Design, FoldSystems]:
    """In the basis that suits the inputs, and by the quickest way. `system` is the design's."""
    marginals = design.marginals
    tails = np.maximum(marginals.high - marginals.mean, marginals.mean - marginals.low)
    # Between two long tails, Newton's form makes products alike on all but a few rows.
    has_several = np.count_nonzero(tails > _LONG * marginals.deviation) > 1
    systems = _split_qr(design, SOUND_CONDITION) if has_several else None
    if systems is None:
        design = with_nodes(design, system)
    if not has_several and design.basis.nodes is not None:
        systems = _split_qr(design, math.inf)
    return design, systems or design.qr()


def _split_qr(design: Design, most_condition: float) -> FoldSystems | None:
    """What `design.qr` gives, or None where this way would be no quicker, or less accurate."""
    basis, terms, marginals = design.basis, design.terms, design.marginals
    if not isinstance(terms, AllTerms) or basis.mix is not None or marginals.two_valued.any():
        return None
    if design.folds or not is_slow_qr(design) or entry_count(terms, True) > terms.D**2 / 4:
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
    change = basis.change_to(plain)
    R = absorb(triangle, _as_rows(system, near, change))
    condition = _condition(R[: terms.D, : terms.D], near.norms[:, None] * change)
    return FoldSystems(basis, y_centre, R[None]) if condition < most_condition else None


def _as_rows(system: NormalEquations, cholesky: Cholesky, change: Array) -> Array:
    """A few rows of [Z | y] with the same sums. Those between two targets are never used."""
    A, b = cholesky.least_squares_form(system.projections)
    rest = np.sqrt(np.maximum(system.squares - np.square(b).sum(axis=0), 0.0))
    return np.block([[A @ change, b], [np.zeros((len(rest), len(A))), np.diag(rest)]])


def _condition(R: Array, change: Array) -> float:
    """Infinite unless R is as good as a QR's. `change` leads to the equilibrated near moments."""
    norms = np.linalg.norm(R, axis=0)
    if not (np.isfinite(R).all() and R.diagonal().all()):
        return math.inf
    whole = Cholesky(R / norms, norms, np.ones(len(R), bool))
    condition = whole.inverse_norm(len(R))
    exposure = np.linalg.norm(change @ whole.orthonormal(len(R)))
    cancellation = (np.linalg.norm(change, axis=0) / norms).max()
    is_as_good = exposure**2 <= condition and cancellation <= _MOST_CANCELLATION
    return condition if is_as_good else math.inf
