"""A second opinion on dropped terms, from a sample of rows. See docs/numerics.md, "Lost rank"."""

import numpy as np

from nltfast._algebra.fold_systems import NO_FOLD
from nltfast._algebra.rank import CHEAP_FACTOR_TERMS, independent_on, multiples_of
from nltfast._design.design import Design
from nltfast._solvers.iterate import Iterate
from nltfast._support.arrays import Array


class RankCheck:
    def __init__(self, design: Design) -> None:
        self._design, self._found = design, dict[int, Array]()

    def _independent(self, degree: int) -> Array:
        """Marks for all terms, of which none above the degree is set."""
        if degree not in self._found:
            self._found[degree] = marks = np.zeros(self._design.terms.D, bool)
            terms = self._design.terms.within(CHEAP_FACTOR_TERMS, degree)
            if terms:
                size = 2 * (self._design.terms.within(CHEAP_FACTOR_TERMS) or terms).D + 256
                marks[: terms.D] = independent_on(self._design.sample(size), terms)
        return self._found[degree]

    def _contradicts(self, kept: Array) -> bool:
        """Ranks are compared, since either side may keep another of two equal terms.

        Multiples of dropped terms stand or fall with those, so their degrees need no look.
        """
        terms, dropped = self._design.terms, np.flatnonzero(~kept)
        last = int(np.setdiff1d(dropped, multiples_of(dropped, terms))[-1])
        independent = self._independent(terms.degree_of(last))[: len(kept)]
        return bool((np.cumsum(independent) > np.cumsum(kept)).any())

    def applied(self, iterate: Iterate) -> Iterate:
        """With a penalty, every term is independent."""
        _, alpha, fold = iterate.problem
        if iterate.kept.all() or (fold != NO_FOLD and not alpha):
            return iterate
        return iterate._replace(lost_rank=bool(alpha) or self._contradicts(iterate.kept))

    def mended(self, kept: Array) -> Array:
        if kept.all() or not self._contradicts(kept):
            return kept
        return kept | self._independent(self._design.terms.Q)[: len(kept)]
