"""A second opinion on dropped terms, from a sample of rows. See docs/numerics.md, "Lost rank"."""

import functools

import numpy as np

from nltfast._algebra.fold_systems import NO_FOLD
from nltfast._algebra.rank import CHEAP_FACTOR_TERMS, independent_on
from nltfast._design.design import Design
from nltfast._solvers.iterate import Iterate
from nltfast._support.arrays import Array


class RankCheck:
    def __init__(self, design: Design) -> None:
        self._design = design

    @functools.cached_property
    def _independent(self) -> Array:
        marks = np.zeros(self._design.terms.D, bool)
        if terms := self._design.terms.within(CHEAP_FACTOR_TERMS):
            marks[: terms.D] = independent_on(self._design.sample(2 * terms.D + 256), terms)
        return marks

    def _contradicts(self, kept: Array) -> bool:
        """Ranks are compared, since either side may keep another of two equal terms."""
        return bool((np.cumsum(self._independent[: len(kept)]) > np.cumsum(kept)).any())

    def applied(self, iterate: Iterate) -> Iterate:
        """With a penalty, every term is independent."""
        _, alpha, fold = iterate.problem
        if iterate.kept.all() or (fold != NO_FOLD and not alpha):
            return iterate
        return iterate._replace(lost_rank=bool(alpha) or self._contradicts(iterate.kept))

    def mended(self, kept: Array) -> Array:
        if kept.all() or not self._contradicts(kept):
            return kept
        return kept | self._independent[: len(kept)]
