"""A least-squares problem reduced fold by fold, from which any fold can be left out."""

import itertools
import operator
from collections.abc import Callable

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.double_double import DoubleDoubleBasis
from nltfast._algebra.moments import split_sums
from nltfast._algebra.plans import gram_index, uses_moments
from nltfast._algebra.systems import NormalEquations, System, Triangle, absorb
from nltfast._support.arrays import Array
from nltfast._support.caching import cached_property

NO_FOLD = -1


def outside_each(by_fold: Array, join: Callable[[Array, Array], Array]) -> list[Array]:
    """All folds but the i-th, and last all of them. Subtracting a fold would cancel digits."""
    if len(by_fold) == 1:
        return [by_fold[0]]
    with np.errstate(over="ignore", invalid="ignore"):
        before = list(itertools.accumulate(by_fold, join))
        after = list(itertools.accumulate(by_fold[:0:-1], join))[::-1]
        return [after[0], *map(join, before, after[1:]), *before[-2:]]


class FoldSystems:
    """`by_fold` holds the results of a plan, or triangles, for the targets less `y_centre`."""

    def __init__(self, basis: Basis, y_centre: Array, by_fold: Array) -> None:
        self.basis, self.y_centre, self._by_fold = basis, y_centre, by_fold
        self.triangular = by_fold.ndim == 3
        self._outside = outside_each(by_fold, absorb if self.triangular else operator.add)

    @property
    def method(self) -> str:
        name = "qr" if self.triangular else "cholesky"
        if isinstance(self.basis, DoubleDoubleBasis):
            name += " in double-double"
        return name if self.basis.mix is None else f"whitened {name}"

    def training(self, fold: int = NO_FOLD) -> System:
        return self._system(self._outside[fold])

    def held_out(self, fold: int) -> System:
        return self._system(self._by_fold[fold])

    def term_means(self) -> Array:
        """The first row of ZᵀZ over its first entry, where that is the constant's."""
        assert not self.triangular
        k = np.arange(self.basis.terms.D)
        sums = self._outside[NO_FOLD][k if uses_moments(self.basis) else k * (k + 1) // 2]
        return sums / sums[0]

    def origin(self) -> Array:
        """The (D, targets) weights of the polynomials that equal `y_centre`."""
        origin = np.zeros((self.basis.terms.D, len(self.y_centre)))
        origin[0] = self.y_centre
        return origin

    @cached_property
    def _index(self) -> Array:
        return gram_index(self.basis.terms, uses_moments(self.basis))

    def _system(self, reduced: Array) -> System:
        if self.triangular:
            return Triangle(reduced, self.basis.terms.D)
        entries, projections, squares = split_sums(reduced, self.basis.terms, len(self.y_centre))
        return NormalEquations(entries, self._index, projections.T, squares)
