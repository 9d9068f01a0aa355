"""A first pass that is already whitened, where the first rows show that moments would not do.

It saves least squares a stage. See "Whitening in the first pass" in docs/numerics.md.
"""

from dataclasses import dataclass

import numpy as np

from nltfast._algebra import conditioning
from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import factorize
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.moments import Moments, split_sums
from nltfast._algebra.plans import entry_count, gram_index
from nltfast._algebra.terms import AllTerms, Terms, all_terms
from nltfast._design.design import Design
from nltfast._design.gram import SumMoments, SumProducts
from nltfast._design.statistics import Statistics, extent_of, pure_powers
from nltfast._passes.job import Job
from nltfast._passes.runner import Runner
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

_HEAD_ROWS = 1024
# A pass of fewer multiply-adds takes so little time that a look would cost more than it may save.
_LEAST_WORK = 5e7
# The condition of Z from which a second pass is likely, and that of a mix which is safe to undo.
_HARMFUL, _MOST_MIXED = 1e4, 1e3
# The least distance of a whitened input from the earlier ones, and the most that ranges may differ.
_APART, _MOST_STRETCH = 0.6, 1e3


@dataclass(frozen=True, eq=False)
class SumWhitened(Job[Moments]):
    """Moments in one basis for all blocks. `centre` and `scale` are those before its mix."""

    products: SumProducts

    result, label = Moments, "moments"

    @property
    def cost(self) -> int:
        return self.products.cost

    def step(self, block: Block) -> Moments:
        basis, y_centre = self.products.basis, self.products.y_centre
        centre = np.concatenate([basis.centre, y_centre])
        scale = np.concatenate([1 / basis.gain, np.ones(len(y_centre))])
        sums = self.products.step(block)
        return Moments(extent_of(block), centre, scale, sums, np.array([len(block.X)]))

    def merge(self, a: Moments, b: Moments) -> Moments:
        extent = a.extent.union(b.extent)
        return a._replace(extent=extent, sums=a.sums + b.sums, rows=a.rows + b.rows)


def whitened_design(runner: Runner, terms: Terms) -> Design | None:
    """None where whitening is not called for, or the first rows prove unlike the others."""
    rows = runner.reader.length or 0
    if not (isinstance(terms, AllTerms) and terms.d > 1 and terms.Q > 1):
        return None
    if rows < 16 * _HEAD_ROWS or rows * entry_count(terms, True) < _LEAST_WORK:
        return None
    head = runner.head(_HEAD_ROWS)
    job = None if head is None else _whitening_job(head, terms)
    if job is None:
        return None
    basis, moments = job.products.basis, runner.run(job)
    if not _suits(basis, moments):
        return None
    statistics = Statistics.within(_unmixed(basis, moments), terms.d)
    runner.check_rounding(*statistics.ranges)
    return Design(runner, basis, statistics, moments=moments, for_gram=True)


def _whitening_job(head: Block, terms: AllTerms) -> SumWhitened | None:
    linear = all_terms(terms.d, 1)
    moments = SumMoments(linear, head.y.shape[1]).step(head)
    spans = (moments.extent.high - moments.extent.low)[terms.d :]
    if not (np.isfinite(moments.sums).all() and ((spans > 1e-100) & (spans < 1e100)).all()):
        return None  # Whether such data can be fitted is for all rows to say.
    statistics = Statistics.within(moments, terms.d)
    marginals = statistics.marginals
    plain, y_centre = statistics.basis(linear), statistics.y_centre(linear)
    system = FoldSystems(plain, y_centre, moments.sums).training()
    basis = conditioning.whitened(plain, marginals, system)
    if basis is None or basis.mix is None:
        return None
    # From standardized inputs to standardized coordinates. Those that are not mixed count as 1.
    standardized = basis.mix * marginals.deviation * basis.gain
    np.fill_diagonal(standardized, np.maximum(standardized.diagonal(), 1.0))
    condition = np.linalg.cond(standardized)
    if not _HARMFUL ** (1 / terms.Q) < condition < _MOST_MIXED:
        return None
    if not _suits(basis, SumWhitened(SumProducts(basis, y_centre)).step(head)):
        return None
    return SumWhitened(SumProducts(basis.over(terms), y_centre))


def _linear_gram(basis: Basis, moments: Moments) -> Array:
    return moments.sums[0].take(gram_index(basis.terms.up_to(1), True))


def _suits(basis: Basis, moments: Moments) -> bool:
    """Whether these rows are near the centre, of a like size, and no longer correlated."""
    d, (weight, mean, low, high) = basis.terms.d, moments.extent
    squares = split_sums(moments.sums[0], basis.terms, len(mean) - d)[2]
    y_is_centred = weight * np.square(mean - moments.centre)[d:] <= squares / 2
    stretch = (high - low)[:d] * basis.gain
    sized = np.abs(np.log(stretch)) < np.log(_MOST_STRETCH)
    constant = (stretch == 0) & (low[:d] == basis.centre)
    if not (np.isfinite(moments.sums).all() and y_is_centred.all() and (sized | constant).all()):
        return False
    marginals = Statistics.within(_unmixed(basis, moments), d).marginals
    # Flags may depend on each other, which no mix is meant to mend.
    flags = np.concatenate([[False], marginals.two_valued])
    distances = factorize(_linear_gram(basis, moments), flags).distances
    return bool(((distances >= _APART) | flags).all())


def _unmixed(basis: Basis, moments: Moments) -> Moments:
    """With the sums of each input and of its square as they are before the mix, for statistics."""
    assert basis.mix is not None
    d, gram, sums = basis.terms.d, _linear_gram(basis, moments), moments.sums.copy()
    undo = np.linalg.inv(basis.mix)
    sums[0, pure_powers(d)[1:]] = undo @ gram[0, 1:], np.sum(undo @ gram[1:, 1:] * undo, axis=1)
    return moments._replace(sums=sums)
