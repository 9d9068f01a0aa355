"""A Newton step of the softmax loss, from a system for each pair of classes.

See "Softmax" in docs/numerics.md. The unknowns go term by term, each with all its contrasts.
"""

import functools
import itertools

import numpy as np

from nltfast._algebra.basis import Basis
from nltfast._algebra.fold_systems import FoldSystems
from nltfast._algebra.moments import split_sums
from nltfast._algebra.plans import gram_index, uses_moments
from nltfast._algebra.systems import NormalEquations, System, Triangle, absorb
from nltfast._support.arrays import Array, frozen
from nltfast._support.caching import cached_property


@functools.lru_cache(maxsize=8)
def contrasts(classes: int) -> Array:
    """Helmert's orthonormal columns, which span the vectors whose entries sum to 0."""
    k = np.arange(1, classes)
    rows = np.arange(classes)[:, None]
    return frozen(((rows < k) - k * (rows == k)) / np.sqrt(k * (k + 1)))


def to_unknowns(w: Array) -> Array:
    """From a row for each class."""
    return (w.T @ contrasts(len(w))).ravel()


def to_classes(unknowns: Array, classes: int) -> Array:
    return contrasts(classes) @ unknowns.reshape(-1, classes - 1).T


def pooled(basis: Basis, systems: Array) -> FoldSystems:
    """Some systems as one problem in D unknowns. It shows which basis would suit them."""
    join = absorb if systems.ndim == 3 else np.add
    return FoldSystems(basis, np.zeros(1), functools.reduce(join, systems)[None])


class PairSystems:
    """`by_pair` has the least-squares problem in w_j - w_k, for each j < k in turn."""

    def __init__(self, basis: Basis, classes: int, by_pair: Array) -> None:
        self.basis, self._by_pair = basis, by_pair
        self._gaps = np.array([a - b for a, b in itertools.combinations(contrasts(classes), 2)])

    @cached_property
    def pooled(self) -> FoldSystems:
        return pooled(self.basis, self._by_pair)

    def training(self) -> System:
        return self._triangle() if self._by_pair.ndim == 3 else self._normal_equations()

    def _triangle(self) -> Triangle:
        D = self.basis.terms.D
        R = np.zeros((D * self._gaps.shape[1] + 1,) * 2)
        for gap, own in zip(self._gaps, self._by_pair, strict=True):
            R = absorb(R, np.hstack([np.kron(own[:, :D], gap), own[:, D:]]))
        return Triangle(R, len(R) - 1)

    def _normal_equations(self) -> NormalEquations:
        terms, gaps, m = self.basis.terms, self._gaps, self._gaps.shape[1]
        entries, projections, squares = split_sums(self._by_pair, terms, 1)
        by_contrasts = np.stack([entries.T @ (gaps * gap[:, None]) for gap in gaps.T], axis=1)
        index = gram_index(terms, uses_moments(self.basis)).astype(np.intp) * m**2
        places = index[:, None, :, None] + np.arange(m**2).reshape(m, 1, m)
        return NormalEquations(
            by_contrasts.ravel(),
            places.reshape(terms.D * m, -1),
            (projections[:, 0].T @ gaps).reshape(-1, 1),
            squares.sum(axis=0),
        )
