"""A Newton step of the softmax loss, from a system for each two classes.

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


@functools.lru_cache(maxsize=8)
def contrasts(scores: int) -> Array:
    """Helmert's orthonormal columns, which span the vectors that sum to 0. One score is its own."""
    if scores == 1:
        return frozen(np.ones((1, 1)))
    k, rows = np.arange(1, scores), np.arange(scores)[:, None]
    return frozen(((rows < k) - k * (rows == k)) / np.sqrt(k * (k + 1)))


def to_unknowns(w: Array) -> Array:
    """From a row for each score."""
    return (w.T @ contrasts(len(w))).ravel()


def to_scores(unknowns: Array, scores: int) -> Array:
    return contrasts(scores) @ unknowns.reshape(-1, max(scores - 1, 1)).T


def pooled(basis: Basis, systems: Array) -> FoldSystems:
    """Some systems as one problem in D unknowns. It shows which basis would suit them."""
    join = absorb if systems.ndim == 3 else np.add
    return FoldSystems(basis, np.zeros(1), functools.reduce(join, systems)[None])


def in_unknowns(basis: Basis, systems: Array, scores: int) -> System:
    """The sum of the least-squares problems in w_j - w_k, for each j < k in turn."""
    if scores == 1:
        return pooled(basis, systems).training()
    terms, m = basis.terms, scores - 1
    gaps = np.array([a - b for a, b in itertools.combinations(contrasts(scores), 2)])
    if systems.ndim == 3:
        R = np.zeros((terms.D * m + 1,) * 2)
        for gap, own in zip(gaps, systems, strict=True):
            R = absorb(R, np.hstack([np.kron(own[:, :-1], gap), own[:, -1:]]))
        return Triangle(R, terms.D * m)
    entries, projections, squares = split_sums(systems, terms, 1)
    by_contrasts = np.stack([entries.T @ (gaps * gap[:, None]) for gap in gaps.T], axis=1)
    index = gram_index(terms, uses_moments(basis)).astype(np.intp) * m**2
    places = index[:, None, :, None] + np.arange(m**2).reshape(m, 1, m)
    return NormalEquations(
        by_contrasts.ravel(),
        places.reshape(terms.D * m, -1),
        (projections[:, 0].T @ gaps).reshape(-1, 1),
        squares.sum(axis=0),
    )
