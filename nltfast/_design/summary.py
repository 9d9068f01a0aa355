"""The pass behind a summary: moments, and the values of the columns that have only a few.

Moments cannot tell a 0/1 column from two distant clusters, and a summary gets no second look.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nltfast._algebra.moments import Moments
from nltfast._algebra.terms import AllTerms
from nltfast._design.gram import SumMoments
from nltfast._passes.job import Job
from nltfast._sources.blocks import Block
from nltfast._support.arrays import Array

_MOST_LEVELS = 16


class Summed(NamedTuple):
    moments: Moments
    levels: Array
    """For each column, its distinct values with the last repeated, or NaN if it has too many."""

    def level_counts(self) -> Array:
        """How many values each column takes; infinity for many."""
        counts = 1 + np.count_nonzero(np.diff(self.levels, axis=1), axis=1)
        return np.where(np.isnan(self.levels[:, 0]), np.inf, counts)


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

    result, label = Summed, "moments"
    version = 2

    @property
    def _moments(self) -> SumMoments:
        return SumMoments(self.terms, self.targets)

    @property
    def cost(self) -> int:
        return self._moments.cost

    def step(self, block: Block) -> Summed:
        return Summed(self._moments.step(block), _levels(block.X))

    def merge(self, a: Summed, b: Summed) -> Summed:
        levels = _levels(np.hstack([a.levels, b.levels]).T)
        return Summed(self._moments.merge(a.moments, b.moments), levels)
