"""The passes behind a summary: moments, and the values of the inputs that have only a few.

Moments cannot tell a 0/1 column from two distant clusters, and a summary gets no second look.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.moments import Moments, frame_basis, keeping_levels, merge_moments
from nltfast._algebra.terms import AllTerms, Terms, all_terms
from nltfast._design.conversion import in_gaps
from nltfast._design.gram import SumMoments, SumProducts
from nltfast._passes.job import Job
from nltfast._passes.runner import Runner
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

_MOST_LEVELS = 16


class Summed(NamedTuple):
    moments: Moments
    """For terms other than Φ_Q, their sums begin with the lower triangle of ZᵀZ."""
    levels: Array
    """For each input, its distinct values with the last repeated, or NaN if it has too many."""

    def level_counts(self) -> Array:
        """How many values each input takes; infinity for many."""
        counts = 1 + np.count_nonzero(np.diff(self.levels, axis=1), axis=1)
        return np.where(np.isnan(self.levels[:, 0]), np.inf, counts)


def summed_over(runner: Runner, terms: Terms) -> Summed:
    """Φ_Q takes one pass. Other terms take one more, which finds their centre."""
    if isinstance(terms, AllTerms):
        return runner.run(Summarize(terms, runner.targets))
    moments, levels = runner.run(Summarize(all_terms(terms.d, 0), runner.targets))
    centre, scale = keeping_levels(terms, *moments.extent.frame())
    sums = runner.run(SumProducts(frame_basis(terms, centre, scale), centre[terms.d :]))
    # A fill is no value of its column, and it moves when summaries add.
    maps = runner.reader.maps
    is_filled = np.array([each.has_flag for each in maps.by_column])[maps.owners]
    is_filled[list(terms.indicators)] = False
    for j, fill in zip(np.flatnonzero(is_filled), in_gaps(maps)[is_filled], strict=True):
        levels[j, levels[j] == fill] = levels[j, 0]
    return Summed(moments._replace(centre=centre, scale=scale, sums=sums), joined_levels(levels))


def joined_levels(*parts: Array) -> Array:
    return _levels(np.hstack(parts).T)


def _levels(table: Array) -> Array:
    """Of each column. The first rows rule out most columns, and all at once."""
    levels = np.full((table.shape[1], _MOST_LEVELS), np.nan)
    head = np.sort(table[: 2 * _MOST_LEVELS], axis=0)
    few = ((head[1:] != head[:-1]).sum(axis=0) < _MOST_LEVELS) & ~np.isnan(head[-1])
    for j in np.flatnonzero(few):
        values, distinct = np.ascontiguousarray(table[:, j]), np.unique(head[:, j])
        distinct = np.union1d(distinct, values[~np.isin(values, distinct)])
        if len(distinct) <= _MOST_LEVELS:
            levels[j] = distinct.take(np.arange(_MOST_LEVELS), mode="clip")
    return levels


@dataclass(frozen=True, eq=False)
class Summarize(Job[Summed]):
    terms: AllTerms
    targets: int

    result, label, version = Summed, "moments", 2

    @property
    def cost(self) -> int:
        return SumMoments(self.terms, self.targets).cost

    def step(self, block: Block) -> Summed:
        return Summed(SumMoments(self.terms, self.targets).step(block), _levels(block.X))

    def merge(self, a: Summed, b: Summed) -> Summed:
        moments = merge_moments(a.moments, b.moments, self.terms)
        return Summed(moments, joined_levels(a.levels, b.levels))
