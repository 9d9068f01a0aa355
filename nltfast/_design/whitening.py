"""Coordinates in which correlated inputs are set apart. See "The stages" in docs/numerics.md."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.cholesky import factorize
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.marginals import Marginals
from nltfast._algebra.moments import Moments, frame_basis
from nltfast._algebra.plans import entry_count, gram_index
from nltfast._algebra.systems import System
from nltfast._algebra.terms import AllTerms, Terms
from nltfast._design.design import Design
from nltfast._design.gram import SumMoments
from nltfast._design.statistics import Statistics, pure_powers
from nltfast._passes.runner import Runner
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array, may_overflow
from nltfast._support.errors import Overflow

# An input is whitened when earlier ones leave less than this share of its variance.
_CORRELATED = 0.7
# The lowest such share that second moments can resolve.
_RESOLVED = 1e-13
_HEAD_ROWS = 1024
# A pass of fewer multiply-adds takes so little time that a look would cost more than it may save.
_LEAST_WORK = 5e7
# The condition of Z from which a second pass is likely, and that of a mix which is safe to undo.
_HARMFUL, _MOST_MIXED = 1e4, 1e3
# The least distance of a whitened input from the earlier ones, and the most that ranges may differ.
_APART, _MOST_STRETCH = 0.6, 1e3


def whitened(basis: Basis, marginals: Marginals, system: System) -> Basis | None:
    """None if the inputs are centred and uncorrelated already."""
    if not isinstance(basis.terms, AllTerms) or basis.terms.Q == 0 or basis.mix is not None:
        return None
    second = system.gram(1 + basis.terms.d) / marginals.weight
    varies = marginals.deviation > 0
    deviation = np.where(varies, marginals.deviation, 1.0) * basis.gain
    gain = varies / deviation
    correlation = (second[1:, 1:] - np.outer(second[0, 1:], second[0, 1:])) * np.outer(gain, gain)
    # Mixing in a two-valued column would only hide its exact dependencies.
    mix = factorize(correlation, marginals.two_valued, _RESOLVED).orthonormal(basis.terms.d).T
    correlated = np.diagonal(mix) ** 2 > 1 / _CORRELATED
    off_centre = varies & (np.abs(marginals.mean - basis.centre) > marginals.deviation)
    centre = np.where(off_centre | mix[correlated].any(axis=0), marginals.mean, basis.centre)
    if not correlated.any():
        return replace(basis, centre=centre) if off_centre.any() else None
    mix = np.where(correlated[:, None], mix / deviation, np.eye(len(mix)))
    return replace(basis, centre=centre, mix=mix)


def whitened_design(runner: Runner, terms: Terms) -> Design | None:
    """A first pass that saves a stage, where the first rows show that moments would not do.

    None otherwise, or if they prove unlike the other rows.
    """
    rows = runner.reader.length or 0
    if not (isinstance(terms, AllTerms) and terms.d > 1 and terms.Q > 1):
        return None
    if rows < 16 * _HEAD_ROWS or rows * entry_count(terms, True) < _LEAST_WORK:
        return None
    head = runner.head(_HEAD_ROWS)
    with suppress(Overflow):  # Whether such data can be fitted is for the usual pass to say.
        job = None if head is None else _whitening_job(head, terms)
        return None if job is None else _design_if_suited(runner, job)
    return None


def _whitening_job(head: Block, terms: AllTerms) -> SumMoments | None:
    linear = terms.up_to(1)
    targets = head.y.shape[1]
    least = _HARMFUL ** (1 / terms.Q)
    if _is_weakly_correlated(head.X, least):
        return None
    moments = SumMoments(linear, targets).step(head)
    statistics = Statistics.within(moments, linear)
    plain, y_centre = statistics.basis(linear), statistics.y_centre(linear)
    system = FoldSystems(plain, y_centre, moments.sums).training()
    basis = whitened(plain, statistics.marginals, system)
    if basis is None or basis.mix is None:
        return None
    # From standardized inputs to standardized coordinates. Those that are not mixed count as 1.
    standardized = basis.mix * statistics.marginals.deviation * basis.gain
    np.fill_diagonal(standardized, np.maximum(standardized.diagonal(), 1.0))
    if not least < np.linalg.cond(standardized) < _MOST_MIXED:
        return None
    frame = np.r_[basis.centre, y_centre], np.r_[1 / basis.gain, np.ones(targets)]
    return SumMoments(terms, targets, frame=frame, mix=basis.mix)


@np.errstate(all="ignore")  # A constant column has no correlation, and gets the closer look.
def _is_weakly_correlated(X: Array, condition: float) -> bool:
    """A quick look, which settles most fits, by Gershgorin's bounds on the eigenvalues."""
    radius = np.abs(np.corrcoef(X.T)).sum(axis=1).max() - 1
    return bool(1 + radius < condition**2 * (1 - radius))


def _design_if_suited(runner: Runner, job: SumMoments) -> Design | None:
    """If all rows are near the centre, of a like size, and no longer correlated."""
    assert job.mix is not None
    moments, terms, d = runner.run(job), job.terms, job.terms.d
    basis = replace(frame_basis(terms, moments.centre, moments.scale), mix=job.mix)
    gram = moments.sums[0, gram_index(terms.up_to(1), True)]
    _, mean, low, high = moments.extent
    statistics = Statistics.within(_unmixed(moments, gram, job.mix), terms)
    y_is_centred = np.square(mean - moments.centre)[d:] <= statistics.y_variance
    stretch = (high - low)[:d] * basis.gain
    sized = (stretch > 1 / _MOST_STRETCH) & (stretch < _MOST_STRETCH)
    constant = (stretch == 0) & (low[:d] == basis.centre)
    if not (y_is_centred.all() and (sized | constant).all()):
        return None
    # Flags may depend on each other, which no mix is meant to mend.
    flags = np.r_[False, statistics.marginals.two_valued]
    if not ((factorize(gram, flags).distances >= _APART) | flags).all():
        return None
    runner.check_rounding(*statistics.ranges)
    return Design(runner, basis, statistics, moments=moments.sums, for_gram=True)


@may_overflow  # `Statistics` refuses what overflows.
def _unmixed(moments: Moments, gram: Array, mix: Array) -> Moments:
    """With the sums of each input and of its square as they are before the mix, for statistics."""
    undo, sums = np.linalg.inv(mix), moments.sums.copy()
    squares = np.sum(undo @ gram[1:, 1:] * undo, axis=1)
    sums[0, pure_powers(len(mix), True)[1:]] = undo @ gram[0, 1:], squares
    return moments._replace(sums=sums)
